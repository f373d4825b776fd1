"""Atoms, with whatever coders derive from them."""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fewatoms.base.parallel import serial_blas
from fewatoms.coding.checks import finite_rows, real_rows, working_dtype
from fewatoms.errors import InputError

Derived = TypeVar("Derived")


class Dictionary:
    """A copy of the atoms that keeps the Gram matrix and the like between calls.

    It goes wherever atoms go, and threads may share it. Do not write to its arrays. `n_signals`
    says how many signals it will code, if those are too few to be worth much preparation.
    """

    def __init__(self, atoms: Any, dtype: Any = None, n_signals: float = math.inf) -> None:
        rows = real_rows("atoms", atoms)
        if not len(rows):
            raise InputError("atoms must hold at least one atom")
        dtype = working_dtype(rows if dtype is None else np.empty(0, dtype))
        with np.errstate(over="ignore"):
            self.atoms = finite_rows("atoms", np.array(rows, dtype, order="C"), dtype)
        self.n_atoms, self.n_features = self.atoms.shape
        self.dtype, self.n_signals = self.atoms.dtype, n_signals
        self._derived: dict[Any, Any] = {}
        self._lock = threading.RLock()

    @staticmethod
    def of(atoms: Any, dtype: Any, n_signals: float = math.inf) -> "Dictionary":
        """An array or a Dictionary as a Dictionary of that precision."""
        if not isinstance(atoms, Dictionary):
            return Dictionary(atoms, dtype, n_signals)
        return atoms if atoms.dtype == dtype else atoms.derived(_other_precision)

    def derived(self, build: Callable[..., Derived], *hints: Any) -> Derived:
        """build(self, *hints), computed once. Coders keep their layouts of the atoms this way."""
        with self._lock:
            if build not in self._derived:
                with serial_blas():
                    self._derived[build] = build(self, *hints)
            return self._derived[build]

    @property
    def in_float64(self) -> "Dictionary":
        return Dictionary.of(self, np.float64)

    @property
    def gram(self) -> np.ndarray:
        return self.derived(_gram)

    @property
    def norms(self) -> np.ndarray:
        """The length of each atom, in float64."""
        return self.derived(_norms)

    @property
    def largest_eigenvalue(self) -> float:
        """Of the Gram matrix, computed in float64."""
        return self.derived(_largest_eigenvalue)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        view = self.atoms.view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __len__(self) -> int:
        return self.n_atoms

    def __reduce__(self) -> tuple[Any, ...]:
        return Dictionary, (self.atoms,)

    def __repr__(self) -> str:
        return f"Dictionary({self.n_atoms} atoms of {self.n_features} entries, {self.dtype})"


def _other_precision(dictionary: Dictionary) -> Dictionary:
    dtype = "float32" if dictionary.dtype == "float64" else "float64"
    return Dictionary(dictionary.atoms, dtype, dictionary.n_signals)


def _gram(dictionary: Dictionary) -> np.ndarray:
    return dictionary.atoms @ dictionary.atoms.T


def _norms(dictionary: Dictionary) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", dictionary.atoms, dictionary.atoms, dtype=np.float64))


def _largest_eigenvalue(dictionary: Dictionary) -> float:
    atoms = dictionary.atoms.astype(np.float64)
    smaller = atoms if dictionary.n_atoms <= dictionary.n_features else atoms.T
    return float(np.linalg.eigvalsh(smaller @ smaller.T)[-1])
