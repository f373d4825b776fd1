"""What the settings of ksvd are worth. Run as a module, it draws the pictures of docs/ksvd.md."""

import time
from functools import partial
from pathlib import Path

import numpy as np

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, images, mean_score, read, score
from fewatoms.base.choices import STARTS

PAPER = fa.KSVD(n_iter=10, gain=1.15, update="exact", n_patches=65_000, weighted=False, blend=30)


def ksvd(noisy, sigma, method="ksvd"):
    return fa.denoise(noisy, float(sigma), method, threads=THREADS)


def filters():
    from scipy.ndimage import median_filter, uniform_filter
    from skimage.restoration import denoise_nl_means

    def side(sigma):
        return 3 if sigma < 40 else 5

    return {
        "mean": lambda noisy, sigma: uniform_filter(noisy, side(sigma)),
        "median": lambda noisy, sigma: median_filter(noisy, side(sigma)),
        "non-local means": lambda noisy, sigma: denoise_nl_means(
            noisy, patch_size=7, patch_distance=10, h=0.55 * sigma, sigma=sigma
        ),
        "fixed DCT": partial(ksvd, method=fa.KSVD(n_iter=0)),
        "learned atoms": ksvd,
    }


def study_filters(data):
    cleans, sigmas = images(data, "elad2006"), (10, 25, 50)
    yield "PSNR on elad2006", *(f"sigma {sigma}" for sigma in sigmas)
    ways = filters() | {"learned atoms, the paper's settings": partial(ksvd, method=PAPER)}
    for name, way in ways.items():
        yield (
            name,
            *(f"{mean_score(cleans, sigma, partial(way, sigma=sigma)):.2f}" for sigma in sigmas),
        )


def study_settings(data):
    cleans = images(data, "elad2006")
    changes = [
        {},
        {"update": "exact"},
        {"n_iter": 10},
        *({"init": start} for start in STARTS[1:]),
        *({"n_atoms": count} for count in (128, 512)),
        *({"patch_size": side} for side in (6, 10)),
        *({"stride": stride} for stride in (2, 4)),
        {"gain": 1.15},
        {"n_nonzero": 5},
        *({"coder": coder} for coder in ("lars", "fista", "ista")),
    ]
    yield "elad2006, sigma 25", "PSNR", "CPU s an image"
    for change in changes:
        way = partial(ksvd, sigma=25, method=fa.KSVD(**change))
        way(add_noise(cleans[0][:64, :64], 25))
        start = time.process_time()
        psnr = mean_score(cleans, 25, way)
        name = ", ".join(f"{key}={value}" for key, value in change.items()) or "defaults"
        yield name, f"{psnr:.2f}", f"{(time.process_time() - start) / len(cleans):.2f}"


def error_curve(noisy, start, **settings):
    return fa.fit(noisy, 25.0, fa.KSVD(n_iter=50, init=start, **settings)).method.errors


def study_starts(data):
    noisy, shown = add_noise(read(data / "elad2006/barbara.png"), 25), (1, 2, 5, 10, 20, 50)
    yield "atoms a patch after iteration (barbara, sigma 25)", *shown
    for start in STARTS:
        errors = error_curve(noisy, start)
        yield start, *(f"{errors[iteration - 1]:.3f}" for iteration in shown)


TABLES = [study_filters, study_settings, study_starts]


def draw_crops(plt):
    import skimage.data

    rows = (skimage.data.camera(), np.s_[110:206, 220:316]), (skimage.data.brick(), np.s_[:96, :96])
    ways = {"noisy": lambda noisy, _: noisy} | filters()
    figure, axes = plt.subplots(2, len(ways), figsize=(9, 3.6), layout="constrained")
    for row, (clean, crop) in zip(axes, rows, strict=True):
        noisy = add_noise(clean.astype(np.float32), 25)
        low, high = np.quantile(clean[crop], [0.001, 0.999]) + np.array([-20, 20])
        for axis, (name, way) in zip(row, ways.items(), strict=True):
            result = way(noisy, 25)
            axis.imshow(result[crop], cmap="gray", vmin=low, vmax=high)
            axis.set_title(f"{name}\n{score(clean, result):.1f} dB", fontsize=9)
            axis.set_axis_off()
    return figure


def draw_learning(plt):
    import skimage.data

    noisy = add_noise(skimage.data.camera().astype(np.float32), 25)
    figure, (*mosaics, curves) = plt.subplots(1, 3, figsize=(9, 3.1), layout="constrained")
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
    from matplotlib import pyplot
    from PIL import Image

    for title, draw in {"crops": draw_crops, "learning": draw_learning}.items():
        canvas = draw(pyplot).canvas
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(64)
        picture.save(Path(__file__).parents[1] / f"docs/images/ksvd-{title}.png", optimize=True)
