"""The forward pass on the CPU. Rows stream through the steps, so little state is alive at once."""

import math
from collections.abc import Sequence

import numpy as np

from fewatoms.denoising.unrolled.kernels import CHUNK, Region, State, advance
from fewatoms.denoising.unrolled.steps import OUTPUTS, PRODUCTS, Step
from fewatoms.kernels.vector import LANES, aligned_zeros, whole_vectors

_BAND = 32
"""Rows of patches that a step takes at a time, while its weights are in the cache."""


def _readable_past_end(*shape: int) -> np.ndarray:
    size = math.prod(shape)
    return aligned_zeros((size + LANES,))[:size].reshape(shape)


def _pixels_of(cells: np.ndarray) -> np.ndarray:
    """A view in the order (row of cells, row within, column of cells, column within, channel)."""
    return cells.reshape(*cells.shape[:2], 2, 2, -1).transpose(0, 3, 1, 2, 4)


def run_steps(
    image: np.ndarray, level: np.ndarray, steps: Sequence[Step], regions: Sequence[Region]
) -> np.ndarray:
    """The estimate from `image`: (Y, X, C) with even sides, in units of sigma, less its local mean.

    `level` has one entry for each patch. Each region lies within the one before.
    """
    (rows, columns), (height, breadth, channels) = level.shape, image.shape
    q, cell, (width, atoms) = rows - height // 2 + 1, 4 * channels, steps[0].expand.shape
    delay = sum(step.dilation + q - 1 for step in steps)
    ring = min(delay + _BAND, rows)
    groups = (columns + CHUNK) // OUTPUTS | 1  # odd, against conflicts in the cache
    state = State(
        q,
        noisy=_readable_past_end(rows + q - 1, columns + q - 1, cell),
        estimate=_readable_past_end(rows + q - 1, columns + q - 1, cell),
        level=level,
        codes=aligned_zeros((ring, columns, atoms)),
        context=aligned_zeros((ring, columns, width)),
        scratch=aligned_zeros((CHUNK * max(atoms, width, q * q * cell + LANES),)),
        activity=aligned_zeros((columns + 2 * CHUNK, width)),
        products=aligned_zeros((PRODUCTS, groups, width)),
        patches=_readable_past_end(columns, steps[0].synthesis.shape[1]),
    )
    ends = np.cumsum([2 * step.dilation + 1 for step in steps])
    spectra = np.split(aligned_zeros((ends[-1], PRODUCTS, groups, width)), ends[:-1])
    partial = aligned_zeros((len(steps), q + 1, columns, whole_vectors(cell)))

    inside, blocks = np.s_[q - 1 : rows, q - 1 : columns], (height // 2, 2, -1, 2, channels)
    _pixels_of(state.noisy[inside])[...] = image.reshape(blocks)
    state.estimate[...] = state.noisy
    for start in range(0, rows + delay, _BAND):
        for k, step in enumerate(steps):
            advance(start, start + _BAND, regions[k], step, state, spectra[k], partial[k])
            start -= step.dilation + q - 1
    return _pixels_of(state.estimate[inside]).reshape(height, breadth, channels)
