"""Resampling the Y and X of (Z, Y, X, ...). Beyond its ends, an image repeats its last pixel."""

from operator import mul

import numpy as np

from fewatoms.base.arrays import Array, namespace

_LOBES = 3


def halved(pixels: Array) -> Array:
    """The means of 2 x 2 cells."""
    for _ in range(2):
        if pixels.shape[1] % 2:
            pixels = namespace(pixels).concat([pixels, pixels[:, -1:]], 1)
        pixels = (pixels[:, ::2] + pixels[:, 1::2]).swapaxes(1, 2)
    return pixels / 4


def _before_and_after(pixels: Array) -> tuple[Array, Array]:
    padded = namespace(pixels).concat([pixels[:, :1], pixels, pixels[:, -1:]], 1)
    return padded[:, :-2], padded[:, 2:]


def smoothed(pixels: Array) -> Array:
    """The means of 3 x 3 squares."""
    for _ in range(2):
        before, after = _before_and_after(pixels)
        pixels = (before + pixels + after).swapaxes(1, 2)
    return pixels / 9


def doubled(pixels: Array) -> Array:
    """By linear interpolation."""
    for _ in range(2):
        pixels = pixels.swapaxes(1, 2)
        slices, rows, *rest = pixels.shape
        pairs = [pixels + (side - pixels) / 4 for side in _before_and_after(pixels)]
        pixels = namespace(pixels).stack(pairs, 2).reshape(slices, 2 * rows, *rest)
    return pixels


def _lanczos(distances: np.ndarray) -> list[float]:
    weights = np.sinc(distances) * np.sinc(distances / _LOBES)
    return (weights / weights.sum()).tolist()


def _with_border(pixels: Array, before: int, after: int) -> Array:
    index = np.pad(np.arange(pixels.shape[1]), (before, after), "reflect")
    return pixels[:, namespace(pixels).asarray(index, device=pixels.device)]


def sharply_halved(pixels: Array) -> Array:
    """By Lanczos' filter, with the image mirrored at its ends."""
    reach = 2 * _LOBES - 1
    weights = _lanczos(np.arange(-reach - 0.5, reach + 1) / 2)
    for _ in range(2):
        odd = pixels.shape[1] % 2
        padded, length = _with_border(pixels, reach, reach + odd), pixels.shape[1] + odd
        taps = [padded[:, start : start + length : 2] for start in range(len(weights))]
        pixels = sum(weights[i] * (taps[i] + taps[-1 - i]) for i in range(reach + 1))
        pixels = pixels.swapaxes(1, 2)
    return pixels


def sharply_doubled(pixels: Array) -> Array:
    """By Lanczos' filter, with the image mirrored at its ends."""
    weights = _lanczos(np.arange(-_LOBES, _LOBES) + 0.25)
    for _ in range(2):
        pixels = pixels.swapaxes(1, 2)
        (slices, rows, *rest), padded = pixels.shape, _with_border(pixels, _LOBES, _LOBES)
        taps = [padded[:, start : start + rows] for start in range(len(weights) + 1)]
        pairs = [sum(map(mul, weights, order)) for order in (taps, taps[::-1])]
        pixels = namespace(pixels).stack(pairs, 2).reshape(slices, 2 * rows, *rest)
    return pixels
