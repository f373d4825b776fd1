"""Missing pixels filled from the sparse model, by denoising again and again at a falling level."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.neighbours import over_ring
from fewatoms.base.tile import Halo, Stage, Tile, data_of
from fewatoms.noise import NoiseModel
from fewatoms.noise.impulses.detection import Impulses
from fewatoms.stages.holes import FILL_REACH, filled

_MARGIN = Halo(16)
"""Around the core, missing pixels are refined this far. Beyond it they keep their first guess."""
_HOLE_REACH = 256
"""Tiles agree on the fill of holes up to about this wide."""
_OVERSHOOT = 1.8
_TOLERANCE, _LEFT_OUT_LEEWAY = 1.35, 1.5
_REVISING_PASSES = 6
_PASS_DENSITIES = 0.002, 0.02, 0.1, 0.2, 0.4, 0.5, 0.6
"""Impulses get one pass for each of these that they exceed. A pass costs as much as denoising."""
_SIGMAS, _REVISING_SIGMAS = (0.2, 0.04), (0.34, 0.04)
"""Where annealing starts and ends, as shares of the picture's range. It starts higher where the
first passes must also wipe out impulses that are not yet marked."""


def first_guess(tile: Tile) -> Array:
    """A smooth fill, drawn towards each missing pixel's direct neighbours."""
    xp, pixels = namespace(tile.pixels), filled(tile).pixels
    count = over_ring(xp.add, xp.ones_like(pixels), 0).clip(min=1)
    for _ in range(2):
        pixels = xp.where(tile.valid, pixels, over_ring(xp.add, pixels, 0) / count)
    return pixels


def passes_for(impulses: Impulses) -> int:
    return _REVISING_PASSES if impulses.are_guessed else bisect(_PASS_DENSITIES, impulses.density)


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


class Schedule(NamedTuple):
    """An annealing's levels and tolerances, and the noise that its stage must remove."""

    noise: NoiseModel
    levels: tuple[float, ...]
    tolerances: tuple[float, ...]

    @classmethod
    def of(cls, samples: Sequence[Tile], sigma: float, passes: int, revise: bool = False) -> Self:
        """For windows whose own noise is `sigma`. `revise` judges the missing pixels anew."""
        values = np.concatenate([sample.pixels.ravel()[::7] for sample in samples])
        span = float(np.ptp(np.percentile(values, [0.5, 99.5])) or np.ptp(values)) or 1.0
        high, low = _REVISING_SIGMAS if revise else _SIGMAS
        last = float(np.hypot(low * span, sigma))
        sigmas = np.geomspace(max(high * span, 1.5 * last), last, passes + 1)[1:]
        tolerances = np.hypot(_TOLERANCE * sigmas, 2 * sigma).tolist() if revise else ()
        noise = NoiseModel.white(last, samples[0].pixels.shape[-1])
        return cls(noise, tuple((sigmas / last).tolist()), tuple(tolerances))

    def around(self, stage: Stage) -> Annealing:
        return Annealing(stage, self.levels, self.tolerances)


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
        thinned = replace(self.impulses.thinned(repaired), valid=None)
        return self.inner(thinned.trimmed(self.inner.halo))
