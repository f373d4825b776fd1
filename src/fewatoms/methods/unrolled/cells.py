"""The noise on each atom, where the noise's spectrum changes from cell to cell."""

from functools import lru_cache

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.base.tile import Spectra
from fewatoms.noise.spectrum import BINS, hats
from fewatoms.weights import Weights


@lru_cache(maxsize=8)
def _responses(weights: Weights, axes: bytes) -> np.ndarray:
    """(steps, C * BINS, atoms): the variance that a unit of power in each bin puts on each atom."""
    channels, side, atoms, steps, _ = weights.shape
    lags, offsets = np.fft.ifft2(hats(), axes=(0, 1)).real, np.indices((side, side)).reshape(2, -1)
    covariances = lags[*(offsets[:, :, None] - offsets[:, None])].reshape(side**4, BINS)
    turned = np.frombuffer(axes).reshape(channels, -1).astype(np.float32) @ weights.analysis
    filters = turned.reshape(steps, side**2, channels, atoms).transpose(0, 2, 3, 1)
    pairs = (filters[..., :, None] * filters[..., None, :]).reshape(-1, side**4)
    responses = (pairs @ covariances.astype(np.float32)).reshape(steps, channels, atoms, BINS)
    return responses.swapaxes(2, 3).reshape(steps, -1, atoms).clip(min=0)


def atom_gains(
    weights: Weights, spectra: Spectra, origin: tuple[int, int, int], shape: tuple[int, ...]
) -> tuple[Array, np.ndarray]:
    """For pixels of this (Z, Y, X) shape from `origin` on.

    Gives (steps, cells, atoms) factors on the variance, and the cell of each patch.
    """
    side, places = weights.shape.side, [np.arange(shape[0]) + origin[0] - spectra.corner[0]]
    for axis in (1, 2):
        centres = 2 * np.arange((shape[axis] + 1) // 2 + side // 2 - 1) - side // 2 + 2
        cell = (centres + origin[axis] - spectra.corner[axis]) // spectra.side
        places.append(cell.clip(0, spectra.gains.shape[axis] - 1))
    used = spectra.gains[*(slice(each[0], each[-1] + 1) for each in places)]
    z, y, x = np.ix_(*((each - each[0]).astype(np.int32) for each in places))
    index = (z * used.shape[1] + y) * used.shape[2] + x
    shares = _responses(weights, spectra.axes.tobytes()) * spectra.power.reshape(-1, 1) + 1e-30
    shares /= shares.sum(1, keepdims=True)
    return used.reshape(-1, used.shape[3]) @ like(shares, used), index
