"""fewatoms learn"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from fewatoms.base.startup import importing
from fewatoms.cli import options
from fewatoms.cli.console import announce_compiling, progress_bar, say
from fewatoms.cli.outputs import check_outputs, how_to_use
from fewatoms.cli.reading import documents, main_image, sources_of

MOST_FILES = 32


@click.command(cls=options.Command)
@click.argument("inputs", nargs=-1, required=True, type=options.PATH)
@options.output(
    "-o", "--output", type=options.PATH, required=True, help="The .npz file for --model."
)
@options.output("--keep-noise", is_flag=True, help="Save the first file's noise, to use on all.")
@options.output(
    "--plot", type=options.PATH, help="Draw the atoms and the learning curve, as a .png."
)
@options.frames_option
@options.noise_options
@options.method_options
@options.axes_option
@options.device_option
@options.threads_option
@options.force_option
def learn(
    inputs: tuple[Path, ...],
    output: Path,
    keep_noise: bool,
    plot: Path | None,
    axes: str | None,
    device: str | None,
    threads: int | None,
    force: bool,
    **flags: Any,
) -> None:
    """Learn a K-SVD dictionary from images, and save it as a denoiser."""
    with importing():
        from fewatoms.denoising import fit

    if not (flags["method"] or flags["model"] or flags["fast"]):
        flags["method"] = "ksvd"
    denoiser = options.denoiser_from(**flags)
    if plot and not (denoiser.chosen_method.learns and plot.suffix.lower() == ".png"):
        raise click.UsageError("--plot draws what ksvd learns, in a .png file")
    jobs = documents(inputs)
    check_outputs([output, plot], sources_of(jobs) + options.files_in(flags), force)
    used = jobs[:: -(-len(jobs) // MOST_FILES)]
    announce_compiling()

    def images() -> Iterator[Any]:
        with progress_bar("Sampling", len(used)) as advance:
            for job in used:
                with main_image(job, axes) as image:
                    yield image
                advance(1)

    denoiser = fit.learn(images(), denoiser, keep_noise, threads, device)
    denoiser.save(output)
    method = denoiser.chosen_method
    if method.learns and (atoms := method.atom_pictures(1)) is not None:
        say(f"Learned {len(atoms)} atoms from {len(used)} of {len(jobs)} images.")
        if plot:
            from fewatoms.report import write_learning_plot

            write_learning_plot(plot, method)
    say(f"Wrote {output}. {how_to_use(output)}")
