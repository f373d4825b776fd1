"""One signal's lasso path, from knot to knot, on a shortlist of the atoms."""

from typing import NamedTuple

import numpy as np

from fewatoms.coding.lasso.products import (
    ZERO,
    Padded,
    clear_row,
    copy_row,
    scratch,
    subtract_rows,
)
from fewatoms.coding.lasso.tableau import (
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
from fewatoms.kernels.no_refcount import helper
from fewatoms.kernels.vector import (
    lanes,
    load,
    splat,
    store,
    total,
)

FRESH, WEIGHTS, MASK, WORK_ROWS = SPARE + 1, SPARE + 2, SPARE + 3, int(SPARE) + 4
"""More rows of `work`: the correlations of the last answer, the weights of the shortlist, and 1 for
each valid entry."""
SOLVED, SHORT_OF_BOUND, UNSOLVED = range(3)


class Stop(NamedTuple):
    """A path ends at the first of these."""

    lam: float
    max_error: float
    """Negative if there is none."""
    n_nonzero: float
    """Infinite if there is none."""


class Settings(NamedTuple):
    l2: float
    mirror: float
    """1 for non-negative codes, and otherwise -1."""
    shortlist: int
    """How many atoms the shortlist starts with."""
    max_steps: int
    every_knot: bool
    capped: bool
    """Whether the tableau may lack the rows for an answer. A path that fills it is given up."""
    noise: float
    """Rounding, as a share of the signal's largest correlation."""
    dependent: float
    """An atom with less of its energy outside the span of the active ones cannot enter."""
    rtol: float
    """How far a correlation may be from its optimal value, as a share of its penalty."""
    atol: float
    """And beyond that, as a share of the largest correlation, once no atom is left to try."""
    margin: float
    """An unused atom must be this far from entering, as a share of the largest correlation."""
    resolution: float
    """A lam or a squared error under this share of its start is beyond the precision."""


class Output(NamedTuple):
    """Codes in compressed rows, each with its lam."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    lams: np.ndarray


class Workspace(NamedTuple):
    """Scratch memory."""

    work: np.ndarray
    tableau: np.ndarray
    listed: np.ndarray
    """The shortlist. An atom's place in it is its column of the tableau."""
    active: np.ndarray
    """The columns of the active atoms."""
    factors: np.ndarray


def allocate(padded: Padded, most_active: int) -> Workspace:
    width, dtype = padded.transposed.shape[1], padded.atoms.dtype
    # One more row and column take an atom that is being tried.
    columns = max(width + most_active + 1, padded.atoms.shape[1])
    rows = scratch(WORK_ROWS + most_active + 1, columns, dtype)
    rows[MASK] = 1
    listed, active = np.empty(width, np.uint32), np.empty(most_active, np.uint32)
    return Workspace(
        rows[:WORK_ROWS], rows[WORK_ROWS:], listed, active, np.empty(most_active, dtype)
    )


@helper
def _fetch_gram_row(padded: Padded, space: Workspace, column: int, size: int, row: int) -> None:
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
    work = space.work
    for i in range(0, atoms.shape[1], step):
        store(work, (SPARE, i), -load(atoms, (atom, i)) * load(work, (MASK, i)))
    if size == len(atoms):
        n_features, width = padded.transposed.shape
        clear_row(tableau, row, width)
        subtract_rows(
            tableau, row, padded.transposed, padded.in_order, work[SPARE], n_features, width
        )
        return
    for j in range(size):
        products = splat(0, atoms)
        for i in range(0, atoms.shape[1], step):
            products -= load(work, (SPARE, i)) * load(atoms, (listed[j], i))
        tableau[row, j] = total(products)


@helper
def _write_code(
    out: Output, row: int, lam: float, space: Workspace, width: int, count: int, noise: float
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
def trace_path(
    padded: Padded,
    space: Workspace,
    size: int,
    energy: float,
    noise: float,
    stop: Stop,
    settings: Settings,
    out: Output,
    out_row: int,
) -> tuple[int, int, int]:
    """Follow the path from BASE, the correlations of the shortlist, and write where it ends.

    Returns the last row written, the outcome, and the atom that was one too many, or -1.
    """
    work, tableau, active, factors = space.work, space.tableau, space.active, space.factors
    span = width = size + -size % lanes(work)
    clear_row(work, SLOPE, width)
    copy_row(work, WEIGHTS, work, LIMITS, width)
    lam, bound, any_excluded, outcome = np.inf, stop.max_error**2, False, UNSOLVED
    count = row = ZERO
    refused = ZERO - 1
    clear_row(tableau, row, width)
    scale = explained = slope_step = 0.0
    # The squared error, with the elastic-net term, is unexplained + curvature * lam^2.
    unexplained, curvature = energy, 0.0
    for _ in range(settings.max_steps):
        knot, column = advance(
            work, tableau, row, scale, explained, slope_step, width, span, settings.mirror, noise
        )
        above, lam = lam, max(min(knot, lam), stop.lam)
        if stop.max_error >= 0:
            a, b, c = code_energy(work, width, count if settings.l2 else 0)
            a, b = curvature - settings.l2 * a, -settings.l2 * b
            c = unexplained - settings.l2 * c - bound
            if bound > 0 and (a * lam + 2 * b) * lam + c <= 0:
                if a > 0:
                    lam = max(min((np.sqrt(max(b * b - a * c, 0.0)) - b) / a, above), lam)
                outcome = SOLVED
                break
            if lam == 0 and c > 100 * settings.noise * energy:
                outcome = SHORT_OF_BOUND
                break
        if lam == stop.lam:
            outcome = SOLVED
            break
        if settings.every_knot and lam < above:
            _write_code(out, out_row, lam, space, width, count, settings.noise)
            out_row += 1

        if column >= width:
            length = reflect_out(work, tableau, column, count, span, padded.in_order, factors)
            scale, explained, slope_step = (
                1.0,
                work[BASE, column] / length,
                -work[SLOPE, column] / length,
            )
            unexplained, curvature = unexplained + explained**2, curvature - slope_step**2
            row = count = count - 1
            move_column(tableau, count + 1, width + count, column)
            move_column(work, SPARE, width + count, column)
            leaving, active[column - width] = active[column - width], active[count]
            work[LIMITS, leaving] = work[WEIGHTS, leaving]
            if any_excluded:  # the span has shrunk, so atoms that lay in it may enter again
                copy_row(work, WEIGHTS, work, LIMITS, width)
                for i in range(count):
                    work[LIMITS, active[i]] = np.inf
                any_excluded = False
            continue

        full = count == len(active)
        if full and settings.capped:
            break
        _fetch_gram_row(padded, space, column, size, count)
        tableau[count, column] += settings.l2
        pivot = outside_span(tableau, column, count, factors)
        work[LIMITS, column] = np.inf
        if full or not pivot > settings.dependent * tableau[count, column]:
            row, scale, explained, slope_step, any_excluded = 0, 1.0, 0.0, 0.0, True
            continue
        if count >= stop.n_nonzero:
            outcome, refused = SOLVED, np.intp(space.listed[column])
            break
        span = append_row(work, tableau, width, count, padded.in_order, factors)
        sign = work[LIMITS, width + count] = 1.0 if work[BASE, column] > 0 else -1.0
        scale = 1 / np.sqrt(pivot)
        explained = work[BASE, column] * scale
        slope_step = (sign * work[WEIGHTS, column] - work[SLOPE, column]) * scale
        unexplained, curvature = unexplained - explained**2, curvature + slope_step**2
        active[count], row = column, count
        count += 1
    _write_code(out, out_row, lam, space, width, count, settings.noise)
    return out_row, outcome, refused
