"""Copying a TIFF with other pixels.

Every byte that is not pixel data keeps its offset. So EXIF, maker notes, pyramids and each
microscope's private blocks stay valid without being understood.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from fewatoms.image import Pixels
from fewatoms.io.lazy import copy_range
from fewatoms.io.strips import strips
from fewatoms.io.tiff.directory import Directories, Entry
from fewatoms.io.tiff.pages import Pages

_OFFSET_TAGS, _LENGTH_TAGS = (273, 324), (279, 325)

Spans = Iterable[tuple[int, int]]


class Replacement(NamedTuple):
    pages: Pages
    axes: str
    pixels: Pixels
    quality: int | None = None


class FreeSpace:
    """Hands out the room that the old strips and tiles leave, and then the end of the file."""

    def __init__(self, holes: list[tuple[int, int]], size: int) -> None:
        self.holes = deque(holes)
        self.end = self.holes.pop()[0] if holes and holes[-1][1] == size else size

    def take(self, length: int) -> int:
        if self.holes and self.holes[0][1] - self.holes[0][0] < length:
            self.holes.popleft()
        if self.holes and self.holes[0][1] - self.holes[0][0] >= length:
            start, stop = self.holes[0]
            self.holes[0] = start + length, stop
            return start
        self.end += length
        return self.end - length


def can_patch(path: Path, series: Sequence[Pages]) -> bool:
    """Not if pixels overlap a directory, as under a wrong byte count, or have no tag to move."""
    with path.open("rb") as file:
        directories = Directories(file)
        places = {directories.first}
        for pages in series:
            places |= {frame.offset for frame in pages.frames if frame.offset}
            for frame in () if pages.offsets else pages.frames:
                tags = directories.tags(frame.offset)
                if any(sum(map(tags.count, kind)) != 1 for kind in (_OFFSET_TAGS, _LENGTH_TAGS)):
                    return False
        return are_apart(directories, places, (span for each in series for span in each.extents()))


def are_apart(directories: Directories, places: Iterable[int], pixels: Spans) -> bool:
    """Whether these directories and their values lie outside the pixels."""
    structure = _merged([(0, 8), *(s for place in places for s in directories.spans(place))])
    return all(a[1] <= b[0] for a, b in pairwise(sorted(structure + _merged(pixels))))


def copy_around(source: Path, new: BinaryIO, left_out: Spans, free: Spans) -> FreeSpace:
    """Copy all of a file but some spans. New data may go into those of them that are `free`."""
    size, position = source.stat().st_size, 0
    with source.open("rb") as old:
        for start, stop in [*_merged(left_out), (size, size)]:
            new.seek(position)
            copy_range(old, new, position, start)
            position = stop
    return FreeSpace(_merged(free), size)


def patch(
    source: Path, target: Path, replacements: Sequence[Replacement], first: dict[int, Entry]
) -> None:
    """`first` holds new values for tags of the first directory."""
    coded = [
        span for each in replacements if not each.pages.offsets for span in each.pages.extents()
    ]
    replaced = [span for each in replacements for span in each.pages.extents()]
    with target.open("w+b") as new:
        space = copy_around(source, new, replaced, coded)
        places = [_write_pixels(new, each, space) for each in replacements]
        directories = Directories(new)
        for each, by_page in zip(replacements, places, strict=True):
            for number, segments in by_page.items():
                offsets, lengths = zip(*(segments[i] for i in range(len(segments))), strict=True)
                changes = {
                    tag: directories.integers(values, directories.word_type)
                    for tags, values in [(_OFFSET_TAGS, offsets), (_LENGTH_TAGS, lengths)]
                    for tag in tags
                }
                directories.overwrite(each.pages.frames[number].offset, changes)
        directories.overwrite(directories.first, first)


def _write_pixels(
    file: BinaryIO, replacement: Replacement, space: FreeSpace
) -> dict[int, dict[int, tuple[int, int]]]:
    """Returns the offset and length of each strip or tile that moved, page by page."""
    pages, axes, pixels, quality = replacement
    places: dict[int, dict[int, tuple[int, int]]] = {}
    for window in strips(pages.shape, axes, pages.chunks):
        for number, part, values in pages.split(window, np.asarray(pixels[window])):
            if pages.offsets:
                pages.block(number).store(file, part, values)
                continue
            for index, _, in_part in pages.segments(part):
                data = pages.encode(values[in_part], quality)
                offset = file.seek(space.take(len(data)))
                places.setdefault(number, {})[index] = offset, file.write(data)
    return places


def _merged(spans: Spans) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, before = merged.pop()
            stop = max(stop, before)
        merged.append((start, stop))
    return merged
