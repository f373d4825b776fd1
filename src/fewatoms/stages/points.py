"""Sets isolated points aside while the rest is denoised.

To a method, one pixel of 6 sigma is noise, and one of 1000 sigma rings and shifts the local mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, in_order, is_tensor, like, namespace
from fewatoms.base.neighbours import bordered, middle_two
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.gaussian import GaussianNoise

_COMPANIONS = 3
"""So many of a point's 24 neighbours may be points too."""
_FAINTEST, _RAMP = 4.0, 1.5
"""In sigmas above the other neighbours: where keeping a point begins, and how soon it is whole."""
_TAIL, _BEYOND, _HIGHEST = (0.97, 0.995), 3.0, 10.0
"""Two quantiles of the noise's heights, and how many times the step between them leads on to where
points begin: for Gaussian noise, just to `_FAINTEST`. Nothing above the last is taken for noise."""
_WINDOWS, _WINDOW_SIDE = 8, 48
_AROUND = np.delete(np.indices((5, 5)).reshape(2, -1), 12, axis=1) - 2
_NEAREST_FIRST = np.argsort(np.hypot(*_AROUND))
_ON_AXES = [2, 10, 13, 21]
"""The outermost of those. A point must also lie well off their middle two."""


def _padded(x: Array) -> Array:
    """With a border of 2, taken from far enough inside that no pixel is its own neighbour."""
    x = bordered(x, 2)
    x[:, :2], x[:, -2:] = x[:, 5:7], x[:, -7:-5]
    x[:, :, :2], x[:, :, -2:] = x[:, :, 5:7], x[:, :, -7:-5]
    return x


def _candidates(padded: Array, heights: Array, neighbours: np.ndarray) -> Array:
    """Flat places in `padded`: of all the points, and of few other pixels.

    A point lies over its row's height, of (Z, Y), above or below all but a few neighbours.
    """
    _, _, width, channels = padded.shape
    if is_tensor(padded):
        xp = namespace(padded)
        marks, (first, second) = xp.zeros_like(padded, dtype=bool), middle_two(padded, 2)
        off = abs(2 * padded[:, 2:-2, 2:-2] - first - second)
        marks[:, 2:-2, 2:-2] = off > heights[..., None, None]
        return xp.where(marks.reshape(-1))[0]
    from fewatoms.kernels.outliers import standing_out

    rows = np.arange(heights.size + 4 * len(heights)).reshape(len(heights), -1)[:, 2:-2].ravel()
    starts, found = (rows * width + 2) * channels, np.empty(padded.size, np.uint32)
    length, heights = (width - 4) * channels, heights.ravel().astype(padded.dtype)
    nearest = neighbours[_NEAREST_FIRST]
    count = standing_out(padded.ravel(), starts, length, heights, nearest, _COMPANIONS, found)
    return found[:count].astype(np.intp)


class Found(NamedTuple):
    """A tile's points."""

    places: tuple[Array, ...]
    shares: Array
    """From 0 to 1: how much each is one."""


@dataclass(frozen=True, eq=False)
class Points:
    """The rule for what counts as a point, under this Gaussian noise."""

    noise: GaussianNoise
    windows: Sequence[Tile] = ()
    """Of the image. Clipping, or a law that fits only roughly, gives its noise a longer tail."""
    standardise: Callable[[Tile], Tile] = replace

    @classmethod
    def of(
        cls, noise: GaussianNoise, samples: Sequence[Tile], standardise: Callable[[Tile], Tile]
    ) -> Self:
        windows = []
        for turn in range(_WINDOWS):
            tile, share = samples[turn * len(samples) // _WINDOWS], (turn + 0.5) / _WINDOWS
            y, x = (
                int(place % 1 * max(size - _WINDOW_SIDE, 0)) // 16 * 16
                for place, size in zip((share, 3 * share), tile.pixels.shape[1:3], strict=True)
            )
            core = slice(0, 1), slice(y, y + _WINDOW_SIDE), slice(x, x + _WINDOW_SIDE)
            windows.append(replace(tile, core=core, valid=None).trimmed(Halo(0)))
        return cls(noise, windows, standardise)

    def _plain_heights(self, tile: Tile) -> np.ndarray:
        """In sigmas: how far the pixels of plain areas lie beyond their neighbours."""
        if min(tile.pixels.shape[1:3]) < 5:
            return np.zeros(0)
        sigma = np.sqrt(self.noise.covariance.diagonal())
        pixels = tile.pixels[:, 2:-2, 2:-2]
        sigma = sigma if tile.level is None else sigma * tile.level[:, 2:-2, 2:-2, None]
        squares = np.lib.stride_tricks.sliding_window_view(tile.pixels, (5, 5), (1, 2))
        around = np.sort(np.ascontiguousarray(squares[..., *(_AROUND + 2)]))
        low, high = around[..., _COMPANIONS], around[..., -1 - _COMPANIONS]
        heights = (pixels - pixels.clip(low, high)) / (sigma + 1e-30)
        return heights[(high - low < _FAINTEST * sigma) & (abs(heights) < _HIGHEST)]

    @cached_property
    def _faintest(self) -> tuple[float, float]:
        """Of bright points and of dark ones. Most images have none, and never ask."""
        heights = map(self._plain_heights, map(self.standardise, self.windows))
        both = np.outer([1, -1], np.concatenate([np.zeros(1), *heights]))
        near, far = np.quantile(both, _TAIL, axis=1)
        bright, dark = np.clip(far + _BEYOND * (far - near), _FAINTEST, _HIGHEST).tolist()
        return bright, dark

    def aside(self, tile: Tile) -> tuple[Tile, Found | None]:
        """The tile without its points, and those."""
        xp, pixels = namespace(tile.pixels), tile.pixels
        if min(pixels.shape[1:3]) < 5:
            return tile, None
        sigma, padded = like(np.sqrt(self.noise.covariance.diagonal()), pixels), _padded(pixels)
        levels = xp.ones_like(pixels[..., 0, 0]) if tile.level is None else xp.amin(tile.level, 2)
        neighbours = (_AROUND[0] * padded.shape[2] + _AROUND[1]) * padded.shape[3]
        flat = _candidates(padded, _FAINTEST * sigma.min() * levels, neighbours)
        z, y, x, channel = xp.unravel_index(flat, padded.shape)
        places = z, y - 2, x - 2, channel
        values, sigma = pixels[places], sigma[channel]
        sigma = sigma if tile.level is None else sigma * tile.level[places[:3]]
        around = padded.take(flat[:, None] + xp.asarray(neighbours, device=pixels.device))
        _, first, second, _ = in_order(around[:, _ON_AXES]).T
        off = abs(2 * values - first - second) - 1.5 * (second - first)
        around = in_order(around)
        low, high = around[:, _COMPANIONS], around[:, -1 - _COMPANIONS]

        ground = xp.clip(values, low, high)
        excess = values - ground
        # Among rough neighbours, a high pixel is texture or the top of a wider spot.
        least = xp.maximum(_FAINTEST * sigma, 3 * abs(ground - around[:, 12]))
        kept = (abs(excess) > least) & (off > 2 * (_FAINTEST - 1) * sigma)
        if not kept.any():
            return tile, None
        least = xp.maximum(least, xp.where(excess > 0, *(x * sigma for x in self._faintest)))
        share = ((abs(excess) - least) / (_RAMP * sigma)).clip(0, 1)
        places, rest = tuple(index[kept] for index in places), padded[:, 2:-2, 2:-2]
        rest[places] -= (share * excess)[kept]
        return replace(tile, pixels=rest), Found(places, share[kept])


@dataclass(frozen=True, eq=False)
class KeepPoints:
    """Points come back as they were measured."""

    inner: Stage
    points: Points

    @property
    def halo(self) -> Halo:
        plane, depth = self.inner.halo
        return Halo(max(plane, 2), depth)

    def __call__(self, tile: Tile) -> Array:
        rest, found = self.points.aside(tile)
        result = self.inner(rest)
        if found is None:
            return result
        axes = list(zip(found.places, tile.core, strict=False))
        inside = reduce(and_, ((part.start <= index) & (index < part.stop) for index, part in axes))
        places = tuple(index[inside] for index in found.places)
        in_core = (*(index[inside] - part.start for index, part in axes), places[3])
        values = tile.pixels[places]
        restored = result[in_core] + (values - rest.pixels[places])
        result[in_core] = restored + found.shares[inside] * (values - restored)
        return result
