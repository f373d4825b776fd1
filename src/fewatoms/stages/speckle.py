"""Makes the logarithm of speckle Gaussian while a stage removes it.

In logarithms, speckle has a long dark tail, which a method keeps as pits. Its cube root is
symmetric, but grows with the scene. So the root is taken of each pixel over its local mean.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.neighbours import over_square
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise import NoiseModel
from fewatoms.noise.laws import Speckle, is_lopsided
from fewatoms.stages.resampling import blurred, with_margin

_CURVED = -3.0, 1.5
"""In sigmas around the local mean. Beyond lies mostly the scene, and the root goes on straight."""
_DEEPEST_NULL = 4.0
"""In sigmas under its surroundings. Subtracting a noise floor makes nulls of any depth."""
_TARGETS = 2.0, 3.0
"""In log intensity over the local mean: from where a result is a target, and wholly so."""
_WIDEST_MEAN = 6.0


@dataclass(frozen=True, eq=False)
class Symmetrise:
    inner: Stage
    law: Speckle
    unit: float
    """The log intensity of a pixel of 1."""
    grain: float
    """The area of one speckle, in pixels."""
    keeps_targets: bool
    """Whether the law's inverse adds a bias, which a target has no need of."""

    @classmethod
    def around(cls, inner: Stage, noise: NoiseModel, unit: float) -> Self | Stage:
        """`unit` is what the stabilised pixels were divided by."""
        if not is_lopsided(law := noise.transform):
            return inner
        lags = noise.gaussian.autocovariance.trace(axis1=2, axis2=3)
        grain = float(np.sum(lags[lags > 0.1 * lags.max()]) / lags.max())
        speckle = law if isinstance(law, Speckle) else Speckle(law.looks)
        unit *= speckle.log_sigma / noise.gaussian.sigma
        return cls(inner, speckle, unit, grain, isinstance(law, Speckle))

    @cached_property
    def spacings(self) -> tuple[int, ...]:
        """Of the local mean, whose standard deviation is about two speckles."""
        spacings = [1, 1, 1, 1]
        while sum(s * s for s in spacings) / 2 < min(4 * self.grain, _WIDEST_MEAN**2):
            spacings.append(len(spacings) // 2)
        return tuple(spacings)

    @property
    def halo(self) -> Halo:
        return self.inner.halo.plus(Halo(sum(self.spacings) // 2))  # the mean's ends hardly count

    @cached_property
    def _ends(self) -> tuple[float, float]:
        low, high = (end * self.law.log_sigma for end in _CURVED)
        return low, high

    def _root(self, logs: Array) -> Array:
        curved = logs.clip(*self._ends)
        return namespace(logs).exp(curved / 3) * (3 + logs - curved) - 3

    def _log(self, roots: Array) -> Array:
        curved = roots.clip(*(3 * math.expm1(end / 3) for end in self._ends))
        return 3 * namespace(roots).log1p(curved / 3) + (roots - curved) / (1 + curved / 3)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        """Of pure speckle: how far its mean root lies above its mean log, and the root's spread."""
        logs = np.linspace(-12, 4, 1024) * self.law.log_sigma
        chances = np.exp(self.law.looks * (logs - np.exp(logs)))
        chances /= chances.sum()
        roots = self._root(logs - chances @ logs)
        mean = chances @ roots
        own = self.grain / (math.pi * sum(s * s for s in self.spacings))  # a speckle's, of its mean
        lift = float(self._log(np.array(mean))) * max(1 - 2 * own, 0)
        return lift, math.sqrt(chances @ (roots - mean) ** 2)

    def __call__(self, tile: Tile) -> Array:
        xp, sigma, (lift, spread) = namespace(tile.pixels), self.law.log_sigma, self._moments
        logs = tile.pixels * self.unit
        closed = over_square(xp.minimum, over_square(xp.maximum, logs, 1, -math.inf), 1, math.inf)
        logs = xp.maximum(logs, closed - max(_DEEPEST_NULL * sigma, _TARGETS[1]))
        mean = blurred(with_margin(logs, Tile.whole(logs).core, sum(self.spacings)), self.spacings)
        # The root has less noise than the log, but only in the nulls, which are single pixels.
        gain = (sigma / spread) ** (1 / self.grain) / self.unit
        result = self.inner(replace(tile, pixels=(mean + self._root(logs - mean)) * gain)) / gain

        variance = 1 if tile.level is None else tile.level[tile.core][..., None].clip(max=1.5) ** 2
        above = self._log(result - mean[tile.core])
        result = mean[tile.core] + above - lift * variance
        if self.keeps_targets:
            above = xp.maximum(above, (logs - mean)[tile.core] - 1.25 * sigma)  # no speckle's peak
            share = ((above - _TARGETS[0]) / (_TARGETS[1] - _TARGETS[0])).clip(0, 1)
            result += share * (logs[tile.core] - self.law.log_bias * variance - result)
        return result / self.unit
