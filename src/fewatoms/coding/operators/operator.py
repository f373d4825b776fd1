"""Atoms that are known only by their products."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fewatoms.coding import checks
from fewatoms.coding.dictionary import Dictionary, Matrix
from fewatoms.errors import InputError

_BLOCK_VALUES = 2**22
_MOST_VALUES_READ = 2**31
# After k steps from a random start in n dimensions, Lanczos's estimate is a share e too low with a
# chance of at most 1.65 sqrt(n) exp(-sqrt(e) (2k - 1)) (Kuczynski and Wozniakowski, 1992).
_STEPS, _SHORTFALL = 64, 0.05


class Operator(Dictionary):
    """A subclass has `synthesise` and `correlate`, and may know quicker ways to the rest."""

    is_operator: ClassVar[bool] = True
    most_listed: int = 0
    """Up to so many atoms, the products of a `subset` are quicker than the whole's."""

    def _set_sizes(self, shape: tuple[int, ...], entries: Any, dtype: Any) -> None:
        """`entries` is anything with the atoms' dtype."""
        if len(shape) != 2 or not 0 < min(shape) <= max(shape) < 2**31:
            raise InputError(f"atoms must be from 1 to 2**31 rows of numbers, not of shape {shape}")
        self.n_atoms, self.n_features = map(int, shape)
        self.dtype = checks.dtype_for(entries, dtype)
        self.is_complex = self.dtype.kind == "c"

    def subset(self, indices: np.ndarray) -> Matrix:
        """The products of the atoms with these numbers, which are in order."""
        raise NotImplementedError

    def fetch(self, indices: np.ndarray) -> np.ndarray:
        return self.synthesise(self._one_hot(indices, self.n_atoms))

    def reconstruct(self, codes: Any) -> np.ndarray:
        """`synthesise` for a `scipy.sparse` matrix of codes."""
        signals = np.empty((codes.shape[0], self.n_features), self.dtype)
        for rows in self._blocks(len(signals)):
            signals[rows] = self.synthesise(codes[rows].toarray().astype(self.dtype, copy=False))
        return signals

    def energies(self, valid: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return (self._energies(valid) * np.square(scales, dtype=float)).astype(scales.dtype)

    def _energies(self, valid: np.ndarray) -> np.ndarray:
        """Each atom's squared length on each row of valid entries, in float64."""
        if self.n_atoms * self.n_features > _MOST_VALUES_READ:
            raise InputError(
                f"OMP needs each atom's length, and an operator of {self.n_atoms} x"
                f" {self.n_features} is too large to read them from: use FISTA"
            )
        energies = np.zeros((len(valid), self.n_atoms))
        if self.n_atoms <= self.n_features:
            for rows in self._blocks(self.n_atoms):
                energies[:, rows] = valid @ _squares(self.fetch(rows)).T
        else:
            for rows in self._blocks(self.n_features):
                columns = self.correlate(self._one_hot(rows, self.n_features))
                energies += valid[:, rows] @ _squares(columns)
        return energies

    @property
    def norms(self) -> np.ndarray:
        return self.derived(_norms)

    @property
    def eigenvalue_range(self) -> tuple[float, float]:
        return self.derived(_eigenvalue_range)

    @property
    def largest_eigenvalue(self) -> float:
        """Of the Gram matrix, or at most 5% more."""
        return self.eigenvalue_range[1]

    @property
    def gram(self) -> np.ndarray:
        raise InputError("a sparse matrix or an operator has no dense Gram matrix")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise InputError("the atoms must be dense here, and not a sparse matrix or an operator")

    def _blocks(self, count: int) -> Iterator[np.ndarray]:
        step = max(_BLOCK_VALUES // max(self.n_atoms, self.n_features), 1)
        return (np.arange(top, min(top + step, count)) for top in range(0, count, step))

    def _one_hot(self, places: np.ndarray, length: int) -> np.ndarray:
        rows = np.zeros((len(places), length), self.dtype)
        rows[np.arange(len(places)), places] = 1
        return rows


def lanczos(atoms: Matrix, steps: int) -> tuple[float, bool]:
    """An estimate from below of the Gram matrix's largest eigenvalue, and whether it is exact."""
    draws = np.random.default_rng(0).standard_normal((1, atoms.n_features << atoms.is_complex))
    vector, last = draws.view(complex) if atoms.is_complex else draws, 0.0
    matrix, length = np.zeros((steps + 1, steps + 1)), float(np.linalg.norm(vector))
    for k in range(steps):
        vector = vector / length
        product = atoms.synthesise(atoms.correlate(vector.astype(atoms.dtype))) - length * last
        matrix[k, k] = np.vdot(vector, product).real
        vector, last = product - matrix[k, k] * vector, vector
        matrix[k + 1, k] = length = float(np.linalg.norm(vector))
        if not math.isfinite(length):
            raise InputError("atoms must be finite, but their products hold NaN or infinity")
        if exact := length <= 2e-6 * matrix.max():
            break
    return float(np.linalg.eigvalsh(matrix[: k + 1, : k + 1])[-1]), bool(exact)


def _eigenvalue_range(operator: Operator) -> tuple[float, float]:
    least, exact = lanczos(operator.in_float64, _STEPS)
    return least, least / (1 - (1e-4 if exact else _SHORTFALL))


def _norms(operator: Operator) -> np.ndarray:
    return np.sqrt(operator._energies(np.ones((1, operator.n_features)))[0])


def _squares(values: np.ndarray) -> np.ndarray:
    return checks.squared(checks.in_double(values))
