"""Drawn images: phantoms, fabrics, stars, print and empty sky, which photographs seldom show."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fewatoms.training.draws import Rng, blurred, log_uniform, smooth_field

SIDE = 384


def shapes(rng: Rng) -> np.ndarray:
    """Overlapping discs and triangles, flat or striped, as 8-bit RGB."""
    side = 2 * SIDE
    labels = Image.new("I", (side, side))
    draw, count = ImageDraw.Draw(labels), int(rng.choice([30, 200, 1500]))
    radii = np.minimum(6 / rng.random(count) ** (1.2 if count < 500 else 0.7), 400)
    for label, radius in enumerate(np.sort(radii)[::-1], 1):
        centre = rng.random(2) * side
        if rng.random() < 0.5:
            draw.ellipse([*(centre - radius), *(centre + radius)], fill=label)
        else:
            draw.polygon((centre + radius * rng.normal(size=(3, 2))).ravel().tolist(), fill=label)
    index = np.asarray(labels)

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, count + 1).astype(np.float32)[index]

    y, x = np.mgrid[:side, :side].astype(np.float32)
    angle, frequency = each(0, np.pi), np.exp(each(-2.5, 0.3))
    bend = 3 * np.sin(x / each(40, 200) + y / each(40, 200))
    stripes = np.sin(frequency * (np.cos(angle) * x + np.sin(angle) * y) + bend)
    grey = each(50, 205) + stripes * np.maximum(each(-40, 45), 0)
    grey += 15 * np.sin(x / each(60, 300) + y / each(60, 300))
    rgb = np.stack([grey + each(-30, 30) for _ in range(3)], -1).clip(0, 255).astype(np.uint8)
    return np.asarray(Image.fromarray(rgb).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _spots(rng: Rng, side: int) -> np.ndarray:
    """Stars, vesicles or specks, most of them faint."""
    points = np.zeros((side, side, 1), np.float32)
    count = 1 + int(side**2 * log_uniform(rng, 3e-4, 2e-2))
    points[*rng.integers(side, size=(2, count)), 0] = rng.pareto(1.5, count) + 0.4
    width = log_uniform(rng, 0.6, 3)
    return blurred(points, width) * 2 * np.pi * width**2 * log_uniform(rng, 0.1, 0.8)


def _lines(rng: Rng, side: int) -> np.ndarray:
    """Print, or filaments."""
    page = Image.new("L", (2 * side, 2 * side))
    draw = ImageDraw.Draw(page)
    if rng.random() < 0.5:
        size = round(log_uniform(rng, 16, 60))
        letters = list(3 * string.ascii_lowercase + string.printable[:70] + 20 * " ")
        lines = rng.choice(letters, (2 * side // size + 1, 4 * side // size + 1))
        draw.text((0, 0), "\n".join(map("".join, lines)), 255, ImageFont.load_default(size))
    else:
        for _ in range(int(log_uniform(rng, 2, 60))):
            steps = rng.normal(0, 8, 2) + rng.normal(0, rng.uniform(0, 3), (12, 2)).cumsum(0)
            path = rng.random(2) * 2 * side + steps.cumsum(0)
            draw.line(path.ravel().tolist(), int(rng.integers(60, 256)), int(rng.integers(1, 6)))
    ink = np.asarray(page.reduce(2), np.float32)[..., None] / 255
    return blurred(ink, log_uniform(rng, 0.2, 1.5)) * rng.uniform(0.2, 1)


def sketch(rng: Rng, side: int, channels: int) -> np.ndarray:
    """(side, side, channels), mostly from 0 to 255: a smooth ground, bare or with marks on it."""
    ground = rng.uniform(0.02, 0.6) * rng.uniform(0.6, 1, channels)
    bumps = smooth_field(rng, (side, side), log_uniform(rng, 30, 200))
    image = ground * np.exp(0.3 * rng.random() ** 3 * bumps)
    marks = [None, _spots, _lines][rng.choice(3, p=[0.2, 0.55, 0.25])]
    if marks:
        image = image + marks(rng, side) * rng.uniform(rng.choice([0, 0.8]), 1, channels)
    dark_marks = rng.random() < (0.5 if marks is _lines else 0.15)
    return 255 * ((1 - image).clip(min=0) if dark_marks else image)
