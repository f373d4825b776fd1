"""The noise of a series: what its frames' differences show, against what single frames gave."""

import math
from dataclasses import replace

import numpy as np

from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.settings import Settings
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.laws import Clipped, PoissonGaussian, Speckle
from fewatoms.noise.series import similarity
from fewatoms.noise.series.differences import Pairs, across_frames
from fewatoms.noise.series.scales import filtered_covariance
from fewatoms.noise.statistics import ROUNDING

_MISSED, _FAR_LESS = 1.6, 2.5
_AGREEMENT = 1.2
_SOMEWHAT_ALIKE = 0.35


def remeasured(
    group: Group, findings: Findings, settings: Settings, pairs: Pairs, threads: int | None
) -> tuple[Group, Group]:
    """The group with the noise that its frames' differences show: for a dictionary, and for motion.

    A field that they agree with is kept. But a dictionary, which measures the level anew in each
    window, has no use for an even one.
    """
    single, image = group.noise, findings.image
    are_counts = isinstance(single.transform, PoissonGaussian) and pairs.are_sparse
    if isinstance(single.transform, Clipped | Speckle) or are_counts or pairs.valid.mean() < 0.05:
        return group, group
    kind = "poisson" if image.shot_noise and settings.noise == "auto" else str(settings.noise)
    noise = across_frames(pairs, single, findings.plane, kind, threads)
    measured = replace(group, noise=noise, field=None, levels=None)
    if noise.sigma <= (ROUNDING if findings.limits else 0):
        # Either the frames are as good as equal, or their changes hide the noise.
        are_equal = _FAR_LESS * np.std(pairs.steps(single)[pairs.valid]) < single.gaussian.sigma
        return replace(measured, noise=NoiseModel.white(0)) if are_equal else group, group
    if not single.sigma:
        return measured, group

    ratios = np.log(_sizes(noise) / _sizes(single)) / math.log(_AGREEMENT)
    # The differences of unlike textures look like strong noise.
    if (
        ratios.max() > 1
        and similarity.shared_structure(*stabilised(pairs, single)) < _SOMEWHAT_ALIKE
    ):
        return group, group
    agrees = abs(ratios).max() < 1
    return group if agrees and group.levels else measured, group if agrees else measured


def with_own_levels(
    single: Group, still: Group, moving: Group, steady: list[np.ndarray], moves: bool
) -> tuple[Group, Group]:
    """Back to the field where frames may have unlike noise, as only it knows each one's level."""
    if not single.levels or not _is_outline_of(single.noise, still.noise):
        return still, moving
    if any(map(similarity.noise_is_unlike, steady)):
        return single, single
    low, high = single.levels
    return still, single if moves and high > _MISSED * low else moving  # motion hides it


def is_far_less(measured: NoiseModel, single: NoiseModel) -> bool:
    return _FAR_LESS * measured.sigma < single.sigma


def _sizes(model: NoiseModel) -> np.ndarray:
    """The noise's standard deviation in one pixel, and in the sum of 4 x 4."""
    shape = model.gaussian.scaled(model.sigma / model.gaussian.sigma)
    return np.sqrt([filtered_covariance(shape, np.ones((n, n))).trace() for n in (1, 4)])


def _is_outline_of(single: NoiseModel, measured: NoiseModel) -> bool:
    """Whether single frames neither missed most of the noise, nor took coarse texture for it."""
    if not measured.sigma:
        return False
    # Detail that grows with the brightness passes for shot noise, and differences show that up.
    if curve := measured.tone_curve:
        shades = np.linspace(curve.low, curve.high, 9)
        excess = single.std(shades) / measured.std(shades)
        if np.median(excess) > _AGREEMENT * max(excess[0], 1):
            return False
    fine, coarse = _sizes(single) / _sizes(measured)
    return bool(fine > 1 / _MISSED and coarse < _MISSED * fine)


def stabilised(pairs: Pairs, noise: NoiseModel) -> tuple[np.ndarray, np.ndarray, GaussianNoise]:
    first, second = (noise.stabilise(each).astype(np.float64) for each in pairs[:2])
    lags = noise.gaussian.autocovariance * (np.eye(first.shape[3]) if noise.channels == 1 else 1)
    return first, second, GaussianNoise(lags)
