"""fewatoms demo"""

import time
from importlib.resources import files
from pathlib import Path

import click

from fewatoms.base.choices import METHOD_NAMES, MethodName
from fewatoms.cli.console import announce_compiling, say
from fewatoms.cli.options import PATH, force_option
from fewatoms.cli.outputs import check_outputs


@click.command()
@click.option("-o", "--output", type=PATH, default="fewatoms-demo.png", show_default=True)
@click.option("--method", type=click.Choice(METHOD_NAMES), default="auto")
@click.option("--sigma", type=click.FloatRange(1, 100), default=25.0, help="The noise to add.")
@force_option
def demo(output: Path, method: MethodName, sigma: float, force: bool) -> None:
    """Add noise to a photo, remove it, and save both side by side."""
    check_outputs([output], [], force)
    if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise click.UsageError("the picture is a .png or a .jpg file")
    import numpy as np
    from PIL import Image, ImageDraw

    from fewatoms.api import denoise
    from fewatoms.base.atomic import staged
    from fewatoms.metrics import psnr

    announce_compiling()
    # Eileen Collins, by NASA: in the public domain.
    with files("fewatoms.cli").joinpath("astronaut.webp").open("rb") as photo:
        clean = np.asarray(Image.open(photo))
    noisy = np.random.default_rng(0).normal(clean, sigma).round().clip(0, 255).astype(np.uint8)
    start = time.perf_counter()
    result = denoise(noisy, method=method)
    seconds = time.perf_counter() - start

    picture = Image.fromarray(np.hstack([noisy, result]))
    draw = ImageDraw.Draw(picture)
    for place, (name, pixels) in enumerate({"noisy": noisy, "denoised": result}.items()):
        label = f"{name}: {psnr(clean, pixels):.2f} dB"
        draw.text(
            (place * clean.shape[1] + 12, 10),
            label,
            "white",
            font_size=22,
            stroke_width=2,
            stroke_fill="black",
        )
        say(f"PSNR {label}")
    with staged([output]) as (temporary,):
        picture.save(temporary, quality=95, subsampling=0)
    say(f"Wrote {output}. Finding and removing the noise took {seconds:.1f} s.")
