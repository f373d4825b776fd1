"""JPEG's blocks and ringing, removed as noise whose size the quantisation tables give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Halo, Stage, Tile, within
from fewatoms.image import JpegCoding
from fewatoms.noise import NoiseModel
from fewatoms.noise.quantisation import DCT, SIDE, coefficient_stds, sample_steps, to_components

# Chosen on the training photos, at qualities from 10 to 75.
_LEEWAY = 0.3
_NOISE_LEEWAY = 3.0


def _excess(change: Array, origin: tuple[int, int], step: tuple[int, int], bounds: Array) -> Array:
    """The part of a (Z, Y, X) change whose block coefficients lie beyond the bounds."""
    xp, sizes = namespace(change), change.shape[1:]
    starts = [start % (SIDE * n) for start, n in zip(origin, step, strict=True)]
    # Like the encoder, complete the blocks at the edge by repeating the last pixel.
    rows, columns = (
        xp.arange(-start, size + -(start + size) % (SIDE * n), device=change.device)
        for start, size, n in zip(starts, sizes, step, strict=True)
    )
    padded = change[:, rows.clip(0, sizes[0] - 1)][:, :, columns.clip(0, sizes[1] - 1)]
    down, across = (like(DCT.repeat(n, axis=1), change) for n in step)
    blocks = padded.reshape(-1, down.shape[1], len(columns))
    coefficients = (down @ blocks).reshape(-1, across.shape[1]) @ across.T / (step[0] * step[1])
    coefficients = coefficients.reshape(len(blocks), SIDE, -1, SIDE)
    beyond = coefficients - coefficients.clip(-bounds[:, None], bounds[:, None])
    excess = down.T @ (beyond.reshape(-1, SIDE) @ across).reshape(len(blocks), SIDE, -1)
    top, left = starts
    return excess.reshape(padded.shape)[:, top : top + sizes[0], left : left + sizes[1]]


@dataclass(frozen=True, eq=False)
class KeepConsistent:
    """Holds the result near what the file says: no coefficient moves further than its
    quantisation step and the noise can explain."""

    inner: Stage
    jpeg: JpegCoding
    bounds: np.ndarray
    """(components, 8, 8)"""

    @classmethod
    def around(cls, inner: Stage, jpeg: JpegCoding, noise: NoiseModel, strength: float) -> Self:
        """`noise` is the image's own, without JPEG's."""
        stds = coefficient_stds(noise, jpeg)
        bounds = np.hypot(_LEEWAY * jpeg.tables, _NOISE_LEEWAY * stds)
        return cls(inner, jpeg, bounds * max(strength, 1))

    @property
    def _block(self) -> Halo:
        return Halo(SIDE * max(self.jpeg.chroma_step) - 1)

    @property
    def halo(self) -> Halo:
        return self.inner.halo.plus(self._block)

    def __call__(self, tile: Tile) -> Array:
        wide = tile.widened(self._block)
        _, y, x = (start + part.start for start, part in zip(tile.origin, wide.core, strict=True))
        result, mixes = self.inner(wide), to_components(len(self.bounds))
        change = result - tile.pixels[wide.core]
        excess = [
            _excess(change @ like(mix, change), (y, x), step, like(bounds, change))
            for mix, step, bounds in zip(mixes, sample_steps(self.jpeg), self.bounds, strict=True)
        ]
        excess = namespace(change).stack(excess, axis=-1) @ like(np.linalg.inv(mixes).T, change)
        return (result - excess)[within(tile.core, wide.core)]
