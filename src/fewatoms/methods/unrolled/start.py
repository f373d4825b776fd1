"""What the steps start from: the pixels less their local mean, in float32 and as shorts."""

import numpy as np

from fewatoms.kernels.narrow import narrowed
from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import LANES, largest, load, maximum, minimum, splat, store

_FRESH_ROWS = 16
"""A running sum starts again so often, or a bright star's rounding would stay in its column."""
_GROUP = 5


@kernel
def box_means(
    source: np.ndarray,
    radius: int,
    stride: int,
    down: np.ndarray,
    across: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    subtracts: bool,
) -> None:
    """Sums over a square around each entry, times a factor for its row and one for its column.

    Neighbours in a row are `stride` apart. `source` has zeros around it, as far as the radius.
    The radius is whole groups, and `sums` is two rows of scratch and one of zeros. The means
    replace what is in `out`, or are subtracted from it.
    """
    for y in range(len(down)):
        for x in range(0, len(across), LANES):
            column = load(source, (y + radius, x))
            if y % _FRESH_ROWS:
                column += load(sums, (0, x)) - load(source, (y - radius - 1, x))
            else:
                for above in range(y - radius, y + radius):
                    short_loop()
                    column += load(source, (above, x))
            store(sums, (0, x), column)
        for x in range(0, len(across), LANES):
            group = splat(0, sums)
            for tap in range(_GROUP):
                group += load(sums, (0, x + tap * stride))
            store(sums, (1, x), group)
        for x in range(0, len(across), LANES):
            total = load(sums, (0, x + radius * stride))
            for tap in range(-radius, radius, _GROUP):
                short_loop()
                total += load(sums, (1, x + tap * stride))
            mean = total * load(across, x) * down[y]
            store(out, (y, x), load(out, (y, x)) - mean if subtracts else mean)


@kernel
def first_estimate(
    noisy: np.ndarray, estimate: np.ndarray, rounded: np.ndarray, sizes: np.ndarray
) -> None:
    """Two copies of rows of whole vectors. `sizes` gets the largest size in each row."""
    for y in range(len(noisy)):
        size = splat(0, noisy)
        for x in range(0, noisy.shape[1], LANES):
            short_loop()
            value = load(noisy, (y, x))
            size = maximum(abs(value), size)
            store(estimate, (y, x), value)
            store(rounded, (y, x), narrowed(minimum(value, 2**30), rounded))
        sizes[y] = largest(size)
