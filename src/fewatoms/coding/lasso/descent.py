"""The iteration of `proximal`, fused, for one signal or one set at a time.

A code is sparse after a few steps, so its gradient needs only a few rows of the Gram matrix,
which stay in the first-level cache. A complex number is two columns, and a group is a run of them.
"""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding.lasso.outcomes import CLOSE, RUNNING, STALLED
from fewatoms.coding.lasso.products import (
    ZERO,
    Padded,
    clear_row,
    compute_fit,
    copy_row,
    energy_of,
    subtract_complex_rows,
    subtract_correlations,
    subtract_rows,
)
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.pairs import root, swapped
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import (
    bits,
    fma,
    lanes,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
)

# Rows of `work`: those of a set, and then each signal's own. The codes and the descent of this step
# and the last take turns in two rows each.
PENALTIES, FIT, SQUARES, LENGTHS, SET_ROWS = np.arange(5)
CODES, DESCENT, CORRELATIONS, SIGNAL_ROWS = np.array([0, 2, 4, 5])
_STEPS_BETWEEN_GAPS = 4  # with blocks, for which the gap costs more than the step


class Inputs(NamedTuple):
    """A row for each signal."""

    signals: np.ndarray
    correlations: np.ndarray
    """Padded to whole vectors."""
    penalties: np.ndarray
    """One for each column, or one for all."""
    valid: np.ndarray
    """0 x 0 if there is none."""
    start: np.ndarray
    """Likewise."""


class Settings(NamedTuple):
    n_columns: int
    most_for_gram: int
    """A code with more non-zeros goes through its fit."""
    l2: float
    nonnegative: bool
    accelerate: bool
    restart: bool
    max_iter: int
    tol: float


class Runs(NamedTuple):
    """The blocks of the penalty."""

    together: int
    is_complex: bool
    starts: np.ndarray
    """The column at which each group starts, and where the last ends. Empty without groups."""


@helper
def _moved(
    work: np.ndarray, top: int, now: int, j: int, size: float, extrapolation: float
) -> tuple[Any, Any, Any]:
    """The codes, the step's origin, and where the gradient takes that."""
    codes, descent = load(work, (top + CODES + now, j)), load(work, (top + DESCENT + now, j))
    origin = fma(codes - load(work, (top + CODES + 1 - now, j)), extrapolation, codes)
    descent = fma(descent - load(work, (top + DESCENT + 1 - now, j)), extrapolation, descent)
    return codes, origin, fma(descent, size, origin)


@helper
def _pool(work: np.ndarray, runs: Runs, width: int) -> None:
    """From each column's SQUARES to its block's LENGTHS, none of which is 0."""
    tiny, step = np.finfo(work.dtype).tiny, lanes(work)
    for group in range(len(runs.starts) - 1):
        first, end, sums = runs.starts[group], runs.starts[group + 1], splat(0, work)
        for j in range(first, end, step):
            short_loop()
            sums += load(work, (SQUARES, j), end - j)
        for j in range(first, end, step):  # the next group writes over what goes too far
            short_loop()
            store(work, (LENGTHS, j), splat(total(sums), work))
    for j in range(0, width, step):
        squares = load(work, (LENGTHS if len(runs.starts) else SQUARES, j))
        if runs.is_complex and not len(runs.starts):
            squares += swapped(squares)
        store(work, (LENGTHS, j), root(maximum(squares, tiny)))


@helper
def _measure(work: np.ndarray, runs: Runs, row: int, width: int, lowest: float) -> None:
    """The LENGTHS of the blocks in that row of each signal, without what is under `lowest`."""
    for j in range(0, width, lanes(work)):
        squares = splat(0, work)
        for member in range(runs.together):
            short_loop()
            values = maximum(load(work, (SET_ROWS + member * SIGNAL_ROWS + row, j)), lowest)
            squares = fma(values, values, squares)
        store(work, (SQUARES, j), squares)
    _pool(work, runs, width)


@helper
def _step(
    work: np.ndarray,
    runs: Runs | None,
    now: int,
    width: int,
    count: int,
    size: float,
    extrapolation: float,
    nonnegative: bool,
) -> tuple[bool, bool, bool]:
    """Write the next codes over the last. Did they go uphill, stall, or change their support?"""
    uphill = moves = squares = splat(0, work)
    changed, together, lowest = 0, 1, 0.0 if nonnegative else -np.inf
    if runs is not None:
        together = runs.together
        for member in range(together):
            top = SET_ROWS + member * SIGNAL_ROWS
            for j in range(0, width, lanes(work)):
                _, _, moved = _moved(work, top, now, j, size, extrapolation)
                moved, before = maximum(moved, lowest), load(work, (SQUARES, j))
                store(work, (SQUARES, j), fma(moved, moved, before) if member else moved * moved)
        _pool(work, runs, width)
    for member in range(together):
        top = SET_ROWS + member * SIGNAL_ROWS
        for j in range(0, width, lanes(work)):
            codes, origin, moved = _moved(work, top, now, j, size, extrapolation)
            threshold = load(work, (PENALTIES, j)) * size
            if runs is None:
                floor = load(work, (PENALTIES, j)) * (-np.inf if nonnegative else -size)
                new = moved - minimum(maximum(floor, moved), threshold)
            else:
                length = load(work, (LENGTHS, j))
                new = maximum(moved, lowest) * (maximum(length - threshold, 0) / length)
            store(work, (top + CODES + 1 - now, j), new)
            move = origin - new
            uphill, moves = fma(move, new - codes, uphill), fma(move, move, moves)
            squares = fma(moved, moved, squares)
            changed |= bits((new != 0) ^ (codes != 0))
    stalled = total(moves - squares * (np.finfo(work.dtype).eps ** 2 * (1 + count / 4))) <= 0
    return total(uphill) > 0, stalled, changed != 0


@helper
def _find_support(
    work: np.ndarray, row: int, n_columns: int, is_complex: bool, support: np.ndarray
) -> int:
    count = 0
    for j in range(0, n_columns, lanes(work)):
        codes = load(work, (row, j))
        used = bits(codes != 0) | (bits(swapped(codes) != 0) if is_complex else 0)
        while used and j + lowest_bit(used) < n_columns:  # an overflow puts NaN in the padding
            support[count] = j + lowest_bit(used)
            count += 1
            used &= used - 1
    return count


@helper
def _is_close(
    work: np.ndarray, runs: Runs | None, now: int, width: int, energy: float, settings: Settings
) -> bool:
    """Whether the duality gap is at most tol times the objective."""
    penalty = fit = alignment = splat(0, work)
    shrinks, together, mirror = splat(1, work), 1, 1.0 if settings.nonnegative else -1.0
    if runs is not None:
        together = runs.together
        _measure(work, runs, DESCENT + now, width, 0.0 if settings.nonnegative else -np.inf)
        for j in range(0, width, lanes(work)):
            shrinks = minimum(load(work, (PENALTIES, j)) / load(work, (LENGTHS, j)), shrinks)
        _measure(work, runs, CODES + now, width, -np.inf)
    for member in range(together):
        top = SET_ROWS + member * SIGNAL_ROWS
        for j in range(0, width, lanes(work)):
            codes, descent = (
                load(work, (top + CODES + now, j)),
                load(work, (top + DESCENT + now, j)),
            )
            penalties, alignment = load(work, (PENALTIES, j)), fma(codes, descent, alignment)
            fit = fma(codes, load(work, (top + CORRELATIONS, j)) + descent, fit)
            if runs is None:
                penalty = fma(abs(codes), penalties, penalty)
                pull = maximum(maximum(descent, descent * mirror), penalties)
                shrinks = minimum(penalties / pull, shrinks)
            else:
                penalty = fma(codes * codes / load(work, (LENGTHS, j)), penalties, penalty)
    smooth, shrink = 0.5 * max(energy - total(fit), 0.0), smallest(shrinks)
    gap = (1 - shrink) ** 2 * smooth + total(penalty - alignment * shrink)
    return gap <= settings.tol * (smooth + total(penalty))


@helper
def _begin(work: np.ndarray, inputs: Inputs, signal: int, top: int, settings: Settings) -> None:
    width, last = inputs.correlations.shape[1], inputs.penalties.shape[1] - 1
    for row in range(CORRELATIONS):
        clear_row(work, top + row, width)
    copy_row(inputs.correlations, signal, work, top + CORRELATIONS, width)
    for j in range(0, width, lanes(work)):
        if last:
            penalties = load(inputs.penalties, (signal, j), last + 1 - j)
        else:
            penalties = splat(inputs.penalties[signal, 0], work)
        store(work, (PENALTIES, j), penalties)
        if len(inputs.start):
            start = load(inputs.start, (signal, j), settings.n_columns - j)
            store(work, (top + CODES, j), maximum(start, 0) if settings.nonnegative else start)


@kernel
def descend(
    inputs: Inputs,
    padded: Padded,
    grams: np.ndarray,
    lipschitzes: np.ndarray,
    settings: Settings,
    runs: Runs | None,
    work: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: tuple[np.ndarray, np.ndarray],
) -> int:
    """Write the dense codes and the outcomes, and return the most steps that any took.

    There is a Gram matrix and an L for each set, or one for all. `lists` is room for the support
    of each signal in a set, for their counts, and for one code.
    """
    (supports, counts, code), (codes, outcomes) = lists, out
    together, is_complex, most_steps, width = 1, False, 0, inputs.correlations.shape[1]
    if runs is not None:
        together, is_complex = runs.together, runs.is_complex
    for first in range(0, len(codes), together):
        which = min(first // together, len(grams) - 1)
        gram, size, energy = grams[which], 1 / lipschitzes[which], 0.0
        for member in range(together):
            energy += energy_of(inputs.signals, first + member)
            _begin(work, inputs, first + member, SET_ROWS + member * SIGNAL_ROWS, settings)
        now = count = ZERO
        momentum, extrapolation, changed, stalled = 1.0, 0.0, True, False
        for steps in range(settings.max_iter + 1):
            for member in range(together):
                top, support = SET_ROWS + member * SIGNAL_ROWS, supports[member]
                own, descent = top + CODES + now, top + DESCENT + now
                if changed:
                    counts[member] = _find_support(
                        work, own, settings.n_columns, is_complex, support
                    )
                count = counts[member]
                for i in range(count):
                    short_loop()
                    code[i] = work[np.uintp(own), np.uint32(support[i])]
                copy_row(work, top + CORRELATIONS, work, descent, width)
                if count > settings.most_for_gram:
                    compute_fit(work, FIT, padded, support, code, count)
                    for i in range(inputs.valid.shape[1]):
                        work[FIT, i] *= inputs.valid[first + member, i]
                    subtract_correlations(work, descent, FIT, padded)
                elif runs is not None and is_complex:
                    subtract_complex_rows(work, descent, gram, support, code, count, width)
                else:
                    subtract_rows(work, descent, gram, support, code, count, width)
                for j in range(0, width if settings.l2 else 0, lanes(work)):
                    lowered = fma(-settings.l2, load(work, (own, j)), load(work, (descent, j)))
                    store(work, (descent, j), lowered)
            ended = stalled or steps == settings.max_iter
            due = runs is None or ended or steps % _STEPS_BETWEEN_GAPS == 0
            close = due and _is_close(work, runs, now, width, energy, settings)
            if close or ended:
                break
            uphill, stalled, changed = _step(
                work, runs, now, width, count, size, extrapolation, settings.nonnegative
            )
            now = 1 - now
            if settings.accelerate:
                momentum = 1.0 if settings.restart and uphill else momentum
                next_momentum = 0.5 + np.sqrt(0.25 + momentum**2)
                extrapolation, momentum = (momentum - 1) / next_momentum, next_momentum
        most_steps = max(most_steps, steps)
        for member in range(together):
            outcomes[first + member] = CLOSE if close else STALLED if stalled else RUNNING
            for j in range(0, settings.n_columns, lanes(work)):
                values = load(work, (SET_ROWS + member * SIGNAL_ROWS + CODES + now, j))
                store(codes, (first + member, j), values, settings.n_columns - j)
    return most_steps
