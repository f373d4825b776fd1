"""A noise spectrum as its mean power in a few bands of frequency and direction."""

from functools import cache

import numpy as np

SIDE = 32
"""Spectra are measured on blocks of this side, under TAPER."""
TAPER = np.outer(*[np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2] * 2).astype(np.float32)

_RADII = np.array([0, 1.2, 2.2, 3.5, 5.5, 8, 11, 14.5, 19]) / SIDE
_DIRECTIONS = (1, 1, 4, 4, 4, 4, 4, 4, 4)
RINGS = len(_RADII)
RING_OF_BAND = np.repeat(np.arange(RINGS), _DIRECTIONS)
BANDS = len(RING_OF_BAND)
_GRID = 2 * SIDE


def _shapes(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """(frequencies, BANDS): overlapping hats that sum to 1 at every frequency."""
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
def _block_shapes() -> np.ndarray:
    """The bands over a block's real FFT, whose inner columns each stand for two."""
    copies = np.tile(np.r_[1, [2] * (SIDE // 2 - 1), 1], SIDE)
    return _shapes(np.fft.fftfreq(SIDE), np.fft.rfftfreq(SIDE)) * copies[:, None]


@cache
def areas() -> np.ndarray:
    """Each band's share of all frequencies: `power @ areas()` is the variance."""
    return _block_shapes().sum(0) / SIDE**2


@cache
def averager() -> np.ndarray:
    """Takes a tapered block's squared real FFT, flattened, to band powers."""
    shapes = _block_shapes()
    return (shapes / shapes.sum(0) / np.sum(TAPER**2)).astype(np.float32)


@cache
def _fine_shapes() -> tuple[np.ndarray, np.ndarray]:
    """The bands on a finer grid, and what each measures of that grid through the taper."""
    shapes = _shapes(*[np.fft.fftfreq(_GRID)] * 2)
    frequencies = np.fft.fftfreq(SIDE)
    measured = np.zeros((BANDS, _GRID, _GRID))
    measured[:, ::2, ::2] = _shapes(frequencies, frequencies).T.reshape(BANDS, SIDE, SIDE)
    leak = np.fft.rfft2(np.abs(np.fft.fft2(TAPER, (_GRID, _GRID), (0, 1))) ** 2)
    measured = np.fft.irfft2(np.fft.rfft2(measured) * leak).reshape(BANDS, -1).clip(min=0)
    return shapes, measured / measured.sum(1, keepdims=True)


def autocovariance(power: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """Lags of the smooth spectrum with these (C, BANDS) powers and (C, C) correlations."""
    shapes, measured = _fine_shapes()
    knots = target = np.log(power.T)
    for _ in range(4):
        knots = knots + target - np.log(measured @ np.exp(shapes @ knots))
    amplitude = np.exp(shapes @ knots / 2).reshape(_GRID, _GRID, -1)
    spectrum = amplitude[..., None] * amplitude[:, :, None] * coherence
    lags = np.fft.ifft2(spectrum, axes=(0, 1)).real
    return np.fft.fftshift(lags, (0, 1))[1:, 1:]
