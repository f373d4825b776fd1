"""The arrays that the kernel of the steps works on.

Pixels, codes and features come in fours: see `kernels.fours`. A four of pixels is one channel of
a cell of 2 x 2. A ring holds row r at r modulo its length.
"""

from typing import NamedTuple

import numpy as np

CHUNK = 48
"""Patches that go through the products together, in the L1 cache."""
MARGIN = 16
"""Columns around the activity and the lines: whole vectors, and further than any tap reaches."""
RADIUS, BOX_ROWS = 15, 32
"""`weights.MEAN_RADIUS`, which the lines are laid out for; and a power of 2 that holds the rows of
such a box, and the one that has just left it."""


class Ends(NamedTuple):
    """The pixels that come in, and the noise that goes out."""

    pixels: np.ndarray
    """Flat. Each row is (X, C), and they start `stride` apart."""
    stride: int
    height: int
    width: int
    unit: np.float32
    shares: np.ndarray
    """For each entry of a line: 1 over how many columns its box holds, or 0 in the margin."""
    lines: np.ndarray
    """(3, BOX_ROWS, entries): rings of the pixels and of their box means, and then scratch."""
    removed: np.ndarray
    """(rows, 2, columns, 2, C): the result for the cells from `corner` on."""
    corner: tuple[int, int]


class Plane(NamedTuple):
    """Pixels are rings of (rows of cells, C) fours, within a border of q - 1 cells of zeros."""

    q: int
    """Half a patch's side."""
    regions: np.ndarray
    """(top, bottom, left, right) of the patches that each step computes. Beyond them it sees
    what it would beyond the image."""
    lags: np.ndarray
    """How many rows each step is behind the first: those that the steps before look ahead."""
    noisy: np.ndarray
    estimate: np.ndarray
    rounded: np.ndarray
    """The estimate as shorts."""
    fits: np.ndarray
    """For each row of patches, whether shorts can hold it."""
    level: np.ndarray
    spectrum: np.ndarray
    """For each patch, its cell in the `Noise`. Those cells are at least 8 patches wide."""


class Rings(NamedTuple):
    """The fours that pass from row to row."""

    codes: np.ndarray
    """(rows, chunks, atoms / 4), relative to their patch's level."""
    context: np.ndarray
    """(rows, chunks, features / 4)"""
    activity: np.ndarray
    """(steps, rows, features / 4): those that each step's mix sees."""
    removed: np.ndarray
    """(steps, q, C): the sum of the patches so far, in the rows of cells that they still cover."""


class Scratch(NamedTuple):
    sums: np.ndarray
    """The result of a product."""
    small: np.ndarray
    """The input of one in the threshold network."""
    in_chunk: np.ndarray
    """The offsets of a patch's words in a chunk."""
    in_ring: np.ndarray
