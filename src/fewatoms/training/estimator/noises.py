"""Random noises of every kind that the estimator should know."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import fft

from fewatoms.base.bases import OPPONENTS
from fewatoms.noise.laws import PoissonGaussian, Speckle
from fewatoms.training.camera import camera_noise
from fewatoms.training.estimator.scenes import SIDE, Rng, blurred, log_uniform, scene, smooth_field

DOWN = 2 * np.pi * np.fft.fftfreq(SIDE).astype(np.float32)[:, None]
ACROSS = 2 * np.pi * np.fft.rfftfreq(SIDE).astype(np.float32)


@dataclass(frozen=True)
class Shot:
    noisy: np.ndarray
    noise: np.ndarray
    """Before any clipping."""
    variance: np.ndarray | float | None
    """Up to a factor: one number if it is uniform, and None if it has to be measured."""
    white: bool = False
    limits: tuple[float, float] | None = None


def _spectrum(rng: Rng, blur: float, ramp: float) -> np.ndarray:
    """Blurred, ramp-filtered, band-limited, pink or streaky, over a white floor."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.integers(2) * np.pi / 2
    stretch = log_uniform(rng, 1, 2.5) if rng.random() < 0.3 else 1
    along = (ACROSS * np.cos(angle) + DOWN * np.sin(angle)) * stretch
    across = (DOWN * np.cos(angle) - ACROSS * np.sin(angle)) / stretch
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


def _coloured(rng: Rng, field: np.ndarray) -> np.ndarray:
    """White noise given a random spectrum, at the same variance."""
    channels, blur = field.shape[2], log_uniform(rng, 0.25, 1.7)
    ramp = rng.choice([0.5, rng.uniform(0.2, 1)]) * (rng.random() < 0.35 / channels)
    spectra = [_spectrum(rng, blur, ramp)] * channels
    if channels == 3 and rng.random() < 0.6:
        spectra[1:] = [_spectrum(rng, blur * log_uniform(rng, 1, 4), 0)] * 2
    amplitude = np.stack([np.sqrt(power / power.mean()) for power in spectra]).astype(np.float32)
    shaped = fft.irfft2(fft.rfft2(field.transpose(2, 0, 1)) * amplitude)
    return np.ascontiguousarray(shaped.transpose(1, 2, 0))


def _white(rng: Rng, like: np.ndarray) -> np.ndarray:
    return rng.standard_normal(like.shape, np.float32)


def additive(rng: Rng, clean: np.ndarray, white: bool, peak: float = 255) -> Shot:
    noise = _white(rng, clean) if white else _coloured(rng, _white(rng, clean))
    if clean.shape[2] == 3:
        tinted = rng.random() < (0.25 if white else 0.8)
        chroma = log_uniform(rng, 0.25, 1.5) if tinted and rng.random() < 0.7 else 1
        mix = np.diag([1, chroma, chroma]) @ OPPONENTS * np.exp(rng.uniform(-0.4, 0.4, 3) * tinted)
        noise = noise @ mix.astype(np.float32)
    noise *= log_uniform(rng, 3, 30) if rng.random() < 0.6 else log_uniform(rng, 1, 80)
    log_level = np.zeros((SIDE, SIDE), np.float32)
    if rng.random() < 0.12:
        grey = clean.mean(2) / peak
        log_level += rng.uniform(-1.5, 1.5) * grey + rng.uniform(-3, 1) * (grey - 0.5) ** 2
    if rng.random() < (0.08 if white else 0.2):
        log_level += rng.uniform(0.1, 0.5) * smooth_field(rng, int(rng.integers(2, 5)))
    if not log_level.any():
        return Shot(clean + noise, noise, 1.0, white)
    level = np.exp(log_level - log_level.mean())
    noise *= level[..., None]
    return Shot(clean + noise, noise, level**2, white)


def _photons(rng: Rng, clean: np.ndarray) -> Shot:
    """Shot and read noise, half of the time as it looks once roughly stabilised."""
    if rng.random() < 0.6:
        dark = np.quantile(clean[::4, ::4], rng.uniform(0, 0.6))
        clean = 255 * ((clean - dark).clip(min=0) / (256 - dark)) ** log_uniform(rng, 1, 2.5)
        clean = (clean + log_uniform(rng, 0.3, 30)).astype(np.float32)
    gain = float(clean.mean() + 1) / log_uniform(rng, 0.7, 400)
    read = gain * log_uniform(rng, 0.1, 4) * (rng.random() < 0.7)
    white = rng.random() < 0.7
    variance = gain * clean + read**2
    if white and clean.mean() < 30 * gain:
        counts = rng.poisson(clean / gain)
        if rng.random() < 0.3:
            # A photomultiplier amplifies each photon differently, which doubles the variance.
            counts = rng.gamma(rng.poisson(2 * clean / gain)) / 2
        noise = (gain * counts - clean + read * _white(rng, clean)).astype(np.float32)
    else:
        unit = _white(rng, clean) if white else _coloured(rng, _white(rng, clean))
        noise = np.sqrt(variance) * unit
    if rng.random() < 0.5:
        return Shot(clean + noise, noise, variance.mean(2) + 1e-3 * gain**2, white)
    wrong = log_uniform(rng, 0.7, 1.4)
    transform = PoissonGaussian(gain, wrong * read**2 + rng.random() * gain**2 / 4)
    noisy = transform.stabilise(clean + noise)
    slope = variance / (gain * clean + transform.offset + 3 / 8 * gain**2)
    truth = transform.stabilise(clean - gain / 4 * slope)
    return Shot(noisy, noisy - truth, slope.mean(2) + 0.02, white, (-np.inf, np.inf))


def _magnitudes(rng: Rng, clean: np.ndarray) -> Shot:
    """Speckle, plain or as its logarithm, and Rician noise."""
    white, unbounded = rng.random() < 0.6, (-np.inf, np.inf)
    if rng.random() < 0.25:
        sigma = log_uniform(rng, 3, 40)
        noisy = np.hypot(clean + sigma * _white(rng, clean), sigma * _white(rng, clean))
        share = 1 - 0.57 * np.exp(-((clean / sigma) ** 2) / 2.4)
        noise = noisy - np.sqrt(clean**2 + sigma**2 * (2 - share))
        return Shot(noisy, noise, share.mean(2), True, unbounded)
    looks = max(log_uniform(rng, 0.6, 20), 1)
    if white:
        gamma = rng.gamma(looks, 1 / looks, clean.shape).astype(np.float32)
    else:
        width = log_uniform(rng, 0.4, 1.2)
        parts = rng.standard_normal((SIDE, SIDE, 2 * min(round(looks), 4)), np.float32)
        gamma = np.mean(blurred(parts, width) ** 2, 2, keepdims=True)
        gamma /= gamma.mean()
    clean = (clean + 5) ** rng.choice([1, 2]).astype(np.float32)
    if rng.random() < 0.25:
        return Shot(clean * gamma, clean * (gamma - 1), clean.mean(2) ** 2, white, unbounded)
    noise = 30 * Speckle(looks).stabilise(gamma)
    return Shot(30 * np.log(clean) + noise, noise - noise.mean(), 1.0, white, unbounded)


def _camera(rng: Rng, clean: np.ndarray) -> Shot:
    noise = camera_noise(rng, clean)
    return Shot(clean + noise, noise, None)


def stored(rng: Rng, shot: Shot, jpeg_chance: float, lowest_quality: int) -> Shot:
    """Half of the shots are kept as 8 bits, and some as JPEG."""
    as_jpeg = rng.random() < jpeg_chance
    if shot.limits or not (as_jpeg or rng.random() < 0.5):
        return shot
    rounded = np.rint(shot.noisy)
    noise, rounded = shot.noise + rounded - shot.noisy, rounded.clip(0, 255)
    if not as_jpeg:
        return replace(shot, noisy=rounded, noise=noise, limits=(0, 255))
    file, quality = io.BytesIO(), int(rng.integers(lowest_quality, 101))
    picture = Image.fromarray(rounded.astype(np.uint8).squeeze())
    picture.save(file, "JPEG", quality=quality, subsampling=int(rng.integers(3)))
    decoded = np.atleast_3d(np.asarray(Image.open(file), np.float32))
    return Shot(decoded, noise + decoded - rounded, None, limits=(0, 255))


def shot(rng: Rng, photos: Sequence[np.ndarray]) -> Shot:
    kinds = "none", "white", "coloured", "photons", "magnitudes", "camera"
    channels = 1 if rng.random() < 0.55 else 3
    odds = [8, 25, 30, 24, 6, 7] if channels == 1 else [5, 19, 13, 6, 0, 57]
    kind = rng.choice(kinds, p=np.divide(odds, 100))
    softness = {"none": 0.15, "white": 0.2, "photons": 0.65, "camera": 0.65}.get(kind, 0.3)
    clean = scene(rng, photos, 3 if kind == "camera" else channels, softness)
    if kind == "none":
        return stored(rng, Shot(clean, np.zeros_like(clean), 1.0), 0.1, 85)
    if kind == "camera":
        taken = _camera(rng, clean)
        if channels == 1:
            noisy, noise = (part.mean(2, keepdims=True) for part in (taken.noisy, taken.noise))
            taken = Shot(noisy, noise, None)
        return stored(rng, taken, 0.8, 82)
    if kind == "magnitudes":
        return _magnitudes(rng, clean)
    taken = _photons(rng, clean) if kind == "photons" else additive(rng, clean, kind == "white")
    if rng.random() < 0.03:
        hot = rng.random(clean.shape) < log_uniform(rng, 1e-4, 3e-3)
        taken = replace(taken, noisy=np.where(hot, 255, taken.noisy))
    return stored(rng, taken, 0.1, 65)
