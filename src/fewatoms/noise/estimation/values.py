"""What a sample's values show alone: their ends, their range, and whether they are counts."""

import numpy as np

from fewatoms.noise.estimation.sample import Sample
from fewatoms.noise.statistics import quantiles

_LIFT_AT_BLACK = 0.316
"""The mean of unit Gaussian noise that is held between 0 and 1. Its deviation is 0.4."""


def _lowest_two(values: np.ndarray) -> tuple[float, float]:
    """That differ, and else infinity. Sorting would take ten times as long."""
    lowest = float(np.min(values, initial=np.inf))
    return lowest, float(values[values > lowest].min(initial=np.inf))


def _are_many(values: np.ndarray) -> bool:
    """Whether over 16 of them differ. A few of them mostly settle that."""
    return any(len(np.unique(values.ravel()[::step])) > 16 for step in (101, 1))


def clipping_ends(values: np.ndarray, limits: tuple[float, float] | None) -> tuple[float, float]:
    """The limits, or the extremes where values pile up short of them, as floats clipped to 1 do."""
    ends: list[float] = list(limits or (-np.inf, np.inf))
    for side, sign in enumerate((1, -1)):
        end, inner = (sign * value for value in _lowest_two(sign * values))
        count, next_count = (int(np.count_nonzero(values == value)) for value in (end, inner))
        if count > max(0.001 * values.size, 2 * next_count) and _are_many(values):
            ends[side] = end
    return float(ends[0]), float(ends[1])


def is_noisy_at_black(sample: Sample, black: float, sigma: float) -> bool:
    """Whether pixels between two black ones are lifted as far as clipped noise would lift them.

    Among lone photons they are not, and the mean is then light and no bias.
    """
    planes, is_black = sample.planes, (sample.planes == black) & sample.data[..., None]
    between = planes[:, :, 1:-1][is_black[:, :, :-2] & is_black[:, :, 2:]]
    # Up to one sigma, so that a thin bright line counts for little.
    lifts = ((between - black) / sigma).clip(0, 1)
    return bool(lifts.sum() >= 0.75 * _LIFT_AT_BLACK * len(lifts) - 0.4 * np.sqrt(len(lifts)))


def count_lattice(left: np.ndarray, right: np.ndarray) -> tuple[float, float] | None:
    """If the darkest values are photon counts: the value of no count, and the step of one.

    Two neighbours split their sum like coin tosses, so their squared difference averages the sum.
    """
    black, second = _lowest_two(left)
    if second == np.inf:
        return None
    step = second - black
    total = (left + right - 2 * black) / step
    dark = (total > 0.5) & (total < 10.5)
    if np.count_nonzero(dark) < 50:
        return None
    dispersion = np.sum(((left - right)[dark] / step) ** 2) / total[dark].sum()
    if not 0.85 < dispersion < 1.25:
        return None
    steps = (np.unique(left)[:12] - black) / step
    return (black, step) if np.abs(steps - steps.round()).max() <= 0.01 else None


def only_counts(left: np.ndarray, right: np.ndarray, black: float, step: float) -> bool:
    """Whether a mostly dark image differs as photon counts do, at every brightness."""
    left, right = (left - black) / step, (right - black) / step
    total = left + right
    few, many = (total > 1.5) & (total < 10.5), total > 10.5
    if np.median(left) > 6 or np.count_nonzero(few) < 10:
        return False
    near, far = (
        np.abs(a - b) / np.sqrt((a + b).clip(min=1))
        for a, b in [(left, right), (left[:-1], right[1:])]
    )
    # Edges add to the differences, and the median of unit noise is 0.67.
    bright = np.count_nonzero(many) < 30 or 0.5 < np.median(near[many]) < 1
    # Counts differ as much from their neighbours as from the next pixel on, and a picture less.
    white = far.clip(max=2).mean() < 1.25 * near.clip(max=2).mean()
    return bool(bright and white and 0.7 < np.mean(near[few] ** 2) < 1.4)


def spans_decades(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether values above 0 span over four decades, with detail that grows with them.

    A cell then shows only its brightest pixels, and no law can be fitted to it.
    """
    dark, middle, bright = quantiles(left, 0.02, 0.5, 0.98)
    upper = left >= middle
    return bool(bright > 1e4 * dark and np.median(abs(1 - right[upper] / left[upper])) > 0.005)
