"""Draws the README's picture: python examples/before_after.py docs/images/before-after.jpg"""

import sys
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw

import fewatoms as fa

clean = np.asarray(Image.open(files("fewatoms.cli") / "astronaut.webp"))
noisy = np.random.default_rng(0).normal(clean, 25).round().clip(0, 255).astype(np.uint8)
panels = {
    "noisy": noisy,
    "ksvd": fa.denoise(noisy, method="ksvd"),
    "unrolled (default)": fa.denoise(noisy),
}
picture = Image.fromarray(np.hstack([pixels[10:330, 70:400] for pixels in panels.values()]))
for place, (name, pixels) in enumerate(panels.items()):
    label = f"{name}: {fa.psnr(clean, pixels):.1f} dB"
    style = {"font_size": 18, "stroke_width": 2, "stroke_fill": "black"}
    ImageDraw.Draw(picture).text((330 * place + 8, 292), label, "white", **style)
picture.save(sys.argv[1] if len(sys.argv) > 1 else "before-after.jpg", quality=92, subsampling=0)
