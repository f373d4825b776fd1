"""Subsamples chroma so that a JPEG decoder's interpolation comes closest to the picture.

An encoder averages pairs of pixels and a decoder interpolates linearly. Both blur, so colours
would bleed further with every save.
"""

import numpy as np
from PIL import Image as Pillow

from fewatoms.base.bases import TO_YCC
from fewatoms.base.regions import row_strips

_TAPS = 2 / 3, -2 / 9, 2 / 27, -1 / 54
"""The least-squares filter at 0.5, 2.5, 4.5 and 6.5 pixels to each side. It is 0 between them."""
_REACH = 2 * (len(_TAPS) - 1)
_ROWS = 64


def _mirrored(size: int) -> np.ndarray:
    """Indices that complete the last pair, and go on as far as the filter reaches."""
    return np.pad(np.arange(size), (_REACH, _REACH + size % 2), "symmetric")


def _halved(padded: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    first, second, end = _REACH, _REACH + 1, len(padded) - _REACH
    return sum(  # type: ignore[return-value]
        tap * (padded[first - 2 * k : end - 2 * k : 2] + padded[second + 2 * k : end + 2 * k : 2])
        for k, tap in enumerate(_TAPS)
    )


def for_subsampling(rgb: np.ndarray, step: tuple[int, int]) -> Pillow.Image:
    """8-bit RGB as YCbCr whose chroma is constant over cells of (1, 2) or (2, 2) pixels."""
    (height, width), down = rgb.shape[:2], step[0]
    rows, columns = _mirrored(height), _mirrored(width)
    chroma = np.empty((2, -(-height // down), -(-width // 2)), np.uint8)
    for part in row_strips(chroma.shape[1], _ROWS):
        strip = rgb[part] if down == 1 else rgb[rows[2 * part.start : 2 * (part.stop + _REACH)]]
        strip = strip.astype(np.float32)
        strip = strip if down == 1 else _halved(strip)
        for plane, mix in zip(chroma, TO_YCC[1:].astype(np.float32), strict=True):
            plane[part] = (_halved((strip @ mix).T[columns]).T + 128.5).clip(0, 255)
    full = (plane.repeat(2, 1).repeat(down, 0)[:height, :width] for plane in chroma)
    return Pillow.merge("YCbCr", [Pillow.fromarray(rgb).convert("L"), *map(Pillow.fromarray, full)])
