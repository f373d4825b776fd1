"""What JPEG's quantisation does to an image, as noise."""

from dataclasses import replace

import numpy as np

from fewatoms.base.bases import TO_YCC, cosines
from fewatoms.image import JpegCoding
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.model import NoiseModel

SIDE = 8
DCT = cosines(SIDE)

_FINEST_STEP = 2.5
"""Files whose low frequencies have finer steps than this lose more to rounding than to JPEG."""

# These were chosen on the training photos, at qualities from 10 to 75.
_LUMA_NOISE, _CHROMA_NOISE = 0.55, 0.3
_OWN_STEP_POWER = 0.2


def typical_step(table: np.ndarray) -> float:
    """The step of the low frequencies, where most of what a picture holds is quantised."""
    return float(table[:3, :3].mean())


def sample_steps(jpeg: JpegCoding) -> list[tuple[int, int]]:
    """Pixels per sample, down and across, for each component."""
    return [(1, 1)] + [jpeg.chroma_step] * (len(jpeg.tables) - 1)


def to_components(channels: int) -> np.ndarray:
    return TO_YCC if channels == 3 else np.eye(1)


def _lags(step: int) -> np.ndarray:
    """The autocorrelation of each DCT basis function, stretched by `step`, out to 7 samples."""
    functions = DCT.repeat(step, axis=1)
    return np.array([np.correlate(f, f, "full") for f in functions]) / (SIDE * step)


def _centred(lags: np.ndarray, radius: int) -> np.ndarray:
    return np.pad(lags, [(radius - size // 2,) * 2 for size in lags.shape])


def quantisation_noise(jpeg: JpegCoding) -> GaussianNoise:
    """Not step^2 / 12: most high frequencies are rounded to 0 from far less than half a step."""
    radius = SIDE * max(jpeg.chroma_step) - 1
    components = []
    for number, (table, (down, across)) in enumerate(
        zip(jpeg.tables, sample_steps(jpeg), strict=True)
    ):
        typical = typical_step(table)
        stds = typical * (table / typical) ** _OWN_STEP_POWER
        stds = stds * (_CHROMA_NOISE if number else _LUMA_NOISE)
        components.append(_centred(_lags(down).T @ stds**2 @ _lags(across), radius))
    to_pixels = np.linalg.inv(to_components(len(components)))
    return GaussianNoise(np.einsum("kij,ak,bk->ijab", components, to_pixels, to_pixels))


def _in_stored_units(noise: NoiseModel) -> GaussianNoise:
    return noise.gaussian.scaled(noise.sigma / noise.gaussian.sigma if noise.sigma else 0)


def with_quantisation(noise: NoiseModel, jpeg: JpegCoding) -> NoiseModel:
    """The image's own noise and JPEG's together. The larger decides how they vary."""
    own, added = _in_stored_units(noise), quantisation_noise(jpeg)
    radius = max(own.radius, added.radius)
    total = GaussianNoise(own.lags(radius) + added.lags(radius))
    if added.sigma > own.sigma:
        return NoiseModel.from_gaussian(total)
    return replace(
        noise, sigma=total.sigma, gaussian=total.scaled(noise.gaussian.sigma / own.sigma)
    )


def _component_stds(noise: GaussianNoise, row: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    """Of each DCT coefficient of the component that mixes the channels by `row`."""
    radius = max(noise.radius, SIDE * max(step) - 1)
    lags = noise.lags(radius) @ row @ row
    down, across = (
        np.pad(_lags(n) * SIDE / n, [(0, 0), (radius + 1 - SIDE * n,) * 2]) for n in step
    )
    return np.sqrt((down @ lags @ across.T).clip(min=0))


def coefficient_stds(noise: NoiseModel, jpeg: JpegCoding) -> np.ndarray:
    """(components, 8, 8): the size of this noise on each coefficient that the file holds."""
    own, mixes = _in_stored_units(noise), to_components(len(jpeg.tables))
    return np.array(
        [_component_stds(own, *each) for each in zip(mixes, sample_steps(jpeg), strict=True)]
    )


def leaves_artefacts(jpeg: JpegCoding) -> bool:
    return typical_step(jpeg.tables[0]) > _FINEST_STEP
