"""The ISTA and FISTA iteration, in operations that NumPy arrays and PyTorch tensors share.

Nothing here writes to its arguments, and `begin` and `step` are differentiable.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, astype, dots, is_tensor, like, namespace
from fewatoms.coding.lasso.outcomes import CLOSE, RUNNING, STALLED
from fewatoms.errors import InputError

_STEPS_BETWEEN_CHECKS = 16  # on a device, where reading a value waits for all queued work


def soft_threshold(values: Any, threshold: Any) -> Array:
    """sign(v) max(|v| - t, 0), the z that minimises 0.5 (z - v)^2 + t |z|, for each entry.

    Takes arrays or tensors. The threshold is a number, or anything that broadcasts to the values.
    """
    if is_tensor(values):
        values = values if values.is_floating_point() else values * 1.0
    else:
        values = np.asarray(values)
        if values.dtype.kind not in "biuf":
            raise InputError(f"values must hold real numbers, not {values.dtype}")
        values = values if values.dtype.kind == "f" else values.astype(np.float64)
    tracked = is_tensor(threshold) and is_tensor(values)
    threshold = threshold.to(values) if tracked else like(threshold, values)
    if not (threshold >= 0).all():
        raise InputError("threshold must be at least 0")
    return _shrink(values, threshold, nonnegative=False)


def _shrink(values: Array, threshold: Array, nonnegative: bool) -> Array:
    if nonnegative:
        return (values - threshold).clip(min=0)
    return values - values.clip(-threshold, threshold)


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise 0.5 |valid (x - zD)|^2 + sum(penalties |z|) + 0.5 l2 |z|^2 for each signal x."""

    signals: Array
    atoms: Array
    penalties: Array
    """lam, or lam times the weights: anything that broadcasts to the codes."""
    lipschitz: Array
    """At least the largest eigenvalue of the Gram matrix, plus l2. The step is its inverse."""
    l2: float = 0.0
    nonnegative: bool = False
    valid: Array | None = None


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
        shape = (*signals.shape[:-1], len(problem.atoms))
        start = xp.zeros(shape, dtype=signals.dtype, device=signals.device)
    elif problem.nonnegative:
        start = start.clip(min=0)
    residual, descent = _slope(problem, start)
    return State(start, residual, descent, start, descent, xp.ones_like(signals[..., :1]))


def step(problem: Problem, state: State, accelerate: bool = False, restart: bool = False) -> State:
    """One step of ISTA, or of FISTA with `accelerate`.

    With `restart`, a signal loses its momentum whenever that carried it uphill.
    """
    moved = state.origin + state.origin_descent / problem.lipschitz
    codes = _shrink(moved, problem.penalties / problem.lipschitz, problem.nonnegative)
    residual, descent = _slope(problem, codes)
    if not accelerate:
        return State(codes, residual, descent, codes, descent, state.momentum)

    change, momentum = codes - state.codes, state.momentum
    if restart:
        uphill = dots(state.origin - codes, change) > 0
        momentum = namespace(codes).where(uphill[..., None], 1, momentum)
    next_momentum = 0.5 + (0.25 + momentum**2) ** 0.5
    extrapolation = (momentum - 1) / next_momentum
    # The gradient is affine in the codes, so it is extrapolated too and needs no second product.
    origin_descent = descent + extrapolation * (descent - state.descent)
    return State(
        codes, residual, descent, codes + extrapolation * change, origin_descent, next_momentum
    )


def objective_and_gap(problem: Problem, state: State) -> tuple[Array, Array]:
    """Each signal's objective, and its duality gap: a bound on how far that can still fall."""
    xp, codes = namespace(state.codes), state.codes
    smooth = 0.5 * (dots(state.residual, state.residual) + problem.l2 * dots(codes, codes))
    penalty = (abs(codes) * problem.penalties).sum(-1)
    # The dual point is the residual, shrunk until no atom's correlation exceeds its penalty.
    correlation_size = state.descent if problem.nonnegative else abs(state.descent)
    beyond = correlation_size > problem.penalties
    shrink = xp.amin(
        xp.where(beyond, problem.penalties / xp.where(beyond, correlation_size, 1), 1), -1
    )
    gap = (1 - shrink) ** 2 * smooth + penalty - shrink * dots(codes, state.descent)
    return smooth + penalty, gap


def solve(
    problem: Problem,
    start: Array | None,
    accelerate: bool,
    restart: bool,
    max_iter: int,
    tol: float,
    record: bool,
) -> tuple[Array, Array, Array | None]:
    """Dense codes, the outcome of each, and with `record` the objective after 0, 1, ... steps.

    A signal stops when its gap is at most tol times its objective, or when a step moves its code
    by no more than rounding does.
    """
    xp, state = namespace(problem.signals), begin(problem, start)
    problem = replace(
        problem, penalties=xp.broadcast_to(like(problem.penalties, state.codes), state.codes.shape)
    )
    codes, latest = xp.zeros_like(state.codes), xp.zeros_like(state.codes[:, 0])
    running = xp.arange(len(codes), device=codes.device)
    outcomes, ends, stalled, history = astype(latest, "int8"), astype(latest, "int8"), False, []
    period = _STEPS_BETWEEN_CHECKS if is_tensor(codes) and not record else 1
    final = state.codes
    for count in range(max_iter + 1):
        objective, gap = objective_and_gap(problem, state)
        if record:
            latest[running] = objective
            history.append(1 * latest)
        final = state.codes if period == 1 else xp.where(ends[:, None] > 0, final, state.codes)
        ends = xp.where((ends == RUNNING) & (gap <= tol * objective), CLOSE, ends)
        ends = xp.where((ends == RUNNING) & stalled, STALLED, ends)
        if count % period == 0 and ends.any():
            codes[running], outcomes[running], kept = final, ends, xp.where(ends == RUNNING)[0]
            running, final, ends = running[kept], final[kept], ends[kept]
            state = State(*(field[kept] for field in state))
            problem = replace(
                problem,
                signals=problem.signals[kept],
                penalties=problem.penalties[kept],
                valid=None if problem.valid is None else problem.valid[kept],
            )
        if count == max_iter or not len(running):
            break
        before, state = state, step(problem, state, accelerate, restart)
        stalled = _is_stalled(problem, before, state.codes)
    codes[running], outcomes[running] = final, ends
    return codes, outcomes, xp.stack(history, 1) if record else None


def _is_stalled(problem: Problem, before: State, codes: Array) -> Array:
    """Whether the step to these codes was within rounding, which grows with the terms summed."""
    move, moved = codes - before.origin, before.origin + before.origin_descent / problem.lipschitz
    rounding = float(namespace(codes).finfo(codes.dtype).eps) ** 2 * dots(moved, moved)
    return dots(move, move) <= rounding * (1 + (before.codes != 0).sum(-1) / 4)


def _slope(problem: Problem, codes: Array) -> tuple[Array, Array]:
    residual = problem.signals - codes @ problem.atoms
    if problem.valid is not None:
        residual = namespace(codes).where(problem.valid, residual, 0)
    descent = residual @ problem.atoms.T
    return residual, descent - problem.l2 * codes if problem.l2 else descent
