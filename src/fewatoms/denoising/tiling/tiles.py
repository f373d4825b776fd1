"""Cutting an image into tiles, and its result as an array that is computed as it is read."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.devices import Device
from fewatoms.base.parallel import map_threads, thread_count
from fewatoms.base.regions import Slices, bounded, extent, overlap, relative, size_of
from fewatoms.base.tile import ALIGNMENT
from fewatoms.denoising.layout import Layout, read
from fewatoms.denoising.series.tiles import SeriesPipeline
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.image import Image

Scheduler = Callable[[Callable[[Any], Any], Iterable[Any]], Generator[Any, None, None]]
"""Maps a function over items, lazily and in order."""

Watcher = Callable[[Slices, Array, Array], None]
"""Is shown each finished tile: its place, and its stored values before and after."""

_PASS_THROUGH_SIDE = 1024
_MAX_TILE_VOXELS = 2**21
_MAX_STACKED_PIXELS = 2**15
_MAX_TILE_VALUES = 2**23
_MAX_DEVICE_PIXELS = 2**22
_DEVICE_BYTES_PER_PIXEL, _DEVICE_BYTES_PER_VALUE = 1024, 256


def local_threads(threads: int | None, device: Device | None = None) -> Scheduler:
    """A device takes one tile at a time, so two workers keep it busy while files are handled."""
    return partial(map_threads, threads=min(thread_count(threads), 2) if device else threads)


def _device_pixels(device: Device, channels: int) -> int:
    """A tile for half the free memory: a power of 4, so that small changes in that move no cut."""
    each = _DEVICE_BYTES_PER_PIXEL + _DEVICE_BYTES_PER_VALUE * channels
    room = max(device.free_bytes() // (2 * each), 2**12)
    return min(4 ** int(math.log(room, 4)), _MAX_DEVICE_PIXELS)


def cuts(pipeline: Pipeline, side: int | None = None) -> list[list[slice]]:
    """The tiles' extents along each axis.

    They follow from the image and the device, so the result is the same on any number of workers.
    """
    layout, halo = pipeline.layout, pipeline.halo
    if isinstance(pipeline, SeriesPipeline):
        return _evenly(layout, pipeline.tile_counts(side))
    sides = [branch.method.tile_side for branch in pipeline.branches]
    largest = (side or min(sides, default=_PASS_THROUGH_SIDE)) ** 2 * (8 if halo.depth else 1)
    if side is None and pipeline.device:
        largest = _device_pixels(pipeline.device, layout.size(layout.channel_axis))
    elif side is None:
        largest = min(
            largest, _MAX_TILE_VOXELS, _MAX_TILE_VALUES // layout.size(layout.channel_axis)
        )
    reach = {"Y": halo.plane + 1, "X": halo.plane + 1} | ({"Z": halo.depth} if halo.depth else {})
    counts = dict.fromkeys(reach, 1)
    volume = math.prod(map(layout.size, reach))
    frames = math.prod(layout.shape) // (volume * layout.size(layout.channel_axis))
    # Halos make small tiles wasteful, but even a small image should keep the cores busy.
    pixels = volume * frames
    wanted = 1 if side or pipeline.device or pixels < 2**15 else min(max(pixels >> 18, 2), 16)
    is_plane = pixels == layout.size("Y") * layout.size("X")
    if is_plane and all(branch.method.shares_tiles for branch in pipeline.branches):
        wanted = max(wanted // 4, 1)

    def too_few(count: int) -> bool:
        uneven = 1 < count * frames < 16 and count * frames % 2 == 1
        return volume > count * largest or count * frames < wanted or (uneven and wanted > 1)

    while too_few(math.prod(counts.values())):
        counts[max(reach, key=lambda axis: layout.size(axis) / (counts[axis] * reach[axis]))] += 1
    # Tiny slices share a tile's fixed costs.
    if not halo.depth and pipeline.stacks_slices:
        together = max(min(_MAX_STACKED_PIXELS, largest, pixels // wanted) // volume, 1)
        counts["Z"] = -(-layout.size("Z") // together)
    return _evenly(layout, counts)


def _evenly(layout: Layout, counts: dict[str, int]) -> list[list[slice]]:
    def cut(axis: str, size: int) -> list[slice]:
        count = counts.get(axis, 1 if axis == layout.channel_axis else size)
        step = ALIGNMENT if axis in "YX" else 1
        edges = {min(round(size * i / (count * step)) * step, size) for i in range(count)}
        return [slice(*pair) for pair in pairwise(sorted(edges | {size}))]

    return [cut(axis, size) for axis, size in zip(layout.axes, layout.shape, strict=True)]


def _run(pipeline: Pipeline, task: tuple[Slices, Array, Array | None]) -> Array:
    return pipeline(*task)


@dataclass
class _Finished:
    place: Slices
    pixels: Array
    unread: int


class Denoised:
    """`Pixels` whose parts can each be read once.

    Workers run a few tiles ahead of the reader, and a tile is dropped when all of it has been
    read. So reading in order overlaps with computing and holds about one row of tiles.
    """

    def __init__(
        self,
        image: Image,
        pipeline: Pipeline,
        scheduler: Scheduler,
        region: Slices | None = None,
        tile_side: int | None = None,
    ) -> None:
        self._image, self._pipeline = image, pipeline
        self.watchers: list[Watcher] = []
        self._region = region or pipeline.layout.slices()
        self.shape = extent(self._region)
        self.dtype = image.pixels.dtype
        touched = [
            [part for part in parts if overlap((part,), (wanted,))]
            for parts, wanted in zip(cuts(pipeline, tile_side), self._region, strict=True)
        ]
        self._finished: list[_Finished] = []
        self._stream = self._compute(product(*touched), scheduler)

    def _compute(
        self, places: Iterable[Slices], scheduler: Scheduler
    ) -> Generator[_Finished, None, None]:
        started: list[tuple[Slices, Array]] = []

        def task(place: Slices) -> tuple[Slices, Array, Array | None]:
            outer = self._pipeline.with_halo(place)
            stored, valid = read(self._image, outer)
            started.append((place, stored[relative(place, outer)]))
            return place, stored, valid

        for after in scheduler(partial(_run, self._pipeline), map(task, places)):
            place, before = started.pop(0)
            wanted = overlap(place, self._region)
            assert wanted is not None
            inside, place = relative(wanted, place), relative(wanted, self._region)
            for watch in self.watchers:
                watch(place, before[inside], after[inside])
            yield _Finished(place, after[inside], size_of(place))

    def __getitem__(self, window: Slices) -> Array:
        window = bounded(window, self.shape)
        waiting, self._finished = self._finished, []
        result, missing = None, size_of(window)
        while missing:
            tile = waiting.pop(0) if waiting else next(self._stream)
            if shared := overlap(tile.place, window):
                if result is None:
                    xp = namespace(tile.pixels)
                    result = xp.empty(extent(window), dtype=self.dtype, device=tile.pixels.device)
                result[relative(shared, window)] = tile.pixels[relative(shared, tile.place)]
                tile.unread -= size_of(shared)
                missing -= size_of(shared)
            if tile.unread > 0:
                self._finished.append(tile)
        self._finished += waiting
        return result

    def show_rest(self) -> None:
        """Show the watchers the tiles that nobody read, as when a file is copied."""
        if self.watchers:
            deque(self._stream, maxlen=0)

    def close(self) -> None:
        """Stop the workers."""
        self._stream.close()
