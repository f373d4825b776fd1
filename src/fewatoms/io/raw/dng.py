"""Writing DNG: a new file for another camera format, or a DNG again with other counts."""

import struct
from collections.abc import Callable, Iterator
from enum import IntEnum
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from PIL import Image as Pillow

from fewatoms.errors import FileError
from fewatoms.io.tiff.directory import BYTE, LONG, RATIONAL, SHORT, SRATIONAL, Directories, Tree
from fewatoms.io.tiff.patching import are_apart, copy_around


class Tag(IntEnum):
    KIND = 254
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    MAKE = 271
    MODEL = 272
    STRIP_OFFSETS = 273
    SAMPLES = 277
    ROWS_PER_STRIP = 278
    STRIP_LENGTHS = 279
    PLANAR = 284
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_LENGTHS = 325
    SUB_DIRECTORIES = 330
    SAMPLE_FORMAT = 339
    SUBSAMPLING = 530
    PATTERN_SIZE = 33421
    PATTERN = 33422
    VERSION = 50706
    BACKWARD_VERSION = 50707
    CAMERA = 50708
    LINEARISATION = 50712
    BLACK_SIZE = 50713
    BLACK = 50714
    BLACK_ACROSS = 50715
    BLACK_DOWN = 50716
    WHITE = 50717
    CROP_ORIGIN = 50719
    CROP_SIZE = 50720
    COLOUR_MATRIX = 50721
    NEUTRAL = 50728
    PRIVATE_DATA = 50740
    ILLUMINANT = 50778
    NOISE_REDUCED = 50935
    PREVIEW_SPACE = 50970
    OPCODES_ON_STORED = 51008
    OPCODES_ON_LINEAR = 51009
    NOISE_PROFILE = 51041
    CREDENTIALS = 52545


MOSAIC, LINEAR = 32803, 34892
_JPEG, _LOSSY_JPEG, _YCBCR, _FLOAT, _SRGB = 7, 34892, 6, 3, 2
_TILE_SIDES = *range(384, 0, -48), 16
"""Multiples of 16, as TIFF asks."""
_STORAGE = {
    *(
        254,
        256,
        257,
        258,
        259,
        262,
        266,
        273,
        277,
        278,
        279,
        280,
        281,
        284,
        317,
        322,
        323,
        324,
        325,
    ),
    *(339, 347, 513, 514, 529, 530, 531, 532, 50974, 50975, 52547, 52553, 52554, 52555),
}
_ABOUT_OLD_PIXELS = {
    *(50781, 50972, 51111, 52550),  # the data's ID, its digests and its statistics
    *range(50966, 50972),  # how the preview was made
    Tag.NOISE_PROFILE,
    Tag.CREDENTIALS,
}
_READ = set(Tag) - {Tag.PRIVATE_DATA}
_PREVIEWS = 1, 0x10001, 16
"""The kinds of directory that show the old pixels. The last is Adobe's enhanced image."""
_FIX_CONSTANT, _OPCODES_ON_VALUES = 4, (7, 8, 10, 11)
_PREVIEW_SIDE, _PREVIEW_QUALITY = 2048, 85

Put = Callable[[bytes], int]
"""Writes bytes to the file, and says where."""


def _tiles(counts: np.ndarray, side: int, components: int) -> Iterator[bytes]:
    for top, left in product(*(range(0, size, side) for size in counts.shape[:2])):
        tile = counts[top : top + side, left : left + side]
        missing = [(0, side - size) for size in tile.shape[:2]] + [(0, 0)] * (tile.ndim - 2)
        tile = np.pad(tile, missing).reshape(side, -1, components)
        spaces: dict[str, Any] = dict.fromkeys(("colorspace", "outcolorspace"), "UNKNOWN")
        yield bytes(
            imagecodecs.jpeg8_encode(tile, lossless=True, predictor=1, bitspersample=16, **spaces)
        )


def _layout(file: Directories, kind: int, shape: tuple[int, ...], bits: int, space: int) -> Tree:
    samples = shape[2] if len(shape) == 3 else 1
    longs = {Tag.KIND: kind, Tag.HEIGHT: shape[0], Tag.WIDTH: shape[1]}
    shorts = {Tag.COMPRESSION: _JPEG, Tag.PHOTOMETRIC: space, Tag.SAMPLES: samples, Tag.PLANAR: 1}
    return {
        **{tag: file.entry(LONG, [value]) for tag, value in longs.items()},
        **{tag: file.entry(SHORT, [value]) for tag, value in shorts.items()},
        Tag.BITS: file.entry(SHORT, [bits] * samples),
    }


def _counts_directory(file: Directories, put: Put, counts: np.ndarray, period: int) -> Tree:
    """Tiles of lossless JPEG. Every reader knows its first predictor, the sample to the left, so a
    mosaic's columns are dealt into components in which that has the same colour, or nearly."""
    width = counts.shape[1]
    across = 1 if period == 1 else 3 if period == 6 and width > 144 else 2
    components = counts.shape[2] if counts.ndim == 3 else across
    # LibRaw misreads a picture that is narrower than a tile, or as many tiles wide as components.
    side = next(side for side in _TILE_SIDES if side <= width != side * components)
    places = [(put(tile), len(tile)) for tile in _tiles(counts, side, components)]
    offsets, lengths = zip(*places, strict=True)
    return _layout(file, 0, counts.shape, 16, MOSAIC if period > 1 else LINEAR) | {
        Tag.TILE_WIDTH: file.entry(LONG, [side]),
        Tag.TILE_HEIGHT: file.entry(LONG, [side]),
        Tag.TILE_OFFSETS: file.entry(LONG, offsets),
        Tag.TILE_LENGTHS: file.entry(LONG, lengths),
    }


def _preview_directory(file: Directories, put: Put, picture: np.ndarray) -> Tree:
    preview, coded = (
        Pillow.fromarray(picture.squeeze(2) if picture.shape[2] == 1 else picture),
        BytesIO(),
    )
    preview.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    preview.convert("RGB").save(coded, "JPEG", quality=_PREVIEW_QUALITY, subsampling="4:2:0")
    return _layout(file, 1, (preview.height, preview.width, 3), 8, _YCBCR) | {
        Tag.SUBSAMPLING: file.entry(SHORT, [2, 2]),
        Tag.ROWS_PER_STRIP: file.entry(LONG, [preview.height]),
        Tag.STRIP_OFFSETS: file.entry(LONG, [put(coded.getvalue())]),
        Tag.STRIP_LENGTHS: file.entry(LONG, [coded.tell()]),
        Tag.PREVIEW_SPACE: file.entry(LONG, [_SRGB]),
    }


def levels(file: Directories, blacks: np.ndarray, white: int) -> Tree:
    """`blacks` is for each site of one period, or for each sample of a pixel."""
    blacks = blacks[:1, :1] if (blacks == blacks[0, 0]).all() else blacks
    samples = blacks.shape[2] if blacks.ndim == 3 else 1
    return {
        Tag.BLACK_SIZE: file.entry(SHORT, blacks.shape[:2]),
        Tag.BLACK: file.entry(LONG, blacks.ravel().tolist()),
        Tag.WHITE: file.entry(LONG, [white] * samples),
    }


class Contents(NamedTuple):
    counts: np.ndarray
    period: int
    """Of the colour filter, or 1."""
    preview: np.ndarray
    """8-bit sRGB, turned as the counts are."""


def write_new(target: Path, contents: Contents, order: str, first: Tree, of_counts: Tree) -> None:
    """`first` describes the shot and `of_counts` the counts, both in this byte order."""
    with target.open("w+b") as file:
        new = Directories.new(file, order)
        versions = {Tag.VERSION: [1, 4, 0, 0], Tag.BACKWARD_VERSION: [1, 1, 0, 0]}
        first = first | {tag: new.entry(BYTE, value) for tag, value in versions.items()}
        first |= _preview_directory(new, new.put, contents.preview)
        of_counts = of_counts | _counts_directory(new, new.put, *contents[:2])
        new.set_first(first | {Tag.SUB_DIRECTORIES: new.entry(LONG, [new.append(of_counts)])})


class Source:
    """A DNG's directories. Every byte that is not pixel data keeps its offset when it is written
    again, so maker notes, profiles and masks stay valid without being understood."""

    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        """`shape` is that of the counts, margins included."""
        self.path = path
        with path.open("rb") as file:
            old = Directories(file)
            self.first, self.following = old.first, old.following(old.first)
            inner = old.linked(old.first).get(Tag.SUB_DIRECTORIES)
            places = [old.first, *map(int, old.numbers(inner) if inner else ())]
            self.trees = {place: old.linked(place) for place in places}
            self._numbers = {
                place: {tag: old.numbers(tree[tag]) for tag in _READ if tag in tree}
                for place, tree in self.trees.items()
            }
            is_sound = are_apart(old, places, (s for place in places for s in self._extents(place)))
        whole = [p for p in places if self._value(p, Tag.KIND) == 0 and is_sound]
        self.place = next((p for p in whole if self._shape(p) == shape), None)
        """Of the counts' directory. None if the file cannot be written again around them."""
        self.other_frames = len(whole) - 1

    def _value(self, place: int | None, tag: Tag, default: float = 0) -> float:
        return float(next(iter(self._numbers.get(place or 0, {}).get(tag, ())), default))

    def _shape(self, place: int) -> tuple[float, float]:
        return self._value(place, Tag.HEIGHT), self._value(place, Tag.WIDTH)

    def numbers(self, tag: Tag) -> np.ndarray:
        """Of the counts' directory, or else of the first."""
        found = self._numbers[self.first] | self._numbers.get(self.place or 0, {})
        return found.get(tag, np.empty(0))

    @property
    def is_float(self) -> bool:
        return self._value(self.place, Tag.SAMPLE_FORMAT) == _FLOAT

    @property
    def _is_lossy(self) -> bool:
        return self._value(self.place, Tag.COMPRESSION) == _LOSSY_JPEG

    def _opcodes(self) -> Iterator[tuple[int, bytes]]:
        """Those that act on the stored values, with their parameters."""
        data, start = self.numbers(Tag.OPCODES_ON_STORED).astype(np.uint8).tobytes(), 4
        while start + 16 <= len(data):
            number, _, _, length = struct.unpack_from(">4I", data, start)
            yield number, data[start + 16 : start + 16 + length]
            start += 16 + length

    @property
    def bad_value(self) -> int | None:
        """What marks the sites that a reader is to fill in."""
        marks = (
            int.from_bytes(data[:4]) for kind, data in self._opcodes() if kind == _FIX_CONSTANT
        )
        return next(marks, None)

    @property
    def can_scale(self) -> bool:
        """Whether the opcodes stay true if the counts are multiplied."""
        return not (self.bad_value or any(n in _OPCODES_ON_VALUES for n, _ in self._opcodes()))

    def check(self) -> None:
        if not self.can_scale and len(self.numbers(Tag.LINEARISATION)):
            raise FileError("its opcodes act on values that are not linear: write .tif")

    def _levels(self, new: Directories, factor: int, read: tuple[np.ndarray, int]) -> Tree:
        if self.is_float or self._is_lossy:  # LibRaw has brought these to a scale of its own
            return levels(new, read[0] * factor, read[1] * factor)
        samples = int(self._value(self.place, Tag.SAMPLES, 1))
        whites = self.numbers(Tag.WHITE).tolist() or [read[1]] * samples
        tree: Tree = {Tag.WHITE: new.entry(LONG, [int(white * factor) for white in whites])}
        for tag in Tag.BLACK, Tag.BLACK_ACROSS, Tag.BLACK_DOWN:
            if len(values := self.numbers(tag) * factor):
                kind = LONG if (values % 1 == 0).all() else RATIONAL
                tree[tag] = new.entry(kind if tag == Tag.BLACK else SRATIONAL, values.tolist())
        return tree

    def _extents(self, place: int) -> Iterator[tuple[int, int]]:
        found = self._numbers[place]
        for starts, lengths in (
            (Tag.STRIP_OFFSETS, Tag.STRIP_LENGTHS),
            (Tag.TILE_OFFSETS, Tag.TILE_LENGTHS),
        ):
            pairs = zip(found.get(starts, ()), found.get(lengths, ()), strict=False)
            yield from ((int(start), int(start + length)) for start, length in pairs)

    def write(
        self, target: Path, contents: Contents, factor: int, read: tuple[np.ndarray, int]
    ) -> None:
        """`read` holds the black levels and the white level as LibRaw found them."""
        assert self.place is not None
        previews = [place for place in self.trees if self._value(place, Tag.KIND) in _PREVIEWS]
        replaced = [span for place in (self.place, *previews) for span in self._extents(place)]
        with target.open("w+b") as file:
            space = copy_around(self.path, file, replaced, replaced)
            new = Directories(file)

            def put(data: bytes) -> int:
                return _written(file, space.take(len(data)), data)

            stale = _STORAGE | {Tag.LINEARISATION}
            if self.is_float or self._is_lossy:
                stale |= {Tag.BLACK_ACROSS, Tag.BLACK_DOWN}
            if self._is_lossy:
                stale |= {Tag.OPCODES_ON_LINEAR}  # its curve, which LibRaw has applied
            counts = _counts_directory(new, put, *contents[:2])
            preview = _preview_directory(new, put, contents.preview)
            counts |= self._levels(new, factor, read) | {
                Tag.NOISE_REDUCED: new.entry(RATIONAL, [1])
            }
            counts = self._kept(self.place, stale) | counts
            others = [p for p in self.trees if p not in (self.first, self.place, *previews)]
            if self.place == self.first:
                first, inner = counts, [new.append(preview)]
            elif self.first in previews:
                first, inner = self._kept(self.first, _STORAGE) | preview, [new.append(counts)]
            else:
                first, inner = (
                    self._kept(self.first, set()),
                    [new.append(counts), new.append(preview)],
                )
            new.set_first(
                first | {Tag.SUB_DIRECTORIES: new.entry(LONG, inner + others)}, self.following
            )

    def _kept(self, place: int, stale: set[int]) -> Tree:
        dropped = stale | _ABOUT_OLD_PIXELS
        return {tag: entry for tag, entry in self.trees[place].items() if tag not in dropped}


def _written(file: BinaryIO, offset: int, data: bytes) -> int:
    file.seek(offset)
    file.write(data)
    return offset
