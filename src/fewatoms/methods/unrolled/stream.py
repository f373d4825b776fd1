"""The forward pass on the CPU. Rows stream through the steps, so little state is alive at once."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fewatoms.base.parallel import in_waves, spare_threads
from fewatoms.kernels.dot import Dots
from fewatoms.kernels.fours import zero_fours
from fewatoms.kernels.narrow import BLOCK_ROWS
from fewatoms.kernels.vector import aligned_zeros, whole_vectors
from fewatoms.methods.unrolled.kernels import run_steps
from fewatoms.methods.unrolled.state import (
    BOX_ROWS,
    CHUNK,
    MARGIN,
    RADIUS,
    Ends,
    Plane,
    Rings,
    Scratch,
)
from fewatoms.methods.unrolled.steps import UNITS_PER_SIGMA, Noise, Steps, prepared
from fewatoms.weights import Weights

Regions = tuple[tuple[int, ...], ...]
"""See `Plane.regions`. Each lies within the one before."""

_SMALL_CELLS = 48**2
_local = threading.local()
_BAND_PATCHES = 4096
"""In a band, which a thread takes through a step at a time."""
_LOWEST_LEVEL = 1 / 8
"""Below this, the rounding of shorts would show beside the noise."""


def _row_length(columns: int) -> int:
    """An odd number of cache lines, so that the rows fall into different sets of the cache."""
    return (columns + -columns % 16) | 16


def _shares(width: int) -> np.ndarray:
    """See `Ends.shares`, for one channel."""
    places, shares = np.arange(width), np.zeros(whole_vectors(width + 3 * MARGIN), np.float32)
    counts = np.minimum(places, RADIUS) + 1 + np.minimum(places[::-1], RADIUS)
    shares[MARGIN : MARGIN + width] = 1 / counts
    return shares


def _flat_rows(image: np.ndarray) -> tuple[np.ndarray, int]:
    """See `Ends.pixels` and `Ends.stride`. A crop of float32 pixels is not copied."""
    row, stride = image[0], image.strides[0]
    is_crop = row.flags.contiguous and image.flags.aligned and stride > 0
    if not (is_crop and row.dtype == np.float32):
        image, stride = np.array(image, np.float32, order="C"), 4 * row.size
    length = (len(image) - 1) * stride // 4 + row.size
    return as_strided(image, (length,), (4,), writeable=False), stride // 4


class Precision(NamedTuple):
    dots: Dots
    fine_steps: int = 0
    """So many of the first steps have shorts in their threshold network too."""

    def of_step(self, k: int) -> Dots:
        return (
            self.dots._replace(of_bytes=self.dots.of_shorts) if k < self.fine_steps else self.dots
        )


class Stream:
    """The state for planes of so many cells, down and across. One plane after another uses it.

    A cell is 2 x 2 pixels, and a patch is q cells wide.
    """

    def __init__(
        self,
        weights: Weights,
        precision: Precision,
        cells: tuple[int, int],
        bounds: Regions,
        threads: int,
    ) -> None:
        self._dots = [precision.of_step(k) for k in range(len(bounds))]
        steps, regions = prepared(weights, self._dots[-1]), np.array(bounds)
        channels, q = weights.shape.channels, weights.shape.side // 2
        rows, columns = (count + q - 1 for count in cells)
        reach = 2 * steps.dilations.max()
        length = _row_length(whole_vectors(columns) + 2 * MARGIN)
        short, count = precision.dots.of_shorts.inputs, len(bounds)
        # In fours, of whole blocks of rows.
        atoms, width = (
            -(-size // BLOCK_ROWS) * BLOCK_ROWS // 4
            for size in (weights.shape.atoms, weights.shape.width)
        )
        lags = np.append(0, np.cumsum(steps.dilations + q - 1))
        self._turns = range(-RADIUS, regions[-1, 1] + lags[-1])
        self._band = -(-_BAND_PATCHES // columns)
        self._threads = max(min(threads, rows // (2 * self._band), count), 1)
        self._in_bands = self._threads > 1 or len(set(self._dots)) > 1
        ring = lags[-1] + 1 + self._in_bands * self._threads * self._band
        pixels, ring = (min(ring, rows) + q - 1, channels), min(ring, rows)
        self._plane = Plane(
            q,
            regions,
            lags,
            noisy=zero_fours(pixels, length),
            estimate=zero_fours(pixels, length),
            rounded=zero_fours(pixels, length, short),
            fits=np.empty(rows, bool),
            level=np.ones((rows, whole_vectors(columns)), np.float32),
            spectrum=np.zeros((rows, whole_vectors(columns)), np.int32),
        )
        self._columns = columns
        self._shares = _shares(2 * cells[1]).repeat(channels)
        self._lines = aligned_zeros((3, BOX_ROWS, _row_length(len(self._shares))))
        self._codes = zero_fours((ring, -(-columns // CHUNK), atoms), CHUNK, short)
        self._context = zero_fours((ring, -(-columns // CHUNK), width), CHUNK)
        self._removed = zero_fours((count, q, channels), length)

        def state(dots: Dots) -> tuple[Steps, Rings, list[Scratch]]:
            own, small = prepared(weights, dots), dots.of_bytes.inputs
            activity = zero_fours((count, reach + 1, width), length, small)
            scratch = [
                Scratch(
                    sums=zero_fours((max(atoms, width, q * q * channels + 1),), CHUNK),
                    small=zero_fours((max(atoms, width),), CHUNK, small),
                    in_chunk=CHUNK * np.arange(4 * max(atoms, width), dtype=np.int32),
                    in_ring=np.empty(4 * max(9 * width, q * q * channels), np.int32),
                )
                for _ in range(self._threads)
            ]
            return own, Rings(self._codes, self._context, activity, self._removed), scratch

        self._states = {dots: state(dots) for dots in set(self._dots)}

    def __call__(
        self,
        image: np.ndarray,
        sigma: float,
        noise: Noise,
        level: np.ndarray | float,
        spectrum: np.ndarray | int,
        corner: tuple[int, int],
        out: np.ndarray,
    ) -> None:
        """out = the noise in (Y, X, C) pixels, in whole cells from the cell `corner` on.

        `level` and `spectrum` are those of each patch, or of all.
        """
        plane, columns, (height, width, channels) = self._plane, self._columns, image.shape
        plane.level[:, :columns], plane.spectrum[:, :columns] = level, spectrum
        plane.spectrum[:, columns:] = plane.spectrum[:, columns - 1, None]
        plane.fits[...] = (plane.level.min(1) > _LOWEST_LEVEL) & (plane.rounded.dtype != np.float32)
        self._removed[...] = self._lines[:2] = self._lines[2, :2] = 0
        unit, cells = (
            np.float32(sigma / UNITS_PER_SIGMA),
            out.reshape(len(out) // 2, 2, -1, 2, channels),
        )
        lines = self._shares, self._lines
        self._run(noise, Ends(*_flat_rows(image), height, width, unit, *lines, cells, corner))

    def clear(self) -> None:
        """What one plane leaves behind, the next multiplies by 0. That would not remove a NaN."""
        for array in self._lines, self._codes, self._context:
            array[...] = 0

    def _run(self, noise: Noise, ends: Ends) -> None:
        """Threads take bands of turns, each a step behind the last. The result is the same."""
        starts, count = self._turns[:: self._band], len(self._dots)

        def run(turns: tuple[int, int], chosen: tuple[int, int], thread: int) -> None:
            steps, rings, scratch = self._states[self._dots[chosen[0]]]
            run_steps(turns, chosen, steps, noise, self._plane, rings, scratch[thread], ends)

        def advance(band: int, k: int) -> None:
            run((starts[band], starts[band] + self._band), (k, k + 1), band % self._threads)

        if self._in_bands:
            in_waves(advance, len(starts), count, self._threads)
        else:
            run((self._turns.start, self._turns.stop), (0, count), 0)


def stream_for(
    weights: Weights, precision: Precision, cells: tuple[int, int], regions: Regions
) -> Stream:
    """Each thread keeps its last few small ones, which cost as much to make as to use."""
    if math.prod(cells) > _SMALL_CELLS:
        return Stream(weights, precision, cells, regions, spare_threads())
    if not hasattr(_local, "streams"):
        _local.streams = lru_cache(maxsize=3)(Stream)
    stream = _local.streams(weights, precision, cells, regions, 1)
    stream.clear()
    return stream
