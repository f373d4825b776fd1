"""Whether values are photon counts, from squares of four pixels.

The two diagonals of a square split its counts like coin tosses, so their squared difference
averages their sum. No slope of the scene disturbs that.
"""

from typing import NamedTuple, Self

import numpy as np

from fewatoms.noise.statistics import lowest_two

_MOST_PIXELS = 2**14
_FEW = 20.5
"""Counts in a square. With more, the scene's own detail begins to show."""


def _squares(planes: np.ndarray, data: np.ndarray, side: int) -> np.ndarray:
    """(2, N): the sums along both diagonals, of squares whose corners lie `side` apart."""
    count, height, width, _ = planes.shape
    rows = max(height - side, 0)
    plane, top = np.divmod(np.arange(0, count * rows, data.size // _MOST_PIXELS | 1), rows or 1)
    near, far = slice(max(width - side, 0)), slice(side, None)
    corners = [(plane, y, x) for y in (top, top + side) for x in (near, far)]
    known = np.logical_and.reduce([data[corner] for corner in corners])
    a, b, c, d = (planes[corner].astype(np.float64) for corner in corners)
    return np.stack([(a + d)[known].ravel(), (b + c)[known].ravel()])


def _size(differences: np.ndarray) -> float:
    """1 for unit Gaussian noise. Edges count for little."""
    return float(differences.clip(max=2).sum()) / max(len(differences), 1) / 0.781


class Counts(NamedTuple):
    """Values whose darkest are photon counts."""

    black: float
    """The value of no count."""
    step: float
    is_exact: bool
    """Whether the image is mostly dark, and has no other noise at any brightness."""

    def are_few(self, value: float) -> bool:
        """Whether chance gives this value to lone pixels, which then look like salt or pepper."""
        return value < self.black + _FEW * self.step

    @classmethod
    def of(cls, planes: np.ndarray, data: np.ndarray) -> Self | None:
        """In (N, Y, X, C) planes, where (N, Y, X) says that they are data."""
        rows = np.s_[:, :: data.size // _MOST_PIXELS | 1]
        values = planes[rows][data[rows]].ravel()
        black, second = lowest_two(values)
        step = second - black
        if second == np.inf or np.count_nonzero(values <= black + 5 * step) < 25:
            return None
        lowest = (np.unique(values[values <= black + 12 * step]) - black) / step
        if abs(lowest - lowest.round()).max() > 0.01:
            return None

        def tosses(side: int) -> tuple[np.ndarray, np.ndarray]:
            first, other = (_squares(planes, data, side) - 2 * black) / step
            return first + other, abs(first - other) / np.sqrt((first + other).clip(min=1))

        total, sizes = tosses(1)
        dark = (total > 0.5) & (total < _FEW)
        if np.count_nonzero(dark) < 50:
            return None
        if not 0.85 < np.average(sizes[dark] ** 2, weights=total[dark]) < 1.25:
            return None
        few, many = sizes[dark & (total > 1.5)], sizes[total > _FEW]
        chance = 2 / np.sqrt(max(len(many), 1))
        is_exact = (
            np.median(values) <= black + 6 * step
            and len(few) >= 10
            and 0.7 < np.mean(few**2) < 1.4
            and (not len(many) or 0.75 - chance < _size(many) < 1.4 + chance)
            # Counts differ no more in a wider square, and correlated noise does.
            and _size(tosses(2)[1]) < 1.25 * _size(sizes)
        )
        return cls(black, step, bool(is_exact))
