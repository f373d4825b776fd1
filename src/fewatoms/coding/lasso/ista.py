"""ISTA and FISTA: gradient steps, each followed by a soft threshold."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.base.checks import non_negative, whole_number
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso import fused, products, proximal, shortlist
from fewatoms.coding.lasso.blocks import Blocks, Groups
from fewatoms.coding.lasso.lars import LARS
from fewatoms.coding.lasso.objective import L1Coder
from fewatoms.coding.lasso.proximal import Problem, Schedule, Solution
from fewatoms.errors import InputError


@dataclass(frozen=True, eq=False)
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

    accepts: ClassVar[frozenset[str]] = frozenset(
        {"valid", "start", "together", "complex", "operator"}
    )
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
        xp, open_ended = namespace(outcomes), self.max_iter is None and not self.record
        if self.tol and checks.float_bytes(batch.signals) == 4:
            stalled = xp.where(outcomes == proximal.STALLED)[0]
            if len(stalled):  # small steps are lost far from the answer
                again = batch.in_float64(stalled)
                if open_ended:
                    again = replace(again, start=checks.in_double(codes.take(stalled).toarray()))
                better = self.for_signals(stalled)._iterate(again, dictionary.in_float64)[0]
                codes = codes.with_rows(stalled, better)
        has_path = not (is_tensor(outcomes) or dictionary.is_operator or self.has_blocks(batch))
        if open_ended and has_path:
            assert codes.converged is not None
            if len(slow := np.flatnonzero(~codes.converged)):
                lars = self.for_signals(slow).as_coder(LARS)
                codes = codes.with_rows(
                    slow, lars.code(batch.in_float64(slow), dictionary.in_float64)
                )
        return codes

    def batch_size(self, dictionary: Dictionary) -> int:
        return min(max(2**16 // dictionary.n_atoms, 32), 1024, max(2**22 // dictionary.n_atoms, 1))

    def _iterate(self, batch: Batch, dictionary: Dictionary) -> tuple[Codes, Array]:
        """The codes, and each signal's outcome."""
        xp, signals, blocks = namespace(batch.signals), batch.signals, None
        weights = self.atom_weights(dictionary.n_atoms)
        if self.has_blocks(batch):
            groups = None if self.groups is None else Groups.of(self.groups, signals)
            blocks = Blocks(batch.together, groups)
        # The stopping rules square the data, so each set is scaled to about 1, without rounding.
        peaks = abs(signals).amax(1) if is_tensor(signals) else abs(signals).max(1)
        peaks = (peaks if blocks is None else blocks.shared(peaks))[:, None]
        peaks = peaks + (peaks == 0)
        units = peaks / xp.frexp(peaks)[0]  # powers of 2
        exact_units = astype(units, "float64")
        lams = like(np.asarray(self.lam).reshape(-1, 1) * weights, exact_units)
        penalties = like(xp.minimum(lams, 1e30 * exact_units) / exact_units, units)
        problem = Problem(
            signals / units,
            dictionary,
            penalties,
            None,
            float(self.l2),
            self.nonnegative,
            batch.valid,
            blocks,
        )
        start = None if batch.start is None else batch.start / units
        schedule = Schedule(
            *self._momentum(), int(self.max_iter or self._default_max_iter), float(self.tol)
        )
        if self._may_shortlist(problem) and shortlist.suits(problem):
            self.check_size(dictionary.longest, units.itemsize)
            solution = shortlist.solve(problem, start, schedule, self._on_all_atoms)
        else:
            solution = self._on_all_atoms(problem, start, schedule)
        dense, outcomes, _, history = solution
        dense *= units
        history = None if history is None else history * exact_units**2
        converged = outcomes != proximal.RUNNING
        return Codes.from_dense(dense, converged=converged, history=history), outcomes

    def _may_shortlist(self, problem: Problem) -> bool:
        """False if the settings ask for the textbook's steps."""
        counts_steps = not self.tol and not problem.atoms.is_operator
        return (
            not (self.record or counts_steps or is_tensor(problem.signals))
            and self.lipschitz is None
        )

    def _on_all_atoms(self, problem: Problem, start: Array | None, schedule: Schedule) -> Solution:
        atoms = problem.atoms
        problem = replace(problem, lipschitz=self._curvature(atoms))
        fits = not atoms.is_operator and atoms.n_atoms <= products.MOST_ATOMS_WITH_GRAM
        if fits and not (self.record or is_tensor(problem.signals)):
            return fused.solve(problem, start, schedule)
        return proximal.solve(problem, start, schedule, self.record)

    def _momentum(self) -> tuple[bool, bool]:
        """Whether to accelerate, and whether to restart."""
        return False, False

    def _curvature(self, dictionary: Any) -> float:
        least, most = dictionary.eigenvalue_range
        self.check_size(least**0.5, dictionary.dtype.itemsize >> dictionary.is_complex)
        # The margin lets an eigenvalue pass that the caller computed in float32.
        if self.lipschitz is not None and self.lipschitz < least * (1 - 1e-5):
            raise InputError(
                f"lipschitz (L) is too small: {self.lipschitz:.6g} is under the largest eigenvalue"
                f" of the Gram matrix, {least:.6g}, so the steps could diverge"
            )
        return float((self.lipschitz or most) + self.l2) or 1.0


@dataclass(frozen=True, eq=False)
class ISTA(_Proximal):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 by z <- soft_threshold(z + (x - zD) D^T / L, lam / L).

    The objective never rises, and after k steps it is within L |z*|^2 / 2k of its least value.
    """


@dataclass(frozen=True, eq=False)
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
