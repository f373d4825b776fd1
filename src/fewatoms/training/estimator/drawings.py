"""Drawn scenes, (SIDE, SIDE) and from about 0 to 1, that instruments see or that mimic noise."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_edt

from fewatoms.training.draws import Rng, blurred, log_uniform
from fewatoms.training.estimator.spectra import ACROSS, DOWN
from fewatoms.training.estimator.squares import SIDE, smooth_field, white


def ramp(rng: Rng) -> np.ndarray:
    if rng.random() < 0.3:
        return np.full((SIDE, SIDE), rng.uniform(0.1, 0.9), np.float32)
    if rng.random() < 0.5:
        return np.linspace(rng.random() ** 3, rng.random(), SIDE) * np.ones((SIDE, 1))
    return 0.5 + rng.uniform(0, 0.25) * smooth_field(rng, int(rng.integers(2, 10)))


def spots(rng: Rng) -> np.ndarray:
    """Stars or vesicles over a glow, from a few to a crowd."""
    points, count = np.zeros((SIDE, SIDE), np.float32), int(log_uniform(rng, 10, 12_000))
    heights = np.exp(rng.uniform(0.2, 1.8) * rng.standard_normal(count))
    points[tuple(rng.integers(SIDE, size=(2, count)))] = heights
    image = blurred(points, log_uniform(rng, 0.5, 3.5))
    glow = log_uniform(rng, 0.003, 0.2) * np.exp(rng.uniform(0, 0.7) * smooth_field(rng, 4))
    return image / (np.quantile(image[::2, ::2], rng.choice([0.9995, 0.97])) + 1e-3) + glow


def figures(rng: Rng) -> np.ndarray:
    """Phantoms or filaments, sometimes with a weave."""
    canvas = Image.new("L", (SIDE, SIDE), int(rng.choice([0, 255, *rng.integers(256, size=2)])))
    draw, discs = ImageDraw.Draw(canvas), rng.random() < 0.6
    for radius in np.sort(np.minimum(4 / rng.random(int(log_uniform(rng, 4, 400))), 120))[::-1]:
        centre, ink = rng.random(2) * SIDE, int(rng.integers(256))
        if discs:
            reach = radius * rng.uniform(0.6, 1.4, 2)
            draw.ellipse([*(centre - reach), *(centre + reach)], ink)
        else:
            steps = rng.normal(0, 8, 2) + rng.normal(0, 2, (8, 2)).cumsum(0)
            draw.line((centre + steps.cumsum(0)).ravel().tolist(), ink, int(rng.integers(1, 4)))
    image = np.asarray(canvas, np.float32) / 255
    if rng.random() < 0.25:
        image = image + log_uniform(rng, 0.01, 0.2) * _waves(rng) * (smooth_field(rng, 3) > -0.5)
    return blurred(image, log_uniform(rng, 0.3, 2)) if rng.random() < 0.75 else image


def _waves(rng: Rng) -> np.ndarray:
    phase = np.tensordot(rng.normal(0, 0.8, 2), np.indices((SIDE, SIDE)), 1).astype(np.float32)
    return np.sin(phase + rng.choice([0, rng.uniform(0, 6)]) * smooth_field(rng, 5))


def grains(rng: Rng) -> np.ndarray:
    """A heap of stones, or a mosaic of touching cells."""
    size = log_uniform(rng, 1.5, 12)
    count = int(min(2 * SIDE**2 / size**2, 4000))
    if rng.random() < 0.5:
        seeds = rng.random((SIDE, SIDE)) < 1 / size**2
        distance, nearest = distance_transform_edt(~seeds, return_indices=True)
        shades = rng.random((SIDE, SIDE)) ** log_uniform(rng, 0.4, 2.5)
        image = shades[*nearest] * (1 - rng.choice([0, 0.6]) * np.tanh(distance / size))
    else:
        canvas, size = Image.new("F", (2 * SIDE,) * 2), max(size, 4)
        draw, rim = ImageDraw.Draw(canvas), rng.choice([0.1, 0.5])
        for x, y, a, b, shade in (rng.random((count, 5)) * [2 * SIDE, 2 * SIDE, 1, 1, 1]).tolist():
            a, b = size * (2 * a + 0.6), size * (2 * b + 0.6)
            draw.ellipse((x - a, y - b, x + a, y + b), 0.2 + 0.8 * shade, rim * shade)
        image = np.asarray(canvas.reduce(2))
    return blurred(image.astype(np.float32), rng.uniform(0.3, 1))


def two_tones(rng: Rng) -> np.ndarray:
    """Codes, labyrinths, halftones and dithered pictures."""
    if (choice := rng.random()) < 0.2:
        grey = (255 * (figures(rng) if rng.random() < 0.5 else ramp(rng))).clip(0, 255)
        pattern = 4.0 * np.asarray(Image.fromarray(grey.astype(np.uint8)).convert("1")) - 2
    elif choice < 0.45:
        pattern = _waves(rng) + _waves(rng) + smooth_field(rng, int(rng.integers(3, 30)))
    else:
        count = int(SIDE / log_uniform(rng, 1.7, 10))
        how = Image.Resampling.NEAREST if rng.random() < 0.6 else Image.Resampling.BICUBIC
        pattern = np.asarray(Image.fromarray(white(rng, (count, count))).resize((SIDE,) * 2, how))
    ink = (pattern > rng.normal(0, 0.4)).astype(np.float32)
    return 0.08 + 0.84 * blurred(ink, rng.uniform(0.1, 1))


def lattice(rng: Rng) -> np.ndarray:
    """Crystals and fabrics."""
    image = sum(rng.random() * _waves(rng) for _ in range(rng.integers(1, 5)))
    return 0.5 + 0.25 * np.tanh(image) * np.exp(rng.uniform(0, 0.3) * smooth_field(rng, 4))


def layers(rng: Rng) -> np.ndarray:
    """Strata, rings, fringes, bars or tiles: sharp across, and smooth along."""
    y, x = np.indices((SIDE, SIDE), np.float32) - rng.uniform(0, SIDE, (2, 1, 1))
    angle = rng.uniform(0, np.pi) if rng.random() < 0.6 else rng.integers(2) * np.pi / 2
    y, x = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)

    def across(place: np.ndarray) -> np.ndarray:
        place = place + rng.choice([0, log_uniform(rng, 0.5, 12)]) * smooth_field(rng, 4)
        place = (place - place.min()) / log_uniform(rng, 1.3, 14)
        values = rng.random(int(place.max()) + 2)
        match rng.integers(4):
            case 0:
                return values[place.astype(int)] ** rng.choice([1, 6])
            case 1:
                return (np.sin(2 * place) > rng.uniform(-0.9, 0.9)) * 1.0
            case 2:
                return (1 + np.sin(1.6 * place)) / 2
        return np.interp(place, np.arange(len(values)), values)

    radius = np.hypot(y, x)
    image = across([y, y, y, radius, radius**2 / SIDE][rng.integers(5)])
    if rng.random() < 0.3:
        image = [np.maximum, np.multiply][rng.integers(2)](image, across(x / rng.uniform(1, 3)))
    image = image * np.exp(rng.uniform(0, 0.3) * (smooth_field(rng, 4) - 1))
    return blurred((0.1 + 0.8 * image).astype(np.float32), log_uniform(rng, 0.3, 1.5))


def blobs(rng: Rng) -> np.ndarray:
    """A smooth random field through a curve, which is what sets it apart from noise."""
    field = blurred(white(rng, (SIDE, SIDE)), log_uniform(rng, 1, 6))
    field /= field.std()
    if rng.random() < 0.25:
        return 0.1 + 0.8 * np.exp(-log_uniform(rng, 1, 10) * field**2)
    image = np.exp(rng.uniform(0.5, 1.3) * field)
    return image / (4 * image.mean())


def fractal(rng: Rng) -> np.ndarray:
    """Terrain, its relief, clouds or fibres. They are Gaussian, but their spectrum has no floor."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2
    along = ACROSS * np.cos(angle) + DOWN * np.sin(angle)
    across = DOWN * np.cos(angle) - ACROSS * np.sin(angle)
    if (choice := rng.random()) < 0.25:
        length, width = log_uniform(rng, 5, 25), log_uniform(rng, 0.6, 2)
        amplitude = np.exp(-((length * along) ** 2 + (width * across) ** 2) / 2)
    else:
        stretch = log_uniform(rng, 1, 3) if rng.random() < 0.3 else 1
        radius = np.hypot(stretch * along, across) + log_uniform(rng, 0.005, 0.08)
        amplitude = radius ** -rng.uniform(1.05, 2.1) * (along / radius if choice < 0.45 else 1)
        if rng.random() < 0.3:
            amplitude *= np.exp(-(ACROSS**2 + DOWN**2) * rng.uniform(0, 0.5))
    image = np.fft.irfft2(np.fft.rfft2(white(rng, (SIDE, SIDE))) * abs(amplitude))
    return ((image - image.min()) / np.ptp(image)).astype(np.float32)


def _marbled(rng: Rng) -> np.ndarray:
    """Structure at every scale, of about unit size."""
    slope = rng.uniform(0.3, 1)
    field = sum(smooth_field(rng, cells) * cells**-slope for cells in (4, 9, 20, 45))
    return field / np.std(field)


def body(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """A slice in Hounsfield units, and the distance from its middle in radii."""
    y, x = np.indices((SIDE, SIDE), np.float32) - rng.uniform(0.2, 0.8, (2, 1, 1)) * SIDE
    aspect, turn = rng.uniform(1, 1.6), rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    y, x = y * np.cos(turn) + x * np.sin(turn), x * np.cos(turn) - y * np.sin(turn)
    distance = np.hypot(y * aspect, x / aspect) / log_uniform(rng, 55, 220)
    if rng.random() < 0.3:  # a phantom with inserts
        inserts = rng.choice([40, 300, 1200]) * (figures(rng) - 0.5) * (smooth_field(rng, 4) > 0)
        image = np.where(distance < 1, inserts, -1000).astype(np.float32)
        return blurred(image, rng.uniform(0.4, 1.2))[..., None], distance
    outline, organs, grain = distance + 0.02 * _marbled(rng), _marbled(rng), _marbled(rng)
    image = 40 + log_uniform(rng, 1, 20) * np.tanh(2 * grain)
    image[(organs < rng.uniform(-2.5, 0.3)) | (outline > 0.92)] = -100
    bone = (organs > rng.uniform(0, 2.5)) | (np.abs(outline - 0.84) < rng.uniform(-0.03, 0.06))
    image[bone] = (rng.uniform(200, 1100) * (1 + 0.4 * smooth_field(rng, 50)).clip(min=0))[bone]
    air = (outline > 1) | (np.roll(organs.T, 60, 0) + 0.4 * grain > rng.uniform(0.3, 3.5))
    image[air] = (log_uniform(rng, 0.3, 10) * grain - 1000)[air]
    return blurred(image.astype(np.float32), rng.uniform(0.6, 1.8))[..., None], distance
