"""Dictionary learning on a device. Signals, codes and residuals stay there.

The schedule and the renewal of weak atoms are the CPU's. They see the atoms, each signal's error,
and the few rows that they ask for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from triton import next_power_of_2

from fewatoms.base.arrays import Array, is_tensor, movable, to_numpy
from fewatoms.base.devices import Device
from fewatoms.coding import checks
from fewatoms.coding.codes import Codes
from fewatoms.coding.gpu_dictionary import DeviceDictionary
from fewatoms.coding.gpu_encoding import batches, check_has_gpu_form, code
from fewatoms.coding.gpu_launch import IN_ORDER
from fewatoms.coding.learning import gpu_kernels
from fewatoms.coding.learning.learner import Learner, Rows, Totals
from fewatoms.coding.learning.renewal import Fit
from fewatoms.errors import InputError

_BLOCK_BYTES = 2**14  # of residuals, that a program takes at a time
_WARPS = 8
_PARTS = 64
_SHARED_FROM = 2**16
"""From this many values in the residuals of an atom's users, one launch an atom is faster."""


@dataclass(frozen=True)
class _Fetched:
    """Brings the rows of a tensor that are asked for."""

    rows: Tensor

    def __getitem__(self, which: Any) -> np.ndarray:
        return to_numpy(self.rows[which])


@dataclass
class DeviceLearner(Learner):
    device: Device

    def __post_init__(self) -> None:
        super().__post_init__()
        check_has_gpu_form(self.coder)
        size = len(self.signals) * self.n_features * self.dtype.itemsize
        if self.dtype.kind == "c":
            raise InputError("learning from complex signals has no GPU form: use the cpu")
        sparse = any(isinstance(a, checks.SparseRows) for a in (self.signals, self.valid))
        if size <= 4 * self.device.scratch_bytes and not sparse:  # else batches go when needed
            with self.device.working():
                self.signals = checks.kernel_ready(self.device.put(self.signals), self.dtype)
                self.valid = None if self.valid is None else self.device.put(self.valid)

    def step(self, atoms: np.ndarray, weights: np.ndarray, rows: Rows, split: bool) -> Totals:
        with self.device.working():
            return super().step(atoms, weights, rows, split)

    def take(self, array: Array, rows: Rows) -> Array:
        if is_tensor(array) and not isinstance(rows, range):
            return self.device.put(movable(array)[rows].view(array.dtype))
        return self.device.put(super().take(array, rows))

    def improve(self, atoms: np.ndarray, weights: np.ndarray, rows: Rows) -> tuple[Fit, Totals]:
        batch, dictionary = self.batch(rows), DeviceDictionary(self.device.put(atoms))
        signals, valid, coder = batch.signals, batch.valid, self.coder_for(rows)
        codes = Codes.concatenate(
            [
                code(coder.for_signals(at), batch.take(at), dictionary)
                for at in batches(len(rows), coder, valid is None, dictionary)
            ]
        )
        residuals = signals - codes.reconstruct(dictionary.atoms)
        if valid is not None:
            valid = valid.to(residuals.dtype)
            residuals *= valid
        starts, users = self._sweep(atoms, weights, codes, residuals, valid)

        errors = residuals.square().sum(1).double()
        user_errors = torch.segment_reduce(errors[users], "sum", offsets=starts, unsafe=True)
        fit = Fit(
            _Fetched(residuals),
            to_numpy(errors),
            to_numpy(starts),
            _Fetched(users),
            to_numpy(user_errors),
        )
        scored = (errors, codes) if self.coder.greedy else (fit.squared_errors, codes.beside(atoms))
        return fit, Totals(
            float(coder.objective(*scored).sum()),
            float(fit.squared_errors.sum()),
            signals.numel() if valid is None else int(valid.count_nonzero()),
        )

    def _sweep(
        self,
        atoms: np.ndarray,
        weights: np.ndarray,
        codes: Codes,
        residuals: Tensor,
        valid: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Update the atoms, weights and residuals in place. Returns `Fit`'s starts and users."""
        n_atoms, features = len(atoms), max(next_power_of_2(self.n_features), 32)
        is_shared = not self.exact and codes.nnz * self.n_features >= _SHARED_FROM * n_atoms
        parts = min(_PARTS, max(2**15 // features, 1)) if is_shared else 1
        rows = codes.rows
        keys, order = (codes.indices.long() * parts + rows * parts // len(codes)).sort(stable=True)
        starts = torch.searchsorted(keys, torch.arange(n_atoms * parts + 1, device=keys.device))
        users = rows[order]
        if not codes.nnz:
            return starts, users

        old, prior_weights = self.device.put(atoms), self.device.put(weights)
        new, new_weights = torch.empty_like(old), torch.empty_like(prior_weights)
        by_atom = residuals, residuals if valid is None else valid, users, codes.values[order]
        arguments = old, new, prior_weights, new_weights, by_atom, starts
        signs = self.coder.nonnegative, self.nonnegative_atoms
        options = dict(
            SHAPE=(self.n_features, features, max(_BLOCK_BYTES // (features * old.itemsize), 1)),
            RULE=(valid is not None, self.coder.greedy, *map(bool, signs)),
            num_warps=_WARPS,
            **IN_ORDER,
        )
        if is_shared:
            sums = old.new_empty((2, parts, 2, features)), prior_weights.new_empty((2, parts))
            for atom in range(n_atoms + 1):
                gpu_kernels.take_turn[(parts,)](*arguments, *sums, atom, n_atoms, parts, **options)
        else:
            settled = (16 * torch.finfo(old.dtype).eps) ** 2
            gpu_kernels.sweep[(1,)](*arguments, n_atoms, self.rounds, SETTLED=settled, **options)
        atoms[:], weights[:] = to_numpy(new), to_numpy(new_weights)
        return starts[::parts].contiguous(), users
