"""What `learn_dictionary` returns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewatoms.base.archive import PathLike, loaded_arrays, save_arrays
from fewatoms.base.arrays import Array, to_numpy
from fewatoms.coding.dictionary import Dictionary
from fewatoms.errors import InputError

_KIND = "learned dictionary"


@dataclass(frozen=True, eq=False, repr=False)
class LearnedDictionary:
    """Atoms and their history. It goes wherever atoms go, and as `init` it resumes learning."""

    atoms: Array
    """Rows of length 1: a tensor beside the signals, if those were one."""
    errors: np.ndarray
    """The coder's own objective after each iteration, averaged over the signals."""
    rms_errors: np.ndarray
    """The root mean square of the residual's entries after each iteration."""
    weights: np.ndarray
    """Each atom's sum of squared coefficients over recent signals: how much it carries."""
    n_seen: int
    """How many signals the iterations have coded in all."""

    @property
    def n_iter(self) -> int:
        return len(self.errors)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(to_numpy(self.atoms), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"LearnedDictionary(atoms of shape {self.atoms.shape}, {self.n_iter} iterations)"

    def save(self, path: PathLike) -> None:
        """Write an .npz file that holds no pickle."""
        save_arrays(path, _KIND, vars(self) | {"atoms": to_numpy(self.atoms)})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with loaded_arrays(path, _KIND) as arrays:
            atoms, n_seen = Dictionary(arrays["atoms"]).atoms, int(arrays["n_seen"])
            errors, rms_errors, weights = (
                arrays[name].astype(np.float64).ravel()
                for name in ("errors", "rms_errors", "weights")
            )
            matching = len(weights) == len(atoms) and len(errors) == len(rms_errors)
            if not matching or n_seen < 0 or weights.min() < 0:
                raise InputError("it is damaged (its arrays do not fit together)")
            return cls(atoms, errors, rms_errors, weights, n_seen)
