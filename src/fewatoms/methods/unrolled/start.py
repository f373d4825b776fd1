"""Into the steps and out of them: the local mean comes off, and rows of pixels become cells."""

import numpy as np

from fewatoms.kernels.fours import load_four, narrowed, store_four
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
    pixels: np.ndarray,
    noisy: np.ndarray,
    estimate: np.ndarray,
    rounded: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """(rows of cells, 2, columns of cells, 2, C) pixels as fours, three times over.

    `noisy` may be the memory of `pixels`. `sizes` gets the largest size in each row of cells.
    """
    rows, _, columns, _, channels = pixels.shape
    for row in range(rows):
        for e in range(4 * channels):
            for x in range(columns):
                short_loop()
                estimate[row, e >> 2, e & 3, x] = pixels[row, e >> 1 & 1, x, e & 1, e >> 2]
        size = np.float32(0)
        for c in range(channels):
            four = abs(load_four(estimate, (row, c), 0))
            for x in range(0, columns, LANES):
                short_loop()
                value = load_four(estimate, (row, c), x)
                four = maximum(abs(value), four)
                store_four(noisy, (row, c), x, value)
                store_four(rounded, (row, c), x, narrowed(minimum(value, 2**30), rounded))
            size = max(size, largest(four))
        sizes[row] = size


@kernel
def removed_pixels(noisy: np.ndarray, estimate: np.ndarray, unit: float, out: np.ndarray) -> None:
    """(noisy - estimate) * unit, laid out as `pixels` were. It overwrites `estimate` too."""
    rows, _, columns, _, channels = out.shape
    for row in range(rows):
        for e in range(0, 4 * channels * columns, LANES):
            short_loop()
            at = row, 0, 0, e
            store(estimate, at, (load(noisy, at) - load(estimate, at)) * unit)
        for e in range(4 * channels):
            for x in range(columns):
                short_loop()
                out[row, e >> 1 & 1, x, e & 1, e >> 2] = estimate[row, e >> 2, e & 3, x]
