"""The speckle of an ultrasound scan, on the premise that the finest texture of tissue is speckle.

It may be many pixels wide, and no statistic tells it from a texture. But its variogram, the mean
squared difference at each distance, levels off at the width of the beam, and the anatomy's goes on.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import ndimage

from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import Echoes, Speckle
from fewatoms.noise.levels import ToneCurve
from fewatoms.noise.model import NoiseModel

_LAGS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 26])
_WIDTHS = np.geomspace(0.5, 12, 24)
_POWERS = 1.0, 1.25, 1.5, 1.75, 2.0
"""Of the correlation's fall with distance: nulls make a cusp, which a scanner's filters round."""
_MOST_PLACES, _FEWEST_PLACES = 2**15, 256
_TONE_KNOTS, _LEAST_TONE = 8, 0.4
_FINER = 0.3
"""The beam narrows at its focus and turns across a sector: a share for finer, unturned speckle."""
_FLOOR = 0.01
"""White noise, as a share of the variance: rounding, interpolation and compression."""
_SKEW_PER_SIGMA = 0.27
"""Of log gamma noise, by its 2nd, 50th and 98th percentiles."""


def _size(differences: np.ndarray) -> float:
    """The root mean square, less what edges add. NaN is no data."""
    sizes = abs(differences[~np.isnan(differences)])
    if len(sizes) < _FEWEST_PLACES // 4:
        return math.nan
    return math.sqrt(np.mean(sizes.clip(max=2 * np.quantile(sizes, 0.85)) ** 2) / 0.98)


def _differences(planes: np.ndarray, places: np.ndarray, axis: int, lag: int) -> np.ndarray:
    """Between these (3, N) pixels and those further along axis 1 or 2."""
    others = places + lag * (np.arange(3) == axis)[:, None]
    inside = others[axis] < planes.shape[axis]
    return np.where(inside, planes[*others * inside] - planes[*places], np.nan)


def _correlation(planes: np.ndarray, places: np.ndarray) -> tuple[float, np.ndarray, float]:
    """The speckle's variance, its widths down and across, and the power of its fall."""
    sizes = [[_size(_differences(planes, places, axis, lag)) for lag in _LAGS] for axis in (1, 2)]
    halves = np.square(sizes) / 2
    # Errors are relative, and count for less at a distance, where the anatomy has more say.
    target = np.where(halves > 0, _LAGS**-0.5, 0)
    weights = target / np.where(halves > 0, halves, 1)
    widths = np.array(list(product(_WIDTHS, _WIDTHS)))
    anatomy = _LAGS * weights  # it grows in step with distance
    anatomy /= np.linalg.norm(anatomy, axis=1, keepdims=True) + 1e-30
    best = math.inf, 0.0, widths[0], 1.0
    for power in _POWERS:
        speckle = -np.expm1(-((_LAGS / widths[..., None]) ** power)) * weights
        shares = np.zeros((len(widths), 2, 1))
        for _ in range(30):  # least squares, with no negative share of anatomy
            rest = target - shares * anatomy
            variance = (speckle * rest).sum((1, 2)) / ((speckle**2).sum((1, 2)) + 1e-30)
            left = target - variance[:, None, None] * speckle
            shares = (left * anatomy).sum(2, keepdims=True).clip(min=0)
        errors = ((left - shares * anatomy) ** 2).sum((1, 2))
        if errors[at := errors.argmin()] < best[0]:
            best = errors[at], float(variance[at]), widths[at], power
    return best[1:]


def _local_mean(planes: np.ndarray, widths: np.ndarray) -> np.ndarray:
    known, sides = ~np.isnan(planes), (1, *(2 * np.ceil(2 * widths + 2).astype(int) + 1))
    sums, counts = (ndimage.uniform_filter(x, sides) for x in (np.nan_to_num(planes), 1.0 * known))
    return sums / counts.clip(min=1e-6)


def _tone_curve(means: np.ndarray, steps: np.ndarray, sigma: float) -> ToneCurve | None:
    """A scanner's grey map flattens the speckle towards black, and often towards white."""
    low, high = np.quantile(means, [0.01, 0.99]).tolist()
    knots = np.rint((means - low) / (high - low + 1e-30) * (_TONE_KNOTS - 1))
    sizes = np.array([_size(steps[knots == knot]) for knot in range(_TONE_KNOTS)]) / _size(steps)
    if (known := np.flatnonzero(sizes > 0)).size < 3:
        return None
    factors = np.interp(np.arange(_TONE_KNOTS), known, sizes[known])
    # Bright anatomy is rough, and is no reason to smooth it more.
    factors = ndimage.gaussian_filter1d(factors, 0.7).clip(_LEAST_TONE, 1.15)
    return ToneCurve(factors, low, high, sigma) if np.ptp(factors) > 0.2 else None


def _looks(offsets: np.ndarray) -> float:
    low, middle, high = np.quantile(offsets, [0.02, 0.5, 0.98])
    skew = (2 * middle - low - high) / (high - low + 1e-30)
    return max(Speckle.looks_for(max(skew / _SKEW_PER_SIGMA, 0.1)), 1.0)


def estimate_echoes(grey: np.ndarray, tissue: np.ndarray) -> NoiseModel:
    """From (N, Y, X) windows, and where they show tissue."""
    places = np.array(np.nonzero(tissue))
    if places.shape[1] < _FEWEST_PLACES:
        return NoiseModel.white(0)
    places = places[:, :: places.shape[1] // _MOST_PLACES | 1]
    planes = np.where(tissue, grey, np.nan).astype(np.float64)
    variance, widths, power = _correlation(planes, places)
    if not variance > 0:
        return NoiseModel.white(0)
    sigma, steps = math.sqrt(variance), _differences(planes, places, 1, math.ceil(widths[0]))
    if curve := _tone_curve(_local_mean(planes, widths)[*places], steps, sigma):
        planes = np.where(tissue, curve.flatten(np.nan_to_num(planes)), np.nan)
        variance, widths, power = _correlation(planes, places)
        curve = replace(curve, sigma=math.sqrt(variance))
    looks = _looks((planes - _local_mean(planes, widths))[*places])

    radius = math.ceil(widths.max() * 7 ** (1 / power))  # to a correlation of 0.001
    offsets = np.indices((2 * radius + 1,) * 2).T.swapaxes(0, 1) - radius
    lags, finer = (
        np.exp(-(np.linalg.norm(offsets / each, axis=2) ** power))
        for each in (widths, widths.min() / 2)
    )
    lags += _FINER * finer
    lags[radius, radius] += _FLOOR
    gaussian = GaussianNoise(variance * lags[..., None, None])
    return NoiseModel(sigma, gaussian, Echoes(looks), curve)
