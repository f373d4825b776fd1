"""TIFF directories as raw entries, which is also how EXIF is stored. tifffile cannot copy them."""

import struct
from collections.abc import Container, Iterable, Iterator
from contextlib import nullcontext, suppress
from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypeAlias

import numpy as np

from fewatoms.errors import FileError

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SRATIONAL, LONG8 = 1, 2, 3, 4, 5, 7, 10, 16
EXIF, GPS = 34665, 34853
DESCRIPTION, ORIENTATION, XMP, ICC, MAKER_NOTE = 270, 274, 700, 34675, 37500
_SIZES = dict(enumerate([1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4], 1)) | {16: 8, 17: 8, 18: 8}
_INTEGERS = {SHORT: "H", LONG: "I", 13: "I", LONG8: "Q", 18: "Q"}
_DTYPES = dict(
    enumerate(["u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"], 1)
) | {16: "u8", 18: "u8"}
_POINTERS = EXIF, GPS, 40965  # the last is interoperability
# The tags of a first directory that describe the picture, and not how it is stored.
_DESCRIPTIVE = 269, 270, 271, 272, 274, 285, 305, 306, 315, 316, 318, 319, 18246, 33432
_DESCRIPTIVE_TOO = range(40091, 40096)  # Windows' title, comment, author, keywords and subject
EXIF_TAGS = frozenset([*_DESCRIPTIVE, *_DESCRIPTIVE_TOO, *_POINTERS])


class Entry(NamedTuple):
    type: int
    length: int
    data: bytes


Span = tuple[int, int]
Tree: TypeAlias = "dict[int, Entry | Tree]"


class Directories:
    """The directories of an open TIFF file or EXIF block."""

    def __init__(self, file: BinaryIO, *, lenient: bool = False) -> None:
        """If `lenient`, an entry that points out of the file is left out. Editors make many."""
        self.file, self.lenient = file, lenient
        header = self._read(0, 8)
        self.order = "<" if header[:2] == b"II" else ">"
        self.big = b"+" in header[2:4]
        self.word, self.word_type = ("Q", LONG8) if self.big else ("I", LONG)
        self.width = 8 if self.big else 4
        self._count = struct.Struct(self.order + ("Q" if self.big else "H"))
        self._entry = struct.Struct(f"{self.order}HH{self.word}{self.width}s")
        self.first = self.offset(self._read(self.width, self.width))

    @classmethod
    def new(cls, file: BinaryIO, order: str) -> Self:
        """Start a classic TIFF, with no directory yet, in an empty file."""
        file.write((b"II*\0" if order == "<" else b"MM\0*") + bytes(4))
        return cls(file)

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self.file.seek(0, 2):
            raise FileError("it is truncated: a TIFF directory runs past the end of the file")
        self.file.seek(offset)
        return self.file.read(size)

    def offset(self, field: bytes) -> int:
        return struct.unpack(self.order + self.word, field)[0]

    def _word(self, value: int) -> bytes:
        return self.integers([value], self.word_type).data

    def _entries(self, directory: int) -> Iterator[tuple[int, int, int, int, bytes]]:
        """Each entry's position, tag, type, length, and its value or the value's offset."""
        (count,) = self._count.unpack(self._read(directory, self._count.size))
        start = directory + self._count.size
        table = self._read(start, count * self._entry.size)
        for index, (tag, type, length, field) in enumerate(self._entry.iter_unpack(table)):
            yield start + index * self._entry.size, tag, type, length, field

    def tags(self, directory: int) -> list[int]:
        return [entry[1] for entry in self._entries(directory)]

    def following(self, directory: int) -> int:
        """Where the next directory is, or 0."""
        self._seek_link(directory)
        return self.offset(self.file.read(self.width).ljust(self.width, b"\0"))

    def link(self, directory: int, following: int) -> None:
        self._seek_link(directory)
        self.file.write(self._word(following))

    def _seek_link(self, directory: int) -> None:
        count = sum(1 for _ in self._entries(directory))
        self.file.seek(directory + self._count.size + count * self._entry.size)

    def integers(self, values: Iterable[int], type: int) -> Entry:
        values = list(values)
        if type == LONG and max(values) >> 32:
            raise FileError("the result would pass the 4 GiB that a classic TIFF can hold")
        data = struct.pack(f"{self.order}{len(values)}{_INTEGERS[type]}", *values)
        return Entry(type, len(values), data)

    def _values(self, directory: int) -> Iterator[tuple[int, int, int, Span]]:
        """The tag, type and length of each entry of a known type, and where its value lies."""
        for position, tag, type, length, field in self._entries(directory):
            if type in _SIZES:
                size = _SIZES[type] * length
                start = position + 4 + self.width if size <= self.width else self.offset(field)
                yield tag, type, length, (start, start + size)

    def spans(self, directory: int) -> list[Span]:
        """What a directory and its values take up. A value that is cut off counts for nothing."""
        self._seek_link(directory)
        table, size = (directory, self.file.tell() + self.width), self.file.seek(0, 2)
        return [table, *(span for *_, span in self._values(directory) if span[0] < span[1] <= size)]

    def entry(self, type: int, values: Iterable[float]) -> Entry:
        """Whole numbers or fractions."""
        values = list(values)
        if type == BYTE:
            return Entry(type, len(values), bytes(map(int, values)))
        if type not in (RATIONAL, SRATIONAL):
            return self.integers(map(int, values), type)
        fractions = (Fraction(v).limit_denominator(10**6 // int(abs(v) + 1) + 1) for v in values)
        pairs = [fraction.as_integer_ratio() for fraction in fractions]
        return Entry(type, len(values), np.array(pairs, self.order + _DTYPES[type]).tobytes())

    def linked(self, directory: int) -> dict[int, Entry]:
        """All entries, with the offsets of long values in their place: for use in the same file."""
        entries = (entry[1:] for entry in self._entries(directory))
        return {tag: Entry(type, length, field) for tag, type, length, field in entries}

    def loaded(self, linked: Entry) -> Entry:
        size, field = _SIZES.get(linked.type, 0) * linked.length, linked.data
        data = field[:size] if size <= self.width else self._read(self.offset(field), size)
        return linked._replace(data=data)

    def numbers(self, linked: Entry) -> np.ndarray:
        values = np.frombuffer(
            self.loaded(linked).data, self.order + _DTYPES.get(linked.type, "u1")
        )
        if linked.type in (RATIONAL, SRATIONAL):
            return values[::2] / np.where(values[1::2] == 0, np.inf, values[1::2])
        return values.astype(np.float64)

    def read(self, directory: int, wanted: Container[int] | None = None, depth: int = 0) -> Tree:
        """The wanted entries, with the EXIF and GPS directories that they point to."""
        tree: Tree = {}
        for tag, type, length, (start, stop) in self._values(directory):
            if tag == MAKER_NOTE or (wanted and tag not in wanted):
                continue
            if tag in tree:  # Micro-Manager writes two descriptions, and readers take the first
                continue
            with suppress(FileError) if self.lenient else nullcontext():
                data = self._read(start, stop - start)
                if tag not in _POINTERS:
                    tree[tag] = Entry(type, length, data)
                elif depth < 2 and type in _INTEGERS and length == 1 and any(data):
                    (inner,) = struct.unpack(self.order + _INTEGERS[type], data)
                    tree[tag] = self.read(inner, depth=depth + 1)
        return tree

    def put(self, data: bytes) -> int:
        """Add bytes at the end of the file, and say where."""
        end = self.file.seek(0, 2)
        self.file.write(bytes(end % 2) + data)
        return end + end % 2

    def _packed(self, tag: int, entry: Entry, place: int | None = None) -> bytes:
        field = entry.data
        if len(field) > self.width:
            if place is None:
                place = self.put(field)
            else:
                self.file.seek(place)
                self.file.write(field)
            field = self._word(place)
        return self._entry.pack(tag, entry.type, entry.length, field)

    def append(self, tree: Tree, following: int = 0) -> int:
        """Add a directory at the end of the file, and say where."""
        table = [self._count.pack(len(tree))]
        for tag, entry in sorted(tree.items()):
            if isinstance(entry, dict):
                entry = self.integers([self.append(entry)], self.word_type)
            table.append(self._packed(tag, entry))
        return self.put(b"".join(table) + self._word(following))

    def set_first(self, tree: Tree, following: int = 0) -> None:
        self.first = self.append(tree, following)
        self.file.seek(self.width)
        self.file.write(self._word(self.first))

    def overwrite(self, directory: int, changes: dict[int, Entry]) -> None:
        """Change entries that exist. A value stays where it was if it fits there."""
        for position, tag, type, length, field in self._entries(directory):
            if entry := changes.pop(tag, None):
                fits = len(entry.data) <= _SIZES.get(type, 0) * length > self.width
                packed = self._packed(tag, entry, self.offset(field) if fits else None)
                self.file.seek(position)
                self.file.write(packed)


def first_tags(path: Path) -> set[int]:
    with path.open("rb") as file:
        directories = Directories(file)
        return set(directories.tags(directories.first))


def first_value(path: Path, tag: int) -> bytes | None:
    with path.open("rb") as file:
        directories = Directories(file)
        entry = directories.read(directories.first, [tag]).get(tag)
    return entry.data if isinstance(entry, Entry) else None


def exif_block(file: BinaryIO, *, described: bool = True) -> bytes | None:
    """The descriptive tags of a TIFF-like file, as the EXIF block of any other format."""
    source = Directories(file, lenient=True)
    tree = source.read(source.first, EXIF_TAGS if described else EXIF_TAGS - {DESCRIPTION})
    Directories.new(block := BytesIO(), source.order).set_first(tree)
    return block.getvalue() if tree else None
