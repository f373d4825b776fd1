"""Small made-up series for tests."""

import numpy as np
from scipy import ndimage, signal

import fewatoms as fa
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from tests.scenes import rms, scene


def picture(height=64, width=64, seed=0):
    """With fine detail, which one noisy frame does not show."""
    grain = np.random.default_rng([seed, 7]).normal(size=(height, width))
    return scene(height, width, seed=seed) + 18 * np.tanh(12 * ndimage.gaussian_filter(grain, 1.8))


def still(count, *size, **options):
    return np.stack([picture(*size, **options)] * count)


def blob(y, x, radius, side=64):
    rows, columns = np.ogrid[-y : side - y, -x : side - x]
    return np.exp(-(rows**2 + columns**2) / (2 * radius**2))


def cells(count=96, side=64):
    """Expected photons: a dim background, and six cells that flare up now and then."""
    rng = np.random.default_rng(0)
    shapes = [blob(*rng.integers(6, side - 6, 2), 3, side) for _ in range(6)]
    traces = signal.lfilter([12], [1, -0.8], rng.random((count, 6)) < 0.04, axis=0)
    return picture(side, side) / 30 + np.tensordot(traces, shapes, 1)


def moved(moves, side=80, turn=0.0):
    """Views of one picture, shifted by (down, across) and each turned a little further."""
    wide, (y, x) = picture(side + 96, side + 96), np.indices((side, side)) - side / 2
    views = [
        [y + down + n * turn * x + side / 2 + 48, x + across - n * turn * y + side / 2 + 48]
        for n, (down, across) in enumerate(moves)
    ]
    return np.stack([ndimage.map_coordinates(wide, view) for view in views])


def denoise(series, axes="TYX", **options):
    return fa.denoise(series, axes=axes, threads=1, **options)


def findings(series, axes="TYX", **settings):
    return plan(as_image(series, axes=axes), fa.Denoiser(**settings), 1)[0]


def gains(clean, frames, axes="TYX", **options):
    """Of each frame, in dB over denoising it alone."""
    mixed, alone = (denoise(frames, axes, frames=how, **options) for how in ("auto", "separate"))
    return np.array(
        [
            20 * np.log10(rms(b - c) / rms(a - c))
            for a, b, c in zip(mixed, alone, clean, strict=True)
        ]
    )
