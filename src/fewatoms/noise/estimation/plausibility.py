"""Checks an estimate against bounds that hold for any picture, since a picture only adds to noise.

The network can take a field of bright stars, or a lattice, for noise that is not there.
"""

import math
from collections.abc import Sequence

import numpy as np

from fewatoms.noise.estimation.windows import Window
from fewatoms.noise.model import NoiseModel
from fewatoms.noise.statistics import MEDIAN_SIZE

_SIDE, _LEAST_SIDE, _PATCHES = 64, 32, 24
_LEAST_STEPS, _LEAST_SPECTRUM = 0.55, 0.62
"""An estimate is wrong if the pixels show less than this much of the size that it predicts."""


def _patches(windows: Sequence[Window]) -> list[Window]:
    """Some squares of one size, with no holes and little that is constant or clipped."""
    side = min(_SIDE, *(min(window.pixels.shape[:2]) for window in windows))
    corners = [
        (window, y, x)
        for window in (windows if side >= _LEAST_SIDE else ())
        for y in range(0, window.pixels.shape[0] - side + 1, side)
        for x in range(0, window.pixels.shape[1] - side + 1, side)
    ]
    patches = []
    for index in np.random.default_rng(0).permutation(len(corners)):
        window, y, x = corners[index]
        square = np.s_[y : y + side, x : x + side]
        pixels, valid = window.pixels[square], window.valid
        patch = Window(pixels, None if valid is None else valid[square], window.origin).patched()
        whole = patch.valid is None or patch.valid.all()
        clipped = window.clipped is not None and window.clipped[square].mean() > 0.3
        if whole and not clipped and np.mean(pixels[1:] == pixels[:-1]) < 0.6:
            origin = window.origin[0] + y, window.origin[1] + x
            patches.append(Window(patch.pixels.astype(np.float64), None, origin))
        if len(patches) == _PATCHES:
            break
    return patches


def _evened(model: NoiseModel, patch: Window) -> np.ndarray:
    """(Y, X, C) whose noise should be the model's `gaussian`."""
    pixels = model.stabilise(patch.pixels)
    level = model.level(pixels[None], (0, *patch.origin))
    return (pixels - pixels.mean((0, 1))) / (1 if level is None else level.mean())


def _steps_seen(pixels: np.ndarray, lags: np.ndarray) -> float:
    """The median step between neighbours, over that of the noise alone."""
    lags, middle = np.pad(lags, 1), len(lags) // 2 + 1
    down, across = lags[middle + 1, middle], lags[middle, middle + 1]
    expected = math.sqrt(2 * lags[middle, middle] - down - across)
    steps = np.abs([np.diff(pixels, axis=1)[:, :, 1:], np.diff(pixels, axis=2)[:, 1:]])
    return float(np.median(steps[steps > 0])) / MEDIAN_SIZE / expected


def _periodogram(pixels: np.ndarray) -> np.ndarray:
    """(Y, X): the mean power at each frequency, which for white noise is its variance."""
    taper = np.outer(*[np.hanning(pixels.shape[1] + 2)[1:-1]] * 2)
    spectra = np.fft.fft2(pixels * taper[..., None], axes=(1, 2))
    return np.mean(spectra.real**2 + spectra.imag**2, (0, 3)) / np.sum(taper**2)


def _spectrum_seen(pixels: np.ndarray, lags: np.ndarray) -> float:
    """The amplitude at the emptier frequencies of the noise, over that of the noise alone."""
    side, offsets = pixels.shape[1], np.arange(len(lags)) - len(lags) // 2
    wrapped = np.zeros((side, side))
    np.add.at(wrapped, np.ix_(offsets % side, offsets % side), lags)
    expected = np.fft.fft2(wrapped).real.clip(min=1e-9 * lags.max())
    ratios = _periodogram(pixels) / expected
    # The lower quartile of a mean of this many periodograms, by Wilson and Hilferty's rule.
    by_chance = (1 - 1 / (9 * len(pixels)) - MEDIAN_SIZE / math.sqrt(9 * len(pixels))) ** 3
    return math.sqrt(np.quantile(ratios, 0.25, weights=expected, method="inverted_cdf") / by_chance)


def finest_detail(planes: np.ndarray) -> np.ndarray:
    """Second differences along both of the last two axes, which keep white noise's size."""
    return np.diff(np.diff(planes, 2, axis=-2), 2) / 6


def _floor(pixels: np.ndarray) -> float:
    """The most white noise that there can be: between the stars, and between a lattice's peaks."""
    between_stars = np.median(np.abs(finest_detail(np.moveaxis(pixels, 3, 0)))) / MEDIAN_SIZE
    return float(min(between_stars, math.sqrt(np.median(_periodogram(pixels)))))


def smaller_sigma(model: NoiseModel, windows: Sequence[Window]) -> float | None:
    """If the windows cannot hold this much noise, the size of the white noise that they can."""
    patches = _patches(windows) if model.sigma else []
    if not patches:
        return None
    pixels = np.stack([_evened(model, patch) for patch in patches]) / model.gaussian.sigma
    lags = model.gaussian.scaled(1 / model.gaussian.sigma).autocovariance
    lags = lags.diagonal(axis1=2, axis2=3).mean(-1)
    if _steps_seen(pixels, lags) > _LEAST_STEPS and _spectrum_seen(pixels, lags) > _LEAST_SPECTRUM:
        return None
    return min(_floor(np.stack([p.pixels - p.pixels.mean((0, 1)) for p in patches])), model.sigma)
