"""Atoms to start learning from."""

import math
from collections.abc import Sequence

import numpy as np

from fewatoms.base.checks import whole_number
from fewatoms.coding.checks import parts
from fewatoms.coding.coder import Coder
from fewatoms.errors import InputError


def dct_atoms(signal_shape: Sequence[int], n_atoms: int) -> np.ndarray:
    """An overcomplete DCT for flattened signals of this shape, as unit rows in float64.

    The atoms are products of one cosine for each axis, and all but the first have mean 0. Where
    no grid of frequencies has exactly `n_atoms` points, the highest spare ones are left out.
    """
    whole_number("n_atoms", n_atoms)
    for side in signal_shape:
        whole_number("a side of signal_shape", side)
    counts = list(signal_shape)
    while math.prod(counts) < n_atoms:
        # Finer frequencies gain nothing on a short axis, such as that of colours.
        axes = [i for i, side in enumerate(signal_shape) if side >= min(max(signal_shape), 5)]
        counts[min(axes, key=lambda i: counts[i] / signal_shape[i])] += 1
    grid = np.indices(counts).reshape(len(counts), -1)
    height = np.square(grid.T / counts).sum(axis=1)
    for side, count, frequencies in zip(signal_shape, counts, grid, strict=True):
        basis = np.arange(side) * count // side  # these stay, so that the atoms span every signal
        height += len(counts) * ~np.isin(frequencies, basis)
    kept = grid[:, np.sort(np.argsort(height, kind="stable")[:n_atoms])]
    atoms = np.ones((n_atoms, 1))
    for side, count, frequencies in zip(signal_shape, counts, kept, strict=True):
        cosines = _cosines(side, count, frequencies)
        atoms = (atoms[:, :, None] * cosines[:, None, :]).reshape(n_atoms, -1)
    return atoms


def _cosines(side: int, count: int, frequencies: np.ndarray) -> np.ndarray:
    if side == 1:
        return np.ones((len(frequencies), 1))
    # Half a sample's shift makes a complete set orthogonal; a larger set spreads better without it.
    places = np.arange(side) + (0.5 if count == side else 0)
    different, copies = np.unique(frequencies, return_inverse=True)
    cosines = np.cos(np.pi / count * np.outer(different, places))
    cosines -= (different[:, None] > 0) * cosines.mean(axis=1, keepdims=True)
    return (cosines / np.linalg.norm(cosines, axis=1, keepdims=True))[copies]


def dct_shape(n_features: int, signal_shape: Sequence[int] | None) -> tuple[int, ...]:
    """`signal_shape`, checked; by default a square if the length allows, and else a line."""
    if signal_shape is None:
        side = math.isqrt(n_features)
        return (side, side) if side * side == n_features else (n_features,)
    shape = tuple(np.ravel(signal_shape).tolist())
    for side in shape:
        whole_number("a side of signal_shape", side)
    if not shape or math.prod(shape) != n_features:
        raise InputError(f"signal_shape {shape} does not fit signals of {n_features} entries")
    return shape


def positive_part(rows: np.ndarray, coder: Coder) -> np.ndarray:
    """Of each row, or of its negative if that is larger and a code can change the sign."""
    if not coder.nonnegative:
        rows = np.where((rows * abs(rows)).sum(axis=1, keepdims=True) < 0, -rows, rows)
    return rows.clip(min=0)


def drawn_atoms(
    sample: np.ndarray, n_atoms: int, rng: np.random.Generator, nonnegative: bool = False
) -> np.ndarray:
    """Different non-zero rows of the sample, and noise for as many as it lacks."""
    atoms = rng.standard_normal((n_atoms, sample.shape[1])).astype(sample.dtype)
    atoms = abs(atoms) if nonnegative else atoms
    different = np.unique(sample[sample.any(axis=1)], axis=0)
    drawn = rng.permutation(different)[:n_atoms]
    atoms[: len(drawn)] = drawn
    return unit_rows(atoms)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """A copy with rows of length 1, or 0. Those of length 1 keep their bits, for exact resuming."""
    reals = parts(np.ascontiguousarray(rows))
    norms = np.sqrt(np.einsum("ij,ij->i", reals, reals, dtype=np.float64))
    norms[(norms == 0) | (abs(norms - 1) < 8 * np.finfo(rows.dtype).eps)] = 1
    return (rows / norms[:, None]).astype(rows.dtype)
