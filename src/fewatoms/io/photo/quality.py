"""The quality at which a lossy picture is written again."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

_GROWTH = 1.4
"""Coding a picture as coarsely as before would bring its artefacts back, so it may grow."""
_SMALL_BYTES = 20_000
"""Nobody minds a file growing by this much."""
LOWEST, _HIGHEST = 50, 98
_SAMPLE_PIXELS, _STRIP_ROWS = 2**20, 64


def following(
    source_bytes: int, pixels: np.ndarray, encode: Callable[[np.ndarray, int], bytes]
) -> int:
    """The highest quality at which the picture stays near its source's size."""
    height, width = pixels.shape[:2]
    step = max(min(height * width // _SAMPLE_PIXELS, height // (8 * _STRIP_ROWS)), 1)
    sample = pixels[np.arange(height) // _STRIP_ROWS % step == step // 2]
    room = max(_GROWTH * source_bytes, source_bytes + _SMALL_BYTES) * len(sample) / height

    def fits(quality: int) -> bool:
        return len(encode(sample, quality)) <= room

    if fits(_HIGHEST):
        return _HIGHEST
    return _HIGHEST - 1 - bisect_left(range(_HIGHEST - 1, LOWEST, -1), True, key=fits)
