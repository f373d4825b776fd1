"""Finds noise that only a part of the image has: beside a caption, or inside a mask."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fewatoms.noise.estimation.measurement import Survey
from fewatoms.noise.estimation.plausibility import MEDIAN_SIZE, finest_detail
from fewatoms.noise.estimation.windows import Window

_LOUDER, _FAR_LOUDER = 1.4, 3
_CELL = 8
_FEWEST_BLOCKS, _FEWEST_PIXELS = 16, 200


def _step(values: np.ndarray) -> float:
    """What the values were rounded to."""
    return float(np.diff(np.unique(values)).min(initial=np.inf))


def _without_silence(windows: Sequence[Window], sigma: float, step: float) -> list[Window]:
    """Only the parts that could hold noise well above `sigma`; none if that is all or nothing.

    A silent cell is a slope, or has a flat ground.
    """
    cells = []
    for window in windows:
        rows, columns = (size // _CELL for size in window.pixels.shape[:2])
        grey = window.pixels[: rows * _CELL, : columns * _CELL, window.pixels.shape[2] // 2]
        quads = grey.reshape(rows, _CELL // 2, 2, columns, _CELL // 2, 2)
        (a, b), (c, d) = quads.transpose(2, 5, 1, 4, 0, 3).copy()
        flat = ((a == b) & (c == d) & (a == c)).mean((0, 1))
        cells.append(np.where(flat < 0.3, np.abs((a - b) - (c - d)).max((0, 1)), 0))
    sizes = np.concatenate([part.ravel() for part in cells])
    loud = float(np.quantile(sizes, 0.9)) if sizes.size else 0.0
    silence = max(1.5 * step, 0.02 * loud)
    # The largest detail of a cell is about 4 times the noise.
    if loud < 4 * _LOUDER * max(sigma, step / 3) or np.mean(sizes <= silence) < 0.03:
        return []
    parts = []
    for window, part in zip(windows, cells, strict=True):
        heard = (part > silence).repeat(_CELL, 0).repeat(_CELL, 1)
        valid = np.zeros(window.pixels.shape[:2], bool)
        valid[: heard.shape[0], : heard.shape[1]] = heard
        if window.valid is not None:
            valid &= window.valid
        if valid.any():
            parts.append(replace(window, valid=valid))
    return parts


def noisy_part(
    windows: Sequence[Window],
    look: Callable[[Sequence[Window]], Survey],
    sigma: float,
    values: np.ndarray,
) -> tuple[list[Window], Survey] | None:
    """The windows without their silent areas, if those hid noise well above the `sigma` found.

    A clean sky over grass is much the same, so the rest must be plainly noise.
    """
    part = _without_silence(windows, sigma, _step(values))
    if not part:
        return None
    found = look(part)
    if found.shape.radius == 0:
        plain = found.sigma > _LOUDER * sigma
    else:
        plain = found.sigma > _FAR_LOUDER * sigma and found.uniform and found.busyness < 2
    return (part, found) if plain and len(found.std) >= _FEWEST_BLOCKS else None


def inner_sigma(windows: Sequence[Window], values: np.ndarray) -> float:
    """White noise in objects that are too small for a survey's blocks, on a flat ground; or 0."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return 0.0
    steps, details, area = [np.empty(0)], [np.empty(0)], 0
    for window in windows:
        pixels = window.pixels[..., window.pixels.shape[2] // 2]
        if min(pixels.shape) < _CELL:
            continue
        corner = pixels[:-1, :-1]
        ground = (corner == pixels[1:, :-1]) & (corner == pixels[:-1, 1:])
        ground &= corner == distinct[counts.argmax()]
        if window.valid is not None:
            ground |= ~window.valid[:-1, :-1]
        for _ in range(5):
            ground = ground[1:] | ground[:-1]
            ground = ground[:, 1:] | ground[:, :-1]
        inner, area = pixels[2:-2, 2:-2], area + ground.size
        details.append(finest_detail(inner)[~ground])
        steps += [
            (inner[1:-1, 1:-1] - side)[~ground] for side in (inner[2:, 1:-1], inner[1:-1, 2:])
        ]
    finest, coarser = np.abs(np.concatenate(details)), np.abs(np.concatenate(steps))
    objects = area * (1 - counts.max() / values.size)
    if not max(_FEWEST_PIXELS, objects / 4) <= len(finest) < area / 2:
        return 0.0
    sigma = float(np.median(finest)) / MEDIAN_SIZE
    white = np.median(coarser) / MEDIAN_SIZE < 1.3 * np.sqrt(2) * sigma
    return sigma if white and sigma > _step(values) else 0.0
