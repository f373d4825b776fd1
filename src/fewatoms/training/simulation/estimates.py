"""What the model is told of the noise: the truth, or an estimate with realistic errors."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter

from fewatoms.base.bases import cosines
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.training.draws import Rng, blurred, log_uniform, smooth_field

_CELL = 16
"""Noise is estimated for cells of this side."""


@cache
def frequencies(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The radius, in radians a pixel, and the direction of each frequency of a square FFT."""
    ramp = 2 * np.pi * np.fft.fftfreq(side).astype(np.float32)
    return np.hypot(ramp[:, None], ramp), np.arctan2(ramp[:, None], ramp)


@dataclass(frozen=True)
class Spectrum:
    """Of stationary noise, along luma and two chromas if it has colour."""

    power: np.ndarray
    """(C, side, side), with a mean of the variance."""
    coherence: np.ndarray
    """(C, C): the correlation between the axes."""

    @classmethod
    def white(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.ones(shape[::-1], np.float32), np.eye(shape[2]))

    @classmethod
    def of(cls, noise: np.ndarray, weight: np.ndarray | float = 1.0) -> Self:
        """Measured on (side, side, C) noise, most where the weight is large."""
        side, _, channels = noise.shape
        ramp = np.sin(np.pi * (np.arange(side) + 0.5) / side)
        window = np.outer(ramp, ramp)[..., None] * weight
        axes = (noise * window / np.sqrt(np.sum(window**2))) @ cosines(channels).T
        power = np.abs(fft.fft2(axes.transpose(2, 0, 1).astype(np.float32))) ** 2 + 1e-6
        moments = np.tensordot(axes, axes, ((0, 1), (0, 1))) + 1e-6 * np.eye(channels)
        sizes = np.sqrt(moments.diagonal())
        smooth = gaussian_filter(power, side / 50, mode="wrap", truncate=2.5, axes=(1, 2))
        return cls(smooth, moments / np.outer(sizes, sizes))

    def sample(self, rng: Rng) -> np.ndarray:
        """(side, side, C) of Gaussian noise."""
        white = rng.standard_normal(self.power.shape, np.float32)
        white = np.tensordot(np.linalg.cholesky(self.coherence).astype(np.float32), white, 1)
        half = self.power[..., : len(white[0]) // 2 + 1]
        axes = fft.irfft2(fft.rfft2(white) * np.sqrt(half))
        return axes.transpose(1, 2, 0) @ cosines(len(axes)).astype(np.float32)

    def noise(self, side: int) -> GaussianNoise:
        """As far as a patch of this side shows it."""
        amplitude, near = np.sqrt(self.power), np.arange(1 - side, side)
        waves = np.exp(2j * np.pi * np.outer(near, np.fft.fftfreq(amplitude.shape[1])))
        cross = amplitude * amplitude[:, None] / amplitude[0].size
        lags = (waves.astype(np.complex64) @ cross @ waves.T).real.transpose(2, 3, 0, 1)
        axes = cosines(len(amplitude))
        return GaussianNoise(axes.T @ (lags * self.coherence) @ axes)

    def misjudged(self, rng: Rng, spread: float) -> Self:
        """With each band's standard deviation off by about `spread`, and the lowest too low."""
        channels, side, _ = self.power.shape
        radius, angle = frequencies(side)
        rings = np.array([0, 0.25, 0.5, 0.9, 1.5, 2.3, 3.5])
        errors = rng.normal(0, 0.7, (channels, len(rings))) + rng.normal(0, 0.5, (channels, 1))
        errors[:, :2] += rng.normal(-1, 1) * np.array([1.5, 0.7])
        error = np.stack([np.interp(radius, rings, each) for each in errors])
        error += rng.normal(0, 0.5) * np.cos(2 * angle + rng.uniform(0, 7)) * radius.clip(max=1)
        trust = rng.choice([0, rng.random(), 1, 1])
        coherence = trust * self.coherence + (1 - trust) * np.eye(channels)
        power = self.power * np.exp(2 * spread * error).astype(np.float32)
        return replace(self, power=power, coherence=coherence)


def in_cells(rng: Rng, variance: np.ndarray) -> np.ndarray:
    """The level that cells can show of a (side, side, 1) variance: a mean, then interpolated."""
    side = len(variance)
    place = (np.arange(side) + rng.integers(_CELL) + 0.5) / _CELL
    cells = np.arange(int(place[-1]) + 1)
    inside = (place.astype(int) == cells[:, None]).astype(np.float32)
    inside /= inside.sum(1, keepdims=True)
    hats = np.maximum(1 - np.abs(place.clip(0.5, len(cells) - 0.5) - 0.5 - cells[:, None]), 0)
    return (hats.T @ np.sqrt(inside @ variance[..., 0] @ inside.T) @ hats)[..., None]


def roughness(noisy: np.ndarray) -> np.ndarray:
    """(side, side, 1): the power of detail nearby, over that of the flatter places."""
    grey = blurred(noisy.mean(2, keepdims=True), 0.8)
    power = blurred((grey - blurred(grey, 2)) ** 2, 3) + 1e-6
    return np.maximum(power / np.quantile(power[::4, ::4], 0.3), 1)


def misjudged_level(rng: Rng, noisy: np.ndarray, spread: float) -> np.ndarray:
    """A factor on the level: mostly below 1, drifting, and lowest in texture."""
    error = rng.normal(-0.4, 0.7) + rng.uniform(0, 0.7) * smooth_field(
        rng, noisy.shape, log_uniform(rng, _CELL, 100)
    )
    factor = np.exp(np.minimum(spread * error, 0.18))
    if rng.random() < 0.25:
        factor = factor * in_cells(rng, np.maximum(roughness(noisy) ** -rng.uniform(0, 0.6), 0.25))
    return factor
