"""fewatoms compare"""

import json
import math
from pathlib import Path

import click

from fewatoms.cli.console import say
from fewatoms.cli.options import PATH, json_option
from fewatoms.cli.reading import main_image, only_document


@click.command()
@click.argument("reference", type=PATH)
@click.argument("test", type=PATH)
@click.option(
    "--data-range",
    type=click.FloatRange(min=0, min_open=True),
    help="The peak in PSNR. By default 255 for 8 bits, else the reference's own span.",
)
@json_option
def compare(reference: Path, test: Path, data_range: float | None, as_json: bool) -> None:
    """Print the PSNR and SSIM of TEST against REFERENCE."""
    import numpy as np

    from fewatoms.denoising.analysis.sampling import read_tile
    from fewatoms.denoising.layout import Layout
    from fewatoms.errors import InputError
    from fewatoms.metrics import psnr, ssim

    def values(path: Path) -> tuple[np.ndarray, np.dtype]:
        """Every slice as (Y, X, C), with NaN for what is not data."""
        with main_image(only_document(path)) as image:
            layout = Layout.of(image)
            tiles = [read_tile(image, frame, image.nodata_ranges) for frame in layout.frames()]
            planes = [
                t.pixels if t.valid is None else np.where(t.valid, t.pixels, np.nan) for t in tiles
            ]
            alpha = image.kept if "S" in image.axes else ()
            return np.delete(np.concatenate(planes), alpha, -1), np.dtype(image.pixels.dtype)

    (first, dtype), (second, other) = values(reference), values(test)
    if dtype.kind != "f" != other.kind and 1 in (dtype.itemsize, other.itemsize) and dtype != other:
        raise InputError(f"the images differ in depth: {dtype} and {other}")
    span = data_range or (255 if dtype == np.uint8 else None)
    scores = {"psnr": psnr(first, second, span), "ssim": ssim(first, second, span, plane=(1, 2))}
    if as_json:
        say(json.dumps({name: s if math.isfinite(s) else None for name, s in scores.items()}))
    else:
        say("PSNR {psnr:.2f} dB, SSIM {ssim:.4f}".format(**scores))
