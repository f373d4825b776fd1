"""Maps of the pixel values that make noise uniform, each with an inverse that is free of bias.

`restore` does not undo `stabilise`: it takes the mean of stabilised pixels, which is what a
denoiser returns, to the true value. Every map is scaled so that `scaled(k)` describes noise that
is k times as large after stabilising.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar, Self, TypeAlias, TypeGuard

import numpy as np

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.checks import one_of, positive
from fewatoms.base.choices import SPECKLE_SCALES

_FEW_VALUES = 2**15
"""Up to so many stay in the cache, and are not worth loading a kernel for."""


def lookup(x: Array, low: float, high: float, table: np.ndarray) -> Array:
    """Linear interpolation in `table`, whose entries lie evenly from low to high; flat outside."""
    xp, last = namespace(x), len(table) - 1
    slope, steps = last / (high - low), np.diff(table, append=table[-1])
    if isinstance(x, np.ndarray) and x.size > _FEW_VALUES:
        from fewatoms.kernels.tables import interpolated

        return interpolated(x, low, slope, np.stack([table, steps], 1))
    position = xp.clip((x - low) * slope, 0, last)
    whole = xp.floor(position)
    index = astype(whole, "int64")
    return like(table, x)[index] + (position - whole) * like(steps, x)[index]


@dataclass(frozen=True)
class Additive:
    """Noise that needs no transform."""

    name: ClassVar[str] = "gaussian"

    def stabilise(self, pixels: Array) -> Array:
        return pixels

    def restore(self, pixels: Array) -> Array:
        return pixels

    def spread(self, intensity: np.ndarray) -> np.ndarray:
        """The noise's standard deviation at each intensity, over that after stabilising."""
        return np.ones_like(intensity)

    def scaled(self, factor: float) -> Self:
        return self


@cache
def _clipping_bias() -> np.ndarray:
    """mean - truth for unit noise clipped at 0, for means from 0 to 4."""
    truth = np.linspace(0, 4, 65)
    below = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in truth])
    bias = np.exp(-(truth**2) / 2) / math.sqrt(2 * math.pi) - truth * below
    bias -= bias[-1]
    return np.interp(truth, np.append(0, truth + bias), np.append(0, bias))


def clipping_bias(room: Array) -> Array:
    """How far clipping has moved a mean that lies this far inside the range, both in sigmas."""
    return lookup(room.clip(0, 4), 0, 4, _clipping_bias())


@dataclass(frozen=True)
class Clipped(Additive):
    """Gaussian noise cut off at the ends of the range, which lifts shadows and dims highlights."""

    sigma: float
    low: float
    high: float
    name: ClassVar[str] = "clipped"

    def restore(self, pixels: Array) -> Array:
        reach, bias = 4 * self.sigma, self.sigma * _clipping_bias()
        lift = lookup(pixels, self.low, self.low + reach, bias)
        return pixels - lift + lookup(pixels, self.high, self.high - reach, bias)

    def scaled(self, factor: float) -> Self:
        return replace(self, sigma=self.sigma * factor)


@dataclass(frozen=True)
class PoissonGaussian:
    """variance = gain * intensity + offset: the generalised Anscombe transform.

    It goes on as a straight line below zero counts, so that no value is lost. The inverse is the
    closed form of Makitalo and Foi.
    """

    gain: float
    offset: float = 0.0
    name: ClassVar[str] = "poisson"
    _KNEE: ClassVar[float] = math.sqrt(3 / 8)

    def __post_init__(self) -> None:
        positive("gain", self.gain)

    def stabilise(self, pixels: Array) -> Array:
        xp, counts = namespace(pixels), (pixels + self.offset / self.gain) / self.gain
        above = xp.clip(counts, 0, None)
        return (2 * xp.sqrt(above + 3 / 8) + (counts - above) / self._KNEE) * math.sqrt(self.gain)

    def restore(self, pixels: Array) -> Array:
        value = pixels / math.sqrt(self.gain)
        above = namespace(pixels).clip(value, 2 * self._KNEE, None)
        tail = (math.sqrt(3 / 32) + (math.sqrt(75 / 128) / above - 11 / 8) / above) / above
        counts = above * above / 4 - 1 / 8 + tail + (value - above) * self._KNEE
        return counts * self.gain - self.offset / self.gain

    def spread(self, intensity: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(intensity + self.offset / self.gain, 0))

    def scaled(self, factor: float) -> Self:
        return type(self)(self.gain * factor**2, self.offset * factor**2)


_RICE_LIFT, _RICE_WIDTH, _RICE_END = 2.7, 0.5, 24.0


def _stretch_rician(unit: Array) -> Array:
    """Stretches small magnitudes, whose noise is only 0.66 sigma. A minimax fit."""
    return unit + _RICE_LIFT * namespace(unit).tanh(unit / _RICE_WIDTH)


@cache
def rician_moments() -> dict[str, np.ndarray]:
    """For amplitudes under unit noise: the magnitude's mean and std, and its stabilised mean."""
    from scipy.special import i0e

    amplitude = np.linspace(0, math.sqrt(_RICE_END), 200) ** 2
    value = np.arange(0.025, _RICE_END + 8, 0.05)
    density = value * np.exp(-((value - amplitude[:, None]) ** 2) / 2)
    density *= i0e(value * amplitude[:, None])
    density /= density.sum(1, keepdims=True)
    mean = density @ value
    return {
        "amplitude": amplitude,
        "mean": mean,
        "std": np.sqrt(density @ value**2 - mean**2),
        "stabilised": density @ _stretch_rician(value),
    }


@dataclass(frozen=True)
class Rician:
    """The magnitude of a complex signal with Gaussian noise of `sigma` in each part, as in MRI."""

    sigma: float
    name: ClassVar[str] = "rician"

    def __post_init__(self) -> None:
        positive("sigma", self.sigma)

    def stabilise(self, pixels: Array) -> Array:
        return _stretch_rician(pixels / self.sigma) * self.sigma

    def restore(self, pixels: Array) -> Array:
        xp, moments = namespace(pixels), rician_moments()
        # The squared amplitude is smooth in the mean where the amplitude itself is not.
        means = moments["stabilised"] - _RICE_LIFT
        low, high = float(means[0]), float(means[-1])
        excess = np.interp(np.linspace(low, high, 512), means, moments["amplitude"] ** 2 - means**2)
        value = xp.clip(pixels / self.sigma - _RICE_LIFT, low, None)
        squared = value * value + lookup(value, low, high, excess)
        return xp.sqrt(xp.clip(squared, 0, None)) * self.sigma

    def spread(self, intensity: np.ndarray) -> np.ndarray:
        moments = rician_moments()
        return np.interp(intensity / self.sigma, moments["amplitude"], moments["std"])

    def scaled(self, factor: float) -> Self:
        return type(self)(self.sigma * factor)


@dataclass(frozen=True)
class Speckle:
    """Intensity times gamma noise of mean 1, as in radar: additive once the log is taken.

    `restore` gives the mean intensity, in the same scale; or with `keeps_mean`, the mean of the
    amplitudes or decibels themselves. Values under `floor` are raised to it.
    """

    looks: float
    scale: str = "intensity"
    floor: float = 1e-30
    keeps_mean: bool = False
    name: ClassVar[str] = "speckle"
    SKEWED_LOOKS: ClassVar[float] = 12.0
    """With fewer, its logarithm is plainly lopsided."""
    _PER_DECIBEL: ClassVar[float] = math.log(10) / 10

    def __post_init__(self) -> None:
        positive("looks", self.looks)
        positive("floor", self.floor)
        one_of("scale", self.scale, SPECKLE_SCALES)

    @staticmethod
    def looks_for(log_sigma: float) -> float:
        """The number of looks at which log intensity has this standard deviation."""
        from scipy.special import polygamma

        looks = 1 / log_sigma**2 + 0.5
        for _ in range(20):
            looks *= float(polygamma(1, looks) / log_sigma**2) ** 0.6
        return looks

    @property
    def log_sigma(self) -> float:
        from scipy.special import polygamma

        return math.sqrt(polygamma(1, self.looks))

    @property
    def log_bias(self) -> float:
        """How far the mean of log intensity lies below what `restore` is to give."""
        from scipy.special import digamma

        if self.keeps_mean and self.scale == "db":
            return 0.0
        if self.keeps_mean and self.scale == "amplitude":
            halves = math.lgamma(self.looks + 0.5) - math.lgamma(self.looks)
            return 2 * halves - float(digamma(self.looks))
        return math.log(self.looks) - float(digamma(self.looks))

    @property
    def _power(self) -> int:
        return 2 if self.scale == "amplitude" else 1

    def stabilise(self, pixels: Array) -> Array:
        if self.scale == "db":
            return pixels * self._PER_DECIBEL
        xp = namespace(pixels)
        return xp.log(xp.clip(pixels, self.floor, None)) * self._power

    def restore(self, pixels: Array) -> Array:
        unbiased = pixels + self.log_bias
        if self.scale == "db":
            return unbiased / self._PER_DECIBEL
        xp = namespace(pixels)
        return xp.exp((unbiased / self._power).clip(max=math.log(xp.finfo(pixels.dtype).max) - 1))

    def spread(self, intensity: np.ndarray) -> np.ndarray:
        if self.scale == "db":
            return np.full_like(intensity, 1 / self._PER_DECIBEL)
        return np.abs(intensity) / (self._power * math.sqrt(self.looks) * self.log_sigma)

    def scaled(self, factor: float) -> Self:
        return replace(self, looks=self.looks_for(self.log_sigma * factor))


@dataclass(frozen=True)
class Echoes(Additive):
    """Ultrasound's speckle, of which the scanner has taken the logarithm already."""

    looks: float
    """Gamma speckle of this many is as lopsided."""
    name: ClassVar[str] = "ultrasound"

    def __post_init__(self) -> None:
        positive("looks", self.looks)


Transform: TypeAlias = Additive | PoissonGaussian | Rician | Speckle


def is_lopsided(law: Transform) -> TypeGuard[Speckle | Echoes]:
    """Whether the noise keeps a long dark tail when it is stabilised."""
    return isinstance(law, Speckle | Echoes) and law.looks < Speckle.SKEWED_LOOKS


TRANSFORMS: dict[str, type[Transform]] = {
    "gaussian": Additive,
    "clipped": Clipped,
    "poisson": PoissonGaussian,
    "rician": Rician,
    "speckle": Speckle,
    "ultrasound": Echoes,
}
