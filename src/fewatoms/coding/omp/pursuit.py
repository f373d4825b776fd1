"""The steps of orthogonal matching pursuit, on unit atoms.

No residual is formed. Row k of `basis` is the Gram row of the k-th chosen atom, orthogonalised
against the rows before it. Choosing that atom then takes one multiple of the row off the
correlations and one square off the error, and one back substitution at the end gives the code.
"""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding.codes import Codes
from fewatoms.kernels.matmul import matmul
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.panel import load_panel, panel_lanes, short_loop, store_panel, zero_panel
from fewatoms.kernels.vector import bits, fma, lanes, largest, load, lowest_bit, maximum, store


class Layout(NamedTuple):
    """A dictionary as the kernel reads it, padded with zero atoms to whole panels."""

    atoms: np.ndarray
    """Scaled to length 1, or zero."""
    scales: np.ndarray
    """What each atom was multiplied by."""
    panels: np.ndarray
    """The transposed atoms, in panels x features x one panel's atoms."""


class Stops(NamedTuple):
    """Where codes end. The arrays have an entry for each signal, or one for all."""

    limits: np.ndarray
    """The most atoms."""
    bounds: np.ndarray
    """A squared error that is enough."""
    exact: float
    """So is this share of a signal's energy, which cannot be told from 0."""
    dependent: float
    """An atom with less of its energy outside the span of the chosen ones is not added."""


class Output(NamedTuple):
    """The arrays of `Codes`, with room for the longest codes."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    reached: np.ndarray

    @classmethod
    def empty(cls, count: int, limit: int, dtype: np.dtype) -> "Output":
        indices, values = np.empty(count * limit, np.int32), np.empty(count * limit, dtype)
        return cls(np.zeros(count + 1, np.int64), indices, values, np.empty(count, bool))

    def codes(self, n_atoms: int) -> Codes:
        indptr, indices, values, reached = self
        if indptr[-1] < len(values):
            indices, values = indices[: indptr[-1]].copy(), values[: indptr[-1]].copy()
        return Codes(indptr, indices, values, n_atoms, reached)


class Slots(NamedTuple):
    """The state of a few signals, which take turns so that one's latency hides behind another."""

    basis: np.ndarray
    """Slots x panels x rows x one panel's atoms, so that a sweep reads it in order."""
    factor: np.ndarray
    """Minus L below its diagonal, and zeros, where L D L^T is the chosen atoms' Gram matrix."""
    inverses: np.ndarray
    """1 / D: one over the squared length of each orthogonalised atom."""
    gains: np.ndarray
    """The signal's coefficient on each orthogonalised atom."""
    code: np.ndarray
    support: np.ndarray
    depth: np.ndarray
    """How many atoms of `support` are in `factor`."""
    best: np.ndarray
    """The atom to add next."""
    energy: np.ndarray
    error: np.ndarray
    live: np.ndarray
    dependent: float


# Rounding limits, in units of the dtype's epsilon.
NOISE = 16.0  # a correlation under this share of the signal's length
DEPENDENT = 64.0  # an atom with less of its energy outside the span of the chosen ones
DRIFT = 256.0  # how far the running error may be off, as a share of the signal's energy


@kernel
def correlate(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    width = panels.shape[2]
    for panel in range(len(panels)):
        matmul(rows, panels[panel], out[: len(rows), panel * width : (panel + 1) * width])


@helper
def own(values: np.ndarray, signal: int) -> Any:
    """A signal's entry, where one may stand for all."""
    return values[np.uintp(min(signal, len(values) - 1))]


@helper
def _locate(scores: np.ndarray, row: int, peaks: Any) -> int:
    """Where a row is largest in size, given the largest size at each place of a panel."""
    peak, step = largest(peaks), panel_lanes(scores)
    found = place = lowest_bit(bits(peaks == peak)) & (step - 1)
    for j in range(place + step, scores.shape[1], step):
        short_loop()
        found = j if abs(scores[np.uintp(row), np.uintp(j)]) >= peak else found
    return found


@helper
def strongest(scores: np.ndarray, row: int) -> int:
    peaks = zero_panel(scores)
    for j in range(0, scores.shape[1], panel_lanes(scores)):
        short_loop()
        peaks = maximum(abs(load_panel(scores, (row, j))), peaks)
    return _locate(scores, row, peaks)


@helper
def add_atom(slots: Slots, slot: int, atom: int, correlation: float, length: float) -> bool:
    """Extend the factor by an atom of this squared length, unless the chosen atoms span it."""
    k = slots.depth[slot]
    panel, place = divmod(np.uint32(atom), np.uint32(panel_lanes(slots.basis)))
    for i in range(k):
        short_loop()
        overlap = slots.basis[slot, panel, i, place]
        slots.factor[slot, k, i] = share = -overlap * slots.inverses[slot, i]
        length += overlap * share
    if not length > slots.dependent:
        return False
    slots.inverses[slot, k] = inverse = np.float32(1) / length
    slots.gains[slot, k] = gain = correlation * inverse
    slots.error[slot] -= np.float64(gain) * correlation
    slots.support[slot, k] = atom
    slots.depth[slot] = k + 1
    return True


@helper
def sweep(
    slots: Slots, slot: int, gram: np.ndarray, gram_row: int, correlations: np.ndarray, row: int
) -> int:
    """Take the newest atom out of the correlations, and return the strongest that remains."""
    basis, factor, k = slots.basis, slots.factor, np.uint32(slots.depth[slot] - 1)
    gain, peaks = slots.gains[slot, k], zero_panel(basis)
    for panel in range(basis.shape[1]):
        short_loop()
        j = panel * panel_lanes(basis)
        overlaps = load_panel(gram, (gram_row, j))
        for i in range(k):
            short_loop()
            overlaps = fma(factor[slot, k, i], load_panel(basis, (slot, panel, i)), overlaps)
        store_panel(basis, (slot, panel, k), overlaps)
        remaining = fma(-gain, overlaps, load_panel(correlations, (row, j)))
        store_panel(correlations, (row, j), remaining)
        peaks = maximum(abs(remaining), peaks)
    return _locate(correlations, row, peaks)


@helper
def solve(slots: Slots, slot: int, gains: np.ndarray) -> None:
    """Fill in the code that has these gains: with the slots' own, the least-squares code."""
    code, depth, step = slots.code, np.intp(slots.depth[slot]), lanes(gains)
    for j in range(0, depth, step):
        short_loop()
        store(code, (slot, j), load(gains, (slot, j)))
    for k in range(depth - 1, 0, -1):
        value = code[slot, np.uintp(k)]
        for j in range(0, k, step):
            short_loop()
            rest = fma(value, load(slots.factor, (slot, k, j)), load(code, (slot, j)))
            store(code, (slot, j), rest)
