"""The arithmetic of the steps, a row of patches at a time.

Each lane of a vector is another patch of the row. Pixels, codes and features come in fours: see
`kernels.fours`. A four of pixels is one channel of a cell of 2 x 2.
"""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.kernels.fours import (
    load_four,
    looked_up,
    narrowed,
    per_column,
    per_feature,
    store_four,
    widened,
)
from fewatoms.kernels.jit import part
from fewatoms.kernels.narrow import column_product
from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import (
    LANES,
    fma,
    iota,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    where,
)
from fewatoms.methods.unrolled.steps import BLANK, CARRIED, GAIN, OFFSET, Noise, Steps

CHUNK = 48
"""Patches that go through the products together, in the L1 cache."""
MARGIN = 16
"""Columns on either side of the activity: whole vectors, and at least the largest dilation."""

_SOFTPLUS = (-1.228537e-4, 1.865802e-3, -5.765619e-3, -0.08626397, 0.9552406)


class Plane(NamedTuple):
    """Pixels are (rows of cells, C) fours, within a border of zeros."""

    q: int
    """Half a patch's side."""
    corner: int
    """Patch (row, column) starts at the cell (corner + row, corner + column)."""
    regions: np.ndarray
    """(top, bottom, left, right) of the patches that each step computes. Beyond them it sees
    what it would beyond the image."""
    lags: np.ndarray
    """How many rows each step is behind the first: those that the steps before look ahead."""
    noisy: np.ndarray
    estimate: np.ndarray
    rounded: np.ndarray
    """The estimate as shorts."""
    fits: np.ndarray
    """For each row of patches, whether shorts can hold it."""
    level: np.ndarray
    spectrum: np.ndarray
    """For each patch, its cell in the `Noise`. Those cells are at least 8 patches wide."""


class Rings(NamedTuple):
    """The fours that pass from row to row. A ring holds row r at r modulo its length."""

    codes: np.ndarray
    """(rows, chunks, atoms / 4), relative to their patch's level."""
    context: np.ndarray
    """(rows, chunks, features / 4)"""
    activity: np.ndarray
    """(steps, rows, features / 4): those that each step's mix sees."""
    removed: np.ndarray
    """(steps, q, C): the sum of the patches so far, in the rows of cells that they still cover."""


class Scratch(NamedTuple):
    sums: np.ndarray
    """The result of a product."""
    small: np.ndarray
    """The input of one in the threshold network."""
    in_chunk: np.ndarray
    """The offsets of a patch's words in a chunk; and below, in other arrays."""
    in_rounded: np.ndarray
    in_estimate: np.ndarray
    in_activity: np.ndarray


@part
def _softplus(s: Any) -> Any:
    """log(1 + exp(s)) to 1.3e-4: max(s, 0) plus the eighth power of a polynomial in |s|."""
    t = minimum(abs(s), 9)
    a, b, c, d, e = _SOFTPLUS
    root = fma(fma(fma(fma(t, a, b), t, c), t, d), t, e)
    root *= root
    root *= root
    return fma(root, root, maximum(s, 0))


@part
def _fetch_ahead(rings: Rings, slot: int, chunk: int, turn: int) -> None:
    """The rings outgrow the L2 cache. Asked for a little in each turn, they arrive in good time."""
    prefetch(rings.codes, (slot, chunk + 1, 0, 0, 4 * LANES * turn))
    prefetch(rings.codes, (slot, chunk + 1, 0, 0, 4 * LANES * turn + 2 * LANES))
    prefetch(rings.context, (slot, chunk + 1, 0, 0, 2 * LANES * turn))
    prefetch(rings.context, (slot, chunk + 1, 0, 0, 2 * LANES * turn + LANES))


@part
def _analyse(
    k: int, row: int, steps: Steps, noise: Noise, plane: Plane, rings: Rings, scratch: Scratch
) -> None:
    """codes += A estimate, and the activity from their sizes and the context."""
    codes, context, activity, _ = rings
    sums, small, atoms, width = scratch.sums, scratch.small, codes.shape[2], context.shape[2]
    left, right, dilation = plane.regions[k, 2], plane.regions[k, 3], steps.dilations[k]
    slot, own_slot = row % len(codes), (row + dilation) % (2 * dilation + 1)
    kept, end = np.float32(k > 0), right + -right % LANES
    for start in range(0, end, CHUNK):
        chunk, count = start // CHUNK, min(CHUNK, end - start)
        if plane.fits[row]:
            pixels, offsets, matrices = plane.rounded, scratch.in_rounded, steps.analysis
            at = plane.corner + row, 0, 0, (plane.corner + start) * 4 // pixels.shape[2]
            column_product(pixels, at, count, offsets, matrices, k, sums, 4 * atoms)
        else:
            exact, offsets, floats = plane.estimate, scratch.in_estimate, steps.exact_analysis
            at = plane.corner + row, 0, 0, plane.corner + start
            column_product(exact, at, count, offsets, floats, k, sums, 4 * atoms)
        for p in range(0, count, LANES):
            cells = load(plane.spectrum, (row, start + p))
            scale = per_column(1 / load(plane.level, (row, start + p)))
            for a in range(atoms):
                short_loop()
                _fetch_ahead(rings, slot, chunk, p // LANES * atoms + a)
                code = widened(load_four(codes, (slot, chunk, a), p))
                code = fma(code, kept, load_four(sums, a, p) * scale)
                size, deviation = abs(code), looked_up(noise.deviation, (k, 0, 4 * a), cells)
                size = steps.largest * size / fma(deviation, 2, size)
                store_four(small, a, p, narrowed(size, small))
                store_four(codes, (slot, chunk, a), p, narrowed(minimum(code, 2**30), codes))
        column_product(small, 0, count, scratch.in_chunk, steps.squeeze, k, sums, 4 * width)
        for p in range(0, count, LANES):
            column = per_column(iota(sums) + (start + p))
            for f in range(width):
                short_loop()
                carried = per_feature(steps.features, (k, CARRIED, 4 * f))
                active = fma(
                    load_four(context, (slot, chunk, f), p), carried, load_four(sums, f, p)
                )
                blank = per_feature(steps.features, (k, BLANK, 4 * f))
                active = narrowed(where((column >= left) & (column < right), active, blank), small)
                store_four(activity, (k, own_slot, f), MARGIN + start + p, active)


@part
def _shrink(
    k: int, row: int, steps: Steps, noise: Noise, plane: Plane, rings: Rings, scratch: Scratch
) -> None:
    """Mix the activity into the context, clip the codes by it, and add B codes to the removed."""
    codes, context, activity, removed = rings
    sums, small, atoms, width = scratch.sums, scratch.small, codes.shape[2], context.shape[2]
    right, dilation, q, channels = (
        plane.regions[k, 3],
        steps.dilations[k],
        plane.q,
        removed.shape[2],
    )
    slot, kept, end = row % len(codes), np.float32(0.5 * (k > 0)), right + -right % LANES
    taps, words, length = scratch.in_activity, width * small.shape[1], activity.strides[3] // 4
    for tap in range(9):
        near = (row + tap // 3 * dilation) % (2 * dilation + 1)
        first = near * words * length + MARGIN + (tap % 3 - 1) * dilation
        for word in range(words):
            short_loop()
            taps[tap * words + word] = first + word * length

    for start in range(0, end, CHUNK):
        chunk, count = start // CHUNK, min(CHUNK, end - start)
        at = k, 0, 0, 0, start * 4 // small.shape[1]
        column_product(activity, at, count, taps, steps.mix, k, sums, 4 * width)
        for p in range(0, count, LANES):
            cells = load(plane.spectrum, (row, start + p))
            for f in range(width):
                short_loop()
                mixed = load_four(sums, f, p) + looked_up(noise.mix_bias, (k, 0, 4 * f), cells)
                feature = fma(load_four(context, (slot, chunk, f), p), kept, maximum(mixed, 0))
                store_four(context, (slot, chunk, f), p, feature)
                gain = per_feature(steps.features, (k, GAIN, 4 * f))
                offset = per_feature(steps.features, (k, OFFSET, 4 * f))
                store_four(small, f, p, narrowed(fma(feature, gain, offset), small))
        column_product(small, 0, count, scratch.in_chunk, steps.expand, k, sums, 4 * atoms)
        for p in range(0, count, LANES):
            cells = load(plane.spectrum, (row, start + p))
            for a in range(atoms):
                short_loop()
                _fetch_ahead(rings, slot, chunk, p // LANES * atoms + a)
                deviation = looked_up(noise.deviation, (k, 0, 4 * a), cells)
                limit = narrowed(_softplus(load_four(sums, a, p)) * deviation, codes)
                code = load_four(codes, (slot, chunk, a), p)
                store_four(codes, (slot, chunk, a), p, minimum(maximum(code, -limit), limit))
        size, top = 4 * q * q * channels, row % q
        column_product(
            codes, (slot, chunk), count, scratch.in_chunk, steps.synthesis, k, sums, size
        )
        for j in range(q):
            for i in range(q):
                below = top + i - q * (top + i >= q)
                for c in range(channels):
                    for p in range(0, count, LANES):
                        short_loop()
                        level = per_column(load(plane.level, (row, start + p)))
                        patch = load_four(sums, (i * q + j) * channels + c, p)
                        total = fma(patch, level, load_four(removed, (k, below, c), start + p + j))
                        store_four(removed, (k, below, c), start + p + j, total)


@part
def _subtract(k: int, row: int, plane: Plane, removed: np.ndarray) -> None:
    """estimate = noisy - the sum of the patches, in the row of cells that is complete."""
    first, right, slot = plane.regions[k, 2] + plane.q - 1, plane.regions[k, 3], row % plane.q
    if row >= plane.regions[k, 0] + plane.q - 1:
        for c in range(removed.shape[2]):
            for x in range(first, right, LANES):
                short_loop()
                at, column = (plane.corner + row, c), plane.corner + x
                estimate = load_four(plane.noisy, at, column) - load_four(removed, (k, slot, c), x)
                is_inside = per_column(iota(removed)) < right - x
                estimate = where(is_inside, estimate, load_four(plane.estimate, at, column))
                store_four(plane.estimate, at, column, estimate)
                store_four(plane.rounded, at, column, narrowed(estimate, plane.rounded))
    for e in range(0, removed.strides[1] // 4, LANES):
        short_loop()
        store(removed, (k, slot, 0, 0, e), splat(0, removed))


@part
def _blank(k: int, row: int, steps: Steps, regions: np.ndarray, activity: np.ndarray) -> None:
    """No activity in the vectors of this row that lie beyond the region."""
    right, dilation = regions[k, 3], steps.dilations[k]
    slot, is_inside = (row + dilation) % (2 * dilation + 1), regions[k, 0] <= row < regions[k, 1]
    for f in range(activity.shape[2]):
        blank = narrowed(per_feature(steps.features, (k, BLANK, 4 * f)), activity)
        for column in range(-MARGIN, right + dilation, LANES):
            short_loop()
            if not (is_inside and 0 <= column < right):
                store_four(activity, (k, slot, f), MARGIN + column, blank)


@kernel
def run_steps(
    turns: tuple[int, int],
    chosen: tuple[int, int],
    steps: Steps,
    noise: Noise,
    plane: Plane,
    rings: Rings,
    scratch: Scratch,
) -> None:
    """In each of these turns, each of the chosen steps begins a row and finishes an earlier one."""
    regions = plane.regions
    for turn in range(turns[0], turns[1]):
        for k in range(chosen[0], chosen[1]):
            top, bottom, dilation = regions[k, 0], regions[k, 1], steps.dilations[k]
            row = turn - plane.lags[k]
            if top - dilation <= row < bottom + dilation:
                _blank(k, row, steps, regions, rings.activity)
            if top <= row < bottom:
                _analyse(k, row, steps, noise, plane, rings, scratch)
            row -= dilation
            if top <= row < bottom:
                _shrink(k, row, steps, noise, plane, rings, scratch)
                _subtract(k, row, plane, rings.removed)
