"""Sets isolated points aside while the rest is denoised.

To a method, one pixel of 6 sigma is noise, and one of 1000 sigma rings and shifts the local mean.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, in_order, is_tensor, like, namespace
from fewatoms.base.neighbours import bordered, middle_two
from fewatoms.base.regions import row_strips
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import Speckle, Transform

_COMPANIONS = 3
"""So many of a point's 24 neighbours may be points too."""
_FAINTEST, _RAMP = 4.0, 1.5
"""In sigmas above the other neighbours: where keeping a point begins, and how soon it is whole."""
_STRIP_VALUES = 2**16
_AROUND = np.delete(np.indices((5, 5)).reshape(2, -1), 12, axis=1)


def _padded(x: Array) -> Array:
    """With a border of 2, taken from far enough inside that no pixel is its own neighbour."""
    x = bordered(x, 2)
    x[:, :2], x[:, -2:] = x[:, 5:7], x[:, -7:-5]
    x[:, :, :2], x[:, :, -2:] = x[:, :, 5:7], x[:, :, -7:-5]
    return x


def _offsets(padded: Array) -> Array:
    """Twice how far each pixel lies off the middle two of four neighbours, less their gap."""
    off, (first, second) = 2 * padded[:, 2:-2, 2:-2], middle_two(padded, 2)
    off -= first
    off -= second
    first -= second
    gap = abs(first)
    gap *= 1.5
    off = abs(off)
    off -= gap
    return off


def _candidates(padded: Array, sigma: Array, level: Array | None) -> tuple[Array, ...]:
    """The indices of the pixels that lie well off their neighbours."""
    xp, (depth, height, width, channels) = namespace(padded), padded.shape
    least, found = 2 * (_FAINTEST - 1) * sigma, []
    # A device takes all at once, and the CPU what fits its cache.
    rows = height if is_tensor(padded) else max(_STRIP_VALUES // (depth * width * channels), 8)
    for strip in row_strips(height - 4, rows):
        off = _offsets(padded[:, strip.start : strip.stop + 4])
        lowest = least.min() * (1 if level is None else level[:, strip].min())
        (some,) = xp.where((off > lowest).reshape(-1))
        z, y, x, c = xp.unravel_index(some, off.shape)
        y = y + strip.start
        kept = off.reshape(-1)[some] > least[c] * (1 if level is None else level[z, y, x])
        found.append(xp.stack([z, y, x, c])[:, kept])
    return tuple(xp.concatenate(found, axis=1))


class Found(NamedTuple):
    """A tile's points."""

    places: tuple[Array, ...]
    shares: Array
    """From 0 to 1: how much each is one."""


@dataclass(frozen=True, eq=False)
class Points:
    """The rule for what counts as a point, under this Gaussian noise."""

    noise: GaussianNoise
    skew: float = 1.0
    """Of the log of speckle: how many times shorter its upper tail is, and longer its lower."""
    bias: float = 0.0
    """What restoring speckle's mean will add. A point is no speckle, and must not get it."""

    @classmethod
    def of(cls, noise: GaussianNoise, law: Transform, unit: float) -> Self:
        """`unit` is what the stabilised pixels were divided by."""
        if isinstance(law, Speckle):
            return cls(noise, 1 + law.log_sigma, law.log_bias / unit)
        return cls(noise)

    def aside(self, tile: Tile) -> tuple[Tile, Found | None]:
        """The tile without its points, and those."""
        xp, pixels = namespace(tile.pixels), tile.pixels
        if min(pixels.shape[1:3]) < 5:
            return tile, None
        sigma, padded = like(np.sqrt(self.noise.covariance.diagonal()), pixels), _padded(pixels)
        places = z, y, x, channel = _candidates(padded, sigma / self.skew, tile.level)
        _, height, width, channels = padded.shape
        corners = ((z * height + y) * width + x) * channels + channel
        steps = xp.asarray((_AROUND[0] * width + _AROUND[1]) * channels, device=pixels.device)
        around = in_order(padded.take(corners[:, None] + steps))
        low, high = around[:, _COMPANIONS], around[:, -1 - _COMPANIONS]

        values = pixels[places]
        sigma = sigma[channel] * (1 if tile.level is None else tile.level[z, y, x])
        ground = xp.clip(values, low, high)
        excess = values - ground
        # Among rough neighbours, a high pixel is texture or the top of a wider spot.
        least = xp.maximum(_FAINTEST * sigma, 3 * abs(ground - around[:, 12]))
        peak = xp.maximum(excess * self.skew, -excess / self.skew)
        share = ((peak - least) / (_RAMP * sigma)).clip(0, 1)
        if not (kept := share > 0).any():
            return tile, None
        places, rest = tuple(index[kept] for index in places), xp.asarray(pixels, copy=True)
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
        values, result = tile.pixels[places], namespace(result).asarray(result, copy=True)
        restored = result[in_core] + (values - rest.pixels[places])
        result[in_core] = restored + found.shares[inside] * (values - self.points.bias - restored)
        return result
