"""Gives faint features back the brightness that denoising took from them.

Any shrinkage dims a spot by a little of the noise's size, and spreads what is left. Adding back
the local mean of the removed part undoes that, but adds noise too. So it is done only around
blobs: places that are above, or below, their surroundings in every direction.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Halo, Stage, Tile, grown, within
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.stages.resampling import blurred, inset, with_margin


class _Scale(NamedTuple):
    blur: tuple[int, ...]
    """A local mean, as the spacings of successive filters (1, 2, 1) / 4."""
    distance: int
    """From a blob's centre to its surroundings."""
    threshold: float
    """The height that a blob needs, in standard deviations of the noise's local mean."""
    spread: tuple[int, ...]
    gain: float
    """What exceeds it is blurred by `spread` and multiplied by this, to cover the whole blob."""

    @property
    def reach(self) -> int:
        return sum(self.blur) + self.distance + sum(self.spread)


_SPOTS = _Scale((1, 1, 1), 3, 3.75, (1, 1), 16)
_PATCHES = _Scale((1, 1, 2, 4), 14, 2.75, (1, 1, 2, 4), 40)
_STARS = _Scale((1, 1), 3, 2.1, (1, 1), 16)
_CERTAIN = 1.8
"""So many times higher, a spot is surely a star."""
_AROUND_RESULT = Halo(_SPOTS.reach)
_LEAST_POWER = 0.05
"""Of white noise's: an estimated spectrum may claim that local means hold no noise at all."""


def _blob_height(x: Array, distance: int) -> Array:
    """How far x lies above, or below, the mean of two opposite neighbours in every direction."""
    xp, diagonal = namespace(x), round(0.7 * distance)
    directions = (distance, 0), (0, distance), (diagonal, diagonal), (diagonal, -diagonal)
    pairs = [inset(x, distance, i, j) + inset(x, distance, -i, -j) for i, j in directions]
    centre = inset(x, distance)
    above, below = centre - reduce(xp.maximum, pairs) / 2, reduce(xp.minimum, pairs) / 2 - centre
    return xp.maximum(above, below).clip(min=0)


@dataclass(frozen=True, eq=False)
class KeepFaint:
    """Wraps a stage that removes this Gaussian noise."""

    inner: Stage
    noise: GaussianNoise

    @property
    def halo(self) -> Halo:
        plane, depth = self.inner.halo.plus(_AROUND_RESULT)
        return Halo(max(plane, _PATCHES.reach), depth + 1 if depth else 0)

    @cached_property
    def _deviations(self) -> dict[_Scale, np.ndarray]:
        """The standard deviation of the noise's local mean, in each channel."""
        radius, lags = self.noise.radius, self.noise.autocovariance.diagonal(0, 2, 3)
        deviations = {}
        for scale in (_SPOTS, _PATCHES, _STARS):
            margin = 2 * sum(scale.blur)
            impulse = np.pad(np.ones((1, 1)), margin + radius)[None]
            overlap = blurred(impulse, 2 * scale.blur)[0, ..., None]
            least = _LEAST_POWER * overlap[radius, radius] * self.noise.sigma**2
            deviations[scale] = np.sqrt(np.maximum((overlap * lags).sum((0, 1)), least))
        return deviations

    def _share(self, scale: _Scale, height: Array, tile: Tile) -> Array:
        """From 0 to 1 over the core: how much of the local mean to restore."""
        height = height / like(self._deviations[scale], height)
        if tile.level is not None:
            height /= with_margin(tile.level[..., None], tile.core, sum(scale.spread))
        excess = (height - scale.threshold).clip(0, 1)
        return (scale.gain * blurred(excess, scale.spread)).clip(max=1)

    def __call__(self, tile: Tile) -> Array:
        if self.noise.sigma == 0:
            return self.inner(tile)
        if not self.inner.halo.depth:
            result, restored = self._result_and_loss(tile)
            return result + restored
        # Where slices are mixed, blobs span several. Smoothing along Z keeps their sum, and takes
        # out most of the noise that restoring adds.
        deeper = tile.widened(Halo(0, 1))
        result, restored = self._result_and_loss(deeper)
        padded = namespace(restored).concat([restored[:1], restored, restored[-1:]])
        restored = (padded[:-2] + 2 * restored + padded[2:]) / 4
        return (result + restored)[within(tile.core, deeper.core)]

    def _result(self, tile: Tile, margin: int) -> Array:
        wider = grown(tile.core, _AROUND_RESULT, tile.pixels.shape)
        result = self.inner(tile.widened(_AROUND_RESULT).trimmed(self.inner.halo))
        return with_margin(result, within(tile.core, wider), margin)

    def _result_and_loss(self, tile: Tile) -> tuple[Array, Array]:
        """The inner stage's core, and what it took from the blobs there."""
        result = self._result(tile, _SPOTS.reach)
        noisy = with_margin(tile.pixels, tile.core, _PATCHES.reach)
        removed = inset(noisy, _PATCHES.reach - _SPOTS.reach) - result

        # A wide, low patch stands out from the noise in the input, though a method may erase it.
        height = _blob_height(blurred(noisy, _PATCHES.blur), _PATCHES.distance)
        restored = self._share(_PATCHES, height, tile) * blurred(removed, _PATCHES.blur)

        # A spot shows in what is left of it, or in more being removed than noise explains.
        mean = inset(blurred(removed, _SPOTS.blur), _SPOTS.distance)
        height = 2 * _blob_height(blurred(result, _SPOTS.blur), _SPOTS.distance) + abs(mean)
        restored += self._share(_SPOTS, height, tile) * (inset(mean, sum(_SPOTS.spread)) - restored)
        return inset(result, _SPOTS.reach), restored


class KeepStars(KeepFaint):
    """For a sky, where any bright spot may well be a star. The plain ones come back as they were
    measured, which keeps their centroids too."""

    def _result_and_loss(self, tile: Tile) -> tuple[Array, Array]:
        result = self._result(tile, _STARS.reach)
        removed = with_margin(tile.pixels, tile.core, _STARS.reach) - result
        mean = inset(blurred(removed, _STARS.blur), _STARS.distance)
        height = 2 * _blob_height(blurred(result, _STARS.blur), _STARS.distance) + mean
        likely, certain = (self._share(_STARS, height / x, tile) for x in (1, _CERTAIN))
        # This filter passes all that a star holds, and stops the grain of single pixels.
        once, twice = (blurred(inset(removed, _STARS.reach - n), (1,) * n) for n in (1, 2))
        restored = likely * (2 * once - twice)
        restored += certain * (inset(removed, _STARS.reach) - restored)
        return inset(result, _STARS.reach), restored
