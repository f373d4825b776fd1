"""OMP on the CPU: which kernel takes a batch, and the arrays that it needs."""

from typing import TYPE_CHECKING

import numpy as np

from fewatoms.base.parallel import map_threads
from fewatoms.coding.coder import Batch, LastResult
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.omp import joint, lockstep, rough, stepwise
from fewatoms.coding.omp.kernel import pursue
from fewatoms.coding.omp.options import Options
from fewatoms.coding.omp.pursuit import Layout, Output, Slots, Stops, correlate
from fewatoms.kernels.panel import panel_width, whole_panels
from fewatoms.kernels.vector import aligned_empty, aligned_zeros, whole_vectors

if TYPE_CHECKING:
    from fewatoms.coding.omp.coder import OMP

MOST_ATOMS_FOR_GRAM = 8192
_BLOCK = 48  # signals whose correlations come from one matrix product


def code(coder: "OMP", batch: Batch, dictionary: Dictionary, stops: Stops) -> Codes:
    huge = dictionary.n_atoms > MOST_ATOMS_FOR_GRAM and not coder.nonnegative
    if dictionary.is_operator or huge:
        return stepwise.code(coder, batch, dictionary, stops)
    limit = coder.limit(dictionary)
    gram = gram_if_faster(dictionary, limit) if batch.valid is None else None
    if dictionary.is_complex or batch.together > 1:
        if gram is None:
            return stepwise.code(coder, batch, dictionary, stops)
        layout, recursive = dictionary.in_parts.derived(_layout), coder.order_recursive
        return joint.code(batch, dictionary.n_atoms, layout, gram, stops, limit, recursive)
    out, done = Output.empty(len(batch.signals), limit, dictionary.dtype), 0
    plain = gram is not None and not (coder.nonnegative or coder.order_recursive)
    if gram is not None and plain and lockstep.suits(dictionary, len(batch.signals)):
        done = lockstep.code(batch.signals, gram, dictionary.derived(_rough), stops, limit, out)
    if done < len(batch.signals):
        layout = dictionary.derived(_layout)
        width, use_gram = len(layout.scales), gram is not None
        # Signals take turns if their state fits the cache, or to share a product for Gram rows.
        compact = min(limit, 16) * width <= 2**13
        group = 6 if not use_gram else 2 if compact else 1
        workspace = _kept.of if compact else _workspace
        pursue(
            batch.signals,
            done,
            layout,
            gram if use_gram else np.empty((0, 0), dictionary.dtype),
            stops,
            None if plain else _options(coder, batch, layout, use_gram, group, limit),
            *workspace(group, limit, width, dictionary.dtype, stops.dependent),
            out,
        )
    return out.codes(dictionary.n_atoms)


def _options(
    coder: "OMP", batch: Batch, layout: Layout, use_gram: bool, group: int, limit: int
) -> Options:
    dtype, (width, n_features) = layout.atoms.dtype, layout.atoms.shape
    if batch.valid is None:
        valid, lengths = np.ones((1, n_features), dtype), np.ones((1, width), dtype)
    else:
        valid = batch.valid.astype(dtype)
        lengths = valid @ np.square(layout.atoms).T
    return Options(
        bool(coder.nonnegative),
        bool(coder.order_recursive),
        use_gram,
        valid,
        lengths,
        weights=aligned_empty((group, width), dtype),
        scores=aligned_empty((group, width), dtype),
        probes=np.empty((group, n_features), dtype),
        gram_rows=aligned_empty((group, width), dtype),
        unit_gains=np.zeros((group, whole_vectors(limit, dtype)), dtype),
        feasible=np.empty((group, limit), dtype),
        size=np.empty(group, np.uint32),
        additions=np.empty(group, np.uint32),
    )


def _workspace(
    group: int, limit: int, width: int, dtype: np.dtype, dependent: float
) -> tuple[Slots, np.ndarray]:
    panel, places = panel_width(dtype), whole_vectors(limit, dtype)
    odd = limit | 1  # or the panels would crowd into a few sets of the cache
    slots = Slots(
        basis=aligned_empty((group, width // panel, odd, panel), dtype),
        factor=aligned_zeros((group, limit, places), dtype),
        inverses=np.empty((group, limit), dtype),
        gains=aligned_zeros((group, places), dtype),
        code=aligned_zeros((group, places), dtype),
        support=np.empty((group, limit), np.uint32),
        depth=np.empty(group, np.uint32),
        best=np.empty(group, np.uint32),
        energy=np.empty(group),
        error=np.empty(group),
        live=np.empty(group, np.uint32),
        dependent=dependent,
    )
    return slots, aligned_empty((_BLOCK, width), dtype)


_kept = LastResult(_workspace)


def _layout(dictionary: Dictionary) -> Layout:
    dtype, count = dictionary.dtype, dictionary.n_atoms
    width, panel = whole_panels(count, dtype), panel_width(dtype)
    scales, atoms = np.zeros(width, dtype), np.zeros((width, dictionary.n_features), dtype)
    scales[:count] = dictionary.scales
    np.multiply(dictionary.atoms, scales[:count, None], out=atoms[:count])
    panels = aligned_empty((width // panel, dictionary.n_features, panel), dtype)
    panels[:] = atoms.reshape(len(panels), panel, -1).transpose(0, 2, 1)
    return Layout(atoms, scales, panels)


def _rough(dictionary: Dictionary) -> rough.Rough:
    return rough.rounded(dictionary.derived(_layout), dictionary.derived(_unit_gram, 1))


def gram_if_faster(dictionary: Dictionary, limit: int, threads: int = 1) -> np.ndarray | None:
    """The unit atoms' Gram matrix, unless it is quicker to compute a row for each chosen atom."""
    if dictionary.n_atoms > MOST_ATOMS_FOR_GRAM:
        return None
    if _is_small(dictionary) or 4 * limit * dictionary.n_signals > dictionary.n_atoms:
        return dictionary.derived(_unit_gram, threads)
    return None


def _is_small(dictionary: Dictionary) -> bool:
    """Whether the Gram matrix takes no more than a few milliseconds."""
    return dictionary.n_atoms * dictionary.atoms.size <= 2**28


def _unit_gram(dictionary: Dictionary, threads: int) -> np.ndarray:
    atoms, _, panels = dictionary.in_parts.derived(_layout)
    rows = atoms[::2].copy() if dictionary.is_complex else atoms
    gram, step = aligned_empty((len(rows), len(atoms)), atoms.dtype), 3 * panels.shape[2]

    def fill(top: int) -> None:
        part = slice(top, top + step)
        if dictionary.is_complex:
            correlate(rows[part], panels, gram[part])
        else:
            correlate(rows[part], panels[: top // panels.shape[2] + 3], gram[part])
            gram[:top, part] = gram[part, :top].T

    if _is_small(dictionary):
        correlate(rows, panels, gram)
    else:
        list(map_threads(fill, reversed(range(0, len(rows), step)), threads))
    return gram
