"""Resampling the Y and X of (Z, Y, X, ...). Beyond its ends, an image repeats its last pixel."""

from collections.abc import Iterable
from functools import reduce
from operator import add, iadd, mul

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


def extended(pixels: Array, axis: int, before: np.ndarray, after: np.ndarray) -> Array:
    """With the lines at these indices put before and after it."""
    xp, lead = namespace(pixels), (slice(None),) * axis
    first, last = (pixels[*lead, xp.asarray(i, device=pixels.device)] for i in (before, after))
    shape = [*pixels.shape[:axis], len(before) + pixels.shape[axis] + len(after)]
    result = xp.empty((*shape, *pixels.shape[axis + 1 :]), dtype=pixels.dtype, device=pixels.device)
    result[*lead, : len(before)], result[*lead, -len(after) :] = first, last
    result[*lead, len(before) : -len(after)] = pixels
    return result


def _mirrored(pixels: Array, axis: int, before: int, after: int) -> Array:
    index = np.pad(np.arange(pixels.shape[axis]), (before, after), "reflect")
    return extended(pixels, axis, index[:before], index[-after:])


def _weighted(weights: list[float], taps: Iterable[Array]) -> Array:
    return reduce(iadd, map(mul, weights, taps))


def sharply_halved(pixels: Array) -> Array:
    """By Lanczos' filter, with the image mirrored at its ends."""
    reach = 2 * _LOBES - 1
    weights = _lanczos(np.arange(-reach - 0.5, reach + 1) / 2)
    for axis in 1, 2:
        odd, lead = pixels.shape[axis] % 2, (slice(None),) * axis
        padded, length = _mirrored(pixels, axis, reach, reach + odd), pixels.shape[axis] + odd
        taps = [padded[*lead, start : start + length : 2] for start in range(len(weights))]
        pixels = _weighted(weights[: reach + 1], map(add, taps, taps[::-1]))
    return pixels


def sharply_doubled(pixels: Array) -> Array:
    """By Lanczos' filter, with the image mirrored at its ends."""
    weights = _lanczos(np.arange(-_LOBES, _LOBES) + 0.25)
    for axis in 2, 1:
        shape, lead = list(pixels.shape), (slice(None),) * axis
        padded = _mirrored(pixels, axis, _LOBES, _LOBES)
        taps = [padded[*lead, start : start + shape[axis]] for start in range(len(weights) + 1)]
        shape[axis] *= 2
        pairs = [_weighted(weights, order) for order in (taps, taps[::-1])]
        pixels = namespace(pixels).stack(pairs, axis + 1).reshape(shape)
    return pixels
