"""The kernel of LARS and Lasso: follow each signal's path, then check the answer.

The path is followed on a shortlist of atoms, which may be all of them. The check looks at every
atom, with correlations computed afresh, so it finds both rounding that went astray and atoms that
the shortlist lacked.
"""

import numpy as np

from fewatoms.coding.lasso.homotopy import (
    FRESH,
    MASK,
    UNSOLVED,
    WEIGHTS,
    Output,
    Settings,
    Stop,
    Workspace,
    trace_path,
)
from fewatoms.coding.lasso.products import (
    ZERO,
    Padded,
    compute_fit,
    copy_row,
    energy_of,
    subtract_correlations,
    subtract_rows,
)
from fewatoms.coding.lasso.tableau import BASE, SPARE
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.vector import (
    bits,
    lanes,
    largest,
    load,
    lowest_bit,
    maximum,
    splat,
    store,
    total,
    where,
)


@helper
def _is_optimal(
    padded: Padded,
    space: Workspace,
    correlations: np.ndarray,
    signal: int,
    weights: np.ndarray,
    refused: int,
    atol: float,
    margin: float,
    settings: Settings,
    out: Output,
    row: int,
) -> bool:
    """Whether a written code meets the optimality conditions. Leaves its correlations in FRESH."""
    work, lam, width = space.work, out.lams[row], weights.shape[1]
    used = slice(out.indptr[row], out.indptr[row + 1])
    indices, values = out.indices[used], out.values[used]
    copy_row(correlations, signal, work, FRESH, width)
    if len(padded.gram):
        subtract_rows(work, FRESH, padded.gram, indices, values, len(values), width)
    else:
        compute_fit(work, SPARE, padded, indices, values, len(values))
        for j in range(0, padded.atoms.shape[1], lanes(work)):
            store(work, (SPARE, j), load(work, (SPARE, j)) * load(work, (MASK, j)))
        subtract_correlations(work, FRESH, SPARE, padded)
    optimal = True
    for i in range(len(values)):
        atom = indices[i]
        weight = weights[0, atom]
        excess = work[FRESH, atom] - settings.l2 * values[i] - np.sign(values[i]) * lam * weight
        optimal &= abs(excess) <= settings.rtol * lam * max(weight, 1) + atol
        work[FRESH, atom] = 0
    if refused >= 0:  # it is about to enter, and so has no margin
        work[FRESH, refused] = 0
    violations = 0
    for j in range(0, width, lanes(work)):
        fresh, weight = load(work, (FRESH, j)), load(weights, (0, j))
        allowed = (maximum(weight, 1) * settings.rtol + weight) * lam + atol
        if margin:  # among nearly parallel atoms, a tie within rounding may hide another answer
            allowed = maximum(weight * lam - margin, 0)
        violations |= bits(maximum(fresh, fresh * settings.mirror) > allowed)
    return optimal and not violations


@helper
def _extend_shortlist(
    space: Workspace, size: int, wanted: int, weights: np.ndarray, mirror: float
) -> int:
    """Add up to `wanted` atoms, those most correlated in FRESH. Returns the new size."""
    work, step, width = space.work, lanes(space.work), weights.shape[1]
    for i in range(size):
        work[FRESH, space.listed[i]] = 0
    peaks = splat(0, work)
    for j in range(0, width, step):
        fresh = load(work, (FRESH, j))
        correlation_size = maximum(fresh, fresh * mirror) / load(weights, (0, j))
        store(work, (FRESH, j), correlation_size)
        peaks = maximum(correlation_size, peaks)
    low, high = 0.0, np.float64(largest(peaks))
    for _ in range(24):
        middle, counts = (low + high) / 2, splat(0, work)
        for j in range(0, width, step):
            counts += where(load(work, (FRESH, j)) > middle, 1, splat(0, work))
        if total(counts) > wanted:
            low = middle
        else:
            high = middle
            if total(counts) > 0.8 * wanted:
                break
    for j in range(0, width, step):
        chosen = bits(load(work, (FRESH, j)) > high)
        while chosen:
            space.listed[size] = j + lowest_bit(chosen)
            size += 1
            chosen &= chosen - 1
    return size


@kernel
def follow_paths(
    signals: np.ndarray,
    correlations: np.ndarray,
    valid: np.ndarray,
    padded: Padded,
    all_weights: np.ndarray,
    stops: np.ndarray,
    settings: Settings,
    space: Workspace,
    out: Output,
    outcomes: np.ndarray,
) -> int:
    """Write a code for each signal, or for each knot of one signal. Returns how many.

    `valid` is 0 x 0 if there is none. The weights and the stops are each signal's, or for all.
    """
    work, listed, step = space.work, space.listed, lanes(space.work)
    n_atoms, width = len(padded.atoms), padded.transposed.shape[1]
    row = out.indptr[0] = ZERO
    for signal in range(len(signals)):
        weights, own = all_weights[min(signal, len(all_weights) - 1)], min(signal, len(stops) - 1)
        stop = Stop(stops[own, 0], stops[own, 1], stops[own, 2])
        for i in range(valid.shape[1]):
            work[MASK, i] = valid[signal, i]
        energy, peaks = energy_of(signals, signal), splat(0, work)
        for j in range(0, width, step):
            peaks = maximum(abs(load(correlations, (signal, j))), peaks)
        peak = np.float64(largest(peaks))
        noise = settings.noise * peak
        outcomes[signal], out.indptr[row + 1] = UNSOLVED, out.indptr[row]
        if stop.max_error > 0:
            within_precision = stop.max_error**2 >= settings.resolution * energy
        else:
            within_precision = stop.lam >= settings.resolution * peak
        size, wanted = ZERO, settings.shortlist
        if wanted < n_atoms:
            copy_row(correlations, signal, work, FRESH, width)
        while (within_precision or stop.n_nonzero < np.inf) and size < n_atoms:
            before = size
            if 2 * (size + wanted) <= n_atoms:
                size = _extend_shortlist(space, size, wanted, weights, settings.mirror)
            if size > before:
                store(work, (BASE, (size - 1) // step * step), splat(0, work))
                store(work, (WEIGHTS, (size - 1) // step * step), splat(1, work))
                for j in range(size):
                    work[BASE, j] = correlations[signal, listed[j]]
                    work[WEIGHTS, j] = weights[0, listed[j]]
            else:
                size = n_atoms
                for j in range(size):
                    listed[j] = j
                copy_row(correlations, signal, work, BASE, width)
                copy_row(weights, 0, work, WEIGHTS, width)
            row, outcome, refused = trace_path(
                padded, space, size, energy, noise, stop, settings, out, row
            )
            resolved = within_precision or out.lams[row] >= settings.resolution * peak
            if outcome == UNSOLVED or not resolved:
                break
            atol = settings.atol * peak if size == n_atoms else 8 * noise
            margin = settings.margin * peak
            if _is_optimal(
                padded,
                space,
                correlations,
                signal,
                weights,
                refused,
                atol,
                margin,
                settings,
                out,
                row,
            ):
                outcomes[signal] = outcome
                break
            wanted = max(size // 2, 2 * (out.indptr[row + 1] - out.indptr[row]))
        row += 1
    return row
