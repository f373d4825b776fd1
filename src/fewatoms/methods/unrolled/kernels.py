"""The arithmetic of the steps, a row of patches at a time. Each lane is another patch."""

from typing import Any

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
from fewatoms.kernels.no_refcount import helper, kernel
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
from fewatoms.methods.unrolled.ends import give_out, take_in
from fewatoms.methods.unrolled.state import CHUNK, MARGIN, Ends, Plane, Rings, Scratch
from fewatoms.methods.unrolled.steps import BLANK, CARRIED, GAIN, OFFSET, Noise, Steps

_SOFTPLUS = (-1.228537e-4, 1.865802e-3, -5.765619e-3, -0.08626397, 0.9552406)


@helper
def _softplus(s: Any) -> Any:
    """log(1 + exp(s)) to 1.3e-4: max(s, 0) plus the eighth power of a polynomial in |s|."""
    t = minimum(abs(s), 9)
    a, b, c, d, e = _SOFTPLUS
    root = fma(fma(fma(fma(t, a, b), t, c), t, d), t, e)
    root *= root
    root *= root
    return fma(root, root, maximum(s, 0))


@helper
def _find_taps(
    row: int, rows: int, side: int, spacing: int, words: int, length: int, offsets: np.ndarray
) -> None:
    """The offsets of a square of taps from this row on, in a ring of (rows, words, length)."""
    for tap in range(side * side):
        first = (row + tap // side * spacing) % rows * words * length + tap % side * spacing
        for word in range(words):
            short_loop()
            offsets[tap * words + word] = first + word * length


@helper
def _fetch_ahead(codes: np.ndarray, context: np.ndarray, slot: int, chunk: int, turn: int) -> None:
    """The rings outgrow the L2 cache. Asked for a little in each turn, they arrive in good time."""
    for line in range(2 * turn, 2 * turn + 2):
        prefetch(codes, (slot, chunk + 1, 0, 0, 2 * LANES * line))
        prefetch(context, (slot, chunk + 1, 0, 0, LANES * line))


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
    rounded, exact, taps = plane.rounded, plane.estimate, scratch.in_ring
    words = exact.shape[1] * (rounded.shape[2] if plane.fits[row] else 4)
    _find_taps(row, len(exact), plane.q, np.intp(1), words, exact.shape[3], taps)
    for start in range(0, end, CHUNK):
        chunk, count = start // CHUNK, min(CHUNK, end - start)
        if plane.fits[row]:
            at = 0, 0, 0, start * 4 // rounded.shape[2]
            column_product(rounded, at, count, taps, steps.analysis, k, sums, 4 * atoms)
        else:
            at = 0, 0, 0, start
            column_product(exact, at, count, taps, steps.exact_analysis, k, sums, 4 * atoms)
        for p in range(0, count, LANES):
            cells = load(plane.spectrum, (row, start + p))
            scale = per_column(1 / load(plane.level, (row, start + p)))
            for a in range(atoms):
                short_loop()
                _fetch_ahead(codes, context, slot, chunk, p // LANES * atoms + a)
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
    taps, words, length = scratch.in_ring, width * small.shape[1], activity.strides[3] // 4
    _find_taps(row, 2 * dilation + 1, np.intp(3), dilation, words, length, taps)
    for start in range(0, end, CHUNK):
        chunk, count = start // CHUNK, min(CHUNK, end - start)
        at = k, 0, 0, 0, (MARGIN - dilation + start) * 4 // small.shape[1]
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
                _fetch_ahead(codes, context, slot, chunk, p // LANES * atoms + a)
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
            at = row % len(plane.noisy), c
            for x in range(first, right, LANES):
                short_loop()
                estimate = load_four(plane.noisy, at, x) - load_four(removed, (k, slot, c), x)
                is_inside = per_column(iota(removed)) < right - x
                estimate = where(is_inside, estimate, load_four(plane.estimate, at, x))
                store_four(plane.estimate, at, x, estimate)
                store_four(plane.rounded, at, x, narrowed(estimate, plane.rounded))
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
    ends: Ends,
) -> None:
    """In each of these turns, each of the chosen steps begins a row and finishes an earlier one."""
    regions = plane.regions
    for turn in range(turns[0], turns[1]):
        if chosen[0] == 0 and turn < len(plane.level):
            take_in(turn, plane, ends)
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
        if chosen[1] == len(regions):
            give_out(turn - plane.lags[-1], plane, ends)
