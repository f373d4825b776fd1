"""What `encode` and `learn_dictionary` ask of a coder."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from fewatoms.base.arrays import Array, to_numpy
from fewatoms.coding.checks import in_double
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.errors import InputError


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked signals. The arrays are in C order and may be the caller's: never write to them."""

    signals: Array
    """Finite, in the dictionary's dtype, and 0 where an entry is missing. There may be no rows."""
    valid: Array | None = None
    start: Array | None = None
    """Dense codes to start from."""
    together: int = 1
    """So many rows in a run are a set, which shares its atoms."""

    def take(self, rows: Array) -> "Batch":
        """The signals with these numbers, which must be whole sets."""
        valid, start = (None if a is None else a[rows] for a in (self.valid, self.start))
        return Batch(self.signals[rows], valid, start, self.together)

    def in_float64(self, rows: Array) -> "Batch":
        """The same, for when single precision was too coarse for them."""
        part = self.take(rows)
        start = None if part.start is None else in_double(part.start)
        return Batch(in_double(part.signals), part.valid, start, self.together)


class LastResult(threading.local):
    """Keeps each thread's last small workspace: making one takes longer than coding a signal."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self.of = lru_cache(maxsize=1)(make)


class Coder(ABC):
    """Frozen settings that turn signals into sparse codes.

    One rule holds for all: a zero atom is never used, a zero signal gets an empty code, and a
    code ends when no other atom would improve it, however many were asked for.
    """

    accepts: ClassVar[frozenset[str]] = frozenset()
    """Which of `encode`'s options "valid", "start" and "together" it has, and whether it takes
    "complex" values and an "operator" as the atoms."""
    per_signal: ClassVar[dict[str, int]] = {}
    """The settings that have a row for each signal if they are arrays with so many axes."""
    greedy: ClassVar[bool] = False
    """True if the objective ignores the size of the coefficients, so that K-SVD may change them."""
    nonnegative: bool

    @abstractmethod
    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        """Code one batch in this thread. Settings for each signal are those of the batch."""

    @abstractmethod
    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        """What the coder minimises, for each signal, given each signal's |x - zD|^2."""

    def prepare(self, dictionary: Dictionary, masked: bool, threads: int) -> None:  # noqa: B027
        """Derive from the dictionary, with all threads, what the batches would each wait for."""

    def is_quick(self, count: int, dictionary: Dictionary) -> bool:
        """Whether one thread codes so many signals sooner than several could start and finish."""
        return False

    @abstractmethod
    def batch_size(self, dictionary: Dictionary) -> int:
        """How many signals make a few milliseconds of work."""

    def varying(self) -> dict[str, np.ndarray]:
        """The settings that differ from signal to signal."""
        values = vars(self)
        if np.ndarray not in map(type, values.values()):
            return {}
        return {
            name: values[name]
            for name, axes in self.per_signal.items()
            if isinstance(values[name], np.ndarray) and values[name].ndim == axes
        }

    def for_signals(self, rows: Any) -> Self:
        """With the settings of the signals with these numbers."""
        if not (varying := self.varying()):
            return self
        part, rows = copy(self), rows if isinstance(rows, slice) else to_numpy(rows)
        vars(part).update({name: values[rows] for name, values in varying.items()})
        return part

    def check_problem(self, count: int, is_complex: bool, is_operator: bool = False) -> None:
        """That it can code so many signals, of this kind."""
        kind = type(self).__name__
        for name, values in self.varying().items():
            if len(values) != count:
                raise InputError(f"{name} has settings for {len(values)} signals, not {count}")
        if is_operator and "operator" not in self.accepts:
            raise InputError(
                f"{kind} needs dense atoms, and not a sparse matrix or an operator: use FISTA"
            )
        if is_complex and "complex" not in self.accepts:
            raise InputError(f"{kind} does not take complex signals or atoms: use Lasso or FISTA")
        if is_complex and self.nonnegative:
            raise InputError("nonnegative=True has no meaning for complex signals or atoms")

    def check_sets(self, size: int) -> None:
        """That each run of `size` signals can share its atoms."""
        for name, values in self.varying().items():
            by_set = values.reshape(len(values) // size, size, -1)
            if name != "max_error" and (by_set != by_set[:, :1]).any():
                raise InputError(f"{name} must be the same for signals that are together")

    def _settings(self) -> tuple[Any, ...]:
        return type(self), *(
            (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
            for _, value in sorted(vars(self).items())
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coder) and self._settings() == other._settings()

    def __hash__(self) -> int:
        return hash(self._settings())
