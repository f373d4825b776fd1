"""Orthogonal matching pursuit."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.checks import non_negative, whole_number
from fewatoms.base.parallel import map_threads
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.omp.kernel import pursue
from fewatoms.coding.omp.options import Options
from fewatoms.coding.omp.pursuit import DEPENDENT, Layout, Slots, correlate
from fewatoms.errors import InputError
from fewatoms.kernels.panel import panel_width, whole_panels
from fewatoms.kernels.vector import aligned_empty

_BLOCK = 48  # signals whose correlations come from one matrix product
_MOST_ATOMS_FOR_GRAM = 8192
_QUICK = 2e8  # multiply-adds: a millisecond or two


class Rounding(NamedTuple):
    """Shares of energy that cannot be told from 0."""

    exact: float
    """Of a signal, in its residual."""
    dependent: float
    """Of an atom, outside the span of the chosen ones."""


_SINGLE, _DOUBLE = 2.0**-23, 2.0**-52
FLOAT32 = Rounding((4 * _SINGLE) ** 2, DEPENDENT * _SINGLE)
FLOAT64 = Rounding((64 * _DOUBLE) ** 2, DEPENDENT * _DOUBLE)
PROMOTED = Rounding(FLOAT32.exact, (64 * _SINGLE) ** 2)
"""For float32 values in float64 arithmetic: their own rounding must not be fitted."""


@dataclass(frozen=True)
class OMP(Coder):
    """Minimise |x - zD|_2 with `n_nonzero` atoms, or the atoms for |x - zD|_2 <= `max_error`.

    Each step adds the atom at the smallest angle to the residual, and fits all the chosen atoms
    again by least squares. Given both limits, it stops at the first. The lengths of the atoms do
    not affect the choice. A code that rounding cuts short in float32 is found again in float64.
    """

    n_nonzero: int | None = None
    max_error: float | None = None
    """With `valid=`, it bounds the error on the valid entries."""
    nonnegative: bool = False
    order_recursive: bool = False
    """Add the atom that lowers the error most: slower, and a little closer."""

    accepts: ClassVar[frozenset[str]] = frozenset({"valid"})
    greedy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.n_nonzero is None and self.max_error is None:
            raise InputError("OMP needs n_nonzero, max_error or both")
        if self.n_nonzero is not None:
            whole_number("n_nonzero", self.n_nonzero)
        if self.max_error is not None:
            non_negative("max_error", self.max_error)

    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        """The number of atoms under an error bound, and otherwise 0.5 |x - zD|^2."""
        return codes.counts if self.max_error else 0.5 * squared_errors

    def prepare(self, dictionary: Dictionary, masked: bool, threads: int) -> None:
        if not masked and _full_gram_is_faster(dictionary, self.limit(dictionary)):
            dictionary.derived(_unit_gram, threads)

    def is_quick(self, count: int, dictionary: Dictionary) -> bool:
        steps = 3 if self.max_error else self.limit(dictionary)  # a guess, under a bound
        work = dictionary.atoms.size + dictionary.n_atoms * steps * (steps + 10) + 5000
        return count * work < _QUICK

    def batch_size(self, dictionary: Dictionary) -> int:
        return 2 * super().batch_size(dictionary)

    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        return self.code_by(self._pursue, batch, dictionary)

    def code_by(self, pursuit: Callable[..., Codes], batch: Batch, dictionary: Any) -> Codes:
        """Run pursuit(batch, dictionary, rounding), in as much precision as each signal needs.

        It reports as converged the codes within the bound, and the exact fits.
        """
        single = batch.signals.itemsize == 4
        codes = pursuit(batch, dictionary, FLOAT32 if single else FLOAT64)
        if single and len(short := self._cut_short(codes, dictionary)):
            better = pursuit(batch.in_float64(short), dictionary.in_float64, PROMOTED)
            codes = codes.with_rows(short, better)
        return replace(codes, converged=None) if self.max_error is None else codes

    @property
    def squared_bound(self) -> float:
        return min(float(self.max_error or 0), 1e154) ** 2

    def limit(self, dictionary: Any) -> int:
        """The most atoms in a code."""
        return int(min(self.n_nonzero or dictionary.n_atoms, *dictionary.atoms.shape))

    def _cut_short(self, codes: Codes, dictionary: Any) -> Array:
        """The signals that met neither stop. With coherent atoms, rounding can hide a gain."""
        limit = self.limit(dictionary)
        if limit == dictionary.n_features and self.max_error is not None:
            limit += 1  # so many atoms meet any bound
        if codes.nnz == len(codes) * limit:
            return ()
        assert codes.converged is not None
        return namespace(codes.values).where((codes.counts < limit) & ~codes.converged)[0]

    def _pursue(self, batch: Batch, dictionary: Dictionary, rounding: Rounding) -> Codes:
        count, dtype = len(batch.signals), dictionary.dtype
        layout = dictionary.derived(_layout)
        width = len(layout.scales)
        limit = self.limit(dictionary)
        use_gram = batch.valid is None and _full_gram_is_faster(dictionary, limit)
        # Signals take turns if their state fits the cache, or to share a product for Gram rows.
        compact = min(limit, 16) * width <= 2**13
        group = 6 if not use_gram else 3 if compact else 1
        workspace = _kept.workspace if compact else _workspace
        plain = use_gram and not (self.nonnegative or self.order_recursive)
        indptr, reached = np.empty(count + 1, np.int64), np.empty(count, bool)
        indices, values = np.empty(count * limit, np.int32), np.empty(count * limit, dtype)
        pursue(
            batch.signals,
            layout,
            dictionary.derived(_unit_gram) if use_gram else np.empty((0, 0), dtype),
            self.squared_bound,
            rounding.exact,
            None if plain else self._options(batch, layout, use_gram, group, limit),
            *workspace(group, limit, width, dtype, rounding.dependent),
            indptr,
            indices,
            values,
            reached,
        )
        if indptr[-1] < len(values):
            indices, values = indices[: indptr[-1]].copy(), values[: indptr[-1]].copy()
        return Codes(indptr, indices, values, dictionary.n_atoms, reached)

    def _options(
        self, batch: Batch, layout: Layout, use_gram: bool, group: int, limit: int
    ) -> Options:
        dtype, (width, n_features) = layout.atoms.dtype, layout.atoms.shape
        if batch.valid is None:
            valid, lengths = np.ones((1, n_features), dtype), np.ones((1, width), dtype)
        else:
            valid = batch.valid.astype(dtype)
            lengths = valid @ np.square(layout.atoms).T
        return Options(
            bool(self.nonnegative),
            bool(self.order_recursive),
            use_gram,
            valid,
            lengths,
            weights=aligned_empty((group, width), dtype),
            scores=aligned_empty((group, width), dtype),
            probes=np.empty((group, n_features), dtype),
            gram_rows=aligned_empty((group, width), dtype),
            unit_gains=np.zeros((group, limit), dtype),
            feasible=np.empty((group, limit), dtype),
            size=np.empty(group, np.uint32),
            additions=np.empty(group, np.uint32),
        )


def _workspace(
    group: int, limit: int, width: int, dtype: np.dtype, dependent: float
) -> tuple[Slots, np.ndarray]:
    panel = panel_width(dtype)
    odd = limit | 1  # or the panels would crowd into a few sets of the cache
    slots = Slots(
        basis=aligned_empty((group, width // panel, odd, panel), dtype),
        factor=np.empty((group, limit, limit), dtype),
        gains=np.empty((group, limit), dtype),
        code=np.empty((group, limit), dtype),
        support=np.empty((group, limit), np.uint32),
        depth=np.empty(group, np.uint32),
        best=np.empty(group, np.uint32),
        energy=np.empty(group),
        error=np.empty(group),
        live=np.empty(group, np.uint32),
        dependent=dependent,
    )
    return slots, aligned_empty((_BLOCK, width), dtype)


class _Kept(threading.local):
    """Each thread's last small workspace: making one takes longer than coding a signal."""

    def __init__(self) -> None:
        self.workspace = lru_cache(maxsize=1)(_workspace)


_kept = _Kept()


def _layout(dictionary: Dictionary) -> Layout:
    dtype, count, norms = dictionary.dtype, dictionary.n_atoms, dictionary.norms
    width, panel = whole_panels(count, dtype), panel_width(dtype)
    scales, atoms = np.zeros(width, dtype), np.zeros((width, dictionary.n_features), dtype)
    np.divide(1, norms, out=scales[:count], where=norms > np.finfo(dtype).tiny)
    np.multiply(dictionary.atoms, scales[:count, None], out=atoms[:count])
    panels = aligned_empty((width // panel, dictionary.n_features, panel), dtype)
    panels[:] = atoms.reshape(len(panels), panel, -1).transpose(0, 2, 1)
    return Layout(atoms, scales, panels)


def _full_gram_is_faster(dictionary: Dictionary, limit: int) -> bool:
    """Whether to compute the whole Gram matrix, or else each row when an atom is chosen."""
    if dictionary.n_atoms > _MOST_ATOMS_FOR_GRAM:
        return False
    return _is_small(dictionary) or 4 * limit * dictionary.n_signals > dictionary.n_atoms


def _is_small(dictionary: Dictionary) -> bool:
    """Whether the Gram matrix takes no more than a few milliseconds."""
    return dictionary.n_atoms * dictionary.atoms.size <= 2**28


def _unit_gram(dictionary: Dictionary, threads: int = 1) -> np.ndarray:
    atoms, _, panels = dictionary.derived(_layout)
    gram = aligned_empty((len(atoms), len(atoms)), atoms.dtype)
    step = 3 * panels.shape[2]

    def fill(top: int) -> None:
        rows = slice(top, top + step)
        correlate(atoms[rows], panels[: top // panels.shape[2] + 3], gram[rows])
        gram[:top, rows] = gram[rows, :top].T

    if _is_small(dictionary):
        correlate(atoms, panels, gram)
    else:
        list(map_threads(fill, reversed(range(0, len(atoms), step)), threads))
    return gram
