"""A denoiser's error, measured without the clean image (Stein's unbiased risk estimate).

For y = x + n with n ~ N(0, C), E |f(y) - x|^2 = E |f(y) - y|^2 - tr C + 2 E tr(C J), where J is
the Jacobian of f. One probe p ~ N(0, C) gives tr(C J) as p . (f(y + e p) - f(y)) / e. Unlike
held-out pixels, this stays valid when neighbours share their noise.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fewatoms.base.neighbours import box_sum, over_ring
from fewatoms.base.parallel import map_threads
from fewatoms.base.regions import size_of
from fewatoms.base.tile import ALIGNMENT, Box, Halo, Stage, Tile, data_of
from fewatoms.denoising.analysis.findings import Problem
from fewatoms.noise import NoiseModel
from fewatoms.noise.laws import Additive
from fewatoms.noise.simulation import gaussian_field

_STEP = 0.07
"""The probe's size, in sigmas: enough to flip some of OMP's choices, which a derivative misses."""
_SIDES, _DEPTH = (24, 96), 12
_HELD_OUT = 0.3
_MOST_PROBES = 3
_CONTEXT = Halo(8)


@dataclass(frozen=True, eq=False)
class _Probed:
    tile: Tile
    probes: list[np.ndarray]
    weights: np.ndarray

    def sums(self, stage: Stage) -> list[float]:
        """Of |f(y) - y|^2, tr(C J) and tr C."""
        tile, core = self.tile, self.tile.core
        result, response, power = stage(tile).astype(np.float64), 0.0, 0.0
        for probe in self.probes:
            change = stage(replace(tile, pixels=tile.pixels + _STEP * probe)) - result
            response += np.sum(self.weights * probe[core] * change) / _STEP
            power += np.sum(self.weights * probe[core] ** 2)
        removed = np.sum(self.weights * (result - tile.pixels[core]) ** 2)
        return [removed, response / len(self.probes), power / len(self.probes)]


@dataclass(frozen=True, eq=False)
class Fold:
    """Windows to score, and the rest to learn from: atoms also learn the noise of their examples,
    which a probe would not show. All are stabilised, so the noise needs no transform."""

    noise: NoiseModel
    samples: list[Tile]
    scored: list[_Probed]


class Risk(NamedTuple):
    """Both are shares of the noise's variance."""

    error: float
    let_through: float
    """2 tr(C J): the part of the estimate that rests on the noise model."""


def risk(parts: Sequence[Fold], build: Callable[[Fold], Stage], threads: int | None) -> Risk:
    sums = np.zeros(3)
    for fold in parts:
        measure = partial(_Probed.sums, stage=build(fold))
        sums += np.sum(list(map_threads(measure, fold.scored, threads)), axis=0)
    removed, response, power = sums.tolist()
    if power == 0:
        return Risk(1.0, 0.0)
    return Risk((removed + 2 * response) / power - 1, 2 * response / power)


def doubt(noise: NoiseModel) -> float:
    """By what share the noise that is let through may exceed what the model says.

    Correlated noise that varies with the signal has been through a camera's own processing. Its
    tails are heavy, and the estimate alone would choose settings that are too weak.
    """
    even = isinstance(noise.transform, Additive) and not (noise.tone_curve or noise.level_map)
    return 0.1 if even or noise.gaussian.radius == 0 else 0.4


def folds(problem: Problem, pixels: int, rng: np.random.Generator) -> list[Fold]:
    """They score about this many pixels. The samples have their holes filled, and still a mask."""
    noise, samples, field = problem
    steady = [replace(tile, pixels=noise.stabilise(tile.pixels)) for tile in samples]
    if field:
        noise = replace(noise, level_map=None)
        steady = [replace(tile, level=field.over(tile)[0]) for tile in steady]
    plain = replace(noise, transform=Additive(), tone_curve=None, calibration=(1.0, 0.0))
    # Small windows leave examples close to every scored pixel. Large ones waste less on context.
    area = sum(math.prod(tile.pixels.shape[1:3]) for tile in steady)
    side = np.clip(math.isqrt(area) // 8, *_SIDES)
    windows = [(i, core) for i, tile in enumerate(steady) for core in _cores(tile, side)]
    count = math.ceil(pixels / size_of(windows[0][1]))
    # One from each stretch, at random within it: an even stride could follow a single column.
    stretches = np.array_split(range(len(windows)), min(count, len(windows)))
    chosen = rng.permutation([rng.choice(stretch) for stretch in stretches])
    parts = min(math.ceil(len(chosen) / len(windows) / _HELD_OUT), len(chosen))
    probes = min(round(count / len(chosen)), _MOST_PROBES)
    result = []
    for part in np.array_split(chosen, parts):
        examples = [replace(tile, valid=data_of(tile).copy()) for tile in steady]
        scored = []
        for i, core in (windows[number] for number in part):
            data_of(examples[i])[core] = False
            window = replace(steady[i], core=core).trimmed(_CONTEXT)
            drawn = [_probe(window, noise, rng) for _ in range(probes)]
            scored.append(_Probed(replace(window, valid=None), drawn, _weights(window, noise)))
        result.append(Fold(plain, examples, scored))
    return result


def _cores(tile: Tile, side: int) -> Iterator[Box]:
    depth, *plane = tile.pixels.shape[:3]
    start = max(depth - _DEPTH, 0) // 2
    for rows, columns in product(*(_parts(size, side) for size in plane)):
        core = slice(start, min(start + _DEPTH, depth)), rows, columns
        if tile.valid is None or tile.valid[core].any():
            yield core


def _parts(size: int, side: int) -> list[slice]:
    count = max(round(size / side), 1)
    starts = [size * i // count // ALIGNMENT * ALIGNMENT for i in range(count)]
    return [slice(*ends) for ends in zip(starts, [*starts[1:], size], strict=True)]


def _probe(tile: Tile, noise: NoiseModel, rng: np.random.Generator) -> np.ndarray:
    shape = depth, height, width, channels = tile.pixels.shape
    count = depth * channels // noise.channels
    fields = np.array([gaussian_field(noise.gaussian, (height, width), rng) for _ in range(count)])
    probe = np.moveaxis(fields.reshape(depth, -1, *fields.shape[1:]), 1, 3).reshape(shape)
    for level in noise.level(tile.pixels, tile.origin), tile.level:
        probe = probe if level is None else probe * level[..., None]
    return probe.astype(tile.pixels.dtype)


def _weights(tile: Tile, noise: NoiseModel) -> np.ndarray:
    """They put errors in the image's own units, and leave out holes and areas of one value."""
    pixels = tile.pixels
    means = box_sum(pixels, 3) / box_sum(np.ones_like(pixels), 3)
    weights = (noise.std(noise.restore(means.astype(np.float64))) / noise.gaussian.sigma) ** 2
    noisy = over_ring(np.maximum, pixels, -np.inf) > over_ring(np.minimum, pixels, np.inf)
    return (weights.clip(max=np.percentile(weights, 98)) * (noisy & data_of(tile)))[tile.core]
