"""Atoms, with whatever coders derive from them."""

import math
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.base.parallel import serial_blas
from fewatoms.coding import checks
from fewatoms.errors import InputError

Derived = TypeVar("Derived")


class Matrix:
    """The products that the coders on arrays need, with a NumPy array or a tensor as the atoms."""

    is_operator: ClassVar[bool] = False
    """True if there are no `atoms`, and only their products are known."""

    def __init__(self, atoms: Array) -> None:
        self.atoms, self.dtype, self.is_complex = atoms, atoms.dtype, checks.is_complex(atoms)
        self.n_atoms, self.n_features = atoms.shape

    def synthesise(self, codes: Array) -> Array:
        """z D."""
        return codes @ self.atoms

    def correlate(self, signals: Array) -> Array:
        """x D^H: each signal's inner product with each atom."""
        return (signals.conj() @ self.atoms.T).conj() if self.is_complex else signals @ self.atoms.T

    def fetch(self, indices: Array) -> Array:
        """The atoms with these numbers."""
        return self.atoms[indices]

    def energies(self, valid: Array, scales: Array) -> Array:
        """Each atom's squared length times its scale's square, on each row of valid entries."""
        return like(valid, scales) @ checks.squared(self.atoms * scales[:, None]).T


class Dictionary(Matrix):
    """A copy of the atoms that keeps the Gram matrix and the like between calls.

    It goes wherever atoms go, and threads may share it. Do not write to its arrays. `n_signals`
    says how many signals it will code, if those are too few to be worth much preparation. The
    atoms may be a `scipy.sparse` matrix or a `LinearOperator`, which is not copied.
    """

    source: Any

    def __new__(cls, atoms: Any, dtype: Any = None, n_signals: float = math.inf) -> "Dictionary":
        if isinstance(atoms, Dictionary):
            atoms = atoms.source
        if cls is Dictionary and (checks.is_sparse(atoms) or hasattr(atoms, "matvec")):
            from fewatoms.coding.operators.kinds import kind_of

            return super().__new__(kind_of(atoms))
        return super().__new__(cls)

    def __init__(self, atoms: Any, dtype: Any = None, n_signals: float = math.inf) -> None:
        self.n_signals, self._lock = n_signals, threading.RLock()
        self._derived: dict[Any, Any] = {}
        self.source = self._adopt(atoms.source if isinstance(atoms, Dictionary) else atoms, dtype)

    def _adopt(self, atoms: Any, dtype: Any) -> Any:
        """Check the atoms and set the sizes. Returns what another dictionary can be made from."""
        rows = checks.number_rows("atoms", atoms)
        if not len(rows):
            raise InputError("atoms must hold at least one atom")
        dtype = checks.dtype_for(rows, dtype)
        with np.errstate(over="ignore"):
            super().__init__(checks.finite_rows("atoms", np.array(rows, dtype, order="C"), dtype))
        return self.atoms

    @staticmethod
    def of(atoms: Any, dtype: Any, n_signals: float = math.inf) -> "Dictionary":
        """Any atoms as a Dictionary of that precision, which is complex if either is."""
        if not isinstance(atoms, Dictionary):
            return Dictionary(atoms, dtype, n_signals)
        if atoms.dtype == dtype or atoms.dtype == (dtype := checks.dtype_for(atoms, dtype)):
            return atoms
        return atoms.derived(Dictionary, dtype, atoms.n_signals, key=dtype)

    def derived(self, build: Callable[..., Derived], *hints: Any, key: Any = None) -> Derived:
        """build(self, *hints), computed once. Coders keep their layouts of the atoms this way."""
        with self._lock:
            if (build, key) not in self._derived:
                with serial_blas():
                    self._derived[build, key] = build(self, *hints)
            return self._derived[build, key]

    @property
    def in_float64(self) -> "Dictionary":
        return Dictionary.of(self, np.promote_types(self.dtype, np.float64))

    @property
    def in_parts(self) -> "Dictionary":
        """Real atoms for the `checks.parts` of signals and codes: d and then i d, for each d."""
        return self.derived(_in_parts) if self.is_complex else self

    @property
    def gram(self) -> np.ndarray:
        return self.derived(_gram)

    @property
    def norms(self) -> np.ndarray:
        """The length of each atom, in float64."""
        return self.derived(_norms)

    @property
    def longest(self) -> float:
        return float(self.norms.max())

    @property
    def scales(self) -> np.ndarray:
        """What brings each atom to length 1, or 0."""
        return self.derived(_scales)

    @property
    def largest_eigenvalue(self) -> float:
        """Of the Gram matrix, computed in float64."""
        return self.derived(_largest_eigenvalue)

    @property
    def eigenvalue_range(self) -> tuple[float, float]:
        """The least and the most that the largest eigenvalue can be."""
        return self.largest_eigenvalue, self.largest_eigenvalue

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        view = self.atoms.view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __len__(self) -> int:
        return self.n_atoms

    def __reduce__(self) -> tuple[Any, ...]:
        return Dictionary, (self.source, self.dtype)

    def __repr__(self) -> str:
        return f"Dictionary({self.n_atoms} atoms of {self.n_features} entries, {self.dtype})"


def _in_parts(dictionary: Dictionary) -> Dictionary:
    pairs = np.stack([dictionary.atoms, 1j * dictionary.atoms], axis=1)
    return Dictionary(checks.parts(pairs).reshape(2 * len(pairs), -1))


def _gram(dictionary: Dictionary) -> np.ndarray:
    return dictionary.correlate(dictionary.atoms)


def _norms(dictionary: Dictionary) -> np.ndarray:
    atoms = checks.parts(dictionary.atoms)
    return np.sqrt(np.einsum("ij,ij->i", atoms, atoms, dtype=np.float64))


def _scales(dictionary: Dictionary) -> np.ndarray:
    floats, norms = np.finfo(dictionary.dtype), dictionary.norms
    return np.divide(1, norms, out=np.zeros(len(norms), floats.dtype), where=norms > floats.tiny)


def _largest_eigenvalue(dictionary: Dictionary) -> float:
    atoms = checks.in_double(dictionary.atoms)
    smaller = atoms if dictionary.n_atoms <= dictionary.n_features else atoms.T
    return float(np.linalg.eigvalsh(smaller @ smaller.conj().T)[-1])
