"""A denoiser's error, measured without the clean image (Stein's unbiased risk estimate).

For y = x + n with n ~ N(0, C), E |f(y) - x|^2 = E |f(y) - y|^2 - tr C + 2 E tr(C J), where J is
the Jacobian of f. One probe p ~ N(0, C) gives tr(C J) as p . (f(y + e p) - f(y)) / e. Unlike
held-out pixels, this stays valid when neighbours share their noise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fewatoms.noise import NoiseModel
from fewatoms.noise.neighbours import box_sum, over_ring
from fewatoms.noise.simulation import gaussian_field
from fewatoms.noise.transforms import Additive
from fewatoms.parallel import map_threads
from fewatoms.tile import ALIGNMENT, Halo, Stage, Tile

_STEP = 0.07
"""The probe's size, in sigmas: enough to flip some of OMP's choices, which a derivative misses."""
_SIDE, _DEPTH = 96, 12
_CONTEXT = Halo(8)


@dataclass(frozen=True, eq=False)
class _Window:
    tile: Tile
    probe: np.ndarray
    weights: np.ndarray

    def losses(self, stage: Stage) -> tuple[float, float]:
        """The summed squared error of the result, and of the noisy pixels."""
        tile, probe = self.tile, self.probe[self.tile.core]
        result = stage(tile).astype(np.float64)
        response = (stage(replace(tile, pixels=tile.pixels + _STEP * self.probe)) - result) / _STEP
        losses = (result - tile.pixels[tile.core]) ** 2 + 2 * probe * response - probe**2
        return np.sum(self.weights * losses), np.sum(self.weights * probe**2)


@dataclass(frozen=True, eq=False)
class Fold:
    """Windows to score, and others to learn from: atoms also learn the noise of their examples,
    which a probe would not show. All are stabilised, so the noise needs no transform."""

    noise: NoiseModel
    samples: list[Tile]
    scored: list[_Window]

    def losses(self, stage: Stage, threads: int | None) -> np.ndarray:
        return np.sum(list(map_threads(lambda w: w.losses(stage), self.scored, threads)), axis=0)


def folds(
    noise: NoiseModel, samples: Sequence[Tile], pixels: int, rng: np.random.Generator
) -> list[Fold]:
    """They score about this many pixels. `samples` have their holes filled, and still a mask."""
    windows = [w for t in samples for w in _cut(replace(t, pixels=noise.stabilise(t.pixels)))]
    count = math.ceil(pixels / math.prod(windows[0].pixels[windows[0].core].shape[:3]))
    # One from each stretch, at random within it: an even stride could follow a single column.
    stretches = np.array_split(range(len(windows)), min(count, len(windows)))
    chosen = [rng.choice(stretch) for stretch in stretches]
    result = []
    for part in [chosen] if 2 * len(chosen) <= len(windows) else [chosen[::2], chosen[1::2]]:
        others = [window for i, window in enumerate(windows) if i not in part] or windows
        bare = [replace(window.trimmed(Halo(0)), valid=None) for window in others]
        if scored := [_window(windows[i], noise, rng) for i in part]:
            result.append(Fold(replace(noise, transform=Additive()), bare, scored))
    return result


def _cut(tile: Tile) -> Iterator[Tile]:
    start = max(len(tile.pixels) - _DEPTH, 0) // 2
    slices = slice(start, min(start + _DEPTH, len(tile.pixels)))
    for core in product([slices], *map(_parts, tile.pixels.shape[1:3])):
        if tile.valid is None or tile.valid[core].any():
            yield replace(tile, core=core).trimmed(_CONTEXT)


def _parts(size: int) -> list[slice]:
    count = max(round(size / _SIDE), 1)
    starts = [size * i // count // ALIGNMENT * ALIGNMENT for i in range(count)]
    return [slice(*ends) for ends in zip(starts, [*starts[1:], size], strict=True)]


def _window(tile: Tile, noise: NoiseModel, rng: np.random.Generator) -> _Window:
    pixels = tile.pixels
    depth, height, width, channels = pixels.shape
    count = depth * channels // noise.channels
    fields = np.array([gaussian_field(noise.gaussian, (height, width), rng) for _ in range(count)])
    probe = np.moveaxis(fields.reshape(depth, -1, *fields.shape[1:]), 1, 3).reshape(pixels.shape)
    for level in noise.level(pixels, tile.origin), tile.level:
        probe = probe if level is None else probe * level[..., None]

    # Errors count in the image's own units, but a few very bright pixels must not decide alone.
    means = box_sum(pixels, 3) / box_sum(np.ones_like(pixels), 3)
    weights = noise.transform.spread(noise.restore(means.astype(np.float64))) ** 2
    weights = weights.clip(max=np.percentile(weights, 98))
    noisy = over_ring(np.maximum, pixels, -np.inf) > over_ring(np.minimum, pixels, np.inf)
    weights = weights * (noisy if tile.valid is None else noisy & tile.valid)
    return _Window(replace(tile, valid=None), probe.astype(pixels.dtype), weights[tile.core])
