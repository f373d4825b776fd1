"""Checks of the arrays that callers pass. Every error names the argument."""

from typing import Any

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, namespace, to_numpy
from fewatoms.base.devices import beside
from fewatoms.errors import InputError

LARGEST = {4: 1e16, 8: 1e150}  # by item size: sums of squares must not overflow


def real_rows(name: str, values: Any, keep_tensor: bool = False) -> Array:
    """A 2-D view of real numbers, in which a vector is one row. A memory map is not read."""
    if isinstance(values, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array: pass plain values, and a mask as valid=")
    if hasattr(values, "toarray"):
        raise InputError(f"{name} must be dense: call its toarray() first")
    try:
        array: Array = values.detach() if keep_tensor and is_tensor(values) else to_numpy(values)
    except ValueError as error:
        raise InputError(f"{name} must be rows of equal length") from error
    if array.is_complex() if is_tensor(array) else array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim not in (1, 2) or array.shape[-1] == 0:
        shape = tuple(array.shape)
        raise InputError(f"{name} must be rows of numbers, not an array of shape {shape}")
    return array if array.ndim == 2 else array[None]


def mask_for(signals: Array, valid: Any) -> Array | None:
    """`valid` with the shape of the signals. One row stands for all."""
    if valid is None:
        return None
    mask = beside(valid, signals)
    if mask.dtype != namespace(mask).bool:
        raise InputError(f"valid must be boolean, True where an entry is data, not {mask.dtype}")
    if mask.shape not in (signals.shape, signals.shape[1:], (1, signals.shape[1])):
        raise InputError(f"valid has shape {mask.shape}, but the signals have {signals.shape}")
    return namespace(mask).broadcast_to(mask, signals.shape)


def working_dtype(array: Array) -> np.dtype:
    """float32 for single and half precision, and float64 for everything else."""
    floats = array.is_floating_point() if is_tensor(array) else array.dtype.kind == "f"
    return np.dtype(np.float32 if floats and array.itemsize <= 4 else np.float64)


def kernel_ready(array: Array, dtype: Any) -> Array:
    """The one layout that kernels are compiled for: native, aligned, writable, in C order."""
    if is_tensor(array):
        return astype(array, np.dtype(dtype).name).contiguous()
    if array.dtype == dtype and array.flags.carray:
        return array
    return np.array(array, dtype, order="C")


def finite_rows(name: str, rows: Array, dtype: Any, valid: Array | None = None) -> Array:
    """The rows ready for a kernel, with 0 for missing entries. It may be the caller's memory."""
    rows = kernel_ready(rows, dtype)  # first, as a card cannot select from wide unsigned types
    if valid is not None:
        rows = kernel_ready(namespace(rows).where(valid, rows, 0), dtype)
    limit = LARGEST[rows.itemsize]
    if len(rows) and not (-limit <= rows.min()) & (rows.max() <= limit):
        if namespace(rows).isfinite(rows).all():
            raise InputError(f"{name} must stay within {limit:g} in {rows.dtype}: scale them down")
        raise InputError(f"{name} must be finite, but hold NaN or infinity")
    return rows


def check_lengths(signals: Array, dictionary: Any) -> None:
    if signals.shape[1] != dictionary.n_features:
        raise InputError(
            f"signals have {signals.shape[1]} entries but atoms have {dictionary.n_features}"
            " (both are rows)"
        )


def checked_start(start: Any, shape: tuple[int, int], keep_tensor: bool = False) -> Any:
    if start is None:
        return None
    if keep_tensor and hasattr(start, "toarray") and is_tensor(getattr(start, "values", None)):
        start = start.toarray()
    sparse = hasattr(start, "tocsr")
    start = start.tocsr() if sparse else real_rows("start", start, keep_tensor)
    if start.shape != shape:
        raise InputError(f"start has shape {start.shape}, but the codes have {shape}")
    return start


def dense(rows: Any) -> Array:
    return rows.toarray() if hasattr(rows, "toarray") else rows
