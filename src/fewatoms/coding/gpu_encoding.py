"""`encode` on a device. Signals that are elsewhere go there a batch at a time."""

from typing import Any

from fewatoms.base.devices import Device, device_of
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.gpu_dictionary import DeviceDictionary
from fewatoms.coding.lasso.ista import FISTA, ISTA
from fewatoms.coding.omp import gpu
from fewatoms.coding.omp.coder import OMP
from fewatoms.errors import InputError


def encode_on(
    device: Device, signals: Any, atoms: Any, coder: Coder, valid: Any, start: Any
) -> Codes:
    check_has_gpu_form(coder)
    signals = checks.real_rows("signals", signals, keep_tensor=True)
    dtype, valid = checks.working_dtype(signals), checks.mask_for(signals, valid)

    def batch(rows: slice) -> Batch:
        mask = None if valid is None else device.put(valid[rows])
        codes = None if start is None else device.put(checks.dense(start[rows]))
        return Batch(
            checks.finite_rows("signals", device.put(signals[rows]), dtype, mask),
            mask,
            None if codes is None else checks.finite_rows("start", codes, dtype),
        )

    with device.working():
        dictionary = DeviceDictionary.of(atoms, dtype, device)
        checks.check_lengths(signals, dictionary)
        start = checks.checked_start(start, (len(signals), dictionary.n_atoms), keep_tensor=True)
        parts = batches(len(signals), coder, valid is not None, dictionary)
        coded = [code(coder, batch(rows), dictionary).beside(signals) for rows in parts]
        return Codes.concatenate(coded)


def check_has_gpu_form(coder: Coder) -> None:
    if isinstance(coder, OMP) and coder.nonnegative:
        name = "OMP with nonnegative=True"
    elif not isinstance(coder, OMP | ISTA | FISTA):
        name = type(coder).__name__
    else:
        return
    raise InputError(f"{name} has no GPU form: use the cpu as the device, or FISTA as the coder")


def code(coder: Coder, batch: Batch, dictionary: Any) -> Codes:
    """`coder.code` for a batch of tensors and a `DeviceDictionary`."""
    if isinstance(coder, OMP):
        return gpu.code(coder, batch, dictionary)
    return coder.code(batch, dictionary)


def batches(count: int, coder: Coder, masked: bool, dictionary: DeviceDictionary) -> list[slice]:
    """As few as the device's memory allows, and at least one."""
    if isinstance(coder, OMP):
        values = gpu.values_per_signal(coder, masked, dictionary)
    else:
        values = 4 * (dictionary.n_atoms + dictionary.n_features)
    room = device_of(dictionary.atoms).scratch_bytes // dictionary.atoms.element_size()
    size = max(room // values, 1)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
