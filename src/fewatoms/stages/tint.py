"""A grey picture that is stored in colour, perhaps with a tint."""

from dataclasses import dataclass, replace

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.base.tile import Halo, Stage, Tile


def as_grey(tile: Tile) -> Tile:
    valid = None if tile.valid is None else tile.valid.all(3)[..., None]
    return replace(tile, pixels=tile.pixels.mean(3)[..., None], valid=valid)


@dataclass(frozen=True, eq=False)
class Tinted:
    """Only the brightness changes."""

    inner: Stage
    tint: np.ndarray
    """Each channel over their mean."""

    @property
    def halo(self) -> Halo:
        return self.inner.halo

    def __call__(self, tile: Tile) -> Array:
        grey = as_grey(tile)
        change = self.inner(grey) - grey.pixels[tile.core]
        return tile.pixels[tile.core] + change * like(self.tint, change)
