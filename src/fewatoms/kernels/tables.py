"""Linear interpolation in a table, without the ten passes that NumPy would make."""

import numpy as np

from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import bits, lanes, load, splat, store


@kernel
def _interpolate(x: np.ndarray, line: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    low, slope, zero, last = line[0], line[1], line[2], line[3]
    for start in range(0, len(x), lanes(x)):
        count = len(x) - start if start + lanes(x) > len(x) else lanes(x)
        # For the bias of clipping, most of a picture lies beyond the table.
        if not bits(~((load(x, start, count) - low) * slope >= last)):
            store(out, start, splat(table[-1, 0]), count)
            continue
        for i in range(np.uint64(start), np.uint64(start + count)):
            short_loop()
            position = (x[i] - low) * slope
            position = position if position > zero else zero
            position = position if position < last else last
            whole = np.uint32(position)
            out[i] = table[whole, 0] + (position - np.float32(whole)) * table[whole, 1]


def interpolated(x: np.ndarray, low: float, slope: float, table: np.ndarray) -> np.ndarray:
    """The (value, step) rows of `table` at (x - low) * slope, and flat beyond its ends."""
    flat = np.require(x, requirements=["C", "A", "W"]).ravel()
    out, line = np.empty_like(flat), np.array([low, slope, 0, len(table) - 1], x.dtype)
    _interpolate(flat, line, table.astype(x.dtype), out)
    return out.reshape(x.shape)
