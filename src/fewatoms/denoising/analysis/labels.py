"""Telling a class map from a measurement when the file does not say which it is."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.statistics import neighbour_pairs, rounding_step, side_by_side

_FEW_CLASSES = 32
_FEW_SCATTERED_CLASSES = 12
_MOST_REPEATS = 8
_FEWEST_PIXELS = 32
_MOST_VALUES = 2**18
_LEAST_GAIN = 0.3


def holds_classes(windows: Sequence[Tile]) -> bool:
    """Whether the values are labels, whose average would mean nothing."""
    left, right = (side.ravel() for side in neighbour_pairs(windows, 2**11))
    if not left.size or (left != np.rint(left)).any():
        return False
    values, counts = np.unique(left, return_counts=True)
    counted = left != values[counts.argmax()]
    if len(values) > _FEW_CLASSES and np.mean((left == right)[counted]) < 0.25:
        return False
    sample = side_by_side(windows, _MOST_VALUES)
    pixels = (
        sample.pixels if sample.valid is None else np.where(sample.valid, sample.pixels, np.nan)
    )
    return _are_labels(np.concatenate(np.moveaxis(pixels, -1, 0)))


def _are_labels(planes: np.ndarray) -> bool:
    """Of (N, Y, X) whole numbers, with NaN for no data."""
    originals = _without_repeats(planes)
    values, counts = np.unique(originals[~np.isnan(originals)], return_counts=True)
    if len(values) < 2 or planes.size < 2 * _FEWEST_PIXELS or (values != np.rint(values)).any():
        return False
    first, second = _pairs(originals)
    # A noisy image may have an empty background, so the commonest value shows nothing.
    common = values[counts.argmax()]
    if len(values) <= _FEW_CLASSES:
        counted = (first != common) | (second != common)
        if np.count_nonzero(counted & (first == second)) > 0.6 * np.count_nonzero(counted):
            return True
    if len(values) <= _FEW_SCATTERED_CLASSES:
        return not _is_faint_noise(first, second, values, counts)
    jumps = abs(first - second)[first != second]
    if originals.size < planes.size:
        # Squares of a grid: an enlarged image, unless neighbours are as unlike as any two values.
        return bool(jumps.size and jumps.mean() > 0.28 * (values[-1] - values[0]))
    # A smooth image also runs on, but then steps to the next value.
    leaps = np.count_nonzero(jumps > 2 * rounding_step(values))
    if 3 * leaps <= jumps.size or not _forms_regions(planes, planes != common):
        return False
    # Resampling by the nearest pixel makes small regions too. Their values follow the scene and
    # come again and again, where a label is arbitrary or names one region.
    counted = (first != common) & (second != common)
    first, second = first[counted], second[counted]
    changes = first != second
    if np.count_nonzero(changes) * _MOST_REPEATS <= len(changes):
        return True
    any_two = abs(first - np.random.default_rng(0).permutation(second)).mean()
    corners = (np.diff(planes, axis=1)[:, :, 1:] != 0) & (np.diff(planes, axis=2)[:, 1:] != 0)
    named = np.count_nonzero(corners & ~np.isnan(planes[:, 1:, 1:])) < 6 * len(values)
    return bool(named or abs(first - second)[changes].mean() > 0.7 * any_two)


def _pairs(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours across and down, on some of the planes' rows."""
    rows = slice(None, None, planes.size // 2**16 | 1)
    sides = (
        (planes[:, rows, :-1], planes[:, :-1][:, rows]),
        (planes[:, rows, 1:], planes[:, 1:][:, rows]),
    )
    first, second = (np.concatenate(side, None, dtype=np.float64) for side in sides)
    known = ~np.isnan(first + second)
    return first[known], second[known]


def _without_repeats(planes: np.ndarray) -> np.ndarray:
    """Each row and column once, if the image was enlarged by repeating them."""
    for _ in range(2):
        changes = np.count_nonzero(abs(np.diff(planes, axis=1)) > 0, axis=2)
        starts = changes > 0.1 * changes.max(initial=0)
        # Each plane is a window of its own, so the repeats may start anywhere in it.
        gaps = np.concatenate([np.diff(np.flatnonzero(each)) for each in starts])
        shortest, longest = np.quantile(gaps, [0.1, 0.9]) if len(gaps) > 2 else (0, 0)
        if 1 < longest <= min(shortest + 1, _MOST_REPEATS) and shortest > 1:
            planes = planes[:, 1:][starts][None]
        planes = planes.swapaxes(1, 2)
    return planes


def _is_faint_noise(
    first: np.ndarray, second: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> bool:
    """Whether these few values thin out at both ends, or at the top and differ as counts do."""
    is_rare = counts < 0.02 * counts.sum() + 10
    step = rounding_step(values)
    if len(values) == 2 or not is_rare[-1]:
        return False
    if is_rare[0] and step == 1:
        return True
    # Two photon counts split their sum like coin tosses: the squared difference averages the sum.
    total = (first + second - 2 * values[0]) / step
    ratios = (((first - second) / step)[total > 1] ** 2 / total[total > 1]).clip(max=6)
    doubt = 1.35 + 3 / np.sqrt(max(len(ratios), 1))
    # Averaged counts differ less, and then only their tail shows them: from black on, with no bump.
    has_tail = (np.diff(values) == 1).all() and (np.diff(counts) <= 0).all()
    least = (_LEAST_GAIN if has_tail else 1) / doubt
    return not len(ratios) or bool(least < ratios.mean() < 1.2 * doubt)


def _forms_regions(planes: np.ndarray, counted: np.ndarray) -> bool:
    """Whether a pixel that differs from one neighbour nearly always equals another."""
    middle = planes[:, 1:-1, 1:-1]
    around = planes[:, :-2, 1:-1], planes[:, 2:, 1:-1], planes[:, 1:-1, :-2], planes[:, 1:-1, 2:]
    equal = reduce(np.add, ((middle == neighbour).view(np.uint8) for neighbour in around))
    at_edges = equal[counted[:, 1:-1, 1:-1] & (equal < 4) & ~np.isnan(middle)]
    return bool(len(at_edges) >= _FEWEST_PIXELS and np.mean(at_edges > 0) > 0.8)
