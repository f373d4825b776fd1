"""fewatoms merge"""

from pathlib import Path
from typing import Any

import click

from fewatoms.base.startup import importing
from fewatoms.cli import options
from fewatoms.cli.console import announce_compiling
from fewatoms.cli.denoise import print_outcome
from fewatoms.cli.outputs import check_apart
from fewatoms.cli.reading import documents, sources_of


@click.command(cls=options.Command)
@click.argument("inputs", nargs=-1, required=True, type=options.PATH)
@options.output("-o", "--output", type=options.PATH, required=True, help="The file to write.")
@options.force_option
@options.quality_option
@options.json_option
@options.image(
    "--reference",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="The shot whose view and metadata are kept, counted from 1.",
)
@options.axes_option
@options.noise_options
@options.method_options
@options.device_option
@options.threads_option
def merge(
    inputs: tuple[Path, ...],
    output: Path,
    force: bool,
    quality: int | None,
    as_json: bool,
    reference: int,
    axes: str | None,
    device: str | None,
    threads: int | None,
    **flags: Any,
) -> None:
    """Merge a burst, or repeated exposures, into one clean image.

    The shots are files, the files in a folder, or the frames of one file.
    """
    with importing():
        from fewatoms.batch.merging import merge_files
        from fewatoms.batch.task import FileTask

    shots = documents(inputs)
    if 1 < len(shots) < reference:
        raise click.UsageError(f"--reference counts from 1 to {len(shots)}")
    check_apart([output], sources_of(shots) + options.files_in(flags))
    settings = options.denoiser_from(**flags)
    task = FileTask(settings, axes, force=force, device=device, threads=threads, quality=quality)
    announce_compiling()
    print_outcome(merge_files(task, shots, reference - 1, output), as_json)
