"""The order in which a streaming writer reads its pixels."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from fewatoms.image import CHANNEL_AXES

STRIP_SAMPLES = 1 << 24
SLAB_DEPTH = 32


def strips(
    shape: Sequence[int], axes: str, chunks: Sequence[int] | None = None
) -> Iterator[tuple[slice, ...]]:
    """Windows that cover an image once: frame by frame, slab by slab, and top to bottom.

    Each has the full width and every channel, and is made of whole `chunks`: the file's tiles or
    strips, as one length an axis.
    """
    sizes = dict(zip(axes, shape, strict=True))
    steps = dict(zip(axes, chunks or [1] * len(axes), strict=True))
    steps |= {axis: sizes[axis] for axis in axes if axis in "X" + CHANNEL_AXES}

    def grow(axis: str, most: int) -> None:
        while steps.get(axis, most) < min(most, sizes.get(axis, 0)):
            if 2 * prod(min(steps[a], sizes[a]) for a in axes) > STRIP_SAMPLES:
                return
            steps[axis] *= 2

    # Slices are denoised together, so a slab of them comes before tall strips.
    grow("Z", SLAB_DEPTH)
    grow("Y", sizes["Y"])
    grow("Z", sizes.get("Z", 1))
    order = sorted(axes, key="ZY".find)
    for corner in product(*(range(0, sizes[axis], steps[axis]) for axis in order)):
        start = dict(zip(order, corner, strict=True))
        yield tuple(slice(start[a], min(start[a] + steps[a], sizes[a])) for a in axes)
