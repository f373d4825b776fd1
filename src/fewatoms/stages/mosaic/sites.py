"""Small filters on a mosaic, with other weights at each site of the pattern."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Tile
from fewatoms.noise.mosaic.pattern import Pattern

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
    for _ in range(2):
        size = planes.shape[1]
        index = np.arange(-RADIUS, size + RADIUS)
        index = (index + period * (index < 0) - period * (index >= size)).clip(0, size - 1)
        planes = planes[:, namespace(planes).asarray(index, device=planes.device)].swapaxes(1, 2)
    return planes


def filtered(tile: Tile, weights: np.ndarray) -> Array:
    """(filters, Z, Y, X) for the whole of a grey tile."""
    xp, period, (depth, height, width, _) = namespace(tile.pixels), len(weights), tile.pixels.shape
    padded = continued(tile.pixels[..., 0], period)
    own = like(np.roll(weights, (-tile.origin[1], -tile.origin[2]), (0, 1)), padded)
    result = xp.empty((own.shape[2], depth, height, width), dtype=own.dtype, device=own.device)
    for y, x in product(range(min(period, height)), range(min(period, width))):
        taps = [
            padded[:, y + i : height + i : period, x + j : width + j : period]
            for i, j in product(range(SIDE), repeat=2)
        ]
        sums = own[y, x] @ xp.stack(taps).reshape(SIDE**2, -1)
        result[..., y::period, x::period] = sums.reshape(-1, *taps[0].shape)
    return result
