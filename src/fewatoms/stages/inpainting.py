"""Missing pixels filled from the sparse model, by denoising again and again at a falling level."""

from dataclasses import dataclass, replace

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.neighbours import over_ring
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.impulses.detection import Impulses, data_of
from fewatoms.stages.holes import FILL_REACH, filled

_MARGIN = Halo(16)
"""Around the core, missing pixels are refined this far. Beyond it they keep their first guess."""
_HOLE_REACH = 256
"""Tiles agree on the fill of holes up to about this wide."""
_OVERSHOOT = 1.8
_LEFT_OUT_LEEWAY = 1.5


def first_guess(tile: Tile) -> Array:
    """A smooth fill, drawn towards each missing pixel's direct neighbours."""
    xp, pixels = namespace(tile.pixels), filled(tile).pixels
    count = over_ring(xp.add, xp.ones_like(pixels), 0).clip(min=1)
    for _ in range(2):
        pixels = xp.where(tile.valid, pixels, over_ring(xp.add, pixels, 0) / count)
    return pixels


def thinned(repaired: Tile, impulses: Impulses) -> Tile:
    """The tile at the lower level of noise that is left once its impulses are filled."""
    level = (1 - impulses.density) ** 0.5
    levels = namespace(repaired.pixels).full_like(repaired.pixels[..., 0], level)
    return replace(repaired, valid=None, level=levels)


@dataclass(frozen=True)
class Annealing:
    """Coarse structure settles at the high levels, and detail at the low ones."""

    stage: Stage
    levels: tuple[float, ...]
    """Multiples of the white noise that `stage` removes."""
    tolerances: tuple[float, ...] = ()
    """If given, which pixels are missing is judged anew after each level: those that are further
    than this from the result."""

    def __call__(self, tile: Tile, data: Array) -> Tile:
        """The tile with its missing pixels filled. Only `data` may turn out to be sound."""
        xp, pixels, sound = namespace(tile.pixels), first_guess(tile), data & tile.valid
        area = tile.widened(_MARGIN).core
        given = tile.pixels[area]
        for number, level in enumerate(self.levels):
            levels = xp.full_like(pixels[..., 0], level)
            result = self.stage(Tile(pixels, area, tile.origin, level=levels))
            if self.tolerances:
                # A pixel that was left out had no pull on the result, so it may lie further off.
                errors = abs(given - result) / xp.where(sound[area], 1, _LEFT_OUT_LEEWAY)
                sound[area] = (errors < self.tolerances[number]) & data[area]
            elif number < len(self.levels) - 1:
                result = result + (_OVERSHOOT - 1) * (result - pixels[area])
            pixels[area] = xp.where(sound[area], given, result)
        return replace(tile, pixels=pixels, valid=sound)


@dataclass(frozen=True)
class Inpaint:
    """Fills the pixels that are not valid, and leaves the others as they are."""

    annealing: Annealing
    mean: float
    """For a tile with no data in reach."""

    @property
    def halo(self) -> Halo:
        return Halo(_HOLE_REACH, self.annealing.stage.halo.depth)

    def __call__(self, tile: Tile) -> Array:
        if tile.valid is None or tile.valid[tile.core].all():
            return tile.pixels[tile.core]
        if not tile.valid.any():
            return namespace(tile.pixels).full_like(tile.pixels[tile.core], self.mean)
        return self.annealing(tile, tile.valid).pixels[tile.core]


@dataclass(frozen=True)
class RemoveImpulses:
    """Fills impulses and holes, and then denoises."""

    impulses: Impulses
    annealing: Annealing | None
    """None leaves them at the first guess, for `inner` to refine."""
    inner: Stage | None

    @property
    def halo(self) -> Halo:
        stages = [self.inner, self.annealing and self.annealing.stage]
        plane, depth = map(max, zip(*(stage.halo for stage in stages if stage), strict=True))
        return Halo(plane, depth).plus(_MARGIN).plus(FILL_REACH)

    def __call__(self, tile: Tile) -> Array:
        masked = self.impulses.masked(tile)
        if self.annealing:
            repaired = self.annealing(masked, data_of(tile))
        else:
            repaired = replace(masked, pixels=first_guess(masked))
        if self.inner is None:
            return repaired.pixels[tile.core]
        return self.inner(thinned(repaired, self.impulses).trimmed(self.inner.halo))
