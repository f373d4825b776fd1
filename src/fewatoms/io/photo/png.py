"""PNG and animated PNG. Only the image data is replaced; the other chunks are copied."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from fewatoms.errors import FileError
from fewatoms.image import Image
from fewatoms.io import convertible
from fewatoms.io.convertible import Encoded, Metadata, picture, picture_array
from fewatoms.io.limits import check_length, check_size, check_total

Chunk = tuple[bytes, bytes]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBxxB")
_PALETTE = 3
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_SAMPLES = {kind: samples for samples, kind in _COLOUR_TYPES.items()} | {_PALETTE: 1}
_ADAM7 = (0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)
_PASSES = [(0, 0, 1, 1)], [*_ADAM7, (1, 0, 2, 1)]
_BEST_DEFLATE_RATIO = 1032
_CHUNK_BYTES = 1 << 20
_XMP = b"XML:com.adobe.xmp\0"
_INCHES_A_METRE = 1 / 0.0254
_CRITICAL = b"IHDR", b"PLTE", b"IDAT", b"IEND"
_STILL_TRUE = (
    b"tRNS gAMA cHRM sRGB iCCP sBIT cICP mDCV cLLI bKGD hIST sPLT tIME acTL fcTL fdAT pCAL sCAL "
    b"sTER"
)
"""Marked unsafe to copy, but known to hold for the new pixels. Any other such chunk is dropped."""
_NOT_CONVERTIBLE = {
    "text": (b"tEXt", b"zTXt", b"iTXt"),
    "gamma and colour chunks": (b"gAMA", b"cHRM", b"sRGB", b"cICP"),
}


class Png(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        self.chunks = list(_chunks(self.path.read_bytes()))
        self.named = dict(self.chunks)
        *size, self.bits, self.kind, self.interlaced = _HEADER.unpack(self.named[b"IHDR"])
        # With a colour key, one colour stands for transparent.
        self.key = self.named.get(b"tRNS") if self.kind in (0, 2) else None
        frames = list(self._frames(*size))
        if not frames:
            raise FileError("it is damaged: it has no PNG image data")
        itemsize = 2 if self.bits == 16 else 1
        samples = 4 if self.kind == _PALETTE else _SAMPLES[self.kind]
        check_size((size[1], size[0], samples), f"u{itemsize}")
        check_total(sum(w * h for w, h, _ in frames) * samples, f"u{itemsize}")
        self.images = [self._decode(*frame) for frame in frames]
        self.notes = [convertible.CREDENTIALS_NOTE] if b"caBX" in self.named else []
        if stale := [name.decode() for name in self.named if _is_stale(name) and name != b"caBX"]:
            self.notes += convertible.dropped(
                [f"chunks that may describe the old pixels ({', '.join(stale[:8])})"]
            )
        if self.kind == _PALETTE and not self.images[0].unsuitable:
            self.notes.append(convertible.PALETTE_NOTE)

    def _frames(self, width: int, height: int) -> Iterator[tuple[int, int, bytes]]:
        parts: list[bytes] = []
        for name, body in self.chunks:
            if name in (b"IDAT", b"fdAT"):
                parts.append(body if name == b"IDAT" else body[4:])
            elif name in (b"fcTL", b"IEND"):
                if parts:
                    yield width, height, b"".join(parts)
                    parts = []
                if body:
                    width, height = struct.unpack_from(">II", body, 4)

    def _decode(self, width: int, height: int, data: bytes) -> Image:
        raw_bytes = width * height * _SAMPLES[self.kind] * self.bits // 8
        check_length(raw_bytes // _BEST_DEFLATE_RATIO, len(data))
        # A palette is read as grey, for its indices. The library stretches few bits to 8.
        kind = 0 if self.kind == _PALETTE else self.kind
        header = _HEADER.pack(width, height, self.bits, kind, self.interlaced)
        pixels = imagecodecs.png_decode(_file([(b"IHDR", header), (b"IDAT", data), (b"IEND", b"")]))
        top = 2**self.bits - 1
        if self.bits < 8:
            pixels //= 255 // top
        if self.kind == _PALETTE:
            return self._expanded(pixels)
        valid = None if self.key is None else ~self._keyed(pixels)
        return picture(
            pixels,
            valid=valid,
            limits=(0, top) if self.bits < 8 else None,
            scientific=self.bits == 16 and self.kind == 0,
            unsuitable=convertible.TWO_LEVELS_REASON if self.bits == 1 else None,
        )

    def _palette(self) -> np.ndarray:
        return np.frombuffer(self.named[b"PLTE"].ljust(768, b"\0"), np.uint8).reshape(-1, 3)

    def _expanded(self, indices: np.ndarray) -> Image:
        colours = self._palette()
        if b"tRNS" in self.named:
            alpha = np.frombuffer(self.named[b"tRNS"].ljust(256, b"\xff"), np.uint8)
            colours = np.column_stack([colours, alpha])
        used = np.zeros(256, bool)
        used[indices] = True
        few = used.sum() <= convertible.FEW_COLOURS
        return picture(colours[indices], unsuitable=convertible.FEW_COLOURS_REASON if few else None)

    def _keyed(self, pixels: np.ndarray) -> np.ndarray:
        matches = pixels == np.frombuffer(self.key or b"", ">u2")
        return matches if pixels.ndim == 2 else matches.all(axis=2, keepdims=True)

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes:
        if self.key is not None:  # no visible pixel may take the transparent colour
            arrays = [
                array ^ (self._keyed(array) & np.asarray(image.valid))
                for array, image in zip(arrays, self.images, strict=True)
            ]
        return _file(_renumbered(self._rewritten(arrays)))

    def _rewritten(self, arrays: Sequence[np.ndarray]) -> Iterator[Chunk]:
        bits = 8 if self.kind == _PALETTE else self.bits
        frames, written = iter(arrays), False
        for name, body in self.chunks:
            if name in (b"IDAT", b"fdAT"):
                if not written:
                    yield from _data_chunks(name, next(frames), bits, self.interlaced)
                written = True
            elif name == b"IHDR":
                yield name, _header(arrays[0], bits, self.interlaced)
            elif _is_stale(name):
                continue
            elif self.kind != _PALETTE or name not in (b"PLTE", b"tRNS", b"hIST", b"sBIT", b"bKGD"):
                written &= name != b"fcTL"
                yield name, body
            elif name == b"bKGD":
                yield name, struct.pack(">3H", *self._palette()[int.from_bytes(body[:1])])

    def metadata(self) -> Metadata:
        from PIL.PngImagePlugin import PngImageFile

        wanted = b"IHDR", b"iCCP", b"eXIf", b"pHYs"
        chunks = [c for c in self.chunks if c[0] in wanted or c[1].startswith(_XMP)]
        rest = {name for name, body in self.chunks if (name, body) not in chunks}
        others = [what for what, names in _NOT_CONVERTIBLE.items() if not rest.isdisjoint(names)]
        others += ["the transparent colour"] if self.key else []
        info = PngImageFile(BytesIO(_file([*chunks, (b"IDAT", b"")]))).info
        return Metadata.from_pillow(info, others)


def write_png(target: Path, images: Sequence[Image], metadata: Metadata) -> None:
    pixels = picture_array(images[0], metadata)
    bits = 8 * pixels.itemsize
    chunks = [(b"IHDR", _header(pixels, bits, 0))]
    if metadata.icc:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append((b"iTXt", _XMP + bytes(4) + metadata.xmp))
    if metadata.dpi:
        across, down = (round(dots * _INCHES_A_METRE) for dots in metadata.dpi)
        chunks.append((b"pHYs", struct.pack(">IIB", across, down, 1)))
    target.write_bytes(_file([*chunks, *_data_chunks(b"IDAT", pixels, bits, 0), (b"IEND", b"")]))


def _chunks(data: bytes) -> Iterator[Chunk]:
    start, name = len(_SIGNATURE), b""
    while name != b"IEND":
        check_length(start + 12, len(data))
        length, name = struct.unpack_from(">I4s", data, start)
        end = start + 8 + length
        check_length(end + 4, len(data))
        body = data[start + 8 : end]
        if _checksum(name, body) != data[end : end + 4]:
            raise FileError(f"it is damaged: the PNG chunk at byte {start} fails its checksum")
        if not name.isalpha() or (name[:1].isupper() and name not in _CRITICAL):
            raise FileError(f"its PNG chunk at byte {start} is of an unknown and necessary kind")
        yield name, body
        start = end + 4


def _is_stale(name: bytes) -> bool:
    return name[3:].isupper() and name not in (*_CRITICAL, *_STILL_TRUE.split())


def _checksum(name: bytes, body: bytes) -> bytes:
    return imagecodecs.deflate_crc32(body, zlib.crc32(name)).to_bytes(4)


def _file(chunks: Iterable[Chunk]) -> bytes:
    parts = [_SIGNATURE]
    for name, body in chunks:
        parts += len(body).to_bytes(4), name, body, _checksum(name, body)
    return b"".join(parts)


def _renumbered(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """An animation's chunks are numbered in one sequence."""
    number = 0
    for name, body in chunks:
        if name in (b"fcTL", b"fdAT"):
            body = number.to_bytes(4) + body[4:]
            number += 1
        yield name, body


def _header(pixels: np.ndarray, bits: int, interlaced: int) -> bytes:
    height, width, samples = np.atleast_3d(pixels).shape
    return _HEADER.pack(width, height, bits, _COLOUR_TYPES[samples], interlaced)


def _data_chunks(name: bytes, pixels: np.ndarray, bits: int, interlaced: int) -> Iterator[Chunk]:
    passes = (pixels[y::down, x::across] for y, x, down, across in _PASSES[interlaced])
    lines = [_filtered(part, bits) for part in passes if part.size]
    joined: Any = np.concatenate(lines) if interlaced else lines[0]
    # On photos, this is as small as libpng's default and several times quicker.
    data = imagecodecs.deflate_encode(joined, level=2)
    for start in range(0, len(data), _CHUNK_BYTES):
        yield name, bytes(4 * (name == b"fdAT")) + data[start : start + _CHUNK_BYTES]


def _filtered(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Scan lines, each as its difference from the one above."""
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(len(pixels), -1)
    if bits < 8:
        digits = np.unpackbits(rows[..., None], axis=2)[..., -bits:]
        rows = np.packbits(digits.reshape(len(rows), -1), axis=1)
    rows = rows.view(np.uint8)
    lines = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    lines[:, 0], lines[0, 1:] = 2, rows[0]
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    return lines.ravel()
