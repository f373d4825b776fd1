"""The patches that a dictionary is learned from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fewatoms.base.parallel import map_threads
from fewatoms.base.regions import CACHE_VALUES, row_strips
from fewatoms.base.tile import Tile
from fewatoms.methods.ksvd.cpu import read_patches
from fewatoms.methods.ksvd.model import PatchModel
from fewatoms.methods.ksvd.patches import Patches, PatchShape, at_least, patch_sums


def usual_count(samples: Sequence[Tile], n_atoms: int) -> int:
    """More always gains a little. So many make learning take about as long as coding."""
    values = sum(sample.pixels.size for sample in samples)
    return int(np.clip(values // 24, 40 * n_atoms, 256 * n_atoms))


def _strips(sample: Tile, side: int) -> Iterator[Tile]:
    """Parts that fit the cache and between them hold each patch once."""
    rows = sample.pixels.shape[1]
    step = max(CACHE_VALUES * rows // sample.pixels.size, 8 * side)
    for strip in row_strips(rows, step, side - 1):
        part = np.s_[:, strip]
        valid, level = (None if a is None else a[part] for a in (sample.valid, sample.level))
        yield replace(Tile.whole(sample.pixels[part]), valid=valid, level=level)


def draw_examples(
    samples: Sequence[Tile],
    shape: PatchShape,
    model: PatchModel,
    count: int,
    rng: np.random.Generator,
    threads: int | None,
) -> np.ndarray:
    """Up to `count` whitened patches, drawn evenly from those with no holes that need a code."""

    def candidates(sample: Tile) -> tuple[Patches, np.ndarray]:
        patches = Patches.of(sample, shape)
        usable = model.needs_code(patches)
        if sample.valid is not None:
            usable &= patch_sums((~sample.valid.all(axis=-1)).astype(np.float32), shape) == 0
        return patches, np.flatnonzero(usable)

    strips = (strip for sample in samples for strip in _strips(at_least(sample, shape), shape[1]))
    found = list(map_threads(candidates, strips, threads))
    ends = np.cumsum([0] + [len(usable) for _, usable in found])
    drawn = np.sort(rng.choice(ends[-1], min(count, ends[-1]), replace=False, shuffle=False))
    parts = np.split(drawn, np.searchsorted(drawn, ends[1:]))
    blocks = [
        read_patches(patches, usable[part - start], model.whitening.unit)
        for (patches, usable), part, start in zip(found, parts, ends, strict=False)
        if len(part)
    ]
    empty = np.empty((0, np.prod(shape)), np.float32)
    return model.whitening.whiten(np.concatenate([empty, *blocks]))
