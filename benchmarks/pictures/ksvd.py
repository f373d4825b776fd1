"""The pictures of docs/ksvd.md: python -m benchmarks.pictures.ksvd docs/images"""

import sys
from pathlib import Path

import numpy as np
import skimage.data
from matplotlib import pyplot
from PIL import Image

import fewatoms as fa
from benchmarks.common import add_noise, score
from benchmarks.ksvd import error_curve, filters
from fewatoms.base.choices import STARTS


def draw_crops():
    rows = (skimage.data.camera(), np.s_[110:206, 220:316]), (skimage.data.brick(), np.s_[:96, :96])
    ways = {"noisy": lambda noisy, _: noisy} | filters()
    figure, axes = pyplot.subplots(2, len(ways), figsize=(9, 3.6), layout="constrained")
    for row, (clean, crop) in zip(axes, rows, strict=True):
        noisy = add_noise(clean.astype(np.float32), 25)
        low, high = np.quantile(clean[crop], [0.001, 0.999]) + np.array([-20, 20])
        for axis, (name, way) in zip(row, ways.items(), strict=True):
            result = way(noisy, 25)
            axis.imshow(result[crop], cmap="gray", vmin=low, vmax=high)
            axis.set_title(f"{name}\n{score(clean, result):.1f} dB", fontsize=9)
            axis.set_axis_off()
    return figure


def draw_learning():
    noisy = add_noise(skimage.data.camera().astype(np.float32), 25)
    figure, (*mosaics, curves) = pyplot.subplots(1, 3, figsize=(9, 3.1), layout="constrained")
    for axis, (title, n_iter) in zip(mosaics, {"fixed DCT": 0, "learned": 2}.items(), strict=True):
        atoms = fa.fit(noisy, 25.0, fa.KSVD(n_iter=n_iter)).method.atoms.reshape(16, 16, 8, 8)
        framed = np.pad(atoms, [(0, 0)] * 2 + [(0, 1)] * 2, constant_values=1)
        axis.imshow(np.block([list(row) for row in framed]), cmap="gray", vmin=-0.3, vmax=0.3)
        axis.set_title(title, fontsize=9)
        axis.set_axis_off()
    for start in STARTS:
        curves.plot(range(1, 51), error_curve(noisy, start), label=start)
    curves.set(xlabel="iteration", ylabel="atoms a patch")
    curves.legend(title="start", frameon=False)
    return figure


if __name__ == "__main__":
    for title, draw in {"crops": draw_crops, "learning": draw_learning}.items():
        canvas = draw().canvas
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(64)
        picture.save(Path(sys.argv[1]) / f"ksvd-{title}.png", optimize=True)
