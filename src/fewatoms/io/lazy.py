"""Pixels that stay on disk, or are worked out from others, until a window is asked for."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fewatoms.base.regions import Slices, bounded, extent
from fewatoms.image import Pixels
from fewatoms.io.limits import check_length
from fewatoms.io.strips import strips

_SHORT_RUN = 1 << 14
"""Bytes. Reading this many costs about as much as one more seek."""
_LEAST_CACHE_BYTES, _COPY_BYTES = 32 << 20, 1 << 22


@dataclass(frozen=True, eq=False)
class Derived:
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Slices], Any]

    def __getitem__(self, window: Slices, /) -> np.ndarray:
        return self.read(bounded(window, self.shape))


def mapped(pixels: Pixels, function: Callable[[np.ndarray], np.ndarray]) -> Derived:
    """`function` of each value."""
    dtype = function(np.zeros(1, pixels.dtype)).dtype
    return Derived(pixels.shape, dtype, lambda window: function(pixels[window]))


class BlockCache:
    """The strips, tiles or frames of one file that were decoded last."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable, decode: Callable[[], np.ndarray], room: int) -> np.ndarray:
        if key not in self._blocks:
            while self._bytes > max(room, _LEAST_CACHE_BYTES):
                self._bytes -= self._blocks.popitem(last=False)[1].nbytes
            self._blocks[key] = decode()
            self._bytes += self._blocks[key].nbytes
        self._blocks.move_to_end(key)
        return self._blocks[key]


def copy_range(old: BinaryIO, new: BinaryIO, start: int, stop: int) -> None:
    """Write these bytes of `old` where `new` stands."""
    old.seek(start)
    for offset in range(start, stop, _COPY_BYTES):
        new.write(old.read(min(_COPY_BYTES, stop - offset)))


@dataclass(frozen=True)
class Block:
    """An uncompressed array in a file. It is not memory-mapped, since a map counts as memory
    once read, and kills the process when the disk fills."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    stored: np.dtype
    fortran: bool = False

    @property
    def dtype(self) -> np.dtype:
        return self.stored.newbyteorder("=")

    @property
    def end(self) -> int:
        return self.offset + prod(self.shape) * self.stored.itemsize

    def _in_file_order(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values[::-1] if self.fortran else values)

    def _runs(self, window: Slices, array: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The offset of each contiguous part of a window, and that part of a C-ordered array."""
        shape = self._in_file_order(self.shape)
        cut = max((i for i, size in enumerate(shape) if array.shape[i] != size), default=0)
        steps = [prod(shape[i + 1 :]) * self.stored.itemsize for i in range(cut + 1)]
        starts = [range(w.start * s, w.stop * s, s) for w, s in zip(window, steps, strict=False)]
        offsets = map(sum, product([self.offset + starts[-1].start], *starts[:-1]))
        return zip(offsets, array.reshape(-1, prod(array.shape[cut:])).view(np.uint8), strict=True)

    def __getitem__(self, window: Slices, /) -> np.ndarray:
        with self.path.open("rb") as file:
            return self.load(file, window)

    def load(self, file: BufferedIOBase, window: Slices) -> np.ndarray:
        wanted = self._in_file_order(bounded(window, self.shape))
        shape = self._in_file_order(self.shape)
        whole = [prod(shape[i:]) * self.stored.itemsize <= _SHORT_RUN for i in range(len(shape))]
        read = tuple(slice(0, n) if w else s for s, n, w in zip(wanted, shape, whole, strict=True))
        array = np.empty(extent(read), self.stored)
        for offset, run in self._runs(read, array) if array.size else ():
            file.seek(offset)
            check_length(offset + len(run), offset + file.readinto(run.data))
        array = array[tuple(s if w else slice(None) for s, w in zip(wanted, whole, strict=True))]
        return np.asarray(array.T if self.fortran else array, self.dtype)

    def store(self, file: BinaryIO, window: Slices, values: np.ndarray) -> None:
        array = np.ascontiguousarray(values.T if self.fortran else values, self.stored)
        for offset, run in self._runs(self._in_file_order(window), array):
            file.seek(offset)
            file.write(run.data)

    def fill(self, pixels: Pixels, axes: str) -> None:
        """Write all of `pixels` here, strip by strip."""
        chunks = [1] * len(axes)
        chunks[0 if self.fortran else -1] = 256  # or every value could need a seek of its own
        with self.path.open("r+b") as file:
            for window in strips(self.shape, axes, chunks):
                self.store(file, window, np.asarray(pixels[window]))
