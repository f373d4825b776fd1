"""The forward pass on the CPU. Rows stream through the steps, so little state is alive at once."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fewatoms.base.parallel import in_waves, spare_threads
from fewatoms.kernels.dot import Dots
from fewatoms.kernels.narrow import BLOCK_ROWS
from fewatoms.kernels.vector import LANES, aligned_zeros, whole_vectors
from fewatoms.methods.unrolled.kernels import CHUNK, Plane, Rings, Scratch, run_steps
from fewatoms.methods.unrolled.start import box_means, first_estimate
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


def _with_room(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros, past whose end a product or a vector may go."""
    size = math.prod(shape)
    return aligned_zeros((size + BLOCK_ROWS * shape[-1] + LANES,), dtype)[:size].reshape(shape)


def _patch_offsets(pixels: np.ndarray, q: int) -> np.ndarray:
    row, pair = (stride // 4 for stride in pixels.strides[:2])
    return np.add.outer(row * np.arange(2 * q), np.arange(q * pair)).astype(np.int32).ravel()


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
        # Rows are whole vectors.
        bordered = height + 2 * _BORDER, whole_vectors(breadth + 2 * _BORDER) // 2, 2 * channels
        reach = 2 * steps.dilations.max()
        atoms, width, size = (each.shape[2] for each in (steps.expand, steps.mix, steps.synthesis))
        short, count = precision.dots.of_shorts.inputs, len(regions)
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
            noisy=_with_room(bordered),
            estimate=_with_room(bordered),
            rounded=_with_room(bordered, short),
            fits=np.empty(rows, bool),
            level=np.empty((rows, columns), np.float32),
            spectrum=np.empty((rows, columns), np.int32),
        )
        self._inside = np.s_[_BORDER : _BORDER + height, _BORDER : _BORDER + breadth]
        self._down = _shares(height, bordered[0])[_BORDER:-_BORDER]
        self._across = _shares(breadth, 2 * bordered[1]).repeat(channels)
        self._sums = aligned_zeros((3, len(self._across)))
        self._codes = _with_room((ring, columns, atoms), short)
        self._context = _with_room((ring, columns, width))
        self._partial = _with_room((count, columns, size + whole_vectors(4 * channels * q)))

        def state(dots: Dots) -> tuple[Steps, Rings, list[Scratch]]:
            own, small = prepared(weights, dots), dots.of_bytes.inputs
            activity = _with_room((count, reach + 1, columns + reach, width), small)
            scratch = [
                Scratch(
                    sums=aligned_zeros((CHUNK, max(atoms, width, size))),
                    small=aligned_zeros((CHUNK, max(atoms, width)), small),
                    removed=aligned_zeros((2 * channels * columns + LANES,)),
                    adjacent=np.arange(max(atoms, width), dtype=np.int32),
                    in_rounded=_patch_offsets(plane.rounded, q),
                    in_estimate=_patch_offsets(plane.estimate, q),
                    in_activity=np.empty(own.mix.shape[1] - 2, np.int32),
                )
                for _ in range(self._threads)
            ]
            return own, Rings(self._codes, self._context, activity, self._partial), scratch

        self._states = {dots: state(dots) for dots in set(self._dots)}

    def __call__(
        self,
        image: np.ndarray,
        sigma: float,
        noise: Noise,
        level: np.ndarray | float,
        spectrum: np.ndarray | int,
        core: tuple[slice, ...] = (),
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """The noise in the core of (Y, X, C) pixels.

        `level` and `spectrum` are those of each patch, or of all.
        """
        plane, unit = self._plane, sigma / UNITS_PER_SIGMA
        noisy, estimate = (
            each.reshape(len(each), -1, image.shape[2])[self._inside]
            for each in (plane.noisy, plane.estimate)
        )
        np.divide(image, unit, out=noisy)
        plane.level[...], plane.spectrum[...], self._partial[...] = level, spectrum, 0
        self._start()
        self._run(noise)
        removed = np.subtract(noisy[core], estimate[core], out=out)
        removed *= unit
        return removed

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

    def _start(self) -> None:
        """The local mean is a box applied twice, each time over the pixels that are there."""
        plane, sizes = self._plane, np.empty(len(self._plane.noisy), np.float32)
        noisy, estimate, rounded = (
            each.reshape(len(each), -1) for each in (plane.noisy, plane.estimate, plane.rounded)
        )
        box = MEAN_RADIUS, plane.noisy.shape[2] // 2, self._down, self._across, self._sums
        box_means(noisy[_BORDER:], *box, estimate[_BORDER:], False)
        box_means(estimate[_BORDER:], *box, noisy[_BORDER:], True)
        first_estimate(noisy, estimate, rounded, sizes)
        is_large = (
            np.maximum(sizes[::2], sizes[1::2])[plane.corner : -plane.corner] > _LARGEST_PIXEL
        )
        plane.fits[...] = ~np.convolve(is_large, np.ones(plane.q, bool), "valid")
        plane.fits[...] &= (plane.level.min(1) > _LOWEST_LEVEL) & (rounded.dtype != np.float32)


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
