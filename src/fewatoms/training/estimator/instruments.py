"""Shots from scanners and 16-bit sensors, where noise that matters is tiny beside the contrast."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from fewatoms.training.estimator.noises import ACROSS, DOWN, Shot, additive
from fewatoms.training.estimator.scenes import SIDE, Rng, blurred, log_uniform, scene, smooth_field


def _marbled(rng: Rng) -> np.ndarray:
    """Structure at every scale, of about unit size."""
    slope = rng.uniform(0.3, 1)
    field = sum(smooth_field(rng, cells) * cells**-slope for cells in (4, 9, 20, 45))
    return field / np.std(field)


def _body(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """A slice in Hounsfield units, and the distance from its middle in radii."""
    y, x = np.indices((SIDE, SIDE), np.float32) - rng.uniform(0.2, 0.8, (2, 1, 1)) * SIDE
    distance = np.hypot(y, x * rng.uniform(0.7, 1.4)) / log_uniform(rng, 70, 260)
    outline, organs, grain = distance + 0.02 * _marbled(rng), _marbled(rng), _marbled(rng)
    image = 40 + log_uniform(rng, 1, 20) * np.tanh(2 * grain)
    image[(organs < rng.uniform(-2.5, 0.3)) | (outline > 0.92)] = -100
    bone = (organs > rng.uniform(0, 2.5)) | (np.abs(outline - 0.84) < rng.uniform(-0.03, 0.06))
    image[bone] = (rng.uniform(200, 1100) * (1 + 0.4 * smooth_field(rng, 50)).clip(min=0))[bone]
    air = (outline > 1) | (np.roll(organs.T, 60, 0) + 0.4 * grain > rng.uniform(0.3, 3.5))
    image[air] = (log_uniform(rng, 0.3, 10) * grain - 1000)[air]
    return blurred(image.astype(np.float32), rng.uniform(0.6, 1.8))[..., None], distance


def _back_projected(rng: Rng) -> np.ndarray:
    """Unit noise under a ramp filter, with streaks whose direction changes across the slice."""
    radius, angle = np.hypot(DOWN, ACROSS) + 0.02, np.arctan2(DOWN, ACROSS)
    reach = radius / log_uniform(rng, 1.5, 6)
    window = np.cos(np.pi / 2 * np.minimum(reach, 1) ** rng.uniform(0.7, 2)) ** rng.integers(1, 4)
    white = fft.rfft2(rng.standard_normal((SIDE, SIDE), np.float32))
    spectrum = white * radius ** rng.uniform(0.1, 0.6) * window
    streaks, turn = rng.uniform(0, 0.7), rng.uniform(0, np.pi)
    weights = np.exp([streaks * smooth_field(rng, 3) for _ in range(3)])
    weights /= np.sqrt(np.mean(weights**2, 0))
    sectors = [np.cos(angle + turn + k * np.pi / 3) ** 4 for k in range(3)]
    noise = np.sum(weights * fft.irfft2((spectrum * sectors).astype(np.complex64)), 0)
    return noise / noise.std()


def _tomogram(rng: Rng) -> Shot:
    clean, distance = _body(rng)
    level = 1 + log_uniform(rng, 0.1, 2.5) / (1 + distance ** rng.uniform(2, 6))
    noise = (_back_projected(rng) * level * log_uniform(rng, 2.5, 60) / level.max())[..., None]
    noisy = np.rint(clean + noise)
    return Shot(noisy, noisy - clean, level**2 * np.mean(noise**2 / level[..., None] ** 2) + 1 / 12)


def _resonance(rng: Rng) -> Shot:
    """The magnitude from several coils, with k-space padded by zeros."""
    body, _ = _body(rng)
    tissues = np.interp(body, [-980, -100, 20, 60, 300], [0, *rng.uniform(50, 1000, 4)])
    clean = blurred(tissues[..., 0], 0.7) * np.exp(0.2 * smooth_field(rng, 3))
    kept = np.outer(*(np.abs(DOWN) < np.pi * min(rng.uniform(0.4, 1.3), 1.01) for _ in "yx"))
    parts = rng.standard_normal((2 * int(rng.choice([1, 1, 3])), SIDE, SIDE), np.float32)
    parts = fft.irfft2(fft.rfft2(parts) * kept[:, : SIDE // 2 + 1]) / np.sqrt(kept.mean())
    sigma = log_uniform(rng, 3, 60) * np.exp(rng.uniform(0, 0.25) * smooth_field(rng, 3))
    noisy = np.sqrt((clean + sigma * parts[0]) ** 2 + sigma**2 * np.sum(parts[1:] ** 2, 0))
    power = clean**2 + len(parts) * sigma**2
    variance = sigma**2 * (clean**2 + 0.45 * len(parts) * sigma**2) / power
    noise = noisy - np.sqrt(power - variance)
    return Shot(noisy[..., None], noise[..., None], variance, bool(kept.all()))


def shot(rng: Rng, photos: Sequence[np.ndarray]) -> Shot:
    choice = rng.random()
    if choice < 0.72:
        return _tomogram(rng) if choice < 0.55 else _resonance(rng)
    # The blur takes out the photo's own noise, which the higher contrast would bring up.
    clean = blurred(scene(rng, photos, 1, 0.5), rng.uniform(1.5, 3)) * log_uniform(rng, 1.5, 12)
    return additive(rng, clean, rng.random() < 0.4, float(clean.max()) + 1)
