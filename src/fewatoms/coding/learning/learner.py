"""One step of dictionary learning: code some signals, update the atoms, replace the weak ones."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fewatoms.base.arrays import Array, to_numpy
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.encoding import code_in_batches
from fewatoms.coding.learning.renewal import Fit, Renewal
from fewatoms.coding.learning.update import (
    WORK_ROWS,
    Rule,
    form_residuals,
    index_by_atom,
    update_atoms,
)
from fewatoms.kernels.panel import whole_panels
from fewatoms.kernels.vector import aligned_zeros

Rows: TypeAlias = range | np.ndarray
"""Which signals to take."""

_MOST_ROUNDS = 2000  # of power iteration, which ends as soon as the atom stands still


class Totals(NamedTuple):
    objective: float
    squared_error: float
    n_entries: int


@dataclass
class Learner:
    """Everything in learning that touches the signals or a kernel.

    On a GPU, `DeviceLearner` overrides `take` and `improve`.
    """

    signals: Array
    valid: Array | None
    coder: Coder
    exact: bool
    threads: int
    nonnegative_atoms: bool

    def __post_init__(self) -> None:
        self.dtype = checks.working_dtype(self.signals)
        self.n_features = self.signals.shape[1]
        self.width = whole_panels(self.n_features, self.dtype)
        self.rounds = _MOST_ROUNDS if self.exact else 1
        self._residuals = self._padded(0)
        self._all_parts = 1 + 1j if self.dtype.kind == "c" else 1

    def batch(self, rows: Rows) -> Batch:
        signals, valid = self.take(self.signals, rows), None
        if self.valid is not None:
            valid = checks.kernel_ready(self.take(self.valid, rows), bool)
        return Batch(checks.finite_rows("signals", signals, self.dtype, valid), valid)

    def coder_for(self, rows: Rows) -> Coder:
        return self.coder.for_signals(_index(rows))

    def signals_at(self, rows: Rows) -> np.ndarray:
        return to_numpy(self.batch(rows).signals)

    def step(self, atoms: np.ndarray, weights: np.ndarray, rows: Rows, split: bool) -> Totals:
        """Improve the atoms in place on these signals.

        `weights` holds each atom back as that much squared coefficient on earlier signals would,
        and has the share of these signals added to it. `split` helps once the atoms have settled.
        """
        fit, totals = self.improve(atoms, weights, rows)
        self.renew(atoms, weights, rows, fit, split)
        return totals

    def renew(
        self, atoms: np.ndarray, weights: np.ndarray, rows: Rows, fit: Fit, split: bool
    ) -> None:
        renewal = Renewal(atoms, weights, fit, self.coder, self.nonnegative_atoms)
        renewal.adopt_signals(
            lambda at: self.signals_at(rows.start + at if isinstance(rows, range) else rows[at])
        )
        if split and self.coder.greedy:
            renewal.split_atoms()

    def take(self, array: Array, rows: Rows) -> Array:
        # `take` is the faster, but would first copy the whole of an array that is not in C order.
        in_order = (
            isinstance(array, np.ndarray) and array.flags.c_contiguous and array.flags.aligned
        )
        if in_order and not isinstance(rows, range):
            return array.take(rows, axis=0)
        return array[_index(rows)]

    def improve(self, atoms: np.ndarray, weights: np.ndarray, rows: Rows) -> tuple[Fit, Totals]:
        """Code the signals and update the atoms."""
        if len(self._residuals) < len(rows):
            self._residuals = self._padded(len(rows))
        residuals = self._residuals[: len(rows)]
        valid = None if self.valid is None else self._padded(len(rows))
        padded = self._padded(len(atoms))
        padded[:, : self.n_features] = atoms

        codes = self._code(Dictionary(atoms), padded, rows, residuals, valid)
        fit = self._update(padded, weights, codes, residuals, valid)
        atoms[:] = padded[:, : self.n_features]
        return fit, Totals(
            float(self.coder_for(rows).objective(fit.squared_errors, codes).sum()),
            float(fit.squared_errors.sum()),
            len(rows) * self.n_features if valid is None else int(np.count_nonzero(valid)),
        )

    def _code(
        self,
        dictionary: Dictionary,
        padded: np.ndarray,
        rows: Rows,
        residuals: np.ndarray,
        valid: np.ndarray | None,
    ) -> Codes:
        """The codes of the rows. Residuals and masks are filled in while they are in cache."""

        def code(part: slice) -> Codes:
            batch = self.batch(rows[part])
            codes = self.coder_for(rows[part]).code(batch, dictionary)
            signals, atoms, out = map(checks.parts, (batch.signals, padded, residuals[part]))
            form_residuals(signals, atoms, codes.indptr, codes.indices, codes.values, out)
            if valid is not None and batch.valid is not None:
                valid[part, : self.n_features] = np.where(batch.valid, self._all_parts, 0)
                out *= checks.parts(valid[part])
            return codes

        self.coder.prepare(dictionary, valid is not None, self.threads)
        return code_in_batches(code, len(rows), self.coder, dictionary, self.threads)

    def _update(
        self,
        padded: np.ndarray,
        weights: np.ndarray,
        codes: Codes,
        residuals: np.ndarray,
        valid: np.ndarray | None,
    ) -> Fit:
        """Sweep over the atoms once."""
        starts = np.zeros(len(padded) + 1, np.int64)
        users, coefficients = np.empty(codes.nnz, np.uint32), np.empty_like(codes.values)
        index_by_atom(codes.indptr, codes.indices, codes.values, starts, users, coefficients)
        squared_errors, user_errors = np.empty(len(residuals)), np.empty(len(padded))
        lowest_coefficient, lowest_entry = (
            0.0 if bounded else -np.inf
            for bounded in (self.coder.nonnegative, self.nonnegative_atoms)
        )
        update_atoms(
            checks.parts(padded),
            checks.parts(residuals),
            None if valid is None else checks.parts(valid),
            starts,
            users,
            coefficients,
            checks.parts(coefficients),
            weights,
            Rule(self.coder.greedy, lowest_coefficient, lowest_entry, self.rounds),
            checks.parts(self._padded(WORK_ROWS)),
            squared_errors,
            user_errors,
        )
        return Fit(residuals[:, : self.n_features], squared_errors, starts, users, user_errors)

    def _padded(self, count: int) -> np.ndarray:
        return aligned_zeros((count, self.width), self.dtype)


def _index(rows: Rows) -> slice | np.ndarray:
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows
