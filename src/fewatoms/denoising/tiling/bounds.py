"""Keeps a result within the range of its data: what is positive, or at most 1, stays so."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.neighbours import over_square
from fewatoms.base.tile import Halo, Tile

_REACH = 3


class Bounds(NamedTuple):
    """The lowest and the highest value of each channel in a sample."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, samples: Sequence[Tile]) -> Self:
        def extreme(combine: np.ufunc, neutral: float) -> np.ndarray:
            # Over rows first, which is many times quicker than over all pixels at once.
            rows = (
                combine.reduce(_data(tile, neutral).reshape(-1, *tile.pixels.shape[2:]))
                for tile in samples
            )
            bound = combine.reduce(np.concatenate(list(rows)))
            return np.where(bound == neutral, -neutral, bound)  # no data, no bound

        return cls(extreme(np.minimum, np.inf), extreme(np.maximum, -np.inf))

    def clipped(self, result: Array, tile: Tile) -> Array:
        """The result of the tile's core. It may pass a bound only as far as the data nearby does,
        since the sample may have missed the darkest and the brightest parts."""
        xp = namespace(result)
        for bound, beyond, outer, inner, neutral in [
            (self.low, xp.less, xp.minimum, xp.maximum, np.inf),
            (self.high, xp.greater, xp.maximum, xp.minimum, -np.inf),
        ]:
            limit = like(bound[None].repeat(result.shape[2], 0), result)  # rows compare faster
            if beyond(result, limit).any():
                near = tile.trimmed(Halo(_REACH))
                extremes = over_square(outer, _data(near, neutral), _REACH, neutral)
                result = inner(result, outer(limit, extremes[near.core]))
        return result


def _data(tile: Tile, elsewhere: float) -> Array:
    if tile.valid is None:
        return tile.pixels
    return namespace(tile.pixels).where(tile.valid, tile.pixels, elsewhere)
