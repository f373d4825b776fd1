"""Sets isolated points aside while the rest is denoised.

To a method, one pixel of 6 sigma is noise, and one of 1000 sigma rings and shifts the local mean.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, in_order, like, namespace
from fewatoms.base.neighbours import bordered, middle_two
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import Speckle, Transform

_COMPANIONS = 3
"""So many of a point's 24 neighbours may be points too."""
_FAINTEST, _RAMP = 4.0, 1.5
"""In sigmas above the other neighbours: where keeping a point begins, and how soon it is whole."""
_AROUND = np.delete(np.indices((5, 5)).reshape(2, -1), 12, axis=1)


def _padded(x: Array) -> Array:
    """With a border of 2, taken from far enough inside that no pixel is its own neighbour."""
    x = bordered(x, 2)
    x[:, :2], x[:, -2:] = x[:, 5:7], x[:, -7:-5]
    x[:, :, :2], x[:, :, -2:] = x[:, :, 5:7], x[:, :, -7:-5]
    return x


def _candidates(padded: Array, sigma: Array) -> tuple[Array, ...]:
    """The indices of the pixels that lie well off the middle two of four neighbours."""
    xp, (first, second) = namespace(padded), middle_two(padded, 2)
    off = abs(2 * padded[:, 2:-2, 2:-2] - first - second) - 1.5 * abs(first - second)
    (found,) = xp.where((off > 2 * (_FAINTEST - 1) * sigma).reshape(-1))
    return tuple(xp.unravel_index(found, off.shape))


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

    def aside(self, tile: Tile) -> tuple[Tile, Array | None]:
        """The tile without its points, and from 0 to 1, how much each pixel is one."""
        xp, pixels = namespace(tile.pixels), tile.pixels
        if min(pixels.shape[1:3]) < 5:
            return tile, None
        sigma = like(np.sqrt(self.noise.covariance.diagonal()), pixels)
        sigma = sigma if tile.level is None else sigma * tile.level[..., None]
        padded = _padded(pixels)
        places = _candidates(padded, sigma / self.skew)
        z, y, x, channel = (index[:, None] for index in places)
        down, across = xp.asarray(_AROUND, device=pixels.device)
        around = in_order(padded[z, y + down, x + across, channel])
        low, high = around[:, _COMPANIONS], around[:, -1 - _COMPANIONS]

        values, sigma = pixels[places], xp.broadcast_to(sigma, pixels.shape)[places]
        ground = xp.clip(values, low, high)
        excess = values - ground
        # Among rough neighbours, a high pixel is texture or the top of a wider spot.
        least = xp.maximum(_FAINTEST * sigma, 3 * abs(ground - around[:, 12]))
        height = xp.maximum(excess * self.skew, -excess / self.skew)
        share = ((height - least) / (_RAMP * sigma)).clip(0, 1)
        if not share.any():
            return tile, None
        shares, aside = xp.zeros_like(pixels), xp.zeros_like(pixels)
        shares[places], aside[places] = share, share * excess
        return replace(tile, pixels=pixels - aside), shares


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
        rest, shares = self.points.aside(tile)
        result = self.inner(rest)
        if shares is None:
            return result
        result = result + (tile.pixels - rest.pixels)[tile.core]
        return result + shares[tile.core] * (tile.pixels[tile.core] - self.points.bias - result)
