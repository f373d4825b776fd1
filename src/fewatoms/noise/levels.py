"""How the size of stabilised noise still varies: with brightness, and across the image."""

from dataclasses import dataclass

import numpy as np

from fewatoms.arrays import Array, like, namespace
from fewatoms.noise.transforms import lookup

REACH = 3
"""The brightness that a curve reads is the mean over this many pixels to each side."""


def _running_mean(plane: Array, axis: int) -> Array:
    xp, size = namespace(plane), plane.shape[axis]
    plane = xp.moveaxis(plane, axis, 0)
    padded = xp.concat([plane[:1]] * REACH + [plane] + [plane[-1:]] * REACH)
    total = padded[:size] + padded[1 : size + 1]
    for shift in range(2, 2 * REACH + 1):
        total += padded[shift : shift + size]
    return xp.moveaxis(total / (2 * REACH + 1), 0, axis)


def hats(position: np.ndarray, knots: int) -> np.ndarray:
    """(len(position), knots): the weights of linear interpolation between knots from 0 to 1."""
    scaled = np.clip(position, 0, 1)[:, None] * (knots - 1)
    return np.maximum(1 - np.abs(scaled - np.arange(knots)), 0)


@dataclass(frozen=True, eq=False)
class ToneCurve:
    """Factors on the standard deviation at stabilised brightnesses evenly from low to high."""

    factors: np.ndarray
    low: float
    high: float

    def at(self, brightness: Array) -> Array:
        return lookup(brightness, self.low, self.high, self.factors)

    def level(self, stabilised: Array) -> Array:
        """(Z, Y, X) for pixels (Z, Y, X, C)."""
        channels = stabilised.shape[-1]
        grey = sum(stabilised[..., channel] for channel in range(channels)) / channels
        return self.at(_running_mean(_running_mean(grey, 1), 2))


@dataclass(frozen=True, eq=False)
class LevelMap:
    """Factors on the standard deviation on a coarse grid that spans an image of this size."""

    factors: np.ndarray
    height: int
    width: int

    def level(self, stabilised: Array, origin: tuple[int, int, int]) -> Array:
        """(1, Y, X) for pixels (Z, Y, X, C) that start at `origin`."""
        down = (origin[1] + 0.5 + np.arange(stabilised.shape[1])) / self.height
        across = (origin[2] + 0.5 + np.arange(stabilised.shape[2])) / self.width
        rows, columns = self.factors.shape
        left = like(hats(down, rows) @ self.factors, stabilised)
        return (left @ like(hats(across, columns).T, stabilised))[None]
