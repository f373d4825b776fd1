"""Overviews of exactly the source's sizes.

GDAL builds one from a whole factor, and rounds its size up. COGs round down, and deep levels have
no whole factor at all. So empty ones of the right sizes are added first, and GDAL fills those.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewatoms.io.geotiff.gdal import open_tiff
from fewatoms.io.tiff.directory import LONG, SHORT, Directories

Size = tuple[int, int]
"""Height and width."""

_SAMPLE_TAGS = 258, 259, 262, 277, 284, 317, 320, 338, 339, 42113, 50674
_KIND, _WIDTH, _HEIGHT, _TILE_WIDTH, _TILE_HEIGHT, _OFFSETS, _LENGTHS = (
    254,
    256,
    257,
    *range(322, 326),
)
_REDUCED = 1


def sizes_of(dataset: Any) -> list[Size]:
    sizes = []
    for level in range(len(dataset.overviews(1))):
        with open_tiff(Path(dataset.name), overview_level=level) as overview:
            sizes.append(overview.shape)
    return sizes


def add_empty(path: Path, sizes: Sequence[Size], side: int, planes: int) -> None:
    """To a file of one image. They have tiles of this side, in so many planes."""
    with path.open("r+b") as file:
        directories, following = Directories(file), 0
        samples = directories.read(directories.first, _SAMPLE_TAGS)
        for height, width in reversed(sizes):
            tiles = planes * -(-height // side) * -(-width // side)
            unwritten = directories.integers([0] * tiles, directories.word_type)
            tree = samples | {
                _KIND: directories.integers([_REDUCED], LONG),
                _WIDTH: directories.integers([width], LONG),
                _HEIGHT: directories.integers([height], LONG),
                _TILE_WIDTH: directories.integers([side], SHORT),
                _TILE_HEIGHT: directories.integers([side], SHORT),
                _OFFSETS: unwritten,
                _LENGTHS: unwritten,
            }
            following = directories.append(tree, following)
        directories.link(directories.first, following)


def factors(full: Size, sizes: Sequence[Size]) -> list[int]:
    """What GDAL calls these overviews, by the rule of its `GDALComputeOvFactor`."""
    height, width = full
    axis = 1 if width > 1 and width >= height // 2 else 0
    return [int(full[axis] / size[axis] + 0.5) for size in sizes]
