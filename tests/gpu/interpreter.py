"""Triton's interpreter, standing in for a card."""

from contextlib import nullcontext
from types import SimpleNamespace

import torch

from fewatoms.base.devices import Device

MEMORY = 2**32
# The interpreter's time goes by instructions and not by values, so a few large programs are quick.
PROGRAM_SIZES = {
    "coding.omp.gpu._VALUES_PER_PROGRAM": 2**18,
    "methods.ksvd.gpu._ROWS": 1024,
    "methods.unrolled.gpu._PATCHES_PER_PROGRAM": 2048,
    "methods.unrolled.gpu._VALUES_PER_PROGRAM": 2**15,
}


def interpreter(monkeypatch):
    """A device whose tensors are on the CPU. It works until the patches are undone."""
    properties = SimpleNamespace(total_memory=MEMORY, multi_processor_count=1)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(Device, "free_bytes", lambda _: MEMORY)
    for name, size in PROGRAM_SIZES.items():
        monkeypatch.setattr(f"fewatoms.{name}", size)
    return Device("cpu")
