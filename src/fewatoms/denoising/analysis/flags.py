"""Values such as -9999 or 9.97e36, which a program wrote in place of a missing measurement."""

import numpy as np

from fewatoms.base.tile import Tile, data_of

APART = 2
"""A flag's distance from the data, in units of the data's range."""
_SENSOR_RANGE = 0, 65535
"""Dead and saturated pixels also stand apart, but within this, and scattered."""
_CLUSTERED = 0.3
"""The correlation between neighbours, which is 0 for salt and pepper."""
_MOST_FLAGS = 3
"""At each end."""


def flag_values(sample: Tile) -> list[float]:
    """The extreme values that repeat exactly, and lie far from all the others."""
    values = sample.pixels.ravel() if sample.valid is None else sample.pixels[sample.valid]
    if not values.size or _has_middle(values):
        return []
    lows, highs = _extremes(values, 1), _extremes(values, -1)
    # Salt and pepper at the two ends of a signed type are no flags, so one end is judged at a time.
    found: list[float] = []
    for ends, others in (lows, highs), (highs, lows), (lows, highs):
        for count in reversed(range(1, len(ends))):
            if abs(ends[count - 1] - ends[count]) > APART * abs(ends[count] - others[0]) > 0:
                found += ends[:count]
                del ends[:count]
                break
    return [value for value in found if not _may_be_a_fault(sample, value)]


def _has_middle(values: np.ndarray) -> bool:
    """A quick proof that no end stands apart."""
    low, high = float(values.min()), float(values.max())
    some = values[:: values.size // 1024 | 1].astype(np.float64)
    return bool((abs(some - (low + high) / 2) < (high - low) * (0.5 - 1 / (APART + 1))).any())


def _extremes(values: np.ndarray, way: int) -> list[float]:
    """From the lowest up (1) or the highest down (-1): a few that repeat, and the next."""
    found: list[float] = []
    while values.size:
        found.append(float(values.min() if way > 0 else values.max()))
        others = values != found[-1]
        if len(found) > _MOST_FLAGS or np.count_nonzero(others) == values.size - 1:
            break
        values = values[others]
    return found


def _may_be_a_fault(sample: Tile, value: float) -> bool:
    if not _SENSOR_RANGE[0] <= value <= _SENSOR_RANGE[1]:
        return False
    marks = (sample.pixels == value) & data_of(sample)
    share = marks.mean()
    changes = sum(np.diff(marks, axis=axis).sum() for axis in (1, 2)) / (2 * marks.size)
    return bool(changes > (1 - _CLUSTERED) * 2 * share * (1 - share))
