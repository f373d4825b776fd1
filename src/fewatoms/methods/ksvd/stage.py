"""Denoising a tile with a known dictionary."""

from dataclasses import dataclass

from fewatoms.base.arrays import Array, is_tensor, namespace
from fewatoms.base.tile import Halo, Tile
from fewatoms.methods.ksvd.model import PatchModel
from fewatoms.methods.ksvd.patches import Patches, PatchShape, at_least, grid, spread


@dataclass(frozen=True, eq=False)
class PatchAveraging:
    """Codes the patches, averages them where they overlap, and blends in the noisy pixels."""

    model: PatchModel
    shape: PatchShape
    stride: int
    blend: float
    """The weight of a noisy pixel at level 1, where the average of the patches has weight 1."""

    @property
    def halo(self) -> Halo:
        # With a stride, a tile's last patch may be off the grid, and must then miss the core.
        depth, side = (n - (min(self.stride, n) == 1) for n in self.shape[:2])
        return Halo(side, depth)

    def __call__(self, tile: Tile) -> Array:
        tile = at_least(tile.trimmed(self.halo), self.shape)
        xp, patches = namespace(tile.pixels), Patches.of(tile, self.shape)
        weights = grid(tile, self.shape, self.stride)
        chosen = xp.where(((weights > 0) & self.model.needs_code(patches)).ravel())[0]
        if is_tensor(chosen):
            from fewatoms.methods.ksvd.gpu import code_patches
        else:
            from fewatoms.methods.ksvd.cpu import code_patches  # type: ignore[assignment]
        details, weights.ravel()[chosen] = code_patches(patches, chosen, self.model)
        weights = weights[..., None]
        summed = details[tile.core] + spread(weights * patches.means, self.shape)[tile.core]
        average = summed / spread(weights, self.shape)[tile.core]
        blend = self.blend if tile.level is None else self.blend / tile.level[tile.core][..., None]
        return average + (tile.pixels[tile.core] - average) * (blend / (1 + blend))
