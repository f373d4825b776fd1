"""Impulses of any value: lone hot and dead pixels, and a share of pixels set at random."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, astype, namespace
from fewatoms.base.neighbours import over_ring, ring, ring_sums
from fewatoms.noise.impulses.statistics import FEWEST, all_over_a_scene, roughness

_PROMINENCES = 1.5, 3.0, 6.0, 12.0, 24.0
_AROUND = np.arange(-2, 3)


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
    """Single pixels that no lens could have drawn, since they have no wings."""

    floor: float
    """Added to the neighbours' range, which may be small by chance."""
    prominence: float = _PROMINENCES[0]
    one_colour: bool = False
    """Whether to spare what shows in several channels, as a glint does."""

    @classmethod
    def among(cls, pixels: np.ndarray, valid: np.ndarray) -> Self:
        sigma, step = roughness(pixels, valid)
        return cls(2 * max(sigma, 2 * step))

    def marks(self, pixels: Array, valid: Array) -> Array:
        prominence = _prominence(pixels, valid, self.floor)
        near, far = _rings(pixels, valid)
        wings = (near - far) * namespace(pixels).sign(pixels - far)
        marks = (prominence > self.prominence) & (
            wings < 0.04 * abs(pixels - far) + 0.4 * self.floor
        )
        if self.one_colour:
            marks &= (prominence > self.prominence / 3).sum(axis=-1, keepdims=True) == 1
        return marks


class Peaks(NamedTuple):
    """The few pixels that could be spikes. Judging only these keeps the search cheap."""

    places: tuple[np.ndarray, ...]
    pixels: np.ndarray
    """(N, 5, 5, C): their surroundings."""
    valid: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, valid: np.ndarray, floor: float, most: int = 4096) -> Self:
        """Up to `most` that lie well off the mean of two opposite neighbours, in all directions."""
        flat, (_, height, width, across) = pixels.ravel(), pixels.shape
        down, least = width * across, 4 * floor
        sides = flat[: -2 * across] + flat[2 * across :]
        found = across + np.flatnonzero(abs(2 * flat[across:-across] - sides) > least)
        for step in down, down - across, down + across:
            before, after = (flat.take(found + way, mode="wrap") for way in (-step, step))
            found = found[abs(2 * flat[found] - before - after) > least]
        found = found[valid.ravel()[found]]
        places = z, y, x, _ = np.unravel_index(found[:: len(found) // most + 1], pixels.shape)
        rows, columns = y[:, None, None] + _AROUND[:, None], x[:, None, None] + _AROUND
        index = z[:, None, None], rows.clip(0, height - 1), columns.clip(0, width - 1)
        inside = (rows == index[1]) & (columns == index[2])
        return cls(places, pixels[index], valid[index] & inside[..., None])

    def judged(self, judge: Callable[[Array, Array], Array]) -> np.ndarray:
        """What `judge(pixels, valid)` says of each."""
        # Side by side in one row, they make a few long loops in place of many short ones.
        count, channels = len(self.pixels), self.pixels.shape[-1]
        row = (x.swapaxes(0, 1).reshape(1, 5, 5 * count, channels) for x in self[1:])
        return judge(*row)[0, 2, 2::5][np.arange(count), self.places[3]]


def standing_apart(peaks: Peaks, spikes: Spikes) -> Iterator[tuple[Spikes, np.ndarray]]:
    """Fine detail and heavy-tailed noise thin out steadily with prominence, and outliers do not.

    For each prominence at which they show: the rule, and which of the peaks it marks.
    """
    if not len(peaks.pixels) or spikes.floor == 0:
        return
    prominence = peaks.judged(partial(_prominence, floor=spikes.floor))
    for least in _PROMINENCES:
        standing = np.count_nonzero(prominence > least)
        lower = np.count_nonzero(prominence > least / 2) - standing
        needed = max(FEWEST * _PROMINENCES[0] / least, 1.5 * lower, standing / 2)
        rule = replace(spikes, prominence=least)
        if standing >= needed and np.count_nonzero(marked := peaks.judged(rule.marks)) >= needed:
            yield rule, marked


def find_hot_pixels(pixels: np.ndarray, valid: np.ndarray) -> Spikes | None:
    """The rule for a photo's spikes, if it has some that are neither stars, glints nor print."""
    spikes = replace(Spikes.among(pixels, valid), one_colour=True)
    peaks = Peaks.of(pixels, valid, spikes.floor)
    for rule, marked in standing_apart(peaks, spikes):
        dots = np.zeros(pixels.shape, bool)
        dots[peaks.places] = marked
        values, counts = np.unique(pixels[dots], return_counts=True)
        if len(values) < FEWEST or counts.sum() - counts.max() < max(FEWEST, counts.sum() / 2):
            continue  # dots of one value that are not stuck pixels are print
        bright = np.mean(peaks.judged(lambda x, known: x > _rings(x, known)[0])[marked])
        if min(bright, 1 - bright) * counts.sum() >= max(FEWEST, counts.sum() / 5):
            return rule
        heights = pixels if bright > 0.5 else -pixels
        if all_over_a_scene(heights, valid, dots, valid, rule.floor / 2):
            return rule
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
