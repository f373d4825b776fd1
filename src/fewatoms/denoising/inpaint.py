"""The pipeline that fills what is not data, and leaves the data as it is."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fewatoms.base.arrays import Array
from fewatoms.base.devices import DeviceName, chosen
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.channels import planes
from fewatoms.denoising.analysis.findings import Findings, Group, Problem
from fewatoms.denoising.analysis.measuring import with_noise
from fewatoms.denoising.analysis.sampling import sample
from fewatoms.denoising.build import Builder
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Branch, Pipeline
from fewatoms.image import Image
from fewatoms.stages.inpainting import Inpaint, Schedule

_PASSES = 16


@dataclass(frozen=True, eq=False)
class _Filling(Pipeline):
    stacks_slices: ClassVar[bool] = False  # a slice with no data would be filled from the others

    def written(self, tile: Tile) -> Array | bool:
        return tile.valid is not None and ~tile.valid[tile.core]


def inpainting(
    image: Image, settings: Settings, threads: int | None = None, device: DeviceName | None = None
) -> Pipeline:
    findings, where = Findings.declared(image), chosen(device, image.pixels)
    builder = Builder(findings, replace(settings, keep_faint=False), where, threads)
    with serial_blas():
        branches = [
            _branch(group, builder)
            for frame in findings.wanted("C")
            if (samples := sample(image, frame, findings.nodata, findings.depth))
            for group in planes(findings, frame, samples, settings)
        ]
    return _Filling.of(findings, branches, where)


def _branch(group: Group, builder: Builder) -> Branch:
    measured = with_noise(group, builder.findings, builder.settings, builder.threads)
    # With the mask kept, atoms are not learned from the holes that they are meant to close.
    noise, samples = measured.noise, measured.marked
    schedule = Schedule.of(samples, noise.sigma, _PASSES)
    problem = Problem(schedule.noise, samples)
    method, stage = builder.noise_stage(group, problem, builder.settings.chosen_method)
    mean = float(np.mean([tile.pixels.mean() for tile in samples]))
    return Branch.of(replace(group, noise=noise), Inpaint(schedule.around(stage), mean), method)
