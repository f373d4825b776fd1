"""The noise that a camera leaves in a developed picture."""

import numpy as np
from scipy.ndimage import convolve1d

from fewatoms.base.bases import OPPONENTS
from fewatoms.training.draws import Rng, blurred, log_uniform, smooth_field

_OPPONENTS = OPPONENTS.astype(np.float32)


def camera_noise(rng: Rng, clean: np.ndarray) -> np.ndarray:
    """For (H, W, 3) from 0 to 255 with even sides: float32 noise, before rounding and JPEG.

    Sensor noise goes through demosaicing, a colour matrix, the tone curve and the camera's filters.
    """
    tone = (clean / 255).clip(0, 1).astype(np.float32)
    noise = _sensor(rng, tone * tone)
    noise += rng.uniform(0, 0.9) * (noise - noise.mean(2, keepdims=True))
    # What of the tone curve follows the filters colours the noise: it is blue on a yellow patch.
    slope = (1 - rng.uniform(0, 0.9) * tone * tone) / (tone + log_uniform(rng, 0.05, 0.6))
    late = rng.random()
    before, after = slope ** (1 - late), slope**late
    size = log_uniform(rng, 2.5, 22)
    noise *= before * size / (noise * slope).std()

    luma, chroma = np.split(noise @ _OPPONENTS.T, [1], 2)
    picture = (255 * tone / after.mean()) @ _OPPONENTS[:1].T
    luma = _filtered_luma(rng, luma, picture)
    if rng.random() < 0.9:
        chroma = _filtered_chroma(rng, chroma, picture)
    noise = np.concatenate([luma, chroma], 2) @ _OPPONENTS * after
    for chance, most, spacing in (0.2, 0.25, 80), (0.4, 0.4, log_uniform(rng, 2, 12)):
        if rng.random() < chance:
            noise *= np.exp(rng.uniform(0, most) * smooth_field(rng, noise.shape, spacing))
    return (noise * max(1.5 / noise.std(), 1)).astype(np.float32)


def _sensor(rng: Rng, light: np.ndarray) -> np.ndarray:
    """Shot and read noise after white balance and demosaicing."""
    balance = np.array([rng.uniform(1, 2.4), 1, rng.uniform(1, 2.4)], np.float32)
    # A filter passes some of the other colours too, and with them their photons' noise.
    caught = 0.6 * light + 0.4 * light.mean(2, keepdims=True)
    variance = balance * (caught + log_uniform(rng, 0.002, 0.3) * balance)
    return _demosaiced(rng, rng.standard_normal(light.shape, np.float32) * np.sqrt(variance))


def _demosaiced(rng: Rng, raw: np.ndarray) -> np.ndarray:
    """Interpolates green, then each colour's difference from some of it."""
    height, width, _ = raw.shape
    cell = np.roll(np.eye(3, dtype=np.float32)[[[0, 1], [1, 2]]], rng.integers(2, size=2), (0, 1))
    sites = np.tile(cell, (height // 2, width // 2, 1))
    mosaic, tent = raw * sites, np.array([0.5, 1, 0.5])
    green = mosaic[..., 1]
    across, down = (convolve1d(green, tent, axis, mode="mirror") - green for axis in (0, 1))
    share = 0.5 if rng.random() < 0.5 else (rng.random(green.shape, np.float32) < 0.5)
    green = green + share * across + (1 - share) * down
    if rng.random() < 0.6:  # better methods take green's finest detail from red and blue
        others = mosaic[..., 0] + mosaic[..., 2]
        around = sum(convolve1d(others, [1, 0, 0, 0, 1], axis, mode="mirror") for axis in (0, 1))
        green = green + others / 2 - around / 8
    guide = green[..., None] * float(rng.choice([0, 1, 1, 1]))
    spread = (mosaic - guide * sites)[..., ::2]
    for axis in (0, 1):
        spread = convolve1d(spread, tent, axis, mode="mirror")
    red, blue = (spread + guide).transpose(2, 0, 1)
    return np.stack([red, green, blue], -1).astype(np.float32)


def _standing_out(rng: Rng, detail: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """From 0 to 1: how surely a camera takes the noisy detail for part of the picture."""
    energy = blurred((detail + noise) ** 2, rng.uniform(0.5, 1.5)) / noise.var()
    excess = (energy / log_uniform(rng, 1.5, 10)) ** 2
    return excess / (1 + excess)


def _filtered_luma(rng: Rng, noise: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """A camera smooths what looks flat and sharpens the rest, noise and all.

    So its noise is larger on edges than where it can be measured, and has heavy tails.
    """
    smoothing, sharpening = rng.uniform(0, 0.9), rng.uniform(0, 1.2)
    noise, kept = blurred(noise, rng.uniform(0.3, 0.9)), np.zeros_like(noise)
    for width, share in (rng.uniform(0.7, 1.2), 1), (2, rng.uniform(0, 0.8)):
        smooth, base = blurred(noise, width), blurred(picture, width)
        edges = _standing_out(rng, picture - base, noise - smooth)
        gain = (1 - share * smoothing * (1 - edges)) * (1 + share * sharpening)
        kept += gain * (noise - smooth)
        noise, picture = smooth, base
    return kept + noise


def _filtered_chroma(rng: Rng, noise: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """Smoothed into blotches, less so across edges."""
    edges = blurred(np.abs(picture - blurred(picture, 1.5)), 1.5)
    left = log_uniform(rng, 0.02, 0.5) + 0.4 * rng.random() ** 2 * edges / (edges + 8)
    near = blurred(noise, log_uniform(rng, 0.6, 2))
    wide, share = blurred(near, rng.uniform(2, 5)), rng.random()
    return rng.uniform(0.6, 1.4) * (left * noise + (1 - left) * (share * near + (1 - share) * wide))
