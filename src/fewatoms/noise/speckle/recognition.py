"""Telling speckle, and what its pixels hold, from the distribution of values in small blocks.

The cube root of gamma noise is symmetric (Wilson and Hilferty), and its relative spread is the same
at every brightness. That holds for only one reading of the pixels: as intensities, amplitudes or
decibels.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import dots, like
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import Speckle
from fewatoms.noise.statistics import median, quantiles

_SIDE = 8
_QUARTERS = np.kron(*2 * [np.eye(2).repeat(_SIDE // 2, 0)]) / (_SIDE // 2) ** 2
"""Takes a block to the means of its quarters."""
_FINEST = np.kron(*2 * [np.diff(np.eye(_SIDE))])
"""And to its differences down and then across."""
_MOST_BLOCKS, _FEWEST_BLOCKS = 1024, 32
_TELLING_LOOKS = 2.0
_FEWEST_LOOKS = 0.7
"""A scene's own texture makes one look seem less."""
_MOST_CORRELATION = 0.75


class Reading(NamedTuple):
    """What the blocks show, if their pixels are of a given scale."""

    looks: float
    skew: float
    """Of the cube roots: about -1 for amplitudes that are read as intensities."""
    slopes: tuple[float, float]
    """Of the relative noise against brightness, in logarithms, at its lowest and its highest within
    its error: 0, where shot noise has -1/2."""

    def is_speckle(self, scale: str, is_flat: Callable[[], bool]) -> bool:
        """Whether it is nearer to that than to either rival, with few enough looks to tell."""
        if not _FEWEST_LOOKS < self.looks < Speckle.SKEWED_LOOKS or abs(self.skew) > 1 / 2:
            return False
        if is_flat():  # it has no slope, and amplitudes of several looks have the shape of counts
            return scale != "amplitude" or self.looks < 1.5
        # Only few looks have a shape of their own, which earns them the benefit of the doubt.
        return self.slopes[self.looks < _TELLING_LOOKS] > -1 / 4


def _blocks(planes: np.ndarray, data: np.ndarray) -> np.ndarray:
    """(N, pixels), of those that are all data and vary."""
    count, rows, columns = len(planes), *(n // _SIDE for n in planes.shape[1:3])
    shape, box = (count, rows, _SIDE, columns, _SIDE), np.s_[:, : rows * _SIDE, : columns * _SIDE]
    places = np.argwhere(np.all(data[box].reshape(shape).all(2), 3))
    plane, row, column = places[:: len(places) * planes.shape[3] // _MOST_BLOCKS + 1].T
    blocks = planes[box].reshape(*shape, planes.shape[3])[plane, row, :, column]
    blocks = np.moveaxis(blocks, 3, 1).reshape(-1, _SIDE**2).astype(np.float64)
    return blocks[np.ptp(blocks, axis=1) > 0]


def _is_flat(planes: np.ndarray, data: np.ndarray) -> bool:
    """Whether pixels that lie a block apart have nothing in common."""
    rows = np.s_[:, :: data.size // 2**15 | 1]
    values, known = planes[rows], data[rows][..., _SIDE:] & data[rows][..., :-_SIDE]
    if not known.any():
        return True
    pairs = [(x[..., _SIDE:][known], x[..., :-_SIDE][known]) for x in np.moveaxis(values, 3, 0)]
    first, second = np.concatenate([np.greater(pair, median(pair[0])) for pair in pairs], 1)
    a, b, both = (np.count_nonzero(x) / len(x) for x in (first, second, first & second))
    return bool(both - a * b < 0.04 * a * (1 - a))


def _slopes(log_mean: np.ndarray, log_noise: np.ndarray) -> tuple[float, float]:
    """The few brightest blocks may be all that is not ground."""
    order, scatter = np.argsort(log_mean), np.ptp(quantiles(log_noise, 0.25, 0.75))
    fifth, few = len(order) // 5, max(len(order) // 32, 6)
    found = []
    for dark, bright in (order[:fifth], order[-fifth:]), (order, order[-few:]):
        rise, run = (median(x[bright]) - median(x[dark]) for x in (log_noise, log_mean))
        found.append(np.array([rise, 2 * scatter / math.sqrt(len(bright))]) / max(run, 1e-9))
    (slope, error), highest = found[0], float(min(map(sum, found)))
    return min(float(slope - error), highest), highest


def _deviations(rows: np.ndarray) -> np.ndarray:
    """Each one's standard deviation. `np.std` is slow along so short an axis."""
    centred = rows - (rows @ np.full(rows.shape[1], 1 / rows.shape[1], rows.dtype))[:, None]
    return np.sqrt(dots(centred, centred) / rows.shape[1]).astype(np.float64) + 1e-30


def _reading(logs: np.ndarray, scale: str) -> Reading:
    """From the blocks' log intensities."""
    top = logs.max(1)
    roots = np.exp((logs - top[:, None]).astype(np.float32) / 3)
    means = roots.mean(1)
    offsets = roots / means[:, None] - 1
    spreads = _deviations(offsets)
    # The scene shows in a block's quarters, and least in its finest detail.
    scene = _deviations(offsets @ like(_QUARTERS, offsets)) / spreads
    plain = scene <= median(scene)
    spread = 3 * median(spreads[plain])
    values = offsets[plain & (3 * spreads < 1.25 * spread)].astype(np.float64)
    skew = float(np.mean(values**2 * values) / (np.mean(values**2) ** 1.5 + 1e-90))
    finest = _deviations(offsets @ like(_FINEST, offsets))
    log_mean = (top + 3 * np.log(means)) / (2 if scale == "amplitude" else 1)
    return Reading(spread**-2, skew / spread, _slopes(log_mean, np.log(finest)))


def is_as_fine_as_radar(logs: GaussianNoise) -> bool:
    """No radar is oversampled further, and many textures are.

    White noise on top of a texture lowers both correlations, but the farther one by less.
    """
    return logs.correlation(1) < _MOST_CORRELATION and logs.correlation(2) < _MOST_CORRELATION**4


def recognised(
    planes: np.ndarray, data: np.ndarray, linear: Speckle | None, calibration: tuple[float, float]
) -> Speckle | None:
    """The speckle in (N, Y, X, C) stored values. `linear` is given if they have a logarithm."""
    if len(blocks := _blocks(planes, data)) < _FEWEST_BLOCKS:
        return None
    laws = [Speckle(1.0, "db"), *([linear, replace(linear, scale="amplitude")] if linear else [])]
    (scale, offset), found, is_flat = calibration, [], cache(partial(_is_flat, planes, data))
    for law in laws:
        unit = 1 if law.scale == "db" else abs(scale)  # as in `NoiseModel.calibrated`
        values = (blocks * scale + offset) / unit
        if not 0.2 < median(law.stabilise(values[::8]).std(1)) < 2:
            continue  # which spares most images the rest
        logs = law.stabilise(values)
        if (reading := _reading(logs, law.scale)).is_speckle(law.scale, is_flat):
            # Intensities less a noise floor lie between the two.
            misfit = abs(reading.skew) + 0.1 * (law.scale == "amplitude")
            found.append((misfit, replace(law, looks=reading.looks, keeps_mean=True)))
    return min(found, key=lambda each: each[0])[1] if found else None
