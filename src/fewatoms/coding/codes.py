"""Sparse codes: what every coder returns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace, to_numpy
from fewatoms.base.devices import beside
from fewatoms.coding import checks
from fewatoms.coding.dictionary import Dictionary
from fewatoms.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Codes:
    """One sparse row for each signal, in compressed-row form.

    Signal i has `values[indptr[i]:indptr[i + 1]]` on the atoms at the same places of `indices`,
    in no particular order. The codes of tensors hold tensors, on the same device.
    """

    indptr: Array
    indices: Array
    values: Array
    n_atoms: int
    converged: Array | None = None
    """Whether each signal met the coder's tolerance or bound; None if the coder has neither."""
    history: Array | None = None
    """The objective, signals x steps, if the coder was asked to record it."""

    @classmethod
    def from_dense(cls, dense: Array, **reports: Array | None) -> Self:
        xp, (count, n_atoms), dense = namespace(dense), dense.shape, dense.ravel()
        (places,) = xp.where(dense != 0)
        if count == 1 and xp is np:  # a call for one signal is mostly such small steps
            indptr = np.array([0, len(places)])
            return cls(indptr, places.astype(np.int32), dense[places], n_atoms, **reports)
        indptr = xp.searchsorted(places, n_atoms * xp.arange(count + 1, device=dense.device))
        return cls(indptr, astype(places % n_atoms, "int32"), dense[places], n_atoms, **reports)

    @classmethod
    def concatenate(cls, parts: Iterable[Self], count: int | None = None) -> Self:
        """The rows of all parts. A history that ends early keeps its last value.

        Given the `count` of rows, each part is copied as it comes, and the next reuses its memory.
        """
        room = 0
        if count is None:
            parts = list(parts)
            count, room = sum(map(len, parts)), sum(part.nnz for part in parts)
        parts = iter(parts)
        if len(first := next(parts)) == count:
            return first
        xp, rows, end = namespace(first.values), 0, 0
        indptr = xp.zeros(count + 1, dtype=xp.int64, device=first.values.device)
        entries, flags, histories = [first.indices[:0], first.values[:0]], [], []
        for part in chain([first], parts):
            indptr[rows + 1 : rows + len(part) + 1] = part.indptr[1:] + end
            rows, start, end = rows + len(part), end, end + part.nnz
            if end > len(entries[0]):
                if end > room:  # what stays untouched takes no memory
                    room = end + min(5 * end * (count - rows) // (4 * rows), 64 * end)
                entries = [_with_room(array[:start], room) for array in entries]
            entries[0][start:end], entries[1][start:end] = part.indices, part.values
            flags += [] if part.converged is None else [part.converged]
            histories += [] if part.history is None else [part.history]
        steps = max((history.shape[1] for history in histories), default=0)
        histories = [h[:, np.arange(steps).clip(max=h.shape[1] - 1)] for h in histories]
        reports = (xp.concatenate(each) if each else None for each in (flags, histories))
        return cls(indptr, entries[0][:end], entries[1][:end], first.n_atoms, *reports)

    def beside(self, model: Any) -> Self:
        """As tensors on the device of `model` if that is a tensor, and else as NumPy arrays."""
        arrays = {name: a for name, a in vars(self).items() if name != "n_atoms" and a is not None}
        return replace(self, **{name: beside(a, model) for name, a in arrays.items()})

    def take(self, rows: Array) -> Self:
        """The codes of the signals with these numbers."""
        counts = self.counts[rows]
        indptr = offsets(counts)
        shifts = self.indptr[rows] - indptr[:-1]
        shifts = shifts.repeat_interleave(counts) if is_tensor(shifts) else shifts.repeat(counts)
        places = shifts + namespace(shifts).arange(len(shifts), device=shifts.device)
        converged, history = (a if a is None else a[rows] for a in (self.converged, self.history))
        indices, values = self.indices[places], self.values[places]
        return type(self)(indptr, indices, values, self.n_atoms, converged, history)

    def with_rows(self, rows: Array, better: Self) -> Self:
        """With other codes, rounded to this precision, for the signals with these numbers."""
        order = namespace(rows).arange(len(self), device=rows.device)
        order[rows] = len(self) + order[: len(rows)]
        better = replace(better, values=like(better.values, self.values))
        return self.concatenate([self, better]).take(order)

    def where(self, kept: Array) -> Self:
        """With only the values for which `kept` is True."""
        indptr = offsets(kept)[self.indptr]
        return replace(self, indptr=indptr, indices=self.indices[kept], values=self.values[kept])

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __repr__(self) -> str:
        return f"Codes({len(self)} signals, {self.n_atoms} atoms, {self.nnz} non-zeros)"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_atoms

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def nnz(self) -> int:
        return len(self.values)

    @property
    def counts(self) -> Array:
        """How many atoms each signal uses."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> Array:
        """The signal that each of `values` belongs to."""
        if is_tensor(self.values):
            return namespace(self.values).repeat_interleave(self.counts, output_size=self.nnz)
        return np.repeat(np.arange(len(self)), self.counts)

    def toarray(self) -> Array:
        xp = namespace(self.values)
        dense = xp.zeros(self.shape, dtype=self.dtype, device=self.values.device)
        dense[self.rows, self.indices] = self.values
        return dense

    def tocsr(self) -> Any:
        """A copy as a `scipy.sparse.csr_array` with sorted indices."""
        return self._sparse().sorted_indices()

    def reconstruct(self, atoms: Any) -> Array:
        """The signals that these codes describe: codes @ atoms."""
        values = self.values
        if not (is_tensor(values) and is_tensor(atoms)):
            dictionary = Dictionary.of(atoms, checks.working_dtype(values))
            atoms = dictionary if dictionary.is_operator else dictionary.atoms
        if len(atoms) != self.n_atoms:
            raise InputError(f"the codes are for {self.n_atoms} atoms, not {len(atoms)}")
        if isinstance(atoms, Dictionary):
            return beside(atoms.reconstruct(self._sparse()), values)  # type: ignore[attr-defined]
        if not is_tensor(values):
            return self._sparse() @ atoms
        atoms = beside(atoms, values)
        if checks.is_complex(atoms) or checks.is_complex(values):
            dtype = checks.dtype_for(atoms, checks.working_dtype(values)).name
            return astype(self.toarray(), dtype) @ astype(atoms, dtype)
        return namespace(values).nn.functional.embedding_bag(
            astype(self.indices, "int64"),
            like(atoms, values),
            self.indptr[:-1],
            mode="sum",
            per_sample_weights=values,
        )

    def _sparse(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(tuple(map(to_numpy, (self.values, self.indices, self.indptr))), self.shape)


def _with_room(array: Array, size: int) -> Array:
    longer = namespace(array).empty(size, dtype=array.dtype, device=array.device)
    longer[: len(array)] = array
    return longer


def offsets(counts: Array) -> Array:
    """The `indptr` of rows with these counts."""
    xp = namespace(counts)
    indptr = xp.zeros(len(counts) + 1, dtype=xp.int64, device=counts.device)
    xp.cumsum(counts, 0, out=indptr[1:])
    return indptr
