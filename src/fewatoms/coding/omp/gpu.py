"""OMP on a device: by one fused kernel, or step by step where that does not apply."""

from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from fewatoms.base.devices import device_of
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes, offsets
from fewatoms.coding.gpu_dictionary import DeviceDictionary
from fewatoms.coding.gpu_launch import IN_ORDER
from fewatoms.coding.omp import stepwise
from fewatoms.coding.omp.coder import OMP, PROMOTED
from fewatoms.coding.omp.gpu_kernels import pursue
from fewatoms.coding.omp.pursuit import Stops

_MOST_ATOMS, _MOST_FEATURES = 8192, 4096  # that the kernel's threads can hold
# The most of each, for the basis to stay in registers.
_HELD_ROWS, _HELD_BLOCKS, _HELD_REGISTERS, _HELD_WARPS = 32, 5, 128, 8
_WARPS_PER_PROCESSOR = 96  # more than fit at once, so that the last to finish are not few
_VALUES_PER_PROGRAM = 1  # so one signal each, which is best on a card


class _Padded(NamedTuple):
    """Codes with room for the limit in each row, of which the first `counts` are set."""

    indices: Tensor
    values: Tensor
    counts: Tensor
    reached: Tensor


def code(coder: OMP, batch: Batch, dictionary: DeviceDictionary) -> Codes:
    return coder.code_by(_pursue, batch, dictionary)


def _pursue(coder: OMP, batch: Batch, dictionary: DeviceDictionary, stops: Stops) -> Codes:
    if not _is_fused(coder, batch.valid is None and batch.together == 1, dictionary):
        return stepwise.code(coder, batch, dictionary, stops)
    indices, values, counts, reached = _fused(coder, batch, dictionary, stops)
    indptr = offsets(counts)
    nnz = int(indptr[-1])
    indices, values, limit = indices.ravel(), values.ravel(), indices.shape[1]
    if nnz < len(values):
        gaps = torch.arange(len(counts), device=counts.device) * limit - indptr[:-1]
        places = torch.arange(nnz, device=counts.device)
        places += gaps.repeat_interleave(counts, output_size=nnz)
        indices, values = indices[places], values[places]
    return Codes(indptr, indices, values, dictionary.n_atoms, reached)


def values_per_signal(coder: OMP, plain: bool, dictionary: DeviceDictionary) -> int:
    """How much working memory `code` takes."""
    if _is_fused(coder, plain, dictionary):
        return max(dictionary.width, dictionary.n_features)
    return 4 * dictionary.width + 2 * coder.limit(dictionary) * dictionary.n_features


def _is_fused(coder: OMP, plain: bool, dictionary: DeviceDictionary) -> bool:
    fits = dictionary.n_atoms <= _MOST_ATOMS and dictionary.n_features <= _MOST_FEATURES
    return (
        fits and plain and not (coder.order_recursive or coder.varying() or dictionary.is_complex)
    )


def _signals_per_program(count: int, longest: int) -> int:
    return max(1, min(next_power_of_2(count), _VALUES_PER_PROGRAM // longest))


def _fused(coder: OMP, batch: Batch, dictionary: DeviceDictionary, stops: Stops) -> _Padded:
    signals, width, limit = batch.signals, dictionary.width, coder.limit(dictionary)
    device, count, size = device_of(signals), len(signals), signals.element_size()
    out = _Padded(
        signals.new_empty((count, limit), dtype=torch.int32),
        signals.new_empty((count, limit)),
        signals.new_empty(count, dtype=torch.int32),
        signals.new_empty(count, dtype=torch.bool),
    )
    if not count:
        return out
    features, places = next_power_of_2(dictionary.n_features), max(next_power_of_2(limit), 32)
    # A warp has 32 threads, and a register 4 bytes.
    warps = min(cdiv(max(width, features) * size, 8 * 128), 16)
    block = next_power_of_2(cdiv(limit, _HELD_BLOCKS))
    basis_bytes = cdiv(limit, block) * block * width * size
    holders = max(warps, next_power_of_2(cdiv(basis_bytes, _HELD_REGISTERS * 128)))
    # The signals that float32 hands on need a stop at their own rounding, which is a bound.
    held = (
        coder.max_error is None
        and (stops.exact, stops.dependent) != PROMOTED
        and limit <= _HELD_ROWS
        and holders <= _HELD_WARPS
    )
    warps = holders if held else warps
    rows = _signals_per_program(count, max(width * (block if held else 1), features))
    slot_sizes = 1 if held else limit * width, limit * places
    programs = min(
        cdiv(count, rows),
        device.processors * _WARPS_PER_PROCESSOR // warps,
        cdiv(device.scratch_bytes, rows * sum(slot_sizes) * size),
    )
    pursue[(programs,)](
        signals,
        signals @ dictionary.unit_atoms.T,
        dictionary.unit_atoms,
        dictionary.unit_gram,
        dictionary.padded_scales,
        signals.new_full((1,), float(stops.bounds[0]), dtype=torch.float64),
        *(signals.new_empty(programs * rows * values) for values in slot_sizes),
        *out,
        count,
        N_FEATURES=dictionary.n_features,
        FEATURES=features,
        WIDTH=width,
        LIMIT=limit,
        PLACES=places,
        EPSILON=torch.finfo(signals.dtype).eps,
        EXACT=stops.exact,
        DEPENDENT=stops.dependent,
        HELD=block if held else 0,
        ROWS=rows,
        num_warps=warps,
        **IN_ORDER,
    )
    return out
