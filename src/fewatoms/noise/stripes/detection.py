"""What windows of an image show of stripes: whether there are any, and how much they wander."""

import numpy as np

from fewatoms.noise.statistics import MEDIAN_SIZE, quantiles

_BANDS, _SHORTEST, _RUN = 4, 48, 12
_LEAST_SHARE = 0.04
"""Of the columns. Fewer may be poles or frames."""


def has_striped_columns(planes: np.ndarray) -> bool:
    """Whether most of these (N, Y, X) windows have columns that stand out from top to bottom."""
    count, height, width = planes.shape
    if min(height, width) < _SHORTEST:
        return False
    means = planes[:, : height // _BANDS * _BANDS].reshape(count, _BANDS, -1, width).mean(2)
    # The median of its neighbours follows an edge, and not a line.
    around = np.sort(np.lib.stride_tricks.sliding_window_view(means, 9, axis=2))
    apart = means[..., 4:-4] - around[..., 4]
    steps = np.diff(np.diff(means, axis=1), axis=2).reshape(count, -1)
    noise = np.median(abs(steps), axis=1, keepdims=True) / (2 * MEDIAN_SIZE)
    lasting = np.maximum(apart.min(1), -apart.max(1))
    return bool(quantiles(np.mean(lasting > 2 * noise, axis=1), 0.25)[0] > _LEAST_SHARE)


def drift_of_columns(planes: np.ndarray) -> float:
    """The variance of stripes that wander, but stay alike from one run of rows to the next."""
    count, height, width = planes.shape
    if height < 2 * _RUN or width < 3:
        return 0.0
    means = planes[:, : height // _RUN * _RUN].reshape(count, -1, _RUN, width).mean(2)
    bends = np.diff(means, 2, axis=2)
    upper, lower = bends[:, :-1], bends[:, 1:]
    sums, steps = (np.median(abs(x)) / MEDIAN_SIZE for x in (upper + lower, upper - lower))
    # Vertical texture in the scene does a little of the same.
    return max(float(sums**2 - 1.3 * steps**2) / 24, 0.0)
