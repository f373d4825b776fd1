"""How a TIFF lies in its file, which GDAL does not tell."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import tifffile

from fewatoms.errors import FileError
from fewatoms.io.tiff.directory import Directories

_TEXT_TAGS = 269, 270, 271, 272, 285, 305, 306, 315
_LAST_LAYOUT_TAG = 532
_GDAL_TAGS = 33550, 33922, 34264, 34735, 34736, 34737, 42112, 50674


@dataclass(frozen=True)
class Storage:
    big: bool
    little_endian: bool
    tiled: bool
    overviews_first: bool
    """The mark of a COG from before GDAL labelled them."""
    end: int
    """Where the last block of pixels ends."""
    sparse: bool
    tags: dict[int, str]
    """The names of the tags that are neither about the storage nor GDAL's own."""


def _check_directories(path: Path) -> None:
    """GDAL and tifffile both pass over a tag that is cut off, even if it holds the CRS."""
    with path.open("rb") as file:
        directories, seen = Directories(file), {0}
        place = directories.first
        while place not in seen:
            seen.add(place)
            directories.read(place)
            place = directories.following(place)


def storage_of(path: Path) -> Storage:
    _check_directories(path)
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        if any(len(page.dataoffsets) < prod(page.aspage().chunked) for page in tiff.pages):
            raise FileError("it holds too few strips or tiles for the size that it claims")
        blocks = [np.array([page.dataoffsets, page.databytecounts]) for page in tiff.pages]
        return Storage(
            big=tiff.is_bigtiff,
            little_endian=tiff.byteorder == "<",
            tiled=first.is_tiled,
            overviews_first=first.is_tiled and 0 < blocks[-1][0].max() < blocks[0][0].max(),
            end=max(int(each.sum(axis=0).max()) for each in blocks),
            sparse=not all(each.all() for each in blocks),
            tags={
                tag.code: tag.name
                for tag in first.tags
                if tag.code in _TEXT_TAGS
                or (tag.code > _LAST_LAYOUT_TAG and tag.code not in _GDAL_TAGS)
            },
        )
