"""What a volume's samples show about how much neighbouring slices can tell of each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.gaussian import GaussianNoise

_SIDE = 4
_MOST_VOXELS = 2**18
_DOUBT = 0.1
"""The share of the noise's variance that may be misjudged, and so says nothing of the signal."""
_QUIET = 0.1
_LEAST_CORRELATION = 0.15
_MOST_CORRELATION = 0.9


@dataclass(frozen=True, eq=False)
class SliceStatistics:
    noise: GaussianNoise
    correlation: float
    """Between the noise of adjacent slices, which resampling and overlapping scans cause."""
    roughness: np.ndarray
    """The signal's mean squared step to the next voxel along Z, Y and X, up to a common factor."""

    @classmethod
    def measure(cls, samples: Sequence[Tile], noise: GaussianNoise) -> "SliceStatistics | None":
        """None if the samples hold no two adjacent slices of data."""
        step = max(sum(tile.pixels.size for tile in samples) // _MOST_VOXELS, 1)
        pairs = np.concatenate([_pairs(tile, step) for tile in samples], axis=3)
        if not pairs.size:
            return None
        covariance = noise.patch_covariance(_SIDE).reshape((_SIDE**2, noise.channels) * 2)
        covariance = np.einsum("icjc->ij", covariance) / noise.channels
        variance, across, down = covariance[0, [0, 1, _SIDE]]
        correlation = _correlation(pairs, variance - covariance.mean())
        steps = np.array([np.mean(np.diff(pairs, axis=axis) ** 2) for axis in range(3)])
        of_noise = 2 * (variance - np.array([correlation * variance, down, across]))
        return cls(noise, correlation, (steps - of_noise).clip(min=0) + 2 * _DOUBT * variance)

    def noise_across(self, axis: int) -> GaussianNoise:
        """The noise in the planes that this axis stands on, with the other two in their order."""
        if axis == 0:
            return self.noise
        reach = max(self.noise.radius, 4 if self.correlation else 0)
        line = self.noise.lags(reach).take(reach, axis=axis - 1)
        fading = self.correlation ** (np.arange(-reach, reach + 1) ** 2)
        return GaussianNoise(np.multiply.outer(fading, line))


def _pairs(tile: Tile, step: int) -> np.ndarray:
    """(2, side, side, n): squares in adjacent slices, with no holes, at a noise level of 1."""

    def cut(array: np.ndarray) -> np.ndarray:
        depth, rows, columns = np.floor_divide(array.shape[:3], (2, _SIDE, _SIDE))
        cells = array[: 2 * depth, : rows * _SIDE, : columns * _SIDE]
        cells = cells.reshape(depth, 2, rows, _SIDE, columns, _SIDE, array.shape[3])[:, :, ::step]
        return cells.transpose(1, 3, 5, 0, 2, 4, 6).reshape(2, _SIDE, _SIDE, -1)

    pairs = cut(tile.pixels)
    # A background that was masked to one value, or filled, holds neither signal nor noise.
    usable = np.mean(pairs[:, 1:] == pairs[:, :-1], axis=(0, 1, 2)) < 0.9
    if tile.level is not None and pairs.size:
        levels = cut(np.broadcast_to(tile.level[..., None], tile.pixels.shape)).mean(axis=(0, 1, 2))
        pairs = pairs / levels
        usable &= levels > 0.5 * min(float(levels.max()), 1)
    if tile.valid is not None:
        usable &= cut(tile.valid).all(axis=(0, 1, 2))
    return pairs[..., usable]


def _correlation(pairs: np.ndarray, expected: float) -> float:
    """From the flattest quarter of the pairs, whose noise has this variance about its mean."""
    details = pairs - pairs.mean(axis=(1, 2), keepdims=True)
    energies = np.mean(details**2, axis=(0, 1, 2))
    # A background that was masked and then resampled is far flatter than noise.
    noisy = energies >= _QUIET * min(expected, np.quantile(energies, 0.9))
    flat = noisy & (energies <= np.quantile(energies[noisy], 0.25))
    apart = np.mean(np.diff(details[..., flat], axis=0) ** 2) / 2
    # Shared signal would raise the first of these variances, and overstated noise the second.
    variance = min(energies[flat].mean(), expected)
    correlation = float(1 - apart / variance) if variance > 0 else 0.0
    return min(correlation, _MOST_CORRELATION) if correlation > _LEAST_CORRELATION else 0.0
