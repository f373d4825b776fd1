"""PGM and PPM of up to 16 bits, which Pillow would rescale."""

import re
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from fewatoms.errors import FileError
from fewatoms.io.convertible import Encoded, picture
from fewatoms.io.limits import check_length, check_size

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\n]*+)++(\d{1,10})" * 3 + rb"\s")


class Pnm(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        data = self.path.read_bytes()
        match = _HEADER.match(data)
        if not match or not 0 < int(match[4]) < 2**16:
            raise FileError("it is truncated or damaged: its PNM header cannot be read")
        kind, width, height, top = map(int, match.groups())
        shape = (height, width, 3) if kind in (3, 6) else (height, width)
        self.stored, self.is_text = np.dtype(">u2" if top > 255 else "u1"), kind < 4
        check_size(shape, self.stored)
        count, start = prod(shape), match.end()
        check_length(start + count * self.stored.itemsize, len(data))
        if self.is_text:
            values, self.rest = np.fromstring(data[start:], self.stored.char, sep=" "), b"\n"
            if len(values) < count:
                raise FileError(f"it is truncated: it holds {len(values):,} of {count:,} values")
        else:
            values = np.frombuffer(data, self.stored, count, start)
            self.rest = data[start + values.nbytes :]
        self.header = match[0]
        pixels = values[:count].reshape(shape).astype(self.stored.char)
        self.images = [picture(pixels, limits=(0, top), scientific=top > 255 and len(shape) == 2)]

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes:
        if self.is_text:
            body = "\n".join(map(str, arrays[0].ravel().tolist())).encode()
        else:
            body = arrays[0].astype(self.stored).tobytes()
        return self.header + body + self.rest
