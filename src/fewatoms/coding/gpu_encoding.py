"""`encode` on a device. Signals that are elsewhere go there a batch at a time."""

from typing import Any

from fewatoms.base.devices import Device, beside, device_of
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.encoding import Job, sets
from fewatoms.coding.gpu_dictionary import DeviceDictionary
from fewatoms.coding.lasso.ista import FISTA, ISTA
from fewatoms.coding.omp import gpu
from fewatoms.coding.omp.coder import OMP
from fewatoms.errors import InputError


def encode_on(
    device: Device, signals: Any, atoms: Any, coder: Coder, valid: Any, start: Any, together: Any
) -> Codes:
    check_has_gpu_form(coder)
    signals = checks.number_rows("signals", signals, keep_tensor=True, sparse=True)
    with device.working():
        dictionary = DeviceDictionary.of(atoms, checks.working_dtype(signals), device)
        dtype = checks.working_dtype(dictionary.atoms)
        job = Job(signals, valid, start, coder, dictionary, dtype, device)
        plain, places = valid is None and together is None, None
        parts: list[Any] = [(rows, 1) for rows in batches(len(signals), coder, plain, dictionary)]
        if together is not None:
            parts, places = sets(together, len(signals), parts[0][0].stop)
        coded = (code(job.coder_for(*part), job.batch(*part), dictionary) for part in parts)
        codes = Codes.concatenate([each.beside(signals) for each in coded])
        return codes if places is None else codes.take(beside(places, signals))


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


def batches(count: int, coder: Coder, plain: bool, dictionary: DeviceDictionary) -> list[slice]:
    """As few as the memory allows, and at least one. Plain signals have no mask and no sets."""
    if isinstance(coder, OMP):
        values = gpu.values_per_signal(coder, plain, dictionary)
    else:
        values = 4 * (dictionary.n_atoms + dictionary.n_features)
    room = device_of(dictionary.atoms).scratch_bytes // dictionary.atoms.element_size()
    size = max(room // values, 1)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
