"""What a sample's values show alone: their ends and their range."""

import numpy as np

from fewatoms.noise.estimation.sample import Sample
from fewatoms.noise.statistics import lowest_two, quantiles

_LIFT_AT_BLACK = 0.316
"""The mean of unit Gaussian noise that is held between 0 and 1. Its deviation is 0.4."""


def _are_many(values: np.ndarray) -> bool:
    """Whether over 16 of them differ. A few of them mostly settle that."""
    return any(len(np.unique(values.ravel()[::step])) > 16 for step in (101, 1))


def clipping_ends(values: np.ndarray, limits: tuple[float, float] | None) -> tuple[float, float]:
    """The limits, or the extremes where values pile up short of them, as floats clipped to 1 do."""
    ends: list[float] = list(limits or (-np.inf, np.inf))
    for side, sign in enumerate((1, -1)):
        end, inner = (sign * value for value in lowest_two(sign * values))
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


def spans_decades(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether values above 0 span over four decades, with detail that grows with them.

    A cell then shows only its brightest pixels, and no law can be fitted to it.
    """
    dark, middle, bright = quantiles(left, 0.02, 0.5, 0.98)
    upper = left >= middle
    return bool(bright > 1e4 * dark and np.median(abs(1 - right[upper] / left[upper])) > 0.005)
