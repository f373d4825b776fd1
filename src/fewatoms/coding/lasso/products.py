"""Products of one sparse code with the dictionary, which the lasso kernels share."""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding import checks
from fewatoms.coding.dictionary import Dictionary
from fewatoms.kernels.no_refcount import helper
from fewatoms.kernels.pairs import times_i
from fewatoms.kernels.panel import load_panel, panel_lanes, short_loop, store_panel, zero_panel
from fewatoms.kernels.vector import (
    CACHE_LINE,
    aligned_empty,
    aligned_zeros,
    fma,
    lanes,
    load,
    splat,
    store,
    whole_vectors,
)

MOST_ATOMS_WITH_GRAM = 8192
"""Beyond this the Gram matrix would dwarf the atoms, and kernels compute what they need of it."""
ZERO: Any = np.intp(0)
"""A counter that starts from a plain 0 makes Numba compile its helpers twice."""
_BLOCK = 192


class Padded(NamedTuple):
    """The dictionary's real parts, with every row padded by zeros to whole vectors."""

    atoms: np.ndarray
    transposed: np.ndarray
    gram: np.ndarray
    """A row for each atom, or no rows."""
    in_order: np.ndarray
    """0, 1, 2, ..., to take the first rows of anything."""


def padded_without_gram(dictionary: Dictionary) -> Padded:
    atoms = dictionary.in_parts.atoms
    transposed, in_order = pad(atoms.T), np.arange(max(atoms.shape), dtype=np.int32)
    return Padded(pad(atoms), transposed, transposed[:0], in_order)


def padded(dictionary: Dictionary) -> Padded:
    layout, atoms = dictionary.derived(padded_without_gram), dictionary.atoms
    if len(atoms) > MOST_ATOMS_WITH_GRAM:
        return layout
    if dictionary.is_complex:
        return layout._replace(gram=pad(checks.parts(dictionary.correlate(atoms))))
    gram = aligned_zeros((len(atoms), layout.transposed.shape[1]), atoms.dtype)
    # NumPy's own symmetric product spends half of its time in mirroring the triangle.
    for start in range(0, len(atoms), _BLOCK):
        stop = min(start + _BLOCK, len(atoms))
        gram[:stop, start:stop] = panel = atoms[:stop] @ atoms[start:stop].T
        for j in range(0, start, _BLOCK):
            gram[start:stop, j : j + _BLOCK] = panel[j : j + _BLOCK].T
    return layout._replace(gram=gram)


def pad(rows: np.ndarray) -> np.ndarray:
    *stack, length = rows.shape
    result = aligned_zeros((*stack, whole_vectors(length, rows.dtype)), rows.dtype)
    result[..., :length] = rows
    return result


def scratch(rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    """Uninitialised rows that start on cache lines. Those that are never used cost nothing."""
    line = CACHE_LINE // dtype.itemsize
    # An odd number of lines keeps one column of many rows out of one set of the cache.
    return aligned_empty((rows, (-(-columns // line) | 1) * line), dtype)


@helper
def subtract_rows(
    target: np.ndarray,
    target_row: int,
    rows: np.ndarray,
    which: np.ndarray,
    factors: np.ndarray,
    count: int,
    span: int,
) -> None:
    """target[target_row] -= factors[:count] @ rows[which[:count]], on the first `span` columns."""
    start = 0
    while start + panel_lanes(rows) <= span:
        left = load_panel(target, (target_row, start))
        for i in range(count):
            left = fma(load_panel(rows, (which[i], start)), -factors[i], left)
        store_panel(target, (target_row, start), left)
        start += panel_lanes(rows)
    for j in range(start, span, lanes(rows)):
        rest = load(target, (target_row, j))
        for i in range(count):
            rest = fma(load(rows, (which[i], j)), -factors[i], rest)
        store(target, (target_row, j), rest)


@helper
def subtract_complex_rows(
    target: np.ndarray,
    target_row: int,
    rows: np.ndarray,
    which: np.ndarray,
    factors: np.ndarray,
    count: int,
    span: int,
) -> None:
    """The same, where `which` and `factors` hold both parts of numbers, and a row serves both."""
    start = 0
    while start + panel_lanes(rows) <= span:
        reals = imaginaries = zero_panel(rows)
        for i in range(np.uintp(count // 2)):
            short_loop()
            panel = load_panel(rows, (which[i + i] >> 1, start))
            reals = fma(factors[i + i], panel, reals)
            imaginaries = fma(factors[i + i + np.uintp(1)], panel, imaginaries)
        left = load_panel(target, (target_row, start)) - reals - times_i(imaginaries)
        store_panel(target, (target_row, start), left)
        start += panel_lanes(rows)
    for j in range(start, span, lanes(rows)):
        real = imaginary = splat(0, rows)
        for i in range(np.uintp(count // 2)):
            short_loop()
            row = load(rows, (which[i + i] >> 1, j))
            real, imaginary = (
                fma(factors[i + i], row, real),
                fma(factors[i + i + np.uintp(1)], row, imaginary),
            )
        store(target, (target_row, j), load(target, (target_row, j)) - real - times_i(imaginary))


@helper
def copy_row(source: np.ndarray, source_row: int, target: np.ndarray, row: int, span: int) -> None:
    for j in range(0, span, lanes(target)):
        store(target, (row, j), load(source, (source_row, j)))


@helper
def clear_row(target: np.ndarray, row: int, span: int) -> None:
    for j in range(0, span, lanes(target)):
        store(target, (row, j), splat(0, target))


@helper
def energy_of(rows: np.ndarray, row: int) -> float:
    energy = 0.0
    for j in range(rows.shape[1]):
        energy += np.float64(rows[row, j]) ** 2
    return energy


@helper
def compute_fit(
    work: np.ndarray, row: int, padded: Padded, which: np.ndarray, values: np.ndarray, count: int
) -> None:
    """work[row] = the signal that a code describes."""
    length = padded.atoms.shape[1]
    clear_row(work, row, length)
    subtract_rows(work, row, padded.atoms, which, values, count, length)
    for j in range(0, length, lanes(work)):
        store(work, (row, j), -load(work, (row, j)))


@helper
def subtract_correlations(work: np.ndarray, row: int, signal_row: int, padded: Padded) -> None:
    """work[row] -= every atom's correlation with work[signal_row]."""
    n_features, width = padded.transposed.shape
    subtract_rows(
        work, row, padded.transposed, padded.in_order, work[signal_row], n_features, width
    )
