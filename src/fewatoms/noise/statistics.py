"""Quick, robust measures of a sample's values."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewatoms.base.arrays import Array
from fewatoms.base.tile import Tile, data_of

ROUNDING = 0.4
"""Rounding to integers alone leaves noise of 0.29."""
MEDIAN_SIZE = 0.6745
"""Of unit Gaussian noise."""


def side_by_side(windows: Sequence[Tile], most_values: int = 2**21) -> Tile:
    """Windows of one size as the slices of one tile, as many as are worth looking at."""
    alike = [w for w in windows if w.pixels.shape[1:] == windows[0].pixels.shape[1:]]
    alike = alike[:: -(-sum(window.pixels.size for window in alike) // most_values)]
    if len(alike) == 1:
        return alike[0]
    stack = Tile.whole(np.concatenate([window.pixels for window in alike]))
    if all(window.valid is None for window in alike):
        return stack
    return replace(stack, valid=np.concatenate([data_of(window) for window in alike]))


def neighbour_pairs(tiles: Sequence[Tile], count: int = 2**14) -> tuple[np.ndarray, np.ndarray]:
    """(N, C) float64 each: about `count` pixels, and the pixel to the right of each.

    They come in whole rows, evenly spread, and are data in every channel.
    """
    step = sum(math.prod(tile.pixels.shape[:3]) for tile in tiles) // count | 1
    lefts, rights = [], []
    for number, tile in enumerate(tiles):
        depth, height, _, channels = tile.pixels.shape
        rows = np.divmod(
            np.arange(number % min(step, depth * height), depth * height, step), height
        )
        pixels = tile.pixels[rows]
        left, right = pixels[:, :-1], pixels[:, 1:]
        if tile.valid is not None:
            valid = tile.valid[rows].all(-1)
            left, right = (side[valid[:, :-1] & valid[:, 1:]] for side in (left, right))
        lefts.append(left.reshape(-1, channels))
        rights.append(right.reshape(-1, channels))
    return np.concatenate(lefts, dtype=np.float64), np.concatenate(rights, dtype=np.float64)


def lowest_two(values: np.ndarray) -> tuple[float, float]:
    """That differ, and else infinity. Sorting would take ten times as long."""
    lowest = float(np.min(values, initial=np.inf))
    return lowest, float(values[values > lowest].min(initial=np.inf))


def quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """As `np.quantile`, whose generality costs more than its work on a few thousand values."""
    places = [share * (values.size - 1) for share in shares]
    ranks = [(math.floor(place), math.ceil(place)) for place in places]
    ordered = np.sort(values, None)  # vectorised, unlike a partition at several ranks
    pairs = zip(places, ordered[np.array(ranks)].tolist(), strict=True)
    return [low + place % 1 * (high - low) for place, (low, high) in pairs]


def median(values: np.ndarray) -> float:
    return quantiles(values, 0.5)[0]


def robust_sigma(deviations: np.ndarray) -> float:
    """The standard deviation of Gaussian values around 0, which outliers hardly move. 0 of none."""
    sizes = np.abs(deviations, dtype=np.float64).ravel()
    rough = median(sizes) / MEDIAN_SIZE if sizes.size else 0.0
    if not rough:
        return 0.0
    # The median of integers moves in steps, so a trimmed mean square refines it.
    return rough * math.sqrt(np.mean((sizes[sizes < 3 * rough] / rough) ** 2) / 0.973)


def rounding_step(values: np.ndarray) -> float:
    """The smallest gap between two of the values: what they were rounded to. 0 if all are equal."""
    gaps = np.diff(np.sort(values, None))
    gaps = gaps[gaps > 0]
    return float(gaps.min()) if gaps.size else 0.0


def beyond(logs: Array, tolerance: float) -> Array:
    """0 within the tolerance, and unchanged from twice as far."""
    return logs * (abs(logs) / tolerance - 1).clip(0, 1)
