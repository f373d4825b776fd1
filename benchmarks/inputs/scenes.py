"""Clean scenes for the sweep in `trust`. They share no code and no picture with training.

Each takes (data folder, generator, (height, width)), and gives values on any scale.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from scipy.spatial import KDTree


def _crop(paths, rng, shape, mode="L"):
    """At the file's own size, or at a half or a third of it."""
    with Image.open(paths[rng.integers(len(paths))]) as file:
        picture = file.convert(mode)
    height, width = shape
    zoom = min(rng.choice([1, 2, 2, 3]), picture.height / height, picture.width / width)
    left = int(rng.uniform(0, picture.width - zoom * width))
    top = int(rng.uniform(0, picture.height - zoom * height))
    box = left, top, left + int(zoom * width), top + int(zoom * height)
    return np.asarray(picture.crop(box).resize((width, height), Image.Resampling.LANCZOS), float)


def colour_photo(data, rng, shape):
    paths = sorted([*data.glob("cbsd68/*.png"), *data.glob("cc15/*_mean.png")])
    return _crop(paths, rng, shape, "RGB")


def photo(data, rng, shape):
    return _crop(sorted([*data.glob("set12/*.png"), *data.glob("bsd68/*.png")]), rng, shape)


def micrograph(data, rng, shape):
    return _crop(sorted(data.glob("fmd/gt/*.png")), rng, shape)


def waves(rng, shape, width):
    """A smooth random field with a deviation of 1."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), width)
    return (field - field.mean()) / field.std()


def _turned(rng, shape):
    """Coordinates along and across a random direction, from the middle."""
    y, x = np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2
    angle = rng.uniform(0, np.pi)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _lens(rng, scene):
    return ndimage.gaussian_filter(np.asarray(scene, float), rng.uniform(0.5, 1.0))


def texture(data, rng, shape):
    """Cloth, wood, pebbles, a maze or clouds."""
    u, v = _turned(rng, shape)
    period, warp = rng.uniform(4, 14), waves(rng, shape, 10)
    match rng.integers(5):
        case 0:
            over = (u // period + v // period) % 2
            return _lens(rng, abs(np.sin(np.pi * (np.where(over, u, v) + warp / 2) / period)))
        case 1:
            return _lens(rng, (u / period + warp) % 1 + 0.1 * waves(rng, shape, (1, 8)))
        case 2:
            seeds = rng.uniform(0, shape, (int(u.size / period**2) + 2, 2))
            distance, owner = KDTree(seeds).query(np.moveaxis(np.indices(shape), 0, -1), 2)
            shade = rng.uniform(0.4, 1, len(seeds))[owner[..., 0]]
            return _lens(rng, shade * np.tanh(distance[..., 1] - distance[..., 0]))
        case 3:
            return _lens(rng, waves(rng, shape, period / 4) > 0)
    return sum(width**0.7 * waves(rng, shape, width) for width in (1.5, 3, 6, 12, 24))


def chart(data, rng, shape):
    """A zone plate, a Siemens star, a step wedge, a line plot or small print."""
    u, v = _turned(rng, shape)
    match rng.integers(5):
        case 0:
            return np.cos((u**2 + v**2) / max(shape) * rng.uniform(0.4, 1.2))
        case 1:
            return _lens(rng, np.sin(rng.integers(8, 36) * np.arctan2(u, v)) > 0)
        case 2:
            return _lens(rng, (u // (min(shape) / 4) + 3 * (v // (min(shape) / 3))) % 7)
        case 3:
            y, x = np.indices(shape)
            curve = shape[0] * (0.5 + 0.2 * waves(rng, shape[1:], 4))
            return _lens(rng, 1 - np.maximum(abs(y - curve) < 1.5, 0.3 * (x % 16 == 0)))
    page, size = Image.new("L", shape[::-1], 255), int(rng.integers(9, 20))
    for top in range(0, shape[0], size + 2):
        line = "".join(rng.choice(list("etaoinshrdlu ETA 0123.,  "), 80))
        ImageDraw.Draw(page).text((0, top), line, 0, ImageFont.load_default(size))
    return np.asarray(page, float)


def blobs(data, rng, shape):
    """Stars or beads, from a few to a crowd, on an uneven ground."""
    count = max(int(np.prod(shape) * 10 ** rng.uniform(-3, -1.5)), 2)
    points = np.zeros(shape)
    np.add.at(points, tuple(rng.integers(0, shape, (count, 2)).T), rng.lognormal(0, 0.8, count))
    light = ndimage.gaussian_filter(points, rng.choice([0.7, 1.2, 2, 4]))
    return light / light.max() + rng.uniform(0, 0.05) * waves(rng, shape, 20)


def phantom(data, rng, shape):
    """A body with organs, on an empty ground."""
    u, v = (axis / min(shape) for axis in _turned(rng, shape))
    body = np.hypot(u / 0.46, v / 0.36) < 1
    organs = rng.uniform([-0.3, -0.2, 0.02, 0.02, -0.25], [0.3, 0.2, 0.15, 0.15, 0.5], (8, 5))
    inside = sum(shade * (np.hypot((u - a) / c, (v - b) / d) < 1) for a, b, c, d, shade in organs)
    return _lens(rng, body * (1 + inside).clip(0.1))


def shading(data, rng, shape):
    return waves(rng, shape, max(shape) / rng.uniform(4, 10))


SCENES = photo, micrograph, texture, chart, blobs, phantom, shading
