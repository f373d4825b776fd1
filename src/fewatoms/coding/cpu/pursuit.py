"""The steps of orthogonal matching pursuit, on unit atoms.

No residual is formed. Row k of `basis` is the Gram row of the k-th chosen atom, orthogonalised
against the rows before it. Choosing that atom then takes one multiple of the row off the
correlations and one square off the error, and one back substitution at the end gives the code.
"""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.kernels.jit import helper
from fewatoms.kernels.matmul import matmul
from fewatoms.kernels.vector import (
    bits,
    fma,
    lanes,
    largest,
    load,
    lowest_bit,
    maximum,
    splat,
    store,
)

PANEL = 4
"""Vectors that the loops over atoms take at a time. Atoms are padded with zeros to match."""


class Layout(NamedTuple):
    """A dictionary as the kernel reads it."""

    atoms: np.ndarray
    """Scaled to length 1, or zero."""
    scales: np.ndarray
    """What each atom was multiplied by."""
    panels: np.ndarray
    """The transposed atoms, in panels x features x one panel's atoms."""


class Slots(NamedTuple):
    """The state of a few signals, which take turns so that one's latency hides behind another."""

    basis: np.ndarray
    factor: np.ndarray
    """The Cholesky factor of the chosen atoms' Gram matrix, with its diagonal inverted."""
    gains: np.ndarray
    """The signal's component along each orthogonalised atom."""
    code: np.ndarray
    support: np.ndarray
    depth: np.ndarray
    """How many atoms of `support` are in `factor`."""
    best: np.ndarray
    """The atom to add next."""
    energy: np.ndarray
    error: np.ndarray
    live: np.ndarray


# Rounding limits, in units of the dtype's epsilon.
NOISE = 16.0  # a correlation under this share of the signal's length
DEPENDENT = 64.0  # an atom with less of its energy outside the span of the chosen ones
DRIFT = 256.0  # how far the running error may be off, as a share of the signal's energy


@helper
def correlate(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    width = panels.shape[2]
    for panel in range(len(panels)):
        matmul(rows, panels[panel], out[: len(rows), panel * width : (panel + 1) * width])


@helper
def _locate(scores: np.ndarray, row: int, a: Any, b: Any, c: Any, d: Any) -> int:
    """Where a row is largest in size, given the largest size at each place of a panel."""
    step = lanes(scores)
    peak = largest(maximum(maximum(a, b), maximum(c, d)))
    places = bits(a == peak) | bits(b == peak) << step
    places |= (bits(c == peak) | bits(d == peak) << step) << 2 * step
    found = place = lowest_bit(places) & (PANEL * step - 1)
    for j in range(place + PANEL * step, scores.shape[1], PANEL * step):
        found = j if abs(scores[row, np.uintp(j)]) == peak else found
    return found


@helper
def strongest(scores: np.ndarray, row: int) -> int:
    step = lanes(scores)
    a = b = c = d = splat(0, scores)
    for j in range(0, scores.shape[1], PANEL * step):
        a = maximum(abs(load(scores, (row, j))), a)
        b = maximum(abs(load(scores, (row, j + step))), b)
        c = maximum(abs(load(scores, (row, j + 2 * step))), c)
        d = maximum(abs(load(scores, (row, j + 3 * step))), d)
    return _locate(scores, row, a, b, c, d)


@helper
def add_atom(slots: Slots, slot: int, atom: int, correlation: float, length: float) -> bool:
    """Extend the factor by an atom of this squared length, unless the chosen atoms span it."""
    basis, factor, k = slots.basis, slots.factor, slots.depth[slot]
    for i in range(k):
        factor[slot, k, i] = overlap = basis[slot, i, atom]
        length -= overlap * overlap
    if not length > DEPENDENT * np.finfo(basis.dtype).eps:
        return False
    factor[slot, k, k] = inverse = np.float32(1) / np.sqrt(length)
    slots.gains[slot, k] = gain = correlation * inverse
    slots.error[slot] -= np.float64(gain) * gain
    slots.support[slot, k] = atom
    slots.depth[slot] = k + 1
    return True


@helper
def sweep(
    slots: Slots, slot: int, gram: np.ndarray, gram_row: int, correlations: np.ndarray, row: int
) -> int:
    """Take the newest atom out of the correlations, and return the strongest that remains."""
    basis, factor, k = slots.basis, slots.factor, np.uint32(slots.depth[slot] - 1)
    step = lanes(basis)
    inverse, loss = splat(factor[slot, k, k]), splat(-slots.gains[slot, k])
    peak_a = peak_b = peak_c = peak_d = splat(0, basis)
    for j in range(0, correlations.shape[1], PANEL * step):
        ja, jb, jc, jd = j, j + step, j + 2 * step, j + 3 * step
        a, b = load(gram, (gram_row, ja)), load(gram, (gram_row, jb))
        c, d = load(gram, (gram_row, jc)), load(gram, (gram_row, jd))
        for i in range(k):
            overlap = splat(factor[slot, k, i])
            a -= overlap * load(basis, (slot, i, ja))
            b -= overlap * load(basis, (slot, i, jb))
            c -= overlap * load(basis, (slot, i, jc))
            d -= overlap * load(basis, (slot, i, jd))
        a, b, c, d = a * inverse, b * inverse, c * inverse, d * inverse
        store(basis, (slot, k, ja), a)
        store(basis, (slot, k, jb), b)
        store(basis, (slot, k, jc), c)
        store(basis, (slot, k, jd), d)
        a = fma(loss, a, load(correlations, (row, ja)))
        b = fma(loss, b, load(correlations, (row, jb)))
        c = fma(loss, c, load(correlations, (row, jc)))
        d = fma(loss, d, load(correlations, (row, jd)))
        store(correlations, (row, ja), a)
        store(correlations, (row, jb), b)
        store(correlations, (row, jc), c)
        store(correlations, (row, jd), d)
        peak_a, peak_b = maximum(abs(a), peak_a), maximum(abs(b), peak_b)
        peak_c, peak_d = maximum(abs(c), peak_c), maximum(abs(d), peak_d)
    return _locate(correlations, row, peak_a, peak_b, peak_c, peak_d)


@helper
def solve(slots: Slots, slot: int) -> None:
    """Fill in the least-squares code on the chosen atoms."""
    factor, code, depth = slots.factor, slots.code, np.intp(slots.depth[slot])
    for done in range(depth):
        k = np.uintp(depth - 1 - done)
        rest = slots.gains[slot, k]
        for back in range(done):
            later = np.uintp(depth - 1 - back)
            rest -= factor[slot, later, k] * code[slot, later]
        code[slot, k] = rest * factor[slot, k, k]
