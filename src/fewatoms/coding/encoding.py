"""`encode`: checks, batches and threads, once for every coder."""

from collections.abc import Callable
from typing import Any

from fewatoms.base import devices
from fewatoms.base.arrays import is_tensor, to_numpy
from fewatoms.base.parallel import map_threads, thread_count
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.errors import InputError


def encode(
    signals: Any,
    atoms: Any,
    coder: Coder,
    *,
    valid: Any = None,
    start: Any = None,
    device: Any = None,
    threads: int | None = None,
) -> Codes:
    """Sparse codes z with z @ atoms close to each signal.

    signals: one in each row; a vector is one signal. float32 and float16 signals are coded in
        float32, all others in float64.
    atoms: one in each row, of any length; or a `Dictionary`, which saves work on later calls.
    valid: True where an entry is data. The other entries are ignored, and may be NaN.
    start: codes to start from, as `Codes` or as an array.
    device: "cpu", "cuda" or "cuda:N"; by default where the signals are. The codes come back there.
    threads: every core by default. The result does not depend on it.
    """
    check_coder(coder, valid=valid, start=start)
    if device := devices.chosen(device, signals):
        from fewatoms.coding.gpu_encoding import encode_on

        return encode_on(device, signals, atoms, coder, valid, start)
    if is_tensor(signals):
        codes = encode(to_numpy(signals), atoms, coder, valid=valid, start=start, threads=threads)
        return codes.beside(signals)
    signals = checks.real_rows("signals", signals)
    dtype = checks.working_dtype(signals)
    dictionary = Dictionary.of(atoms, dtype, len(signals))
    checks.check_lengths(signals, dictionary)
    valid = checks.mask_for(signals, valid)
    start = checks.checked_start(start, (len(signals), dictionary.n_atoms))

    def code(rows: slice) -> Codes:
        mask = None if valid is None else checks.kernel_ready(valid[rows], bool)
        batch = Batch(
            checks.finite_rows("signals", signals[rows], dtype, mask),
            mask,
            None
            if start is None
            else checks.finite_rows("start", checks.dense(start[rows]), dtype),
        )
        return coder.code(batch, dictionary)

    threads = thread_count(threads)
    if len(signals) <= 1:  # limiting BLAS's threads would take longer than the coding
        return code(slice(None))
    coder.prepare(dictionary, valid is not None, threads)
    return code_in_batches(code, len(signals), coder, dictionary, threads)


def code_in_batches(
    code: Callable[[slice], Codes], count: int, coder: Coder, dictionary: Dictionary, threads: int
) -> Codes:
    """Join code(rows) over `count` rows. The batches are the same for any number of threads."""
    if coder.is_quick(count, dictionary):
        parts = 1
    else:  # an even number of nearly equal batches shares out well
        size = min(coder.batch_size(dictionary), max(count // 8, 1024))
        parts = 1 if count <= size else 2 * -(-count // (2 * size))
    batches = (slice(count * i // parts, count * (i + 1) // parts) for i in range(parts))
    return Codes.concatenate(list(map_threads(code, batches, min(threads, parts))))


def check_coder(coder: Any, **options: Any) -> None:
    if not isinstance(coder, Coder):
        raise InputError(f"coder must be a coder such as OMP(n_nonzero=10), not {coder!r}")
    for name, value in options.items():
        if value is not None and name not in coder.accepts:
            raise InputError(f"{type(coder).__name__} does not take {name}=")
