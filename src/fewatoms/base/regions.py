"""Arithmetic on rectangular parts of an array."""

import math
from collections.abc import Sequence

Slices = tuple[slice, ...]
"""One slice for each axis, with a start and a stop and no step."""

CACHE_VALUES = 2**15
"""The temporaries of a part with this many values fit the processor's cache."""


def whole(shape: Sequence[int]) -> Slices:
    return tuple(slice(0, size) for size in shape)


def bounded(parts: Slices, shape: Sequence[int]) -> Slices:
    """With open ends spelled out, and cut at `shape`."""
    return tuple(slice(*part.indices(size)[:2]) for part, size in zip(parts, shape, strict=True))


def extent(parts: Slices) -> tuple[int, ...]:
    return tuple(max(part.stop - part.start, 0) for part in parts)


def row_strips(height: int, step: int, shared: int = 0) -> list[slice]:
    """Strips that start `step` rows apart, and each reach `shared` rows into the next."""
    tops = range(0, max(height - shared, 1), step)
    return [slice(top, min(top + step + shared, height)) for top in tops]


def size_of(parts: Slices) -> int:
    return math.prod(extent(parts))


def overlap(a: Slices, b: Slices) -> Slices | None:
    shared = tuple(
        slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True)
    )
    return shared if all(part.start < part.stop for part in shared) else None


def relative(inner: Slices, outer: Slices) -> Slices:
    """`inner` in the coordinates of `outer`."""
    return tuple(
        slice(p.start - q.start, p.stop - q.start) for p, q in zip(inner, outer, strict=True)
    )


def mask_slices(parts: Slices, mask_shape: Sequence[int]) -> Slices:
    """The same part of a mask whose axes may have length 1."""
    return tuple(slice(0, 1) if n == 1 else s for s, n in zip(parts, mask_shape, strict=True))
