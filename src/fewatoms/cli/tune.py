"""fewatoms tune"""

import json
from pathlib import Path
from typing import Any

import click

from fewatoms.cli import options
from fewatoms.cli.console import announce_compiling, progress_bar, say
from fewatoms.cli.outputs import check_outputs, how_to_use
from fewatoms.cli.reading import main_image, only_document

_USUAL_TRIALS = 16
_COLUMNS = {
    "method": "method",
    "strength": "strength",
    "patch_size": "patch size",
    "n_atoms": "atoms",
    "n_nonzero": "sparsity",
    "error": "error left",
}


def _line(cells: dict[str, Any]) -> str:
    texts = ("auto" if (cell := cells.get(name, "")) is None else cell for name in _COLUMNS)
    return "".join(f"{text!s:12}" for text in texts).rstrip()


@click.command(cls=options.Command)
@click.argument("source", metavar="INPUT", type=options.PATH)
@options.output(
    "-o", "--output", type=options.PATH, help="The file for --model; by default NAME.tuned.npz."
)
@options.frames_option
@options.noise_options
@options.method_options
@options.axes_option
@options.threads_option
@options.json_option
@options.force_option
def tune(
    source: Path,
    output: Path | None,
    axes: str | None,
    threads: int | None,
    as_json: bool,
    force: bool,
    **flags: Any,
) -> None:
    """Choose the method and its settings from the noisy image alone.

    The best are saved for --model. Settings that you give stay as they are.
    """
    from fewatoms.denoising.tuning import search

    denoiser = options.denoiser_from(**flags)
    output = output or source.absolute().parent / f"{source.resolve().stem}.tuned.npz"
    job = only_document(source)
    check_outputs([output], [*job.sources, *options.files_in(flags)], force)
    announce_compiling()
    with main_image(job, axes) as image, progress_bar("Tuning", _USUAL_TRIALS) as advance:
        result = search.tune(image, denoiser, threads, lambda _: advance(1))
    result.denoiser.save(output)
    rows = [score.settings | {"error": score.error} for score in result.scores]
    if as_json:
        click.echo(json.dumps({"model": str(output), "scores": rows}, indent=2))
        return
    say(_line(_COLUMNS))
    for row in rows:
        say(_line(row | {"error": f"{row['error']:.2%}"}))
    say(f"Wrote the first to {output}. {how_to_use(output)}")
