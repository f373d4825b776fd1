"""Atoms on a device, with what the coders derive from them."""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from triton import next_power_of_2

from fewatoms.base.arrays import is_tensor
from fewatoms.base.devices import Device
from fewatoms.coding import checks
from fewatoms.coding.dictionary import Dictionary, Matrix
from fewatoms.coding.learned import LearnedDictionary
from fewatoms.errors import InputError


class DeviceDictionary(Matrix):
    """The part of `Dictionary` that coders with a GPU form use, as tensors."""

    def __init__(self, atoms: Tensor) -> None:
        super().__init__(atoms)
        self.width = max(next_power_of_2(self.n_atoms), 32)

    @classmethod
    def of(cls, atoms: Any, dtype: Any, device: Device) -> "DeviceDictionary":
        """From whatever goes where atoms go. A `Dictionary` keeps the result."""
        atoms = atoms.atoms if isinstance(atoms, LearnedDictionary) else atoms
        if is_tensor(atoms):
            rows = device.put(checks.number_rows("atoms", atoms, keep_tensor=True))
            if not len(rows):
                raise InputError("atoms must hold at least one atom")
            return cls(checks.finite_rows("atoms", rows, checks.dtype_for(rows, dtype)))
        dictionary = Dictionary.of(atoms, dtype)
        if dictionary.is_operator:
            raise InputError(
                "a sparse matrix or an operator as the atoms has no GPU form: use the cpu as the"
                " device, or dense atoms"
            )
        copies = dictionary.derived(_copies)
        if device not in copies:
            copies[device] = cls(device.put(dictionary.atoms))
        return copies[device]

    @cached_property
    def in_float64(self) -> "DeviceDictionary":
        return DeviceDictionary(checks.in_double(self.atoms))

    @cached_property
    def scales(self) -> Tensor:
        """What brings each atom to length 1, or 0."""
        norms = checks.in_double(self.atoms).norm(dim=1)
        scales = torch.where(norms > torch.finfo(self.dtype).tiny, 1 / norms, 0)
        return scales.to(self.atoms.real.dtype)

    @cached_property
    def padded_scales(self) -> Tensor:
        return F.pad(self.scales, (0, self.width - self.n_atoms))

    @cached_property
    def unit_atoms(self) -> Tensor:
        """Padded with zero atoms to `width`."""
        return F.pad(self.atoms * self.scales[:, None], (0, 0, 0, self.width - self.n_atoms))

    @cached_property
    def unit_gram(self) -> Tensor:
        return self.unit_atoms @ self.unit_atoms.T

    @cached_property
    def eigenvalue_range(self) -> tuple[float, float]:
        smaller = checks.in_double(self.atoms if self.n_atoms <= self.n_features else self.atoms.T)
        largest = float(torch.linalg.eigvalsh(smaller @ smaller.mH)[-1])
        return largest, largest


def _copies(_: Dictionary) -> dict[Device, DeviceDictionary]:
    return {}
