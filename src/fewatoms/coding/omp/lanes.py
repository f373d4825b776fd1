"""The least-squares fits of a group of signals, one in each lane of a vector.

All take their k-th atom at once. One that has stopped goes on with coefficients of 0. A set of
lanes is an integer with a bit for each.
"""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding.omp.pursuit import DRIFT, NOISE, Stops, own
from fewatoms.kernels.groups import GROUP, converted, folded_sum, load_group, row_sums
from fewatoms.kernels.no_refcount import helper
from fewatoms.kernels.panel import (
    load_panel,
    panel_lanes,
    short_loop,
    store_panel,
    zero_panel,
)
from fewatoms.kernels.vector import (
    BYTES,
    CACHE_LINE,
    aligned_empty,
    aligned_zeros,
    bits,
    fma,
    lowest_bit,
    minimum,
    prefetch,
    sqrt,
    store,
    total,
    where,
)


class Fits(NamedTuple):
    signals: np.ndarray
    """A row for each lane, padded with zeros to whole panels."""
    products: np.ndarray
    """A vector for each lane, which sums to an inner product."""
    squares: np.ndarray
    """The same in float64."""
    bounds: np.ndarray
    # In the rest, the lane is the last axis.
    support: np.ndarray
    code: np.ndarray
    factor: np.ndarray
    """The inverse of L below its diagonal, row after row, where L D L^T is the chosen atoms' Gram
    matrix. With L itself, each entry of a solution would wait for the last."""
    inverses: np.ndarray
    """1 / D: one over the squared length of each orthogonalised atom."""
    gains: np.ndarray
    """The signal's coefficient on each orthogonalised atom."""
    overlaps: np.ndarray
    """Of the next atom with each chosen one."""
    shares: np.ndarray
    """What is added to it of each orthogonalised atom."""
    figures: np.ndarray


# The rows of `figures`. The error and the bound are squares, for the scaled signal.
SCALE = 0  # what brings the signal to length 1
ERROR = 1
BOUND = 2
END = 3  # the most atoms, until it stops; from then on, how many it has


def new_fits(limit: int, length: int, dtype: np.dtype) -> Fits:
    code, inverses, gains, overlaps, shares = aligned_zeros((5, limit, GROUP), dtype)
    return Fits(
        signals=aligned_zeros((GROUP, length), dtype),
        products=aligned_zeros((GROUP, BYTES // dtype.itemsize), dtype),
        squares=aligned_zeros((GROUP, BYTES // 8), np.float64),
        bounds=np.zeros(GROUP),
        support=np.zeros((limit, GROUP), np.int16),
        code=code,
        factor=aligned_empty((limit * (limit - 1) // 2, GROUP), dtype),
        inverses=inverses,
        gains=gains,
        overlaps=overlaps,
        shares=shares,
        figures=aligned_zeros((4, GROUP), dtype),
    )


@helper
def begin(fits: Fits, signals: np.ndarray, first: int, count: int, stops: Stops) -> int:
    """Start on so many signals. Returns the lanes that are within their bounds already."""
    figures, most = fits.figures, np.finfo(signals.dtype).max / 2**16
    store(figures, (END, 0), load_group(figures, (END, 0)) * 0)
    for lane in range(np.uintp(count)):
        short_loop()
        signal = first + np.intp(lane)
        squares = converted(zero_panel(signals), fits.squares)
        for j in range(0, signals.shape[1], panel_lanes(signals)):
            short_loop()
            part = load_panel(signals, (signal, j), signals.shape[1] - j)
            store_panel(fits.signals, (lane, j), part)
            for line in range(0, panel_lanes(signals), CACHE_LINE // signals.itemsize):
                prefetch(signals, (signal + GROUP, j + line))
            squares = fma(converted(part, squares), converted(part, squares), squares)
        store(fits.squares, (lane, 0), folded_sum(squares))
        fits.bounds[lane] = own(stops.bounds, signal)
        figures[END, lane] = own(stops.limits, signal)
    energies, bounds = row_sums(fits.squares), load_group(fits.bounds, 0)
    scales = minimum(1 / sqrt(energies), most)  # which leaves room to multiply them
    store(figures, (SCALE, 0), converted(scales, figures))
    store(figures, (ERROR, 0), converted(energies * scales * scales, figures))
    store(figures, (BOUND, 0), converted(bounds * scales * scales, figures))
    store(figures, (END, 0), where(energies > bounds, load_group(figures, (END, 0)), 0))
    return bits(energies <= bounds)


@helper
def going_on(fits: Fits, k: int) -> int:
    """The lanes that want more than k atoms."""
    return bits(load_group(fits.figures, (END, 0)) > k)


@helper
def chosen(fits: Fits, k: int, lane: int) -> Any:
    return np.uint16(fits.support[np.uintp(k), lane])


@helper
def products_with(fits: Fits, lane: int, atoms: np.ndarray, atom: int) -> Any:
    """A vector that sums to the signal's correlation with the atom."""
    products = zero_panel(atoms)
    for j in range(0, atoms.shape[1], panel_lanes(atoms)):
        short_loop()
        products = fma(load_panel(fits.signals, (lane, j)), load_panel(atoms, (atom, j)), products)
    return folded_sum(products)


@helper
def extend(
    fits: Fits, k: int, live: int, atoms: np.ndarray, gram: np.ndarray, dependent: float
) -> None:
    """Add the atoms at place k of the supports. A lane stops if its atom adds only rounding."""
    factor, overlaps, figures = fits.factor, fits.overlaps, fits.figures
    while live:
        lane = np.uintp(lowest_bit(live))
        live &= live - 1
        atom = chosen(fits, k, lane)
        store(fits.products, (lane, 0), products_with(fits, lane, atoms, atom))
        for i in range(k):
            short_loop()
            overlaps[i, lane] = gram[atom, chosen(fits, i, lane)]
    ends, correlation = load_group(figures, (END, 0)), row_sums(fits.products)
    wanted, length, row = ends > k, ends * 0 + 1, 0
    for i in range(k):
        overlap = load_group(overlaps, (i, 0))
        for j in range(i):
            short_loop()
            overlap = fma(load_group(factor, (row + j, 0)), load_group(overlaps, (j, 0)), overlap)
        row += i
        share = where(wanted, -overlap * load_group(fits.inverses, (i, 0)), 0)
        store(fits.shares, (i, 0), share)
        length = fma(overlap, share, length)
        correlation = fma(-overlap, load_group(fits.gains, (i, 0)), correlation)
    scaled = correlation * load_group(figures, (SCALE, 0))
    added = wanted & (length > dependent) & (abs(scaled) > NOISE * np.finfo(factor.dtype).eps)
    inverse, error = where(added, 1 / length, 0), load_group(figures, (ERROR, 0))
    store(fits.inverses, (k, 0), inverse)
    gain = where(added, correlation * inverse, 0)
    store(fits.gains, (k, 0), gain)
    store(fits.code, (k, 0), gain)
    store(figures, (ERROR, 0), where(added, error - scaled * scaled * inverse, error))
    store(figures, (END, 0), where(wanted & ~added, k, ends))
    for j in range(k):
        entry, place = load_group(fits.shares, (j, 0)), j * (j + 3) >> 1
        for i in range(j + 1, k):
            short_loop()
            entry = fma(load_group(fits.shares, (i, 0)), load_group(factor, (place, 0)), entry)
            place += i
        store(factor, (row + j, 0), entry)
        store(fits.code, (j, 0), fma(gain, entry, load_group(fits.code, (j, 0))))


@helper
def stop_within_bounds(fits: Fits, k: int, atoms: np.ndarray, exact: float) -> int:
    """Stop the lanes that atom k has brought within their bounds, and return them."""
    figures, margin = fits.figures, DRIFT * np.finfo(atoms.dtype).eps
    ends = load_group(figures, (END, 0))
    excess = load_group(figures, (ERROR, 0)) - load_group(figures, (BOUND, 0))
    sure, close = (ends > k) & (excess < -margin), bits((ends > k) & (abs(excess) <= margin))
    store(figures, (END, 0), where(sure, k + 1, ends))
    within = bits(sure)
    while close:  # the running error is a difference, and loses its digits as it falls
        lane, squares = np.uintp(lowest_bit(close)), zero_panel(atoms)
        for j in range(0, atoms.shape[1], panel_lanes(atoms)):
            part = load_panel(fits.signals, (lane, j))
            for i in range(k + 1):
                short_loop()
                part -= fits.code[i, lane] * load_panel(atoms, (chosen(fits, i, lane), j))
            part *= figures[SCALE, lane]
            squares += part * part
        if total(squares) <= max(figures[BOUND, lane], exact):
            figures[END, lane] = k + 1
            within |= close & -close
        close &= close - 1
    return within
