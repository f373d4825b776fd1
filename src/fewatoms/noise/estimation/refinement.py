"""The level within cells. A cell is too coarse for the edge of a caption, or of a bright object."""

from functools import lru_cache

import numpy as np

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.regions import row_strips
from fewatoms.noise.estimation.cells import STEP

_BLOCK = 4
_CELL_REACH = 0.75 * STEP / _BLOCK
_UNEVEN = 0.4, 0.9
"""In log sigma between neighbouring cells: where refining starts, and where it is complete."""
_OVERSHOOT = 0.4
"""The share of that difference by which a pixel's level may lie beyond all those cells'."""
_BAND_ROWS = 64

Banded = list[tuple[slice, np.ndarray]]
"""A matrix as strips of rows: the columns that hold each one's non-zeros, and those entries."""


def _banded(matrix: np.ndarray) -> Banded:
    blocks = []
    for rows in row_strips(len(matrix), _BAND_ROWS):
        used = np.flatnonzero(matrix[rows].any(0))
        columns = slice(int(used[0]), int(used[-1]) + 1)
        blocks.append((columns, matrix[rows, columns].astype(np.float32)))
    return blocks


@lru_cache(maxsize=256)
def _interpolation(length: int, first: float, spacing: int, count: int) -> Banded:
    """(length, count): linear, between entries whose centres lie from `first` on."""
    place = np.clip((np.arange(length) + 0.5 - first) / spacing, 0, count - 1)
    return _banded((1 - abs(place[:, None] - np.arange(count))).clip(0, 1))


@lru_cache(maxsize=256)
def _tents(count: int, first: float, spacing: int, length: int, width: float) -> Banded:
    """(count, length): means of entries around centres that lie from `first` on."""
    centres = (first + spacing * np.arange(count)).clip(0, length)
    weights = (width - abs(centres[:, None] - np.arange(length) - 0.5)).clip(0, width)
    return _banded(weights / weights.sum(1, keepdims=True))


def _both_axes(x: Array, matrices: list[Banded]) -> Array:
    """down @ x @ across.T"""
    xp, (down, across) = namespace(x), matrices
    x = xp.concat([x[..., used] @ like(block, x).T for used, block in across], -1)
    return xp.concat([like(block, x) @ x[..., used, :] for used, block in down], -2)


def _around(combine: Array, x: Array) -> Array:
    """Over each cell and its eight neighbours."""
    for _ in range(2):
        padded = namespace(x).concat([x[:, :1], x, x[:, -1:]], 1)
        x = combine(combine(padded[:, :-2], padded[:, 2:]), x).swapaxes(1, 2)
    return x


def _local_sizes(plane: Array, valid: Array | None) -> Array:
    """The mean size of the finest diagonal detail around each block."""
    steps = plane[:, 1:] - plane[:, :-1]
    sizes = astype(abs(steps[..., 1:] - steps[..., :-1]), "float32")
    tents = [
        _tents(-(-length // _BLOCK), _BLOCK / 2 - 0.5, _BLOCK, length - 1, 1.75 * _BLOCK)
        for length in plane.shape[1:]
    ]
    if valid is None:
        return _both_axes(sizes, tents)
    known = astype(valid[:, 1:, 1:] & valid[:, :-1, :-1], "float32")
    return _both_axes(sizes * known, tents) / (_both_axes(known, tents) + 1e-3)


def pixel_levels(
    logs: Array,
    plainness: Array,
    first: tuple[int, int],
    pitch: int,
    plane: Array,
    valid: Array | None,
) -> Array:
    """(Z, Y, X) from the log levels of cells, whose middles lie `pitch` apart from `first` on.

    Where the cells differ, the level follows the finest detail of `plane` between them, as far as
    that detail is plainly noise.
    """
    xp, sizes = namespace(logs), plane.shape[1:]
    axes = list(zip(sizes, first, logs.shape[1:], strict=True))
    high, low = _around(xp.maximum, logs), _around(xp.minimum, logs)
    pull = ((high - low - _UNEVEN[0]) / (_UNEVEN[1] - _UNEVEN[0])).clip(0, 1) * plainness
    if not pull.any():
        to_pixels = [_interpolation(size, start, pitch, n) for size, start, n in axes]
        return _both_axes(xp.exp(logs), to_pixels)

    ratio, local = pitch // _BLOCK, _local_sizes(plane, valid)
    blocks = [(-(-size // _BLOCK), start / _BLOCK, n) for size, start, n in axes]
    to_cells = [_tents(n, start, ratio, count, _CELL_REACH) for count, start, n in blocks]
    to_blocks = [_interpolation(count, start, ratio, n) for count, start, n in blocks]
    room = _OVERSHOOT * (high - low).clip(max=2)
    maps = xp.exp(2 * logs), _both_axes(local * local, to_cells), pull, high + room, low - room
    variance, usual, pull, high, low = _both_axes(xp.stack(maps), to_blocks)
    level = xp.log(variance) / 2 + pull * xp.log((local * local + 1e-20) / (usual + 1e-20)) / 2
    level = xp.exp(xp.minimum(xp.maximum(level, low), high))
    to_pixels = [_interpolation(size, _BLOCK / 2, _BLOCK, -(-size // _BLOCK)) for size in sizes]
    return _both_axes(level, to_pixels)
