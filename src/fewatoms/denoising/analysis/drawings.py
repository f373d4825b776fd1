"""Crowded points and lines of a plot, which have the spectrum of noise."""

from collections.abc import Sequence

import numpy as np

from fewatoms.base.neighbours import box_sum
from fewatoms.base.tile import Tile
from fewatoms.noise.statistics import neighbour_pairs, side_by_side

_INK_PAIRS, _FEWEST_BLENDS, _MOSTLY_INK = 6, 12, 0.3
_BLANK_REACH, _LEAST_BLANK = 5, 0.15
_STROKE_REACH, _MOSTLY_STROKES = 2, 0.6
_MOST_VALUES = 2**19


def is_drawn(windows: Sequence[Tile]) -> bool:
    left, right = neighbour_pairs(windows, 2**11)
    if 5 * np.count_nonzero(left == right) <= 2 * left.size:
        return False
    return _has_few_inks(windows) or _has_strokes_on_paper(windows)


def _has_few_inks(windows: Sequence[Tile]) -> bool:
    """Whether the steps between neighbours are the same few leaps, over and over.

    Smoothed lettering has the values between. Counts and faint noise step to the next value.
    """
    pairs = np.stack(neighbour_pairs(windows, 2**17))
    values, ranks = np.unique(pairs[:, pairs[0] != pairs[1]], return_inverse=True)
    low, high = np.sort(ranks.reshape(2, -1), 0)
    leaps = (low * len(values) + high)[high - low > _FEWEST_BLENDS]
    counts = np.sort(np.unique(leaps, return_counts=True)[1])
    return bool(counts[-_INK_PAIRS:].sum() > _MOSTLY_INK * len(low))


def _has_strokes_on_paper(windows: Sequence[Tile]) -> bool:
    """Whether there are margins of exact white, and that white also lies beside most of the rest.

    On black, lone photons would look the same.
    """
    pixels = side_by_side(windows, _MOST_VALUES).pixels
    paper = (pixels == pixels.max()).all(3, keepdims=True).astype(np.uint8)
    if np.mean(box_sum(1 - paper, _BLANK_REACH) == 0) < _LEAST_BLANK:
        return False
    beside = np.count_nonzero(box_sum(paper, _STROKE_REACH)[paper == 0])
    return bool(beside > _MOSTLY_STROKES * np.count_nonzero(paper == 0))
