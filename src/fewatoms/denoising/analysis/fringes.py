"""Pictures that are a carrier wave throughout, as holograms and interferograms are.

The wave's random envelope has the statistics of correlated noise, but it is what was measured.
"""

import math
from collections.abc import Sequence

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.statistics import median

_SIDE, _BLOCKS_A_SIDE, _MOST_BLOCKS = 64, 3, 16
_LAGS = np.mgrid[-5:6, :6]
_CORRELATED = 0.25, 0.5
"""The noise's strongest correlation: up to the first it is nearly white, and so no envelope."""


def fringes_at_stake(noise: GaussianNoise, samples: Sequence[Tile]) -> float:
    """Under 0.5 for most pictures, and 2 for a pure wave under correlated noise."""
    lags = np.sort(abs(noise.autocovariance.trace(axis1=2, axis2=3)), None)
    weight = float(np.interp(lags[:-1].max(initial=0) / lags[-1], _CORRELATED, (0, 1)))
    side = min(_SIDE, *samples[0].pixels.shape[1:3])
    if not weight or side < _SIDE // 2:
        return 0.0
    return weight * median(_swings(_blocks(samples, side)))


def _blocks(samples: Sequence[Tile], side: int) -> np.ndarray:
    """From all over the picture, so that one striped shirt does not decide."""
    blocks = []
    count = _BLOCKS_A_SIDE if len(samples) < _BLOCKS_A_SIDE**2 else 1
    for tile in samples[:: math.ceil(len(samples) / _MOST_BLOCKS)]:
        plane = tile.pixels[len(tile.pixels) // 2, ..., tile.pixels.shape[3] // 2]
        tops, lefts = (np.linspace(0, size - side, count).astype(int) for size in plane.shape)
        blocks += [plane[y : y + side, x : x + side] for y in tops for x in lefts]
    return np.array(blocks, np.float64)


def _swings(blocks: np.ndarray) -> np.ndarray:
    """How far the slopes' correlation rises from half a period to a whole one."""
    side = blocks.shape[1]
    detail = (blocks - blocks.mean((1, 2), keepdims=True)) * np.outer(*[np.hanning(side)] * 2)
    slope = np.sin(np.pi * np.arange(side) / side) ** 2
    power = abs(np.fft.rfft2(detail)) ** 2 * np.add.outer(slope, slope[: side // 2 + 1])
    lags = np.fft.irfft2(power, (side, side))
    return (lags[:, *(2 * _LAGS)] - lags[:, *_LAGS]).max((1, 2)) / (lags[:, 0, 0] + 1e-300)
