"""Noise that is measured with no network: in a flat region, and in an image too thin for cells."""

import math

import numpy as np
from numpy import fft

from fewatoms.noise.estimation.sample import Sample
from fewatoms.noise.gaussian import GaussianNoise

_FLAT_RADIUS = 12


def in_flat_region(sample: Sample) -> GaussianNoise:
    """The autocovariance of what is left once a plane is taken off."""
    channels = sample.channels
    radius = min(min(sample.planes.shape[1:3]) // 6, _FLAT_RADIUS)
    offsets = np.arange(-radius, radius + 1)
    lags = np.ix_(offsets, offsets)
    products = np.zeros((len(offsets), len(offsets), channels, channels))
    counts = np.zeros(products.shape[:2])
    for pixels, valid in zip(sample.planes, sample.data, strict=True):
        values = pixels[valid].astype(np.float64)
        values -= values[0].copy()
        plane = np.column_stack([np.ones(len(values)), *np.nonzero(valid)])
        layers = np.zeros((*valid.shape, channels + 1))
        layers[valid] = np.column_stack(
            [values - plane @ np.linalg.lstsq(plane, values)[0], plane[:, 0]]
        )
        size = [side + radius for side in valid.shape]
        spectra = fft.rfft2(layers, size, (0, 1))
        pairs = spectra[..., :-1, None] * spectra[:, :, None, :-1].conj()
        products += fft.irfft2(pairs, size, (0, 1))[lags]
        counts += fft.irfft2(np.abs(spectra[..., -1]) ** 2, size)[lags]
    taper = np.minimum(2 - 2 * np.abs(offsets) / (radius + 1), 1)
    products *= (np.outer(taper, taper) / counts.clip(min=1))[..., None, None]
    # Sampling error can make the spectrum negative, which no covariance may be.
    size = [4 * radius + 1] * 2
    wrapped = np.zeros((*size, channels, channels))
    wrapped[lags] = products
    powers, directions = np.linalg.eigh(fft.fft2(wrapped, axes=(0, 1)))
    spectrum = (directions * powers.clip(min=0)[..., None, :]) @ directions.conj().mT
    noise = GaussianNoise(fft.fftshift(fft.ifft2(spectrum, axes=(0, 1)).real, (0, 1)))
    sigma = GaussianNoise(products).sigma
    return noise.scaled(sigma / noise.sigma) if sigma else GaussianNoise.white(0.0, channels)


def nugget(sample: Sample) -> GaussianNoise:
    """White noise, from the variogram at distances 1 and 2 carried on to distance 0.

    Detail grows with distance and noise does not, so texture makes this err low.
    """
    planes = np.where(sample.data[..., None], sample.planes.astype(np.float64), np.nan)
    lines = planes.swapaxes(1, 2) if planes.shape[1] > planes.shape[2] else planes
    steps = np.diff(lines, axis=2)
    # White noise of variance v gives successive steps a covariance of -v.
    products = -(steps[:, :, 1:] * steps[:, :, :-1])
    products = products[np.isfinite(products)]
    variance = products.mean() - products.std() / math.sqrt(len(products)) if len(products) else 0
    return GaussianNoise.white(math.sqrt(max(variance, 0)), sample.channels)
