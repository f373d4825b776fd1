"""A group's noise: as the settings give it, or estimated."""

from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.sampling import read_tile, slices_of
from fewatoms.denoising.layout import channels_of, region_slices
from fewatoms.denoising.settings import Settings
from fewatoms.noise import NoiseModel, estimate
from fewatoms.noise.subspace import regressed_noise


def noise_of(
    group: Group, findings: Findings, settings: Settings, threads: int | None
) -> NoiseModel:
    image, given = findings.image, settings.noise
    if settings.noise_models:
        model = settings.model_at(findings.numbers(group)[0]).for_shape(findings.plane)
    elif not isinstance(given, str | NoiseModel | tuple):
        model = NoiseModel.white(given / abs(image.scale), len(group.channels))
    elif len(group.channels) > 3:
        model = regressed_noise(group.samples)
    else:
        flat = settings.flat
        model = estimate(
            slices_of([_region(group, findings, flat)] if flat is not None else group.samples),
            findings.plane,
            kind="poisson" if image.shot_noise and given == "auto" else str(given),
            limits=findings.limits,
            flat=flat is not None,
            looks=settings.looks,
            scale=settings.speckle_scale,
            threads=threads,
        )
    return model if settings.sigma is None else model.with_sigma(settings.sigma / abs(image.scale))


def _region(group: Group, findings: Findings, region: tuple[int, int, int, int]) -> Tile:
    """In the middle slice and frame."""
    layout = findings.layout
    frame = layout.middle(layout.frame_axes + "Z") | {"C": slice(group.frame, group.frame + 1)}
    slices = layout.slices(**frame, **region_slices(region, layout))
    return channels_of(read_tile(findings.image, slices, findings.nodata), group.channels)
