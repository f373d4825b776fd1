"""Pages of print and line art, whose detail can be as even as noise."""

import string
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fewatoms.training.draws import Rng, blurred, log_uniform
from fewatoms.training.estimator.squares import SIDE

_PAGE, _PAGES = 400, 150


@cache
def _page(seed: int) -> Image.Image:
    """How much ink there is at each pixel."""
    rng, page = np.random.default_rng(seed), Image.new("L", (_PAGE, _PAGE))
    draw, size = ImageDraw.Draw(page), round(log_uniform(rng, 7, 30))
    if rng.random() < 0.75:
        letters = 3 * string.ascii_lowercase + string.printable[: rng.choice([1, 70])] + 16 * " "
        lines = rng.choice(list(letters), (_PAGE // size + 2, 2 * _PAGE // size))
        font, bold = ImageFont.load_default(size), int(size > 15 and rng.random() < 0.3)
        spacing = int(size * rng.random() ** 2 * 0.7)
        text = "\n".join(map("".join, lines))
        draw.text((0, 0), text, 255, font, spacing=spacing, stroke_width=bold)
        return page
    for _ in range(int(log_uniform(rng, 30, 900))):
        start, reach = rng.random(2) * _PAGE, rng.exponential(2 * size, 2) + 1
        box, width, choice = [*(start - reach), *(start + reach)], 1 + size // 14, rng.random()
        if choice < 0.4:
            draw.line([*start, *rng.normal(start, reach)], 255, width)
        elif choice < 0.7:
            draw.ellipse(box, outline=255, width=width)
        else:
            draw.rectangle(box, outline=255, width=width)
    return page


def page(rng: Rng) -> np.ndarray:
    """Ink from 0 to 1."""
    sheet = _page(int(rng.integers(_PAGES)))
    if rng.random() < 0.25:
        sheet = sheet.rotate(rng.normal(0, 5), Image.Resampling.BICUBIC)
    top, left = rng.integers(_PAGE - SIDE, size=2)
    ink = np.asarray(sheet, np.float32)[top : top + SIDE, left : left + SIDE] / 255
    ink = np.rot90(ink, rng.choice([0, 0, 0, 1]))
    return blurred(ink, rng.uniform(0.4, 1.1)) if rng.random() < 0.35 else ink
