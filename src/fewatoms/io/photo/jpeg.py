"""JPEG and MPO. The pictures are coded again; every other segment, and any trailer, is copied."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import jpeg8_decode
from PIL import Image as Pillow
from PIL.JpegImagePlugin import JpegImageFile

from fewatoms.errors import FileError
from fewatoms.image import Image, JpegCoding
from fewatoms.io import convertible
from fewatoms.io.convertible import QUALITY, Encoded, Metadata, picture, picture_array
from fewatoms.io.limits import check_length, check_size, check_total
from fewatoms.io.photo.chroma import for_subsampling
from fewatoms.io.photo.jpeg_check import check_jpeg
from fewatoms.io.photo.quality import LOWEST, following
from fewatoms.io.tiff.directory import Directories, Entry

_START, _END, _SCAN, _COMMENT, _APP2, _APP11 = b"\xff\xd8", 0xD9, 0xDA, 0xFE, 0xE2, 0xEB
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_DCT, _LOSSLESS = (0xC0, 0xC1, 0xC2), (0xC3, 0xC7, 0xCB, 0xCF)
_SPACES = {1: "GRAYSCALE", 3: "RGB", 4: "CMYK"}
_SUBSAMPLING = {(1, 2): "4:2:2", (2, 2): "4:2:0"}
_MPF, _MP_ENTRIES, _MP_ENTRY = b"MPF\0", 0xB002, "IIIHH"
_MP_UNDEFINED, _MP_VIEW = 0, 2  # a view is a panorama, stereo or multi-angle frame
_GAIN_MAP = re.compile(rb"hdrgm|gainmap|iso:ts:21496", re.IGNORECASE)


class _Stream:
    """One JPEG picture, from its start marker to its end marker."""

    def __init__(self, data: bytes, start: int = 0) -> None:
        self.extras: list[tuple[int, bytes]] = []
        """Application and comment segments."""
        self.coded: list[bytes] = []
        self.index_base, self.index = None, b""
        """What the offsets of an MPO count from, and the directory that starts there."""
        self.frame: tuple[int, ...] = ()
        position, marker = start + 2, 0
        while marker != _END:
            found = _MARKER.search(data, position)
            if not found:
                raise FileError("it is truncated: the JPEG data has no end marker")
            if marker == _SCAN:
                self.coded.append(data[position : found.start()])
            marker, body_start = found[0][1], found.end() + 2
            length = 0 if marker == _END else int.from_bytes(data[found.end() : body_start])
            position = found.end() + length
            body = data[body_start:position]
            if marker >> 4 == 0xE or marker == _COMMENT:
                self.extras.append((marker, body))
                if marker == _APP2 and body.startswith(_MPF):
                    self.index_base, self.index = body_start + len(_MPF), body[len(_MPF) :]
            else:
                self.coded.append(data[found.start() : position])
            if marker in _FRAME_MARKERS:
                self.process, self.frame = marker, struct.unpack_from(">BHHB", body)
                self.size_at = body_start + 1
        if not self.frame:
            raise FileError("it is damaged: the JPEG data has no frame header")
        self.start, self.end = start, position


class _Picture(_Stream):
    def __init__(self, data: bytes, start: int) -> None:
        super().__init__(data, start)
        bits, height, width, components = self.frame
        if bits != 8 or self.process in _LOSSLESS:
            raise FileError(f"only 8-bit lossy JPEG is read, and this is another kind ({bits}-bit)")
        check_size((height, width, components), np.uint8)
        if self.process in _HUFFMAN_DCT:  # at least one bit a block
            check_length(height * width // 512, sum(map(len, self.coded)))
        check_jpeg(b"".join([_START, *self.coded]))  # a quirk in the rest would end the check
        pixels = jpeg8_decode(data[start : self.end], outcolorspace=_SPACES.get(components))
        # Pillow only reads the header. It is told of one pixel, since it refuses a 200 MP photo.
        tiny = data[start : self.size_at] + b"\0\1\0\1" + data[self.size_at + 4 : self.end]
        with JpegImageFile(BytesIO(tiny)) as file:
            self.info, self.layers = file.info, file.layer
            self.tables = np.array([file.quantization[layer[3]] for layer in self.layers])
        (_, across, down, _), chroma = self.layers[0], self.layers[min(1, components - 1)]
        self.chroma_step = max(down // chroma[2], 1), max(across // chroma[1], 1)
        self.transform = self.info.get("adobe_transform")
        named_rgb = bytes(layer[0] for layer in self.layers) == b"RGB"
        stored_rgb = named_rgb if self.transform is None else self.transform == 0
        self.is_rgb = components == 3 and stored_rgb and "jfif" not in self.info
        if components == 4:
            self.image = Image(~pixels, "YXB")  # Adobe stores inks inverted
        else:
            coding = JpegCoding(self.tables.reshape(-1, 8, 8), self.chroma_step)
            self.image = picture(pixels, jpeg=None if self.is_rgb else coding)

    def encode(self, pixels: np.ndarray, quality: int | None) -> bytes:
        if self.transform == 2 and pixels.shape[2:] == (4,):
            # YCCK, which Pillow does not write. It stores what it takes for CMYK inverted.
            luma_chroma = np.asarray(Pillow.fromarray(pixels[..., :3]).convert("YCbCr"))
            pixels = np.dstack([~luma_chroma, pixels[..., 3]])
        has_chroma = len(self.layers) == 3 and not self.is_rgb
        step = self.chroma_step if has_chroma else (1, 1)

        convert = partial(for_subsampling, step=step) if step in _SUBSAMPLING else _for_pillow
        converted: dict[int, Pillow.Image] = {}  # by height: the whole, and a sample of its rows

        def save(values: np.ndarray, level: int) -> bytes:
            if len(values) not in converted:
                converted[len(values)] = convert(values)
            tables = _standard_tables(level)[[0, 1, 1] if has_chroma else [0] * len(self.layers)]
            coded = partial(
                _saved,
                converted[len(values)],
                qtables=(tables if quality else np.clip(self.tables, 1, tables)).tolist(),
                subsampling=_SUBSAMPLING.get(step, "4:4:4"),
                keep_rgb=self.is_rgb,
            )
            # Pillow fails to optimise a file of more than two bytes a pixel.
            if len(plain := coded()) >= 1.8 * prod(values.shape[:2]):
                return plain
            return coded(optimize=True, progressive="progressive" in self.info)

        level = quality or following(sum(map(len, self.coded)), pixels, save)
        if not quality and self.tables[0].mean() > _standard_tables(LOWEST)[0].mean():
            level = max(level, QUALITY)  # near its old size, its blocks would come back
        data = save(pixels, level)
        extras = (
            bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
            for marker, body in self.extras
            if not _is_credential(marker, body)
        )
        return b"".join([_START, *extras, *_Stream(data).coded])


class Jpeg(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        self.data = self.path.read_bytes()
        self.pictures = [_Picture(self.data, 0)]
        self.index = _Index.of(self.data, self.pictures[0])
        for start, kind in self.index.others() if self.index else ():
            if start >= self.pictures[-1].end and self._is_view(start, kind):
                self.pictures.append(_Picture(self.data, start))
                check_total(sum(prod(p.image.pixels.shape) for p in self.pictures), np.uint8)
        self.images = [each.image for each in self.pictures]
        if any(_is_credential(*extra) for extra in self.pictures[0].extras):
            self.notes = [convertible.CREDENTIALS_NOTE]

    def _is_view(self, start: int, kind: int) -> bool:
        """The other pictures are previews, depth maps and gain maps, which stay as they are."""
        if kind != _MP_UNDEFINED or not self.data.startswith(_START, start):
            return kind == _MP_VIEW
        other = _Stream(self.data, start)
        is_gain_map = any(_GAIN_MAP.search(body) for _, body in other.extras)
        return other.frame == self.pictures[0].frame and not is_gain_map

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes:
        data, position, growth = bytearray(), 0, {}
        for old, array in zip(self.pictures, arrays, strict=True):
            new = old.encode(array, self.quality)
            data += self.data[position : old.start] + new
            position, growth[old.start] = old.end, len(new) - (old.end - old.start)
        data += self.data[position:]
        if self.index:
            self.index.update(data, growth)
        return bytes(data)

    def metadata(self) -> Metadata:
        first = self.pictures[0]
        others = [name for name, key in _NOT_CONVERTIBLE.items() if key in first.info]
        if self.data[self.pictures[-1].end :].strip(b"\0\xff"):
            others.append("what follows the picture (a preview, gain map or video)")
        colour = "separated" if len(first.layers) == 4 else None
        return replace(Metadata.from_pillow(first.info, others), colour=colour)


_NOT_CONVERTIBLE = {"the comment": "comment", "IPTC and Photoshop data": "photoshop"}


class _Index:
    """The table of an MPO, or of a JPEG with a preview or gain map: where each picture lies."""

    def __init__(self, base: int, order: str, table: bytes) -> None:
        self.base, self.format, self.table = base, struct.Struct(order + _MP_ENTRY), table

    @classmethod
    def of(cls, data: bytes, first: _Stream) -> "_Index | None":
        if first.index_base is None:
            return None
        with suppress(FileError):  # a picture can do without a table that cannot be read
            block = Directories(BytesIO(first.index))
            entry = block.read(block.first, [_MP_ENTRIES]).get(_MP_ENTRIES)
            # Editors often keep the table and drop the pictures.
            if isinstance(entry, Entry) and len(entry.data) % 16 == 0 and len(data) > first.end:
                return cls(first.index_base, block.order, entry.data)
        return None

    def others(self) -> list[tuple[int, int]]:
        """The start and the class of each picture after the first."""
        entries = self.format.iter_unpack(self.table)
        return sorted((self.base + e[2], e[0] >> 16 & 0xFF) for e in entries if e[2])

    def update(self, data: bytearray, growth: dict[int, int]) -> None:
        """Follow the pictures, each of which (by its old start) grew by so many bytes."""
        base = _Stream(bytes(data)).index_base or 0
        position = data.index(self.table, base)
        for kind, size, offset, *links in self.format.iter_unpack(self.table):
            start = offset and self.base + offset
            moved = start + sum(by for other, by in growth.items() if other < start)
            size, offset = max(size + growth.get(start, 0), 0), offset and moved - base
            if offset >= 0 and max(size, offset) < 2**32:  # or they were nonsense
                self.format.pack_into(data, position, kind, size, offset, *links)
            position += self.format.size


def write_jpeg(target: Path, images: Sequence[Image], metadata: Metadata) -> None:
    pixels = picture_array(images[0], metadata)
    if images[0].kept:
        pixels = np.delete(pixels, images[0].kept, axis=2)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    options = {"quality": metadata.quality or QUALITY, **metadata.for_pillow()}
    target.write_bytes(_saved(_for_pillow(pixels), subsampling="4:4:4", **options))


def _for_pillow(pixels: np.ndarray) -> Pillow.Image:
    if pixels.shape[2:] == (4,):
        return Pillow.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    return Pillow.fromarray(pixels)


def _saved(image: Pillow.Image, **options: Any) -> bytes:
    file = BytesIO()
    image.save(file, "JPEG", **options)
    return file.getvalue()


@cache
def _standard_tables(quality: int) -> np.ndarray:
    sample = JpegImageFile(BytesIO(_saved(Pillow.new("RGB", (8, 8)), quality=quality)))
    return np.array([sample.quantization[0], sample.quantization[1]])


def _is_credential(marker: int, body: bytes) -> bool:
    return marker == _APP11 and body.startswith(b"JP") and body[12:16] == b"jumb"
