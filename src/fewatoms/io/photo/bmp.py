"""Windows bitmaps."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image as Pillow
from PIL.BmpImagePlugin import BmpImageFile

from fewatoms.io import convertible
from fewatoms.io.convertible import Encoded, Metadata, picture
from fewatoms.io.limits import check_length, check_size

_RUN_LENGTH = 1, 2
_PLAIN_HEADER = 40


class Bmp(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        self.data = self.path.read_bytes()
        start, header = struct.unpack_from("<II", self.data, 10)
        with BmpImageFile(BytesIO(self.data)) as file:
            check_size((file.height, file.width, 4), np.uint8)
            if file.info["compression"] not in _RUN_LENGTH:
                check_length(start + file.height * file.width // 8, len(self.data))
            self.info = file.info
            image = picture(np.asarray(file.convert("RGB") if file.mode == "P" else file))
            if file.mode in ("1", "P") and file.getcolors(convertible.FEW_COLOURS):
                image = replace(image, unsuitable=convertible.FEW_COLOURS_REASON)
            elif file.mode == "P":
                self.notes = [convertible.PALETTE_NOTE]
        self.images = [image]
        self.lost = ["the colour space"] if header > 2 * _PLAIN_HEADER else []
        self.notes = [*self.notes, *convertible.dropped(self.lost)]

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes | bytearray:
        if arrays[0].shape[2:] == (4,):  # Pillow would write alpha so that it is not read back
            return imagecodecs.bmp_encode(arrays[0])
        file = BytesIO()
        Pillow.fromarray(arrays[0]).save(file, "BMP", **self.metadata().for_pillow())
        return file.getvalue()

    def metadata(self) -> Metadata:
        return Metadata.from_pillow(self.info, self.lost)
