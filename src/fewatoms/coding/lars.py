"""LARS and Lasso: the exact solution, by following it as lam falls."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding import checks
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.cpu import homotopy, lasso, products
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.encoding import check_lengths
from fewatoms.coding.l1 import L1Coder
from fewatoms.errors import FewatomsError, InputError

# noise, dependent, slack, leeway and resolution of `homotopy.Settings`, by bytes per number.
_ROUNDING = {4: (2e-7, 1e-5, 5e-4, 2e-6, 1e-3), 8: (1e-12, 1e-14, 1e-6, 1e-7, 0.0)}


class Path(NamedTuple):
    """The knots of a lasso path, lam falling. Between two of them the code is linear in lam."""

    lams: np.ndarray
    codes: Codes
    """One row for each knot."""


class _Homotopy(L1Coder):
    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        codes, _, outcomes = self._follow(batch.signals, dictionary)
        if not np.count_nonzero(outcomes):
            return codes
        inexact = np.flatnonzero(outcomes == lasso.INEXACT)
        if not len(inexact) or (dictionary.dtype == np.float64 and not self.l2):
            return codes
        signals, precise = batch.signals[inexact].astype(float), Dictionary.of(dictionary, float)
        return _with_rows(codes, inexact, self._follow(signals, precise, retry=True)[0])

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
        retry: bool = False,
        every_knot: bool = False,
    ) -> tuple[Codes, np.ndarray, np.ndarray]:
        """The codes, their lams, and each signal's outcome."""
        padded, dtype = dictionary.derived(products.padded), dictionary.dtype
        n_atoms, n_features, width = *dictionary.atoms.shape, padded.transposed.shape[1]
        # An elastic net can use every atom, but seldom does.
        most = n_features if not self.l2 else n_atoms if retry else max(2 * n_features, 512)
        most = min(most, n_atoms)
        weights, unit = self._relative_weights(n_atoms, width, dtype)
        bound, max_steps = self._error_bound(), 20 * most + n_atoms
        settings = homotopy.Settings(
            float(self.lam) * unit,
            -1.0 if bound is None else float(bound),
            float(self.l2),
            1.0 if self.nonnegative else -1.0,
            self._shortlist(dictionary),
            max_steps,
            every_knot,
            *_ROUNDING[dtype.itemsize],
        )
        rows = max_steps + 1 if every_knot else len(signals)
        out = homotopy.Output(
            np.empty(rows + 1, np.int64),
            np.empty(rows * most, np.int32),
            np.empty(rows * most, dtype),
            np.empty(rows),
        )
        space, outcomes = homotopy.allocate(padded, most), np.empty(len(signals), np.int8)
        correlations = signals @ padded.transposed
        rows = lasso.follow_paths(
            signals, correlations, padded, weights, settings, space, out, outcomes
        )
        end, converged = out.indptr[rows], None if every_knot else outcomes == lasso.SOLVED
        indices, values = out.indices[:end].copy(), out.values[:end].copy()
        codes = Codes(out.indptr[: rows + 1], indices, values, n_atoms, converged)
        return codes, out.lams[:rows] / unit if every_knot else out.lams, outcomes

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
class LARS(_Homotopy):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 exactly, by the lasso homotopy.

    The path starts at z = 0 and lam falls until it reaches `lam`, or until |x - zD| reaches
    `max_error`. That gives the least |z|_1 within the error, and `max_error=0` is basis pursuit.
    Every answer is checked, and done again in float64 if float32 was too coarse for it.
    """

    lam: float = field(default=None)  # type: ignore[assignment]
    max_error: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.max_error is not None:
            checks.non_negative("max_error", self.max_error)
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
        check_lengths(rows, dictionary)
        weights = self.atom_weights(dictionary.n_atoms)
        if not weights.all():
            raise InputError("a path needs weights above 0, or it has no start")
        codes, lams, outcomes = self._follow(rows, dictionary, retry=True, every_knot=True)
        if outcomes[0] == lasso.INEXACT:
            raise FewatomsError("the path was lost in rounding, as atoms are too nearly dependent")
        # Knots that only rounding sets apart count as one.
        distinct = np.flatnonzero(np.append(-np.diff(lams) > 1e-12 * lams[0], True))
        return Path(lams[distinct], _take_rows(codes, distinct))

    def _error_bound(self) -> float | None:
        return self.max_error


@dataclass(frozen=True)
class Lasso(_Homotopy):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 exactly, by the fastest route for the shape.

    With few atoms that is `LARS`. With many, the path is followed on a shortlist of the most
    promising atoms, which grows until no atom outside it would improve the code.
    """

    def _shortlist(self, dictionary: Dictionary) -> int:
        return 64 if dictionary.n_atoms > 768 else dictionary.n_atoms


def _take_rows(codes: Codes, rows: np.ndarray) -> Codes:
    counts = codes.counts[rows]
    indptr = np.append(0, np.cumsum(counts))
    places = np.arange(indptr[-1]) + np.repeat(codes.indptr[rows] - indptr[:-1], counts)
    converged = None if codes.converged is None else codes.converged[rows]
    return Codes(indptr, codes.indices[places], codes.values[places], codes.n_atoms, converged)


def _with_rows(codes: Codes, rows: np.ndarray, better: Codes) -> Codes:
    order = np.arange(len(codes))
    order[rows] = len(codes) + np.arange(len(rows))
    better = replace(better, values=better.values.astype(codes.dtype))
    return _take_rows(Codes.concatenate([codes, better]), order)
