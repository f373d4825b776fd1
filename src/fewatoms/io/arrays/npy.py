"""NumPy's .npy, of any size."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from fewatoms.errors import NotAnImageError
from fewatoms.image import Image, Pixels
from fewatoms.io.convertible import BareArrays, Metadata
from fewatoms.io.lazy import Block
from fewatoms.io.limits import check_length, check_size


class Npy(BareArrays):
    def __init__(self, sources: Sequence[Path]) -> None:
        (path,) = sources
        with path.open("rb") as file:
            old = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, fortran, dtype = read(file)
            self.block = Block(path, file.tell(), shape, dtype, fortran)
        if len(shape) < 2 or dtype.kind not in "biufc":
            raise NotAnImageError(f"an array of {dtype.name} with shape {shape} is not an image")
        check_size(shape, dtype, streamed=True)
        check_length(self.block.end, path.stat().st_size)
        self.images = [self.measurement(self.block, None)]

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        with self.block.path.open("rb") as file:
            targets[0].write_bytes(file.read(self.block.offset))
        replace(self.block, path=targets[0]).fill(pixels[0], self.images[0].axes)


def write_npy(target: Path, images: Sequence[Image], metadata: Metadata) -> None:
    (image,) = images
    shape, dtype = tuple(map(int, image.pixels.shape)), np.dtype(image.pixels.dtype)
    with target.open("wb") as file:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(file, header)
        block = Block(target, file.tell(), shape, dtype)
    block.fill(image.pixels, image.axes)
