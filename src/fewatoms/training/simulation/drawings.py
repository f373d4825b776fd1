"""Drawn images: phantoms, fabrics, stars, print and empty sky, which photographs seldom show."""

import string
from functools import lru_cache

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from fewatoms.training.draws import Rng, log_uniform
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.filters import blurred, sent

SIDE = 384
_PAGES = 4096
"""Of print and filaments. The host draws each once, so that a card need not wait for it."""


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


def _spots(draws: Draws, side: int) -> Tensor:
    """Stars, vesicles or specks, most of them faint."""
    shape, width = (draws.count, 1, side, side), draws.log_uniform(0.6, 3)
    is_spot = draws.shares(shape) < draws.log_uniform(3e-4, 2e-2) + 1 / side**2
    points = is_spot * ((1 - draws.shares(shape)) ** (-1 / 1.5) - 0.6)
    return blurred(points, width) * (2 * np.pi * width**2 * draws.log_uniform(0.1, 0.8))


@lru_cache(maxsize=_PAGES)
def _page(number: int, side: int) -> np.ndarray:
    """Print, or filaments."""
    rng, page = np.random.default_rng(number), Image.new("L", (2 * side, 2 * side))
    draw = ImageDraw.Draw(page)
    if number % 2:
        size = round(log_uniform(rng, 16, 60))
        letters = list(3 * string.ascii_lowercase + string.printable[:70] + 20 * " ")
        lines = rng.choice(letters, (2 * side // size + 1, 4 * side // size + 1))
        draw.text((0, 0), "\n".join(map("".join, lines)), 255, ImageFont.load_default(size))
    else:
        for _ in range(int(log_uniform(rng, 2, 60))):
            steps = rng.normal(0, 8, 2) + rng.normal(0, rng.uniform(0, 3), (12, 2)).cumsum(0)
            path = rng.random(2) * 2 * side + steps.cumsum(0)
            draw.line(path.ravel().tolist(), int(rng.integers(60, 256)), int(rng.integers(1, 6)))
    return np.asarray(page.reduce(2))


def _lines(draws: Draws, side: int, wanted: np.ndarray) -> Tensor:
    ink = np.zeros((draws.count, 1, side, side), np.uint8)
    for index in np.flatnonzero(wanted):
        ink[index] = _page(int(draws.rng.integers(_PAGES)), side)
    pages = sent(ink, draws.device) / 255
    return blurred(pages, draws.log_uniform(0.2, 1.5)) * draws.uniform(0.2, 1)


def sketches(draws: Draws, side: int, channels: int) -> Tensor:
    """Mostly from 0 to 255: a smooth ground, bare or with marks on it."""
    rng, shape = draws.rng, (draws.count, channels, side, side)
    ground = draws.uniform(0.02, 0.6) * draws.each(rng.uniform(0.6, 1, shape[:2]))
    bumps = 0.3 * draws.uniform() ** 3 * draws.smooth_field(shape, draws.factors(30, 200))
    choice = rng.random(draws.count)
    has_lines = choice < 0.25
    marks = draws.where(choice > 0.45, lambda: _spots(draws, side), 0)
    marks = draws.where(has_lines, lambda: _lines(draws, side, has_lines), marks)
    tint = draws.each(rng.uniform(draws.choice(0, 0.8)[:, None], 1, shape[:2]))
    image = ground * bumps.exp() + marks * tint
    is_dark = draws.each(draws.chance(np.where(has_lines, 0.5, 0.15)))
    return 255 * torch.where(is_dark, (1 - image).clamp(min=0), image)
