"""Turns real noise into the Gaussian noise of order 1 that a method expects, and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewatoms.arrays import Array, astype, namespace
from fewatoms.denoising.method import Method, Scene
from fewatoms.errors import InputError
from fewatoms.noise import GaussianNoise, NoiseModel, levels
from fewatoms.tile import Halo, Stage, Tile

_LARGEST = 2.0**19
"""In sigmas: float32 rounds larger values by more than a few per cent of the noise."""
_SAMPLED_VALUES = 20_000


@dataclass(frozen=True, eq=False)
class _Standardiser:
    """Stabilises, centres and scales tiles."""

    noise: NoiseModel
    centre: float
    unit: float

    def __call__(self, tile: Tile) -> tuple[Array, Tile]:
        """The stabilised pixels at full precision, and the tile that a method is given."""
        xp, stabilised = namespace(tile.pixels), self.noise.stabilise(tile.pixels)
        pixels = xp.clip((stabilised - self.centre) / self.unit, -_LARGEST, _LARGEST)
        level = self.noise.level(stabilised, tile.origin)
        if level is None:
            level = tile.level
        else:
            given = xp.ones_like(pixels[..., 0]) if tile.level is None else tile.level
            level = level * given
        level = None if level is None else astype(level, "float32")
        return stabilised, replace(tile, pixels=astype(pixels, "float32"), level=level)


@dataclass(frozen=True, eq=False)
class RealNoise:
    """A Gaussian stage, applied to pixels in their stored units."""

    inner: Stage
    standardise: _Standardiser

    @property
    def halo(self) -> Halo:
        if self.standardise.noise.tone_curve is None:
            return self.inner.halo
        return self.inner.halo._replace(plane=self.inner.halo.plane + levels.REACH)

    def __call__(self, tile: Tile) -> Array:
        stabilised, standard = self.standardise(tile)
        # Only the noise passes through float32, so float64 pixels keep their precision.
        removed = standard.pixels[tile.core] - self.inner(standard)
        removed = namespace(removed).asarray(removed, dtype=stabilised.dtype)
        clean = stabilised[tile.core] - removed * self.standardise.unit
        return self.standardise.noise.restore(clean)


class Unchanged:
    halo = Halo(0)

    def __call__(self, tile: Tile) -> Array:
        return tile.pixels[tile.core]


def _for_channels(noise: GaussianNoise, channels: int, chroma: float) -> GaussianNoise:
    """The noise for this many channels, with its colour part multiplied by `chroma`."""
    lags = noise.autocovariance
    if noise.channels == 1:
        lags = lags * np.eye(channels)
    elif noise.channels != channels:
        raise InputError(f"the noise model has {noise.channels} channels and the image {channels}")
    if chroma != 1:
        mix = chroma * np.eye(channels) + (1 - chroma) / channels
        lags = mix @ lags @ mix
    return GaussianNoise(lags)


def _sampled_values(samples: Sequence[Tile]) -> np.ndarray:
    step = max(sum(sample.pixels.size for sample in samples) // _SAMPLED_VALUES, 1)
    step += {0: 1, 2: 3, 3: 2, 4: 1}.get(step % 6, 0)  # so as to visit every column and channel
    values = [s.pixels.ravel() if s.valid is None else s.pixels[s.valid] for s in samples]
    return np.concatenate([part[::step] for part in values]).astype(np.float64)


def fit(
    method: Method,
    noise: NoiseModel,
    samples: Sequence[Tile],
    *,
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    depth: int = 1,
    slice_ratio: float = 1.0,
    wrap: Callable[[Stage, GaussianNoise], Stage] | None = None,
    threads: int | None = None,
) -> tuple[Method, Stage]:
    """The method fitted to these hole-free windows, and the stage that denoises tiles with it.

    `strength` multiplies the noise's standard deviation, and `chroma_strength` that of its colour
    part once more. `wrap` goes around the Gaussian stage, and is told the noise that it sees.
    """
    values = noise.stabilise(_sampled_values(samples))
    if noise.sigma == 0 or strength == 0 or not values.size:
        return method, Unchanged()
    gaussian = _for_channels(noise.gaussian, samples[0].pixels.shape[-1], chroma_strength)
    unit = gaussian.sigma * strength
    low, centre, high = np.quantile(values, [0.005, 0.5, 0.995])
    standardise = _Standardiser(noise, float(centre), unit)
    span = max(float(high - low) / unit, 1.0)
    scene = Scene(gaussian.scaled(1 / gaussian.sigma), span, depth, slice_ratio)
    method = method.fit([standardise(sample)[1] for sample in samples], scene, threads)
    stage = method.stage(scene)
    return method, RealNoise(wrap(stage, scene.noise) if wrap else stage, standardise)
