"""Drawn images: what phantoms and fabrics look like, and photographs seldom show."""

import numpy as np
from PIL import Image, ImageDraw

SIDE = 384


def shapes(rng: np.random.Generator) -> np.ndarray:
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
