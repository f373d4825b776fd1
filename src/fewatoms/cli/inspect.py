"""fewatoms inspect"""

import json
from pathlib import Path
from typing import Any

import click

from fewatoms.base.startup import importing
from fewatoms.cli import options
from fewatoms.cli.console import announce_compiling, say
from fewatoms.cli.outputs import check_outputs
from fewatoms.cli.reading import main_image, only_document
from fewatoms.errors import InputError


@click.command(cls=options.Command)
@click.argument("file", type=options.PATH)
@options.output("-o", "--output", type=options.PATH, help="Save the noise model, for --noise FILE.")
@options.frames_option
@options.noise_options
@options.axes_option
@options.threads_option
@options.json_option
@options.force_option
def inspect(
    file: Path,
    output: Path | None,
    axes: str | None,
    threads: int | None,
    as_json: bool,
    force: bool,
    **flags: Any,
) -> None:
    """Print what a file or a series holds, and the noise found in it."""
    with importing():
        from fewatoms.denoising.analysis.analyse import analyse

    job = only_document(file)
    check_outputs([output], [*job.sources, *options.files_in(flags)], force)
    denoiser = options.denoiser_from(**flags)
    announce_compiling()
    with main_image(job, axes) as image:
        # A saved model must serve other pictures too, whose channels need not repeat.
        findings = analyse(image, denoiser, threads, whole_colour=bool(output))
    found = [([n + 1 for n in findings.numbers(g)], g.noise, g.notes) for g in findings.groups]
    shape, dtype = tuple(image.pixels.shape), image.pixels.dtype.name
    if as_json:
        noise = [{"channels": c, **model.summary(), "notes": notes} for c, model, notes in found]
        facts = {"axes": image.axes, "shape": shape, "dtype": dtype, "scale": image.scale}
        say(
            json.dumps(
                facts
                | {
                    "unit": image.unit,
                    "noise": noise,
                    "notes": findings.notes,
                    "doubts": findings.doubts,
                }
            )
        )
    else:
        say(f"{file}: {' x '.join(map(str, shape))} ({image.axes}), {dtype}")
        for channels, model, notes in found:
            label = f" in channel {', '.join(map(str, channels))}" if len(found) > 1 else ""
            say(
                f"noise{label}: "
                + "; ".join([model.describe(abs(image.scale), image.unit), *notes])
            )
        for note in [*findings.notes, *(f"doubt: {doubt}" for doubt in findings.doubts)]:
            say(note)
    if output:
        if len(found) != 1:
            several = f"it has {len(found)} noise models: learn --keep-noise saves them all"
            raise InputError(several if found else "it has no noise to save")
        found[0][1].save(output)
