"""Denoising as a generator, which napari runs in a thread and can stop between two tiles."""

from collections.abc import Generator
from contextlib import closing
from itertools import product
from typing import NamedTuple

import numpy as np

from fewatoms.base.regions import Slices, extent, overlap, relative, size_of
from fewatoms.denoising.build import plan
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.tiles import Denoised, cuts, local_threads
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.io import limits
from fewatoms.report.residual import removed


class Result(NamedTuple):
    denoised: np.ndarray
    removed: np.ndarray | None
    """Input minus output, as float32."""
    found: str


def denoising(
    image: Image, settings: Settings, region: Slices, with_removed: bool
) -> Generator[float, None, Result]:
    """Yields the share of the region that is done. Its values are those of a run on all of it."""
    if size_of(region) * image.pixels.dtype.itemsize > limits.MAX_BYTES:
        raise InputError(
            f"the result would pass {limits.MAX_BYTES >> 30} GiB: preview a smaller part, or run "
            "fewatoms denoise on the file"
        )
    findings, pipeline = plan(image, settings)
    yield 0.0
    denoised = np.empty(extent(region), image.pixels.dtype)
    noise, done = np.empty(extent(region), np.float32) if with_removed else None, 0

    def keep_removed(place: Slices, before: np.ndarray, after: np.ndarray) -> None:
        if noise is not None:
            noise[place] = removed(before, after)

    with closing(Denoised(image, pipeline, local_threads(None), region)) as result:
        result.watchers.append(keep_removed)
        for tile in product(*cuts(pipeline)):
            if shared := overlap(tile, region):
                place = relative(shared, region)
                denoised[place] = result[place]
                done += size_of(place)
                yield done / denoised.size
    doubts = (f"Doubt: {doubt}" for doubt in findings.doubts)
    return Result(denoised, noise, "\n".join([findings.describe(), *doubts]))
