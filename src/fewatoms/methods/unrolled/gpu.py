"""The forward pass on a device: the PyTorch model, with its steps in fused kernels."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from triton import cdiv, next_power_of_2

from fewatoms.base.arrays import like
from fewatoms.base.devices import Device, device_of
from fewatoms.coding.gpu_launch import FUSED
from fewatoms.methods.unrolled import gpu_kernels
from fewatoms.nn.unrolled import Cells, UnrolledISTA
from fewatoms.weights import Weights, atom_noise, dilation, in_cells

_PATCHES_PER_PROGRAM, _VALUES_PER_PROGRAM = 128, 512
_CHUNK = 32
_MOST_VALUES = 2**31
"""In one array: the kernels count in 32 bits."""
_WIDEST, _LARGEST_PATCH = 128, 256
"""What the kernels' threads can hold."""


def denoised(
    weights: Weights,
    covariance: np.ndarray,
    pixels: Tensor,
    level: Tensor | None,
    cells: tuple[Tensor, np.ndarray] | None = None,
) -> Tensor:
    """(Z, Y, X, C) pixels, plane by plane, given the covariance of a patch's noise."""
    model, planes = _model(weights, device_of(pixels)), pixels.permute(0, 3, 1, 2)
    level = None if level is None else level[:, None]
    local = cells and (cells[0], device_of(pixels).put(cells[1]))
    return model(planes, like(covariance, pixels), level, local).permute(0, 2, 3, 1)


@lru_cache(maxsize=4)
def _model(weights: Weights, device: Device) -> "_Fused":
    return _Fused(weights, device)


def _padded(array: Tensor, *sizes: int, fill: float = 0) -> Tensor:
    """With its last axes grown to these sizes."""
    extra = [(0, size - array.shape[axis]) for axis, size in enumerate(sizes, -len(sizes))]
    return F.pad(array, sum(reversed(extra), ()), value=fill).contiguous()


class _Fused(UnrolledISTA):
    """For one covariance at a time, and without gradients."""

    def __init__(self, weights: Weights, device: Device) -> None:
        super().__init__(weights)
        self.requires_grad_(False).to(device.name)
        channels, side, atoms, _, width = self.shape
        self.size, run = side * side * channels, gpu_kernels.ENTRIES.value
        self.padded_size = max(next_power_of_2(self.size), 16)
        self.n_atoms, self.width = cdiv(atoms, _CHUNK) * _CHUNK, max(next_power_of_2(width), 16)
        atoms, width = self.n_atoms, self.width
        self.laid_out = (
            _padded(self.analysis.flatten(1, 3), cdiv(self.size, run) * run, atoms),
            _padded(self.squeeze, atoms, width).half(),
            _padded(self.mix, width, width).half(),
            _padded(self.expand, width, atoms).half(),
            _padded(self.threshold_bias, atoms),
            _padded(self.synthesis.flatten(2), atoms, self.padded_size).half(),
        )

    def run_steps(
        self, image: Tensor, covariance: Tensor, level: Tensor | None, cells: Cells | None = None
    ) -> Tensor:
        channels, side = self.shape[:2]
        rows, columns = ((size + side) // 2 - 1 for size in image.shape[2:])
        count = len(image) * rows * columns
        too_large = count * max(self.n_atoms, self.width, self.padded_size) >= _MOST_VALUES
        if too_large or self.width > _WIDEST or self.size > _LARGEST_PATCH:
            return super().run_steps(image, covariance, level, cells)

        deviations, tilts = atom_noise(self.analysis.flatten(1, 3), covariance)
        offsets = tilts[:, None] @ self.spectrum + self.mix_bias[:, None]
        deviations, which = deviations[:, None], image.new_zeros(count, dtype=torch.int32)
        if cells:
            deviations, offsets = in_cells(deviations, offsets, self.spectrum, cells[0])
            which = cells[1].contiguous()
        deviations = _padded(deviations, self.n_atoms, fill=1)
        offsets = _padded(offsets, self.width)
        noisy = image.permute(0, 2, 3, 1).contiguous()
        pixels = F.pad(noisy, (0, 0, *[side - 2] * 4)).contiguous() if side > 2 else noisy.clone()
        levels = noisy.new_ones(count) if level is None else level.contiguous()
        codes, patches = noisy.new_zeros((count, self.n_atoms)), noisy.new_empty((count, self.size))
        context, activity = noisy.new_zeros((2, count, self.width), dtype=torch.float16)
        removed, grid = torch.empty_like(noisy), (count, rows, columns)

        at_once, values = _PATCHES_PER_PROGRAM, _VALUES_PER_PROGRAM
        chunk = 2 * _CHUNK if self.n_atoms % (2 * _CHUNK) == 0 else _CHUNK
        at_once //= 2 if self.width > 64 or self.padded_size > 128 else 1
        blocks = (cdiv(count, at_once),)
        options = dict(ATOMS=self.n_atoms, WIDTH=self.width, PATCHES=at_once)
        options |= dict(num_warps=8, num_stages=2, **FUSED)
        for step, arrays in enumerate(zip(*self.laid_out, deviations, offsets, strict=True)):
            analysis, squeeze, mix, expand, bias, synthesis, deviation, offset = arrays
            gpu_kernels.analyse[blocks](
                *(pixels, levels, which, codes, context, activity),
                *(analysis, deviation, squeeze),
                *(*grid, side, channels),
                CHUNK=chunk,
                **options,
            )
            gpu_kernels.synthesise[blocks](
                *(activity, levels, which, codes, context, patches),
                *(mix, offset, expand, bias, deviation, synthesis, dilation(step)),
                *(*grid, self.size, self.padded_size),
                CHUNK=_CHUNK,
                **options,
            )
            gpu_kernels.average[(cdiv(noisy.numel(), values),)](
                *(noisy, patches, pixels, removed),
                *(noisy.numel(), rows, columns, side, channels, values),
                **FUSED,
            )
        return removed.permute(0, 3, 1, 2)
