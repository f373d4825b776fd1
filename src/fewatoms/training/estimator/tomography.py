"""The noise of a CT slice: photon noise in each projection, filtered and back-projected."""

import numpy as np

from fewatoms.training.draws import Rng, log_uniform
from fewatoms.training.estimator.squares import SIDE, white

_DETECTORS, _FINE, _COARSE = 384, 4, 4


def reconstructed_noise(rng: Rng, density: np.ndarray) -> np.ndarray:
    """(SIDE, SIDE) of unit size. Rays through much of this density starve, and leave streaks."""
    angles = np.linspace(0, np.pi, int(rng.integers(140, 300)), endpoint=False) + rng.random()
    ramp = np.arange(SIDE) - SIDE / 2
    down, across = np.sin(angles)[:, None] * ramp, np.cos(angles)[:, None] * ramp + _DETECTORS / 2
    coarse = np.s_[::_COARSE]
    weights = density[coarse, coarse].ravel()
    rays = ((down[:, coarse, None] + across[:, None, coarse]) / 8).astype(int)
    paths = np.array([np.bincount(ray.ravel(), weights, _DETECTORS // 8) for ray in rays])
    paths = paths.repeat(8, 1) / (paths.max() + 1e-9)
    sinogram = np.exp(log_uniform(rng, 3, 16) / 2 * paths) * white(rng, paths.shape)

    frequency = np.fft.rfftfreq(_DETECTORS) * 2
    window = np.cos(np.pi / 2 * (frequency / rng.uniform(0.5, 2)).clip(max=1)) ** rng.integers(3)
    window *= np.sinc(frequency / 2) ** 2
    filtered = np.fft.irfft(np.fft.rfft(sinogram) * frequency * window, _FINE * _DETECTORS)
    noise = np.zeros((SIDE, SIDE), np.float32)
    places = ((_FINE * each).astype(np.int32) for each in (down, across))
    for projection, rows, columns in zip(filtered.astype(np.float32), *places, strict=True):
        noise += projection.take(rows[:, None] + columns)
    return noise / noise.std()
