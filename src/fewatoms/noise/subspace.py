"""Images of many bands: each band's noise, and the few components that hold their signal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.base.bases import OPPONENTS
from fewatoms.base.tile import Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.model import NoiseModel

_REFINEMENTS = 6
_BATCH = 1024


def _spectra(samples: Sequence[Tile]) -> Iterator[np.ndarray]:
    """The pixels that are data in all bands, one a row, in batches that fit the cache."""
    for tile in samples:
        rows = tile.pixels[... if tile.valid is None else tile.valid.all(-1)]
        rows = rows.reshape(-1, rows.shape[-1])
        yield from (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))


def _moments(samples: Sequence[Tile]) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of spectra, their mean and their covariance."""
    batches = list(_spectra(samples))
    count = sum(map(len, batches))
    mean = np.sum([rows.sum(0, np.float64) for rows in batches], 0) / count
    centred = (rows - mean for rows in batches)
    return count, mean, np.asarray(sum(rows.T @ rows for rows in centred)) / (count - 1)


def _components(
    covariance: np.ndarray, sigmas: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The whitened spectra's powers and directions, strongest first, and how many hold signal."""
    powers, directions = np.linalg.eigh(covariance / np.outer(sigmas, sigmas))
    # Noise alone gives powers up to the Marchenko-Pastur edge.
    above_noise = np.count_nonzero(powers > (1 + np.sqrt(len(powers) / count)) ** 2)
    return powers[::-1], directions[:, ::-1].T, int(above_noise)


def regressed_noise(samples: Sequence[Tile]) -> NoiseModel:
    """Each band's noise: what is left of it after a least-squares fit to all the others."""
    count, _, covariance = _moments(samples)
    bands = len(covariance)
    ridge = np.diag(1e-12 * covariance.diagonal() + np.finfo(np.float32).tiny)
    left = variances = 1 / np.linalg.inv(covariance + ridge).diagonal() * count / (count - bands)
    # The fit also brings in the other bands' noise, by as much as the band weighs in the signal.
    for _ in range(_REFINEMENTS):
        powers, directions, rank = _components(covariance, np.sqrt(variances), count)
        rank = min(rank, bands // 2)
        weight = (1 - 1 / powers[:rank]) @ directions[:rank] ** 2
        variances = left * (1 - weight).clip(min=0.05)
    return NoiseModel.from_gaussian(GaussianNoise(np.diag(variances)[None, None]))


@dataclass(frozen=True, eq=False)
class Subspace:
    mean: np.ndarray
    sigmas: np.ndarray
    basis: np.ndarray
    """(components, bands): orthonormal rows among the whitened spectra, in threes."""

    @classmethod
    def of(cls, samples: Sequence[Tile], noise: NoiseModel) -> Self:
        count, mean, covariance = _moments(samples)
        bands, sigmas = len(mean), np.sqrt(noise.gaussian.covariance.diagonal())
        _, directions, above_noise = _components(covariance, sigmas, count)
        groups = int(np.clip(-(-above_noise // 3), 1, bands // 3))
        leading = directions[: 3 * groups].reshape(groups, 3, bands)
        # The strongest of each three plays luma, which is what a colour method takes as its guide.
        return cls(mean, sigmas, (OPPONENTS.T @ leading).reshape(-1, bands))

    def whitened(self, pixels: Array) -> Array:
        white = pixels - like(self.mean, pixels)
        white /= like(self.sigmas, pixels)
        return white

    def triples(self, tile: Tile) -> list[Tile]:
        """The components as colour images, whose noise is white and of sigma 1."""
        white, threes = self.whitened(tile.pixels), np.split(self.basis, len(self.basis) // 3)
        return [replace(tile, pixels=white @ like(three.T, white)) for three in threes]
