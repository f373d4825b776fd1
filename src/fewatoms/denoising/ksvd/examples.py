"""The patches that a dictionary is learned from."""

from collections.abc import Sequence

import numpy as np

from fewatoms.denoising.ksvd.cpu import read_patches
from fewatoms.denoising.ksvd.model import PatchModel
from fewatoms.denoising.ksvd.patches import Patches, PatchShape, at_least, patch_sums
from fewatoms.parallel import map_threads
from fewatoms.tile import Tile


def usual_count(samples: Sequence[Tile], n_atoms: int) -> int:
    """More always gains a little. So many make learning take about as long as coding."""
    values = sum(sample.pixels.size for sample in samples)
    return int(np.clip(values // 16, 64 * n_atoms, 256 * n_atoms))


def draw_examples(
    samples: Sequence[Tile],
    shape: PatchShape,
    model: PatchModel,
    count: int,
    rng: np.random.Generator,
    threads: int | None,
) -> np.ndarray:
    """Up to `count` whitened patches, drawn evenly from those with no holes that need a code."""

    def survey(sample: Tile) -> tuple[Patches, np.ndarray]:
        sample = at_least(sample, shape)
        patches = Patches.of(sample, shape)
        usable = model.needs_code(patches)
        if sample.valid is not None:
            usable &= ~patch_sums(~sample.valid.all(axis=-1), shape)
        return patches, np.flatnonzero(usable)

    surveys = list(map_threads(survey, samples, threads))
    ends = np.cumsum([0] + [len(usable) for _, usable in surveys])
    drawn = np.sort(rng.choice(ends[-1], min(count, ends[-1]), replace=False, shuffle=False))
    parts = np.split(drawn, np.searchsorted(drawn, ends[1:]))
    blocks = [
        read_patches(patches, usable[part - start], model.whitening.unit)
        for (patches, usable), part, start in zip(surveys, parts, ends, strict=False)
        if len(part)
    ]
    empty = np.empty((0, np.prod(shape)), np.float32)
    return model.whitening.whiten(np.concatenate([empty, *blocks]))
