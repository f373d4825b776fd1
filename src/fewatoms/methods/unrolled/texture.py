"""Leaving alone what is far rougher than the noise.

The noise cannot be told from such texture. The model still moves it by about 0.03 sigma, which
only adds to the error.
"""

from dataclasses import dataclass

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.neighbours import box_sum
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.weights import LOWEST_LEVEL

ROUGH = 100.0
"""In sigmas: the mean second difference, along the smoother axis, that halves the change."""


@dataclass(frozen=True, eq=False)
class SpareTexture:
    inner: Stage
    sigma: float

    @property
    def halo(self) -> Halo:
        return self.inner.halo

    def __call__(self, tile: Tile) -> Array:
        near, noisy = tile.trimmed(Halo(2)), tile.pixels[tile.core]
        x, xp = near.pixels, namespace(noisy)
        down, across = xp.zeros_like(x), xp.zeros_like(x)
        down[:, 1:-1] = abs(x[:, :-2] + x[:, 2:] - 2 * x[:, 1:-1])
        across[:, :, 1:-1] = abs(x[:, :, :-2] + x[:, :, 2:] - 2 * x[:, :, 1:-1])
        roughness = xp.minimum(box_sum(down, 1), box_sum(across, 1))[near.core] / 9
        if tile.level is not None:
            roughness /= tile.level[tile.core][..., None].clip(min=LOWEST_LEVEL)
        excess = (roughness / (ROUGH * self.sigma)) ** 2
        return noisy + (self.inner(tile) - noisy) / (1 + excess * excess)
