"""Checks of the arrays that callers pass. Every error names the argument."""

from numbers import Number
from typing import Any

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, namespace, to_numpy
from fewatoms.base.checks import non_negative, whole_number
from fewatoms.base.devices import beside
from fewatoms.errors import InputError

LARGEST = {4: 1e16, 8: 1e150}  # by the bytes of a float: sums of squares must not overflow


class SparseRows:
    """A `scipy.sparse` matrix that gives the rows that are asked for as a dense array."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = (matrix.reshape(1, -1) if len(matrix.shape) == 1 else matrix).tocsr()
        self.shape, self.dtype = self.matrix.shape, self.matrix.dtype
        self.ndim, self.itemsize = len(self.shape), self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.matrix[rows].toarray()


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def is_complex(array: Array) -> bool:
    return array.is_complex() if is_tensor(array) else array.dtype.kind == "c"


def float_bytes(array: Array) -> int:
    """Of a real number, or of each part of a complex one."""
    return array.dtype.itemsize >> is_complex(array)


def parts(array: np.ndarray) -> np.ndarray:
    """A view in which a complex number is two real ones, side by side."""
    return array.view(array.real.dtype) if array.dtype.kind == "c" else array


def squared(array: Array) -> Array:
    """The squared size of each entry."""
    return array.real**2 + array.imag**2 if is_complex(array) else array**2


def number_rows(name: str, values: Any, keep_tensor: bool = False, sparse: bool = False) -> Array:
    """A 2-D view of numbers, in which a vector is one row. A memory map is not read."""
    array: Array
    if isinstance(values, np.ndarray):
        if isinstance(values, np.ma.MaskedArray):
            raise InputError(f"{name} is a masked array: pass plain values, and a mask as valid=")
        array = np.asarray(values)
    elif sparse and is_sparse(values):
        array = SparseRows(values)
    elif hasattr(values, "toarray") or hasattr(values, "matvec"):
        raise InputError(f"{name} must be dense, and not a {type(values).__name__}")
    elif is_tensor(values) and values.layout != namespace(values).strided:
        raise InputError(f"{name} is a sparse tensor: pass a dense one, or a scipy.sparse matrix")
    else:
        try:
            array = values.detach() if keep_tensor and is_tensor(values) else to_numpy(values)
        except ValueError as error:
            raise InputError(f"{name} must be rows of equal length") from error
    if not is_tensor(array) and array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if array.ndim not in (1, 2) or array.shape[-1] == 0:
        shape = tuple(array.shape)
        raise InputError(f"{name} must be rows of numbers, not an array of shape {shape}")
    return array if array.ndim == 2 else array[None]


def real_rows(name: str, values: Any) -> np.ndarray:
    rows = number_rows(name, values)
    if is_complex(rows):
        raise InputError(f"{name} must hold real numbers, not {rows.dtype}")
    return rows


def mask_for(signals: Array, valid: Any) -> Array | None:
    """`valid` with the shape of the signals. One row stands for all."""
    if valid is None:
        return None
    mask = SparseRows(valid) if is_sparse(valid) else beside(valid, signals)
    if mask.dtype != namespace(mask).bool:
        raise InputError(f"valid must be boolean, True where an entry is data, not {mask.dtype}")
    if mask.shape == signals.shape:
        return mask
    if mask.shape not in (signals.shape[1:], (1, signals.shape[1])):
        raise InputError(f"valid has shape {mask.shape}, but the signals have {signals.shape}")
    return namespace(mask).broadcast_to(mask[:], signals.shape)


def working_dtype(array: Array) -> np.dtype:
    """Single precision for single and half, and double for everything else."""
    if is_complex(array):
        return np.dtype(np.complex64 if array.dtype.itemsize <= 8 else np.complex128)
    floats = array.is_floating_point() if is_tensor(array) else array.dtype.kind == "f"
    return np.dtype(np.float32 if floats and array.dtype.itemsize <= 4 else np.float64)


def dtype_for(atoms: Array, wanted: Any) -> np.dtype:
    """The working dtype of the wanted precision, or else the atoms'. Complex if either is."""
    dtype = working_dtype(atoms if wanted is None else np.empty(0, wanted))
    return np.result_type(dtype, np.complex64) if is_complex(atoms) else dtype


def in_double(array: Array) -> Array:
    return astype(array, "complex128" if is_complex(array) else "float64")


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
    limit = LARGEST[float_bytes(rows)]
    if not is_tensor(rows) and np.vdot(rows, rows).real <= limit**2:  # the quickest single pass
        return rows
    if len(rows) and not abs(rows).max() <= limit:
        if namespace(rows).isfinite(rows).all():
            raise InputError(f"{name} must stay within {limit:g} in {rows.dtype}: scale them down")
        raise InputError(f"{name} must be finite, but hold NaN or infinity")
    return rows


def check_lengths(signals: Array, dictionary: Any) -> None:
    if signals.shape[1] != dictionary.n_features:
        turned = signals.shape[1] == dictionary.n_atoms
        raise InputError(
            f"signals have {signals.shape[1]} entries but atoms have {dictionary.n_features}"
            f" (both are rows{': try atoms.T' if turned else ''})"
        )


def checked_start(start: Any, count: int, dictionary: Any, keep_tensor: bool = False) -> Any:
    if start is None:
        return None
    if keep_tensor and is_sparse(start) and is_tensor(getattr(start, "values", None)):
        start = start.toarray()
    start, shape = number_rows("start", start, keep_tensor, True), (count, dictionary.n_atoms)
    if start.shape != shape:
        raise InputError(f"start has shape {start.shape}, but the codes have {shape}")
    if is_complex(start) and not dictionary.is_complex:
        raise InputError("start is complex, but the signals and the atoms are real")
    return start


def setting(name: str, value: Any, whole: bool = False) -> Any:
    """One number, or a read-only array with one for each signal."""
    if isinstance(value, Number | str | None) or not np.ndim(values := _array(name, value)):
        value = value.item() if hasattr(value, "ndim") and not isinstance(value, Number) else value
        (whole_number if whole else non_negative)(name, value)
        return value
    if values.size != len(values) or values.dtype.kind not in ("iu" if whole else "iuf"):
        kind = "whole number" if whole else "number"
        raise InputError(f"{name} must be one {kind}, or a vector with one for each signal")
    return frozen(name, values.ravel(), np.int64 if whole else np.float64)


def frozen(name: str, values: np.ndarray, dtype: Any) -> np.ndarray:
    """A read-only copy of finite numbers of at least 0."""
    values = np.array(values, dtype, order="C")
    if values.size and not 0 <= values.min() <= values.max() < np.inf:
        raise InputError(f"{name} must hold finite numbers of at least 0")
    values.flags.writeable = False
    return values


def numbered(name: str, labels: Any, what: str) -> np.ndarray:
    """Labels of any kind as 0, 1, 2, ... in their sorted order."""
    labels = _array(name, labels)
    if labels.ndim != 1 or (labels != labels).any():
        raise InputError(f"{name} must be a vector with a label for each {what}, and no NaN")
    try:
        return np.unique(labels, return_inverse=True)[1]
    except TypeError as error:
        raise InputError(f"{name} must hold labels of one kind, such as numbers") from error


def _array(name: str, values: Any) -> np.ndarray:
    try:
        return to_numpy(values)
    except ValueError as error:
        raise InputError(f"{name} must be a vector, and not lists of unequal length") from error
