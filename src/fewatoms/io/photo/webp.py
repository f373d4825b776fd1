"""WebP, still or animated. Only the coded pictures are replaced; lossless ones stay lossless."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image as Pillow

from fewatoms.errors import FileError
from fewatoms.image import Image
from fewatoms.io import convertible
from fewatoms.io.convertible import Encoded, Metadata, picture, picture_array
from fewatoms.io.limits import check_length, check_size, check_total
from fewatoms.io.photo.quality import following

Chunk = tuple[bytes, bytes]

_LOSSY, _LOSSLESS, _ALPHA, _FRAME, _CREDENTIALS = b"VP8 ", b"VP8L", b"ALPH", b"ANMF", b"C2PA"
_FRAME_HEADER = 16
_HAS_ALPHA = 0x10
_MISFIT = "it is damaged: its WebP pictures are not those that its headers describe"


class WebP(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        data = self.path.read_bytes()
        end = 8 + int.from_bytes(data[4:8], "little")
        check_length(end, len(data))
        self.chunks = list(_chunks(data[12:end]))
        frames = list(_frames(self.chunks))
        check_total(sum(4 * prod(_size(frame)) for frame in frames), np.uint8)
        self.images = [_decode(frame) for frame in frames]
        self.notes = [convertible.CREDENTIALS_NOTE] if _CREDENTIALS in dict(self.chunks) else []

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes:
        return _file(_recoded(self.chunks, iter(arrays), self.quality))

    def metadata(self) -> Metadata:
        named = dict(self.chunks)
        keys = {"exif": b"EXIF", "icc_profile": b"ICCP", "xmp": b"XMP "}
        return Metadata.from_pillow({key: named.get(name) for key, name in keys.items()})


def write_webp(target: Path, images: Sequence[Image], metadata: Metadata) -> None:
    pixels = picture_array(images[0], metadata)
    target.write_bytes(_saved(pixels, metadata.quality, **metadata.for_pillow()))


def _saved(pixels: np.ndarray, quality: int | None, **options: Any) -> bytes:
    """Without loss if there is no quality."""
    file = BytesIO()
    # Without loss, quality is effort. `exact` keeps the colours under full transparency.
    options |= {"quality": quality, "method": 2} if quality else {"quality": 25, "method": 1}
    Pillow.fromarray(pixels).save(file, "WEBP", lossless=not quality, exact=True, **options)
    return file.getvalue()


def _recoded(
    chunks: Iterable[Chunk], arrays: Iterator[np.ndarray], quality: int | None
) -> Iterator[Chunk]:
    for name, body in chunks:
        if name == _FRAME:
            inner = _recoded(_chunks(body[_FRAME_HEADER:]), arrays, quality)
            yield name, body[:_FRAME_HEADER] + _joined(inner)
        elif name in (_LOSSY, _LOSSLESS):
            # A lossy picture's alpha is a chunk of its own, which is copied.
            pixels = next(arrays)[..., : 3 if name == _LOSSY else 4]
            level = (quality or following(len(body), pixels, _saved)) if name == _LOSSY else None
            yield name, dict(_chunks(_saved(pixels, level)[12:]))[name]
        elif name != _CREDENTIALS:
            yield name, body


def _frames(chunks: Sequence[Chunk]) -> Iterator[dict[bytes, bytes]]:
    """Each picture's chunks. It must have the size that the chunks around it state."""
    header = dict(chunks).get(b"VP8X")
    canvas = _pair(header[4:]) + 1 if header else None
    if canvas is not None:
        check_size((*canvas[::-1], 4), np.uint8)
    animation = [body for name, body in chunks if name == _FRAME]
    if _pictures(chunks) != (0 if animation else 1) or (animation and canvas is None):
        raise FileError(_MISFIT)
    if not animation:
        if canvas is not None and tuple(canvas) != _size(dict(chunks)):
            raise FileError(_MISFIT)
        yield dict(chunks)
    for body in animation:
        inner, corner, size = list(_chunks(body[_FRAME_HEADER:])), _pair(body), _pair(body[6:]) + 1
        inside = (2 * corner + size <= canvas).all()
        if _pictures(inner) != 1 or tuple(size) != _size(dict(inner)) or not inside:
            raise FileError(_MISFIT)
        yield dict(inner)


def _pictures(chunks: Iterable[Chunk]) -> int:
    return sum(name in (_LOSSY, _LOSSLESS) for name, _ in chunks)


def _pair(data: bytes) -> np.ndarray:
    """Two numbers of 24 bits: across and down."""
    return np.array([int.from_bytes(data[at : at + 3], "little") for at in (0, 3)])


def _size(frame: dict[bytes, bytes]) -> tuple[int, int]:
    """Width and height, of 14 bits each."""
    if _LOSSLESS in frame:
        bits = int.from_bytes(frame[_LOSSLESS][1:5], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    bits = int.from_bytes(frame[_LOSSY][6:10], "little")
    return bits & 0x3FFF, bits >> 16 & 0x3FFF


def _decode(frame: dict[bytes, bytes]) -> Image:
    chunks = [(name, frame[name]) for name in (_ALPHA, _LOSSY, _LOSSLESS) if name in frame]
    if _ALPHA in frame:
        size = b"".join((side - 1).to_bytes(3, "little") for side in _size(frame))
        chunks.insert(0, (b"VP8X", _HAS_ALPHA.to_bytes(4, "little") + size))
    return picture(imagecodecs.webp_decode(_file(chunks)))


def _chunks(data: bytes) -> Iterator[Chunk]:
    start = 0
    while start + 8 <= len(data):
        end = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        check_length(end, len(data))
        yield data[start : start + 4], data[start + 8 : end]
        start = end + end % 2


def _joined(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(
        name + len(body).to_bytes(4, "little") + body + bytes(len(body) % 2)
        for name, body in chunks
    )


def _file(chunks: Iterable[Chunk]) -> bytes:
    return _joined([(b"RIFF", b"WEBP" + _joined(chunks))])
