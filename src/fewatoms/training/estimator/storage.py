"""What happens to a shot on its way into a file. None of it may pass for a sign of texture."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from fewatoms.training.draws import Rng, log_uniform
from fewatoms.training.estimator.noises import Shot
from fewatoms.training.estimator.squares import SIDE


def _enlarged(rng: Rng, shot: Shot) -> Shot:
    factor = rng.choice([2, 2, 3, 4, *np.exp(rng.uniform(0.15, 1.3, 3))])
    how = rng.choice(
        [Image.Resampling.NEAREST] * 2 + [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]
    )
    box = 0, 0, SIDE / factor, SIDE / rng.choice([factor] * 6 + [1])
    planes = np.moveaxis(shot.images, 3, 1).reshape(-1, SIDE, SIDE)
    large = np.array([Image.fromarray(plane).resize((SIDE, SIDE), how, box) for plane in planes])
    return replace(shot, images=np.moveaxis(large.reshape(3, -1, SIDE, SIDE), 1, 3))


def _coded(pixels: np.ndarray, format: str, **options: Any) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(file, format, **options)
    return np.atleast_3d(np.asarray(Image.open(file), np.float32))


def _compressed(rng: Rng, shot: Shot, lowest_quality: int) -> Shot:
    """The scene itself is left out, so that only what became of the noise counts as noise."""
    images = shot.images.copy()
    low, high = float(images.min()), float(images.max())
    if images.shape[3] == 1 and rng.random() < 0.3:
        step, rate = (high - low) / 4095 + 1e-6, log_uniform(rng, 4, 30)
        for image in images[:2]:
            stored = np.rint((image - low) / step).astype(np.uint16)
            image[...] = low + step * _coded(
                stored, "JPEG2000", irreversible=True, quality_layers=[rate]
            )
    else:
        low, step = (0, 1) if low > -150 and high < 400 else (low, (high - low) / 255)
        quality, sampling = int(rng.integers(lowest_quality, 101)), int(rng.integers(3))
        for image in images[:2]:
            stored = np.rint((image - low) / step).clip(0, 255).astype(np.uint8)
            image[...] = low + step * _coded(stored, "JPEG", quality=quality, subsampling=sampling)
    return replace(shot, images=images, even=shot.sigma == 0)


def _clipped(shot: Shot, low: float, high: float) -> Shot:
    images = shot.images.clip(low, high)
    return replace(shot, images=images, even=shot.even and np.mean(images != shot.images) < 0.003)


def stored(rng: Rng, shot: Shot, from_camera: bool) -> Shot:
    if rng.random() < 0.03:  # a sensor's stripes belong to the scene
        offsets = rng.normal(0, shot.sigma * log_uniform(rng, 0.2, 3), (SIDE, 1, 1))
        stripes = offsets if rng.random() < 0.5 else offsets[..., 0]
        shot = replace(shot, images=shot.images + stripes.astype(np.float32))
    if rng.random() < 0.1:
        shot = _enlarged(rng, shot)
    if rng.random() < 0.1:  # shadows that clip
        shot = _clipped(
            shot, float(np.quantile(shot.images[2, ::4, ::4], rng.uniform(0, 0.5))), np.inf
        )
    if rng.random() < (0.75 if from_camera else 0.12):
        shot = _compressed(rng, shot, 80 if from_camera else 65)
    elif from_camera or rng.random() < 0.5:
        fits_bytes = shot.images[2].min() >= 0 and shot.images[2].max() <= 255
        step = 1 if fits_bytes else max(shot.sigma * log_uniform(rng, 0.03, 1), 0.1)
        shot = replace(shot, images=np.rint(shot.images / step) * np.float32(step))
        shot = _clipped(shot, 0, 255) if fits_bytes else shot
    if rng.random() < 0.05:  # outliers belong to the scene
        hit = rng.random(shot.images.shape[1:]) < log_uniform(rng, 1e-4, 1e-2)
        height = rng.random(hit.shape, np.float32) * log_uniform(rng, 100, 1e5)
        shot = replace(shot, images=shot.images + hit * height)
    return shot
