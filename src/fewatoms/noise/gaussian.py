"""Stationary Gaussian noise: the only kind that a denoising method knows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_RAMP = 0.55


@dataclass(frozen=True, eq=False)
class GaussianNoise:
    """Noise that is correlated within a slice and across channels, but not between slices."""

    autocovariance: np.ndarray
    """(2R + 1, 2R + 1, C, C): entry [R + i, R + j, a, b] is E n[y + i, x + j, a] n[y, x, b]."""

    @classmethod
    def white(cls, sigma: float, channels: int = 1) -> Self:
        return cls(sigma**2 * np.eye(channels)[None, None])

    @property
    def channels(self) -> int:
        return self.autocovariance.shape[-1]

    @property
    def radius(self) -> int:
        return len(self.autocovariance) // 2

    @property
    def covariance(self) -> np.ndarray:
        """(C, C): between the channels of one pixel."""
        return self.autocovariance[self.radius, self.radius]

    @cached_property
    def sigma(self) -> float:
        """The root mean square over channels of the standard deviation."""
        return float(np.sqrt(self.covariance.diagonal().mean()))

    def scaled(self, factor: float) -> Self:
        return type(self)(self.autocovariance * factor**2)

    def correlation(self, distance: int) -> float:
        """The larger of that across and that down."""
        lags = self.lags(distance).trace(axis1=2, axis2=3)
        middle = len(lags) // 2
        far = middle + distance
        return float(max(lags[middle, far], lags[far, middle]) / lags[middle, middle])

    @cached_property
    def neighbour_correlation(self) -> float:
        return self.correlation(1)

    @property
    def is_back_projected(self) -> bool:
        """Whether its power rises from the lowest frequencies along both axes, as in CT."""
        if self.channels > 1 or not self.radius:
            return False
        power = abs(np.fft.fft2(self.autocovariance[..., 0, 0]))
        lowest = abs(np.fft.fftfreq(len(power))) < 0.04
        peaks = (each[lowest].mean(0).max() for each in (power, power.T))
        return bool(power[lowest][:, lowest].mean() < _RAMP * min(peaks))

    def lags(self, radius: int) -> np.ndarray:
        """The autocovariance, padded with zeros to at least this radius."""
        if (margin := radius - self.radius) <= 0:
            return self.autocovariance
        lags = np.zeros((2 * radius + 1,) * 2 + self.covariance.shape, self.autocovariance.dtype)
        lags[margin:-margin, margin:-margin] = self.autocovariance
        return lags

    def patch_covariance(self, side: int) -> np.ndarray:
        """The covariance of a side x side patch, entries in (row, column, channel) order."""
        lags = self.lags(side - 1)
        offsets = np.subtract.outer(np.arange(side), np.arange(side)) + len(lags) // 2
        blocks = lags[offsets[:, None, :, None], offsets[None, :, None, :]]
        return blocks.transpose(0, 1, 4, 2, 3, 5).reshape(side * side * self.channels, -1)
