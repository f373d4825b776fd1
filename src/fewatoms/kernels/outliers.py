"""Finding the few values that stand out from their neighbours."""

import numpy as np

from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import bits, lanes, load, lowest_bit, minimum, splat, where


@kernel
def standing_out(
    values: np.ndarray,
    starts: np.ndarray,
    length: int,
    heights: np.ndarray,
    neighbours: np.ndarray,
    companions: int,
    out: np.ndarray,
) -> int:
    """How many lie over their row's height above, or below, all neighbours but some companions.

    `values` is flat, and `starts` and `neighbours` are offsets in it. `out` gets the places.
    It is quickest if the nearest neighbours come first.
    """
    found = 0
    for row in range(len(starts)):
        for e in range(0, length, lanes(values)):
            at, count = starts[row] + e, length - e
            middle = load(values, at, count)
            low, high = middle - heights[row], middle + heights[row]
            above = below = splat(0, values)
            for i in range(len(neighbours)):
                short_loop()
                neighbour = load(values, at + neighbours[i], count)
                above = where(neighbour > low, above + 1, above)
                below = where(neighbour < high, below + 1, below)
                # By now, nearly every value has too many neighbours on both sides.
                if i == 2 * companions + 1 and not bits(minimum(above, below) <= companions):
                    break
            marks = bits(minimum(above, below) <= companions)
            marks &= (1 << min(count, lanes(values))) - 1
            while marks:
                out[found], found = at + lowest_bit(marks), found + 1
                marks &= marks - 1
    return found
