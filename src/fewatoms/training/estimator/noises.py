"""Noisy shots of every kind that the estimator should know."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft

from fewatoms.base.bases import OPPONENTS
from fewatoms.noise.laws import PoissonGaussian
from fewatoms.training.draws import Rng, blurred, log_uniform
from fewatoms.training.estimator import drawings
from fewatoms.training.estimator.scenes import Pictures, scene
from fewatoms.training.estimator.spectra import DOWN, back_projected, coloured
from fewatoms.training.estimator.squares import SIDE, region, smooth_field, white
from fewatoms.training.estimator.tomography import reconstructed_noise
from fewatoms.training.simulation.camera import camera_noise


@dataclass(frozen=True)
class Shot:
    """Two noisy images of one scene, and the scene.

    Whatever is done to all three, the difference of the first two still shows the noise.
    """

    images: np.ndarray
    """(3, Y, X, C)"""
    even: bool
    """Whether the noise is the same everywhere."""
    own: float = 0.01
    """The variance of the noise that the scene may have had already."""
    factor: float = 0.5
    """On that difference: 1/2 for opposite noises, and its root for independent ones."""

    @classmethod
    def additive(cls, clean: np.ndarray, noise: np.ndarray, even: bool) -> Self:
        return cls(np.stack([clean + noise, clean - noise, clean], dtype=np.float32), even)

    @property
    def noise(self) -> np.ndarray:
        return (self.images[0] - self.images[1]) * np.float32(self.factor)

    @property
    def sigma(self) -> float:
        return float(self.noise[::3, ::3].std())

    def mapped(self, images: np.ndarray, even: bool = False) -> Self:
        """With these images, scaled so that the noise keeps its size."""
        shot = replace(self, images=images.astype(np.float32), even=even)
        return replace(shot, images=shot.images * np.float32(self.sigma / (shot.sigma + 1e-9)))


def _gaussian(rng: Rng, shape: tuple[int, ...], is_white: bool) -> np.ndarray:
    noise = white(rng, shape) if is_white else coloured(rng, white(rng, shape))
    if shape[2] == 3:
        tinted = rng.random() < (0.25 if is_white else 0.8)
        chroma = log_uniform(rng, 0.2, 2.5) if tinted and rng.random() < 0.7 else 1
        mix = np.diag([1, chroma, chroma]) @ OPPONENTS * np.exp(rng.uniform(-0.4, 0.4, 3) * tinted)
        noise = noise @ mix.astype(np.float32)
    return noise


def _size(rng: Rng) -> float:
    return log_uniform(rng, 2, 35) if rng.random() < 0.55 else log_uniform(rng, 0.5, 80)


def _additive(rng: Rng, clean: np.ndarray, is_white: bool) -> Shot:
    noise = _gaussian(rng, clean.shape, is_white) * _size(rng)
    log_level, turns = np.zeros((SIDE, SIDE), np.float32), not is_white and rng.random() < 0.08
    if turns:  # from one spectrum to another across the image
        angle = np.pi / 4 * (1 + np.tanh(2 * smooth_field(rng, int(rng.integers(2, 5)))))[..., None]
        noise = np.cos(angle) * noise + np.sin(angle) * noise.swapaxes(0, 1)
    if rng.random() < 0.1:
        grey = clean.mean(2) / max(float(clean.max()), 255)
        log_level += rng.uniform(-2, 2) * grey + rng.uniform(-4, 1) * (grey - 0.5) ** 2
    if rng.random() < 0.2:
        log_level += rng.uniform(0.1, 0.7) * smooth_field(rng, int(log_uniform(rng, 2, 14)))
    if rng.random() < 0.1:  # parts, or frames, with noise of their own
        steps = rng.normal(0, rng.uniform(0.2, 1.6), (2, 2))
        if rng.random() < 0.5:
            frame = clean[: SIDE // 2, : SIDE // 2]
            clean = np.pad(frame, [(0, SIDE // 2), (0, SIDE // 2), (0, 0)], "symmetric")
        log_level += np.kron(steps - steps.max() / 2, np.ones((SIDE // 2,) * 2))
    even = not (turns or log_level.any())
    noise *= np.exp(log_level - log_level.mean())[..., None]
    if not is_white and rng.random() < 0.2:  # heavy tails, as film grain has
        bursts = smooth_field(rng, int(log_uniform(rng, 40, SIDE)))
        noise *= np.exp(rng.uniform(0, 0.3) * bursts)[..., None]
    if rng.random() < 0.16:  # a border, a caption or a second picture
        inside, even = region(rng)[..., None], False
        other = noise if rng.random() < 0.5 else white(rng, clean.shape) * noise.std()
        noise = np.where(inside, noise, other * log_uniform(rng, 0.01, 0.6) * (rng.random() < 0.75))
        if rng.random() < 0.5:
            ground = drawings.ramp(rng) if rng.random() < 0.8 else drawings.figures(rng)
            clean = np.where(inside, clean, rng.choice([0, 255, 255]) * ground[..., None])
    return Shot.additive(clean, noise, even)


def _equalised(image: np.ndarray) -> np.ndarray:
    quantiles = np.linspace(0, 1, 33)
    return 255 * np.interp(image, np.quantile(image[::4, ::4], quantiles), quantiles)


def _photons(rng: Rng, clean: np.ndarray) -> Shot:
    """Shot and read noise, half of the time as it looks once roughly stabilised."""
    clean = clean.clip(min=0)
    if (choice := rng.random()) < 0.5:
        dark = np.quantile(clean[::4, ::4], rng.uniform(0, 0.6))
        clean = 255 * ((clean - dark).clip(min=0) / (abs(255 - dark) + 1)) ** log_uniform(
            rng, 1, 2.5
        )
        clean = clean + log_uniform(rng, 0.3, 30)
    elif choice < 0.65:  # several decades
        smooth = blurred(clean, rng.uniform(0.5, 1.5))
        smooth = _equalised(smooth) if rng.random() < 0.5 else smooth
        clean = 255 * np.exp(rng.uniform(3, 14) * (smooth / (smooth.max() + 1) - 0.6))
    gain = float(np.median(clean[::4, ::4]) + 0.3 * min(clean.mean(), 255) + 1) / log_uniform(
        rng, 0.4, 3000
    )
    read = gain * log_uniform(rng, 0.1, 4) * (rng.random() < 0.65)
    is_white = rng.random() < 0.72
    if is_white and clean.mean() < 20 * gain:
        pair = np.broadcast_to(clean / gain, (2, *clean.shape))
        # A photomultiplier amplifies each photon differently, which doubles the variance.
        counts = rng.gamma(rng.poisson(2 * pair)) / 2 if rng.random() < 0.3 else rng.poisson(pair)
        images = [*(gain * counts + read * white(rng, pair.shape)), clean]
        shot = Shot(np.stack(images, dtype=np.float32), False, factor=0.5**0.5)
    else:
        unit = white(rng, clean.shape) if is_white else coloured(rng, white(rng, clean.shape))
        shot = Shot.additive(clean, np.sqrt(gain * clean + read**2) * unit, False)
    if rng.random() < 0.45:
        return shot
    exact = rng.random() < 0.5
    wrong = 1 if exact else log_uniform(rng, 0.5, 2)
    law = PoissonGaussian(gain, wrong * read**2 + (not exact) * rng.random() * gain**2)
    bright = np.quantile(clean[::4, ::4], 0.02) + read**2 / gain > 3 * gain
    return shot.mapped(law.stabilise(shot.images), bool(exact and bright))


def _multiplied(rng: Rng, clean: np.ndarray) -> Shot:
    """Speckle, plain or as its logarithm, and milder noise that is a share of the value."""
    clean = clean.clip(min=0) + 5
    if rng.random() < 0.25:
        clean = 255 * np.exp(rng.uniform(1, 10) * (blurred(clean, 0.8) / clean.max() - 0.6))
        return Shot.additive(
            clean, clean * white(rng, clean.shape) * log_uniform(rng, 0.02, 0.2), False
        )
    looks, pair = max(log_uniform(rng, 0.6, 20), 1), (2, *clean.shape)
    if rng.random() < 0.5:
        gamma = rng.standard_gamma(looks, pair, np.float32) / looks
    else:
        parts = white(rng, (SIDE, SIDE, 2, 2 * min(round(looks), 3)))
        parts = blurred(parts, np.exp(rng.uniform(-0.9, 0.6, 2)).tolist())
        gamma = np.mean(parts**2, 3).transpose(2, 0, 1)[..., None]
        gamma /= gamma.mean()
    gamma = np.concatenate([gamma * np.ones_like(clean), np.ones_like(clean)[None]])
    intensity = gamma * (clean / 128) ** int(rng.integers(1, 3)) + 1e-9
    if (choice := rng.random()) < 0.5:
        return Shot(30 * np.log(intensity), True, factor=0.5**0.5)
    return Shot(128 * intensity ** (0.5 if choice < 0.75 else 1), False, factor=0.5**0.5)


def _tomogram(rng: Rng, clean: np.ndarray) -> Shot:
    body, distance = drawings.body(rng)
    if rng.random() < 0.7:
        clean = body if rng.random() < 0.8 else np.where(body > -900, 3 * clean - 300, body)
        noise = reconstructed_noise(rng, (body[..., 0] + 1000).clip(min=0) ** rng.uniform(1, 2))
        return Shot.additive(clean, noise[..., None] * log_uniform(rng, 2.5, 60), False)
    level = 1 + log_uniform(rng, 0.1, 3) / (1 + distance ** rng.uniform(2, 6))
    noise = back_projected(rng) * level * log_uniform(rng, 2.5, 60) / level.max()
    return Shot.additive(body if rng.random() < 0.7 else 3 * clean, noise[..., None], False)


def _resonance(rng: Rng, clean: np.ndarray) -> Shot:
    """The magnitude from several coils, with k-space padded by zeros."""
    if rng.random() < 0.6:
        tissues = [0, *rng.uniform(20, 300, 4)]
        clean = blurred(np.interp(drawings.body(rng)[0], [-980, -100, 20, 60, 300], tissues), 0.7)
    clean = clean[..., 0] * np.exp(0.2 * smooth_field(rng, 3))
    kept = np.outer(*(np.abs(DOWN) < np.pi * min(rng.uniform(0.4, 1.4), 1.01) for _ in "yx"))
    parts = white(rng, (2, 2 * int(rng.choice([1, 1, 2])), SIDE, SIDE))
    parts = fft.irfft2(fft.rfft2(parts) * kept[:, : SIDE // 2 + 1]) / float(np.sqrt(kept.mean()))
    parts *= log_uniform(rng, 1.5, 30) * np.exp(rng.uniform(0, 0.3) * smooth_field(rng, 3))
    parts[:, 0] += clean
    images = np.stack([*np.sqrt(np.sum(parts**2, 1)), clean], dtype=np.float32)[..., None]
    return Shot(images, False, factor=0.5**0.5)


def _camera(rng: Rng, clean: np.ndarray, channels: int) -> Shot:
    clean = clean.clip(0, 255)
    noise = camera_noise(rng, clean)
    faint = rng.random() < 0.3  # it is the hardest to tell from texture
    shot = Shot.additive(clean, noise * (rng.uniform(2, 6) / noise.std() if faint else 1), False)
    return shot if channels == 3 else replace(shot, images=shot.images.mean(3, keepdims=True))


_ODDS = {
    # in grey, in colour, and the chance of a soft scene
    "none": (10, 8, 0.1),
    "white": (20, 25, 0.2),
    "coloured": (24, 22, 0.3),
    "photons": (17, 7, 0.45),
    "multiplied": (6, 1, 0.4),
    "tomogram": (14, 0, 0.9),
    "resonance": (5, 0, 0.8),
    "camera": (4, 37, 0.5),
}


def shot(rng: Rng, pictures: Pictures, channels: int) -> tuple[str, Shot]:
    """The kind of noise, and a shot with it."""
    kind = str(rng.choice(list(_ODDS), p=[odds[channels > 1] / 100 for odds in _ODDS.values()]))
    if channels == 3 and kind != "camera" and rng.random() < 0.07:  # grey in a tint
        kind, grey = shot(rng, pictures, 1)
        tint = rng.choice([1, 1, 0], 3) * rng.uniform(0.3, 1, 3) + [0, 0.01, 0]
        trace = np.array([1, -1, 0])[:, None, None, None] * white(rng, (SIDE, SIDE, 3))
        images = grey.images * (tint / tint.max()) + rng.choice([0, rng.random()]) * trace
        return kind, replace(grey, images=images.astype(np.float32))
    clean, own = scene(rng, pictures, 3 if kind == "camera" else channels, _ODDS[kind][2])
    match kind:
        case "none":
            taken = Shot.additive(clean, 0 * clean, True)
        case "camera":
            taken = _camera(rng, clean, channels)
        case "white" | "coloured":
            if rng.random() < 0.08:  # a 16-bit sensor, where faint noise matters
                clean = blurred(clean, rng.uniform(1.5, 3)) * log_uniform(rng, 1.5, 12)
            taken = _additive(rng, clean, kind == "white")
        case _:
            makers = _photons, _multiplied, _tomogram, _resonance
            taken = {maker.__name__[1:]: maker for maker in makers}[kind](rng, clean)
    return kind, replace(taken, own=own)
