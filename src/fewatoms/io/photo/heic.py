"""HEIC, at its own depth of 8, 10 or 12 bits."""

from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.errors import require
from fewatoms.image import Image
from fewatoms.io.convertible import Encoded, Metadata, dropped, picture
from fewatoms.io.limits import check_size, check_total
from fewatoms.io.photo.quality import following

_EXTRAS = {
    "depth maps": "depth_images",
    "gain maps and mattes": "aux",
    "camera matrices": "heif",
}
_NCLX = "color_primaries", "transfer_characteristics", "matrix_coefficients", "full_range_flag"
_SRGB_PRIMARIES, _UNSPECIFIED = 1, 2


class Heic(Encoded):
    def __init__(self, sources: Sequence[Path]) -> None:
        super().__init__(sources)
        self.library = require("pillow_heif", "heic")
        self.file = self.library.open_heif(self.path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        for frame in self.file:
            check_size(frame.size[::-1], np.uint16)
        check_total(sum(4 * prod(frame.size) for frame in self.file), np.uint16)
        self.frames = sorted(self.file, key=lambda frame: not frame.info["primary"])
        self.images = [_decode(frame) for frame in self.frames]
        self.lost = [
            name for name, key in _EXTRAS.items() if any(f.info.get(key) for f in self.frames)
        ]
        self.notes = dropped(self.lost)

    def encode(self, arrays: Sequence[np.ndarray]) -> bytes:
        new = self.library.HeifFile()
        for frame in self.file:
            # Pixels come upright, and the encoder adds the turn that the EXIF asks for.
            orientation = self.library.set_orientation(dict(frame.info))
            pixels = _as_stored(arrays[self.frames.index(frame)], orientation or 1)
            added = new.add_frombytes(frame.mode, pixels.shape[1::-1], pixels.tobytes())
            added.info = dict(frame.info)
        share = arrays[0].size / sum(array.size for array in arrays)
        size = round(share * self.path.stat().st_size)
        return self._saved(new, self.quality or following(size, arrays[0], self._alone))

    def _alone(self, pixels: np.ndarray, quality: int) -> bytes:
        new = self.library.from_bytes(self.frames[0].mode, pixels.shape[1::-1], pixels.tobytes())
        new.info["bit_depth"] = self.frames[0].info["bit_depth"]
        return self._saved(new, quality)

    def _saved(self, new: Any, quality: int) -> bytes:
        info, result = self.frames[0].info, BytesIO()
        nclx = {key: info["nclx_profile"][key] for key in _NCLX if "nclx_profile" in info}
        # The default preset is several times slower, for a few per cent of size.
        options = {"chroma": info.get("chroma"), "enc_params": {"preset": "ultrafast"}}
        new.save(result, quality=quality, **options, **nclx)
        return result.getvalue()

    def metadata(self) -> Metadata:
        frame = self.frames[0]
        info = dict(frame.info)
        self.library.set_orientation(info)
        primaries = info.get("nclx_profile", {}).get("color_primaries", _SRGB_PRIMARIES)
        wide = primaries not in (_SRGB_PRIMARIES, _UNSPECIFIED) and "icc_profile" not in info
        metadata = Metadata.from_pillow(info, self.lost + ["the colour space (NCLX)"] * wide)
        return replace(metadata, premultiplied=frame.premultiplied_alpha)


def _decode(frame: Any) -> Image:
    pixels = np.asarray(frame)[:, : frame.size[0]]
    bits = frame.info["bit_depth"]
    return picture(pixels, limits=(0, 2**bits - 1) if pixels.itemsize > 1 else None)


def _as_stored(upright: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation."""
    pixels = upright.swapaxes(0, 1) if orientation > 4 else upright
    down = -1 if orientation in (3, 4, 6, 7) else 1
    across = -1 if orientation in (2, 3, 7, 8) else 1
    return pixels[::down, ::across]
