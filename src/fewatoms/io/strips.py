"""The order in which a streaming writer reads its pixels."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from fewatoms.base.regions import Slices

STRIP_SAMPLES = 1 << 24
SLAB_DEPTH = 32
_FRAMES_SAMPLES = 1 << 18


def strips(
    shape: Sequence[int], axes: str, chunks: Sequence[int] | None = None
) -> Iterator[Slices]:
    """Windows that cover an image once, in the order that its tiles are denoised.

    Each has the full width and every colour or band, and is made of whole `chunks`: the file's
    tiles or strips, as one length an axis.
    """
    if axes.index("X") < axes.index("Y"):
        axes = axes.translate(str.maketrans("XY", "YX"))
    sizes = dict(zip(axes, shape, strict=True))
    steps = dict(zip(axes, chunks or [1] * len(axes), strict=True))
    # Unrelated channels (C) are denoised one after another, like frames.
    steps |= {axis: sizes[axis] for axis in axes if axis in ("XS" if "S" in axes else "XB")}

    def grow(axis: str, most: int, samples: int = STRIP_SAMPLES) -> None:
        while steps.get(axis, most) < min(most, sizes.get(axis, 0)):
            if 2 * prod(min(steps[a], sizes[a]) for a in axes) > samples:
                return
            steps[axis] *= 2

    # Slices are denoised together, so a slab of them comes before tall strips.
    grow("Z", SLAB_DEPTH)
    grow("Y", sizes["Y"])
    grow("Z", sizes.get("Z", 1))
    for axis in reversed(axes):  # small frames go together, to share a window's fixed cost
        grow(axis, sizes[axis], min(_FRAMES_SAMPLES, STRIP_SAMPLES))
        if steps[axis] < sizes[axis]:
            break
    return product(
        *(
            [slice(start, min(start + steps[axis], size)) for start in range(0, size, steps[axis])]
            for axis, size in sizes.items()
        )
    )
