"""Into the steps and out of them: the local mean comes off, and rows of pixels become cells."""

import numpy as np

from fewatoms.kernels.fours import load_four, narrowed, store_four
from fewatoms.kernels.jit import part
from fewatoms.kernels.no_refcount import helper
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import LANES, bits, load, minimum, splat, store
from fewatoms.methods.unrolled.state import BOX_ROWS, MARGIN, RADIUS, Ends, Plane
from fewatoms.methods.unrolled.steps import LARGEST_SHORT

_LARGEST_PIXEL = 0.8 * LARGEST_SHORT
_FRESH_ROWS = 16
"""A running sum starts again so often, or a bright star's rounding would stay in its column."""
_GROUP = 5
"""Columns that are summed first. The radius is a whole number of them."""
_GROUPS, _CENTRED = 2, 3
"""Rows of scratch, after those with each box's sums down the columns."""


@helper
def _box_means(y: int, turn: int, channels: int, ends: Ends) -> None:
    """Row y of the box means of that ring, over the pixels that are there.

    The first turn's go to the second ring. The second's are taken off the pixels.
    """
    lines, first, last = ends.lines, MARGIN * channels, (MARGIN + ends.width) * channels
    is_fresh = y & _FRESH_ROWS - 1 == 0
    for x in range(first, last, LANES):
        gone = load(lines, (turn, y - RADIUS - 1 & BOX_ROWS - 1, x))
        column = splat(0, lines) if is_fresh else load(lines, (2, turn, x)) - gone
        for new in range(y + RADIUS - is_fresh * 2 * RADIUS, y + RADIUS + 1):
            short_loop()
            column += load(lines, (turn, new & BOX_ROWS - 1, x))
        store(lines, (2, turn, x), column)
    for x in range(0, last + first - _GROUP * channels, LANES):
        short_loop()
        group = splat(0, lines)
        for tap in range(_GROUP):
            group += load(lines, (2, turn, x + tap * channels))
        store(lines, (2, _GROUPS, x), group)
    rows = min(y, RADIUS) + 1 + min(ends.height - 1 - y, RADIUS)
    share = np.float32(1 / rows if 0 <= y < ends.height else 0)
    for x in range(first, last, LANES):
        short_loop()
        total = load(lines, (2, turn, x + RADIUS * channels))
        for tap in range(2 * RADIUS // _GROUP):
            total += load(lines, (2, _GROUPS, x + (tap * _GROUP - RADIUS) * channels))
        mean = total * load(ends.shares, x) * share
        if turn:
            store(lines, (2, _CENTRED, x), load(lines, (0, y & BOX_ROWS - 1, x)) - mean)
        else:
            store(lines, (1, y & BOX_ROWS - 1, x), mean)


@part
def take_in(row: int, plane: Plane, ends: Ends) -> None:
    """The first estimate in this row of cells. Each box lags its radius behind what it sums."""
    lines, estimate, border = ends.lines, plane.estimate, plane.q - 1
    channels, slot = estimate.shape[1], (row + border) % len(estimate)
    for half in range(2):
        y, length = 2 * (row + RADIUS) + half, ends.width * channels
        for x in range(0, length, LANES):
            short_loop()
            value = load(ends.pixels, y * ends.stride + x, length - x if y < ends.height else 0)
            store(lines, (0, y & BOX_ROWS - 1, MARGIN * channels + x), value / ends.unit)
        for turn in range(2):
            short_loop()
            _box_means(y - (turn + 1) * RADIUS, turn, channels, ends)
        for e in range(2 * channels):
            first = (MARGIN + (e & 1)) * channels + (e >> 1)
            for x in range(ends.width >> 1):
                short_loop()
                pixel = lines[2, _CENTRED, np.uint64(first + 2 * channels * x)]
                estimate[slot, e >> 1, 2 * half + (e & 1), np.uint64(border + x)] = pixel
    too_large = 0
    for c in range(channels):
        for x in range(0, border + (ends.width >> 1), LANES):
            short_loop()
            four = load_four(estimate, (slot, c), x)
            too_large |= bits(abs(four) > _LARGEST_PIXEL)
            store_four(plane.noisy, (slot, c), x, four)
            store_four(plane.rounded, (slot, c), x, narrowed(minimum(four, 2**30), plane.rounded))
    for above in range(row, row + plane.q if too_large else row):
        short_loop()
        plane.fits[above] = False


@part
def give_out(row: int, plane: Plane, ends: Ends) -> None:
    """What the steps have removed from this row of cells."""
    noisy, estimate, removed, (top, left) = plane.noisy, plane.estimate, ends.removed, ends.corner
    slot, first = (row + plane.q - 1) % len(noisy), left + plane.q - 1
    for e in range(4 * noisy.shape[1] if 0 <= row - top < len(removed) else 0):
        for x in range(removed.shape[2]):
            short_loop()
            at = slot, e >> 2, e & 3, np.uint64(first + x)
            removed[row - top, e >> 1 & 1, x, e & 1, e >> 2] = (
                noisy[at] - estimate[at]
            ) * ends.unit
