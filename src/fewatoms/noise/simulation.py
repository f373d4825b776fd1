"""Simulated noise, for tests, benchmarks and training."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from fewatoms.errors import InputError
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import Clipped, PoissonGaussian, Rician, Speckle
from fewatoms.noise.model import NoiseModel

Rng = np.random.Generator | int | None


def blur_kernel(width: float) -> np.ndarray:
    """A Gaussian of this standard deviation in pixels, for `NoiseModel.filtered`."""
    reach = int(np.ceil(4 * width))
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    return np.outer(taps, taps)


def ramp_kernel(cutoff: float = 0.5) -> np.ndarray:
    """CT noise: a ramp filter under a Hann window that ends at `cutoff` cycles a pixel."""
    radius = np.hypot(np.fft.fftfreq(15)[:, None], np.fft.fftfreq(15))
    amplitude = np.sqrt(radius) * (1 + np.cos(np.pi * np.minimum(radius / cutoff, 1)))
    return np.fft.fftshift(np.fft.ifft2(amplitude).real)


def gaussian_field(noise: GaussianNoise, shape: tuple[int, int], rng: Rng = 0) -> np.ndarray:
    """(Y, X, C) noise with this autocovariance."""
    size = [fft.next_fast_len(max(side, noise.radius + 1) + noise.radius) for side in shape]
    if noise.radius == 0:
        size, spectrum = list(shape), noise.autocovariance
    else:
        lags = np.arange(-noise.radius, noise.radius + 1)
        wrapped = np.zeros((*size, noise.channels, noise.channels))
        wrapped[np.ix_(lags, lags)] = noise.autocovariance
        spectrum = fft.rfft2(wrapped, axes=(0, 1))
    variances, directions = np.linalg.eigh(spectrum)
    root = (directions * np.sqrt(variances.clip(min=0))[..., None, :]) @ directions.conj().mT
    white = np.random.default_rng(rng).standard_normal((*size, noise.channels))
    shaped = np.einsum("...ab,...b->...a", root, fft.rfft2(white, axes=(0, 1)))
    return fft.irfft2(shaped, size, axes=(0, 1))[: shape[0], : shape[1]]


def add_noise(clean: ArrayLike, noise: NoiseModel, rng: Rng = 0) -> np.ndarray:
    """A (Y, X) or (Y, X, C) image under this noise, as float64.

    Shot noise and speckle are drawn for each pixel alone, whatever correlation the model has.
    """
    image, rng = np.asarray(clean, dtype=np.float64), np.random.default_rng(rng)
    pixels = np.atleast_3d(image)
    if image.ndim not in (2, 3) or noise.channels not in (1, pixels.shape[2]):
        raise InputError(f"cannot add noise of {noise.channels} channels to shape {image.shape}")

    def gaussian() -> np.ndarray:
        copies = range(pixels.shape[2] // noise.channels)
        fields = [gaussian_field(noise.gaussian, pixels.shape[:2], rng) for _ in copies]
        field = np.concatenate(fields, 2)
        if noise.tone_curve:
            field *= noise.tone_curve.at(noise.transform.stabilise(pixels).mean(2, keepdims=True))
        if noise.level_map:
            field *= noise.level_map.level(pixels[None], (0, 0, 0))[0, ..., None]
        return field

    match noise.transform:
        case PoissonGaussian(gain=gain, offset=offset):
            black = max(-offset / gain, 0)
            counts = rng.poisson((pixels - black).clip(min=0) / gain)
            noisy = rng.normal(gain * counts + black, np.sqrt(max(offset, 0)))
        case Speckle(looks=looks, scale=scale):
            gamma = rng.gamma(looks, 1 / looks, pixels.shape)
            if scale == "db":
                noisy = pixels + 10 * np.log10(gamma)
            else:
                noisy = pixels * (np.sqrt(gamma) if scale == "amplitude" else gamma)
        case Rician():
            noisy = np.hypot(pixels + gaussian(), gaussian())
        case Clipped(low=low, high=high):
            noisy = np.clip(pixels + gaussian(), low, high)
        case _:
            noisy = pixels + gaussian()
    return noisy.reshape(image.shape)
