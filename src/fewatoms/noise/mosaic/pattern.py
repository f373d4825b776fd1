"""A colour filter's pattern, and what pictures look like through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Tile

_DETAIL_POWER, _COLOUR_POWER = 1.5, 1.7
"""The variance of a difference grows with this power of the distance."""
_COLOUR_SHARE = 0.5
_UNKNOWN_MEAN = 1e4


@dataclass(frozen=True)
class Pattern:
    rows: tuple[tuple[int, ...], ...]
    """One square period of colours, counted from 0. It starts at the image's first pixel."""

    @classmethod
    def of(cls, colours: np.ndarray | str) -> Self:
        """From any labels. A string lists them row by row."""
        labels = np.array(list(colours)) if isinstance(colours, str) else colours
        side = round(labels.size**0.5)
        numbers = np.unique(labels, return_inverse=True)[1].reshape(side, side)
        return cls(tuple(map(tuple, numbers.tolist())))

    @property
    def period(self) -> int:
        return len(self.rows)

    @cached_property
    def shares(self) -> np.ndarray:
        """Of the sites, for each colour."""
        return np.bincount(np.ravel(self.rows)) / self.period**2

    @property
    def name(self) -> str:
        if len(self.shares) != 3:
            return f"{len(self.shares)}-colour"
        return {2: "Bayer", 4: "quad Bayer", 6: "X-Trans"}.get(self.period, "colour")

    def colours(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """Of the sites in this part of the image."""
        repeats = [-(-size // self.period) for size in (height, width)]
        return np.tile(np.roll(self.rows, (-top, -left), (0, 1)), repeats)[:height, :width]

    def spread(self, values: np.ndarray, tile: Tile) -> Array:
        """(..., Y, X): for each site of the tile, the entry of (..., colours) for its colour."""
        (_, top, left), (height, width) = tile.origin, tile.pixels.shape[1:3]
        rows = like(values[..., self.colours(top, left, self.period, width)], tile.pixels)
        return namespace(rows).tile(rows, (-(-height // self.period), 1))[..., :height, :]


BAYER = Pattern.of("0112")
QUAD_BAYER = Pattern.of("0011001111221122")
X_TRANS = Pattern.of("110112112110201021112110110112021201")


def squares(tiles: Sequence[Tile], side: int, period: int, most: int | None = None) -> np.ndarray:
    """(N, side, side): whole squares of data that start where a pattern of this period does."""
    found, rng = [np.empty((0, side, side))], np.random.default_rng(0)
    for tile in tiles[:: len(tiles) // most + 1 if most else 1]:
        top, left = (-start % period for start in tile.origin[1:])
        values = tile.pixels if tile.valid is None else np.where(tile.valid, tile.pixels, np.nan)
        values = values[:, top:, left:, 0]
        depth, rows, columns = len(values), *(size // side for size in values.shape[1:])
        values = values[:, : rows * side, : columns * side]
        values = values.reshape(depth, rows, side, columns, side).swapaxes(2, 3)
        chosen = rng.permutation(depth * rows * columns)[: most and -(-most // len(tiles))]
        found += [values[np.unravel_index(chosen, values.shape[:3])]] if len(chosen) else []
    result = np.concatenate(found)
    return result[~np.isnan(result).any((1, 2))]


def covariances(
    colours: np.ndarray, stretch: tuple[float, float] = (1, 1)
) -> tuple[np.ndarray, np.ndarray]:
    """Between these sites: of the detail that all colours share, and of one colour's own part.

    `stretch` says how much further the picture stays alike down and across.
    """
    y, x = np.indices(colours.shape).reshape(2, -1)
    distance = np.hypot((y[:, None] - y) / stretch[0], (x[:, None] - x) / stretch[1])
    own = _COLOUR_SHARE * (_UNKNOWN_MEAN - distance**_COLOUR_POWER)
    return _UNKNOWN_MEAN - distance**_DETAIL_POWER, own


def site_covariance(colours: np.ndarray, stretch: tuple[float, float] = (1, 1)) -> np.ndarray:
    """Of the values at these sites, in a picture without noise."""
    shared, own = covariances(colours, stretch)
    return shared + own * (colours.reshape(-1, 1) == colours.ravel())
