"""Atoms to start learning from."""

import math
from collections.abc import Sequence

import numpy as np

from fewatoms.coding import checks
from fewatoms.errors import InputError


def dct_atoms(signal_shape: Sequence[int], n_atoms: int) -> np.ndarray:
    """An overcomplete DCT for flattened signals of this shape, as unit rows in float64.

    The atoms are products of one cosine for each axis, and all but the first have mean 0. Where
    no grid of frequencies has exactly `n_atoms` points, the highest frequencies are left out.
    """
    checks.whole_number("n_atoms", n_atoms)
    for side in signal_shape:
        checks.whole_number("a side of signal_shape", side)
    counts = list(signal_shape)
    while math.prod(counts) < n_atoms:
        # Finer frequencies gain nothing on a short axis, such as that of colours.
        axes = [i for i, side in enumerate(signal_shape) if side >= min(max(signal_shape), 5)]
        counts[min(axes, key=lambda i: counts[i] / signal_shape[i])] += 1
    grid = np.indices(counts).reshape(len(counts), -1)
    height = np.square(grid.T / counts).sum(axis=1)
    kept = grid[:, np.sort(np.argsort(height, kind="stable")[:n_atoms])]
    atoms = np.ones((n_atoms, 1))
    for side, count, frequencies in zip(signal_shape, counts, kept, strict=True):
        cosines = _cosines(side, count)[frequencies]
        atoms = (atoms[:, :, None] * cosines[:, None, :]).reshape(n_atoms, -1)
    return atoms


def _cosines(side: int, count: int) -> np.ndarray:
    if side == 1:
        return np.ones((count, 1))
    # The half-sample shift makes a complete set orthogonal; an overcomplete one spreads better without.
    places = np.arange(side) + (0.5 if count == side else 0)
    cosines = np.cos(np.pi / count * np.outer(np.arange(count), places))
    cosines[1:] -= cosines[1:].mean(axis=1, keepdims=True)
    return cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
