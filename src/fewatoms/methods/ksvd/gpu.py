"""Coding a tile's patches on a device, in batches as large as its memory allows."""

import math

import numpy as np
import torch
from torch import Tensor
from triton import cdiv

from fewatoms.base.devices import device_of
from fewatoms.coding.coder import Batch
from fewatoms.coding.gpu_dictionary import DeviceDictionary
from fewatoms.coding.gpu_encoding import batches, check_has_gpu_form, code
from fewatoms.coding.gpu_launch import FUSED
from fewatoms.methods.ksvd.gpu_kernels import gather, scatter
from fewatoms.methods.ksvd.model import PatchModel
from fewatoms.methods.ksvd.patches import Patches

_ROWS, _ENTRIES = 16, 64
_STEPS_PER_UNIT = 2.0**24
"""Of the sums, in 64 bits: finer than float32 at the noise's size, with room for 10^11 times it."""


def code_patches(patches: Patches, chosen: Tensor, model: PatchModel) -> tuple[Tensor, Tensor]:
    """The weighted sum of the chosen patches' estimates, without their means, and each weight."""
    check_has_gpu_form(model.coder)
    pixels, device, unit = patches.pixels.contiguous(), device_of(chosen), model.whitening.unit
    weights = pixels.new_empty(len(chosen))
    if not len(chosen):
        return torch.zeros_like(pixels), weights
    dictionary = DeviceDictionary.of(model.dictionary, np.float32, device)
    size, channels = math.prod(patches.shape), patches.shape[3]
    places = torch.arange(pixels.numel(), device=pixels.device).reshape(pixels.shape)
    offsets = places[tuple(map(slice, patches.shape))].ravel()
    all_corners = places[..., 0][tuple(map(slice, patches.levels.shape))].ravel()
    sums, rows = torch.zeros_like(places), _ROWS
    options = dict(SIZE=size, ROWS=rows, ENTRIES=_ENTRIES, **FUSED)

    for part in batches(len(chosen), model.coder, True, dictionary):
        which = chosen[part]
        corners, levels, count = all_corners[which], patches.levels.ravel()[which], len(which)
        means = patches.means.reshape(-1, channels)[which].contiguous()
        block, grid = pixels.new_empty((count, size)), (cdiv(count, rows), cdiv(size, _ENTRIES))
        gather[grid](
            pixels, corners, offsets, means, levels * unit, block, count, channels, **options
        )
        block = model.whitening.whiten(block)
        codes = code(model.coder, Batch(block), dictionary)
        # Where a code fell short of the bound, only that much of its residual is taken off.
        residuals = block - codes.reconstruct(dictionary.atoms)
        shares = model.bound / residuals.norm(dim=1, keepdim=True).clamp(min=model.bound)
        block = model.whitening.colour(block.addcmul_(residuals, shares, value=-1))
        weights[part] = model.weights(codes.counts)
        factors = weights[part] * levels * _STEPS_PER_UNIT
        scatter[grid](sums, corners, offsets, factors, block, count, **options)
    return sums.to(pixels.dtype) * (unit / _STEPS_PER_UNIT), weights
