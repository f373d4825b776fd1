"""`scipy.sparse` matrices and linear operators as dictionaries."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fewatoms.coding import checks
from fewatoms.coding.operators.convolution import Convolution, Shifts
from fewatoms.coding.operators.operator import Operator
from fewatoms.errors import InputError

_MOST_MISMATCH = 0.05  # an adjoint may be approximate, as many for tomography are
_users_code = threading.RLock()  # an operator may keep buffers, which threads must not share


def kind_of(atoms: Any) -> type[Operator]:
    if isinstance(atoms, Convolution):
        return Shifts
    return SparseAtoms if checks.is_sparse(atoms) else LinearAtoms


class SparseAtoms(Operator):
    def _adopt(self, atoms: Any, dtype: Any) -> Any:
        rows = checks.number_rows("atoms", atoms, sparse=True)
        self._set_sizes(rows.shape, rows, dtype)
        with np.errstate(over="ignore"):
            matrix = csr_array(rows.matrix, dtype=self.dtype, copy=True)
        matrix.sum_duplicates()
        checks.finite_rows("atoms", matrix.data, self.dtype)
        self.most_listed, self._transposed = self.n_atoms // 4, matrix.T
        return matrix

    def synthesise(self, codes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._transposed @ codes.T).T)

    def correlate(self, signals: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.source @ signals.conj().T).T.conj())

    def subset(self, indices: np.ndarray) -> Operator:
        return SparseAtoms(self.source[indices])

    def fetch(self, indices: np.ndarray) -> np.ndarray:
        return self.source[indices].toarray()

    def reconstruct(self, codes: Any) -> np.ndarray:
        return (codes @ self.source).toarray()

    def _energies(self, valid: np.ndarray) -> np.ndarray:
        return (abs(self.source).astype(np.float64).power(2) @ valid.T).T


class LinearAtoms(Operator):
    """Anything with a `shape`, `matvec` and `rmatvec`, as in SciPy and PyLops.

    It is only ever given vectors. Given a matrix, SciPy would pass on columns of shape (n, 1),
    which a function such as `fft` transforms along the wrong axis without a word.
    """

    def _adopt(self, atoms: Any, dtype: Any) -> Any:
        declared = np.empty(0, getattr(atoms, "dtype", None))
        self._set_sizes(tuple(atoms.shape), declared, dtype)
        rng = np.random.default_rng(0)
        signal = rng.standard_normal(self.n_features).astype(np.result_type(declared, np.float32))
        with _users_code:
            product = np.ravel(atoms.matvec(signal.copy())).copy()
            code = product * rng.uniform(0.5, 1.5, len(product)).astype(np.float32)
            try:
                back = np.ravel(atoms.rmatvec(code.copy())).copy()
            except (AttributeError, NotImplementedError) as error:
                raise InputError("an operator needs rmatvec, its adjoint, as well") from error
        if not (np.isfinite(product).all() and np.isfinite(back).all()):
            raise InputError("atoms must be finite, but their products hold NaN or infinity")
        one, other = (
            np.vdot(checks.in_double(a), b).item() for a, b in ((code, product), (back, signal))
        )
        if abs(one - other) > _MOST_MISMATCH * abs(one):
            raise InputError(
                "the operator's rmatvec is not the adjoint of its matvec: <u, Av> is"
                f" {one:.4g}, but <A^H u, v> is {other:.4g}"
            )
        self._is_real = not any(map(checks.is_complex, (declared, product, back)))
        self._set_sizes(tuple(atoms.shape), declared if self._is_real else 1j * declared, dtype)
        return atoms

    def synthesise(self, codes: np.ndarray) -> np.ndarray:
        return self._conjugated(self.source.rmatvec, codes, self.n_features)

    def correlate(self, signals: np.ndarray) -> np.ndarray:
        return self._conjugated(self.source.matvec, signals, self.n_atoms)

    def _conjugated(self, product: Callable[..., Any], rows: np.ndarray, length: int) -> np.ndarray:
        if self._is_real and checks.is_complex(rows):  # it might drop an imaginary part
            real, imaginary = (self._conjugated(product, x, length) for x in (rows.real, rows.imag))
            return real + 1j * imaginary
        results = np.empty((len(rows), length), rows.dtype)
        with _users_code:
            for row, result in zip(np.conjugate(rows), results, strict=True):
                result[:] = np.ravel(product(row))
        return results.conj()
