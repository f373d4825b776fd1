"""The removed noise as a file."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from fewatoms.base.atomic import staged
from fewatoms.base.regions import Slices, mask_slices
from fewatoms.batch.task import Outcome
from fewatoms.denoising.analysis.findings import Findings
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.denoising.tiling.tiles import Watcher
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.io import write_image
from fewatoms.io.failures import failing_as
from fewatoms.io.lazy import Block, Derived


def removed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Before minus after, and 0 wherever a pixel was left alone, NaN included."""
    result = np.zeros(before.shape, np.float32)
    return np.subtract(before, after, out=result, where=np.isfinite(before), dtype=np.float64)


class Residual:
    """Input minus output, as float32 in physical units. It waits on disk, so any size works."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".tif", ".tiff", ".npy"):
            raise InputError("the residual holds signed floats: name a .tif or .npy file")
        self.path = path

    def __call__(self, findings: Findings, pipeline: Pipeline, shape: tuple[int, ...]) -> Watcher:
        image, trouble = findings.image, f"{self.path} cannot be written"
        with failing_as(trouble):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.spool = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115  (see write)
        block = Block(self.path, 0, shape, np.dtype(np.float32))
        self.image = Image(Derived(shape, block.dtype, partial(block.load, self.spool)), image.axes)

        scales = np.reshape(
            [scale for scale, _ in image.band_calibrations] or image.scale,
            [-1 if axis == image.kept_axis else 1 for axis in image.axes],
        )

        def watch(place: Slices, before: np.ndarray, after: np.ndarray) -> None:
            change = removed(before.real, after.real)
            change *= scales[mask_slices(place, scales.shape)]
            with failing_as(trouble):
                block.store(self.spool, place, change)

        return watch

    def write(self, outcome: Outcome) -> None:
        with staged([self.path], outcome.targets) as (temporary,), self.spool:
            write_image(temporary, self.image)
