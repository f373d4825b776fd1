"""A bounded sample of an image's windows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fewatoms.base.arrays import to_numpy
from fewatoms.base.regions import Slices
from fewatoms.base.tile import ALIGNMENT, Tile
from fewatoms.denoising.deviations import level_in
from fewatoms.denoising.layout import Layout, floats_of, read, without_nodata
from fewatoms.image import Image

SAMPLE_PIXELS = 2**20
SAMPLE_VALUES = 2**24
WINDOW_SIDE = 128
WINDOW_DEPTH = 8
MAX_TRIES = 4096
_GLANCE = 16
"""The side of a corner, which mostly shows already that pixels differ."""
_GOLDEN = (math.sqrt(5) - 1) / 2


def read_tile(image: Image, slices: Slices, nodata: tuple[tuple[float, float], ...]) -> Tile:
    layout = Layout.of(image)
    stored, valid = read(image, slices)
    pixels = floats_of(stored, image.pattern, layout, slices)
    z, y, x = (part.start for part in layout.window(slices))
    tile = Tile.whole(np.ascontiguousarray(to_numpy(pixels)), (z, y, x))
    if image.levels is not None:
        tile = replace(tile, level=level_in(image.levels, layout, slices))
    if valid is not None:
        tile = replace(tile, valid=to_numpy(layout.to_block(valid)))
    return without_nodata(tile, nodata)


def sample(
    image: Image, channel: int, nodata: tuple[tuple[float, float], ...], depth: int
) -> list[Tile]:
    """All of a small image, else evenly spread windows. Those with no data are passed over."""
    layout = Layout.of(image)
    sizes = {axis: layout.size(axis) for axis in layout.frame_axes.replace("C", "") + "ZYX"}
    budget = min(SAMPLE_PIXELS, SAMPLE_VALUES // layout.size(layout.channel_axis))
    lengths = dict.fromkeys(sizes, 1)
    if math.prod(sizes.values()) <= budget:
        lengths |= {"Z": depth, "Y": sizes["Y"], "X": sizes["X"]}
        wanted = MAX_TRIES
    else:
        lengths |= {axis: min(WINDOW_SIDE, sizes[axis]) for axis in "YX"}
        lengths["Z"] = min(WINDOW_DEPTH, depth)
        wanted = max(budget // (lengths["Y"] * lengths["X"] * math.isqrt(lengths["Z"])), 4)
    tiles: list[Tile] = []
    for parts in _spread(sizes, lengths, wanted):
        tile = read_tile(image, layout.slices(C=slice(channel, channel + 1), **parts), nodata)
        if _varies(tile):
            tiles.append(tile)
        if len(tiles) == wanted:
            break
    return tiles


def _spread(
    sizes: dict[str, int], lengths: dict[str, int], count: int
) -> Iterator[dict[str, slice]]:
    """Windows that do not overlap: `count` that cover the image evenly, then the others."""
    grid = [size // lengths[axis] for axis, size in sizes.items()]
    *_, height, width = grid
    frames, total = math.prod(grid[:-2]), math.prod(grid)
    rows = int(np.clip(round(math.sqrt(count * height / width)), 1, min(height, count)))
    columns = min(count // rows, width)
    turn = np.arange(min(count, total))
    y = ((turn // columns % rows + 0.5) * height / rows).astype(int)
    x = ((turn % columns + 0.5) * width / columns).astype(int)
    even = ((turn * _GOLDEN % 1 * frames).astype(int) * height + y) * width + x
    others = even
    if len(set(even.tolist())) < total:
        others = np.random.default_rng(0).choice(total, min(total, MAX_TRIES), replace=False)
    for cell in dict.fromkeys([*even.tolist(), *others.tolist()]):
        parts = {}
        for axis, cells, index in zip(sizes, grid, np.unravel_index(cell, grid), strict=True):
            start = int(index) * (sizes[axis] - lengths[axis]) // max(cells - 1, 1)
            start -= start % ALIGNMENT if axis in "YX" else 0
            parts[axis] = slice(start, start + lengths[axis])
        yield parts


def _varies(tile: Tile) -> bool:
    parts = tile.pixels[:, :_GLANCE, :_GLANCE], tile.pixels
    return any((part != part[:, :1, :1]).any() for part in parts)


def slices_of(tiles: Sequence[Tile]) -> list[Tile]:
    """Single slices of the windows, no more than the sample's budget."""
    pixels = sum(math.prod(tile.pixels.shape[:3]) for tile in tiles)
    step = max(pixels // SAMPLE_PIXELS, 1)
    return [
        replace(
            Tile.whole(tile.pixels[z : z + 1], (tile.origin[0] + z, *tile.origin[1:])),
            valid=None if tile.valid is None else tile.valid[z : z + 1],
        )
        for tile in tiles
        for z in range(0, len(tile.pixels), step)
    ]


def distinct_channels(
    tiles: Sequence[Tile], channels: Sequence[int], merge_copies: bool = True
) -> dict[int, list[int]]:
    """The channels that are neither blank nor a copy of an earlier one, each with its copies."""
    found: dict[int, list[int]] = {}
    parts = [tiles[0].pixels[:, :_GLANCE, :_GLANCE], *(tile.pixels for tile in tiles)]

    def equal(a: int, b: int) -> bool:
        return all(np.array_equal(part[..., a], part[..., b]) for part in parts)

    for channel in channels:
        first = tiles[0].pixels[0, 0, 0, channel]
        if all((part[..., channel] == first).all() for part in parts):
            continue
        earlier = found if merge_copies else ()
        if (original := next((each for each in earlier if equal(each, channel)), None)) is None:
            found[channel] = []
        else:
            found[original].append(channel)
    return found
