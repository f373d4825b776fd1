"""The forward pass on the CPU. Rows stream through the steps, so little state is alive at once."""

import math
from collections.abc import Sequence

import numpy as np

from fewatoms.kernels.vector import LANES, aligned_zeros, whole_vectors
from fewatoms.methods.unrolled.kernels import CHUNK, Region, State, advance
from fewatoms.methods.unrolled.steps import OUTPUTS, PRODUCTS, Step

_BAND = 32
"""Rows of patches that a step takes at a time, while its weights are in the cache."""


def _readable_past_end(*shape: int) -> np.ndarray:
    size = math.prod(shape)
    return aligned_zeros((size + LANES,))[:size].reshape(shape)


def _pixels_of(cells: np.ndarray) -> np.ndarray:
    """A view in the order (row of cells, row within, column of cells, column within, channel)."""
    return cells.reshape(*cells.shape[:2], 2, 2, -1).transpose(0, 3, 1, 2, 4)


class Stream:
    """The state for planes of so many cells, down and across. One plane after another uses it.

    A patch is q cells wide. Each region lies within the one before.
    """

    def __init__(
        self,
        cells: Sequence[int],
        q: int,
        channels: int,
        steps: Sequence[Step],
        regions: Sequence[Region],
    ) -> None:
        rows, columns = (count + q - 1 for count in cells)
        cell, (width, atoms) = 4 * channels, steps[0].expand.shape
        delay = sum(step.dilation + q - 1 for step in steps)
        ring = min(delay + _BAND, rows)
        groups = (columns + CHUNK) // OUTPUTS | 1  # odd, against conflicts in the cache
        self._state = State(
            q,
            noisy=_readable_past_end(rows + q - 1, columns + q - 1, cell),
            estimate=_readable_past_end(rows + q - 1, columns + q - 1, cell),
            level=np.empty((rows, columns), np.float32),
            spectrum=np.empty((rows, columns), np.int32),
            codes=aligned_zeros((ring, columns, atoms)),
            context=aligned_zeros((ring, columns, width)),
            scratch=aligned_zeros((CHUNK * max(atoms, width, q * q * cell + LANES),)),
            activity=aligned_zeros((columns + 2 * CHUNK, width)),
            products=aligned_zeros((PRODUCTS, groups, width)),
            patches=_readable_past_end(columns, steps[0].synthesis.shape[1]),
        )
        lengths = [2 * step.dilation + 1 for step in steps]
        if ring == rows:  # all rows fit, so each step ends before the next begins, in its memory
            shared = aligned_zeros((max(lengths), PRODUCTS, groups, width))
            spectra, band = [shared[:length] for length in lengths], rows + delay
        else:
            spectra, band = [aligned_zeros((n, PRODUCTS, groups, width)) for n in lengths], _BAND
        self._partial = aligned_zeros((len(steps), q + 1, columns, whole_vectors(cell)))
        self._turns = list(zip(regions, spectra, self._partial, strict=True))
        self._starts = range(0, rows + delay, band)

    def __call__(
        self,
        image: np.ndarray,
        steps: Sequence[Step],
        level: np.ndarray | float,
        spectrum: np.ndarray | int,
    ) -> np.ndarray:
        """The estimate from (Y, X, C) pixels in units of sigma, less their local mean.

        `level` and `spectrum` are those of each patch, or of all.
        """
        state, (height, _, channels) = self._state, image.shape
        q, (rows, columns) = state.q, state.level.shape
        inside, blocks = np.s_[q - 1 : rows, q - 1 : columns], (height // 2, 2, -1, 2, channels)
        _pixels_of(state.noisy[inside])[...] = image.reshape(blocks)
        state.estimate[...], state.level[...], self._partial[...] = state.noisy, level, 0
        state.spectrum[...] = spectrum
        for start in self._starts:
            for step, (region, spectra, partial) in zip(steps, self._turns, strict=True):
                advance(start, start + self._starts.step, region, step, state, spectra, partial)
                start -= step.dilation + q - 1
        return _pixels_of(state.estimate[inside]).reshape(image.shape)
