"""The lasso homotopy of one signal, as updates of a tableau.

Between two knots of the path everything is affine in lam. With `width` columns for the atoms and
one more for each active atom, [correlations | coefficients] = base + lam * slope.

The tableau has one row for each vector q of an orthonormal basis of the active atoms:
[q's correlation with every atom | minus q's coefficients on the active atoms]. Adding an atom
appends a row, dropping one reflects a row out, and either changes `base` and `slope` by a multiple
of that row. No triangular system is ever solved.
"""

import numpy as np

from fewatoms.coding.lasso.products import clear_row, subtract_rows
from fewatoms.kernels.no_refcount import helper
from fewatoms.kernels.vector import (
    fma,
    iota,
    lanes,
    largest,
    load,
    maximum,
    smallest,
    splat,
    store,
    where,
)

# Rows of `work`. LIMITS holds the weight of each atom that may enter and infinity for the others,
# and then the sign of each active atom.
BASE, SLOPE, LIMITS, SPARE = np.arange(4)  # Numba would compile helpers anew for each plain int
_TINY = 1e-30


@helper
def advance(
    work: np.ndarray,
    tableau: np.ndarray,
    row: int,
    scale: float,
    explained: float,
    slope_step: float,
    width: int,
    span: int,
    mirror: float,
    noise: float,
) -> tuple[float, np.intp]:
    """Scale a row and apply it to base and slope. Returns the next knot's lam and column.

    `mirror` is -1 if negative correlations count as well, and otherwise 1.
    """
    best, index = splat(0, work), iota(work)
    columns = index
    for j in range(0, span, lanes(work)):
        q = load(tableau, (row, j)) * scale
        base = fma(q, -explained, load(work, (BASE, j)))
        slope = fma(q, slope_step, load(work, (SLOPE, j)))
        store(tableau, (row, j), q)
        store(work, (BASE, j), base)
        store(work, (SLOPE, j), slope)
        limit = load(work, (LIMITS, j))
        if j < width:  # an atom enters where |correlation| = lam * weight
            reach = maximum(base, base * mirror) - noise
            rate = limit - where(base < 0, -slope, slope)
        else:  # and leaves where its coefficient is 0
            reach, rate = -limit * base, limit * slope
        knots = reach / maximum(rate, _TINY)
        columns, best = where(knots > best, index, columns), maximum(knots, best)
        index += lanes(work)
    knot = largest(best)
    return np.float64(knot), np.intp(smallest(where(best == knot, columns, span)))


@helper
def outside_span(tableau: np.ndarray, column: int, count: int, factors: np.ndarray) -> float:
    """Row `count` holds an atom's Gram row. How much of its energy do the active atoms miss?"""
    energy = tableau[count, column]
    for i in range(count):
        factors[i] = overlap = tableau[i, column]
        energy -= overlap * overlap
    return np.float64(energy)


@helper
def append_row(
    work: np.ndarray,
    tableau: np.ndarray,
    width: int,
    count: int,
    in_order: np.ndarray,
    factors: np.ndarray,
) -> int:
    """Orthogonalise row `count`, after `outside_span`. Returns how many columns are now in use."""
    step, zeros = lanes(work), splat(0, work)
    span = width + count - count % step + step
    if count % step == 0:
        for i in range(count):
            store(tableau, (i, span - step), zeros)
        for i in range(SPARE):
            store(work, (i, span - step), zeros)
    for j in range(width, span, step):
        store(tableau, (count, j), where(iota(work) == width + count - j, -1, zeros))
    subtract_rows(tableau, count, tableau, in_order, factors, count, span)
    return span


@helper
def reflect_out(
    work: np.ndarray,
    tableau: np.ndarray,
    column: int,
    count: int,
    span: int,
    in_order: np.ndarray,
    factors: np.ndarray,
) -> float:
    """Turn the basis so that only its last row uses that column. Returns the entry there."""
    last, squares = count - 1, 0.0
    for i in range(count):
        squares += np.float64(tableau[i, column]) ** 2
    length = np.sqrt(squares)
    for i in range(count):
        factors[i] = -tableau[i, column] / length
    clear_row(work, SPARE, span)
    subtract_rows(work, SPARE, tableau, in_order, factors, count, span)
    side, gain = -1.0 if factors[last] > 0 else 1.0, 1 / (1 + abs(factors[last]))
    for j in range(0, span, lanes(work)):
        leaving = load(work, (SPARE, j))
        store(work, (SPARE, j), fma(load(tableau, (last, j)), side, leaving) * gain)
        store(tableau, (last, j), leaving)
    for i in range(last):
        factor = factors[i]
        for j in range(0, span, lanes(work)):
            store(tableau, (i, j), fma(load(work, (SPARE, j)), factor, load(tableau, (i, j))))
    return length


@helper
def move_column(rows: np.ndarray, count: int, source: int, target: int) -> None:
    for i in range(count):
        rows[i, target] = rows[i, source]
        rows[i, source] = 0


@helper
def code_energy(work: np.ndarray, width: int, count: int) -> tuple[float, float, float]:
    """a, b and c of |z|^2 = a lam^2 + 2 b lam + c."""
    a = b = c = 0.0
    for j in range(width, width + count):
        base, slope = np.float64(work[BASE, j]), np.float64(work[SLOPE, j])
        a, b, c = a + slope * slope, b + base * slope, c + base * base
    return a, b, c
