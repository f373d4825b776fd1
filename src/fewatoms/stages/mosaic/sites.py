"""Small filters on a mosaic, with other weights at each site of the pattern."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Tile
from fewatoms.noise.mosaic.pattern import Pattern
from fewatoms.stages.resampling import extended

RADIUS = 2
SIDE = 2 * RADIUS + 1
CENTRE = SIDE**2 // 2


def site_weights(pattern: Pattern, design: Callable[[np.ndarray], list[np.ndarray]]) -> np.ndarray:
    """(period, period, filters, SIDE * SIDE), from the colours around each site."""
    starts = range(-RADIUS, pattern.period - RADIUS)
    return np.array([[design(pattern.colours(y, x, SIDE, SIDE)) for x in starts] for y in starts])


def continued(planes: Array, period: int) -> Array:
    """(Z, Y, X) with a border of RADIUS, taken from sites of the same colours: the nearest that
    do not make a site its own neighbour."""
    period *= RADIUS // period + 1
    for axis in 1, 2:
        size, steps = planes.shape[axis], np.arange(RADIUS)
        before, after = steps - RADIUS + period, steps + size - period
        planes = extended(planes, axis, before.clip(0, size - 1), after.clip(0, size - 1))
    return planes


def filtered(tile: Tile, weights: np.ndarray) -> Array:
    """(filters, Z, Y, X) for the whole of a grey tile."""
    xp, period, (depth, height, width, _) = namespace(tile.pixels), len(weights), tile.pixels.shape
    padded = continued(tile.pixels[..., 0], period)
    own = like(np.roll(weights, (-tile.origin[1], -tile.origin[2]), (0, 1)), padded)
    result = xp.empty((own.shape[2], depth, height, width), dtype=own.dtype, device=own.device)
    # Each place in the pattern as a plane of its own, from which rows are copied quickly.
    places = list(product(range(period), repeat=2))
    planes = {(y, x): padded[:, y::period, x::period] + 0 for y, x in places}
    for y, x in places:
        rows, columns = result[0, 0, y::period, x::period].shape
        taps = [
            planes[i % period, j % period][:, i // period :, j // period :][:, :rows, :columns]
            for i, j in product(range(y, y + SIDE), range(x, x + SIDE))
        ]
        sums = own[y, x] @ xp.stack(taps).reshape(SIDE**2, depth * rows * columns)
        result[..., y::period, x::period] = sums.reshape(len(sums), depth, rows, columns)
    return result
