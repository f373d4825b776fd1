"""Telling a class map from a measurement when the file does not say which it is."""

import numpy as np

_FEW_CLASSES = 32
_MOST_CLASSES = 2048
_FEWEST_PAIRS = 64


def looks_like_labels(planes: np.ndarray) -> bool:
    """Whether rows of whole numbers run on unchanged, as no noisy image's do.

    The commonest value does not count, since a noisy image may have an empty background.
    """
    planes = np.where(np.isfinite(planes), planes, 0)
    values, counts = np.unique(planes, return_counts=True)
    if not 2 <= len(values) <= _MOST_CLASSES or (values != np.rint(values)).any():
        return False
    left, right = planes[..., :-1], planes[..., 1:]
    common = values[counts.argmax()]
    counted = (left != common) | (right != common)
    # Saturation makes runs of the top value, too.
    if len(values) > _FEW_CLASSES:
        counted &= (left != values[-1]) & (left != values[0])
    left, right = left[counted], right[counted]
    if len(left) < _FEWEST_PAIRS:
        return False
    same = left == right
    if len(values) <= _FEW_CLASSES:
        return bool(same.mean() > 0.6)
    # A smooth ramp also runs on, but then steps to the next value.
    steps = np.searchsorted(values, left[~same]) - np.searchsorted(values, right[~same])
    return bool(same.mean() > 0.75 and 2 * np.count_nonzero(abs(steps) > 1) > len(steps))
