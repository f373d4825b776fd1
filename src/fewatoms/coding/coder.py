"""What `encode` and `learn_dictionary` ask of a coder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fewatoms.base.arrays import Array, astype
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked signals. The arrays are in C order and may be the caller's: never write to them."""

    signals: Array
    """Finite, in the dictionary's dtype, and 0 where an entry is missing. There may be no rows."""
    valid: Array | None = None
    start: Array | None = None
    """Dense codes to start from."""

    def in_float64(self, rows: Array) -> "Batch":
        """The signals with these numbers, for when float32 was too coarse for them."""
        valid = None if self.valid is None else self.valid[rows]
        start = None if self.start is None else astype(self.start[rows], "float64")
        return Batch(astype(self.signals[rows], "float64"), valid, start)


class Coder(ABC):
    """Frozen settings that turn signals into sparse codes.

    One rule holds for all: a zero atom is never used, a zero signal gets an empty code, and a
    code ends when no other atom would improve it, however many were asked for.
    """

    accepts: ClassVar[frozenset[str]] = frozenset()
    """Which of `encode`'s options "valid" and "start" it has."""
    greedy: ClassVar[bool] = False
    """True if the objective ignores the size of the coefficients, so that K-SVD may change them."""
    nonnegative: bool

    @abstractmethod
    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        """Code one batch in this thread."""

    @abstractmethod
    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        """What the coder minimises, for each signal, given each signal's |x - zD|^2."""

    def prepare(self, dictionary: Dictionary, masked: bool, threads: int) -> None:  # noqa: B027
        """Derive from the dictionary, with all threads, what the batches would each wait for."""

    def is_quick(self, count: int, dictionary: Dictionary) -> bool:
        """Whether one thread codes so many signals sooner than several could start and finish."""
        return False

    def batch_size(self, dictionary: Dictionary) -> int:
        """How many signals make a few milliseconds of work."""
        return min(max(2**26 // dictionary.atoms.size, 128), 4096)
