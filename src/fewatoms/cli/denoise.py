"""fewatoms denoise"""

import json
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewatoms.base.startup import importing
from fewatoms.cli import options
from fewatoms.cli.console import announce_compiling, progress_bar, say
from fewatoms.cli.outputs import check_apart, check_outputs
from fewatoms.cli.reading import sources_of

if TYPE_CHECKING:
    from fewatoms.batch.task import Outcome


@click.command(cls=options.Command)
@click.argument("inputs", nargs=-1, required=True, type=options.PATH)
@options.output("-o", "--output", type=click.Path(), help="A file for one file, else a folder.")
@options.force_option
@options.output(
    "--crop", type=options.region, metavar="X,Y,W,H", help="Write only this region, as a preview."
)
@options.quality_option
@options.output("--residual", type=options.PATH, help="Write the removed noise, as .tif or .npy.")
@options.output("--report", type=options.PATH, help="Write an HTML page that shows the result.")
@options.json_option
@options.axes_option
@options.image("--bands", type=options.band_list, metavar="LIST", help="Only these, as in 1,3-5.")
@options.frames_option
@options.noise_options
@options.method_options
@options.device_option
@options.threads_option
@options.workers("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.pass_context
def denoise(
    context: click.Context,
    inputs: tuple[Path, ...],
    output: str | None,
    force: bool,
    axes: str | None,
    bands: tuple[int, ...] | None,
    crop: tuple[int, int, int, int] | None,
    quality: int | None,
    residual: Path | None,
    report: Path | None,
    as_json: bool,
    device: str | None,
    threads: int | None,
    scheduler: str | None,
    **flags: Any,
) -> None:
    """Denoise files and folders. Without -o, NAME.denoised.EXT is written beside each file."""
    with importing():
        from fewatoms.base import devices
        from fewatoms.batch.finding import list_documents, plan_jobs
        from fewatoms.batch.running import run_jobs
        from fewatoms.batch.task import FileTask, preview_job
        from fewatoms.denoising.tiling.cluster import cluster_scheduler

    if not scheduler:  # a cluster's GPUs are its workers'
        devices.chosen(device)
    denoiser = options.denoiser_from(**flags)
    task = FileTask(denoiser, axes, bands, crop, force, device, threads, quality=quality)
    jobs = list_documents(inputs) if crop else plan_jobs(inputs, output)
    wanted = [job for job in jobs if job.problem is None]
    if (crop or residual or report) and len(wanted) > 1:
        raise click.UsageError("--crop, --residual and --report are for one file or one series")
    if crop:
        jobs = [job if job.problem else preview_job(job, output) for job in jobs]
    saved, written = options.files_in(flags), [path for job in jobs for path in job.targets]
    check_apart(written, saved)
    used = sources_of(jobs) + saved + written * (not crop)
    check_outputs([*written * bool(crop), residual, report], used, force)
    announce_compiling()

    extras: list[Any] = []
    if residual or report:
        from fewatoms.report import Report, Residual

        extras += [Residual(residual)] if residual else []
        extras += [Report(report, task.settings, context.meta["arguments"])] if report else []
    failed = False
    with ExitStack() as stack:
        cluster = stack.enter_context(cluster_scheduler(scheduler)) if scheduler else None
        advance = stack.enter_context(progress_bar("Denoising", len(jobs)))
        for outcome in run_jobs(task, jobs, cluster, extras, advance):
            if extras and outcome.status == "done earlier":
                cause = "it was done earlier: --force does it again, for the residual or the report"
                outcome = replace(outcome, status="failed", message=cause)
            failed |= outcome.is_failure(inputs)
            print_outcome(outcome, as_json)
            for extra in extras if outcome.status == "done" else ():
                extra.write(outcome)
    context.exit(1 if failed else 0)


def print_outcome(outcome: "Outcome", as_json: bool) -> None:
    name, count = outcome.sources[0], len(outcome.sources)
    if as_json:
        say(json.dumps(asdict(outcome), default=str))
    elif outcome.status == "failed":
        say(f"{name}: {outcome.message}", problem=True)
    elif outcome.status == "skipped":
        say(f"{name}: skipped: {outcome.message}", problem=True)
    else:
        others = f" and {count - 1} more" if count > 1 else ""
        say(f"{name}{others} -> {outcome.targets[0]}: {outcome.message or outcome.status}")
        for doubt in outcome.doubts:
            say(f"{name}: doubt: {doubt}", problem=True)
        for note in outcome.notes:
            say(f"{name}: note: {note}", problem=True)
