"""Windows of a TIFF series, read from and written to the strips or tiles of its pages."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from tifffile import PHOTOMETRIC, TIFF

from fewatoms.base.regions import Slices, bounded, extent
from fewatoms.errors import FileError
from fewatoms.io.convertible import QUALITY
from fewatoms.io.lazy import Block, BlockCache
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.photo.jpeg_check import check_jpeg

JPEG = 7
_MOST_CACHE_BYTES = 384 << 20
_BYTE_CODECS: dict[int, Callable[..., Any]] = {
    1: bytes,
    5: imagecodecs.lzw_encode,
    8: imagecodecs.deflate_encode,
    32946: imagecodecs.deflate_encode,
    32773: partial(imagecodecs.packbits_encode, axis=-1),
    34925: partial(imagecodecs.lzma_encode, level=1),
    50000: imagecodecs.zstd_encode,
}
_LOSSLESS_IMAGE_CODECS: dict[int, tuple[str, dict[str, Any]]] = {
    34712: ("jpeg2k_encode", {"codecformat": "j2k", "reversible": True}),
    34933: ("png_encode", {}),
    50001: ("webp_encode", {"lossless": True}),
    50002: ("jpegxl_encode", {"lossless": True}),
}


class Pages:
    """Equal pages, as an array of shape (*counts, *page.shape)."""

    def __init__(self, path: Path, series: Any, cache: BlockCache) -> None:
        self.page = page = series.keyframe
        self.path, self.dtype = path, np.dtype(page.dtype)
        self.counts = _counts(series.shape, page.shape)
        self.shape = (*self.counts, *page.shape)
        check_size(self.shape, self.dtype, streamed=True)
        size = page.parent.filehandle.size
        # Always five axes: planes of samples, depth, height, width, interleaved samples.
        self._present = [i for i, n in enumerate(page.shaped) if n > 1 or i in (2, 3)]
        self._stored = self.dtype.newbyteorder(page.parent.byteorder)
        self._cache = cache
        if series.dataoffset is not None:  # ImageJ gives a large stack only one directory
            end = series.dataoffset + prod(self.counts) * page.nbytes
            check_length(end, size)
            self.offsets: Sequence[int] = range(series.dataoffset, end, page.nbytes)
            self.frames = []
        else:
            self.frames = list(series)
            if len(self.frames) != prod(self.counts) or any(f is None for f in self.frames):
                raise FileError("it is truncated: some of the pages that it lists are missing")
            in_one_piece = page.is_final and all(map(_is_contiguous, self.frames))
            self.offsets = [frame.dataoffsets[0] for frame in self.frames] if in_one_piece else []
        if self.offsets:
            self.segment = (1, 1, 1, *page.shaped[3:])
        else:
            tile = page.tiledepth, page.tilelength, page.tilewidth
            strip = 1, min(page.rowsperstrip, page.imagelength), page.imagewidth
            self.segment = (1, *(tile if page.is_tiled else strip), page.shaped[4])
            check_size(self.segment, self.dtype)
            if page.is_tiled and page.compression == 1 and any(page.databytecounts):
                check_length(prod(self.segment) * int(np.min(page.bitspersample)) // 8, size)
        self._grid = [-(-n // step) for n, step in zip(page.shaped, self.segment, strict=True)]
        if not self.offsets and any(len(f.dataoffsets) < prod(self._grid) for f in self.frames):
            raise FileError(f"it holds too few strips or tiles for its size of {page.shape}")
        check_length(max((end for _, end in self.extents()), default=0), size)

    @property
    def chunks(self) -> tuple[int, ...]:
        return (1,) * len(self.counts) + tuple(self.segment[i] for i in self._present)

    def extents(self) -> Iterator[tuple[int, int]]:
        """Where the pixels lie in the file."""
        yield from ((offset, offset + self.page.nbytes) for offset in self.offsets)
        for frame in () if self.offsets else self.frames:
            pairs = zip(frame.dataoffsets, frame.databytecounts, strict=True)
            yield from ((offset, offset + length) for offset, length in pairs if offset and length)

    def block(self, number: int) -> Block:
        return Block(self.path, self.offsets[number], self.page.shaped, self._stored)

    def split(self, window: Slices, array: np.ndarray) -> Iterator[tuple[int, Slices, np.ndarray]]:
        """For each page in a window: its number, and its parts of the window and of `array`."""
        outer = window[: len(self.counts)]
        inner = dict(zip(self._present, window[len(outer) :], strict=True))
        part = tuple(inner.get(axis, slice(0, 1)) for axis in range(5))
        numbers = product(*(range(each.start, each.stop) for each in outer))
        for index, values in zip(numbers, array.reshape(-1, *extent(part)), strict=True):
            yield int(np.ravel_multi_index((0, *index), (1, *self.counts))), part, values

    def segments(self, part: Slices) -> Iterator[tuple[int, Slices, Slices]]:
        """For each strip or tile in part of a page: its number, and where the two overlap,
        counted from the segment's corner and from the part's."""
        spans = [
            [(cell, *_overlap(each, cell * step, step)) for cell in _cells(each, step)]
            for each, step in zip(part, self.segment, strict=True)
        ]
        for overlaps in product(*spans):
            cell, in_segment, in_part = zip(*overlaps, strict=True)
            yield int(np.ravel_multi_index(cell, self._grid)), in_segment, in_part

    def __getitem__(self, window: Slices, /) -> np.ndarray:
        window = bounded(window, self.shape)
        array = np.empty(extent(window), self.dtype)
        # Room for two rows of segments, which the windows to the right and below will need.
        rows = 2 * prod(self.segment) * self._grid[0] * self._grid[3] * self.dtype.itemsize
        room = max(rows, min(rows * prod(array.shape[: len(self.counts)]), _MOST_CACHE_BYTES))
        for number, part, values in self.split(window, array) if array.size else ():
            if self.offsets:
                values[...] = self.block(number)[part]
                continue
            frame = self.frames[number]
            for index, in_segment, in_part in self.segments(part):
                offset = frame.dataoffsets[index]
                if offset and frame.databytecounts[index]:
                    segment = self._cache.get(offset, partial(self._decode, frame, index), room)
                    values[in_part] = segment[in_segment]
                else:
                    values[in_part] = self.page.nodata
        return array

    def _decode(self, frame: Any, index: int) -> np.ndarray:
        with self.path.open("rb") as file:
            file.seek(frame.dataoffsets[index])
            data = file.read(frame.databytecounts[index])
        if self.page.compression == JPEG and not self.page.jpegheader:
            check_jpeg(data, frame.jpegtables)
        tables = {"jpegtables": frame.jpegtables, "jpegheader": self.page.jpegheader}
        return self.page.decode(data, index, **tables)[0][None]

    @property
    def can_encode(self) -> bool:
        page = self.page
        if self.offsets:
            return True
        if page.parent.is_lsm or page.parent.is_ndpi:  # their byte counts cannot be trusted
            return False
        if page.compression == JPEG or page.compression in _LOSSLESS_IMAGE_CODECS:
            colour = page.compression == JPEG and not page.extrasamples and page.planarconfig == 1
            return self._whole_bytes and (page.photometric != PHOTOMETRIC.YCBCR or colour)
        packed = self.dtype.kind == "u" and type(page.bitspersample) is int and page.predictor == 1
        known = page.compression in _BYTE_CODECS and page.predictor in TIFF.PREDICTORS
        return known and (self._whole_bytes or packed)

    @property
    def _whole_bytes(self) -> bool:
        return self.page.bitspersample == 8 * self.dtype.itemsize

    def encode(self, values: np.ndarray, quality: int | None = None) -> bytes | bytearray:
        """A strip or tile, coded as the page's tags say."""
        page = self.page
        if page.is_tiled and values.shape != self.segment:
            missing = [(0, full - n) for full, n in zip(self.segment, values.shape, strict=True)]
            values = np.pad(values, missing, mode="edge")
        values = np.ascontiguousarray(values).reshape(-1, *values.shape[3:])
        if page.compression == JPEG:
            return self._jpeg(values, quality or QUALITY)
        if page.compression in _LOSSLESS_IMAGE_CODECS:
            name, options = _LOSSLESS_IMAGE_CODECS[page.compression]
            return getattr(imagecodecs, name)(values, **options)
        if page.predictor != 1:
            values = TIFF.PREDICTORS[page.predictor](values, axis=-2)
        if not self._whole_bytes:
            row = values[0].size
            data = imagecodecs.packints_encode(values, page.bitspersample, runlen=row)
            values = np.frombuffer(data, np.uint8).reshape(len(values), -1)
        elif page.predictor in (1, 2):  # the floating-point predictors set their own byte order
            values = values.astype(self._stored, copy=False)
        data = _BYTE_CODECS[page.compression](values.reshape(len(values), -1).view(np.uint8))
        return imagecodecs.bitorder_encode(data) if page.fillorder == 2 else data

    def _jpeg(self, values: np.ndarray, quality: int) -> bytes | bytearray:
        """With tables of its own, which take the place of the page's."""
        space = {1: "GRAYSCALE", 3: "RGB", 4: "CMYK"}.get(values.shape[2], "UNKNOWN")
        stored, steps = space, (1, 1)
        if self.page.photometric == PHOTOMETRIC.YCBCR:
            stored, steps = "YCBCR", self.page.subsampling or (2, 2)
        return imagecodecs.jpeg8_encode(
            values, quality, colorspace=space, outcolorspace=stored, subsampling=steps
        )


def _counts(shape: tuple[int, ...], page: tuple[int, ...]) -> tuple[int, ...]:
    """How a series' pages are arranged."""
    count = prod(shape) // max(prod(page), 1)
    starts = (shape[:length] for length in range(max(len(shape) - len(page), 0), -1, -1))
    return next((start for start in starts if prod(start) == count), (count,))


def _is_contiguous(frame: Any) -> bool:
    ends = np.add(frame.dataoffsets, frame.databytecounts)
    return all(frame.databytecounts) and np.array_equal(ends[:-1], frame.dataoffsets[1:])


def _cells(part: slice, step: int) -> range:
    return range(part.start // step, -(-part.stop // step))


def _overlap(part: slice, start: int, length: int) -> tuple[slice, slice]:
    low, high = max(part.start, start), min(part.stop, start + length)
    return slice(low - start, high - start), slice(low - part.start, high - part.start)
