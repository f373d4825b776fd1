"""Sparse codes: what every coder returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewatoms.coding.dictionary import Dictionary
from fewatoms.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Codes:
    """One sparse row for each signal, in compressed-row form.

    Signal i has `values[indptr[i]:indptr[i + 1]]` on the atoms at the same places of `indices`,
    in no particular order.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    n_atoms: int
    converged: np.ndarray | None = None
    """Whether each signal met the coder's tolerance or bound; None if the coder has neither."""
    history: np.ndarray | None = None
    """The objective, signals x steps, if the coder was asked to record it."""

    @classmethod
    def from_dense(cls, dense: np.ndarray, **reports: np.ndarray | None) -> Self:
        used = dense != 0
        indices = np.broadcast_to(np.arange(dense.shape[1], dtype=np.int32), dense.shape)[used]
        return cls(_offsets(used.sum(axis=1)), indices, dense[used], dense.shape[1], **reports)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts. A history that ends early keeps its last value."""
        if len(parts) == 1:
            return parts[0]
        flags = [part.converged for part in parts if part.converged is not None]
        histories = [part.history for part in parts if part.history is not None]
        steps = max((history.shape[1] for history in histories), default=0)
        histories = [np.pad(h, ((0, 0), (0, steps - h.shape[1])), "edge") for h in histories]
        return cls(
            _offsets(np.concatenate([part.counts for part in parts])),
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.values for part in parts]),
            parts[0].n_atoms,
            np.concatenate(flags) if flags else None,
            np.concatenate(histories) if histories else None,
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __repr__(self) -> str:
        return f"Codes({len(self)} signals, {self.n_atoms} atoms, {self.nnz} non-zeros)"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_atoms

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def nnz(self) -> int:
        return len(self.values)

    @property
    def counts(self) -> np.ndarray:
        """How many atoms each signal uses."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The signal that each of `values` belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    def toarray(self) -> np.ndarray:
        dense = np.zeros(self.shape, self.dtype)
        dense[self.rows, self.indices] = self.values
        return dense

    def tocsr(self) -> Any:
        """A copy as a `scipy.sparse.csr_array` with sorted indices."""
        return self._sparse().sorted_indices()

    def reconstruct(self, atoms: np.ndarray | Dictionary) -> np.ndarray:
        """The signals that these codes describe: codes @ atoms."""
        dictionary = Dictionary.of(atoms, self.dtype)
        if dictionary.n_atoms != self.n_atoms:
            raise InputError(f"the codes are for {self.n_atoms} atoms, not {dictionary.n_atoms}")
        return self._sparse() @ dictionary.atoms

    def _sparse(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.indptr), self.shape)


def _offsets(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets
