"""The forward pass on the CPU. Rows stream through the steps, so little state is alive at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewatoms.denoising.unrolled import kernels
from fewatoms.denoising.unrolled.steps import OUTPUTS, PRODUCTS, Step
from fewatoms.kernels.vector import LANES, aligned_zeros, whole_vectors

BAND = 8
"""Rows of patches that a step takes at a time."""


class Region(NamedTuple):
    """The patches that a step computes. Beyond them it sees what it would beyond the image."""

    top: int
    bottom: int
    left: int
    right: int


def _readable_past_end(*shape: int) -> np.ndarray:
    size = int(np.prod(shape))
    return aligned_zeros((size + LANES,))[:size].reshape(shape)


def run_steps(
    image: np.ndarray, level: np.ndarray, steps: Sequence[Step], regions: Sequence[Region]
) -> np.ndarray:
    """The estimate from `image`: (Y, X, C) with even sides, in units of sigma, less its local mean.

    `level` has one entry for each patch. Each region lies within the one before.
    """
    (rows, columns), (height, breadth, channels) = level.shape, image.shape
    q, cell, (width, atoms) = rows - height // 2 + 1, 4 * channels, steps[0].expand.shape
    noisy, estimate = (_readable_past_end(rows + q - 1, columns + q - 1, cell) for _ in range(2))
    inside = np.s_[q - 1 : rows, q - 1 : columns]
    _pixels_of(noisy[inside])[...] = image.reshape(height // 2, 2, breadth // 2, 2, channels)
    estimate[...] = noisy

    delay = sum(step.dilation + q - 1 for step in steps)
    codes, context = (aligned_zeros((min(delay + BAND, rows), columns, n)) for n in (atoms, width))
    groups = (columns + kernels.CHUNK) // OUTPUTS | 1  # odd, against conflicts in the cache
    spectra = [
        aligned_zeros((min(2 * step.dilation + BAND, rows), PRODUCTS, groups, width))
        for step in steps
    ]
    partial = aligned_zeros((len(steps), q + 1, columns, whole_vectors(cell)))
    products = aligned_zeros((PRODUCTS, groups, width))
    activity = aligned_zeros((columns + 2 * kernels.CHUNK, width))
    patches = _readable_past_end(columns, steps[0].synthesis.shape[1])
    scratch = aligned_zeros((kernels.CHUNK * max(atoms, width, q * q * cell + LANES),))

    for front in range(0, rows + delay, BAND):
        for k, (step, (top, bottom, left, right)) in enumerate(zip(steps, regions, strict=True)):
            state = estimate, level, codes, context, spectra[k]
            band = max(front, top), min(front + BAND, bottom)
            if band[0] < band[1]:
                weights = step.analysis, step.squeeze, step.deviation
                kernels.analyse(
                    band,
                    (left, right),
                    k == 0,
                    q,
                    *state,
                    scratch,
                    activity,
                    step.dilation,
                    *weights,
                )
            front -= step.dilation
            band = max(front, top), min(front + BAND, bottom)
            if band[0] < band[1]:
                buffers = partial[k], scratch, products, patches
                kernels.shrink(
                    band,
                    (top, bottom, left, right),
                    q,
                    noisy,
                    *state,
                    *buffers,
                    step.dilation,
                    *step[3:],
                )
            front -= q - 1
    result = np.empty_like(image)
    result.reshape(height // 2, 2, breadth // 2, 2, channels)[...] = _pixels_of(estimate[inside])
    return result


def _pixels_of(cells: np.ndarray) -> np.ndarray:
    """A view in the order (row of cells, row within, column of cells, column within, channel)."""
    return cells.reshape(*cells.shape[:2], 2, 2, -1).transpose(0, 3, 1, 2, 4)
