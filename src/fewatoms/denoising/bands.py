"""Images of several bands. A few go through a method in threes; many, as spectral components."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewatoms.arrays import Array, like, namespace
from fewatoms.denoising.pipeline import Group
from fewatoms.noise import NoiseModel
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.tile import Halo, Stage, Tile

MANY_BANDS = 20
"""From here on, the other bands predict a band's signal well enough to expose its noise."""
_SPECTRA_PER_BAND = 10
_LUMA_CHROMA = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


def _spectra(samples: Sequence[Tile], channels: Sequence[int] | slice = slice(None)) -> np.ndarray:
    """The pixels that are data in all these bands, one a row."""
    rows = [
        tile.pixels[..., channels][... if tile.valid is None else tile.valid[..., channels].all(-1)]
        for tile in samples
    ]
    return np.concatenate([part.reshape(-1, part.shape[-1]) for part in rows], dtype=np.float64)


def grouped(channels: tuple[int, ...], samples: Sequence[Tile], spectral: bool) -> list[Group]:
    if len(channels) not in (1, 3):
        spread = np.max([np.ptp(tile.pixels, axis=(0, 1, 2)) for tile in samples], axis=0)
        channels = tuple(channel for channel in channels if spread[channel] > 0)
    count = len(channels)
    if (
        spectral
        and count >= MANY_BANDS
        and len(_spectra(samples, channels)) > _SPECTRA_PER_BAND * count
    ):
        return [Group(channels)]
    if count < 3:
        return [Group((channel,)) for channel in channels]
    threes = [Group(channels[start : start + 3]) for start in range(0, count - 2, 3)]
    return threes + [Group(channels[-3:], guides=-count % 3)] * (count % 3 > 0)


def regressed_noise(samples: Sequence[Tile]) -> NoiseModel:
    """Each band's noise: what is left of it after a least-squares fit to all the others."""
    spectra = _spectra(samples)
    count, bands = spectra.shape
    covariance = np.cov(spectra.T)
    ridge = np.diag(1e-12 * covariance.diagonal() + np.finfo(np.float32).tiny)
    variances = 1 / np.linalg.inv(covariance + ridge).diagonal() * count / (count - bands)
    return NoiseModel.from_gaussian(GaussianNoise(np.diag(variances)[None, None]))


@dataclass(frozen=True, eq=False)
class Spectral:
    """Whitens each spectrum, denoises its principal components, and drops the rest."""

    mean: np.ndarray
    sigmas: np.ndarray
    basis: np.ndarray
    """(components, bands), orthonormal rows."""
    stages: list[Stage]
    """One for each three components."""

    @property
    def components(self) -> int:
        return len(self.basis)

    @property
    def halo(self) -> Halo:
        return max(stage.halo for stage in self.stages)

    def whitened(self, pixels: Array) -> Array:
        return (pixels - like(self.mean, pixels)) / like(self.sigmas, pixels)

    def __call__(self, tile: Tile) -> Array:
        xp, white = namespace(tile.pixels), self.whitened(tile.pixels)
        basis = like(self.basis, white)
        components = white @ basis.T
        parts = (components[..., start : start + 3] for start in range(0, len(basis), 3))
        denoised = [
            stage(replace(tile, pixels=part))
            for stage, part in zip(self.stages, parts, strict=True)
        ]
        # A rare material is not among the components: keep what is too large to be noise.
        rest = white[tile.core] - components[tile.core] @ basis
        dropped = len(self.mean) - len(basis)
        bound = max(1.5 * dropped, dropped + 6 * (2 * dropped) ** 0.5, 1)
        rest *= 1 - bound / xp.clip((rest * rest).sum(-1)[..., None], bound, None)
        result = xp.concatenate(denoised, axis=-1) @ basis + rest
        return result * like(self.sigmas, result) + like(self.mean, result)


def fit(
    samples: Sequence[Tile], noise: NoiseModel, build: Callable[[NoiseModel, Sequence[Tile]], Stage]
) -> Spectral:
    spectra = _spectra(samples)
    count, bands = spectra.shape
    gaussian = noise.gaussian
    variances = gaussian.autocovariance[gaussian.radius, gaussian.radius].diagonal()
    sigmas = np.sqrt(np.broadcast_to(variances, bands))
    powers, directions = np.linalg.eigh(np.cov((spectra / sigmas).T))
    # Noise alone gives eigenvalues up to the Marchenko-Pastur edge.
    above_noise = np.count_nonzero(powers > (1 + np.sqrt(bands / count)) ** 2)
    threes = int(np.clip(-(-above_noise // 3), 1, bands // 3))
    leading = directions[:, ::-1].T[: 3 * threes].reshape(threes, 3, bands)
    # The strongest of each three plays luma, which is what a colour method takes as its guide.
    basis = (_LUMA_CHROMA.T @ leading).reshape(-1, bands)
    spectral = Spectral(spectra.mean(0), sigmas, basis, [])
    whitened = [spectral.whitened(tile.pixels) for tile in samples]
    for three in np.split(basis, threes):
        tiles = [
            replace(t, pixels=w @ like(three.T, w)) for t, w in zip(samples, whitened, strict=True)
        ]
        spectral.stages.append(build(NoiseModel.white(1.0, 3), tiles))
    return spectral
