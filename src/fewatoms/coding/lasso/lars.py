"""LARS: the exact solution, by following it as lam falls."""

import threading
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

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
_NO_MASK = np.empty((0, 0), bool)


class Path(NamedTuple):
    """The knots of a lasso path, lam falling. Between two of them the code is linear in lam."""

    lams: np.ndarray
    codes: Codes
    """One row for each knot."""


class Homotopy(L1Coder):
    accepts: ClassVar[frozenset[str]] = frozenset({"valid"})

    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        # An elastic net can use every atom, but seldom does.
        most = max(2 * dictionary.n_features, 512)
        codes, _, outcomes = self._follow(batch, dictionary, most)
        if not np.count_nonzero(outcomes):
            return codes
        unsolved = np.flatnonzero(outcomes == homotopy.UNSOLVED)
        if not len(unsolved) or (dictionary.dtype == np.float64 and not self.l2):
            return codes
        coder, again = self.for_signals(unsolved), batch.in_float64(unsolved)
        better = coder._follow(again, dictionary.in_float64, dictionary.n_atoms)[0]
        exact = (coder._stops()[:, :2] <= 0).all(axis=1)
        if exact.any():  # an exact fit spends atoms on rounding
            rounding = 8 * np.finfo(dictionary.dtype).eps * np.linalg.norm(again.signals, axis=1)
            sizes = abs(better.values) * dictionary.norms[better.indices]
            better = better.where(sizes > (exact * rounding)[better.rows])
        return codes.with_rows(unsolved, better)

    def batch_size(self, dictionary: Dictionary) -> int:
        return min(max(2**18 // dictionary.n_atoms, 256), 4096)

    def _shortlist(self, dictionary: Dictionary) -> int:
        return dictionary.n_atoms

    def _stops(self) -> np.ndarray:
        """The fields of `homotopy.Stop`, in a row for each signal or one for all."""
        error, count = (vars(self).get(name) for name in ("max_error", "n_nonzero"))
        columns = self.lam, -1 if error is None else error, np.inf if count is None else count
        return np.column_stack(np.broadcast_arrays(*columns)).astype(float)

    def _follow(
        self, batch: Batch, dictionary: Dictionary, most: int, every_knot: bool = False
    ) -> tuple[Codes, np.ndarray, np.ndarray]:
        """The codes, of at most `most` atoms; their lams; and each signal's outcome."""
        signals, masked = batch.signals, batch.valid is not None
        # Setting up takes longer than coding one signal, so each thread keeps its last setup.
        kept, key = vars(dictionary.derived(_per_thread)), (self, most, every_knot, masked)
        if kept.get("key") != key:
            kept.update(key=key, setup=self._set_up(dictionary, most, every_knot, masked))
        padded, weights, stops, settings, space, unit = kept["setup"]
        rows = settings.max_steps + 1 if every_knot else len(signals)
        room = rows * len(space.active)
        indptr, lams = np.empty(rows + 1, np.int64), np.empty(rows)
        indices, values = np.empty(room, np.int32), np.empty(room, signals.dtype)
        out, outcomes = homotopy.Output(indptr, indices, values, lams), np.empty(len(signals), int)
        correlations = np.dot(signals, padded.transposed)
        valid = batch.valid if masked else _NO_MASK
        rows = path.follow_paths(
            signals, correlations, valid, padded, weights, stops, settings, space, out, outcomes
        )
        end, converged = indptr[rows], None if every_knot else outcomes == homotopy.SOLVED
        indices, values = indices[:end].copy(), values[:end].copy()
        codes = Codes(indptr[: rows + 1], indices, values, dictionary.n_atoms, converged)
        return codes, lams[:rows] / unit if every_knot else lams, outcomes

    def _set_up(
        self, dictionary: Dictionary, most: int, every_knot: bool, masked: bool
    ) -> tuple[Any, ...]:
        self.check_size(dictionary.longest, dictionary.atoms.itemsize)
        padded = dictionary.derived(products.padded_without_gram if masked else products.padded)
        n_atoms, dtype = dictionary.n_atoms, dictionary.dtype
        rank = n_atoms if self.l2 else min(dictionary.atoms.shape)
        most = min(most, rank)
        weights, units = self._relative_weights(n_atoms, padded.transposed.shape[1], dtype)
        stops = self._stops() * np.column_stack([units, np.ones((len(units), 2))])
        settings = homotopy.Settings(
            l2=float(self.l2),
            mirror=1.0 if self.nonnegative else -1.0,
            shortlist=self._shortlist(dictionary),
            max_steps=20 * most + n_atoms,
            every_knot=every_knot,
            capped=most < rank,
            **_ROUNDING[dtype.name],
        )
        return padded, weights, stops, settings, homotopy.allocate(padded, most), units

    def _relative_weights(
        self, n_atoms: int, width: int, dtype: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row of weights, padded, in units of its least that is not 0; and those units.

        A free atom gets a weight that is lost in rounding, so that the path has a start.
        """
        weights = self.atom_weights(n_atoms)
        units = weights.min(axis=1, where=weights > 0, initial=np.inf)[:, None]
        rows, any_weight = np.ones((len(weights), 1, width), dtype), np.isfinite(units)
        relative = np.clip(weights / units, np.finfo(dtype).eps, 1e30)
        rows[:, 0, :n_atoms] = np.where(any_weight, relative, 1)
        return rows, np.where(any_weight, units, 0)[:, 0]


@dataclass(frozen=True, eq=False)
class LARS(Homotopy):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 exactly, by the lasso homotopy.

    The path starts at z = 0 and lam falls until it reaches `lam`, until |x - zD| reaches
    `max_error`, or until one atom more than `n_nonzero` would enter. `max_error` gives the least
    |z|_1 within the error, and 0 is basis pursuit. Each stop may be a vector with an entry for each
    signal. Every answer is checked, and done again in float64 if float32 was too coarse for it.
    """

    lam: Any = None
    max_error: Any = field(default=None, kw_only=True)
    n_nonzero: Any = field(default=None, kw_only=True)

    per_signal: ClassVar[dict[str, int]] = L1Coder.per_signal | {"max_error": 1, "n_nonzero": 1}

    def __post_init__(self) -> None:
        if self.groups is not None:
            raise InputError("LARS does not take groups=: use Lasso or FISTA")
        for name in "max_error", "n_nonzero":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checks.setting(name, value, name == "n_nonzero"))
                object.__setattr__(self, "lam", 0.0 if self.lam is None else self.lam)
        if self.lam is None:
            raise InputError("LARS needs n_nonzero, lam or max_error, to know where to stop")
        super().__post_init__()

    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        if self.max_error is not None and not np.any(self.lam):
            return self.weighted_norms(codes)
        return super().objective(squared_errors, codes)

    def path(self, signal: Any, atoms: Any) -> Path:
        """Every knot of one signal's path, down to where this coder stops, in float64."""
        rows = checks.finite_rows("signal", checks.real_rows("signal", signal), np.float64)
        if len(rows) != 1:
            raise InputError(f"a path is of one signal, not {len(rows)}")
        dictionary = Dictionary.of(atoms, np.float64)
        checks.check_lengths(rows, dictionary)
        self.check_problem(1, dictionary.is_complex, dictionary.is_operator)
        weights = self.atom_weights(dictionary.n_atoms)
        if not weights.all():
            raise InputError("a path needs weights above 0, or it has no start")
        codes, lams, outcomes = self._follow(
            Batch(rows), dictionary, len(dictionary), every_knot=True
        )
        if outcomes[0] == homotopy.UNSOLVED:
            raise FewatomsError("the path was lost in rounding, as atoms are too nearly dependent")
        # Knots that only rounding sets apart count as one.
        distinct = np.flatnonzero(np.append(-np.diff(lams) > 1e-12 * lams[0], True))
        return Path(lams[distinct], codes.take(distinct))


def _per_thread(_: Dictionary) -> threading.local:
    return threading.local()
