"""Repairs a mosaic's hot and dead sites. A lens spreads any real point over several sites."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.neighbours import bordered, box_sum
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.mosaic.pattern import Pattern, site_covariance
from fewatoms.stages.mosaic.sites import CENTRE, RADIUS, SIDE, filtered, site_weights
from fewatoms.stages.stabilise import Standardiser

_NOISE, _NOISE_GAIN = 2.0, 1.3
"""Beside the picture's variance between neighbours: it keeps the prediction's own noise low.
The second is the variance of the errors in flat noise."""
_ABOVE_NOISE, _ABOVE_TEXTURE = 4.5, 5.5
"""How far a faulty site is from its prediction, in sigmas and in its neighbours' own errors."""
_LEAST_SHARE = 0.2
"""Of the squared errors around it. This only spares the closer look at most sites."""
_WINGS = 0.12, 2.0
"""How far the sites next to a fault may follow it: a share of its height, plus sigmas."""


@cache
def _weights(pattern: Pattern) -> np.ndarray:
    """A site less its prediction; and its wings down and across: the two sites next to it, less
    the outer ones of their colours."""

    def design(colours: np.ndarray) -> list[np.ndarray]:
        precision = np.linalg.inv(site_covariance(colours) + _NOISE * np.eye(colours.size))
        outer = np.pad(np.zeros((SIDE - 2, SIDE - 2), bool), 1, constant_values=True).ravel()

        def raised(site: int) -> np.ndarray:
            alike = outer & (colours.ravel() == colours.flat[site])
            return (np.eye(colours.size)[site] - alike / max(alike.sum(), 1)) * alike.any()

        wings = [(raised(CENTRE - step) + raised(CENTRE + step)) / 2 for step in (SIDE, 1)]
        return [precision[CENTRE] / precision[CENTRE, CENTRE], *wings]

    return site_weights(pattern, design)


@cache
def _echoes(pattern: Pattern) -> np.ndarray:
    """(period, period, SIDE * SIDE): the errors that a fault of 1 causes around each site."""
    weights, (down, across) = _weights(pattern)[:, :, 0], np.indices((SIDE, SIDE)).reshape(2, -1)
    y, x = np.indices(weights.shape[:2])[..., None] - RADIUS
    opposite = np.arange(SIDE**2)[::-1]
    return weights[(y + down) % pattern.period, (x + across) % pattern.period, opposite]


def _faults(tile: Tile, pattern: Pattern) -> Array:
    """How far each faulty site is from its prediction, and 0 at others. Sigma is 1."""
    xp, (error, down, across) = namespace(tile.pixels), filtered(tile, _weights(pattern))
    unit = xp.ones_like(error) if tile.level is None else tile.level
    squared = error * error
    around = box_sum(squared[..., None], RADIUS)[..., 0]
    z, y, x = found = xp.where(
        (abs(error) > _ABOVE_NOISE * unit) & (squared > _LEAST_SHARE * around)
    )
    error_there, padded = error[found], bordered(error[..., None], RADIUS)[..., 0]
    errors = xp.stack([padded[z, y + i, x + j] for i in range(SIDE) for j in range(SIDE)], -1)
    places = (y + tile.origin[1]) % pattern.period, (x + tile.origin[2]) % pattern.period
    left = errors - like(_echoes(pattern), error)[places] * error_there[:, None]
    sign = xp.sign(error_there)
    wings = xp.minimum(sign * down[found], sign * across[found])
    texture = ((left * left).mean(-1) - _NOISE_GAIN * unit[found] ** 2).clip(min=0)
    faulty = error_there**2 > (_ABOVE_NOISE * unit[found]) ** 2 + _ABOVE_TEXTURE**2 * texture
    faulty &= wings < _WINGS[0] * abs(error_there) + _WINGS[1] * unit[found]
    faults = xp.zeros_like(error)
    faults[found] = error_there * faulty
    return faults[..., None]


@dataclass(frozen=True, eq=False)
class RepairSites:
    inner: Stage
    pattern: Pattern
    standardise: Standardiser

    @property
    def halo(self) -> Halo:
        return self.inner.halo  # what is missed at its far edge is too far off to matter

    def __call__(self, tile: Tile) -> Array:
        if min(tile.pixels.shape[1:3]) < self.pattern.period + 2 * RADIUS:
            return self.inner(tile)
        noise, unit = self.standardise.noise, self.standardise.unit
        stabilised = noise.stabilise(tile.pixels)
        faults = _faults(self.standardise.scaled(replace(tile, pixels=stabilised)), self.pattern)
        repaired = noise.restore(stabilised - like(faults, stabilised) * unit)
        pixels = namespace(faults).where(faults == 0, tile.pixels, repaired)
        return self.inner(replace(tile, pixels=pixels))
