"""What each block of an image shows about its noise: band powers, and how Gaussian it looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewatoms.base.bases import OPPONENTS
from fewatoms.noise import spectrum
from fewatoms.noise.estimation.windows import Window
from fewatoms.noise.spectrum import SIDE, TAPER

STEP = SIDE // 2
MOST_CLIPPED = 0.6
"""A block with more of a channel at the limits than this says nothing about the noise."""
PAIRS = ((0, 1), (0, 2), (1, 2))
WEIGHTS = (TAPER**2 / np.sum(TAPER**2)).ravel()
_CELL = 8
_CHUNK = 128


@dataclass(frozen=True, eq=False)
class Blocks:
    """One row a block. Colour is in opponent channels."""

    power: np.ndarray
    """(N, C, BANDS) without the block's best plane, whose slope takes the place of band 0."""
    cross_power: np.ndarray
    """(N, 3 or 0, BANDS), between PAIRS of channels."""
    texture: np.ndarray
    """(N, 9): how uneven the detail is at three scales."""
    brightness: np.ndarray
    clipped: np.ndarray
    """The share of values at the limits. `power` is what it would be without clipping."""
    centre: np.ndarray
    """(N, 2): where the block lies in the image."""
    still: np.ndarray
    """The share of its cells' rows, or of their columns, that hold one value throughout."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.power)


@cache
def _clipping_table() -> tuple[np.ndarray, np.ndarray]:
    z = np.linspace(5, -1, 61)
    share = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in z])
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    mean = z * (1 - share) + density
    return share, np.sqrt((z**2 + 1) * (1 - share) + z * density - mean**2)


def left_by_clipping(share: np.ndarray) -> np.ndarray:
    """The standard deviation of unit Gaussian noise once this share of it is clipped."""
    return np.interp(share, *_clipping_table())


def block_view(planes: np.ndarray) -> np.ndarray:
    """(..., rows, columns, C, SIDE, SIDE), from (..., C, Y, X)."""
    view = sliding_window_view(planes, (SIDE, SIDE), (-2, -1))[..., ::STEP, ::STEP, :, :]
    return np.moveaxis(view, -5, -3)


@cache
def _fourier() -> tuple[np.ndarray, np.ndarray]:
    """`rfft2` as two products: NumPy's is ten times slower, and SciPy's is slow to import."""
    down = np.fft.fft(np.eye(SIDE)).astype(np.complex64)
    return down, down[:, : SIDE // 2 + 1].copy().view(np.float32)


def spectra(blocks: np.ndarray) -> np.ndarray:
    """(N, C, frequencies) of tapered (N, C, SIDE * SIDE) float32 blocks, in opponent channels."""
    count, channels, _ = blocks.shape
    if channels == 3:
        blocks = OPPONENTS.astype(np.float32) @ blocks
    down, across = _fourier()
    rows = (blocks.reshape(-1, SIDE, SIDE) * TAPER).reshape(-1, SIDE) @ across
    transformed = down @ rows.view(np.complex64).reshape(count * channels, SIDE, -1)
    return transformed.reshape(count, channels, -1)


def band_power(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = first.real * second.real + first.imag * second.imag
    return (product.reshape(-1, product.shape[-1]) @ spectrum.averager()).reshape(
        *first.shape[:-1], -1
    )


@cache
def _planes() -> tuple[np.ndarray, np.ndarray]:
    """A constant and two ramps, and the weights that fit them to a block."""
    down, across = np.indices((SIDE, SIDE)).reshape(2, -1) - (SIDE - 1) / 2
    planes = np.stack([np.ones_like(down), down, across])
    planes /= np.sqrt(planes**2 @ WEIGHTS)[:, None]
    return planes.astype(np.float32), (planes * WEIGHTS).T.astype(np.float32)


def _halved(plane: np.ndarray) -> np.ndarray:
    rows = plane[..., ::2, :] + plane[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _cells(plane: np.ndarray, side: int) -> np.ndarray:
    """(..., rows, columns, 16): each block's sums over cells of side x side entries."""
    while side > 1:
        plane, side = _halved(plane), side // 2
    across = SIDE // _CELL
    view = sliding_window_view(plane, (across, across), (-2, -1))
    view = view[..., :: STEP // _CELL, :: STEP // _CELL, :, :]
    return view.reshape(*view.shape[:-2], -1)


def _texture(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unevenness of Haar detail in each block, and whether a whole cell of it is constant."""
    features, total = [], 0
    for side in (4, 2, 1):
        a, b, c, d = (grey[:, i::2, j::2] for i in (0, 1) for j in (0, 1))
        details = np.stack([(a - b) + (c - d), (a - c) + (b - d), (a - b) - (c - d)])
        details = np.abs(details.astype(np.float32))
        energy = _cells((details * details).sum(0), side)
        size = _cells(details.sum(0), side).mean(-1)
        total = total + energy
        mean = energy.mean(-1) + 1e-30
        shares = np.log(energy / mean[..., None] + 1e-3)
        features += [np.log(size**2 / (3 * side**2 * mean) + 1e-3), shares.mean(-1), shares.min(-1)]
        grey = _halved(grey)
    return np.stack(features, -1), ~np.all(total, axis=-1)


def _stillness(grey: np.ndarray) -> np.ndarray:
    cells = grey.reshape(len(grey), grey.shape[1] // _CELL, _CELL, -1, _CELL)
    shares = []
    for runs in cells.transpose(2, 4, 0, 1, 3), cells.transpose(4, 2, 0, 1, 3):
        still = np.all([step == runs[0] for step in runs[1:]], 0)
        shares.append(_cells(still.mean(0), 1).mean(-1))
    return np.maximum(*shares)


def measure(windows: Sequence[Window], scale: float = 1.0) -> Blocks | None:
    """The blocks that can hold noise, if any, in windows of one shape multiplied by `scale`."""
    height, width = (size // STEP * STEP for size in windows[0].pixels.shape[:2])
    if min(height, width) < SIDE:
        return None
    inside = np.s_[:height, :width]
    planes = np.array([window.pixels[inside].transpose(2, 0, 1) for window in windows]) * scale
    grey = planes.sum(1)
    (texture, constant), still = _texture(grey), _stillness(grey)
    holes, flags = np.zeros(grey.shape, np.uint8), np.zeros(planes.shape, np.uint8)
    for number, window in enumerate(windows):
        if window.valid is not None:
            holes[number] = ~window.valid[inside]
        if window.clipped is not None:
            flags[number] = window.clipped[inside].transpose(2, 0, 1)
    shares = np.moveaxis(_cells(flags, _CELL).sum(-1), 1, -1) / SIDE**2
    usable = ~constant & ~_cells(holes, _CELL).any(-1) & (shares.max(-1) <= MOST_CLIPPED)
    places, origins = np.argwhere(usable), np.array([window.origin for window in windows])
    view, parts = block_view(planes), []
    for start in range(0, len(places), _CHUNK):
        chosen = tuple(places[start : start + _CHUNK].T)
        power, cross_power, brightness = _powers(view[chosen], shares[chosen])
        centre = np.stack(chosen[1:], 1) * STEP + STEP + origins[chosen[0]]
        share = shares[chosen].mean(1)
        parts.append(
            Blocks(power, cross_power, texture[chosen], brightness, share, centre, still[chosen])
        )
    return Blocks.joined(parts) if parts else None


def _powers(blocks: np.ndarray, clipped: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, channels = clipped.shape
    blocks = blocks.reshape(count * channels, -1)
    offsets = blocks[:, :1].copy()
    blocks = (blocks - offsets).astype(np.float32, copy=False)
    planes, fitter = _planes()
    fitted = blocks @ fitter
    blocks -= fitted @ planes
    if clipped.any():
        blocks /= left_by_clipping(clipped).reshape(-1, 1).astype(np.float32)
    transformed = spectra(blocks.reshape(count, channels, -1))
    power = band_power(transformed, transformed)
    slopes = fitted[:, 1:].reshape(count, channels, 2)
    power[..., 0] = 128 * np.sum((OPPONENTS @ slopes if channels == 3 else slopes) ** 2, -1)
    cross_power = power[:, :0]
    if channels == 3:
        products = [band_power(transformed[:, a], transformed[:, b]) for a, b in PAIRS]
        cross_power = np.stack(products, 1)
    brightness = offsets[:, 0].astype(np.float64) + fitted[:, 0]
    return power, cross_power, brightness.reshape(count, channels).mean(1)
