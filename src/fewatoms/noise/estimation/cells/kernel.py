"""The sums over pixels that `features` needs, in one pass on the CPU.

A block is a quarter of a cell. Each lane of a vector holds the same pixel of another block, and
the next lane the block to its right. So all the arithmetic is that of a single block.
"""

from typing import NamedTuple

import numpy as np

from fewatoms.kernels.jit import part
from fewatoms.kernels.matmul import matmul, matmul_add, matrix_at
from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import lanes, load, maximum, minimum, splat, sqrt, store, where

BLOCK = 16
SEEN = BLOCK + 3
"""With a pixel before it and two after: the detail is measured one pixel on."""
TERMS = BLOCK + 1
LINES = 1 + 2 * TERMS
"""What a transform gives: the tapered mean, the cosines' terms and the sines'."""
SCALES, MOMENTS = 3, 8
CALM, KNOWN = 2, 3
"""In `Work.planes`, after the rows of blocks that are even and odd."""


class Tables(NamedTuple):
    """In the pixels' dtype."""

    even: np.ndarray
    """(1 + BLOCK, BLOCK): the first half of the mean's weights, and of each cosine but the last."""
    odd: np.ndarray
    """(BLOCK, BLOCK): of each sine but the first. Those two waves are 0."""
    constant: np.ndarray
    """The first two cosines' terms of a constant, over the first."""
    bins: np.ndarray
    """(TERMS, bins, 2 TERMS): for a row of frequencies and its mirror image."""
    first_bins: np.ndarray
    """Of each row: the bins before it take nothing."""
    sides: np.ndarray
    """Of the small blocks. The next three have a row for each."""
    cosines: np.ndarray
    bands: np.ndarray
    """Where each term's power goes. The first is where the weight does, before the roughness."""
    shares: np.ndarray
    """(sides, 2, terms): of a term in its band, and in the roughness."""
    limits: np.ndarray
    """The largest pixel, and the least and the most power of a small block."""


class Work(NamedTuple):
    """The last axis of each is the lanes."""

    raw: np.ndarray
    """(C, SEEN, SEEN)"""
    planes: np.ndarray
    """(4, C, SEEN, SEEN)"""
    folded: np.ndarray
    """(2 BLOCK, BLOCK)"""
    lines: np.ndarray
    """(LINES, BLOCK)"""
    terms: np.ndarray
    """(3, LINES)"""


@part
def _fold(
    first: np.ndarray, second: np.ndarray, tables: Tables, work: Work, out: np.ndarray
) -> None:
    """Transform the columns whose halves these are. The waves are even or odd about the middle."""
    length = first.shape[1]
    sums = matrix_at(work.folded, 0, BLOCK, length)
    differences = matrix_at(work.folded, BLOCK, BLOCK, length)
    for i in range(BLOCK):
        for e in range(0, length, lanes(out)):
            short_loop()
            near, far = load(first, (i, e)), load(second, (BLOCK - 1 - i, e))
            store(sums, (i, e), near + far)
            store(differences, (i, e), near - far)
    matmul(tables.even, sums, matrix_at(out, 0, 1 + BLOCK, length))
    matmul(tables.odd, differences, matrix_at(out, LINES - BLOCK, BLOCK, length))


@part
def _spectrum(turn: int, channel: int, tables: Tables, work: Work, out: np.ndarray) -> None:
    """Of the cells that end in this row of blocks: out = the bins' powers, and then the mean."""
    planes, lines, terms = work.planes, work.lines, work.terms
    count, n_bins = planes.shape[4], tables.bins.shape[1]
    above = matrix_at(planes, (1 - turn, channel, 1, 1), BLOCK, BLOCK * count, SEEN * count)
    below = matrix_at(planes, (turn, channel, 1, 1), BLOCK, BLOCK * count, SEEN * count)
    _fold(above, below, tables, work, matrix_at(lines, 0, LINES, BLOCK * count))
    for row in range(-1, TERMS):
        for half in range(2):
            short_loop()
            line = 1 + row + half * TERMS
            left = matrix_at(lines, line, BLOCK, count)
            right = matrix_at(lines, (line, 0, 1), BLOCK, count)
            _fold(left, right, tables, work, matrix_at(terms, half, LINES, count))
        for e in range(0, count, lanes(out)):
            if row < 0:
                store(out, (n_bins, e), load(terms, (0, 0, e)))
                continue
            if row == 0:
                store(terms, (2, LINES - 1, e), load(terms, (0, 1, e)))
            for k in range(TERMS):
                short_loop()
                cc, cs = load(terms, (0, 1 + k, e)), load(terms, (0, 1 + TERMS + k, e))
                sc, ss = load(terms, (1, 1 + k, e)), load(terms, (1, 1 + TERMS + k, e))
                if row < 2 and k < 2:
                    share = tables.constant[row] * tables.constant[k]
                    cc -= load(terms, (2, LINES - 1, e)) * share
                store(terms, (2, k, e), (cc - ss) * (cc - ss) + (cs + sc) * (cs + sc))
                store(terms, (2, TERMS + k, e), (cc + ss) * (cc + ss) + (cs - sc) * (cs - sc))
        if row >= 0:
            first = tables.first_bins[row]
            bins = matrix_at(tables.bins, (row, first), n_bins - first, 2 * TERMS)
            powers = matrix_at(terms, 2, 2 * TERMS, count)
            matmul_add(bins, powers, matrix_at(out, first, n_bins - first, count))


@part
def _haar(turn: int, planes: np.ndarray, out: np.ndarray) -> None:
    """out = (SCALES * MOMENTS) sums. A square's sum is kept at its first pixel."""
    for e in range(0, planes.shape[4], lanes(out)):
        for scale in range(SCALES):
            source, step, at = CALM if scale else turn, 1 << scale, scale * MOMENTS
            for square in range(64 >> 2 * scale):
                short_loop()
                y = 2 + (square >> 3 - scale) * 2 * step
                x = 2 + (square & (8 >> scale) - 1) * 2 * step
                a, b = load(planes, (source, 0, y, x, e)), load(planes, (source, 0, y, x + step, e))
                c = load(planes, (source, 0, y + step, x, e))
                d = load(planes, (source, 0, y + step, x + step, e))
                store(planes, (CALM, 0, y, x, e), (a + c) + (b + d))
                across, down, diagonal = (a + c) - (b + d), (a - c) + (b - d), (a - c) - (b - d)
                finest = diagonal * diagonal
                energy = across * across + down * down + finest
                size, skew = sqrt(energy), across * down * diagonal
                flat = where(energy == 0, splat(1, out), 0)
                maps = energy, size, sqrt(size), energy * size, skew, finest, abs(diagonal), flat
                for moment in range(MOMENTS):
                    store(out, (at + moment, e), load(out, (at + moment, e)) + maps[moment])


@part
def _quiet(turn: int, channel: int, tables: Tables, work: Work, out: np.ndarray) -> None:
    """out = sums over the small blocks of their weights, and of their bands' weighted powers."""
    planes, count, least, most = work.planes, out.shape[1], tables.limits[1], tables.limits[2]
    for kind in range(len(tables.sides)):
        side = tables.sides[kind]
        cosines = matrix_at(tables.cosines, kind, side, side)
        for top in range(2, 2 + BLOCK, side):
            rows = matrix_at(planes, (turn, channel, top, 2), side, BLOCK * count, SEEN * count)
            matmul(cosines, rows, matrix_at(work.folded, 0, side, BLOCK * count))
            for left in range(0, BLOCK, side):
                terms = matrix_at(work.folded, BLOCK, side * side, count)
                for i in range(side):
                    short_loop()
                    line = matrix_at(work.folded, (i, left), side, count)
                    matmul(cosines, line, matrix_at(terms, i * side, side, count))
                for e in range(0, count, lanes(out)):
                    roughness = known = splat(0, out)
                    for i in range(side):
                        for j in range(side):
                            short_loop()
                            term = load(terms, (i * side + j, e))
                            roughness += term * term * tables.shares[kind, 1, i * side + j]
                            known += load(planes, (KNOWN, 0, top + i, 2 + left + j, e))
                    roughness, known = minimum(roughness, most), known / (side * side)
                    known *= known
                    known *= known
                    weight = where(roughness > least, known * known / (roughness * roughness), 0)
                    first = tables.bands[kind, 0]
                    store(out, (first, e), load(out, (first, e)) + weight)
                    store(out, (first + 1, e), load(out, (first + 1, e)) + weight * roughness)
                    for t in range(1, side * side):
                        short_loop()
                        term, at = load(terms, (t, e)), (tables.bands[kind, t], e)
                        power = minimum(term * term, most) * tables.shares[kind, 0, t]
                        store(out, at, load(out, at) + weight * power)


@kernel
def block_sums(
    pixels: np.ndarray,
    valid: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    gauge: np.ndarray,
    axes: np.ndarray,
    tables: Tables,
    work: Work,
    out: np.ndarray,
) -> None:
    """Pixel (y, x) of the block in a lane is at rows[y] + columns[x, lane] in (pixels, C).

    `valid` may be empty. `gauge` is the centre, 1 over the unit, and the room for a spike.
    `out` starts as zeros (rows of blocks, C, sums, lanes): spectrum, quiet powers, Haar moments.
    """
    raw, planes = work.raw, work.planes
    channels, count, largest = len(raw), raw.shape[3], tables.limits[0]
    size, down = SEEN * SEEN * count, SEEN * count
    for row in range(len(out)):
        turn = row % 2
        for y in range(SEEN):
            first = rows[row * BLOCK + y]
            for x in range(SEEN):
                for c in range(channels):
                    for lane in range(columns.shape[1]):
                        short_loop()
                        raw[c, y, x, lane] = pixels[np.uint64(first + columns[x, lane]), c]
                for lane in range(columns.shape[1] if len(valid) else 0):
                    short_loop()
                    planes[KNOWN, 0, y, x, lane] = valid[first + columns[x, lane]]
        flat, calm = matrix_at(raw, 0, channels, size), matrix_at(planes, CALM, channels, size)
        for e in range(0, channels * size, lanes(raw)):
            short_loop()
            scaled = (load(flat, (0, e)) - gauge[0]) * gauge[1]
            store(flat, (0, e), minimum(maximum(scaled, -largest), largest))
        for e in range(down, channels * size - down, lanes(raw)):
            short_loop()
            above, below = load(flat, (0, e - down)), load(flat, (0, e + down))
            left, right = load(flat, (0, e - count)), load(flat, (0, e + count))
            high = maximum(maximum(above, below), maximum(left, right))
            low = minimum(minimum(above, below), minimum(left, right))
            room = 2 * (high - low) + gauge[2]
            store(calm, (0, e), maximum(minimum(load(flat, (0, e)), high + room), low - room))
        matmul(axes, calm, matrix_at(planes, turn, channels, size))
        spectrum, haar = tables.bins.shape[1] + 1, out.shape[2] - SCALES * MOMENTS
        _haar(turn, planes, matrix_at(out, (row, 0, haar), SCALES * MOMENTS, count))
        for c in range(channels):
            _quiet(
                turn, c, tables, work, matrix_at(out, (row, c, spectrum), haar - spectrum, count)
            )
            if row:
                _spectrum(turn, c, tables, work, matrix_at(out, (row, c), spectrum, count))
