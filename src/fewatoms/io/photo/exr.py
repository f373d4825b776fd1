"""OpenEXR. Each layer's colour, and each other channel of light, is an image."""

import os
import re
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.errors import FileError, NotAnImageError, require
from fewatoms.image import Image
from fewatoms.io.convertible import Encoded, Metadata, dropped
from fewatoms.io.limits import check_size, check_total

OpenEXR = require("OpenEXR", "exr")

_LOSSY = re.compile(r"B44|DWA|PXR24|LJ2K")
_NOT_LIGHT = re.compile(
    r"(?<![a-z])(a|ar|ag|ab|alpha|z|zback|x|u|v|w|n|p|ry|by|uv|st|id|disparity[lr]?|forward|backward)(?![a-z])"
    r"|depth|mist|normal|position|vector|motion|velocity|crypto|index|mask|matte|sample.?count"
    r"|variance",
    re.IGNORECASE,
)
_ITS_LINES = re.compile(rb"(?m)^<python_buffer>.*\n?")
_streams_lock = threading.Lock()


class Exr(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        data = self.path.read_bytes()
        outline = _opened(data, header_only=True)
        check_total(sum(_checked_samples(part.header) for part in outline.parts), np.float32)
        self.file = _opened(data, separate_channels=True)
        if len(self.file.parts) < len(outline.parts):  # it drops a part that it cannot decode
            raise FileError("it is truncated or damaged: its pixels cannot be decoded")
        self.groups = [(part, names) for part in self.file.parts for names in _light(part)]
        if not self.groups:
            raise NotAnImageError("it holds only data such as depth, normals and mattes")
        self.images = [_image(*group) for group in self.groups]
        headers = [part.header for part in self.file.parts]
        self.notes = dropped(["the smaller levels (mipmaps)"] * any(map(_has_levels, headers)))
        if any(_LOSSY.match(header["compression"].name) for header in headers):
            self.notes.append("its lossy compression becomes ZIP, which keeps every channel exact")

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes:
        new = {
            (id(part), name): plane
            for (part, names), array in zip(self.groups, arrays, strict=True)
            for name, plane in zip(names, np.moveaxis(np.atleast_3d(array), -1, 0), strict=True)
        }
        parts = []
        for part in self.file.parts:
            header = {k: v for k, v in part.header.items() if k not in ("channels", "chunkCount")}
            if _LOSSY.match(header["compression"].name):
                header["compression"] = OpenEXR.ZIP_COMPRESSION
            if _has_levels(header):
                header["tiles"].mode = OpenEXR.ONE_LEVEL
            channels = {
                name: OpenEXR.Channel(
                    np.ascontiguousarray(new.get((id(part), name), old.pixels), old.pixels.dtype),
                    old.xSampling,
                    old.ySampling,
                    old.pLinear,
                )
                for name, old in part.channels.items()
            }
            parts.append(OpenEXR.Part(header, channels, header.get("name", "")))
        OpenEXR.File(parts).write(file := BytesIO())
        return file.getvalue()

    def metadata(self) -> Metadata:
        return Metadata(others=("the OpenEXR attributes, and channels such as alpha and depth",))


def _opened(data: bytes, **options: bool) -> Any:
    """The library prints several lines about a damaged file, and cannot be told not to."""
    with _streams_lock, redirect_stdout(_OtherThreadsOnly(sys.stdout)), _filtered_stderr():
        return OpenEXR.File(BytesIO(data), **options)


class _OtherThreadsOnly:
    """A stream that ignores the thread that made it."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _filtered_stderr() -> Iterator[None]:
    """Holds back what is written to the descriptor, and then passes on all but the library's."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as caught:
        os.dup2(caught.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            caught.seek(0)
            os.write(2, _ITS_LINES.sub(b"", caught.read()))


def _checked_samples(header: Mapping[str, Any]) -> int:
    if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
        raise FileError("it holds deep pixels, which are not read: flatten it first")
    low, high = (corner.astype(int) for corner in header["dataWindow"])
    check_size((high - low + 1)[::-1].tolist(), np.float32)
    return prod((high - low + 1).tolist()) * len(header["channels"])


def _has_levels(header: Mapping[str, Any]) -> bool:
    return "tiles" in header and header["tiles"].mode != OpenEXR.ONE_LEVEL


def _light(part: Any) -> Iterator[list[str]]:
    """The names of the channels of each image. Alpha, depth, vectors and IDs are in none."""
    mattes = tuple(v for k, v in part.header.items() if re.fullmatch(r"cryptomatte/\w+/name", k))
    layers: dict[str, dict[str, str]] = defaultdict(dict)
    for name, channel in part.channels.items():
        layer, _, own = name.rpartition(".")
        if channel.pixels.dtype.kind == "f" and channel.xSampling == channel.ySampling == 1:
            layers[layer][{"red": "R", "green": "G", "blue": "B"}.get(own, own.upper())] = name
    for layer, names in sorted(layers.items()):
        # Renderers put the pass last, after a name that the user chose.
        kind = layer.rpartition(".")[2] or part.header.get("name", "").rpartition(".")[2]
        if _NOT_LIGHT.search(kind) or layer.startswith(mattes) or "X" in names:
            continue
        if names.keys() >= {*"RGB"}:
            yield [names.pop(colour) for colour in "RGB"]
        yield from ([name] for own, name in names.items() if not _NOT_LIGHT.search(own))


def _image(part: Any, names: Sequence[str]) -> Image:
    pixels = np.dstack([part.channels[name].pixels for name in names])
    layer = names[0][: names[0].rfind(".") + 1]
    valid = None
    alpha = next(filter(None, (part.channels.get(layer + n) for n in ("A", "a", "alpha"))), None)
    if alpha is not None and alpha.pixels.shape == pixels.shape[:2] and not alpha.pixels.all():
        # Colour is premultiplied, and a glow may lie where alpha is 0.
        valid = (alpha.pixels[..., None] != 0) | pixels.any(axis=2, keepdims=True)
    if len(names) == 1:
        return Image(pixels[..., 0], "YX", valid=None if valid is None else valid[..., 0])
    return Image(pixels, "YXS", valid=valid)
