"""How much a run changed an image, counted as its tiles go by."""

import math
from dataclasses import dataclass

import numpy as np

from fewatoms.base.regions import Slices

_COUNTED_VALUES = 2**16


@dataclass
class Tally:
    changed: bool = False
    _squares: float = 0.0
    _count: float = 0.0

    def __call__(self, place: Slices, before: np.ndarray, after: np.ndarray) -> None:
        self.changed = self.changed or not np.array_equal(before, after, before.dtype.kind == "f")
        axis = int(np.argmax(before.shape))
        step = before.size // _COUNTED_VALUES | 1
        before, after = (each.swapaxes(0, axis)[::step].real for each in (before, after))
        finite = np.isfinite(before)
        change = np.subtract(before[finite], after[finite], dtype=np.float64)
        self._squares += step * float(change @ change)
        self._count += step * change.size

    @property
    def removed(self) -> float:
        """The root mean square of the change, in stored units."""
        return math.sqrt(self._squares / self._count) if self._count else 0.0
