"""The kernel of LARS and Lasso: follow each signal's path, then check the answer.

The path is followed on a shortlist of atoms, which may be all of them. The check looks at every
atom, with correlations computed afresh, so it finds both rounding that went astray and atoms that
the shortlist lacked.
"""

from typing import NamedTuple

import numpy as np

from fewatoms.coding.cpu.products import (
    Padded,
    clear_row,
    copy_row,
    energy_of,
    scratch,
    subtract_rows,
)
from fewatoms.coding.cpu.tableau import (
    BASE,
    LIMITS,
    SLOPE,
    SPARE,
    advance,
    append_row,
    code_energy,
    move_column,
    outside_span,
    reflect_out,
)
from fewatoms.kernels.jit import helper, kernel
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
    whole_vectors,
)

FRESH, WEIGHTS, WORK_ROWS = SPARE + 1, SPARE + 2, SPARE + 3
"""More rows of `work`: the correlations of the last answer, and the weights of the shortlist."""
SOLVED, SHORT_OF_BOUND, INEXACT = range(3)


class Settings(NamedTuple):
    lam: float
    max_error: float
    """Negative if there is none."""
    l2: float
    mirror: float
    """1 for non-negative codes, and otherwise -1."""
    shortlist: int
    """How many atoms the shortlist starts with."""
    max_steps: int
    every_knot: bool
    noise: float
    """Rounding, as a share of the signal's largest correlation."""
    dependent: float
    """An atom with less of its energy outside the span of the active ones cannot enter."""
    slack: float
    """How far a correlation may be from its optimal value, as a share of its penalty."""
    resolution: float
    """A lam or a squared error under this share of its start is beyond the precision."""


class Output(NamedTuple):
    """Codes in compressed rows, each with its lam."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    lams: np.ndarray


class Space(NamedTuple):
    """Scratch memory."""

    work: np.ndarray
    tableau: np.ndarray
    listed: np.ndarray
    """The shortlist. An atom's place in it is its column of the tableau."""
    active: np.ndarray
    """The columns of the active atoms."""
    in_order: np.ndarray
    factors: np.ndarray


def allocate(padded: Padded, most_active: int) -> Space:
    (n_features, width), dtype = padded.transposed.shape, padded.atoms.dtype
    columns = max(width + whole_vectors(most_active + 1, dtype), padded.atoms.shape[1])
    rows, longest = (
        scratch(WORK_ROWS + most_active + 1, columns, dtype),
        max(most_active, n_features),
    )
    return Space(
        rows[:WORK_ROWS],
        rows[WORK_ROWS:],
        np.empty(width, np.uint32),
        np.empty(most_active, np.uint32),
        np.arange(longest, dtype=np.int32),
        np.empty(longest, dtype),
    )


@helper
def _fetch_gram_row(padded: Padded, space: Space, column: int, size: int, row: int) -> None:
    """The products of one listed atom with all `size` of them, into a row of the tableau."""
    atoms, gram, tableau, listed = padded.atoms, padded.gram, space.tableau, space.listed
    atom, step = listed[column], lanes(tableau)
    if size == len(gram):
        copy_row(gram, atom, tableau, row, size)
        return
    store(tableau, (row, (size - 1) // step * step), splat(0, tableau))
    if len(gram):
        for j in range(size):
            tableau[row, j] = gram[atom, listed[j]]
        return
    for j in range(size):
        products = splat(0, atoms)
        for i in range(0, atoms.shape[1], step):
            products += load(atoms, (atom, i)) * load(atoms, (listed[j], i))
        tableau[row, j] = total(products)


@helper
def _write_code(
    out: Output, row: int, lam: float, space: Space, width: int, count: int, noise: float
) -> None:
    """Coefficients that only rounding keeps from 0 are left out."""
    work, factors, peak = space.work, space.factors, 0.0
    for i in range(count):
        factors[i] = work[BASE, width + i] + lam * work[SLOPE, width + i]
        peak = max(peak, abs(factors[i]))
    end = out.indptr[row]
    for i in range(count):
        if factors[i] * work[LIMITS, width + i] > noise * peak:
            out.indices[end], out.values[end] = space.listed[space.active[i]], factors[i]
            end += 1
    out.indptr[row + 1], out.lams[row] = end, lam


@helper
def _walk(
    padded: Padded,
    space: Space,
    size: int,
    energy: float,
    noise: float,
    settings: Settings,
    out: Output,
    out_row: int,
) -> tuple[int, bool]:
    """Follow the path from BASE, the correlations of the shortlist, and write where it ends.

    Returns the last row written, and whether the path ended at lam 0 with too large an error.
    """
    work, tableau, active, factors = space.work, space.tableau, space.active, space.factors
    span = width = size + -size % lanes(work)
    clear_row(work, SLOPE, width)
    clear_row(tableau, 0, width)
    copy_row(work, WEIGHTS, work, LIMITS, width)
    lam, count, bound, barred, short = np.inf, 0, settings.max_error**2, False, False
    scale = explained = tilt = 0.0
    # The squared error, with the elastic-net term, is unexplained + curvature * lam^2.
    row, unexplained, curvature = 0, energy, 0.0
    for _ in range(settings.max_steps):
        knot, column = advance(
            work, tableau, row, scale, explained, tilt, width, span, settings.mirror, noise
        )
        above, lam = lam, max(min(knot, lam), settings.lam)
        if settings.max_error >= 0:
            a, b, c = code_energy(work, width, count if settings.l2 else 0)
            a, b = curvature - settings.l2 * a, -settings.l2 * b
            c = unexplained - settings.l2 * c - bound
            if bound > 0 and (a * lam + 2 * b) * lam + c <= 0:
                if a > 0:
                    lam = max(min((np.sqrt(max(b * b - a * c, 0.0)) - b) / a, above), lam)
                break
            short = lam == 0 and c > settings.noise * energy
        if lam == settings.lam:
            break
        if settings.every_knot and lam < above:
            _write_code(out, out_row, lam, space, width, count, settings.noise)
            out_row += 1

        if column >= width:
            length = reflect_out(work, tableau, column, count, span, space.in_order, factors)
            scale, explained, tilt = 1.0, work[BASE, column] / length, -work[SLOPE, column] / length
            unexplained, curvature = unexplained + explained**2, curvature - tilt**2
            row = count = count - 1
            move_column(tableau, count + 1, width + count, column)
            move_column(work, SPARE, width + count, column)
            leaving, active[column - width] = active[column - width], active[count]
            work[LIMITS, leaving] = work[WEIGHTS, leaving]
            if barred:  # the span has shrunk, so atoms that lay in it may enter again
                copy_row(work, WEIGHTS, work, LIMITS, width)
                for i in range(count):
                    work[LIMITS, active[i]] = np.inf
                barred = False
            continue

        _fetch_gram_row(padded, space, column, size, count)
        tableau[count, column] += settings.l2
        pivot = outside_span(tableau, column, count, factors)
        work[LIMITS, column] = np.inf
        if count == len(tableau) - 1 or not pivot > settings.dependent * tableau[count, column]:
            row, scale, explained, tilt, barred = 0, 1.0, 0.0, 0.0, True
            continue
        span = append_row(work, tableau, width, count, space.in_order, factors)
        sign = work[LIMITS, width + count] = 1.0 if work[BASE, column] > 0 else -1.0
        scale = 1 / np.sqrt(pivot)
        explained = work[BASE, column] * scale
        tilt = (sign * work[WEIGHTS, column] - work[SLOPE, column]) * scale
        unexplained, curvature = unexplained - explained**2, curvature + tilt**2
        active[count], row = column, count
        count += 1
    _write_code(out, out_row, lam, space, width, count, settings.noise)
    return out_row, short


@helper
def _is_optimal(
    padded: Padded,
    space: Space,
    correlations: np.ndarray,
    signal: int,
    weights: np.ndarray,
    noise: float,
    settings: Settings,
    out: Output,
    row: int,
) -> bool:
    """Whether a written code meets the optimality conditions. Leaves its correlations in FRESH."""
    work, lam, width = space.work, out.lams[row], weights.shape[1]
    used = slice(out.indptr[row], out.indptr[row + 1])
    indices, values = out.indices[used], out.values[used]
    if len(padded.gram):
        subtract_rows(
            correlations, signal, work, FRESH, padded.gram, indices, values, len(values), width
        )
    else:
        copy_row(correlations, signal, work, FRESH, width)
        length = padded.atoms.shape[1]
        clear_row(work, SPARE, length)
        subtract_rows(work, SPARE, work, SPARE, padded.atoms, indices, values, len(values), length)
        for i in range(len(padded.transposed)):
            space.factors[i] = -work[SPARE, i]
        subtract_rows(
            work,
            FRESH,
            work,
            FRESH,
            padded.transposed,
            space.in_order,
            space.factors,
            len(padded.transposed),
            width,
        )
    optimal = True
    for i in range(len(values)):
        atom = indices[i]
        weight = weights[0, atom]
        excess = work[FRESH, atom] - settings.l2 * values[i] - np.sign(values[i]) * lam * weight
        optimal &= abs(excess) <= settings.slack * lam * max(weight, 1) + noise
        work[FRESH, atom] = 0
    faults = 0
    for j in range(0, width, lanes(work)):
        fresh, weight = load(work, (FRESH, j)), load(weights, (0, j))
        allowed = (maximum(weight, 1) * settings.slack + weight) * lam + noise
        faults |= bits(maximum(fresh, fresh * settings.mirror) > allowed)
    return optimal and not faults


@helper
def _extend_shortlist(
    space: Space, size: int, wanted: int, weights: np.ndarray, mirror: float
) -> int:
    """Add up to `wanted` atoms, those that pull hardest in FRESH. Returns the new size."""
    work, step, width = space.work, lanes(space.work), weights.shape[1]
    for i in range(size):
        work[FRESH, space.listed[i]] = 0
    peaks = splat(0, work)
    for j in range(0, width, step):
        fresh = load(work, (FRESH, j))
        pull = maximum(fresh, fresh * mirror) / load(weights, (0, j))
        store(work, (FRESH, j), pull)
        peaks = maximum(pull, peaks)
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
    padded: Padded,
    weights: np.ndarray,
    settings: Settings,
    space: Space,
    out: Output,
    outcomes: np.ndarray,
) -> int:
    """Write a code for each signal, or for each knot of one signal. Returns how many."""
    work, listed, step = space.work, space.listed, lanes(space.work)
    n_atoms, width = len(padded.atoms), weights.shape[1]
    row = out.indptr[0] = 0
    for signal in range(len(signals)):
        energy, peaks = energy_of(signals, signal), splat(0, work)
        for j in range(0, width, step):
            peaks = maximum(abs(load(correlations, (signal, j))), peaks)
        peak = np.float64(largest(peaks))
        noise = settings.noise * peak
        outcomes[signal], out.indptr[row + 1] = INEXACT, out.indptr[row]
        if settings.max_error > 0:
            within_precision = settings.max_error**2 >= settings.resolution * energy
        else:
            within_precision = settings.lam >= settings.resolution * peak
        size, wanted = 0, settings.shortlist
        if wanted < n_atoms:
            copy_row(correlations, signal, work, FRESH, width)
        while within_precision and size < n_atoms:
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
            row, short = _walk(padded, space, size, energy, noise, settings, out, row)
            if _is_optimal(
                padded, space, correlations, signal, weights, 8 * noise, settings, out, row
            ):
                outcomes[signal] = SHORT_OF_BOUND if short else SOLVED
                break
            wanted = max(size // 2, 2 * (out.indptr[row + 1] - out.indptr[row]))
        row += 1
    return row
