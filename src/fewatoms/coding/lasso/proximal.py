"""The ISTA and FISTA iteration, in operations that NumPy arrays and PyTorch tensors share.

Nothing here writes to its arguments, and `begin` and `step` are differentiable.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.coding.checks import is_complex, squared
from fewatoms.coding.dictionary import Matrix
from fewatoms.coding.lasso.blocks import Blocks
from fewatoms.coding.lasso.outcomes import CLOSE, RUNNING, STALLED
from fewatoms.errors import InputError

_STEPS_BETWEEN_CHECKS = 16  # on a device, where reading a value waits for all queued work
_MOST_TERMS = 1024  # that a product's rounding is taken to grow with


def soft_threshold(values: Any, threshold: Any) -> Array:
    """sign(v) max(|v| - t, 0), the z that minimises 0.5 |z - v|^2 + t |z|, for each entry.

    Takes arrays or tensors. A complex value keeps its phase. The threshold is a number, or
    anything that broadcasts to the values.
    """
    if is_tensor(values):
        values = values if values.is_floating_point() else values * 1.0
    else:
        values = np.asarray(values)
        if values.dtype.kind not in "biufc":
            raise InputError(f"values must hold numbers, not {values.dtype}")
        values = values if values.dtype.kind in "fc" else values.astype(np.float64)
    tracked = is_tensor(threshold) and is_tensor(values)
    threshold = threshold.to(values.real) if tracked else like(threshold, values.real)
    if not (threshold >= 0).all():
        raise InputError("threshold must be at least 0")
    return _shrink(values, threshold, False, Blocks() if is_complex(values) else None)


def _shrink(values: Array, threshold: Array, nonnegative: bool, blocks: Blocks | None) -> Array:
    """The proximal step: each entry, or each block, is shortened by its threshold."""
    if blocks is not None:
        values = values.clip(min=0) if nonnegative else values
        lengths = blocks.lengths(values)
        return values * ((lengths - threshold).clip(min=0) / _divisor(lengths))
    if nonnegative:
        return (values - threshold).clip(min=0)
    return values - values.clip(-threshold, threshold)


def _divisor(lengths: Array) -> Array:
    return lengths.clip(min=namespace(lengths).finfo(lengths.dtype).tiny)


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise 0.5 |valid (x - zD)|^2 + sum(penalties |z|) + 0.5 l2 |z|^2 for each signal x.

    With `blocks`, |z| is the length of a block, and signals that are together make one problem.
    """

    signals: Array
    atoms: Matrix
    penalties: Array
    """lam, or lam times the weights. `solve` needs a row for each signal, of 1 or n_atoms."""
    lipschitz: Array
    """At least the largest eigenvalue of the Gram matrix, plus l2. The step is its inverse."""
    l2: float = 0.0
    nonnegative: bool = False
    valid: Array | None = None
    blocks: Blocks | None = None
    """Complex problems always have them."""

    @property
    def together(self) -> int:
        return 1 if self.blocks is None else self.blocks.together

    def take(self, rows: Array) -> "Problem":
        valid = None if self.valid is None else self.valid[rows]
        return replace(
            self, signals=self.signals[rows], penalties=self.penalties[rows], valid=valid
        )

    def shared(self, values: Array) -> Array:
        """Each signal's value, summed over its set."""
        return values if self.blocks is None else self.blocks.shared(values)

    def dots(self, a: Array, b: Array) -> Array:
        return self.shared(_dots(a, b))

    def residual(self, codes: Array) -> Array:
        residual = self.signals - self.atoms.synthesise(codes)
        return residual if self.valid is None else namespace(codes).where(self.valid, residual, 0)

    def pulls(self, descent: Array) -> Array:
        """What each coefficient's penalty must outweigh for it to stay at 0."""
        if self.blocks is None:
            return descent if self.nonnegative else abs(descent)
        return self.blocks.lengths(descent.clip(min=0) if self.nonnegative else descent)


class Schedule(NamedTuple):
    accelerate: bool
    restart: bool
    max_iter: int
    tol: float


class Solution(NamedTuple):
    codes: Array
    """Dense."""
    outcomes: Array
    steps: int
    """The most that any signal took."""
    history: Array | None = None
    """Each signal's share of the objective after 0, 1, ... steps."""


class State(NamedTuple):
    """Where the iteration stands. Every field has one row for each signal."""

    codes: Array
    residual: Array
    descent: Array
    """Minus the gradient of the objective's smooth part."""
    origin: Array
    """Where the next step starts: the codes for ISTA, and a little beyond them for FISTA."""
    origin_descent: Array
    momentum: Array


def begin(problem: Problem, start: Array | None = None) -> State:
    """The state at the codes `start`, or at zero."""
    xp, signals = namespace(problem.signals), problem.signals
    if start is None:
        shape = (*signals.shape[:-1], problem.atoms.n_atoms)
        start = xp.zeros(shape, dtype=signals.dtype, device=signals.device)
    elif problem.nonnegative:
        start = start.clip(min=0)
    residual, descent = _slope(problem, start)
    return State(start, residual, descent, start, descent, xp.ones_like(signals[..., :1].real))


def step(problem: Problem, state: State, accelerate: bool = False, restart: bool = False) -> State:
    """One step of ISTA, or of FISTA with `accelerate`.

    With `restart`, a signal loses its momentum whenever that carried it uphill.
    """
    moved = state.origin + state.origin_descent / problem.lipschitz
    codes = _shrink(
        moved, problem.penalties / problem.lipschitz, problem.nonnegative, problem.blocks
    )
    residual, descent = _slope(problem, codes)
    if not accelerate:
        return State(codes, residual, descent, codes, descent, state.momentum)

    change, momentum = codes - state.codes, state.momentum
    if restart:
        uphill = problem.dots(state.origin - codes, change) > 0
        momentum = namespace(codes).where(uphill[..., None], 1, momentum)
    next_momentum = 0.5 + (0.25 + momentum**2) ** 0.5
    extrapolation = (momentum - 1) / next_momentum
    # The gradient is affine in the codes, so it is extrapolated too and needs no second product.
    origin_descent = descent + extrapolation * (descent - state.descent)
    return State(
        codes, residual, descent, codes + extrapolation * change, origin_descent, next_momentum
    )


def objective(problem: Problem, codes: Array, residual: Array) -> tuple[Array, Array]:
    """Each signal's share of the objective: its smooth part, and its penalty."""
    smooth = 0.5 * _dots(residual, residual)
    if problem.l2:
        smooth = smooth + 0.5 * problem.l2 * _dots(codes, codes)
    if problem.blocks is None:
        sizes = abs(codes)
    else:  # a block's length is shared among its entries by their squares
        sizes = squared(codes) / _divisor(problem.blocks.lengths(codes))
    return smooth, (sizes * problem.penalties).sum(-1)


def objective_and_gap(
    problem: Problem, codes: Array, residual: Array, descent: Array, overshoot: Array
) -> tuple[Array, Array]:
    """Each signal's share of the objective, and its set's duality gap: how far that can still fall.

    The dual point is the residual, divided by `overshoot` so that no pull exceeds its penalty.
    """
    (smooth, penalty), shrink = objective(problem, codes, residual), 1 / overshoot.clip(min=1)
    gap = (1 - shrink) ** 2 * smooth + penalty - shrink * _dots(codes, descent)
    return smooth + penalty, problem.shared(gap)


def urges(problem: Problem, descent: Array) -> Array:
    """Each pull over its penalty. At a minimum, none is above 1."""
    with np.errstate(over="ignore"):
        return problem.pulls(descent) / _divisor(problem.penalties)


def solve(
    problem: Problem, start: Array | None, schedule: Schedule, record: bool = False, stride: int = 1
) -> Solution:
    """Iterate until each signal has stopped.

    A signal stops when its gap is at most tol times its objective, or when a step moves its code
    by no more than rounding does. Both are tested every `stride` steps.
    """
    xp, state = namespace(problem.signals), begin(problem, start)
    codes, latest = xp.zeros_like(state.codes), xp.zeros_like(state.momentum[:, 0])
    running = xp.arange(len(codes), device=codes.device)
    outcomes, ends, stalled, history = astype(latest, "int8"), astype(latest, "int8"), False, []
    period = _STEPS_BETWEEN_CHECKS if is_tensor(codes) and not record else 1
    final = state.codes
    count = 0
    while True:
        overshoot = xp.amax(urges(problem, state.descent), -1)
        share, gap = objective_and_gap(problem, *state[:3], overshoot)
        if record:
            latest[running] = share
            history.append(1 * latest)
        final = state.codes if period == 1 else xp.where(ends[:, None] > 0, final, state.codes)
        close = gap <= schedule.tol * problem.shared(share)
        ends = xp.where((ends == RUNNING) & close, CLOSE, ends)
        ends = xp.where((ends == RUNNING) & stalled, STALLED, ends)
        if count % period == 0 and ends.any():
            codes[running], outcomes[running], kept = final, ends, xp.where(ends == RUNNING)[0]
            running, final, ends = running[kept], final[kept], ends[kept]
            state, problem = State(*(field[kept] for field in state)), problem.take(kept)
        if count == schedule.max_iter or not len(running):
            break
        for _ in range(min(stride, schedule.max_iter - count)):
            before, state = state, step(problem, state, schedule.accelerate, schedule.restart)
            count += 1
        stalled = _is_stalled(problem, before, state.codes)
    codes[running], outcomes[running] = final, ends
    return Solution(codes, outcomes, count, xp.stack(history, 1) if record else None)


def _is_stalled(problem: Problem, before: State, codes: Array) -> Array:
    """Whether the step to these codes was within rounding, which grows with the terms summed."""
    move, moved = codes - before.origin, before.origin + before.origin_descent / problem.lipschitz
    terms = (before.codes != 0).sum(-1).clip(max=_MOST_TERMS)
    rounding = float(namespace(codes).finfo(codes.dtype).eps) ** 2 * _dots(moved, moved)
    return problem.dots(move, move) <= problem.shared(rounding * (1 + terms / 4))


def _slope(problem: Problem, codes: Array) -> tuple[Array, Array]:
    residual = problem.residual(codes)
    descent = problem.atoms.correlate(residual)
    return residual, descent - problem.l2 * codes if problem.l2 else descent


def _dots(a: Array, b: Array) -> Array:
    return namespace(a).linalg.vecdot(a, b).real
