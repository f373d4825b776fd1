"""ISTA and FISTA: gradient steps, each followed by a soft threshold."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.base.checks import non_negative, whole_number
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso import descent, products, proximal
from fewatoms.coding.lasso.lars import LARS
from fewatoms.coding.lasso.objective import L1Coder
from fewatoms.errors import InputError


@dataclass(frozen=True)
class _Proximal(L1Coder):
    _: KW_ONLY
    max_iter: int | None = None
    """By default, the few signals that very many steps leave unconverged are finished by LARS."""
    tol: float = 1e-4
    """A signal stops when its duality gap is at most this share of its objective."""
    lipschitz: float | None = None
    """L, at least the largest eigenvalue of the Gram matrix, which is the default."""
    record: bool = False
    """Keep the objective after 0, 1, 2, ... steps in `Codes.history`. This is slower."""

    accepts: ClassVar[frozenset[str]] = frozenset({"valid", "start"})
    _default_max_iter: ClassVar[int] = 100_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_iter is not None:
            whole_number("max_iter", self.max_iter)
        non_negative("tol", self.tol)
        if self.lipschitz is not None:
            non_negative("lipschitz", self.lipschitz)

    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        codes, outcomes = self._iterate(batch, dictionary)
        if (outcomes == proximal.CLOSE).all():
            return codes
        xp = namespace(outcomes)
        if self.tol and batch.signals.itemsize == 4:  # small steps are lost far from the answer
            stalled = xp.where(outcomes == proximal.STALLED)[0]
            if len(stalled):
                better = self._iterate(batch.in_float64(stalled), dictionary.in_float64)[0]
                codes = codes.with_rows(stalled, better)
        if self.max_iter is None and not (self.record or is_tensor(outcomes)):
            assert codes.converged is not None
            slow = np.flatnonzero(~codes.converged)
            if len(slow):
                codes = codes.with_rows(slow, self._exact(batch.in_float64(slow), dictionary))
        return codes

    def _exact(self, batch: Batch, dictionary: Dictionary) -> Codes:
        lars = LARS(self.lam, nonnegative=self.nonnegative, weights=self.weights, l2=self.l2)
        if batch.valid is None:
            return lars.code(batch, dictionary.in_float64)
        return Codes.concatenate(
            [
                lars.code(Batch(signal[None]), Dictionary(dictionary.atoms * valid, np.float64))
                for signal, valid in zip(batch.signals, batch.valid, strict=True)
            ]
        )

    def _iterate(self, batch: Batch, dictionary: Dictionary) -> tuple[Codes, Array]:
        """The codes, and each signal's outcome."""
        # The stopping rules square the data, so each signal is scaled to about 1, without rounding.
        xp, signals = namespace(batch.signals), batch.signals
        peaks = xp.amax(abs(signals), 1)[:, None]
        peaks = xp.where(peaks > 0, peaks, 1)
        units = peaks / xp.frexp(peaks)[0]  # powers of 2
        start = None if batch.start is None else batch.start / units
        batch, exact_units = Batch(signals / units, batch.valid, start), astype(units, "float64")
        lams = float(self.lam) / exact_units
        fits = dictionary.n_atoms <= products.MOST_ATOMS_WITH_GRAM
        fused = fits and not (self.record or is_tensor(signals))
        codes, outcomes = (self._fused if fused else self._on_arrays)(batch, dictionary, lams)
        values = codes.values * units[codes.rows, 0]
        history = None if codes.history is None else codes.history * exact_units**2
        converged = outcomes != proximal.RUNNING
        return replace(codes, values=values, converged=converged, history=history), outcomes

    def batch_size(self, dictionary: Dictionary) -> int:
        return min(max(2**16 // dictionary.n_atoms, 32), 1024)

    @property
    def _steps(self) -> int:
        return int(self.max_iter or self._default_max_iter)

    def _momentum(self) -> tuple[bool, bool]:
        """Whether to accelerate, and whether to restart."""
        return False, False

    def _curvature(self, dictionary: Dictionary) -> float:
        least = dictionary.largest_eigenvalue
        self.check_size(least**0.5, dictionary.atoms.itemsize)
        # The margin lets an eigenvalue pass that the caller computed in float32.
        if self.lipschitz is not None and self.lipschitz < least * (1 - 1e-5):
            raise InputError(
                f"lipschitz (L) is too small: {self.lipschitz:.6g} is under the largest eigenvalue"
                f" of the Gram matrix, {least:.6g}, so the steps could diverge"
            )
        return float((self.lipschitz or least) + self.l2) or 1.0

    def _on_arrays(self, batch: Batch, dictionary: Dictionary, lams: Array) -> tuple[Codes, Array]:
        penalties = (lams * like(self.atom_weights(dictionary.n_atoms), lams)).clip(max=1e30)
        problem = proximal.Problem(
            batch.signals,
            dictionary.atoms,
            like(penalties, batch.signals),
            self._curvature(dictionary),
            float(self.l2),
            self.nonnegative,
            batch.valid,
        )
        dense, outcomes, history = proximal.solve(
            problem, batch.start, *self._momentum(), self._steps, self.tol, self.record
        )
        return Codes.from_dense(dense, history=history), outcomes

    def _fused(self, batch: Batch, dictionary: Dictionary, lams: np.ndarray) -> tuple[Codes, Array]:
        signals, n_atoms, dtype = batch.signals, dictionary.n_atoms, dictionary.dtype
        whole = batch.valid is None
        padded = dictionary.derived(products.padded if whole else products.padded_without_gram)
        columns = max(padded.atoms.shape[1], padded.transposed.shape[1])
        indptr, outcomes = np.empty(len(signals) + 1, np.int64), np.empty(len(signals), np.int8)
        room = len(signals) * n_atoms
        indices, values = np.empty(room, np.int32), np.empty(room, dtype)
        descent.descend(
            signals,
            signals @ padded.transposed,
            np.empty((0, 0), bool) if whole else batch.valid,
            np.empty((0, 0), dtype) if batch.start is None else batch.start,
            padded,
            lams[:, 0],
            self.atom_weights(n_atoms),
            (self._curvature(dictionary), float(self.l2), float(self.tol), self._steps),
            (bool(self.nonnegative), *self._momentum()),
            products.scratch(descent.WORK_ROWS, columns, dtype),
            (indptr, indices, values, outcomes),
        )
        return Codes(indptr, indices[: indptr[-1]].copy(), values[: indptr[-1]], n_atoms), outcomes


@dataclass(frozen=True)
class ISTA(_Proximal):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 by z <- soft_threshold(z + (x - zD) D^T / L, lam / L).

    The objective never rises, and after k steps it is within L |z*|^2 / 2k of its least value.
    """


@dataclass(frozen=True)
class FISTA(_Proximal):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 by ISTA's step with momentum.

    Without `restart`, the objective after k steps is within 2 L |z*|^2 / (k + 1)^2 of its least
    value. With it, momentum is dropped whenever it points uphill, which is usually much faster.
    """

    _: KW_ONLY
    restart: bool = True

    _default_max_iter: ClassVar[int] = 20_000

    def _momentum(self) -> tuple[bool, bool]:
        return True, bool(self.restart)
