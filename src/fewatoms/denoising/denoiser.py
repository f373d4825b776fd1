"""The `Denoiser`: settings, with whatever was learned, that can be applied and saved."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from fewatoms.base.archive import PathLike, loaded_arrays, save_arrays
from fewatoms.base.arrays import is_tensor
from fewatoms.base.choices import (
    Faint,
    Frames,
    Impulses,
    MethodName,
    NoiseKind,
    SpeckleScale,
    Stripes,
)
from fewatoms.base.devices import DeviceName
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import (
    ArrayT,
    Mask,
    Region,
    as_image,
    is_dask,
    is_signal,
    labelled_like,
)
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.cluster import lazy_result
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Denoised, local_threads
from fewatoms.image import ChannelAxis, Image, Spacing, read_all
from fewatoms.methods.protocol import Method
from fewatoms.noise import NoiseModel

Noise: TypeAlias = NoiseKind | float | np.ndarray | NoiseModel | tuple[NoiseModel, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Denoiser(Settings):
    """Estimates the noise of each image that it is given, unless `noise` fixes it."""

    def __call__(
        self,
        array: ArrayT,
        *,
        noise: Noise | None = None,
        method: MethodName | Method | None = None,
        sigma: float | None = None,
        flat: Region | None = None,
        looks: float | None = None,
        speckle_scale: SpeckleScale | None = None,
        strength: float | None = None,
        chroma_strength: float | None = None,
        impulses: Impulses | None = None,
        stripes: Stripes | None = None,
        keep_faint: bool | Faint | None = None,
        frames: Frames | None = None,
        channel_axis: ChannelAxis = "auto",
        axes: str | None = None,
        valid: Mask | None = None,
        nodata: float | None = None,
        spacing: Spacing | None = None,
        device: DeviceName | None = None,
        threads: int | None = None,
    ) -> ArrayT:
        """The array denoised, in its own shape, dtype and units.

        Settings that are given override the denoiser's own. See `denoise` for the options.
        """
        arguments = dict(locals())
        if is_signal(array):
            from fewatoms.denoising.signals.denoise import denoised

            del arguments["self"]
            return denoised(array, *self.with_options(**arguments))
        settings, image = self.for_array(array, arguments)
        result = run(image, plan(image, settings, threads, device)[1], threads)
        if isinstance(array, np.ma.MaskedArray):
            result = np.ma.MaskedArray(result, array.mask.copy(), fill_value=array.fill_value)
        return labelled_like(array, result)

    def for_array(self, array: Any, arguments: Mapping[str, Any]) -> tuple[Self, Image]:
        """This denoiser and the array's image, as the arguments of a public function ask."""
        settings, rest = self.with_options(**{n: v for n, v in arguments.items() if n != "self"})
        return settings, as_image(
            array, **{name: rest[name] for name in as_image.__kwdefaults__ or ()}
        )

    def save(self, path: PathLike) -> None:
        save_arrays(path, "denoiser", self.to_arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with loaded_arrays(path, "denoiser") as arrays:
            return cls.from_arrays(arrays)


def run(image: Image, pipeline: Pipeline, threads: int | None) -> Any:
    """The whole result, of the same kind as the image's pixels."""
    if is_dask(image.pixels):
        return lazy_result(image, pipeline)
    if pipeline.device and is_tensor(image.pixels):
        threads = 1  # the caller's stream belongs to the caller's thread
    with closing(Denoised(image, pipeline, local_threads(threads, pipeline.device))) as result:
        return read_all(result)
