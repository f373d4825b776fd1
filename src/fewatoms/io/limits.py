"""The largest images that the readers take. A header is checked before anything is allocated."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from fewatoms.errors import FileError, NotAnImageError

MAX_PIXELS = 500_000_000
"""In one plane that is held in memory."""
MAX_BYTES = 4 << 30
"""Decoded at once: a whole file, or one chunk of a streamed one."""
MAX_SIDE = 500_000
"""Along an axis of a streamed image. Working memory grows with the width."""
MAX_SAMPLES = 10**12
"""In a streamed image."""


def check_size(shape: Sequence[int], dtype: DTypeLike, *, streamed: bool = False) -> None:
    """Refuse an array too large to hold in memory or, if `streamed`, to read in windows."""
    sides = sorted(int(side) for side in shape)
    claim = f"its header claims a size of {' x '.join(map(str, shape))}"
    if sides and sides[0] < 0:
        raise FileError(claim)
    if 0 in sides:
        raise NotAnImageError(f"{claim}, which is empty")
    if streamed:
        if max(sides) > MAX_SIDE or prod(sides) > MAX_SAMPLES:
            raise FileError(
                f"{claim}, above the limit of {MAX_SIDE:,} a side and {MAX_SAMPLES:,} samples"
            )
    elif prod(sides[-2:]) > MAX_PIXELS or prod(sides) * np.dtype(dtype).itemsize > MAX_BYTES:
        raise FileError(
            f"{claim}, above the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_BYTES >> 30} GiB"
        )


def check_total(samples: int, dtype: DTypeLike) -> None:
    """Refuse a file whose frames are too large to hold together."""
    if samples * np.dtype(dtype).itemsize > MAX_BYTES:
        raise FileError(f"its frames claim more than the limit of {MAX_BYTES >> 30} GiB in all")


def check_length(needed: int, found: int) -> None:
    """Refuse a file with fewer bytes than its header calls for."""
    if found < needed:
        raise FileError(
            f"it is truncated: its header calls for at least {needed:,} bytes, and it has {found:,}"
        )
