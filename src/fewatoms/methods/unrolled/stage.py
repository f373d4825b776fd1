"""The unrolled model as a stage: any size, any units, and only what the core needs."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from fewatoms.base.arrays import Array, is_tensor
from fewatoms.base.tile import Halo, Tile, aligned, grown, within
from fewatoms.kernels.narrow import DOTS
from fewatoms.methods.unrolled.cells import atom_gains
from fewatoms.methods.unrolled.precision import needed
from fewatoms.methods.unrolled.steps import Noise, even_noise, localised
from fewatoms.methods.unrolled.stream import Stream, stream_for
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.weights import LOWEST_LEVEL, Weights

_LAST_MARGIN = 8
"""Patches around the core that the last step computes. Each earlier step takes one more.

On paper the model sees 170 pixels far. Cut off like this, a tile of 64 pixels differs from the
whole image by about 0.01 sigma. The margin must shrink: at a fixed edge, errors build up.
"""


def _patch_means(levels: np.ndarray, side: int) -> np.ndarray:
    """Of (Z, Y, X)."""
    levels = _with_even_sides(levels)
    for axis in 1, 2:
        lead, size = (slice(None),) * axis, levels.shape[axis]
        pairs = levels[*lead, ::2] + levels[*lead, 1::2]
        ends = (2 * levels.take([end] * (side // 2 - 1), axis) for end in (0, size - 1))
        pairs, count = np.concatenate([next(ends), pairs, next(ends)], axis), (size + side) // 2 - 1
        levels = reduce(np.add, (pairs[*lead, i : i + count] for i in range(side // 2)))
    return np.maximum(levels / side**2, LOWEST_LEVEL)


def _with_even_sides(planes: np.ndarray) -> np.ndarray:
    """Of (Z, Y, X, ...)."""
    for axis in 1, 2:
        if (size := planes.shape[axis]) % 2:
            planes = np.concatenate([planes, planes.take([max(size - 2, 0)], axis)], axis)
    return planes


@lru_cache(maxsize=4)
def _even_noise(weights: Weights, covariance: bytes) -> Noise:
    """All white noise has the same steps, which take long to prepare beside a small image."""
    size = weights.shape.side**2 * weights.shape.channels
    return even_noise(weights, np.frombuffer(covariance, np.float32).reshape(size, size))


@dataclass(frozen=True, eq=False)
class UnrolledStage:
    weights: Weights
    noise: GaussianNoise

    @property
    def halo(self) -> Halo:
        return Halo(aligned(2 * self._margins[0]))

    @property
    def _margins(self) -> list[int]:
        return [_LAST_MARGIN + k for k in reversed(range(self.weights.shape.steps))]

    @cached_property
    def _noise(self) -> Noise:
        covariance = self.noise.patch_covariance(self.weights.shape.side) / self.noise.sigma**2
        return _even_noise(self.weights, covariance.astype(np.float32).tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.weights, self.noise)  # a copy of the steps would not be aligned

    def __call__(self, tile: Tile) -> Array:
        if self.noise.sigma == 0:
            return tile.pixels[tile.core]
        depth, y, x = tile.core
        # Patches lie on the image's even rows and columns, whatever the core.
        even = depth, slice(y.start // 2 * 2, y.stop), slice(x.start // 2 * 2, x.stop)
        seen = grown(even, self.halo, tile.pixels.shape)
        core, pixels = within(tile.core, seen)[1:], tile.pixels[seen]
        first, top, left = (
            start + part.start for start, part in zip(tile.origin, seen, strict=True)
        )
        level = None if tile.level is None else tile.level[seen]
        cells = tile.spectra and atom_gains(
            self.weights, tile.spectra, (first, top, left), pixels.shape
        )
        side = self.weights.shape.side
        if is_tensor(pixels):
            from fewatoms.methods.unrolled.gpu import denoised

            covariance = self.noise.patch_covariance(side)
            return denoised(self.weights, covariance, pixels, level, cells)[:, *core]
        noise = localised(self._noise, self.weights, cells[0]) if cells else self._noise
        levels = np.ones(len(pixels)) if level is None else _patch_means(level, side)
        stream, (top, left) = self._stream(pixels.shape[1:], core), (p.start // 2 for p in core)
        rows, columns = ((part.stop + 1) // 2 - part.start // 2 for part in core)
        removed = np.empty((len(pixels), 2 * rows, 2 * columns, pixels.shape[3]), np.float32)
        for z, plane in enumerate(_with_even_sides(pixels)):
            told = noise, levels[z], cells[1][z] if cells else 0
            stream(plane, self.noise.sigma, *told, (int(top), int(left)), removed[z])
        y, x = (slice(part.start % 2, part.stop - part.start // 2 * 2) for part in core)
        removed = removed[:, y, x].astype(pixels.dtype, order="C", copy=False)
        return np.subtract(tile.pixels[tile.core], removed, out=removed)

    def _stream(self, shape: tuple[int, ...], core: tuple[slice, ...]) -> Stream:
        side = self.weights.shape.side
        cells = [(n + 1) // 2 for n in shape[:2]]

        def around(axis: int, margin: int) -> tuple[int, int]:
            first, end = core[axis].start // 2, (core[axis].stop + side - 1) // 2
            return max(int(first) - margin, 0), min(int(end) + margin, cells[axis] + side // 2 - 1)

        regions = tuple(around(0, margin) + around(1, margin) for margin in self._margins)
        return stream_for(self.weights, needed(self.weights, DOTS), (cells[0], cells[1]), regions)
