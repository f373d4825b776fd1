"""The arithmetic of the steps, a row of patches at a time."""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.kernels.jit import part
from fewatoms.kernels.narrow import load_narrow, narrowed, product, widened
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
    store,
    where,
)
from fewatoms.methods.unrolled.steps import (
    BLANK,
    CARRIED,
    GAIN,
    OFFSET,
    Noise,
    Steps,
)

CHUNK = 32
"""Patches that go through the products together, in the L1 cache."""

_SOFTPLUS = (-1.228537e-4, 1.865802e-3, -5.765619e-3, -0.08626397, 0.9552406)


class Plane(NamedTuple):
    """Pixels are (rows, pairs of columns, 2 C), within a border of zeros."""

    q: int
    """Half a patch's side."""
    corner: int
    """Patch (row, column) starts at pixels[2 * (corner + row), corner + column]."""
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
    """For each patch, its cell in the `Noise`."""


class Rings(NamedTuple):
    """What passes from row to row. A ring holds row r at r modulo its length."""

    codes: np.ndarray
    """Relative to their patch's level."""
    context: np.ndarray
    activity: np.ndarray
    """A ring for each step, of the rows that its mix sees. Column c is at c + dilation."""
    partial: np.ndarray
    """For each step: what the patches of a column, down to the last row, put on that row's."""


class Scratch(NamedTuple):
    sums: np.ndarray
    """The result of a product."""
    small: np.ndarray
    """The input of one in the threshold network."""
    removed: np.ndarray
    adjacent: np.ndarray
    """The offsets of a row's words, if they are adjacent; and below, in other products."""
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
def _fetch_ahead(rings: Rings, slot: int, column: int, entry: int) -> None:
    """The rings outgrow the L2 cache. Asked for a line at a time, they arrive in good time."""
    prefetch(rings.codes, (slot, column + CHUNK, entry))
    prefetch(rings.context, (slot, column + CHUNK, entry))


@part
def _analyse(
    k: int, row: int, steps: Steps, noise: Noise, plane: Plane, rings: Rings, scratch: Scratch
) -> None:
    """codes += A estimate, and the activity from their sizes and the context."""
    codes, context, activity, _ = rings
    sums, small = scratch.sums, scratch.small
    left, right, dilation = plane.regions[k, 2], plane.regions[k, 3], steps.dilations[k]
    slot, own_slot = row % len(codes), (row + dilation) % (2 * dilation + 1)
    kept = np.float32(k > 0)
    for start in range(left, right, CHUNK):
        count = min(CHUNK, right - start)
        at = 2 * (plane.corner + row), plane.corner + start
        if plane.fits[row]:
            product(plane.rounded, at, count, scratch.in_rounded, steps.analysis, k, sums)
        else:
            product(plane.estimate, at, count, scratch.in_estimate, steps.exact_analysis, k, sums)
        for p in range(count):
            own = plane.spectrum[row, start + p]
            scale = np.float32(1) / plane.level[row, start + p]
            for a in range(0, codes.shape[2], LANES):
                short_loop()
                _fetch_ahead(rings, slot, start + p, a)
                code = widened(load_narrow(codes, (slot, start + p, a)))
                code = fma(code, kept, load(sums, (p, a)) * scale)
                size = abs(code)
                size = steps.largest * size / fma(load(noise.deviation, (k, own, a)), 2, size)
                store(small, (p, a), narrowed(size, small))
                store(codes, (slot, start + p, a), narrowed(minimum(code, 2**30), codes))
        product(small, 0, count, scratch.adjacent, steps.squeeze, k, sums)
        for f in range(0, context.shape[2], LANES):
            carried = load(steps.features, (k, CARRIED, f)) * kept
            for p in range(count):
                short_loop()
                active = fma(load(context, (slot, start + p, f)), carried, load(sums, (p, f)))
                store(activity, (k, own_slot, dilation + start + p, f), narrowed(active, activity))


@part
def _shrink(
    k: int, row: int, steps: Steps, noise: Noise, plane: Plane, rings: Rings, scratch: Scratch
) -> None:
    """Mix the activity into the context, clip the codes by it, and add B codes to the sums."""
    codes, context, activity, partial = rings
    sums, small = scratch.sums, scratch.small
    left, right, dilation = plane.regions[k, 2], plane.regions[k, 3], steps.dilations[k]
    slot, two_rows = row % len(codes), 2 * plane.q * plane.noisy.shape[2]
    words, kept = len(scratch.in_activity) // 9, np.float32(0.5 * (k > 0))
    for tap in range(9):
        near = (row + tap // 3 * dilation) % (2 * dilation + 1)
        for word in range(words):
            short_loop()
            column = near * activity.shape[2] + tap % 3 * dilation
            scratch.in_activity[tap * words + word] = column * words + word

    for start in range(left, right, CHUNK):
        count = min(CHUNK, right - start)
        product(activity, (k, 0, start), count, scratch.in_activity, steps.mix, k, sums)
        for f in range(0, context.shape[2], LANES):
            gain, offset = load(steps.features, (k, GAIN, f)), load(steps.features, (k, OFFSET, f))
            for p in range(count):
                short_loop()
                own = plane.spectrum[row, start + p]
                mixed = load(sums, (p, f)) + load(noise.mix_bias, (k, own, f))
                feature = fma(load(context, (slot, start + p, f)), kept, maximum(mixed, 0))
                store(context, (slot, start + p, f), feature)
                store(small, (p, f), narrowed(fma(feature, gain, offset), small))
        product(small, 0, count, scratch.adjacent, steps.expand, k, sums)
        for p in range(count):
            own = plane.spectrum[row, start + p]
            for a in range(0, codes.shape[2], LANES):
                short_loop()
                _fetch_ahead(rings, slot, start + p, a)
                threshold = _softplus(load(sums, (p, a))) * load(noise.deviation, (k, own, a))
                limit, code = narrowed(threshold, codes), load_narrow(codes, (slot, start + p, a))
                store(codes, (slot, start + p, a), minimum(maximum(code, -limit), limit))
        product(codes, (slot, start), count, scratch.adjacent, steps.synthesis, k, sums)
        for p in range(count):
            level = plane.level[row, start + p]
            for e in range(0, plane.q * two_rows, LANES):
                short_loop()
                prefetch(partial, (k, start + CHUNK + p, e))
                above = load(partial, (k, start + p, e + two_rows))
                store(partial, (k, start + p, e), fma(load(sums, (p, e)), level, above))


@part
def _subtract(k: int, row: int, plane: Plane, partial: np.ndarray, removed: np.ndarray) -> None:
    """estimate = noisy - the sum of the patches, in the two rows of pixels that are complete."""
    q, pair = plane.q, plane.noisy.shape[2]
    first, right = plane.regions[k, 2] + q - 1, plane.regions[k, 3]
    length = (right - first) * pair
    for y in range(2):
        short_loop()
        # What a vector holds beyond its pair, the next column overwrites.
        for column in range(first, right):
            for e in range(0, pair, LANES):
                total = load(partial, (k, column, y * q * pair + e))
                for j in range(1, q):
                    short_loop()
                    total += load(partial, (k, column - j, (y * q + j) * pair + e))
                store(removed, (column - first) * pair + e, total)
        for e in range(0, length, LANES):
            short_loop()
            at = 2 * (plane.corner + row) + y, plane.corner + first, e
            estimate = load(plane.noisy, at) - load(removed, e)
            estimate = where(iota(estimate) < length - e, estimate, load(plane.estimate, at))
            store(plane.estimate, at, estimate)
            store(plane.rounded, at, narrowed(estimate, plane.rounded))


@part
def _blank(k: int, row: int, steps: Steps, regions: np.ndarray, activity: np.ndarray) -> None:
    """No activity in what the mix sees of this row beyond the region."""
    left, right, dilation = regions[k, 2], regions[k, 3], steps.dilations[k]
    slot, is_inside = (row + dilation) % (2 * dilation + 1), regions[k, 0] <= row < regions[k, 1]
    for f in range(0, activity.shape[3], LANES):
        blank = narrowed(load(steps.features, (k, BLANK, f)), activity)
        for column in range(left, right + 2 * dilation):
            short_loop()
            if not (is_inside and left + dilation <= column < right + dilation):
                store(activity, (k, slot, column, f), blank)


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
            if top + plane.q - 1 <= row < bottom:
                _subtract(k, row, plane, rings.partial, scratch.removed)
