"""Many bands, denoised as a few principal components."""

from dataclasses import dataclass, replace

from fewatoms.base.arrays import Array, dots, like, namespace
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.subspace import Subspace


@dataclass(frozen=True, eq=False)
class Components:
    """Whitens each spectrum, denoises its principal components, and drops the rest."""

    subspace: Subspace
    stages: list[Stage]
    """One for each three components."""

    @property
    def halo(self) -> Halo:
        return Halo(*map(max, zip(*(stage.halo for stage in self.stages), strict=True)))

    def __call__(self, tile: Tile) -> Array:
        xp, white = namespace(tile.pixels), self.subspace.whitened(tile.pixels)
        basis = like(self.subspace.basis, white)
        components = white @ basis.T
        triples = (components[..., start : start + 3] for start in range(0, len(basis), 3))
        denoised = [
            stage(replace(tile, pixels=part))
            for stage, part in zip(self.stages, triples, strict=True)
        ]
        # A rare material is not among the components: keep what is too large to be noise.
        rest = white[tile.core]
        rest -= components[tile.core] @ basis
        dropped = len(self.subspace.mean) - len(basis)
        bound = max(1.5 * dropped, dropped + 6 * (2 * dropped) ** 0.5, 1)
        rest *= 1 - (bound / xp.clip(dots(rest, rest)[..., None], bound, None)) ** 2
        result = xp.concatenate(denoised, axis=-1) @ basis
        result += rest
        result *= like(self.subspace.sigmas, result)
        result += like(self.subspace.mean, result)
        return result
