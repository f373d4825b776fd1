"""Everything that is known about an image's noise."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewatoms.base.archive import PathLike, loaded_arrays, save_arrays
from fewatoms.base.arrays import Array, on_channels
from fewatoms.base.checks import positive
from fewatoms.errors import InputError
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import (
    TRANSFORMS,
    Additive,
    Clipped,
    Echoes,
    PoissonGaussian,
    Rician,
    Speckle,
    Transform,
)
from fewatoms.noise.levels import LevelMap, ToneCurve

_ARCHIVE_KIND = "noise model"


def digits(value: float) -> str:
    """Three of them, with no exponent for the thousands of a 16-bit file."""
    return f"{float(format(value, '.3g')):g}"


def _checked_sigma(sigma: float) -> float:
    if not 0 <= sigma < math.inf:
        raise InputError(f"sigma must be a finite number of at least 0, not {sigma!r}")
    return float(sigma)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """After `transform` and any `tone_curve`, the noise is `gaussian`, times any `level_map`.

    Get one from `estimate_noise`, or from the constructors below. A model of one channel applies
    to each channel of a colour image.
    """

    sigma: float
    """The overall standard deviation, in the pixels' units. 0 means no noise."""
    gaussian: GaussianNoise
    transform: Transform = field(default_factory=Additive)
    tone_curve: ToneCurve | None = None
    level_map: LevelMap | None = None
    margin: float = 1.0
    """A method is told this many times the noise."""
    calibration: tuple[float, float] = (1.0, 0.0)
    """The scale and the offset that take pixels to the values that the transform is about. They
    belong to one image, and are not saved."""

    def __post_init__(self) -> None:
        _checked_sigma(self.sigma)
        positive("margin", self.margin)
        lags = self.gaussian.autocovariance
        size, channels = (len(lags), lags.shape[-1]) if lags.ndim else (0, 0)
        if lags.shape != (size, size, channels, channels) or size % 2 == 0:
            raise InputError(f"an autocovariance is (2R + 1, 2R + 1, C, C), not {lags.shape}")
        if not np.isfinite(lags).all() or (self.sigma > 0 and not self.gaussian.sigma > 0):
            raise InputError("the noise's autocovariance must be finite, with a variance above 0")

    @classmethod
    def white(cls, sigma: float, channels: int = 1) -> Self:
        return cls(_checked_sigma(sigma), GaussianNoise.white(float(sigma), channels))

    @classmethod
    def from_gaussian(cls, gaussian: GaussianNoise) -> Self:
        return cls(gaussian.sigma, gaussian)

    @classmethod
    def filtered(cls, sigma: float, kernel: ArrayLike) -> Self:
        """White noise convolved with a 2-D kernel, then scaled to standard deviation `sigma`."""
        taps = np.asarray(kernel, dtype=np.float64)
        if taps.ndim != 2 or not np.isfinite(taps).all() or not taps.any():
            raise InputError("the kernel must be a finite 2-D array that is not all zeros")
        size = (2 * max(taps.shape) - 1,) * 2
        lags = np.fft.irfft2(np.abs(np.fft.rfft2(taps, size, (0, 1))) ** 2, size, (0, 1))
        lags = np.fft.fftshift(lags / lags[0, 0]) * _checked_sigma(sigma) ** 2
        return cls(float(sigma), GaussianNoise(lags[..., None, None]))

    @classmethod
    def poisson_gaussian(
        cls, gain: float = 1.0, read_sigma: float = 0.0, black: float = 0.0, photons: float = 100.0
    ) -> Self:
        """variance = gain * (intensity - black) + read_sigma ** 2. `sigma` is that at `photons`."""
        transform = PoissonGaussian(float(gain), _checked_sigma(read_sigma) ** 2 - gain * black)
        sigma = math.sqrt(gain**2 * photons + read_sigma**2)
        return cls(sigma, GaussianNoise.white(math.sqrt(gain)), transform)

    @classmethod
    def rician(cls, sigma: float) -> Self:
        """Magnitudes with noise of `sigma` in their real and imaginary parts."""
        return replace(cls.white(sigma), transform=Rician(float(sigma)))

    @classmethod
    def speckle(cls, looks: float, scale: str = "intensity", mean: float = 1.0) -> Self:
        """Gamma speckle in "intensity", "amplitude" or "db". `sigma` is that at pixel `mean`."""
        transform = Speckle(float(looks), scale)
        sigma = transform.log_sigma * float(transform.spread(np.array(float(mean))))
        return cls(sigma, GaussianNoise.white(transform.log_sigma), transform)

    @property
    def channels(self) -> int:
        return self.gaussian.channels

    def with_sigma(self, sigma: float) -> Self:
        """Noise of the same shape and of this size. Where none was found, it is white."""
        if _checked_sigma(sigma) == 0 or self.sigma == 0:
            return self.white(sigma, self.channels)
        factor = float(sigma) / self.sigma
        gaussian, transform = self.gaussian.scaled(factor), self.transform.scaled(factor)
        curve = self.tone_curve and replace(self.tone_curve, sigma=self.tone_curve.sigma * factor)
        return replace(
            self, sigma=float(sigma), gaussian=gaussian, transform=transform, tone_curve=curve
        )

    def for_shape(self, shape: tuple[int, int]) -> Self:
        """The model for an image of this height and width: a level map fits only its own size."""
        if self.level_map is None or (self.level_map.height, self.level_map.width) == tuple(shape):
            return self
        return replace(self, level_map=None)

    def calibrated(self, scale: float, offset: float) -> Self:
        """For pixels whose physical value is stored * scale + offset.

        Rician noise and speckle depend on where 0 is, and decibels also on their scale.
        """
        if not isinstance(self.transform, Rician | Speckle):
            return self
        unit = 1 if getattr(self.transform, "scale", "") == "db" else abs(scale)
        return replace(self, calibration=(scale / unit, offset / unit))

    def physical(self, pixels: Array) -> Array:
        scale, offset = self.calibration
        return pixels if (scale, offset) == (1, 0) else pixels * scale + offset

    @property
    def is_stable(self) -> bool:
        """Whether `stabilise` changes nothing."""
        is_plain = isinstance(self.transform, Additive) and not self.tone_curve
        return is_plain and self.calibration == (1, 0)

    def stabilise(self, pixels: Array) -> Array:
        """Pixels whose noise no longer depends on their value. Colour is on the last axis."""
        pixels = self.transform.stabilise(self.physical(pixels))
        return self._on_brightness(self.tone_curve.flatten, pixels) if self.tone_curve else pixels

    def restore(self, pixels: Array) -> Array:
        """The true values, from stabilised pixels whose noise has been removed."""
        if self.tone_curve:
            pixels = self._on_brightness(self.tone_curve.restore, pixels)
        pixels, (scale, offset) = self.transform.restore(pixels), self.calibration
        return pixels if (scale, offset) == (1, 0) else (pixels - offset) / scale

    def _on_brightness(self, function: Callable[[Array], Array], pixels: Array) -> Array:
        """Channels move together, so that grey noise stays grey."""
        if self.channels == 1:
            return function(pixels)
        grey = sum(pixels[..., c] for c in range(self.channels)) / self.channels
        return pixels + on_channels(function(grey) - grey, self.channels)

    def level(self, pixels: Array, origin: tuple[int, int, int] = (0, 0, 0)) -> Array | None:
        """(1, Y, X) factors on `gaussian` for (Z, Y, X, C) pixels; None if they are all 1."""
        return self.level_map.level(pixels, origin) if self.level_map else None

    def std(self, intensity: ArrayLike) -> np.ndarray:
        """The noise's standard deviation at each intensity, in the pixels' units."""
        values = self.physical(np.asarray(intensity, dtype=np.float64))
        std = self.gaussian.sigma * self.transform.spread(values) / abs(self.calibration[0])
        return (
            std * self.tone_curve.at(self.transform.stabilise(values)) if self.tone_curve else std
        )

    def summary(self) -> dict[str, Any]:
        """The model's main figures, as plain Python values."""
        summary = {"kind": self.transform.name, **asdict(self.transform), "sigma": self.sigma}
        summary = {key: v for key, v in summary.items() if key not in ("floor", "keeps_mean")}
        if isinstance(self.transform, Echoes):
            del summary["looks"]  # which there only measure the skew
        if self.sigma == 0:
            return summary | {"kind": "none"}
        lags = self.gaussian.lags(1)
        middle, covariance = len(lags) // 2, self.gaussian.covariance
        total, stds = covariance.trace(), np.sqrt(covariance.diagonal())
        summary["neighbour_correlation"] = {
            "across": float(lags[middle, middle + 1].trace() / total),
            "down": float(lags[middle + 1, middle].trace() / total),
        }
        if self.channels > 1:
            relative = stds / self.gaussian.sigma
            summary["channel_sigmas"] = (relative * self.sigma).tolist()
            scales = np.outer(stds, stds).clip(min=1e-12 * total)
            summary["channel_correlation"] = (covariance / scales).tolist()
        for name, part in [("tone_range", self.tone_curve), ("level_range", self.level_map)]:
            if part:
                summary[name] = [float(part.factors.min()), float(part.factors.max())]
        return summary

    def describe(self, scale: float = 1.0, unit: str = "") -> str:
        """One line. `scale` and `unit` turn stored values into physical ones."""
        if self.sigma == 0:
            return "no noise found"
        summary = self.summary()
        correlation = max(summary["neighbour_correlation"].values(), key=abs)
        parts = [
            f"sigma {digits(self.sigma * abs(scale))} {unit}".rstrip(),
            f"correlated ({correlation:.2f} between neighbours)" if correlation else "white",
        ]
        match self.transform:
            case PoissonGaussian(gain=gain):
                parts.append(f"Poisson-like with a gain of {gain * abs(scale):.3g} {unit}".rstrip())
            case Speckle(looks=looks, scale=held):
                how = {"amplitude": " in amplitudes", "db": " in decibels"}.get(held, "")
                parts.append(f"speckle of {looks:.3g} looks{how}")
            case Echoes():
                parts.append("ultrasound speckle")
            case Rician():
                parts.append("Rician")
            case Clipped():
                parts.append("clipped")
        for name, where in [("tone_range", "with brightness"), ("level_range", "across the image")]:
            if name in summary:
                parts.append(f"varies {summary[name][1] / summary[name][0]:.1f}x {where}")
        return ", ".join(parts)

    def to_arrays(self) -> dict[str, np.ndarray]:
        values = {"sigma": self.sigma, "margin": self.margin, "kind": self.transform.name}
        values |= asdict(self.gaussian)
        for part in ("transform", "tone_curve", "level_map"):
            if settings := getattr(self, part):
                values |= {f"{part}.{name}": value for name, value in asdict(settings).items()}
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def part(name: str, kind: Any) -> Any:
            values = [arrays[f"{name}.{setting.name}"] for setting in fields(kind)]
            for setting, value in zip(fields(kind), values, strict=True):
                if setting.type not in (str, bool) and (
                    value.dtype.kind not in "iuf" or not value.size
                ):
                    raise InputError(f"{name}.{setting.name} must hold numbers")
            return kind(*(value if value.ndim else value.item() for value in values))

        try:
            return cls(
                float(arrays["sigma"]),
                GaussianNoise(arrays["autocovariance"]),
                part("transform", TRANSFORMS[str(arrays["kind"])]),
                part("tone_curve", ToneCurve) if "tone_curve.factors" in arrays else None,
                part("level_map", LevelMap) if "level_map.factors" in arrays else None,
                float(arrays["margin"]),
            )
        except KeyError as error:
            raise InputError(f"not a whole noise model: {error} is missing or unknown") from error

    def save(self, path: PathLike) -> None:
        save_arrays(path, _ARCHIVE_KIND, self.to_arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with loaded_arrays(path, _ARCHIVE_KIND) as arrays:
            return cls.from_arrays(arrays)
