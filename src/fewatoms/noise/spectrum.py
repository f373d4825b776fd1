"""A noise spectrum as its mean power in a few bins of frequency and direction."""

from functools import cache

import numpy as np

from fewatoms.base.arrays import Array, is_tensor, like, namespace
from fewatoms.base.regions import CACHE_VALUES, row_strips

SIDE = 32
"""Spectra are measured on squares of this side, under TAPER."""
TAPER = np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2
"""Along each axis."""

_RADII = np.array([0, 1.2, 2.2, 3.5, 5.5, 8, 11, 14.5, 19]) / SIDE
_DIRECTIONS = (1, 1, 4, 6, 6, 6, 6, 6, 4)
RINGS = len(_RADII)
RING_OF_BIN = np.repeat(np.arange(RINGS), _DIRECTIONS)
BINS = len(RING_OF_BIN)
_GRID = 2 * SIDE
_SHARPENINGS = 8


def _shapes(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """(frequencies, BINS): overlapping hats that sum to 1 at every frequency."""
    radius = np.hypot(down[:, None], across).ravel()
    turns = (np.arctan2(down[:, None], across) / np.pi).ravel()
    shapes = []
    for ring, count in zip(np.eye(RINGS), _DIRECTIONS, strict=True):
        radial = np.interp(radius, _RADII, ring)
        for direction in range(count):
            away = np.abs((turns * count - direction + count / 2) % count - count / 2)
            shapes.append(radial * np.maximum(1 - away, 0) if count > 1 else radial)
    return np.stack(shapes, 1)


@cache
def hats() -> np.ndarray:
    """(SIDE, SIDE, BINS): the bins over a square's FFT."""
    frequencies = np.fft.fftfreq(SIDE)
    # The highest frequency has no sign, and so belongs to both diagonals.
    signed = frequencies, np.where(frequencies == -0.5, 0.5, frequencies)
    return np.mean([_shapes(a, b) for a in signed for b in signed], 0).reshape(SIDE, SIDE, BINS)


@cache
def areas() -> np.ndarray:
    """Each bin's share of all frequencies: `power @ areas()` is the variance."""
    return hats().mean((0, 1))


def averager() -> np.ndarray:
    """Weights on a tapered square's squared FFT that give each bin's power."""
    return hats() / hats().sum((0, 1)) / np.sum(TAPER**2) ** 2


@cache
def response() -> np.ndarray:
    """The share of white noise that each bin still measures once a square's mean is taken off."""
    once, twice = (np.fft.fft2(np.outer(TAPER, TAPER) ** power) for power in (1, 2))
    once /= once[0, 0]
    left = twice[0, 0] * (1 + abs(once) ** 2) - 2 * once * twice.conj()
    return np.einsum("yx,yxb", left.real, averager())


@cache
def _fine_shapes() -> tuple[np.ndarray, np.ndarray]:
    """The bins on a finer grid, and what each measures of that grid through the taper."""
    shapes = _shapes(*[np.fft.fftfreq(_GRID)] * 2)
    measured = np.zeros((BINS, _GRID, _GRID))
    measured[:, ::2, ::2] = hats().transpose(2, 0, 1)
    leak = np.fft.rfft2(np.abs(np.fft.fft2(np.outer(TAPER, TAPER), (_GRID, _GRID), (0, 1))) ** 2)
    measured = np.fft.irfft2(np.fft.rfft2(measured) * leak).reshape(BINS, -1).clip(min=0)
    return shapes, measured / measured.sum(1, keepdims=True)


@cache
def _overlaps() -> np.ndarray:
    shapes, measured = _fine_shapes()
    return (measured @ shapes).T.copy()


def sharpened(power: Array) -> Array:
    """The heights of the hats that would measure these (..., BINS) powers: Richardson and Lucy.

    Bins overlap, so a narrow band of streaks is measured as a wider and lower one.
    """
    rows, overlaps, parts = power.reshape(-1, BINS), like(_overlaps(), power), []
    for part in row_strips(len(rows), len(rows) if is_tensor(power) else CACHE_VALUES // BINS // 2):
        heights = measured = rows[part]
        for _ in range(_SHARPENINGS):
            heights = heights * (measured / (heights @ overlaps + 1e-30))
        parts.append(heights)
    return namespace(power).concat(parts).reshape(power.shape)


def autocovariance(power: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Lags of the smooth spectrum with these (C, BINS) powers along these colour axes."""
    shapes, measured = _fine_shapes()
    knots = target = np.log(power.T)
    for _ in range(4):
        knots = knots + target - np.log(measured @ np.exp(shapes @ knots))
    lags = np.fft.ifft2(np.exp(shapes @ knots).reshape(_GRID, _GRID, -1), axes=(0, 1)).real
    return (axes.T * np.fft.fftshift(lags, (0, 1))[1:, 1:, None]) @ axes
