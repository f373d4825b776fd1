"""The arithmetic of one step, a row of patches at a time.

Patch (row, column) covers the q x q cells from there on in `noisy` and `estimate`, which have a
border of q - 1 empty cells. `codes`, `context` and `spectra` are rings of rows.
"""

from typing import Any

import numpy as np

from fewatoms.denoising.unrolled.steps import OUTPUTS, PRODUCTS, TRANSFORM_IN, TRANSFORM_OUT
from fewatoms.kernels.jit import helper, kernel
from fewatoms.kernels.matmul import matmul, matmul_add, matrix_at
from fewatoms.kernels.vector import LANES, fma, load, maximum, minimum, splat, store

CHUNK = 48
"""Patches that go through the products together, in the L1 cache. Whole Winograd blocks."""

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


@kernel
def analyse(
    rows: tuple[int, int],
    columns: tuple[int, int],
    first: bool,
    q: int,
    estimate: np.ndarray,
    level: np.ndarray,
    codes: np.ndarray,
    context: np.ndarray,
    spectra: np.ndarray,
    scratch: np.ndarray,
    activity: np.ndarray,
    dilation: int,
    analysis: np.ndarray,
    squeeze: np.ndarray,
    deviation: np.ndarray,
) -> None:
    """codes += A estimate. How active they are, with the context, goes to Winograd's domain."""
    (left, right), (patch_size, atoms), width = columns, analysis.shape, context.shape[2]
    run, span = patch_size // q, dilation * width
    for row in range(*rows):
        slot = row % len(codes)
        for start in range(left, right, CHUNK):
            count = min(CHUNK, right - start)
            for i in range(q):
                for e in range(0, run, LANES):
                    for p in range(count):
                        entries = load(estimate, (row + i, start + p, e))
                        store(scratch, p * (patch_size + LANES) + i * run + e, entries)
            patches = matrix_at(scratch, 0, count, patch_size, patch_size + LANES)
            u = matrix_at(codes, (slot, start), count, atoms)
            if first:
                matmul(patches, analysis, u)
            else:
                matmul_add(patches, analysis, u)

            sizes = matrix_at(scratch, 0, count, atoms)
            mixed = matrix_at(activity, dilation + start - left, count, width)
            for p in range(count):
                twice = 2 * splat(level[row, start + p])
                for a in range(0, atoms, LANES):
                    size = abs(load(u, (p, a)))
                    store(sizes, (p, a), size / fma(load(deviation, a), twice, size))
                for f in range(0, width, LANES):
                    kept = splat(0, context) if first else load(context, (slot, start + p, f)) / 2
                    store(context, (slot, start + p, f), kept)
                    store(mixed, (p, f), kept)
            matmul_add(sizes, squeeze, mixed)

        for f in range(0, span, LANES):
            store(activity, (0, f), splat(0, activity))
        for f in range(0, (OUTPUTS + 1) * span, LANES):
            store(activity, (dilation + right - left, f), splat(0, activity))
        for block in range(0, right - left, OUTPUTS * dilation):
            target = (row % len(spectra), 0, block // OUTPUTS)
            stride = spectra.shape[2] * width
            spectrum = matrix_at(spectra, target, PRODUCTS, span, stride)
            matmul(TRANSFORM_IN, matrix_at(activity, block, PRODUCTS, span), spectrum)


@kernel
def shrink(
    rows: tuple[int, int],
    window: tuple[int, int, int, int],
    q: int,
    noisy: np.ndarray,
    estimate: np.ndarray,
    level: np.ndarray,
    codes: np.ndarray,
    context: np.ndarray,
    spectra: np.ndarray,
    partial: np.ndarray,
    scratch: np.ndarray,
    products: np.ndarray,
    patches: np.ndarray,
    dilation: int,
    mix: np.ndarray,
    mix_bias: np.ndarray,
    expand: np.ndarray,
    threshold_bias: np.ndarray,
    deviation: np.ndarray,
    synthesis: np.ndarray,
) -> None:
    """Mix the activity into the context, clip the codes by it, and set estimate = noisy - B codes."""
    (top, bottom, left, right), (width, atoms), cell = window, expand.shape, noisy.shape[2]
    span = dilation * width
    groups = -(-(right - left) // (OUTPUTS * dilation)) * dilation
    for row in range(*rows):
        slot = row % len(codes)
        for k in range(PRODUCTS):
            product = matrix_at(products, k, groups, width)
            centre = matrix_at(spectra, (row % len(spectra), k), groups, width)
            matmul(centre, matrix_at(mix, (k, 1), width, width), product)
            for i in range(0, 3, 2):
                near = row + (i - 1) * dilation
                if top <= near < bottom:
                    beside = matrix_at(spectra, (near % len(spectra), k), groups, width)
                    matmul_add(beside, matrix_at(mix, (k, i), width, width), product)

        for start in range(left, right, CHUNK):
            count = min(CHUNK, right - start)
            for block in range(0, count, OUTPUTS * dilation):
                source, stride = (0, (start - left + block) // OUTPUTS), products.shape[1] * width
                spectrum = matrix_at(products, source, PRODUCTS, span, stride)
                matmul(TRANSFORM_OUT, spectrum, matrix_at(scratch, block * width, OUTPUTS, span))
            features = matrix_at(context, (slot, start), count, width)
            for p in range(count):
                for f in range(0, width, LANES):
                    mixed = load(scratch, p * width + f) + load(mix_bias, f)
                    store(features, (p, f), load(features, (p, f)) + maximum(mixed, 0))

            scores = matrix_at(scratch, 0, count, atoms)
            matmul(features, expand, scores)
            z = matrix_at(codes, (slot, start), count, atoms)
            for p in range(count):
                here = splat(level[row, start + p])
                for a in range(0, atoms, LANES):
                    score = load(scores, (p, a)) + load(threshold_bias, a)
                    threshold = _softplus(score) * (load(deviation, a) * here)
                    store(z, (p, a), minimum(maximum(load(z, (p, a)), -threshold), threshold))
            matmul(z, synthesis, matrix_at(patches, start, count, patches.shape[1]))

        # partial[i] sums what the rows so far put on the cells i rows down; partial[0] is complete.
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
def sum_taps(source: np.ndarray, taps: int, stride: int, out: np.ndarray, margin: int) -> None:
    """Sums of `taps` entries, `stride` apart, from source[y, x] on: into out[y + margin, x]."""
    for y in range(len(out) - 2 * margin):
        for x in range(0, out.shape[1], LANES):
            count, total = out.shape[1] - x, splat(0, out)
            for tap in range(taps):
                total += load(source, (y, x + tap * stride), count)
            store(out, (y + margin, x), total, count)
