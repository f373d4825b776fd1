"""Denoising a volume: mixing its slices as far as they resemble each other, and no further."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.methods.protocol import Method, Scene
from fewatoms.noise.slices import SliceStatistics

_HALO = Halo(16, 16)
"""Less than a method asks for, since a halo costs a volume dearly. Seams are under 0.02 sigma."""
_LATER_HALO = Halo(8, 8)
_LATER_PASSES = (0.6, 0.72, 0.5), (0.4, 0.52, 0.7)
"""For each: the share of the removed noise that is put back, the noise that the method is then
told of, and how far the estimate moves to its result if the voxels are cubes."""
_CUBE_ISOTROPY = 1.6
"""So that axes whose roughness differs by under a quarter count as alike."""
_LEAST_ISOTROPY = 0.12
"""Below this the later passes gain under 0.05 dB, and would triple the time."""
_TIE = 1.1
_FEWEST_SLICES = 6


def _trimmed(tile: Tile, halo: Halo) -> Tile:
    # A method's grid of patches starts on even rows, which Z now provides too.
    odd = (tile.origin[0] + tile.core[0].start) % 2
    return tile.trimmed(Halo(halo.plane, halo.depth - odd))


class _Pass(NamedTuple):
    axis: int
    stage: Stage
    restored: float = 1.0
    weight: float = 1.0

    def __call__(self, tile: Tile) -> Array:
        """The core, denoised in the planes that the axis stands on."""
        xp, order = namespace(tile.pixels), [self.axis, *sorted({0, 1, 2} - {self.axis})]
        z, y, x = (tile.core[axis] for axis in order)
        first, second, third = (tile.origin[axis] for axis in order)
        level = None if tile.level is None else xp.moveaxis(tile.level, self.axis, 0)
        planes = xp.moveaxis(tile.pixels, self.axis, 0)
        spectra = None if self.axis else tile.spectra
        result = self.stage(Tile(planes, (z, y, x), (first, second, third), None, level, spectra))
        return xp.moveaxis(result, 0, self.axis)


@dataclass(frozen=True, eq=False)
class ThreeAxes:
    """A method for planes, run across each axis in turn.

    Each later pass sees the estimate so far with some of the removed noise put back, in which
    it can find the structure that the earlier planes cut through and took for noise.
    """

    passes: Sequence[_Pass]
    halo = _HALO

    def __call__(self, tile: Tile) -> Array:
        tile, (first, *later) = _trimmed(tile, _HALO), self.passes
        estimate = first(replace(tile, core=Tile.whole(tile.pixels).core))
        for step in later:
            pixels = estimate + step.restored * (tile.pixels - estimate)
            result = step(_trimmed(replace(tile, pixels=pixels), _LATER_HALO))
            estimate[tile.core] += step.weight * (result - estimate[tile.core])
        return estimate[tile.core]


def measured(scene: Scene, samples: Sequence[Tile]) -> Scene:
    """The scene with what these samples show of its slices."""
    if scene.depth == 1:
        return scene
    return replace(scene, slices=SliceStatistics.measure(samples, scene.noise))


def stage_of(method: Method, scene: Scene) -> Stage:
    """The fitted method's stage, for a scene of any depth."""
    if method.spans_slices or scene.slices is None or scene.depth < _FEWEST_SLICES:
        return method.stage(scene)
    return _across_axes(method, scene, scene.slices)


def _across_axes(method: Method, scene: Scene, slices: SliceStatistics) -> Stage:
    # Planes see least across the roughest axis, so those that stand on it are the best start.
    roughness = slices.roughness.copy()
    roughness[0] = max(roughness[0], roughness[1:].mean() * scene.slice_ratio)
    # In a tie the slices go first, since the noise was measured in them.
    first, *others = map(int, np.argsort(-roughness * (_TIE, 1, 1), kind="stable"))

    def stage(axis: int, strength: float) -> Stage:
        noise = slices.noise_across(axis).scaled(strength)
        return method.stage(replace(scene, noise=noise, depth=1))

    isotropy = min(_CUBE_ISOTROPY * float(roughness[others].mean() / roughness[first]) ** 2, 1)
    if isotropy < _LEAST_ISOTROPY and first == 0:
        return method.stage(scene)
    later = [
        _Pass(axis, stage(axis, strength), restored, isotropy * weight)
        for axis, (restored, strength, weight) in zip(others, _LATER_PASSES, strict=True)
        if isotropy >= _LEAST_ISOTROPY
    ]
    return ThreeAxes([_Pass(first, stage(first, 1.0)), *later])
