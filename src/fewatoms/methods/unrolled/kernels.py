"""The arithmetic of one step, a row of patches at a time."""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.kernels.jit import helper, kernel
from fewatoms.kernels.matmul import matmul, matmul_add, matrix_at
from fewatoms.kernels.vector import LANES, fma, load, maximum, minimum, splat, store
from fewatoms.methods.unrolled.steps import OUTPUTS, PRODUCTS, TRANSFORM_IN, TRANSFORM_OUT, Step

CHUNK = 48
"""Patches that go through the products together, in the L1 cache. Whole Winograd blocks."""

_SOFTPLUS = (-1.228537e-4, 1.865802e-3, -5.765619e-3, -0.08626397, 0.9552406)


class Region(NamedTuple):
    """The patches that a step computes. Beyond them it sees what it would beyond the image."""

    top: int
    bottom: int
    left: int
    right: int


class State(NamedTuple):
    """What the steps share. A ring holds row r at r modulo its length."""

    q: int
    """Patch (row, column) covers the q x q cells of 2 x 2 pixels from there on."""
    noisy: np.ndarray
    """Cells, within a border of q - 1 empty ones."""
    estimate: np.ndarray
    level: np.ndarray
    spectrum: np.ndarray
    """For each patch, its row in the steps' deviations and biases."""
    codes: np.ndarray
    """A ring, as is the context."""
    context: np.ndarray
    # The rest holds nothing from one row to the next.
    scratch: np.ndarray
    activity: np.ndarray
    products: np.ndarray
    patches: np.ndarray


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
def _analyse(row: int, region: Region, step: Step, state: State, spectra: np.ndarray) -> None:
    """codes += A estimate. How active they are, with the context, goes to Winograd's domain."""
    q, _, estimate, level, which, codes, context, scratch, activity, _, _ = state
    (_, _, left, right), (size, atoms), width = region, step.analysis.shape, context.shape[2]
    slot, run, dilation = row % len(codes), size // q, step.dilation
    for start in range(left, right, CHUNK):
        count = min(CHUNK, right - start)
        patches = matrix_at(scratch, 0, count, size, size + LANES)
        for i in range(q):
            for e in range(0, run, LANES):
                for p in range(count):
                    store(patches, (p, i * run + e), load(estimate, (row + i, start + p, e)))
        u = matrix_at(codes, (slot, start), count, atoms)
        if step.is_first:
            matmul(patches, step.analysis, u)
        else:
            matmul_add(patches, step.analysis, u)

        sizes = matrix_at(scratch, 0, count, atoms)
        features = matrix_at(context, (slot, start), count, width)
        squeezed = matrix_at(activity, dilation + start - left, count, width)
        for p in range(count):
            twice, own = 2 * splat(level[row, start + p]), which[row, start + p]
            for a in range(0, atoms, LANES):
                magnitude = abs(load(u, (p, a)))
                store(
                    sizes, (p, a), magnitude / fma(load(step.deviation, (own, a)), twice, magnitude)
                )
            for f in range(0, width, LANES):
                kept = splat(0, features) if step.is_first else 0.5 * load(features, (p, f))
                store(features, (p, f), kept)
                store(squeezed, (p, f), kept)
        matmul_add(sizes, step.squeeze, squeezed)

    span = dilation * width
    for f in range(0, span, LANES):
        store(activity, (0, f), splat(0, activity))
    for f in range(0, (OUTPUTS + 1) * span, LANES):
        store(activity, (dilation + right - left, f), splat(0, activity))
    for block in range(0, right - left, OUTPUTS * dilation):
        target = row % len(spectra), 0, block // OUTPUTS
        spectrum = matrix_at(spectra, target, PRODUCTS, span, spectra.shape[2] * width)
        matmul(TRANSFORM_IN, matrix_at(activity, block, PRODUCTS, span), spectrum)


@helper
def _shrink(row: int, region: Region, step: Step, state: State, spectra: np.ndarray) -> None:
    """Mix the activity into the context, clip the codes by it, and set patches = B codes."""
    _, _, _, level, which, codes, context, scratch, _, products, patches = state
    (top, bottom, left, right), (width, atoms) = region, step.expand.shape
    slot, dilation = row % len(codes), step.dilation
    span, groups = dilation * width, -((left - right) // (OUTPUTS * dilation)) * dilation
    for k in range(PRODUCTS):
        product = matrix_at(products, k, groups, width)
        centre = matrix_at(spectra, (row % len(spectra), k), groups, width)
        matmul(centre, matrix_at(step.mix, (k, 1), width, width), product)
        for i in range(0, 3, 2):
            near = row + (i - 1) * dilation
            if top <= near < bottom:
                beside = matrix_at(spectra, (near % len(spectra), k), groups, width)
                matmul_add(beside, matrix_at(step.mix, (k, i), width, width), product)

    for start in range(left, right, CHUNK):
        count = min(CHUNK, right - start)
        for block in range(0, count, OUTPUTS * dilation):
            source = 0, (start - left + block) // OUTPUTS
            spectrum = matrix_at(products, source, PRODUCTS, span, products.shape[1] * width)
            matmul(TRANSFORM_OUT, spectrum, matrix_at(scratch, block * width, OUTPUTS, span))
        features = matrix_at(context, (slot, start), count, width)
        for p in range(count):
            own = which[row, start + p]
            for f in range(0, width, LANES):
                mixed = load(scratch, p * width + f) + load(step.mix_bias, (own, f))
                store(features, (p, f), load(features, (p, f)) + maximum(mixed, 0))

        scores = matrix_at(scratch, 0, count, atoms)
        matmul(features, step.expand, scores)
        z = matrix_at(codes, (slot, start), count, atoms)
        for p in range(count):
            here, own = splat(level[row, start + p]), which[row, start + p]
            for a in range(0, atoms, LANES):
                score = load(scores, (p, a)) + load(step.threshold_bias, a)
                threshold = _softplus(score) * (load(step.deviation, (own, a)) * here)
                store(z, (p, a), minimum(maximum(load(z, (p, a)), -threshold), threshold))
        matmul(z, step.synthesis, matrix_at(patches, start, count, patches.shape[1]))


@helper
def _subtract(row: int, region: Region, state: State, partial: np.ndarray) -> None:
    """Add the patches up, and set estimate = noisy - their sum in the row of cells that is done.

    partial[i] is what the rows so far have put on the cells i rows further down.
    """
    q, noisy, estimate, _, _, _, _, _, _, _, patches = state
    (top, _, left, right), cell = region, noisy.shape[2]
    for e in range(0, cell, LANES):
        for i in range(q):
            for column in range(left + q - 1, right):
                removed = load(partial, (i + 1, column, e))
                for j in range(q):
                    removed += load(patches, (column - j, (i * q + j) * cell + e))
                store(partial, (i, column, e), removed)
        if row >= top + q - 1:
            for column in range(left + q - 1, right):
                cleaned = load(noisy, (row, column, e)) - load(partial, (0, column, e))
                store(estimate, (row, column, e), cleaned, cell - e)


@kernel
def advance(
    start: int,
    stop: int,
    region: Region,
    step: Step,
    state: State,
    spectra: np.ndarray,
    partial: np.ndarray,
) -> None:
    """Begin these rows, and finish those `dilation` above them, whose neighbours are then known."""
    for row in range(max(start, region.top), min(stop, region.bottom + step.dilation)):
        if row < region.bottom:
            _analyse(row, region, step, state, spectra)
        if row - step.dilation >= region.top:
            _shrink(row - step.dilation, region, step, state, spectra)
            _subtract(row - step.dilation, region, state, partial)


@kernel
def sum_taps(source: np.ndarray, taps: int, stride: int, out: np.ndarray, margin: int) -> None:
    """Sums of `taps` entries, `stride` apart, from source[y, x] on: into out[y + margin, x]."""
    for y in range(len(out) - 2 * margin):
        for x in range(0, out.shape[1], LANES):
            count, total = out.shape[1] - x, splat(0, out)
            for tap in range(taps):
                total += load(source, (y, x + tap * stride), count)
            store(out, (y + margin, x), total, count)
