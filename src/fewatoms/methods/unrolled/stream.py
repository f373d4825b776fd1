"""The forward pass on the CPU. Rows stream through the steps, so little state is alive at once."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fewatoms.base.parallel import in_waves, spare_threads
from fewatoms.kernels.dot import Dots
from fewatoms.kernels.fours import zero_fours
from fewatoms.kernels.vector import aligned_zeros, whole_vectors
from fewatoms.methods.unrolled.kernels import CHUNK, MARGIN, Plane, Rings, Scratch, run_steps
from fewatoms.methods.unrolled.start import box_means, first_estimate, removed_pixels
from fewatoms.methods.unrolled.steps import LARGEST_SHORT, UNITS_PER_SIGMA, Noise, Steps, prepared
from fewatoms.weights import MEAN_RADIUS, Weights

Regions = tuple[tuple[int, ...], ...]
"""See `Plane.regions`. Each lies within the one before."""

_SMALL_CELLS = 48**2
_local = threading.local()
_BAND_PATCHES = 4096
"""In a band, which a thread takes through a step at a time."""
_BORDER = 16
"""In pixels: even, and enough for the local mean and the largest patch."""
_LARGEST_PIXEL = 0.8 * LARGEST_SHORT
_LOWEST_LEVEL = 1 / 8
"""Beyond these, shorts would saturate, or their rounding would show beside the noise."""


def _row_length(columns: int) -> int:
    """An odd number of cache lines, so that the rows fall into different sets of the cache."""
    return (columns + -columns % 16) | 16


def _patch_offsets(pixels: np.ndarray, q: int) -> np.ndarray:
    rows, columns, words = np.ix_(range(q), range(q), range(pixels.shape[1] * pixels.shape[2]))
    offsets = (rows * pixels.strides[0] + words * pixels.strides[2]) // 4 + columns
    return offsets.astype(np.int32).ravel()


def _shares(length: int, total: int) -> np.ndarray:
    """For each place on a bordered axis: 1 over how many pixels its box holds, or 0 outside."""
    places, shares = np.arange(length), np.zeros(total, np.float32)
    counts = np.minimum(places, MEAN_RADIUS) + 1 + np.minimum(places[::-1], MEAN_RADIUS)
    shares[_BORDER : _BORDER + length] = 1 / counts
    return shares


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
        height, breadth = (2 * count for count in cells)
        bordered, length = (cells[0] + _BORDER, channels), _row_length(columns + MARGIN + 8)
        reach, short, count = (
            2 * steps.dilations.max(),
            precision.dots.of_shorts.inputs,
            len(bounds),
        )
        atoms, width = (-(-size // 8) * 2 for size in (weights.shape.atoms, weights.shape.width))
        lags = np.append(0, np.cumsum(steps.dilations + q - 1))
        self._turns = range(regions[0, 0] - reach // 2, regions[-1, 1] + lags[-1])
        self._band = -(-_BAND_PATCHES // columns)
        self._threads = max(min(threads, rows // (2 * self._band), count), 1)
        self._in_bands = self._threads > 1 or len(set(self._dots)) > 1
        ring = min(lags[-1] + 1 + self._in_bands * self._threads * self._band, rows)
        self._plane = plane = Plane(
            q,
            _BORDER // 2 - q + 1,
            regions,
            lags,
            noisy=zero_fours(bordered, length),
            estimate=zero_fours(bordered, length),
            rounded=zero_fours(bordered, length, short),
            fits=np.empty(rows, bool),
            level=np.ones((rows, whole_vectors(columns)), np.float32),
            spectrum=np.zeros((rows, whole_vectors(columns)), np.int32),
        )
        self._columns = columns
        self._inside = np.s_[_BORDER : _BORDER + height, _BORDER : _BORDER + breadth]
        self._down = _shares(height, 2 * bordered[0])[_BORDER:-_BORDER]
        self._across = _shares(breadth, 2 * length).repeat(channels)
        self._sums = aligned_zeros((3, len(self._across)))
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
                    in_rounded=_patch_offsets(plane.rounded, q),
                    in_estimate=_patch_offsets(plane.estimate, q),
                    in_activity=np.empty(own.mix.shape[1] - 2, np.int32),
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
    ) -> np.ndarray:
        """The noise in (Y, X, C) pixels. The next call overwrites it.

        `level` and `spectrum` are those of each patch, or of all.
        """
        plane, unit, columns = self._plane, sigma / UNITS_PER_SIGMA, self._columns
        # Before the steps and after them, the memory of the noisy cells holds rows of pixels.
        cells = plane.noisy.reshape(len(plane.noisy), 2, -1, 2, image.shape[2])
        pixels = cells.reshape(2 * len(cells), -1, image.shape[2])[self._inside]
        np.divide(image, unit, out=pixels)
        plane.level[:, :columns], plane.spectrum[:, :columns] = level, spectrum
        plane.spectrum[:, columns:], self._removed[...] = plane.spectrum[:, columns - 1, None], 0
        self._start(cells)
        self._run(noise)
        removed_pixels(plane.noisy, plane.estimate, unit, cells)
        return pixels

    def clear(self) -> None:
        """What one plane leaves behind, the next multiplies by 0. That would not remove a NaN."""
        plane = self._plane
        for array in plane.noisy, plane.estimate, self._sums, self._codes, self._context:
            array[...] = 0

    def _run(self, noise: Noise) -> None:
        """Threads take bands of turns, each a step behind the last. The result is the same."""
        starts, count = self._turns[:: self._band], len(self._dots)

        def run(turns: tuple[int, int], chosen: tuple[int, int], thread: int) -> None:
            steps, rings, scratch = self._states[self._dots[chosen[0]]]
            run_steps(turns, chosen, steps, noise, self._plane, rings, scratch[thread])

        def advance(band: int, k: int) -> None:
            run((starts[band], starts[band] + self._band), (k, k + 1), band % self._threads)

        if self._in_bands:
            in_waves(advance, len(starts), count, self._threads)
        else:
            run((self._turns.start, self._turns.stop), (0, count), 0)

    def _start(self, cells: np.ndarray) -> None:
        """The local mean is a box applied twice, each time over the pixels that are there."""
        plane, sizes = self._plane, np.empty(len(cells), np.float32)
        pixels, means = (each.reshape(2 * len(each), -1) for each in (cells, plane.estimate))
        box = MEAN_RADIUS, cells.shape[4], self._down, self._across, self._sums
        box_means(pixels[_BORDER:], *box, means[_BORDER:], False)
        box_means(means[_BORDER:], *box, pixels[_BORDER:], True)
        first_estimate(cells, plane.noisy, plane.estimate, plane.rounded, sizes)
        is_large = sizes[plane.corner : -plane.corner] > _LARGEST_PIXEL
        plane.fits[...] = ~np.convolve(is_large, np.ones(plane.q, bool), "valid")
        plane.fits[...] &= (plane.level.min(1) > _LOWEST_LEVEL) & (
            plane.rounded.dtype != np.float32
        )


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
