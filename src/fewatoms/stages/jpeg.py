"""JPEG's blocks and ringing, removed as noise whose size the quantisation tables give."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.bases import TO_YCC, cosines
from fewatoms.base.tile import Halo, Stage, Tile, within
from fewatoms.image import JpegCoding
from fewatoms.noise import GaussianNoise, NoiseModel

_SIDE = 8
_DCT = cosines(_SIDE)

FINEST_STEP = 2.5
"""Files whose low frequencies have finer steps than this lose more to rounding than to JPEG."""

# These were chosen on the training photos, at qualities from 10 to 75.
_LUMA_NOISE, _CHROMA_NOISE = 0.55, 0.3
_OWN_STEP_POWER = 0.2
_LEEWAY = 0.3
_NOISE_LEEWAY = 3.0


def typical_step(table: np.ndarray) -> float:
    """The step of the low frequencies, where most of what a picture holds is quantised."""
    return float(table[:3, :3].mean())


def _steps(jpeg: JpegCoding) -> list[tuple[int, int]]:
    """Pixels per sample, down and across, for each component."""
    return [(1, 1)] + [jpeg.chroma_step] * (len(jpeg.tables) - 1)


def _to_components(channels: int) -> np.ndarray:
    return TO_YCC if channels == 3 else np.eye(1)


def _lags(step: int) -> np.ndarray:
    """The autocorrelation of each DCT basis function, stretched by `step`, out to 7 samples."""
    functions = _DCT.repeat(step, axis=1)
    return np.array([np.correlate(f, f, "full") for f in functions]) / (_SIDE * step)


def _centred(lags: np.ndarray, radius: int) -> np.ndarray:
    return np.pad(lags, [(radius - size // 2,) * 2 for size in lags.shape])


def quantisation_noise(jpeg: JpegCoding) -> GaussianNoise:
    """Not step^2 / 12: most high frequencies are rounded to 0 from far less than half a step."""
    radius = _SIDE * max(jpeg.chroma_step) - 1
    components = []
    for number, (table, (down, across)) in enumerate(zip(jpeg.tables, _steps(jpeg), strict=True)):
        typical = typical_step(table)
        stds = typical * (table / typical) ** _OWN_STEP_POWER
        stds = stds * (_CHROMA_NOISE if number else _LUMA_NOISE)
        components.append(_centred(_lags(down).T @ stds**2 @ _lags(across), radius))
    to_pixels = np.linalg.inv(_to_components(len(components)))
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


def _coefficient_stds(noise: GaussianNoise, row: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    """Of each DCT coefficient of the component that mixes the channels by `row`."""
    radius = max(noise.radius, _SIDE * max(step) - 1)
    lags = noise.lags(radius) @ row @ row
    down, across = (
        np.pad(_lags(n) * _SIDE / n, [(0, 0), (radius + 1 - _SIDE * n,) * 2]) for n in step
    )
    return np.sqrt((down @ lags @ across.T).clip(min=0))


def _excess(change: Array, origin: tuple[int, int], step: tuple[int, int], bounds: Array) -> Array:
    """The part of a (Z, Y, X) change whose block coefficients lie beyond the bounds."""
    xp, sizes = namespace(change), change.shape[1:]
    starts = [start % (_SIDE * n) for start, n in zip(origin, step, strict=True)]
    # Like the encoder, complete the blocks at the edge by repeating the last pixel.
    rows, columns = (
        xp.arange(-start, size + -(start + size) % (_SIDE * n), device=change.device)
        for start, size, n in zip(starts, sizes, step, strict=True)
    )
    padded = change[:, rows.clip(0, sizes[0] - 1)][:, :, columns.clip(0, sizes[1] - 1)]
    down, across = (like(_DCT.repeat(n, axis=1), change) for n in step)
    blocks = padded.reshape(-1, down.shape[1], len(columns))
    coefficients = (down @ blocks).reshape(-1, across.shape[1]) @ across.T / (step[0] * step[1])
    coefficients = coefficients.reshape(len(blocks), _SIDE, -1, _SIDE)
    beyond = coefficients - coefficients.clip(-bounds[:, None], bounds[:, None])
    excess = down.T @ (beyond.reshape(-1, _SIDE) @ across).reshape(len(blocks), _SIDE, -1)
    top, left = starts
    return excess.reshape(padded.shape)[:, top : top + sizes[0], left : left + sizes[1]]


@dataclass(frozen=True, eq=False)
class KeepConsistent:
    """Holds the result near what the file says: no coefficient moves further than its
    quantisation step and the noise can explain."""

    inner: Stage
    jpeg: JpegCoding
    bounds: np.ndarray
    """(components, 8, 8)"""

    @classmethod
    def around(cls, inner: Stage, jpeg: JpegCoding, noise: NoiseModel, strength: float) -> Self:
        """`noise` is the image's own, without JPEG's."""
        own, mixes = _in_stored_units(noise), _to_components(len(jpeg.tables))
        stds = [_coefficient_stds(own, *each) for each in zip(mixes, _steps(jpeg), strict=True)]
        bounds = np.hypot(_LEEWAY * jpeg.tables, _NOISE_LEEWAY * np.array(stds))
        return cls(inner, jpeg, bounds * max(strength, 1))

    @property
    def _block(self) -> Halo:
        return Halo(_SIDE * max(self.jpeg.chroma_step) - 1)

    @property
    def halo(self) -> Halo:
        return self.inner.halo.plus(self._block)

    def __call__(self, tile: Tile) -> Array:
        wide = tile.widened(self._block)
        _, y, x = (start + part.start for start, part in zip(tile.origin, wide.core, strict=True))
        result, mixes = self.inner(wide), _to_components(len(self.bounds))
        change = result - tile.pixels[wide.core]
        excess = [
            _excess(change @ like(mix, change), (y, x), step, like(bounds, change))
            for mix, step, bounds in zip(mixes, _steps(self.jpeg), self.bounds, strict=True)
        ]
        excess = namespace(change).stack(excess, axis=-1) @ like(np.linalg.inv(mixes).T, change)
        return (result - excess)[within(tile.core, wide.core)]
