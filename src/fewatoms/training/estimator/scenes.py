"""Clean images from 0 to 255: crops of photos, and drawings of what instruments see."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

SIDE = 240
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def blurred(image: np.ndarray, width: float) -> np.ndarray:
    return gaussian_filter(image, width, truncate=3, axes=(0, 1))


def smooth_field(rng: Rng, cells: int) -> np.ndarray:
    """(SIDE, SIDE) of about unit size, with this many bumps a side."""
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def read_photos(paths: Sequence[Path]) -> list[np.ndarray]:
    """Each photo at three sizes."""
    photos = []
    for path in paths:
        photo = Image.open(path).convert("RGB")
        for scale in (1, 0.7, 0.5):
            size = round(photo.width * scale), round(photo.height * scale)
            if min(size) >= SIDE:
                photos.append(np.asarray(photo.resize(size, Image.Resampling.LANCZOS)))
    return photos


def _photo(rng: Rng, photos: Sequence[np.ndarray], channels: int, soft: bool) -> np.ndarray:
    photo = photos[int(rng.integers(len(photos)))]
    side = round(SIDE / log_uniform(rng, 1.1, 3)) if soft and rng.random() < 0.35 else SIDE
    top, left = (rng.integers(size - side + 1) for size in photo.shape[:2])
    crop = np.rot90(photo[top : top + side, left : left + side], int(rng.integers(4)))
    if side < SIDE:
        crop = np.asarray(Image.fromarray(crop).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    image = crop.astype(np.float32)
    if channels == 1:
        image = image @ rng.dirichlet([3, 6, 1]).astype(np.float32)[:, None]
    elif rng.random() < 0.3:
        image = image[..., ::-1]
    if soft:
        return blurred(image, log_uniform(rng, 0.4, 1.8))
    if rng.random() < 0.15:
        return (image + rng.uniform(0, 1) * (image - blurred(image, 1))).clip(0, 255)
    return image


def _ramp(rng: Rng) -> np.ndarray:
    if rng.random() < 0.3:
        return np.full((SIDE, SIDE), rng.uniform(0.1, 0.9), np.float32)
    if rng.random() < 0.5:
        return np.linspace(rng.random() ** 3, rng.random(), SIDE) * np.ones((SIDE, 1))
    return 0.5 + rng.uniform(0, 0.25) * smooth_field(rng, int(rng.integers(2, 10)))


def _spots(rng: Rng) -> np.ndarray:
    """Stars or vesicles, over a glow."""
    points, count = np.zeros((SIDE, SIDE), np.float32), int(log_uniform(rng, 10, 1500))
    points[tuple(rng.integers(SIDE, size=(2, count)))] = rng.pareto(1.5, count) + 0.2
    spots = blurred(points, log_uniform(rng, 0.7, 4))
    glow = log_uniform(rng, 0.003, 0.15) * np.exp(rng.uniform(0, 0.7) * smooth_field(rng, 4))
    return spots / np.quantile(spots[::2, ::2], 0.9995) + glow


def _drawing(rng: Rng) -> np.ndarray:
    """Phantoms, filaments, stripes or print."""
    canvas = Image.new("L", (SIDE, SIDE), int(rng.choice([0, 255, *rng.integers(256, size=2)])))
    draw, style = (
        ImageDraw.Draw(canvas),
        rng.choice(["discs", "lines", "text"], p=[0.5, 0.35, 0.15]),
    )
    if style == "text":
        size = int(rng.integers(8, 22))
        letters = rng.choice(list("abcdefghiklmnoprstuvwy    "), (SIDE // size, 2 * SIDE // size))
        text, ink = "\n".join(map("".join, letters)), int(rng.integers(256))
        draw.text((0, 0), text, ink, ImageFont.load_default(size), spacing=2)
    else:
        count = int(log_uniform(rng, 4, 400))
        for radius in np.sort(np.minimum(4 / rng.random(count), 120))[::-1]:
            centre, ink = rng.random(2) * SIDE, int(rng.integers(256))
            if style == "discs":
                reach = radius * rng.uniform(0.6, 1.4, 2)
                draw.ellipse([*(centre - reach), *(centre + reach)], ink)
            else:
                steps = rng.normal(0, 8, 2) + rng.normal(0, 2, (8, 2)).cumsum(0)
                draw.line((centre + steps.cumsum(0)).ravel().tolist(), ink, int(rng.integers(1, 4)))
    image = np.asarray(canvas, np.float32) / 255
    if rng.random() < 0.25:
        phase = np.tensordot(rng.normal(0, 0.8, 2), np.indices(image.shape), 1)
        weave = np.sin(phase + rng.uniform(0, 6) * smooth_field(rng, 5))
        image = image + log_uniform(rng, 0.01, 0.2) * weave * (smooth_field(rng, 3) > -0.5)
    return blurred(image, log_uniform(rng, 0.3, 2)) if rng.random() < 0.75 else image


def scene(rng: Rng, photos: Sequence[np.ndarray], channels: int, softness: float) -> np.ndarray:
    """(SIDE, SIDE, channels). `softness` is the chance that a photo is limited by its optics."""
    if rng.random() < (0.8 if channels == 1 else 0.88):
        return _photo(rng, photos, channels, rng.random() < softness)
    makers = _ramp, _spots, _drawing, _drawing
    layers = np.stack([makers[rng.integers(4)](rng) for _ in range(min(channels, 2))], -1)
    colours = rng.dirichlet([1] * layers.shape[2], channels).T
    return (255 * (layers @ colours).clip(0, 1)).astype(np.float32)
