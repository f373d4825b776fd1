"""The bands of a cube, as the frames of a series."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, in_strips, like, namespace
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.series.clipping import ClippedBands


class BandScales(NamedTuple):
    means: np.ndarray
    sigmas: np.ndarray

    def summed(self, tile: Tile) -> Tile:
        """One image like a map, with noise of sigma 1."""
        weights = 1 / (self.sigmas[:, None] * len(self.sigmas) ** 0.5)
        pixels = ((tile.pixels - self.means) @ weights).astype(tile.pixels.dtype)
        valid = None if tile.valid is None else tile.valid.all(3, keepdims=True)
        return replace(tile, pixels=pixels, valid=valid)

    def as_frames(self, tile: Tile) -> Tile:
        """With one channel, a frame for each band, and noise of sigma 1."""
        xp, (depth, height, width, bands) = namespace(tile.pixels), tile.pixels.shape
        white = (tile.pixels - like(self.means, tile.pixels)) / like(self.sigmas, tile.pixels)
        pixels = xp.moveaxis(white, 3, 0).reshape(-1, height, width, 1)
        level = None if tile.level is None else xp.tile(tile.level, (bands, 1, 1))
        core = slice(0, len(pixels)), *tile.core[1:]
        return Tile(pixels, core, tile.origin, level=level, slices=depth)


@dataclass(frozen=True, eq=False)
class AcrossBands:
    inner: Stage
    scales: BandScales
    depth: int = 0
    """The slices around a tile that `inner` looks at. With none, slices are not mixed at all."""
    clipped: ClippedBands | None = None

    @property
    def halo(self) -> Halo:
        return Halo(self.inner.halo.plane, self.depth)

    def __call__(self, tile: Tile) -> Array:
        if self.depth:
            return self._volume(tile)[tile.core[0]]
        core, level = (slice(0, 1), *tile.core[1:]), tile.level
        planes = (
            Tile(tile.pixels[[z]], core, tile.origin, level=None if level is None else level[[z]])
            for z in range(len(tile.pixels))[tile.core[0]]
        )
        return namespace(tile.pixels).concat(list(map(self._volume, planes)))

    def _volume(self, tile: Tile) -> Array:
        frames = self.scales.as_frames(tile)
        removed = frames.pixels[frames.core] - self.inner(frames)
        removed = removed.reshape(-1, len(tile.pixels), *removed.shape[1:3])
        removed = namespace(removed).moveaxis(removed, 0, 3) * like(self.scales.sigmas, removed)
        clean = tile.pixels[:, *tile.core[1:]] - removed
        if not (clipped := self.clipped):
            return clean
        return in_strips(lambda rows: clipped.restore(clean[:, rows]), clean)
