"""Coding a tile's patches on the CPU, a block at a time, so that they stay in cache."""

from collections.abc import Iterator

import numpy as np

from fewatoms.coding.checks import kernel_ready
from fewatoms.coding.coder import Batch
from fewatoms.kernels.jit import kernel
from fewatoms.kernels.panel import (
    load_panel,
    panel_lanes,
    short_loop,
    store_panel,
    whole_panels,
    zero_panel,
)
from fewatoms.kernels.vector import aligned_empty, fma, lanes, load, splat, store, total, where
from fewatoms.methods.ksvd.model import PatchModel
from fewatoms.methods.ksvd.patches import Patches

_BLOCK_VALUES = 2**18
_APART = 17  # patches that overlap would each wait for the last one's sums


class _Reader:
    """Finds chosen patches in the flattened pixels, where each row of a patch is one run."""

    def __init__(self, patches: Patches, chosen: np.ndarray, unit: float) -> None:
        self.pixels = kernel_ready(patches.pixels, np.float32).ravel()
        slices, rows, columns, channels = patches.pixels.shape
        offsets = np.arange(0, self.pixels.size, channels).reshape(slices, rows, columns)
        self.runs = offsets[: patches.shape[0], : patches.shape[1], 0].flatten()
        self.corners = offsets[tuple(map(slice, patches.levels.shape))].ravel()[chosen]
        self.means = patches.means.reshape(-1, channels).take(chosen, axis=0)
        self.scales = patches.levels.ravel()[chosen] * np.float32(unit)
        self.size = int(np.prod(patches.shape))

    def blocks(self, length: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block of (patch - means) / scale. It is overwritten by the next."""
        buffer = aligned_empty((min(length, len(self.corners)), self.size), np.float32)
        channels = self.means.shape[1]
        pattern = np.arange(self.size // len(self.runs), dtype=np.float32) % channels
        for start in range(0, len(self.corners), length):
            part = slice(start, start + length)
            corners, means, scales = self.corners[part], self.means[part], self.scales[part]
            block = buffer[: len(corners)]
            _gather(self.pixels, corners, self.runs, means, scales, pattern, block)
            yield part, block


def read_patches(patches: Patches, chosen: np.ndarray, unit: float) -> np.ndarray:
    """(patch - means) / (unit x level) for these flat indices into the maps, at least one."""
    return next(_Reader(patches, chosen, unit).blocks(len(chosen)))[1]


def code_patches(
    patches: Patches, chosen: np.ndarray, model: PatchModel
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sum of the chosen patches' estimates, without their means, and each weight."""
    reader = _Reader(patches, chosen, model.whitening.unit)
    summed = np.zeros(patches.pixels.shape, np.float32)
    weights = np.empty(len(chosen), np.float32)
    residual = aligned_empty((whole_panels(reader.size, summed.dtype),), np.float32)
    for part, block in reader.blocks(max(_BLOCK_VALUES // reader.size, 64)):
        block = model.whitening.whiten(block)
        codes = model.coder.code(Batch(block), model.dictionary)
        code = codes.indptr, codes.indices, codes.values
        _estimate(block, *code, model.dictionary.atoms, model.bound, residual)
        weights[part] = model.weights(codes.counts)
        factors = weights[part] * reader.scales[part]
        block = model.whitening.colour(block)
        _scatter(block, factors, reader.corners[part], reader.runs, summed.ravel())
    return summed, weights


@kernel
def _gather(
    pixels: np.ndarray,
    corners: np.ndarray,
    runs: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    pattern: np.ndarray,
    block: np.ndarray,
) -> None:
    """`pattern` has the channel of each value of a run."""
    length = len(pattern)
    for i in range(len(corners)):
        corner, factor = corners[i], np.float32(1) / scales[i]
        for j in range(0, length, lanes(block)):
            mean, channels = splat(means[i, 0]), load(pattern, j, length - j)
            for channel in range(1, means.shape[1]):
                short_loop()
                mean = where(channels == channel, means[i, channel], mean)
            for run in range(len(runs)):
                short_loop()
                values = load(pixels, corner + runs[run] + j, length - j)
                store(block, (i, run * length + j), (values - mean) * factor, length - j)


@kernel
def _estimate(
    block: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    atoms: np.ndarray,
    bound: float,
    residual: np.ndarray,
) -> None:
    """Take each row's residual off it, shortened to the bound if the code fell short of that."""
    size = block.shape[1]
    for i in range(len(block)):
        squares = zero_panel(block)
        for j in range(0, size, panel_lanes(block)):
            short_loop()
            rest = load_panel(block, (i, j), size - j)
            for k in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
                short_loop()
                rest -= values[k] * load_panel(atoms, (indices[k], j), size - j)
            store_panel(residual, j, rest)
            squares = fma(rest, rest, squares)
        energy = total(squares)
        share = bound / np.sqrt(energy) if energy > bound**2 else 1.0
        for j in range(0, size, panel_lanes(block)):
            short_loop()
            estimate = load_panel(block, (i, j), size - j) - share * load_panel(residual, j)
            store(block, (i, j), estimate, size - j)


@kernel
def _scatter(
    block: np.ndarray, factors: np.ndarray, corners: np.ndarray, runs: np.ndarray, out: np.ndarray
) -> None:
    length = block.shape[1] // len(runs)
    for first in range(_APART):
        for i in range(first, len(corners), _APART):
            corner, factor = corners[i], factors[i]
            for j in range(0, length, lanes(block)):
                for run in range(len(runs)):
                    short_loop()
                    place, count = corner + runs[run] + j, length - j
                    estimate = load(block, (i, run * length + j), count)
                    store(out, place, fma(estimate, factor, load(out, place, count)), count)
