"""Where a tile's patches lie, and sums over all of them, for arrays and tensors alike.

A patch is named by its first corner. A map holds one entry for each corner where a patch fits.
"""

from dataclasses import dataclass, replace

import numpy as np

from fewatoms.base.arrays import Array, astype, dots, like, namespace
from fewatoms.base.tile import Tile

PatchShape = tuple[int, int, int, int]
"""Slices, rows, columns and channels."""


def _cut(array: Array, axis: int, start: int, stop: int | None) -> Array:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def _running_sums(array: Array, length: int, axis: int) -> Array:
    # Doubling, unlike a cumulative sum, rounds the same way wherever the tile starts.
    if length == 1:
        return array
    half = length // 2
    halves = _running_sums(array, half, axis)
    sums = _cut(halves, axis, 0, -half) + _cut(halves, axis, half, None)
    return _cut(sums, axis, 0, -1) + _cut(array, axis, length - 1, None) if length % 2 else sums


def patch_sums(array: Array, shape: PatchShape) -> Array:
    """The map of each patch's sum over the first three axes."""
    for axis, length in enumerate(shape[:3]):
        array = _running_sums(array, length, axis)
    return array


def spread(values: Array, shape: PatchShape) -> Array:
    """For each pixel, the sum of a map over the patches that hold it."""
    margins = [length - 1 for length in shape[:3]]
    sizes = [size + 2 * margin for size, margin in zip(values.shape, margins, strict=False)]
    padded = namespace(values).zeros(
        (*sizes, *values.shape[3:]), dtype=values.dtype, device=values.device
    )
    padded[tuple(slice(margin, -margin or None) for margin in margins)] = values
    return patch_sums(padded, shape)


def at_least(tile: Tile, shape: PatchShape) -> Tile:
    """The tile, mirrored at its far ends if a patch would not fit in it."""
    sizes = tile.pixels.shape[:3]
    if all(size >= length for size, length in zip(sizes, shape, strict=False)):
        return tile
    mirror = np.ix_(
        *(
            np.pad(np.arange(size), (0, max(length - size, 0)), "symmetric")
            for size, length in zip(sizes, shape, strict=False)
        )
    )
    valid, level = (None if a is None else a[mirror] for a in (tile.valid, tile.level))
    return replace(tile, pixels=tile.pixels[mirror], valid=valid, level=level)


def grid(tile: Tile, shape: PatchShape, stride: int) -> Array:
    """A map that is 1 at the patches that the core needs, and else 0.

    They are those at multiples of the stride in the image, and those that touch its ends.
    """
    chosen = []
    for size, length, core, origin in zip(
        tile.pixels.shape, shape, tile.core, tile.origin, strict=False
    ):
        corners = np.arange(size - length + 1)
        on_grid = (origin + corners) % min(stride, length) == 0
        on_grid[[0, -1]] = True
        touches_core = (corners > core.start - length) & (corners < core.stop)
        chosen.append(like(on_grid & touches_core, tile.pixels))
    z, y, x = chosen
    return z[:, None, None] * y[:, None] * x


@dataclass(frozen=True, eq=False)
class Patches:
    """Every patch of a tile, described without holding any."""

    pixels: Array
    shape: PatchShape
    means: Array
    """A map of each channel's mean."""
    levels: Array
    """A map of the noise's level."""
    energies: Array
    """A map of the squared norm of (patch - mean) / level."""

    @classmethod
    def of(cls, tile: Tile, shape: PatchShape) -> "Patches":
        count = shape[0] * shape[1] * shape[2]
        # The energy is a difference of large numbers wherever the image is bright.
        exact = astype(tile.pixels, "float64")
        means = patch_sums(exact, shape) / count
        energies = patch_sums(dots(exact, exact), shape) - count * dots(means, means)
        if tile.level is None:
            levels = namespace(exact).ones_like(energies, dtype=tile.pixels.dtype)
        else:
            variances = like(patch_sums(tile.level**2, shape) / count, tile.pixels)
            levels, energies = variances**0.5, energies / variances
        return cls(tile.pixels, shape, like(means, tile.pixels), levels, energies)
