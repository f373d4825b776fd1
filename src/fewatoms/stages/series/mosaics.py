"""A colour filter mosaic cannot be shifted as it is. A grey picture and smooth colours can."""

from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.mosaic.pattern import Pattern
from fewatoms.stages.series import flow

_COLOUR_BLUR = 1.6


class Sites(NamedTuple):
    masks: np.ndarray
    """(Y, X, colours)"""
    density: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, pattern: Pattern, tile: Tile) -> Self:
        colours = pattern.colours(*tile.origin[1:], *tile.pixels.shape[1:3])
        masks = np.eye(len(pattern.shares), dtype=np.float32)[colours]
        density = flow.blurred(masks, _COLOUR_BLUR).clip(min=1e-6)
        return cls(masks, density, pattern.shares.astype(np.float32))

    def mosaic(self, colours: np.ndarray) -> np.ndarray:
        return np.einsum("yxc,yxc->yx", colours, self.masks)[..., None]

    def split(self, mosaic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (Y, X, 1) picture that all sites share, and each colour's difference from it."""
        grey, colours = mosaic, np.zeros_like(self.masks)
        # With the detail taken out first, less of it aliases into the colours.
        for _ in range(2):
            rest = grey - flow.blurred(grey, 0.8)
            colours += flow.blurred(rest * self.masks, _COLOUR_BLUR) / self.density
            colours -= (colours @ self.shares)[..., None]
            grey = mosaic - self.mosaic(colours)
        return grey, colours
