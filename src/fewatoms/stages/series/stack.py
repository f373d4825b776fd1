"""A tile as frames. The algebra runs on the CPU, and only the denoiser on the tile's device."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, like, namespace, to_numpy
from fewatoms.base.tile import Halo, Stage, Tile, data_of

Area = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Stack:
    pixels: np.ndarray
    """(T, Z, Y, X, C)"""
    level: np.ndarray | None
    """(T, Z, Y, X, 1)"""
    tile: Tile

    @classmethod
    def of(cls, tile: Tile) -> Self:
        shape = -1, tile.slices, *tile.pixels.shape[1:3]
        level = None if tile.level is None else to_numpy(tile.level).reshape(*shape, 1)
        return cls(to_numpy(tile.pixels).reshape(*shape, tile.pixels.shape[3]), level, tile)

    def run(self, stage: Stage, tile: Tile) -> np.ndarray:
        """A stage's result for a tile of NumPy arrays."""
        tile, model = tile.trimmed(stage.halo), self.tile.pixels
        pixels = like(np.ascontiguousarray(tile.pixels), model)
        level = None if tile.level is None else like(np.array(tile.level), model)
        return to_numpy(stage(replace(tile, pixels=pixels, level=level)))

    def frame(self, number: int, area: Area) -> Tile:
        """One frame, with this core."""
        (z, y, x), slices = self.tile.origin, self.pixels.shape[1]
        level = None if self.level is None else self.level[number, ..., 0]
        core, origin = (slice(0, slices), *area), (z + number * slices, y, x)
        return Tile(self.pixels[number], core, origin, None, level, self.tile.spectra)

    def folded(self, frames: np.ndarray) -> Array:
        """(T, Z, Y, X, C) as a stage returns it."""
        return like(frames.reshape(-1, *frames.shape[2:]), self.tile.pixels)


@dataclass(frozen=True, eq=False)
class EachFrame:
    """A stage for one volume, on a tile that holds several."""

    inner: Stage

    @property
    def halo(self) -> Halo:
        return Halo(self.inner.halo.plane)

    def __call__(self, tile: Tile) -> Array:
        results, (z, y, x), valid = [], tile.origin, data_of(tile)
        for start in range(0, len(tile.pixels), tile.slices):
            own, core = slice(start, start + tile.slices), (slice(0, tile.slices), *tile.core[1:])
            mask = None if tile.valid is None else valid[own]
            level = None if tile.level is None else tile.level[own]
            frame = Tile(tile.pixels[own], core, (z + start, y, x), mask, level, tile.spectra)
            results.append(self.inner(frame))
        return namespace(tile.pixels).concat(results)
