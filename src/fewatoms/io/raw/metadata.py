"""A RAW file's EXIF, maker notes and XMP."""

import re
import struct
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from fewatoms.errors import FileError
from fewatoms.io.tiff.directory import (
    ASCII,
    EXIF,
    EXIF_TAGS,
    GPS,
    MAKER_NOTE,
    RATIONAL,
    SHORT,
    UNDEFINED,
    XMP,
    Directories,
    Entry,
    Tree,
)

_TIFF_LIKE = re.compile(rb"II\*\0|MM\0\*|IIR[OS]|MMOR")
_CR3, _CR3_HEAD = re.compile(rb".{4}ftypcrx ", re.DOTALL), 1 << 20
_CR3_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_ABOUT_STORAGE = 37121, 37122, 40962, 40963, 40965, 41730
"""EXIF's components, bits, size, interoperability and filter pattern: of the old pixels."""
_EXIF_VERSION, _EXPOSURE, _F_NUMBER, _ISO, _FOCAL_LENGTH = 36864, 33434, 33437, 34855, 37386
_ABOUT_EXPOSURE = {_EXPOSURE, _F_NUMBER, 34850, _ISO, 36867, *range(37377, 37387)}
"""Older files have these in their first directory, and not in EXIF's."""
_LENS_MAKE, _LENS_MODEL = 42035, 42036
_DEVELOPING = re.compile(r"http://ns\.adobe\.com/camera-raw-|http://darktable\.sf\.net/")
_STALE = re.compile(
    r"http://ns\.adobe\.com/(tiff/1\.0/(Orientation|Image(Width|Length))|exif/1\.0/Pixel[XY]Dimension)"
)


class Description:
    """What the file says about the shot, as TIFF tags in the byte order of `order`."""

    def __init__(self, path: Path, raw: Any, library: Any) -> None:
        self.tags: Tree = {}
        self._misplaced: Tree = {}
        self.order = "<"
        self.xmp: bytes | None = None
        self.maker_note: tuple[int, bytes] | None = None
        """Its offset, which its own offsets may count from, and its bytes."""
        with path.open("rb") as file, suppress(FileError, library.LibRawError):
            head = file.read(_CR3_HEAD)
            if _TIFF_LIKE.match(head):
                self._read(Directories(file, lenient=True))
            elif _CR3.match(head):
                self._read_cr3(head)
            else:  # the other cameras repeat the EXIF in a JPEG preview
                _, found, block = bytes(raw.extract_thumb().data).partition(b"Exif\0\0")
                if found and _TIFF_LIKE.match(block):
                    self._read(Directories(BytesIO(block), lenient=True))
        self.writer = Directories.new(BytesIO(), self.order)
        if path.suffix.lower() != ".dng":
            self._complete(raw)

    def _read(self, source: Directories) -> None:
        self.order, self.tags = source.order, source.read(source.first, EXIF_TAGS | {XMP})
        self._misplaced = source.read(source.first, _ABOUT_EXPOSURE)
        if isinstance(xmp := self.tags.pop(XMP, None), Entry):
            self.xmp = xmp.data
        if EXIF in self.tags:
            self._keep_maker_note(source, int(source.numbers(source.linked(source.first)[EXIF])[0]))

    def _keep_maker_note(self, source: Directories, directory: int) -> None:
        if (note := source.linked(directory).get(MAKER_NOTE)) and note.length > source.width:
            self.maker_note = source.offset(note.data), source.loaded(note).data

    def _read_cr3(self, head: bytes) -> None:
        """Canon keeps each directory as a TIFF file in a box of its own."""

        def box(name: bytes) -> bytes | None:
            if (start := head.find(name)) < 4:
                return None
            return head[start + len(name) : start - 4 + int.from_bytes(head[start - 4 : start])]

        if first := box(b"CMT1"):
            self._read(Directories(BytesIO(first)))
        for tag, name in (EXIF, b"CMT2"), (GPS, b"CMT4"):
            if (data := box(name)) and (source := Directories(BytesIO(data))).order == self.order:
                self.tags[tag] = source.read(source.first, depth=1)
        self.xmp = box(b"uuid" + _CR3_XMP)

    def _complete(self, raw: Any) -> None:
        """With what LibRaw found elsewhere, such as the lens in the maker notes."""
        shot, lens, entry = raw.other, raw.lens, self.writer.entry
        numbers = {_EXPOSURE: shot.shutter_speed, _F_NUMBER: shot.aperture}
        numbers[_FOCAL_LENGTH] = shot.focal_length
        found: Tree = {tag: entry(RATIONAL, [n]) for tag, n in numbers.items() if 0 < n < 1e6}
        found |= {_ISO: entry(SHORT, [int(shot.iso_speed)])} if 1 <= shot.iso_speed < 2**16 else {}
        names = {_LENS_MAKE: lens.make, _LENS_MODEL: lens.model}
        found |= {tag: text(name) for tag, name in names.items() if name}
        exif = self.tags.get(EXIF)
        exif = found | self._misplaced | (exif if isinstance(exif, dict) else {})
        if exif:
            kept = {tag: value for tag, value in exif.items() if tag not in _ABOUT_STORAGE}
            self.tags[EXIF] = {_EXIF_VERSION: Entry(UNDEFINED, 4, b"0230"), **kept}

    def private_data(self) -> bytes | None:
        """The maker notes, as Adobe's converter keeps them in a DNG."""
        if self.maker_note is None:
            return None
        offset, data = self.maker_note
        order = b"II" if self.order == "<" else b"MM"
        head = b"Adobe\0MakN" + struct.pack(">I2sI", len(data) + 6, order, offset)
        return head + data + bytes(len(data) % 2)


def text(value: str) -> Entry:
    data = value.encode() + b"\0"
    return Entry(ASCII, len(data), data)


def for_developed(xmp: bytes) -> bytes | None:
    """Without the orientation and an editor's settings, which would be applied a second time."""
    try:
        document = minidom.parseString(xmp.rstrip(b"\0"))
    except (ExpatError, ValueError, LookupError):
        return None
    changed = False
    for element in document.getElementsByTagName("*"):
        for node in [element, *element.attributes.values()]:
            name = f"{node.namespaceURI}{node.localName}"
            if _DEVELOPING.match(name) or _STALE.fullmatch(name):
                changed = True
                if isinstance(node, minidom.Attr):
                    element.removeAttributeNode(node)
                elif element.parentNode:
                    element.parentNode.removeChild(element)
    return "".join(node.toxml() for node in document.childNodes).encode() if changed else xmp
