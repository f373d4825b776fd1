"""fewatoms denoise"""

import json
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewatoms.cli import options
from fewatoms.cli.console import announce_compiling, progress_bar, say
from fewatoms.cli.outputs import check_apart, check_outputs
from fewatoms.cli.reading import sources_of
from fewatoms.cli.startup import importing

if TYPE_CHECKING:
    from fewatoms.batch.job import Job
    from fewatoms.batch.task import FileTask, Observer, Outcome
    from fewatoms.denoising.tiling.tiles import Scheduler

_SMALL_FILE_BYTES = 2**20
_MANY_FILES = 256
"""Fewer would not repay the start of processes."""
_MOST_PROCESSES = 32


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", type=click.Path(), help="A file for one file, else a folder.")
@options.force_option
@options.noise_options
@options.method_options
@options.axes_option
@click.option("--bands", type=options.band_list, metavar="LIST", help="Only these, as in 1,3-5.")
@click.option(
    "--crop", type=options.region, metavar="X,Y,W,H", help="Write only this region, as a preview."
)
@click.option("--residual", type=options.PATH, help="Write the removed noise, as .tif or .npy.")
@click.option("--report", type=options.PATH, help="Write an HTML page that shows the result.")
@options.json_option
@options.device_option
@options.threads_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.pass_context
def denoise(
    context: click.Context,
    inputs: tuple[Path, ...],
    output: str | None,
    force: bool,
    axes: str | None,
    bands: tuple[int, ...] | None,
    crop: tuple[int, int, int, int] | None,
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
        from fewatoms.batch.task import FileTask, preview_job
        from fewatoms.denoising.tiling.cluster import cluster_scheduler

    if not scheduler:  # a cluster's GPUs are its workers'
        devices.chosen(device)
    task = FileTask(options.denoiser_from(**flags), axes, bands, crop, force, device, threads)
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
        for outcome in _run(task, jobs, cluster, extras, advance):
            if extras and outcome.status == "done earlier":
                cause = "it was done earlier: --force does it again, for the residual or the report"
                outcome = replace(outcome, status="failed", message=cause)
            failed |= outcome.is_failure(inputs)
            _tell(outcome, as_json)
            for extra in extras if outcome.status == "done" else ():
                extra.write(outcome)
    context.exit(1 if failed else 0)


def _is_small(job: "Job") -> bool:
    return job.problem is not None or all(
        path.is_file() and path.stat().st_size * len(job.sources) < _SMALL_FILE_BYTES
        for path in job.sources
    )


def _for_workers(job: "Job") -> "Job":
    """With paths that mean the same in any working folder."""
    sources, targets = (tuple(map(Path.absolute, paths)) for paths in (job.sources, job.targets))
    return replace(
        job, sources=sources, targets=targets, records=job.records and job.records.absolute()
    )


def _locally(task: "FileTask", jobs: Sequence["Job"]) -> Generator["Outcome", None, None]:
    from fewatoms.base.parallel import map_threads, thread_count
    from fewatoms.cli.processes import map_processes

    threads = thread_count(task.threads)
    if threads > 1 and len(jobs) >= _MANY_FILES and task.device in (None, "cpu"):
        return map_processes(task, jobs, min(threads, _MOST_PROCESSES))
    return map_threads(task, jobs, threads)


def _run(
    task: "FileTask",
    jobs: Sequence["Job"],
    cluster: "Scheduler | None",
    observers: Sequence["Observer"],
    advance: Callable[[float], None],
) -> Iterator["Outcome"]:
    """Many small files go one to a worker. Otherwise the workers share each file's tiles."""
    from fewatoms.base.parallel import thread_count
    from fewatoms.base.regions import size_of

    shown = 0.0

    def show_tiles(findings: Any, pipeline: Any, shape: tuple[int, ...]) -> Any:
        def watch(place: Any, before: Any, after: Any) -> None:
            nonlocal shown
            shown += (step := size_of(place) / math.prod(shape))
            advance(step)

        return watch

    for shared, run in groupby(jobs, lambda job: cluster is not None or _is_small(job)):
        batch = list(run)
        if shared and not observers and len(batch) > (1 if cluster else thread_count(task.threads)):
            outcomes = cluster(task, map(_for_workers, batch)) if cluster else _locally(task, batch)
        else:
            outcomes = (task(job, cluster, [show_tiles, *observers]) for job in batch)
        for outcome, job in zip(outcomes, batch, strict=True):
            advance(1 - shown)
            shown = 0.0
            yield replace(outcome, sources=job.sources, targets=job.targets)


def _tell(outcome: "Outcome", as_json: bool) -> None:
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
        for note in outcome.notes:
            say(f"{name}: note: {note}", problem=True)
