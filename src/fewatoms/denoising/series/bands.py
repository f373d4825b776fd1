"""Whether the bands of a cube are mixed, and their noise if they are."""

from dataclasses import replace

import numpy as np

from fewatoms.base.tile import Tile, data_of
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.measuring import with_noise
from fewatoms.denoising.series import gains
from fewatoms.denoising.series.frames import series_axis
from fewatoms.denoising.series.relations import Bands
from fewatoms.denoising.settings import Settings
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.laws import Speckle
from fewatoms.noise.series.bands import noise_of_bands
from fewatoms.noise.series.clipping import clipped_bands
from fewatoms.noise.speckle.recognition import recognised
from fewatoms.noise.statistics import side_by_side
from fewatoms.stages.holes import filled
from fewatoms.stages.series.bands import BandScales
from fewatoms.stages.series.dictionary import SMALLEST_SIDE
from fewatoms.stages.series.window import Learner

FEWEST = 4
_LEAST_GAIN = 1.5
"""In dB. Bands on their own have a noise law and field each, and three may join as colours."""
_ALWAYS_ONE_MODEL = 20
"""So many bands get one noise model when that is asked for, however unlike they are."""
_MOST_VALUES = 2**22
_MANY_VALUES = 64


def joined(
    group: Group, findings: Findings, settings: Settings, threads: int | None, one_model: bool
) -> Group | None:
    """The group with its noise and its `bands`, or None if they are better denoised apart."""
    count, models = len(group.channels), settings.noise_models
    estimated = isinstance(settings.noise, str)
    if min(findings.plane) < SMALLEST_SIDE:
        return None
    if settings.frames == "together" and series_axis(findings.image) and not models:
        return None
    if models and models[0].channels != count:
        return None
    if estimated and (settings.noise not in ("auto", "white", "gaussian") or settings.flat):
        return None
    if sum(np.count_nonzero(data_of(tile).all(3)) for tile in group.samples) <= 10 * count:
        return None
    if estimated and settings.noise == "auto" and _are_speckled(group, findings):
        return None

    shape = GaussianNoise.white(1.0)
    if estimated:
        group = replace(group, repaired=[filled(tile) for tile in group.samples])
        marked = group.marked
        step = -(-sum(tile.pixels.size for tile in marked) // _MOST_VALUES)
        sigmas, shape = noise_of_bands(marked[::step], settings.noise == "white", threads)
        noise = NoiseModel.from_gaussian(GaussianNoise(np.diag(sigmas**2)[None, None]))
        if settings.sigma is not None:
            scale = findings.image.calibration(findings.numbers(group)[0])[0]
            noise = noise.with_sigma(settings.sigma / abs(scale))
        group = replace(group, noise=noise)
    else:
        group = with_noise(group, findings, settings, threads)
    sigmas = np.sqrt(group.noise.gaussian.covariance.diagonal())
    if not sigmas.all():
        return None
    means = np.mean([tile.pixels.mean((0, 1, 2), np.float64) for tile in group.repaired], 0)
    bands = Bands(BandScales(means, sigmas), shape, settings.estimates_noise)
    if not (models or (one_model and count >= _ALWAYS_ONE_MODEL)):
        runs = [_as_run(tile, bands) for tile in group.repaired[:: len(group.repaired) // 8 + 1]]
        learner = Learner(shape, bands.measures)
        if gains.of_dictionary(runs, learner, may_shake=False) < _LEAST_GAIN:
            return None
    if estimated and settings.noise == "auto":
        calibration = findings.image.calibration(findings.numbers(group)[0])
        clipped = clipped_bands(group.marked, sigmas, findings.limits, calibration, threads)
        bands = bands._replace(clipped=clipped)
    return replace(group, bands=bands)


def _are_speckled(group: Group, findings: Findings) -> bool:
    """Radar's dates or polarisations. Each is better off with its own law than mixed without."""
    sample = side_by_side(group.samples, _MOST_VALUES // 4)
    for band in 0, len(group.channels) // 2, -1:
        planes, data = sample.pixels[..., [band]], data_of(sample)[..., band]
        scale, offset = calibration = findings.image.calibration(findings.numbers(group)[band])
        values = (planes[data][:: data.size // 2**12 | 1] * scale + offset) / abs(scale)
        if len(np.unique(values)) < _MANY_VALUES:  # a few counts can be as lopsided
            return False
        linear = Speckle(1.0, floor=float(values.min())) if values.min() > 0 else None
        if not recognised(planes, data, linear, calibration):
            return False
    return True


def _as_run(tile: Tile, bands: Bands) -> Tile:
    middle = len(tile.pixels) // 2
    level = None if tile.level is None else tile.level[[middle]]
    run = bands.scales.as_frames(replace(Tile.whole(tile.pixels[[middle]]), level=level))
    return replace(run, pixels=run.pixels.astype(np.float32))
