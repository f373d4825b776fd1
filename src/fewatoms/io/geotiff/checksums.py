"""GDAL stops decoding a block once it is full, short of its checksum, and only warns of damage
in JPEG and PackBits."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile

from fewatoms.errors import FileError
from fewatoms.io.photo.jpeg_check import check_jpeg
from fewatoms.io.tiff.pages import JPEG

_CHECKED = (
    JPEG,
    8,
    32946,
    32773,
    34925,
    50000,
)  # Deflate under two numbers, PackBits, LZMA, Zstandard


class Checksums:
    """Checks each block of the image and of its mask, the first time that it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with tifffile.TiffFile(path) as tiff:
            size = tiff.pages.first.shaped[2:4]
            pages = [page.aspage() for page in tiff.pages]
        self.pages = [p for p in pages if p.compression in _CHECKED and p.shaped[2:4] == size]
        self.checked = [np.zeros(_grid(page), bool) for page in self.pages]

    def check(self, rows: slice, columns: slice) -> None:
        for page, checked in zip(self.pages, self.checked, strict=True):
            spans = zip((rows, columns), _block(page), strict=True)
            down, across = (slice(s.start // side, -(-s.stop // side)) for s, side in spans)
            due = np.argwhere(~checked[:, down, across]) + (0, down.start, across.start)  # noqa: RUF005
            for index in np.ravel_multi_index(tuple(due.T), checked.shape):
                self._check_block(page, index)
            checked[:, down, across] = True

    def _check_block(self, page: tifffile.TiffPage, index: int) -> None:
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        if not (offset and length):
            return
        height, width = _block(page)
        row = -(-width * page.shaped[4] * page.bitspersample // 8)
        sizes = row * height, row * (page.imagelength % height)  # the last ones may stop short
        with self.path.open("rb") as file:
            file.seek(offset)
            data = file.read(length)
        if page.compression == JPEG:
            check_jpeg(data, page.jpegtables)
            return
        with suppress(RuntimeError):
            if len(tifffile.TIFF.DECOMPRESSORS[page.compression](data, out=sizes[0])) in sizes:
                return
        raise FileError(f"it is damaged: the block at byte {offset:,} fails its check")


def _block(page: tifffile.TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _grid(page: tifffile.TiffPage) -> tuple[int, int, int]:
    height, width = _block(page)
    return page.shaped[0], -(-page.imagelength // height), -(-page.imagewidth // width)
