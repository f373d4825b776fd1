"""Impulses of any value: lone hot and dead pixels, and a share of pixels set at random."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fewatoms.base.arrays import Array, astype, namespace
from fewatoms.base.neighbours import in_strips, over_ring, ring, ring_sums
from fewatoms.noise.impulses.statistics import FEWEST, all_over_a_scene, roughness


def _prominence(pixels: Array, valid: Array, floor: float) -> Array:
    """How far a pixel lies outside the range of its neighbours, over that range."""
    xp = namespace(pixels)
    high = over_ring(xp.maximum, xp.where(valid, pixels, -np.inf), -np.inf)
    low = over_ring(xp.minimum, xp.where(valid, pixels, np.inf), np.inf)
    enclosed = valid & (over_ring(xp.add, astype(valid, "uint8"), 0) >= 3)
    high, low = xp.where(enclosed, high, pixels), xp.where(enclosed, low, pixels)
    return xp.maximum(pixels - high, low - pixels) / (high - low + floor)


def _rings(pixels: Array, valid: Array) -> list[Array]:
    """The means of the nearest neighbours and of the next."""
    sums = ring_sums(namespace(pixels).where(valid, pixels, 0))
    counts = ring_sums(astype(valid, "uint8"))
    return [total / count.clip(min=1) for total, count in zip(sums, counts, strict=True)]


@dataclass(frozen=True)
class Spikes:
    """Single pixels that no lens could have drawn: they have no wings, and only one colour."""

    prominence: float
    floor: float
    """Added to the neighbours' range, which may be small by chance."""

    def marks(self, pixels: Array, valid: Array) -> Array:
        prominence = _prominence(pixels, valid, self.floor)
        near, far = _rings(pixels, valid)
        wings = (near - far) * namespace(pixels).sign(pixels - far)
        wingless = wings < 0.04 * abs(pixels - far) + 0.4 * self.floor
        alone = (prominence > self.prominence / 3).sum(axis=-1, keepdims=True) == 1
        return (prominence > self.prominence) & wingless & alone


def find_spikes(pixels: np.ndarray, valid: np.ndarray) -> Spikes | None:
    """Fine detail and heavy-tailed noise thin out steadily with prominence. Faults stand apart."""
    sigma, step = roughness(pixels, valid)
    if sigma == 0:
        return None
    floor = 2 * max(sigma, 2 * step)
    prominence = in_strips(partial(_prominence, floor=floor), pixels, valid)
    largest = prominence[prominence > 0.75]
    for least in (1.5, 3.0, 6.0, 12.0, 24.0):
        standing = np.count_nonzero(largest > least)
        needed = max(FEWEST, 1.5 * (np.count_nonzero(largest > least / 2) - standing), standing / 2)
        if standing < needed:
            continue
        spikes = Spikes(least, floor)
        dots = spikes.marks(pixels, valid)
        values, counts = np.unique(pixels[dots], return_counts=True)
        if len(values) < FEWEST or counts.sum() - counts.max() < needed:
            continue  # dots of one value that are not stuck pixels are print
        bright = np.mean(pixels[dots] > _rings(pixels, valid)[0][dots])
        if min(bright, 1 - bright) * counts.sum() >= max(FEWEST, counts.sum() / 5):
            return spikes
        if all_over_a_scene(pixels if bright > 0.5 else -pixels, valid, dots, valid, sigma):
            return spikes
    return None


def _nearest_differences(pixels: Array, valid: Array) -> Array:
    """The mean of the 3 smallest differences to a neighbour (Garnett et al., 2005)."""
    xp = namespace(pixels)
    smallest = [xp.full_like(pixels, np.inf)] * 3
    for neighbour in ring(xp.where(valid, pixels, np.inf), np.inf):
        rest = abs(neighbour - pixels)
        for rank, held in enumerate(smallest):
            smallest[rank], rest = xp.minimum(held, rest), xp.maximum(held, rest)
    return xp.where(xp.isfinite(smallest[-1]), sum(smallest) / 3, 0)


@dataclass(frozen=True)
class RandomValues:
    """Pixels that are like none of their neighbours. A first guess, which a model can refine."""

    tolerance: float

    def marks(self, pixels: Array, valid: Array) -> Array:
        return valid & (_nearest_differences(pixels, valid) > self.tolerance)


def find_random(pixels: np.ndarray, valid: np.ndarray) -> RandomValues:
    low, high = np.percentile(pixels[valid], [0.5, 99.5])
    typical = np.percentile(_nearest_differences(pixels, valid)[valid], 40)
    return RandomValues(float(2.5 * typical + 0.03 * (high - low)))
