"""LARS: the exact solution, by following it as lam falls."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fewatoms.base.checks import non_negative
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso import homotopy, path, products
from fewatoms.coding.lasso.objective import L1Coder
from fewatoms.errors import FewatomsError, InputError

_ROUNDING = {
    # float32 leaves to float64 any atom that would cost the coefficients more than two digits.
    "float32": dict(noise=2e-7, dependent=3e-3, rtol=2e-5, atol=2e-6, margin=1e-6, resolution=1e-3),
    "float64": dict(noise=1e-12, dependent=1e-14, rtol=1e-6, atol=1e-7, margin=0.0, resolution=0.0),
}


class Path(NamedTuple):
    """The knots of a lasso path, lam falling. Between two of them the code is linear in lam."""

    lams: np.ndarray
    codes: Codes
    """One row for each knot."""


class Homotopy(L1Coder):
    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        # An elastic net can use every atom, but seldom does.
        most = max(2 * dictionary.n_features, 512)
        codes, _, outcomes = self._follow(batch.signals, dictionary, most)
        if not np.count_nonzero(outcomes):
            return codes
        unsolved = np.flatnonzero(outcomes == homotopy.UNSOLVED)
        if not len(unsolved) or (dictionary.dtype == np.float64 and not self.l2):
            return codes
        signals, precise = batch.in_float64(unsolved).signals, dictionary.in_float64
        better = self._follow(signals, precise, precise.n_atoms)[0]
        if not (self.lam or self._error_bound()):  # an exact fit spends atoms on rounding
            rounding = 8 * np.finfo(dictionary.dtype).eps * np.linalg.norm(signals, axis=1)
            sizes = abs(better.values) * dictionary.norms[better.indices]
            better = _keep_values(better, sizes > rounding[better.rows])
        return codes.with_rows(unsolved, better)

    def batch_size(self, dictionary: Dictionary) -> int:
        return min(max(2**18 // dictionary.n_atoms, 256), 4096)

    def _shortlist(self, dictionary: Dictionary) -> int:
        return dictionary.n_atoms

    def _error_bound(self) -> float | None:
        return None

    def _follow(
        self,
        signals: np.ndarray,
        dictionary: Dictionary,
        most: int,
        every_knot: bool = False,
    ) -> tuple[Codes, np.ndarray, np.ndarray]:
        """The codes, of at most `most` atoms; their lams; and each signal's outcome."""
        # Setting up takes longer than coding one signal, so each thread keeps its last setup.
        kept, key = vars(dictionary.derived(_per_thread)), (self, most, every_knot)
        if kept.get("key") != key:
            kept.update(key=key, setup=self._set_up(dictionary, most, every_knot))
        padded, weights, unit, settings, space = kept["setup"]
        rows = settings.max_steps + 1 if every_knot else len(signals)
        room = rows * len(space.active)
        indptr, lams = np.empty(rows + 1, np.int64), np.empty(rows)
        indices, values = np.empty(room, np.int32), np.empty(room, signals.dtype)
        out, outcomes = homotopy.Output(indptr, indices, values, lams), np.empty(len(signals), int)
        correlations = np.dot(signals, padded.transposed)
        rows = path.follow_paths(
            signals, correlations, padded, weights, settings, space, out, outcomes
        )
        end, converged = indptr[rows], None if every_knot else outcomes == homotopy.SOLVED
        indices, values = indices[:end].copy(), values[:end].copy()
        codes = Codes(indptr[: rows + 1], indices, values, dictionary.n_atoms, converged)
        return codes, lams[:rows] / unit if every_knot else lams, outcomes

    def _set_up(self, dictionary: Dictionary, most: int, every_knot: bool) -> tuple[Any, ...]:
        self.check_size(dictionary.norms.max(), dictionary.atoms.itemsize)
        padded, dtype = dictionary.derived(products.padded), dictionary.dtype
        n_atoms = dictionary.n_atoms
        rank = n_atoms if self.l2 else min(dictionary.atoms.shape)
        most = min(most, rank)
        weights, unit = self._relative_weights(n_atoms, padded.transposed.shape[1], dtype)
        bound = self._error_bound()
        settings = homotopy.Settings(
            lam=float(self.lam) * unit,
            max_error=-1.0 if bound is None else float(bound),
            l2=float(self.l2),
            mirror=1.0 if self.nonnegative else -1.0,
            shortlist=self._shortlist(dictionary),
            max_steps=20 * most + n_atoms,
            every_knot=every_knot,
            capped=most < rank,
            **_ROUNDING[dtype.name],
        )
        return padded, weights, unit, settings, homotopy.allocate(padded, most)

    def _relative_weights(self, n_atoms: int, width: int, dtype: Any) -> tuple[np.ndarray, float]:
        """The weights as a padded row, in units of the least that is not 0; and that unit.

        A free atom gets a weight that is lost in rounding, so that the path has a start.
        """
        row, unit = np.ones((1, width), dtype), 1.0
        if self.weights is not None:
            weights = self.atom_weights(n_atoms)
            unit = float(weights[weights > 0].min()) if weights.any() else 0.0
            if unit:
                row[0, :n_atoms] = np.clip(weights / unit, np.finfo(dtype).eps, 1e30)
        return row, unit


@dataclass(frozen=True)
class LARS(Homotopy):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 exactly, by the lasso homotopy.

    The path starts at z = 0 and lam falls until it reaches `lam`, or until |x - zD| reaches
    `max_error`. That gives the least |z|_1 within the error, and `max_error=0` is basis pursuit.
    Every answer is checked, and done again in float64 if float32 was too coarse for it.
    """

    lam: float = field(default=None)  # type: ignore[assignment]
    max_error: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.max_error is not None:
            non_negative("max_error", self.max_error)
            object.__setattr__(self, "lam", 0.0 if self.lam is None else self.lam)
        elif self.lam is None:
            raise InputError("LARS needs lam or max_error, to know where to stop")
        super().__post_init__()

    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        if self.max_error is not None and not self.lam:
            return self.weighted_norms(codes)
        return super().objective(squared_errors, codes)

    def path(self, signal: Any, atoms: Any) -> Path:
        """Every knot of one signal's path, down to where this coder stops, in float64."""
        rows = checks.finite_rows("signal", checks.real_rows("signal", signal), np.float64)
        if len(rows) != 1:
            raise InputError(f"a path is of one signal, not {len(rows)}")
        dictionary = Dictionary.of(atoms, np.float64)
        checks.check_lengths(rows, dictionary)
        weights = self.atom_weights(dictionary.n_atoms)
        if not weights.all():
            raise InputError("a path needs weights above 0, or it has no start")
        codes, lams, outcomes = self._follow(rows, dictionary, len(dictionary), every_knot=True)
        if outcomes[0] == homotopy.UNSOLVED:
            raise FewatomsError("the path was lost in rounding, as atoms are too nearly dependent")
        # Knots that only rounding sets apart count as one.
        distinct = np.flatnonzero(np.append(-np.diff(lams) > 1e-12 * lams[0], True))
        return Path(lams[distinct], codes.take(distinct))

    def _error_bound(self) -> float | None:
        return self.max_error


def _per_thread(_: Dictionary) -> threading.local:
    return threading.local()


def _keep_values(codes: Codes, kept: np.ndarray) -> Codes:
    indptr = np.append(0, np.cumsum(kept))[codes.indptr]
    return replace(codes, indptr=indptr, indices=codes.indices[kept], values=codes.values[kept])
