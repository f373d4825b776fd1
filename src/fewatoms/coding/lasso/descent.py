"""The iteration of `proximal`, fused, for one signal at a time.

A code is sparse after a few steps, so its gradient needs only a few rows of the Gram matrix,
which stay in the first-level cache.
"""

import numpy as np

from fewatoms.coding.lasso.outcomes import CLOSE, RUNNING, STALLED
from fewatoms.coding.lasso.products import (
    ZERO,
    Padded,
    clear_row,
    compute_fit,
    copy_row,
    energy_of,
    subtract_correlations,
    subtract_rows,
)
from fewatoms.kernels.jit import helper, kernel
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

# Rows of `work`. The codes and the descent of this step and the last take turns in two rows each.
CODES, DESCENT, PENALTIES, CORRELATIONS, FIT, WORK_ROWS = np.array([0, 2, 4, 5, 6, 7])


@helper
def _step(
    work: np.ndarray,
    now: int,
    width: int,
    count: int,
    size: float,
    extrapolation: float,
    nonnegative: bool,
) -> tuple[bool, bool, bool]:
    """Write the next codes over the last. Did they go uphill, stall, or change their support?"""
    uphill = moves = squares = splat(0, work)
    changed, floor = 0, -np.inf if nonnegative else -size
    for j in range(0, width, lanes(work)):
        codes, descent = load(work, (CODES + now, j)), load(work, (DESCENT + now, j))
        origin = fma(codes - load(work, (CODES + 1 - now, j)), extrapolation, codes)
        descent = fma(descent - load(work, (DESCENT + 1 - now, j)), extrapolation, descent)
        moved, penalties = fma(descent, size, origin), load(work, (PENALTIES, j))
        new = moved - minimum(maximum(penalties * floor, moved), penalties * size)
        store(work, (CODES + 1 - now, j), new)
        move = origin - new
        uphill, moves = fma(move, new - codes, uphill), fma(move, move, moves)
        squares = fma(moved, moved, squares)
        changed |= bits((new != 0) ^ (codes != 0))
    stalled = total(moves - squares * (np.finfo(work.dtype).eps ** 2 * (1 + count / 4))) <= 0
    return total(uphill) > 0, stalled, changed != 0


@helper
def _find_support(work: np.ndarray, row: int, n_atoms: int, support: np.ndarray) -> int:
    count = 0
    for j in range(0, n_atoms, lanes(work)):
        used = bits(load(work, (row, j)) != 0)
        while used and j + lowest_bit(used) < n_atoms:  # an overflow puts NaN in the padding
            support[count] = j + lowest_bit(used)
            count += 1
            used &= used - 1
    return count


@helper
def _is_close(
    work: np.ndarray, now: int, width: int, energy: float, mirror: float, tol: float
) -> bool:
    """Whether the duality gap is at most tol times the objective."""
    penalty = fit = alignment = splat(0, work)
    shrinks = splat(1, work)
    for j in range(0, width, lanes(work)):
        codes, descent = load(work, (CODES + now, j)), load(work, (DESCENT + now, j))
        penalties = load(work, (PENALTIES, j))
        penalty, alignment = fma(abs(codes), penalties, penalty), fma(codes, descent, alignment)
        fit = fma(codes, load(work, (CORRELATIONS, j)) + descent, fit)
        correlation_size = maximum(maximum(descent, descent * mirror), penalties)
        shrinks = minimum(penalties / correlation_size, shrinks)
    smooth, shrink = 0.5 * max(energy - total(fit), 0.0), smallest(shrinks)
    gap = (1 - shrink) ** 2 * smooth + total(penalty - alignment * shrink)
    return gap <= tol * (smooth + total(penalty))


@kernel
def descend(
    signals: np.ndarray,
    correlations: np.ndarray,
    valid: np.ndarray,
    start: np.ndarray,
    padded: Padded,
    lams: np.ndarray,
    weights: np.ndarray,
    settings: tuple[float, float, float, int],
    switches: tuple[bool, bool, bool],
    work: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """`valid` and `start` are 0 x 0 if there are none. `out` is the codes, and outcomes."""
    (lipschitz, l2, tol, max_iter), (nonnegative, accelerate, restart) = settings, switches
    indptr, indices, values, outcomes = out
    (n_features, width), n_atoms, gram = padded.transposed.shape, len(weights), padded.gram
    indptr[0] = 0
    for signal in range(len(signals)):
        energy = energy_of(signals, signal)
        support, code = indices[indptr[signal] :], values[indptr[signal] :]
        for row in range(CORRELATIONS):
            clear_row(work, row, width)
        copy_row(correlations, signal, work, CORRELATIONS, width)
        for j in range(n_atoms):
            work[PENALTIES, j] = min(lams[signal] * weights[j], 1e30)
        if len(start):
            for j in range(n_atoms):
                work[CODES, j] = max(start[signal, j], 0) if nonnegative else start[signal, j]
        now = count = ZERO
        momentum, extrapolation, changed, stalled = 1.0, 0.0, True, False
        for steps in range(max_iter + 1):
            if changed:
                count = _find_support(work, CODES + now, n_atoms, support)
            for i in range(count):
                code[i] = work[CODES + now, np.uint32(support[i])]
            descent = DESCENT + now
            copy_row(correlations, signal, work, descent, width)
            if len(gram) and count * width <= n_features * (width + count):
                subtract_rows(work, descent, gram, support, code, count, width)
            else:
                compute_fit(work, FIT, padded, support, code, count)
                for i in range(valid.shape[1]):
                    work[FIT, i] *= valid[signal, i]
                subtract_correlations(work, descent, FIT, padded)
            if l2:
                for i in range(count):
                    work[descent, support[i]] -= l2 * code[i]
            close = _is_close(work, now, width, energy, 1.0 if nonnegative else -1.0, tol)
            if close or stalled or steps == max_iter:
                outcomes[signal] = CLOSE if close else STALLED if stalled else RUNNING
                break
            uphill, stalled, changed = _step(
                work, now, width, count, 1 / lipschitz, extrapolation, nonnegative
            )
            now = 1 - now
            if accelerate:
                momentum = 1.0 if restart and uphill else momentum
                next_momentum = 0.5 + np.sqrt(0.25 + momentum**2)
                extrapolation, momentum = (momentum - 1) / next_momentum, next_momentum
        indptr[signal + 1] = indptr[signal] + count
