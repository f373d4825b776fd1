"""A group's noise: as the settings give it, or estimated."""

import math
from dataclasses import replace

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.mosaics import SENSOR_NOISES, sensor_noise
from fewatoms.denoising.analysis.sampling import SAMPLE_PIXELS, read_tile, slices_of
from fewatoms.denoising.deviations import overall_noise
from fewatoms.denoising.layout import channels_of, region_slices
from fewatoms.denoising.settings import Settings
from fewatoms.noise import NoiseModel, estimate
from fewatoms.stages.holes import filled
from fewatoms.stages.tint import as_grey


def with_noise(group: Group, findings: Findings, settings: Settings, threads: int | None) -> Group:
    """The group with its holes filled, and with its noise."""
    image, given = findings.image, settings.noise
    group = replace(group, repaired=[filled(tile) for tile in group.samples], field=None)
    scale, offset = image.calibration(findings.numbers(group)[0])
    if settings.noise_models:
        model = settings.model_at(findings.numbers(group)[0])
        model = model.for_shape(findings.plane).calibrated(scale, offset)
    elif isinstance(given, np.ndarray) and given.ndim:
        model = overall_noise(image, given, group.channels, scale)
    elif not isinstance(given, str | NoiseModel | tuple):
        model = NoiseModel.white(float(given) / abs(scale), len(group.channels))
    elif group.mosaic and given in SENSOR_NOISES:
        samples = [_region(group, findings, settings.flat)] if settings.flat else group.samples
        model, mosaic = sensor_noise(group.mosaic, samples, findings, settings)
        group = replace(group, mosaic=mosaic)
    else:
        flat, marked = settings.flat, group.marked
        if flat is not None:
            region = _region(group, findings, flat)
            marked = [replace(filled(region), valid=region.valid)]
        model, field, levels = estimate(
            slices_of(marked),
            findings.plane,
            kind="poisson" if image.shot_noise and given == "auto" else str(given),
            limits=findings.limits,
            flat=flat is not None,
            looks=settings.looks,
            scale=settings.speckle_scale,
            calibration=(scale, offset),
            threads=threads,
            device=findings.device,
        )
        # If the sample is the whole image, an even field has nothing more to show.
        pixels = findings.pixel_count
        if field and settings.sigma is None and (levels or pixels > SAMPLE_PIXELS):
            if pixels > math.prod(marked[0].pixels.shape[1:3]):
                field = field.for_tiles(findings.plane)
            group = replace(group, field=field, levels=levels)
    if settings.sigma is not None:
        model = model.with_sigma(settings.sigma / abs(scale))
    return replace(group, noise=model)


def _region(group: Group, findings: Findings, region: tuple[int, int, int, int]) -> Tile:
    """In the middle slice and frame."""
    layout = findings.layout
    frame = layout.middle(layout.frame_axes + "Z") | {"C": slice(group.frame, group.frame + 1)}
    slices = layout.slices(**frame, **region_slices(region, layout))
    tile = channels_of(read_tile(findings.image, slices, findings.nodata), group.channels)
    return tile if group.tint is None else as_grey(tile)
