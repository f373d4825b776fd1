"""Coding a tile's patches on the CPU, a block at a time, so that they stay in cache."""

from collections.abc import Iterator

import numpy as np

from fewatoms.coding.checks import kernel_ready
from fewatoms.coding.coder import Batch
from fewatoms.kernels.jit import kernel
from fewatoms.kernels.vector import aligned_zeros, fma, lanes, load, splat, store, total
from fewatoms.methods.ksvd.model import PatchModel
from fewatoms.methods.ksvd.patches import Patches

_BLOCK_VALUES = 2**18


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
        buffer = aligned_zeros((min(length, len(self.corners)), self.size))
        pattern = aligned_zeros((self.size // len(self.runs),))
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
    for part, block in reader.blocks(max(_BLOCK_VALUES // reader.size, 64)):
        block = model.whitening.whiten(block)
        codes = model.coder.code(Batch(block), model.dictionary)
        code = codes.indptr, codes.indices, codes.values
        _estimate(block, *code, model.dictionary.atoms, model.bound, np.empty_like(block[0]))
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
    length, channels = len(pattern), means.shape[1]
    for i in range(len(corners)):
        channel = 0
        for j in range(length):
            pattern[j] = means[i, channel]
            channel = channel + 1 if channel + 1 < channels else 0
        corner, factor = corners[i], np.float32(1) / scales[i]
        for j in range(0, length, lanes(block)):
            mean = load(pattern, j, length - j)
            for run in range(len(runs)):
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
        squares = splat(0, block)
        for j in range(0, size, lanes(block)):
            rest = load(block, (i, j), size - j)
            for k in range(indptr[i], indptr[i + 1]):
                rest -= values[np.uintp(k)] * load(atoms, (indices[np.uintp(k)], j), size - j)
            store(residual, j, rest, size - j)
            squares = fma(rest, rest, squares)
        share = bound / max(np.sqrt(total(squares)), bound)
        for j in range(0, size, lanes(block)):
            estimate = load(block, (i, j), size - j) - share * load(residual, j, size - j)
            store(block, (i, j), estimate, size - j)


@kernel
def _scatter(
    block: np.ndarray, factors: np.ndarray, corners: np.ndarray, runs: np.ndarray, out: np.ndarray
) -> None:
    length = block.shape[1] // len(runs)
    for i in range(len(corners)):
        corner, factor = corners[i], factors[i]
        for j in range(0, length, lanes(block)):
            for run in range(len(runs)):
                place = corner + runs[run] + j
                estimate = load(block, (i, run * length + j), length - j)
                store(out, place, fma(estimate, factor, load(out, place, length - j)), length - j)
