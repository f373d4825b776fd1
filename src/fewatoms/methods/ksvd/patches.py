"""Where a tile's patches lie, and sums over all of them, for arrays and tensors alike.

A patch is named by its first corner. A map holds one entry for each corner where a patch fits.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fewatoms.base.arrays import Array, astype, dots, is_tensor, like, namespace
from fewatoms.base.tile import Tile
from fewatoms.coding.checks import kernel_ready
from fewatoms.kernels.jit import kernel
from fewatoms.kernels.panel import (
    load_panel,
    panel_lanes,
    panel_width,
    short_loop,
    store_panel,
    whole_panels,
    zero_panel,
)
from fewatoms.kernels.vector import store

PatchShape = tuple[int, int, int, int]
"""Slices, rows, columns and channels."""


def patch_sums(array: Array, shape: PatchShape) -> Array:
    """The map of each patch's sum over the first three axes, of floats.

    Unlike differences of cumulative sums, these round the same way wherever the tile starts.
    """
    if is_tensor(array):
        for axis, length in enumerate(shape[:3]):
            array = array.unfold(axis, length, 1).sum(-1)
        return array
    sizes = (size - length + 1 for size, length in zip(array.shape, shape[:3], strict=False))
    sums = np.empty((*sizes, *array.shape[3:]), array.dtype)
    rows = kernel_ready(array, array.dtype).reshape(*array.shape[:2], -1)
    line = np.zeros(whole_panels(rows.shape[2], rows.dtype) + panel_width(rows.dtype), rows.dtype)
    _sum_patches(
        rows, *shape[:3], math.prod(array.shape[3:]), line, sums.reshape(*sums.shape[:2], -1)
    )
    return sums


@kernel
def _sum_patches(
    rows: np.ndarray,
    depth: int,
    height: int,
    width: int,
    step: int,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    """A pixel is `step` values of a row."""
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            for j in range(0, rows.shape[2], panel_lanes(rows)):
                sums = zero_panel(rows)
                for plane in range(z, z + depth):
                    for row in range(y, y + height):
                        short_loop()
                        sums += load_panel(rows, (plane, row, j), rows.shape[2] - j)
                store_panel(line, j, sums)
            for j in range(0, out.shape[2], panel_lanes(rows)):
                sums = zero_panel(rows)
                for x in range(width):
                    short_loop()
                    sums += load_panel(line, j + x * step)
                store(out, (z, y, j), sums, out.shape[2] - j)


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
