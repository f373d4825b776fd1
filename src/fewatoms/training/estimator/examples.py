"""Training examples: the network's features for a simulated shot, and the truth about its noise."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter

from fewatoms.base.tile import Tile
from fewatoms.noise import spectrum
from fewatoms.noise.estimation import cells
from fewatoms.noise.estimation.network import Features, Ranges
from fewatoms.stages.holes import filled
from fewatoms.training.draws import Rng, log_uniform
from fewatoms.training.estimator import noises
from fewatoms.training.estimator.scenes import Pictures
from fewatoms.training.estimator.squares import SIDE, region
from fewatoms.training.estimator.storage import stored

SMALL, CROPS = 111, 3
"""Each shot gives one large example, and this many small ones of up to this side."""

Examples = dict[str, np.ndarray]


def _powers(image: np.ndarray, gauge: cells.Gauge, keep_mean: bool) -> np.ndarray:
    """(rows, columns, C, BINS), over the same pixels as `cells.measure`."""
    image = np.pad(
        image, [(0, max(spectrum.SIDE - n, 0)) for n in image.shape[:2]] + [(0, 0)], "reflect"
    )
    height, width = (size // cells.STEP * cells.STEP for size in image.shape[:2])
    planes = image[:height, :width] @ (gauge.axes.T / gauge.unit).astype(np.float32)
    return np.moveaxis(cells.powers(np.moveaxis(planes, 2, 0).copy(), keep_mean), 0, 2)


def _expected(power: np.ndarray, even: bool) -> np.ndarray:
    """One cell's measured spectrum is rough, so it keeps its size and takes the shape around it."""
    if even:
        return np.broadcast_to(power.mean((0, 1)), power.shape)

    def size(shape: np.ndarray) -> np.ndarray:
        weight = spectrum.areas() * np.sqrt(shape / (shape.max((-1, -2), keepdims=True) + 1e-20))
        total = (weight * power / (shape + 1e-20)).sum((-1, -2), keepdims=True)
        return total / (weight.sum((-1, -2), keepdims=True) + 1e-20) + 1e-20

    shapes = power / size(power.mean((0, 1)))
    present = (power.sum((2, 3), keepdims=True) > 0).astype(np.float32)
    near, count = (uniform_filter(x, 3, mode="constant", axes=(0, 1)) for x in (shapes, present))
    shape = near.clip(min=0) / count.clip(min=1e-3)
    return shape * size(shape)


def _holes(rng: Rng, shape: tuple[int, ...]) -> np.ndarray | None:
    """(Y, X), True at data."""
    if (choice := rng.random()) > 0.12:
        return None
    if choice < 0.025:
        return rng.random(shape[:2]) > log_uniform(rng, 0.01, 0.5)
    rows, columns = (np.arange(size) * SIDE // size for size in shape[:2])
    return region(rng)[np.ix_(rows, columns)]


def _example(rng: Rng, shot: noises.Shot, least: int, most: int) -> Examples | None:
    """Of a part of the shot, with sides in this range."""
    height, width = (round(log_uniform(rng, least, most)) for _ in "yx")
    if rng.random() < 0.7:
        width = int(np.clip(height * rng.uniform(0.8, 1.25), least, most))
    top, left = rng.integers([SIDE - height, SIDE - width], endpoint=True)
    shot = replace(shot, images=shot.images[:, top : top + height, left : left + width])
    noisy, valid = shot.images[:1], _holes(rng, (height, width))
    if valid is not None:
        valid = valid[None]
        marked = replace(Tile.whole(noisy), valid=np.broadcast_to(valid[..., None], noisy.shape))
        noisy = filled(marked).pixels
    gauge = cells.Gauge.of(noisy, valid)
    found = cells.measure(noisy, valid, gauge)
    if not found.active.any():
        return None
    features = Features.of(found, Ranges.of(found, gauge.unit))
    noise = _expected(_powers(shot.noise, gauge, True), shot.even)
    signal = _powers(shot.images[2] - np.float32(gauge.centre), gauge, False)
    grid = (SMALL if most <= SMALL else SIDE) // cells.STEP - 1

    def padded(values: np.ndarray) -> np.ndarray:
        extra = [(0, grid - size) for size in values.shape[:2]] + [(0, 0)] * (values.ndim - 2)
        return np.pad(values, extra).astype(np.float16)

    return {
        "cells": padded(features.cells[0, 0]),
        "fine": padded(features.fine[0, 0]),
        "active": padded(features.active[0, 0]),
        "image": features.image[0],
        "noise": padded(np.log(noise + 1e-12)),
        "signal": padded(np.log(signal + 1e-12)),
        "own": np.float32(shot.own / gauge.unit**2),
    }


def examples(pictures: Pictures, channels: int, count: int, seed: int) -> list[Examples]:
    """The large examples and the small ones, from so many shots."""
    rng = np.random.default_rng([seed, channels])
    large, small = [], []
    for _ in range(count):
        kind, shot = noises.shot(rng, pictures, channels)
        shot = stored(rng, shot, kind == "camera")
        large.append(_example(rng, shot, SMALL + 1 if rng.random() < 0.3 else SIDE, SIDE))
        small += [_example(rng, shot, rng.choice([8, 24, 40]), SMALL) for _ in range(CROPS)]
    made = ([one for one in each if one] for each in (large, small))
    return [{name: np.stack([one[name] for one in each]) for name in each[0]} for each in made]
