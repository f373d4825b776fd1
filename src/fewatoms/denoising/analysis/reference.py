"""The fixed denoiser that the analysis measures with, so that no finding depends on the method."""

from collections.abc import Sequence

from fewatoms.base.tile import Stage, Tile, Unchanged
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel
from fewatoms.stages.stabilise import Stabilise, Standardiser


def reference_denoiser(noise: NoiseModel, samples: Sequence[Tile]) -> Stage:
    standardise = Standardiser.of(noise, samples)
    if standardise is None:
        return Unchanged()
    return Stabilise(Unrolled(fast=True).stage(standardise.scene), standardise)
