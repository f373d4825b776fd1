"""The strongest atom for each lane, exactly, from correlations in 16 bits.

A residual's correlations are the signal's, less the chosen atoms' Gram rows times the code. In 16
bits they take half the arithmetic and half the traffic of float32. The roundings move them by no
more than a known bound, which mostly rules out all atoms but one. Rivals are computed in full.
"""

import math
from typing import NamedTuple

import numpy as np

from fewatoms.coding.omp.lanes import SCALE, Fits, chosen, products_with
from fewatoms.coding.omp.pursuit import Layout
from fewatoms.kernels.fractions import STRIP, as_fractions, no_sums, plus_pairs, times_fraction
from fewatoms.kernels.groups import (
    GROUP,
    WORD,
    converted,
    folded_maximum,
    load_group,
    load_word,
    lowest_bits,
    row_maxima,
)
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.panel import (
    load_panel,
    panel_lanes,
    short_loop,
    store_panel,
    whole_panels,
    zero_panel,
)
from fewatoms.kernels.vector import (
    BYTES,
    aligned_empty,
    aligned_zeros,
    bits,
    lowest_bit,
    maximum,
    minimum,
    store,
    total,
    where,
)

_SHORT = np.dtype(np.int16)
_TOP = 32767
_LENGTH = 28000  # of a signal; its coefficients may be a little larger
_WORDS = WORD // GROUP  # so many of each lane have one word of bits that say which are in use


class Rough(NamedTuple):
    """Unit atoms, padded with zeros to whole panels both ways."""

    atoms: np.ndarray
    scales: np.ndarray
    strips: np.ndarray
    """In 16 bits: strips x pairs of features x one strip's atoms."""
    gram: np.ndarray
    """In 16 bits."""
    slack: float
    """How far a first correlation may be off."""


class Search(NamedTuple):
    """Working space, with a row for each lane."""

    inputs: np.ndarray
    correlations: np.ndarray
    """With the signal."""
    sizes: np.ndarray
    """Of the correlations with the residual."""
    folded: np.ndarray
    # In the rest, the lane is the last axis.
    code: np.ndarray
    floors: np.ndarray
    """The strongest atom's size is no smaller."""
    running: np.ndarray
    """A bit for each atom that reaches the floor."""
    leads: np.ndarray
    """The size of the strongest rival so far, in full."""


def rounded(layout: Layout, gram: np.ndarray) -> Rough:
    (count, n_features), dtype = layout.atoms.shape, gram.dtype
    width, length = whole_panels(count + -count % WORD, _SHORT), whole_panels(n_features, dtype)
    atoms, rows = aligned_zeros((width, length), dtype), np.empty((width, length), _SHORT)
    atoms[:count, :n_features] = layout.atoms
    shorts, pairs = aligned_zeros((count, width), _SHORT), (n_features + 1) // 2
    _round(gram, shorts)
    moved, signal_moved = _round(atoms, rows), math.sqrt(n_features) / 2
    strips = aligned_empty((width // STRIP, pairs, STRIP), np.int32)
    strips[:] = rows.view(np.int32)[:, :pairs].reshape(-1, STRIP, pairs).swapaxes(1, 2)
    # The roundings of the signal, the atom and the result, and a little for those of float32.
    slack = signal_moved + (_LENGTH + signal_moved) * moved / 32768 + 0.75
    return Rough(atoms, layout.scales, strips, shorts, slack)


@kernel
def _round(rows: np.ndarray, out: np.ndarray) -> float:
    """Returns the length of the largest error of a row."""
    most = 0.0
    for row in range(len(rows)):
        squares = zero_panel(rows)
        for j in range(0, rows.shape[1], panel_lanes(rows)):
            short_loop()
            values = minimum(maximum(load_panel(rows, (row, j)), -1), 1) * _TOP
            shorts = converted(values, out)
            store(out, (row, j), shorts)
            values -= converted(shorts, rows)
            squares += values * values
        most = max(most, total(squares))
    return np.sqrt(most)


def new_search(limit: int, width: int, length: int, dtype: np.dtype) -> Search:
    """For padded atoms of this shape."""
    correlations, sizes = aligned_empty((2, GROUP, width), _SHORT)
    return Search(
        inputs=aligned_zeros((GROUP, length), _SHORT),
        correlations=correlations,
        sizes=sizes,
        folded=aligned_zeros((GROUP, BYTES // 2), _SHORT),
        code=aligned_empty((limit, GROUP), _SHORT),
        floors=aligned_empty((GROUP,), _SHORT),
        running=aligned_zeros((-(-width // (WORD * _WORDS)) * _WORDS, GROUP), np.int64),
        leads=aligned_empty((GROUP,), dtype),
    )


@helper
def correlate(rough: Rough, search: Search, fits: Fits, count: int) -> None:
    signals, inputs, strips = fits.signals, search.inputs, rough.strips
    for lane in range(np.uintp(count)):
        short_loop()
        for j in range(0, signals.shape[1], panel_lanes(signals)):
            short_loop()
            part = load_panel(signals, (lane, j)) * fits.figures[SCALE, lane] * _LENGTH
            store(inputs, (lane, j), converted(part, inputs))
    for strip in range(len(strips)):
        for lane in range(0, count, 4):
            a = b = c = d = no_sums()
            for pair in range(strips.shape[1]):
                short_loop()
                a = plus_pairs(a, inputs, (lane, 2 * pair), strips, (strip, pair))
                b = plus_pairs(b, inputs, (lane + 1, 2 * pair), strips, (strip, pair))
                c = plus_pairs(c, inputs, (lane + 2, 2 * pair), strips, (strip, pair))
                d = plus_pairs(d, inputs, (lane + 3, 2 * pair), strips, (strip, pair))
            store(search.correlations, (lane, strip * STRIP), as_fractions(a))
            store(search.correlations, (lane + 1, strip * STRIP), as_fractions(b))
            store(search.correlations, (lane + 2, strip * STRIP), as_fractions(c))
            store(search.correlations, (lane + 3, strip * STRIP), as_fractions(d))


@helper
def choose(rough: Rough, search: Search, fits: Fits, k: int, live: int) -> int:
    """Put the strongest atoms at place k of the supports. Returns the lanes that have rivals."""
    sizes, step = search.sizes, panel_lanes(search.sizes)
    scales = load_group(fits.figures, (SCALE, 0))
    slack = scales * 0 + (rough.slack + k / 2)  # each product is rounded
    for i in range(k):
        short_loop()
        value = load_group(fits.code, (i, 0)) * scales * _LENGTH
        short = converted(value, sizes)
        store(search.code, (i, 0), short)
        slack += abs(converted(short, value) - value) + abs(value) * (0.5 / 32768)

    todo = live
    while todo:
        lane, peaks = np.uintp(lowest_bit(todo)), zero_panel(sizes)
        todo &= todo - 1
        for j in range(0, sizes.shape[1], step):
            short_loop()
            left = load_panel(search.correlations, (lane, j))
            for i in range(k):  # the sum may wrap around on the way, which does no harm
                short_loop()
                row = load_panel(rough.gram, (chosen(fits, i, lane), j))
                left -= times_fraction(row, search.code[i, lane])
            size = maximum(left, -left)
            store_panel(sizes, (lane, j), size)
            peaks = maximum(size, peaks)
        store(search.folded, (lane, 0), folded_maximum(peaks))
    # The largest size may be too large, and the strongest atom's too small.
    floors = row_maxima(search.folded) - converted(2 * slack, sizes)
    store(search.floors, 0, where(slack < _TOP - _LENGTH, floors, -_TOP - 1))

    todo, running = live, search.running
    while todo:
        lane = np.uintp(lowest_bit(todo))
        todo &= todo - 1
        floor = search.floors[lane]
        for j in range(np.uintp(sizes.shape[1]) // np.uintp(WORD)):
            short_loop()
            running[j, lane] = bits(load_word(sizes, (lane, j * np.uintp(WORD))) >= floor)
    found = start = others = load_group(running, (0, 0)) * 0
    for j in range(len(running)):
        short_loop()
        word = load_group(running, (j, 0))
        others |= where(found != 0, word, word & (word - 1))
        start = where(word != 0, j * WORD, start)
        found |= word
    store(fits.support, (k, 0), lowest_bits(found, fits.support) + converted(start, fits.support))
    return live & bits(others != 0)


@helper
def settle(
    rough: Rough, search: Search, fits: Fits, k: int, doubtful: int, gram: np.ndarray
) -> int:
    """Compute the rivals in full, and put the strongest at place k. Returns how many there were."""
    running, leads, count = search.running, search.leads, 0
    store(leads, 0, converted(load_group(search.floors, 0) * 0 - 1, leads))
    for top in range(0, len(running), _WORDS):
        todo = 0
        for j in range(_WORDS):
            todo |= (bits(load_group(running, (top + j, 0)) != 0) & doubtful) << j * GROUP
        while todo:  # one loop for all, as the end of each is hard to foresee
            place = np.uintp(top * GROUP + lowest_bit(todo))
            row, lane = divmod(place, np.uintp(GROUP))
            word = running[row, lane]
            atom = np.uint16(min(np.intp(row) * WORD + lowest_bit(word), len(gram) - 1))
            running[row, lane] = word = word & (word - 1)
            todo &= todo - (word == 0)
            explained = gram[0, 0] * np.float32(0)
            for i in range(k):
                short_loop()
                explained += fits.code[i, lane] * gram[atom, chosen(fits, i, lane)]
            size = abs(total(products_with(fits, lane, rough.atoms, atom)) - explained)
            leader = chosen(fits, k, lane)
            fits.support[np.uintp(k), lane] = leader ^ ((leader ^ atom) * (size > leads[lane]))
            leads[lane] = max(size, leads[lane])
            count += 1
    return count
