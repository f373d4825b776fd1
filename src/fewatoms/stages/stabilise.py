"""Turns real noise into the Gaussian noise of order 1 that a method expects, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, astype, in_strips, like, namespace
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.errors import InputError
from fewatoms.methods.protocol import Scene
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.estimation.field import NoiseField
from fewatoms.noise.laws import Speckle
from fewatoms.noise.statistics import quantiles

_PERIOD = 2.0**17
"""In sigmas. float32 would round larger values by a noticeable part of the noise, so they wrap
around. A method takes that for one more edge, and only the noise that it finds is used."""
_SAMPLED_VALUES = 20_000
_MOST_BIASED = 1.5
_LEVEL_REACH = 48
"""A pixel's level depends on the detail this far around it."""


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Stabilises, centres and scales tiles."""

    noise: NoiseModel
    centre: float
    unit: float
    scene: Scene
    field: NoiseField | None = None

    @classmethod
    def of(
        cls,
        noise: NoiseModel,
        samples: Sequence[Tile],
        strength: float = 1.0,
        chroma: float = 1.0,
        field: NoiseField | None = None,
    ) -> Self | None:
        """For an image with these windows, their holes filled. None if there is no noise.

        `strength` multiplies the noise's standard deviation, and `chroma` that of its colour part.
        """
        if noise.sigma == 0 or strength == 0:
            return None
        gaussian = _for_channels(noise.gaussian, samples[0].pixels.shape[-1], chroma)
        unit = gaussian.sigma * noise.margin * strength
        floats = np.finfo(samples[0].pixels.dtype)
        if unit < float(floats.tiny):
            return None
        if unit * _PERIOD > float(floats.max):
            raise InputError(
                f"noise of sigma {unit:.3g} is too large for {floats.dtype} arithmetic"
            )
        values = noise.stabilise(_sampled_pixels(samples))
        low, centre, high = quantiles(values, 0.005, 0.5, 0.995)
        scene = Scene(gaussian.scaled(1 / gaussian.sigma), max(float(high - low) / unit, 1.0))
        return cls(noise, float(centre), unit, scene, field)

    def __call__(self, tile: Tile) -> Tile:
        """The tile that a method is given."""
        return self.scaled(self.stabilised(tile))

    def stabilised(self, tile: Tile) -> Tile:
        x = tile.pixels
        if self.noise.is_stable:
            return tile
        return replace(tile, pixels=in_strips(lambda rows: self.noise.stabilise(x[:, rows]), x))

    def scaled(self, stabilised: Tile, around: Tile | None = None) -> Tile:
        """`around` is as in `NoiseField.over`."""
        level, spectra = self.noise.level(stabilised.pixels, stabilised.origin), None
        if self.field:
            level, spectra = self.field.over(stabilised, around)
        xp, given = namespace(stabilised.pixels), stabilised.level
        if given is not None:
            level = given if level is None else given * level
        if level is not None:
            level = xp.broadcast_to(astype(level, "float32"), stabilised.pixels.shape[:3])

        def wrapped(rows: slice) -> Array:
            turns = (stabilised.pixels[:, rows] - self.centre) / (self.unit * _PERIOD)
            return astype((turns - xp.round(turns)) * _PERIOD, "float32")

        pixels = in_strips(wrapped, stabilised.pixels)
        return replace(stabilised, pixels=pixels, level=level, spectra=spectra)

    def restored(self, clean: Array, level: Array | None, lift: float) -> Array:
        """Stored values from stabilised ones whose noise, of this level, has been removed.

        A transform's bias grows with the noise's variance, and a quiet caption has none.
        """
        bias = self.noise.transform.log_bias if isinstance(self.noise.transform, Speckle) else 0
        if lift or bias:
            variance = 1 if level is None else level[..., None].clip(max=_MOST_BIASED) ** 2
            clean = clean + ((lift + bias) * variance - bias)
        return self.noise.restore(clean)


@dataclass(frozen=True, eq=False)
class Stabilise:
    """A Gaussian stage, applied to pixels in their stored units."""

    inner: Stage
    standardise: Standardiser
    lift: float = 0.0
    """Added to the stabilised result."""

    @property
    def halo(self) -> Halo:
        (plane, depth), field = self.inner.halo, self.standardise.field
        return Halo(max(plane, field.halo.plane) if field else plane, depth)

    def __call__(self, tile: Tile) -> Array:
        around = self.standardise.stabilised(tile)
        stabilised = around.trimmed(
            Halo(max(self.inner.halo.plane, _LEVEL_REACH), len(tile.pixels))
        )
        standard = self.standardise.scaled(stabilised, around)
        result = self.inner(replace(standard, valid=None).trimmed(self.inner.halo))

        def restored(rows: slice) -> Array:
            # Only the noise passes through float32, so float64 pixels keep their precision.
            strip = stabilised.strip(rows).core
            removed = like(standard.pixels[strip] - result[:, rows], stabilised.pixels)
            level = None if standard.level is None else standard.level[strip]
            clean = stabilised.pixels[strip] - removed * self.standardise.unit
            return self.standardise.restored(clean, level, self.lift)

        return in_strips(restored, result)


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


def _sampled_pixels(samples: Sequence[Tile]) -> np.ndarray:
    """(N, C)."""
    step = sum(sample.pixels.size for sample in samples) // _SAMPLED_VALUES | 1
    parts = []
    for sample in samples:
        rows = sample.pixels.reshape(-1, sample.pixels.shape[3])[::step]
        if sample.valid is not None:
            rows = rows[sample.valid.reshape(-1, rows.shape[1])[::step].all(1)]
        parts.append(rows if len(rows) else sample.pixels[0, 0, :1])
    return np.concatenate(parts, dtype=np.float64)
