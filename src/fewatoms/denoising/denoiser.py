"""The `Denoiser`: settings, with whatever was learned, that can be applied and saved."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewatoms.base.archive import PathLike, loaded_arrays, save_arrays
from fewatoms.base.arrays import is_tensor
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image, is_dask
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.cluster import lazy_result
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Denoised, local_threads
from fewatoms.image import Image, read_all


@dataclass(frozen=True, eq=False, kw_only=True)
class Denoiser(Settings):
    """Estimates the noise of each image that it is given, unless `noise` fixes it."""

    def __call__(
        self, array: Any, *, device: str | None = None, threads: int | None = None, **options: Any
    ) -> Any:
        """The array denoised, in its own shape, dtype and units. See `denoise` for the options."""
        settings, layout = self.with_options(**options)
        image = as_image(array, **layout)
        result = run(image, plan(image, settings, threads, device)[1], threads)
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.MaskedArray(result, array.mask.copy(), fill_value=array.fill_value)
        return result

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
