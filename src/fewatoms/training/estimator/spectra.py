"""Gaussian noise with random spectra."""

import numpy as np
from scipy import fft

from fewatoms.training.draws import Rng, log_uniform
from fewatoms.training.estimator.squares import SIDE, smooth_field

DOWN = 2 * np.pi * np.fft.fftfreq(SIDE).astype(np.float32)[:, None]
ACROSS = 2 * np.pi * np.fft.rfftfreq(SIDE).astype(np.float32)


def _spectrum(rng: Rng, blur: float, ramp: float) -> np.ndarray:
    """Blurred, ramp-filtered, band-limited, pink or streaky, over a white floor."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.integers(2) * np.pi / 2
    stretch = log_uniform(rng, 1, 3.5) if rng.random() < 0.3 else 1
    along = (ACROSS * np.cos(angle) + DOWN * np.sin(angle)) * stretch
    across = (DOWN * np.cos(angle) - ACROSS * np.sin(angle)) / stretch
    if rng.random() < 0.06:  # a scanning detector smears along its lines only
        along, across = along / stretch, 0 * across
    squared = (along**2 + across**2 + 1e-3).astype(np.float32)
    power = np.exp(
        -((squared * blur**2) ** rng.choice([1, rng.uniform(0.5, 1), rng.uniform(1, 3)]))
    )
    if rng.random() < 0.08:
        power = (np.sinc(DOWN * blur / 2) * np.sinc(ACROSS * blur / 2)) ** (2 * rng.integers(1, 3))
    power = power * squared**ramp
    if rng.random() < 0.12:
        power = power * (1 + rng.uniform(0, 0.9) * (along**2 - across**2) / squared)
    power = power / power.mean()
    if rng.random() < 0.25:
        pink = (squared + 0.02) ** -rng.uniform(0.3, 1.2)
        power = power + 0.6 * rng.random() ** 2 * pink / pink.mean()
    return power + (log_uniform(rng, 0.003, 2) if rng.random() < 0.55 else 1e-5)


def coloured(rng: Rng, field: np.ndarray) -> np.ndarray:
    """White noise given a random spectrum, at the same variance."""
    channels, blur = field.shape[2], log_uniform(rng, 0.25, 2)
    ramp = rng.choice([0.5, rng.uniform(0.2, 1)]) * (rng.random() < 0.35 / channels)
    spectra = [_spectrum(rng, blur, ramp)] * channels
    if channels == 3 and rng.random() < 0.6:
        spectra[1:] = [_spectrum(rng, blur * log_uniform(rng, 1, 4), 0)] * 2
    amplitude = np.stack([np.sqrt(power / power.mean()) for power in spectra]).astype(np.float32)
    shaped = fft.irfft2(fft.rfft2(field.transpose(2, 0, 1)) * amplitude)
    return np.ascontiguousarray(shaped.transpose(1, 2, 0))


def back_projected(rng: Rng) -> np.ndarray:
    """Unit noise under a ramp filter, with streaks whose direction changes across the slice."""
    radius, angle = np.hypot(DOWN, ACROSS) + 0.02, np.arctan2(DOWN, ACROSS)
    reach = radius / log_uniform(rng, 1.5, 6)
    window = np.cos(np.pi / 2 * np.minimum(reach, 1) ** rng.uniform(0.7, 2)) ** rng.integers(1, 4)
    noise = fft.rfft2(rng.standard_normal((SIDE, SIDE), np.float32))
    spectrum = noise * radius ** rng.uniform(0.1, 0.6) * window
    streaks, turn = rng.uniform(0, 1.1), rng.uniform(0, np.pi)
    cells = int(rng.integers(2, 6))
    weights = np.exp([streaks * smooth_field(rng, cells) for _ in range(3)])
    weights /= np.sqrt(np.mean(weights**2, 0))
    sectors = [np.cos(angle + turn + k * np.pi / 3) ** 4 for k in range(3)]
    noise = np.sum(weights * fft.irfft2((spectrum * sectors).astype(np.complex64)), 0)
    return noise / noise.std()
