"""How the size of stabilised noise still varies: with brightness, and across the image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.noise.laws import lookup

_TABLE = 4096
_MARGIN = 6
"""The tables go on for this many sigmas past the curve's ends."""


def bumps(position: np.ndarray, knots: int) -> np.ndarray:
    """(len(position), knots): smooth weights that sum to 1, on knots evenly from 0 to 1."""
    distance = np.clip(position, 0, 1)[:, None] * (knots - 1) - np.arange(knots)
    weights = np.exp(-(distance**2))
    return weights / weights.sum(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ToneCurve:
    """Factors on the standard deviation, at brightnesses evenly from low to high."""

    factors: np.ndarray
    low: float
    high: float
    sigma: float
    """The standard deviation of the brightness where the factor is 1."""

    def at(self, brightness: np.ndarray) -> np.ndarray:
        knots = np.linspace(self.low, self.high, len(self.factors))
        return np.interp(brightness, knots, self.factors)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Even brightnesses, their images under `flatten`, and the truth at even images."""
        margin = _MARGIN * self.sigma * self.factors.max()
        values = np.linspace(self.low - margin, self.high + margin, _TABLE)
        steps = np.diff(values) / self.at((values[1:] + values[:-1]) / 2)
        images = values[0] + np.append(0, steps.cumsum())
        # Noise through a bend moves the mean, by half the bend times the variance.
        reach = np.sqrt(3) * self.sigma * self.at(values)
        sides = np.interp(values - reach, values, images) + np.interp(
            values + reach, values, images
        )
        inside = (values - reach >= values[0]) & (values + reach <= values[-1])
        means = np.maximum.accumulate(np.where(inside, sides / 6 + images * 2 / 3, images))
        return values, images, np.interp(np.linspace(images[0], images[-1], _TABLE), means, values)

    def flatten(self, brightness: Array) -> Array:
        """Stretches the brightness so that its noise is the same everywhere."""
        values, images, _ = self._tables
        return _extended(brightness, values[0], values[-1], images, 1 / self.factors)

    def restore(self, flattened: Array) -> Array:
        _, images, truths = self._tables
        return _extended(flattened, images[0], images[-1], truths, self.factors)


def _extended(x: Array, low: float, high: float, table: np.ndarray, slopes: np.ndarray) -> Array:
    """`lookup`, going on outside the table with the first and the last slope."""
    low, high = float(low), float(high)
    below, above = (x - low).clip(-np.inf, 0), (x - high).clip(0, np.inf)
    return lookup(x, low, high, table) + below * float(slopes[0]) + above * float(slopes[-1])


@dataclass(frozen=True, eq=False)
class LevelMap:
    """Factors on the standard deviation, on a coarse grid that spans an image of this size."""

    factors: np.ndarray
    height: int
    width: int

    def level(self, pixels: Array, origin: tuple[int, int, int]) -> Array:
        """(1, Y, X) for pixels (Z, Y, X, C) that start at `origin`."""
        down = (origin[1] + 0.5 + np.arange(pixels.shape[1])) / self.height
        across = (origin[2] + 0.5 + np.arange(pixels.shape[2])) / self.width
        rows, columns = self.factors.shape
        left = like(bumps(down, rows) @ self.factors, pixels)
        return (left @ like(bumps(across, columns).T, pixels))[None]
