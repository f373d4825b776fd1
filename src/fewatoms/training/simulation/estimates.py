"""What the model is told of the noise: the truth, or an estimate with realistic errors."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, fft

from fewatoms.base.bases import cosines
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.filters import blurred, grey, mixed, quantile, sent

_CELL = 16
"""Noise is estimated for cells of this side."""
_RINGS = np.array([0, 0.25, 0.5, 0.9, 1.5, 2.3, 3.5])
"""The frequencies at which an estimate has errors of their own."""


def frequencies(images: Tensor) -> tuple[Tensor, Tensor]:
    """The radius, in radians a pixel, and the direction of each frequency of a square FFT."""
    ramp = sent(2 * np.pi * np.fft.fftfreq(images.shape[3]), images.device)
    return torch.hypot(ramp[:, None], ramp), torch.atan2(ramp[:, None], ramp)


@cache
def _ring_shares(side: int) -> np.ndarray:
    ramp = 2 * np.pi * np.fft.fftfreq(side)
    radius = np.hypot(ramp[:, None], ramp).ravel()
    return np.array([np.interp(radius, _RINGS, ring) for ring in np.eye(len(_RINGS))])


class Spectrum(NamedTuple):
    """Of stationary noise in each example, along luma and two chromas if it has colour."""

    power: Tensor
    """(count, C, side, side), with a mean of the variance."""
    coherence: Tensor
    """(count, C, C): the correlation between the axes."""

    @classmethod
    def white(cls, images: Tensor) -> Self:
        apart = torch.eye(images.shape[1], device=images.device)
        return cls(images.new_ones(()).expand(images.shape), apart.expand(len(images), -1, -1))

    @classmethod
    def of(cls, noise: Tensor, weight: Tensor | float = 1.0) -> Self:
        """Measured on square noise, most where the weight is large."""
        (channels, side), device = noise.shape[1:3], noise.device
        ramp = sent(np.sin(np.pi * (np.arange(side) + 0.5) / side), device)
        window = ramp[:, None] * ramp * weight
        window = window / window.square().sum((-2, -1), keepdim=True).sqrt()
        axes = mixed(cosines(channels), noise * window)
        waves = fft.fft2(axes)
        power = waves.real**2 + waves.imag**2 + 1e-6
        moments = axes.flatten(2) @ axes.flatten(2).mT + 1e-6 * torch.eye(channels, device=device)
        sizes = moments.diagonal(0, 1, 2).sqrt()
        smooth = sent(gaussian_filter1d(np.eye(side), side / 50, mode="wrap", truncate=2.5), device)
        return cls(smooth @ power @ smooth, moments / (sizes[:, None] * sizes[..., None]))

    def where(self, draws: Draws, chosen: np.ndarray, rest: "Spectrum") -> "Spectrum":
        return Spectrum(
            draws.where(chosen, lambda: self.power, rest.power),
            draws.where(chosen, lambda: self.coherence, rest.coherence),
        )

    def sample(self, draws: Draws) -> Tensor:
        """Gaussian noise."""
        _, channels, side, _ = self.power.shape
        white = mixed(torch.linalg.cholesky_ex(self.coherence).L, draws.white(self.power.shape))
        axes = fft.irfft2(fft.rfft2(white) * self.power[..., : side // 2 + 1].sqrt())
        return mixed(cosines(channels).T, axes)

    def lags(self, radius: int) -> Tensor:
        """(count, 2 radius + 1, 2 radius + 1, C, C), as `GaussianNoise` holds them."""
        (channels, side), device = self.power.shape[1:3], self.power.device
        phase = 2 * np.pi * np.outer(np.arange(-radius, radius + 1), np.fft.fftfreq(side))
        cos, sin = sent(np.array([np.cos(phase), np.sin(phase)]) / side, device)
        amplitude, axes = self.power.sqrt(), sent(cosines(channels), device)
        cross = amplitude[:, None] * amplitude[:, :, None]
        lags = (cos @ (cross @ cos.T) - sin @ (cross @ sin.T)) * self.coherence[..., None, None]
        return axes.T @ lags.permute(0, 3, 4, 1, 2) @ axes

    def misjudged(self, draws: Draws, spread: Tensor) -> "Spectrum":
        """With each band's standard deviation off by about `spread`, and the lowest too low."""
        (count, channels, side, _), rng = self.power.shape, draws.rng
        errors = rng.normal(0, 0.7, (count, channels, len(_RINGS)))
        errors += rng.normal(0, 0.5, (count, channels, 1))
        errors[..., :2] += rng.normal(-1, 1, (count, 1, 1)) * [1.5, 0.7]
        error = sent(errors, draws.device) @ sent(_ring_shares(side), draws.device)
        radius, angle = frequencies(self.power)
        tilt = draws.normal(0, 0.5) * (2 * angle + draws.uniform(0, 7)).cos() * radius.clamp(max=1)
        power = self.power * (2 * spread * (error.view(self.power.shape) + tilt)).exp()
        trust = draws.each(draws.choice(0, rng.random(count), 1, 1))[..., 0]
        return Spectrum(power, Spectrum.white(power).coherence.lerp(self.coherence, trust))


def patch_covariances(lags: Tensor) -> Tensor:
    """(count, n, n) of the largest patch that the lags cover, in (row, column, channel) order."""
    side = lags.shape[1] // 2 + 1
    offsets = sent(np.subtract.outer(np.arange(side), np.arange(side)) + side - 1, lags.device)
    blocks = lags[:, offsets[:, None, :, None], offsets[None, :, None, :]]
    return blocks.permute(0, 1, 2, 5, 3, 4, 6).flatten(4).flatten(1, 3)


@cache
def _cell_weights(side: int) -> np.ndarray:
    """(2, shifts, cells, side): what takes the mean of each cell, and what interpolates."""
    place = (np.arange(side) + np.arange(_CELL)[:, None, None] + 0.5) / _CELL
    cells = np.arange(int(place.max()) + 1)[:, None]
    inside = place.astype(int) == cells
    centred = place.clip(0.5, np.floor(place[..., -1:]) + 0.5) - 0.5
    means = inside / inside.sum(2, keepdims=True).clip(min=1)
    return np.array([means, np.maximum(1 - abs(centred - cells), 0)])


def in_cells(draws: Draws, variance: Tensor) -> Tensor:
    """The level that cells can show of a square plane of variances: a mean, then interpolated."""
    shifts = sent(draws.rng.integers(_CELL, size=(draws.count, 1)), draws.device)
    means, hats = sent(_cell_weights(variance.shape[3]), draws.device)[:, shifts]
    return hats.mT @ (means @ variance @ means.mT).sqrt() @ hats


def roughness(noisy: Tensor) -> Tensor:
    """The power of detail nearby, over that of the flatter places."""
    plane = blurred(grey(noisy), 0.8)
    power = blurred((plane - blurred(plane, 2)) ** 2, 3) + 1e-6
    return (power / quantile(power, power.new_full((len(power), 1), 0.3))).clamp(min=1)


def misjudged_level(draws: Draws, noisy: Tensor, spread: Tensor | float) -> Tensor:
    """A factor on the level: mostly below 1, drifting, and lowest in texture."""
    drift = draws.uniform(0, 0.7) * draws.smooth_field(noisy.shape, draws.factors(_CELL, 100))
    factor = (spread * (draws.normal(-0.4, 0.7) + drift)).clamp(max=0.18).exp()

    def in_texture() -> Tensor:
        return in_cells(draws, (roughness(noisy) ** -draws.uniform(0, 0.6)).clamp(min=0.25))

    return factor * draws.where(draws.chance(0.25), in_texture, 1)
