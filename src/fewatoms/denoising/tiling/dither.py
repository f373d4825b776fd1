"""Keeps the mean of faint photon counts, which plain rounding would turn to zeros."""

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Tile
from fewatoms.noise import NoiseModel
from fewatoms.noise.laws import PoissonGaussian

_FEW = 5
"""In stored units above no light. Beyond it, rounding is a small part of the value."""
_LEAST_GAIN = 0.7
_STEPS = 0.7548776662466927, 0.5698402909980532, 0.6180339887498949
"""Per column, row and slice. Their multiples fill any area evenly, with no short period."""


def dithered(denoised: Array, noise: NoiseModel, tile: Tile) -> Array:
    """The core's result, with offsets that make it round up as often as its fraction says.

    They depend only on the place in the image, so all tilings agree.
    """
    shot = noise.transform
    if not isinstance(shot, PoissonGaussian) or shot.gain < _LEAST_GAIN:
        return denoised
    faint = denoised < _FEW - shot.offset / shot.gain
    if not faint.any():
        return denoised
    z, y, x = np.ix_(
        *(
            (start + part.start + np.arange(size)) * step
            for start, part, size, step in zip(
                tile.origin, tile.core, denoised.shape[:3], _STEPS[::-1], strict=True
            )
        )
    )
    turns = z + y + x
    offsets = like(0.999 * (turns - np.floor(turns) - 0.5), denoised)[..., None]
    return namespace(denoised).where(faint, denoised + offsets, denoised)
