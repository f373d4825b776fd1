"""Correcting the noise's level in one window, frame by frame and pixel by pixel.

What the other frames cannot predict is an upper bound on a frame's noise. So it may always lower
the level, but raises it only where it looks like noise: detail is stronger at the coarser scale.
"""

from typing import NamedTuple, Self

import numpy as np

from fewatoms.noise.series.regression import Regression
from fewatoms.noise.statistics import beyond

_MOST_FRAMES = 32
"""In one regression."""
_TELLING = 0.3
"""The most weight in the signal at which a frame's own noise can be told from the others'."""
_SAMPLES = 200
"""For each pixel's level."""
_EVEN = 0.17
"""In log variance: departures that are within the measurement's error."""
_NOISE_LIKE = 1.25, 1.6
"""The coarse scale's variance over the fine one's: where doubt begins, and where it is complete."""
_LOWEST_FRAME, _LOWEST_PIXEL, _HIGHEST_PIXEL = 1e-6, 2.5e-3, 9.0


class _Variances(NamedTuple):
    frames: np.ndarray
    """(T,), over the usual frame's."""
    bounds: np.ndarray
    """The same, but all that the fit leaves of a frame whose noise cannot be told."""
    cells: np.ndarray
    """(Z, rows, columns), in the usual frame."""
    diagonals: np.ndarray
    """The same, of the diagonal details alone."""

    @classmethod
    def of(cls, details: np.ndarray, most: int) -> Self:
        from scipy.ndimage import uniform_filter

        count, ways, *_, channels = details.shape
        variances, bounds, energy = [], [], np.zeros(details.shape[1:])
        for run in np.array_split(details, -(-count // most)):
            fit = Regression.of(values := run.reshape(len(run), -1))
            telling = (fit.weights < _TELLING) & ((fit.fits**2).sum(1) < 1 + 2 * _TELLING)
            if np.count_nonzero(telling) >= 3:
                usual = float(np.median(fit.variances[telling]))
            else:
                usual = float(fit.powers[: max(len(run) // 2, 1)].mean())
            variances.append(np.where(telling | (fit.left < usual / 2), fit.variances, usual))
            bounds.append(np.where(telling, fit.variances, fit.left))
            left = (fit.fits / np.sqrt(fit.left)[:, None]) @ values
            energy += np.einsum("tn,tn->n", left, left).reshape(energy.shape)
        frames, by_way = np.concatenate(variances), energy.mean(-1) / count
        energy = by_way.mean(0)
        usual, live = max(float(np.median(frames)), 1e-12), energy > 0
        side = 2 * int((_SAMPLES / (ways * channels * (count - 1))) ** 0.5 / 2 + 0.4) + 1
        around = uniform_filter(np.stack([energy, by_way[-1], live]), side, axes=(2, 3))
        return cls(
            frames / usual,
            np.concatenate(bounds) / usual,
            *usual * live * around[:2] / around[2].clip(min=1e-6),
        )


def _trusted(fine: np.ndarray, coarse: np.ndarray, lowest: float) -> np.ndarray:
    begins, ends = _NOISE_LIKE
    logs = np.log(fine := fine.clip(min=lowest))
    belief = ((ends - coarse / fine) / (ends - begins)).clip(0, 1)
    return np.where(logs > 0, belief * logs, logs)


def corrections(
    details: list[np.ndarray], height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Factors on the level, (T,) and (Z, Y, X), from the window's two finest scales of details."""
    count, _, depth = details[0].shape[:3]
    most = min(_MOST_FRAMES, details[1][0].size // 4)
    if count < 2 or most < 3:
        return np.ones(count, np.float32), np.ones((depth, height, width), np.float32)
    fine, coarse = (_Variances.of(part, most) for part in details[:2])
    frames = beyond(_trusted(fine.frames, coarse.bounds, _LOWEST_FRAME), _EVEN)

    def to_pixels(cells: np.ndarray, side: int) -> np.ndarray:
        rows = np.minimum(np.arange(height) // side, cells.shape[1] - 1)
        return cells[:, rows[:, None], np.minimum(np.arange(width) // side, cells.shape[2] - 1)]

    cells = to_pixels(fine.cells, 2)
    # A small spot that moves is no stronger at the coarser scale, but it has few diagonal details.
    foreseen = cells**2 / to_pixels(fine.diagonals, 2).clip(min=1e-9)
    logs = _trusted(cells, np.maximum(to_pixels(coarse.cells, 4), foreseen), _LOWEST_PIXEL)
    usual = float(np.median(logs))
    logs = (usual + beyond(logs - usual, _EVEN)).clip(max=np.log(_HIGHEST_PIXEL))
    return np.exp(frames / 2).astype(np.float32), np.exp(logs / 2).astype(np.float32)
