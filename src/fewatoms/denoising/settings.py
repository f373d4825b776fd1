"""Everything that decides a denoiser's result, checked once and storable."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from fewatoms.base.archive import nested, settings_from_arrays, settings_to_arrays, unnested
from fewatoms.base.arrays import to_numpy
from fewatoms.base.checks import non_negative, one_of
from fewatoms.base.choices import (
    FAINT,
    FRAMES,
    IMPULSES,
    METHOD_NAMES,
    NOISE_KINDS,
    SPECKLE_SCALES,
    STRIPES,
)
from fewatoms.errors import InputError
from fewatoms.methods.protocol import Method
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel


def _method_class(name: str) -> Any:
    """K-SVD brings in all the coders, which a command that does not use it need not wait for."""
    if name == Unrolled.name:
        return Unrolled
    from fewatoms.methods.ksvd import KSVD

    return {KSVD.name: KSVD}[name]


def _deviations(values: Any) -> np.ndarray:
    """NaN, as at pixels that are not data, counts as no noise."""
    array = to_numpy(values)
    if (
        array.dtype.kind not in "iuf"
        or not array.size
        or (array < 0).any()
        or np.isinf(array).any()
    ):
        raise InputError("an array of noise must hold finite standard deviations of at least 0")
    return np.nan_to_num(array)


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    method: str | Method = "auto"
    """One of "auto", "ksvd", "unrolled", or a `KSVD` or `Unrolled` with its own settings."""
    noise: str | float | np.ndarray | NoiseModel | tuple[NoiseModel, ...] = "auto"
    """A kind of noise to estimate, the standard deviation of white noise (one number, or an array
    with each pixel's), or a model. Several models cover an image's channels in order."""
    sigma: float | None = None
    """Sets the noise's size, in physical units, and keeps its estimated shape."""
    flat: tuple[int, int, int, int] | None = None
    """(x, y, width, height) of a region that holds only noise: it is measured there."""
    looks: float | None = None
    """Of speckle. Estimated when left out."""
    speckle_scale: str = "intensity"
    strength: float = 1.0
    """Above 1, multiplies the noise's standard deviation. Below 1, the share of it to remove."""
    chroma_strength: float = 1.0
    """Multiplies it again for colour differences."""
    impulses: str = "auto"
    keep_faint: bool | str | None = None
    """Whether to restore faint features: by default, for scientific files. "spots", "stars" or
    "lesions" also says which, in place of the file's header."""
    frames: str = "auto"
    """How far the frames of a series are mixed: "auto", "together" or "separate"."""
    stripes: str = "none"
    """Whose offsets and gains to remove: "rows", "columns" or "both"."""

    def __post_init__(self) -> None:
        if isinstance(self.method, str) or not any(
            isinstance(self.method, _method_class(name)) for name in ("unrolled", "ksvd")
        ):
            one_of("method", self.method, METHOD_NAMES)
        if isinstance(self.noise, str):
            one_of("noise", self.noise, NOISE_KINDS)
        elif getattr(self.noise, "ndim", 0):
            object.__setattr__(self, "noise", _deviations(self.noise))
        elif not self.noise_models:
            non_negative("noise", self.noise)
        non_negative("strength", self.strength)
        non_negative("chroma_strength", self.chroma_strength)
        if self.chroma_strength > 1000:
            raise InputError(f"chroma_strength must be at most 1000, not {self.chroma_strength}")
        for name in ("sigma", "looks"):
            if getattr(self, name) is not None:
                non_negative(name, getattr(self, name))
        for name in ("noise", "sigma", "strength"):
            if isinstance(size := getattr(self, name), int | float) and size > 1e150:
                raise InputError(f"{name} must be at most 1e150, or its square would overflow")
        one_of("speckle_scale", self.speckle_scale, SPECKLE_SCALES)
        one_of("impulses", self.impulses, IMPULSES)
        one_of("frames", self.frames, FRAMES)
        one_of("stripes", self.stripes, STRIPES)
        if isinstance(self.keep_faint, str):
            one_of("keep_faint", self.keep_faint, FAINT)
        is_speckle = isinstance(self.noise, str) and self.noise == "speckle"
        if not is_speckle and self.describes_speckle:
            raise InputError("looks and speckle_scale describe speckle: ask for that noise too")
        if self.flat is not None and (np.shape(self.flat) != (4,) or min(self.flat[2:]) < 4):
            raise InputError(f"flat is (x, y, width, height), at least 4 x 4, not {self.flat!r}")
        if self.flat is not None and not isinstance(self.noise, str):
            raise InputError("give either the noise or a flat region to measure it in")

    @property
    def chosen_method(self) -> Method:
        if not isinstance(self.method, str):
            return self.method
        return _method_class("unrolled" if self.method == "auto" else self.method)()

    @property
    def splits_colour(self) -> bool:
        """Whether RGB with a blank or a repeated channel may be denoised as grey."""
        return self.chosen_method.any_channels and not self.noise_models

    @property
    def joins_bands(self) -> bool:
        """Whether three bands that are alike may be denoised as colour."""
        return self.chosen_method.joins_bands

    @property
    def noise_models(self) -> tuple[NoiseModel, ...]:
        given = self.noise if isinstance(self.noise, tuple) else (self.noise,)
        return tuple(model for model in given if isinstance(model, NoiseModel))

    def model_at(self, channel: int) -> NoiseModel:
        """Of the given models, the one for the group that begins at this channel."""
        models, start = self.noise_models, 0
        for model in models:
            if start == channel or len(models) == 1:
                return model
            start += model.channels
        sizes = " + ".join(str(model.channels) for model in models)
        raise InputError(f"no noise model begins at channel {channel + 1}: they cover {sizes}")

    @property
    def describes_speckle(self) -> bool:
        return bool(self.looks) or self.speckle_scale != "intensity"

    @property
    def estimates_noise(self) -> bool:
        return isinstance(self.noise, str) and self.sigma is None

    @property
    def guesses_noise(self) -> bool:
        """Whether nothing fixes the noise's size, so that it must be told from the picture."""
        is_open = self.flat is None and self.looks is None
        return self.estimates_noise and is_open and self.noise != "ultrasound"

    def with_options(self, **options: Any) -> tuple[Self, dict[str, Any]]:
        """Changed by the options that are settings and not None, and the other options."""
        names = {field.name for field in fields(self)}
        given = {name: v for name, v in options.items() if name in names and v is not None}
        rest = {name: value for name, value in options.items() if name not in names}
        return replace(self, **given), rest

    def with_noise(self, found: Mapping[int, NoiseModel]) -> Self:
        """With this noise fixed, in place of any way to find it. Keys are first channels."""
        models: list[NoiseModel] = []
        for start, model in found.items():
            passed_through = start - sum(each.channels for each in models)
            models += [*[NoiseModel.white(0.0)] * passed_through, model]
        noise = models[-1] if len(found) == 1 else tuple(models) or 0.0
        return replace(
            self, noise=noise, sigma=None, flat=None, looks=None, speckle_scale="intensity"
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, np.ndarray] = {}
        if not isinstance(self.method, str):
            plain["method"] = self.method.name
            arrays |= nested("method", self.method.to_arrays())
        for number, model in enumerate(self.noise_models):
            plain["noise"] = {"models": number + 1}
            arrays |= nested(f"noise{number}", model.to_arrays())
        return arrays | settings_to_arrays(plain)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        plain = settings_from_arrays(arrays)
        if method := unnested("method", arrays):
            plain["method"] = _method_class(plain["method"]).from_arrays(method)
        if isinstance(plain["noise"], dict):
            parts = (
                unnested(f"noise{number}", arrays) for number in range(plain["noise"]["models"])
            )
            models = tuple(map(NoiseModel.from_arrays, parts))
            plain["noise"] = models[0] if len(models) == 1 else models
        return cls(**plain)
