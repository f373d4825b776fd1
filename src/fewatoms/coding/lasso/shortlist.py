"""The iteration on a shortlist of the atoms, for dictionaries with very many.

A step on a few atoms is cheap, and can be long, since their L is small. After each round of steps,
one product with all the atoms gives the whole problem's duality gap, and the next shortlist: the
atoms in use and those with the strongest pull. No round raises the objective.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso import fused, proximal
from fewatoms.coding.lasso.outcomes import CLOSE, RUNNING
from fewatoms.coding.lasso.products import MOST_ATOMS_WITH_GRAM
from fewatoms.coding.lasso.proximal import Problem, Schedule, Solution
from fewatoms.coding.operators.operator import Operator, lanczos

FEWEST_ATOMS, _ATOMS_PER_FEATURE = 1000, 4  # with fewer, a step on the Gram matrix is as quick
_MOST_LISTED = 1024  # of dense atoms, whose Gram matrix is computed for each signal and round
_FEWEST_ROUNDS = 10  # that a limit on the steps must allow
_MARGIN = 1.15  # on a shortlist's L, which is estimated in a few steps
_LANCZOS_STEPS, _STEPS_BETWEEN_GAPS = 6, 8
_SAMPLE = 31  # one score in so many


class _Pace(NamedTuple):
    """How long the next round's shortlist is at least, and how many steps it may take."""

    size: float
    steps: float
    room: float
    """Its length, over the atoms in use."""
    gap: float
    """The share of the last gap to which it solves its problem."""
    most: int
    """From this length on, a shortlist gains nothing."""

    @classmethod
    def first(cls, atoms: Dictionary) -> "_Pace":
        if isinstance(atoms, Operator):  # its steps take most of the time
            size = min(atoms.n_features / 2, atoms.most_listed / 4)
            return cls(size, 35, 1.5, 0.3, atoms.most_listed)
        size = np.clip(atoms.n_features / 2, 32, 64)
        return cls(size, np.inf, 2, 0.01, min(_MOST_LISTED, atoms.n_atoms // 4))

    def after(self, size: int) -> "_Pace":
        """It always grows a little, so that rounding cannot make the rounds go in a circle."""
        return self._replace(size=1.05 * size + 1, steps=1.2 * self.steps)


def suits(problem: Problem) -> bool:
    atoms = problem.atoms
    if problem.blocks is not None and problem.blocks.groups is not None:
        return False
    if isinstance(atoms, Operator):
        return atoms.n_atoms > MOST_ATOMS_WITH_GRAM and atoms.most_listed >= 4
    fewest = max(FEWEST_ATOMS, min(_ATOMS_PER_FEATURE * atoms.n_features, MOST_ATOMS_WITH_GRAM))
    return atoms.n_atoms > fewest and (problem.valid is None or problem.together == 1)


def solve(
    problem: Problem,
    start: np.ndarray | None,
    schedule: Schedule,
    on_all: Callable[[Problem, np.ndarray, Schedule], Solution],
) -> Solution:
    """`on_all` takes over the signals whose shortlist grows too long."""
    atoms, together, count = problem.atoms, problem.together, len(problem.signals)
    assert isinstance(atoms, Dictionary)
    codes, outcomes = np.zeros((count, atoms.n_atoms), atoms.dtype), np.zeros(count, np.int8)
    running, residual, lists = np.arange(count), problem.signals, np.empty((count, 0), np.intp)
    if start is not None:
        codes[:] = start.clip(min=0) if problem.nonnegative else start
        used = problem.shared(codes != 0) > 0
        residual, lists = problem.residual(codes), _strongest(used, used.sum(1).max(initial=0))
    ends, steps, pace, margin = outcomes.copy(), 0, _Pace.first(atoms), _MARGIN
    while True:
        places, values = (np.arange(len(running))[:, None], lists), codes[running[:, None], lists]
        descent = atoms.correlate(residual)
        descent[places] -= problem.l2 * values
        urges, used = proximal.urges(problem, descent), problem.shared(values != 0) > 0
        shares, gaps = proximal.objective_and_gap(
            _listed(problem, lists), values, residual, descent[places], urges.max(axis=1)
        )
        objectives = problem.shared(shares)
        # Where the gap says nothing, a finished round is final unless an atom outside it pulls.
        if ends.any():
            ends[(urges > 1).sum(axis=1) > (urges[places] > 1).sum(axis=1)] = RUNNING
        outcomes[running] = np.where(gaps <= schedule.tol * objectives, CLOSE, ends)
        kept = np.flatnonzero(outcomes[running] == RUNNING)
        if not len(kept) or steps >= schedule.max_iter:
            return Solution(codes, outcomes, steps)
        urges[places] = np.where(used, np.inf, urges[places])
        if len(kept) < len(running):
            running, residual, objectives, gaps, urges, used = (
                each[kept] for each in (running, residual, objectives, gaps, urges, used)
            )
            problem = problem.take(kept)
        left, size = schedule.max_iter - steps, int(max(pace.size, pace.room * used.sum(1).max()))
        if size > pace.most:
            rest = on_all(problem, codes[running], schedule._replace(max_iter=left))
            codes[running], outcomes[running] = rest.codes, rest.outcomes
            return Solution(codes, outcomes, steps + rest.steps)

        lists = _strongest(urges[::together], size).repeat(together, axis=0)
        listed, values = _listed(problem, lists), codes[running[:, None], lists]
        tol = max(pace.gap * float((gaps / objectives).min()), schedule.tol / 2)
        allowed = int(min(pace.steps, left, max(schedule.max_iter // _FEWEST_ROUNDS, 5)))
        with np.errstate(over="ignore", invalid="ignore"):
            solution, fits = (_solve_each if atoms.is_operator else fused.solve_listed)(
                listed,
                lists[::together],
                values,
                schedule._replace(max_iter=allowed, tol=tol),
                margin,
            )
            after = problem.shared(
                sum(proximal.objective(listed, solution.codes, listed.signals - fits))
            )
        # With a true L the objective cannot have risen. If it has, the round is undone.
        rounding = np.finfo(codes.dtype).eps * problem.dots(problem.signals, problem.signals)
        sound = after <= (1 + 1e-4) * objectives + rounding
        codes[running[:, None], lists] = np.where(sound[:, None], solution.codes, values)
        residual = np.where(sound[:, None], problem.signals - fits, residual)
        final = sound & ((solution.outcomes != CLOSE) | (tol <= schedule.tol))
        ends, steps = np.where(final, solution.outcomes, RUNNING), steps + max(solution.steps, 1)
        pace, margin = pace.after(size), margin if sound.all() else 2 * margin


def _strongest(scores: np.ndarray, size: int) -> np.ndarray:
    """The places of each row's largest scores, in order."""
    first = scores.shape[1] - size
    if len(scores) == 1 and first > 4 * size > 1000 * _SAMPLE:  # a sample rules out most of them
        sample = scores[0, ::_SAMPLE]
        rank = max(len(sample) - 2 * size // _SAMPLE, 0)
        (likely,) = np.nonzero(scores[0] >= np.partition(sample, rank)[rank])
        if size <= len(likely) < first:
            return likely[_strongest(scores[:, likely], size)]
    return np.sort(np.argpartition(scores, min(first, scores.shape[1] - 1))[:, first:])


def _listed(problem: Problem, lists: np.ndarray) -> Problem:
    if problem.penalties.shape[1] == 1:
        return problem
    return replace(problem, penalties=np.take_along_axis(problem.penalties, lists, 1))


def _solve_each(
    problem: Problem, lists: np.ndarray, start: np.ndarray, schedule: Schedule, margin: float
) -> tuple[Solution, np.ndarray]:
    """`fused.solve_listed` for an operator."""
    assert isinstance(problem.atoms, Operator)
    codes, outcomes = np.empty_like(start), np.empty(len(start), np.int8)
    fits, steps = np.empty_like(problem.signals), 0
    for rows, listed in zip(np.arange(len(start)).reshape(len(lists), -1), lists, strict=True):
        atoms = problem.atoms.subset(listed)
        lipschitz = margin * lanczos(atoms, _LANCZOS_STEPS)[0] + problem.l2
        part = replace(problem.take(rows), atoms=atoms, lipschitz=lipschitz or 1.0)
        solution = proximal.solve(part, start[rows], schedule, stride=_STEPS_BETWEEN_GAPS)
        codes[rows], outcomes[rows] = solution[:2]
        fits[rows], steps = part.signals - part.residual(solution.codes), max(steps, solution.steps)
    return Solution(codes, outcomes, steps), fits
