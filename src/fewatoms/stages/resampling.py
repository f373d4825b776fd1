"""Resampling the Y and X of (Z, Y, X, ...). Beyond its ends, an image repeats its last pixel."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add, iadd, mul

import numpy as np

from fewatoms.base.arrays import Array, is_tensor, namespace
from fewatoms.base.tile import Box

_LOBES = 3


def _by_channel(function: Callable[[Array], Array], pixels: Array) -> Array:
    """NumPy would otherwise run its innermost loops over a pixel's few channels."""
    if is_tensor(pixels) or pixels.shape[3:] not in ((2,), (3,), (4,)):
        return function(pixels)
    return np.stack([function(plane) for plane in np.moveaxis(pixels, 3, 0)], 3)


def _pair_sums(pixels: Array, axis: int = 2) -> Array:
    lead = (slice(None),) * axis
    if pixels.shape[axis] % 2:
        pixels = namespace(pixels).concat([pixels, pixels[*lead, -1:]], axis)
    return pixels[*lead, ::2] + pixels[*lead, 1::2]


def halved(pixels: Array) -> Array:
    """The means of 2 x 2 cells."""
    return _by_channel(_pair_sums, _pair_sums(pixels, 1)) / 4


def _before_and_after(pixels: Array, axis: int) -> tuple[Array, Array]:
    lead = (slice(None),) * axis
    padded = namespace(pixels).concat([pixels[*lead, :1], pixels, pixels[*lead, -1:]], axis)
    return padded[*lead, :-2], padded[*lead, 2:]


def smoothed(pixels: Array) -> Array:
    """The means of 3 x 3 squares."""
    for axis in 1, 2:
        before, after = _before_and_after(pixels, axis)
        pixels = before + pixels + after
    return pixels / 9


def inset(x: Array, margin: int, down: int = 0, across: int = 0) -> Array:
    """x less a margin, shifted."""
    height, width = x.shape[1:3]
    return x[:, margin + down : height - margin + down, margin + across : width - margin + across]


def blurred(x: Array, spacings: tuple[int, ...]) -> Array:
    """By successive filters (1, 2, 1) / 4. Smaller than x by sum(spacings) on each side."""
    for spacing in 2 * spacings:
        x = x[:, spacing:] + x[:, :-spacing]
        x = x[:, :, spacing:] + x[:, :, :-spacing]
    return x / 16 ** len(spacings)


def with_margin(x: Array, core: Box, margin: int) -> Array:
    """The core with this margin, which is a mirror image where x ends."""
    x = x[core[0]]
    for part in core[1:]:
        size = x.shape[1]
        if part.start >= margin and part.stop + margin <= size:
            x = x[:, part.start - margin : part.stop + margin]
        else:
            index = np.pad(np.arange(size), margin, "symmetric")[
                part.start : part.stop + 2 * margin
            ]
            x = x[:, namespace(x).asarray(index, device=x.device)]
        x = x.swapaxes(1, 2)
    return x


def _doubled_along(pixels: Array, axis: int = 2) -> Array:
    xp, shape, lead = namespace(pixels), list(pixels.shape), (slice(None),) * axis
    shape[axis] *= 2
    result = xp.empty(shape, dtype=pixels.dtype, device=pixels.device)
    earlier, later = pixels[*lead, :-1], pixels[*lead, 1:]
    step = later - earlier
    step /= 4
    xp.add(earlier, step, out=result[*lead, 1:-1:2])
    xp.subtract(later, step, out=result[*lead, 2::2])
    result[*lead, 0], result[*lead, -1] = pixels[*lead, 0], pixels[*lead, -1]
    return result


def doubled(pixels: Array) -> Array:
    """By linear interpolation."""
    return _doubled_along(_by_channel(_doubled_along, pixels), 1)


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
