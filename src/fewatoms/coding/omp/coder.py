"""Orthogonal matching pursuit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.omp import cpu, screening, stepwise
from fewatoms.coding.omp.pursuit import DEPENDENT, Stops
from fewatoms.errors import InputError

_QUICK = 2e8  # multiply-adds: a millisecond or two


class Rounding(NamedTuple):
    """Shares of energy that cannot be told from 0."""

    exact: float
    """Of a signal, in its residual."""
    dependent: float
    """Of an atom, outside the span of the chosen ones."""


_SINGLE, _DOUBLE = 2.0**-23, 2.0**-52
FLOAT32 = Rounding((4 * _SINGLE) ** 2, DEPENDENT * _SINGLE)
FLOAT64 = Rounding((64 * _DOUBLE) ** 2, DEPENDENT * _DOUBLE)
PROMOTED = Rounding(FLOAT32.exact, (64 * _SINGLE) ** 2)
"""For float32 values in float64 arithmetic: their own rounding must not be fitted."""


@dataclass(frozen=True, eq=False)
class OMP(Coder):
    """Minimise |x - zD|_2 with `n_nonzero` atoms, or the atoms for |x - zD|_2 <= `max_error`.

    Each step adds the atom at the smallest angle to the residual, and fits all the chosen atoms
    again by least squares. Given both limits, it stops at the first. Each may be a vector with an
    entry for each signal. The lengths of the atoms do not affect the choice. A code that rounding
    cuts short in float32 is found again in float64.

    Signals that are `together` take the atom with the largest sum of squared correlations, until
    each is within its `max_error`: simultaneous OMP.
    """

    n_nonzero: Any = None
    max_error: Any = None
    """With `valid=`, it bounds the error on the valid entries."""
    nonnegative: bool = False
    order_recursive: bool = False
    """Add the atom that lowers the error most: slower, and a little closer."""

    accepts: ClassVar[frozenset[str]] = frozenset({"valid", "together", "complex", "operator"})
    per_signal: ClassVar[dict[str, int]] = {"n_nonzero": 1, "max_error": 1}
    greedy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.n_nonzero is None and self.max_error is None:
            raise InputError("OMP needs n_nonzero, max_error or both")
        for name in self.per_signal:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checks.setting(name, value, name == "n_nonzero"))

    def check_problem(self, count: int, is_complex: bool, is_operator: bool = False) -> None:
        super().check_problem(count, is_complex, is_operator)
        if is_operator and self.nonnegative:
            raise InputError(
                "OMP with nonnegative=True needs dense atoms, and not a sparse matrix or an"
                " operator: use FISTA"
            )

    def check_sets(self, size: int) -> None:
        super().check_sets(size)
        if self.nonnegative:
            raise InputError("OMP with nonnegative=True does not take together=: use FISTA")

    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        """The number of atoms under an error bound, and otherwise 0.5 |x - zD|^2."""
        return codes.counts if self._is_bounded else 0.5 * squared_errors

    def prepare(self, dictionary: Dictionary, masked: bool, threads: int) -> None:
        if masked or dictionary.is_operator:
            return
        if dictionary.n_atoms > cpu.MOST_ATOMS_FOR_GRAM and stepwise.screens(self, dictionary):
            dictionary.derived(screening.screen, threads)
        else:
            cpu.gram_if_faster(dictionary, self.limit(dictionary), threads)

    def is_quick(self, count: int, dictionary: Dictionary) -> bool:
        steps = 3 if self._is_bounded else self.limit(dictionary)  # a guess, under a bound
        work = dictionary.n_atoms * (dictionary.n_features + steps * (steps + 10)) + 5000
        return count * work < _QUICK

    def batch_size(self, dictionary: Dictionary) -> int:
        if dictionary.is_operator or dictionary.n_atoms > cpu.MOST_ATOMS_FOR_GRAM:
            return stepwise.batch_size(dictionary, self.limit(dictionary))
        return min(max(2**27 // dictionary.atoms.size, 256), 8192)

    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        return self.code_by(cpu.code, batch, dictionary)

    def code_by(self, pursuit: Callable[..., Codes], batch: Batch, dictionary: Any) -> Codes:
        """Run pursuit(coder, batch, dictionary, stops), in as much precision as each signal needs.

        It reports as converged the codes within the bound, and the exact fits.
        """
        single = checks.float_bytes(batch.signals) == 4
        stops = self.stops(dictionary, FLOAT32 if single else FLOAT64)
        codes = pursuit(self, batch, dictionary, stops)
        if single and len(short := self._cut_short(codes, batch, dictionary, stops)):
            stops = self.for_signals(short).stops(dictionary, PROMOTED)
            better = pursuit(self, batch.in_float64(short), dictionary.in_float64, stops)
            codes = codes.with_rows(short, better)
        if self.max_error is None:
            return Codes(codes.indptr, codes.indices, codes.values, codes.n_atoms)
        return codes

    def stops(self, dictionary: Any, rounding: Rounding) -> Stops:
        limit, error = self.limit(dictionary), 0.0 if self.max_error is None else self.max_error
        each = isinstance(self.n_nonzero, np.ndarray)
        limits = self.n_nonzero.clip(max=limit) if each else np.array([limit])
        if isinstance(error, np.ndarray):
            return Stops(limits, error.clip(max=1e154) ** 2, *rounding)
        return Stops(limits, np.array([min(float(error), 1e154) ** 2]), *rounding)

    def limit(self, dictionary: Any) -> int:
        """The most atoms in any code."""
        most = self.n_nonzero
        most = most.max(initial=1) if isinstance(most, np.ndarray) else most or dictionary.n_atoms
        return int(min(most, dictionary.n_atoms, dictionary.n_features))

    @property
    def _is_bounded(self) -> bool:
        return isinstance(self.max_error, np.ndarray) or bool(self.max_error)

    def _cut_short(self, codes: Codes, batch: Batch, dictionary: Any, stops: Stops) -> Array:
        """The sets that met neither stop. With coherent atoms, rounding can hide a gain."""
        limits = stops.limits
        if self.max_error is not None:
            limits = limits + (limits == dictionary.n_features)  # so many atoms meet any bound
        if len(limits) == 1 and codes.nnz == len(codes) * limits.item():
            return ()
        assert codes.converged is not None
        xp, counts = namespace(codes.values), codes.counts
        short = (counts < like(limits, counts)) & ~codes.converged
        if batch.together > 1:
            by_set = short.reshape(-1, batch.together)
            short = (by_set | by_set.any(1)[:, None]).ravel()
        return xp.where(short)[0]
