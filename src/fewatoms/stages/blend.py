"""Removing only a share of the noise. Leaving some of it everywhere keeps its grain even."""

from dataclasses import dataclass

from fewatoms.base.arrays import Array
from fewatoms.base.tile import Halo, Stage, Tile


@dataclass(frozen=True, eq=False)
class Blend:
    inner: Stage
    share: float
    """Of the inner stage's change."""

    @property
    def halo(self) -> Halo:
        return self.inner.halo

    def __call__(self, tile: Tile) -> Array:
        noisy = tile.pixels[tile.core]
        return noisy + self.share * (self.inner(tile) - noisy)
