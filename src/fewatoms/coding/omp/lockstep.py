"""Plain OMP on a group of signals at a time: `rough` finds their atoms, and `lanes` fits them.

It keeps a rough account of the time that it saves over `kernel`, and leaves the remaining signals
to that once it has saved none: when 16 bits cannot tell the atoms apart, because they are nearly
parallel or the residuals are far shorter than the signals, or when a few long codes hold up the
rest of their group.
"""

import numpy as np

from fewatoms.coding.coder import LastResult
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.omp.lanes import (
    END,
    Fits,
    begin,
    chosen,
    extend,
    going_on,
    new_fits,
    stop_within_bounds,
)
from fewatoms.coding.omp.pursuit import Output, Stops
from fewatoms.coding.omp.rough import (
    Rough,
    Search,
    choose,
    correlate,
    new_search,
    settle,
)
from fewatoms.kernels.fractions import HAS_FRACTIONS
from fewatoms.kernels.groups import GROUP, bit_count
from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop

_MOST_ATOMS = 2048  # with more, a group's Gram rows outgrow the cache
_FEWEST_ATOMS = 65
_FEWEST_SIGNALS = 512  # that repay rounding the dictionary
# The account's unit is the time to compute one rival in full.
_ROW_BYTES_PER_RIVAL = 1280  # each step of a signal saves in proportion to a Gram row
_STEPS_PER_START = 4  # the first correlations save as much as so many steps
_STEPS_IN_ADVANCE = 1024  # so that one hard group does not end it
# However few lanes are left, step k of a group has a fixed cost and k^2 products.
_RIVALS_PER_STEP, _PRODUCTS_PER_RIVAL = 2, 48


def suits(dictionary: Dictionary, count: int) -> bool:
    """Whether it is the quicker for a batch of so many.

    Few atoms would be mostly padding, and each step multiplies a whole signal with its atom.
    """
    enough = count >= GROUP // 2 and dictionary.n_signals >= _FEWEST_SIGNALS
    fewest = max(_FEWEST_ATOMS, dictionary.n_features)
    return HAS_FRACTIONS and enough and fewest <= dictionary.n_atoms <= _MOST_ATOMS


def code(
    signals: np.ndarray, gram: np.ndarray, rough: Rough, stops: Stops, limit: int, out: Output
) -> int:
    """Code as many of the signals as is worth it, from the first on. Returns how many."""
    fits, search = _kept.of(limit, *rough.atoms.shape, signals.dtype)
    saving = gram[0].nbytes / _ROW_BYTES_PER_RIVAL
    return _pursue(signals, gram, rough, stops, saving, fits, search, out)


def _workspace(limit: int, width: int, length: int, dtype: np.dtype) -> tuple[Fits, Search]:
    return new_fits(limit, length, dtype), new_search(limit, width, length, dtype)


_kept = LastResult(_workspace)


@kernel
def _pursue(
    signals: np.ndarray,
    gram: np.ndarray,
    rough: Rough,
    stops: Stops,
    saving: float,
    fits: Fits,
    search: Search,
    out: Output,
) -> int:
    end, steps, spent = 0, _STEPS_IN_ADVANCE, 0.0
    for first in range(0, len(signals), GROUP):
        count, k = min(GROUP, len(signals) - first), np.intp(0)
        within = begin(fits, signals, first, count, stops)
        correlate(rough, search, fits, count)
        steps += _STEPS_PER_START * count
        while True:
            live = going_on(fits, k)
            if not live:
                break
            steps += bit_count(live)
            doubtful = choose(rough, search, fits, k, live)
            if doubtful:
                spent += settle(rough, search, fits, k, doubtful, gram)
            spent += _RIVALS_PER_STEP + k * k / _PRODUCTS_PER_RIVAL
            if spent > saving * steps:
                return first
            extend(fits, k, live, rough.atoms, gram, stops.dependent)
            within |= stop_within_bounds(fits, k, rough.atoms, stops.exact)
            k += 1
        for lane in range(count):
            for i in range(np.uintp(fits.figures[END, lane])):
                short_loop()
                out.indices[np.uintp(end)] = atom = chosen(fits, i, np.uintp(lane))
                out.values[np.uintp(end)] = fits.code[i, lane] * rough.scales[atom]
                end += 1
            out.indptr[np.uintp(first + lane + 1)] = end
            out.reached[np.uintp(first + lane)] = within >> lane & 1
    return len(signals)
