"""`encode`: checks, batches and threads, once for every coder."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from fewatoms.base import devices
from fewatoms.base.arrays import Array, is_tensor, movable
from fewatoms.base.parallel import map_threads, thread_count
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.errors import InputError

Rows: TypeAlias = slice | np.ndarray

_MOST_VALUES = 2**22  # in a batch of signals, which may have been sparse


def encode(
    signals: Any,
    atoms: Any,
    coder: Coder,
    *,
    valid: Any = None,
    start: Any = None,
    together: Any = None,
    device: Any = None,
    threads: int | None = None,
) -> Codes:
    """Sparse codes z with z @ atoms close to each signal.

    signals: one in each row, real or complex, dense or `scipy.sparse`; a vector is one signal.
        Single and half precision are coded in single precision, all else in double.
    atoms: one in each row, of any length: an array, a `scipy.sparse` matrix or a `LinearOperator`,
        such as `Convolution`; or a `Dictionary` of one, which saves work on later calls.
    valid: True where an entry is data. The other entries are ignored, and may be NaN.
    start: codes to start from, as `Codes` or as an array.
    together: a label for each signal. Those of one label share their atoms.
    device: "cpu", "cuda" or "cuda:N"; by default where the signals are. The codes come back there.
    threads: every core by default. The result does not depend on it.
    """
    check_coder(coder, valid=valid, start=start, together=together)
    if shape := getattr(getattr(atoms, "source", atoms), "signal_shape", None):
        signals, valid = _flattened(signals, shape), _flattened(valid, shape)
    if device := devices.chosen(device, signals):
        from fewatoms.coding.gpu_encoding import encode_on

        return encode_on(device, signals, atoms, coder, valid, start, together)
    given, signals = signals, checks.number_rows("signals", signals, sparse=True)
    dictionary = Dictionary.of(atoms, checks.working_dtype(signals), len(signals))
    job = Job(signals, valid, start, coder, dictionary, dictionary.dtype)

    def code(rows: Rows, size: int = 1) -> Codes:
        return job.coder_for(rows, size).code(job.batch(rows, size), dictionary)

    alone = len(signals) <= 1 and together is None
    threads = thread_count(1 if alone and threads is None else threads)
    if alone:  # limiting BLAS's threads would take longer than the coding
        codes = coder.code(job.batch(slice(None), 1), dictionary)
    else:
        coder.prepare(dictionary, valid is not None, threads)
        if together is None:
            codes = code_in_batches(code, len(signals), coder, dictionary, threads)
        else:
            parts, places = sets(together, len(signals), batch_size(coder, dictionary))
            coded = map_threads(lambda part: code(*part), parts, threads)
            codes = Codes.concatenate(coded, len(signals))
            codes = codes if places is None else codes.take(places)
    return codes.beside(given) if is_tensor(given) else codes


@dataclass
class Job:
    """The arguments of `encode`, checked, to cut batches from."""

    signals: Array
    valid: Any
    start: Any
    coder: Coder
    dictionary: Any
    dtype: np.dtype
    device: devices.Device | None = None

    def __post_init__(self) -> None:
        count, dictionary = len(self.signals), self.dictionary
        checks.check_lengths(self.signals, dictionary)
        self.coder.check_problem(count, dictionary.is_complex, dictionary.is_operator)
        self.valid = checks.mask_for(self.signals, self.valid)
        self.start = checks.checked_start(self.start, count, dictionary, bool(self.device))

    def coder_for(self, rows: Rows, size: int) -> Coder:
        coder = self.coder.for_signals(rows)
        if size > 1:
            coder.check_sets(size)
        return coder

    def batch(self, rows: Rows, size: int) -> Batch:
        valid = start = None
        if self.valid is not None:
            valid = checks.kernel_ready(self._take(self.valid, rows), bool)
        if self.start is not None:
            start = checks.finite_rows("start", self._take(self.start, rows), self.dtype)
        signals = checks.finite_rows("signals", self._take(self.signals, rows), self.dtype, valid)
        return Batch(signals, valid, start, size)

    def _take(self, array: Array, rows: Rows) -> Array:
        if self.device is None:
            return array[rows]
        part = movable(array)[rows]
        return self.device.put(part.view(array.dtype) if part.dtype != array.dtype else part)


def sets(together: Any, count: int, most: int) -> tuple[list[tuple[Rows, int]], np.ndarray | None]:
    """Batches of about `most` rows, each with its sets' size; and where signals went, if at all."""
    labels = checks.numbered("together", together, "signal")
    if len(labels) != count:
        raise InputError(f"together has {len(labels)} labels for {count} signals")
    sizes = np.bincount(labels)[labels]
    order, parts = np.lexsort((labels, sizes)), []
    moved, sizes = (np.diff(order) < 0).any(), sizes[order]
    for first, end in pairwise([0, *np.flatnonzero(np.diff(sizes)) + 1, count]):
        size = int(sizes[first]) if count else 1
        step = max(most // size, 1) * size
        for top in range(first, max(end, 1), step):
            rows = slice(top, min(top + step, end))
            parts.append((order[rows] if moved else rows, size))
    return parts, np.argsort(order) if moved else None


def batch_size(coder: Coder, dictionary: Dictionary) -> int:
    return min(coder.batch_size(dictionary), max(_MOST_VALUES // dictionary.n_features, 1))


def code_in_batches(
    code: Callable[[slice], Codes], count: int, coder: Coder, dictionary: Dictionary, threads: int
) -> Codes:
    """Join code(rows) over `count` rows. The batches are the same for any number of threads."""
    if coder.is_quick(count, dictionary) and count * dictionary.n_features <= _MOST_VALUES:
        parts = 1
    else:  # an even number of nearly equal batches shares out well
        size = min(batch_size(coder, dictionary), max(count // 8, 1024))
        parts = 1 if count <= size else min(2 * -(-count // (2 * size)), count)
    batches = (slice(count * i // parts, count * (i + 1) // parts) for i in range(parts))
    return Codes.concatenate(map_threads(code, batches, min(threads, parts)), count)


def check_coder(coder: Any, **options: Any) -> None:
    if not isinstance(coder, Coder):
        raise InputError(f"coder must be a coder such as OMP(n_nonzero=10), not {coder!r}")
    for name, value in options.items():
        if value is not None and name not in coder.accepts:
            raise InputError(f"{type(coder).__name__} does not take {name}=")


def _flattened(values: Any, shape: tuple[int, ...]) -> Any:
    """As rows, if these are one or more signals in their own shape."""
    if len(shape) > 1 and tuple(getattr(values, "shape", ()))[-len(shape) :] == shape:
        return values.reshape(-1, np.prod(shape))
    return values
