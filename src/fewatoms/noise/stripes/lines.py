"""Each column's offset and gain, from the steps between neighbouring columns.

Down a column, the stripe's step stays while the scene's comes and goes, so a robust mean finds it.
Summing the steps would also sum their errors, and take a real edge for stripes. So they are split
into stripes, which scatter around 0, and a scene with a smooth slope and a few edges.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from fewatoms.noise.statistics import MEDIAN_SIZE
from fewatoms.noise.stripes import BLOCK

_SIGNIFICANT = 4.5
"""In standard errors: for an edge of the full height, and for a line that stands out alone."""
_SPAN, _UNSEEN = 16, 5.0
"""The steps' errors are judged by their sums over this span, times a factor for the part of the
scene that the upper and the lower half share."""
_TINY = 1e-12


class _Steps(NamedTuple):
    values: np.ndarray
    halves: np.ndarray
    """(2, N): the same from two sets of rows, which share the stripes and not the scene."""
    weight: np.ndarray


def _size(values: np.ndarray) -> float:
    return float(np.median(abs(values))) / MEDIAN_SIZE if values.size else 0.0


def _block_means(x: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """With the share of each block that is not NaN."""
    blocks = x[: len(x) // rows * rows].reshape(-1, rows, x.shape[1])
    counts = np.count_nonzero(~np.isnan(blocks), axis=1)
    return np.nansum(blocks, 1, np.float64) / counts.clip(min=1), counts / rows


def _ratio(above: np.ndarray, weights: np.ndarray, bands: int = 2) -> _Steps:
    """Of sums down each column. The halves take turns at this many bands of rows."""
    odd = np.arange(len(above)) * min(bands, len(above)) // len(above) % 2
    sums, totals = (np.array([1 - odd, odd]) @ x for x in (above, weights))
    weight = totals.sum(0)
    return _Steps(sums.sum(0) / (weight + _TINY), sums / (totals + _TINY), weight)


def _weights(errors: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Near 1 where the scene is flat."""
    squares = errors**2 * shares
    near = ndimage.uniform_filter(squares, (3, 5))
    # A gentle slope hides under the noise of one step, and yet adds up.
    near += 60 * ndimage.uniform_filter1d(ndimage.uniform_filter1d(errors * shares, 9) ** 2, 9)
    floor = np.quantile(near[shares > 0], 0.25) + 1e-8
    return shares * (1 + (near + squares) / (4 * floor)) ** -1.5


def _stripes(steps: _Steps, lone: bool) -> np.ndarray:
    """What these steps hold of stripes. `lone` allows a few that are far larger than the rest."""
    known = steps.weight > 1e-3 * steps.weight.mean()
    values, count = np.where(known, steps.values, 0), len(known) + 1
    if np.count_nonzero(known) < 4:
        return np.zeros(count)
    relative = np.median(steps.weight[known]) / steps.weight.clip(min=_TINY)
    errors = np.where(known, np.subtract(*steps.halves) / 2 / np.sqrt(relative), 0)
    profile, drift = np.append(0, values.cumsum()), np.append(0, errors.cumsum())

    def spread(x: np.ndarray, lag: int) -> float:
        lag = min(lag, count // 2)
        steps = (x[lag:] - x[:-lag])[known[: count - lag]]
        return _size(steps - np.median(steps)) ** 2 if steps.size else 0.0

    # The errors of pixel noise cancel in a sum, and those of the scene add up.
    error = _UNSEEN * spread(drift, _SPAN) / _SPAN + _TINY
    usual = max(0, *(spread(profile, lag) / 2 - spread(drift, lag) for lag in (1, 3)))
    variances = np.full(count, usual, float)
    if lone:
        level = profile - np.median(values) * np.arange(count)
        apart = level - ndimage.median_filter(level, 5, mode="mirror")
        chance = usual + spread(drift, 1) * np.append(relative, relative[-1])
        variances += 10 * apart**2 * (apart**2 > _SIGNIFICANT**2 * chance)
    return _without_scene(values, np.where(known, error * relative, np.inf), variances)


def _without_scene(steps: np.ndarray, errors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The likeliest stripes of these variances, if the steps have errors of those."""
    usual, finite = float(np.median(variances)), np.isfinite(errors)
    huge = 1e6 * (variances.max() + np.median(errors[finite]))
    errors = errors.clip(1e-14 * huge, huge)
    reach = min(math.sqrt(usual / np.median(errors[finite])) + 2, len(steps))
    slope, bands = np.zeros_like(steps), np.array([-variances[:-1], variances[:-1] + variances[1:]])
    for _ in range(8):
        pulls = linalg.solveh_banded(bands + [[0], [1]] * errors, steps - slope)
        stripes = variances * -np.diff(pulls, prepend=0, append=0)
        # An edge is the step that pulls hardest on its neighbourhood.
        scores = abs(pulls) * (errors * (errors + 4 * usual)) ** 0.25
        peaks = scores == ndimage.maximum_filter1d(scores, 2 * int(2 * reach) + 1)
        errors[peaks & (scores > _SIGNIFICANT)] = huge
        scene = np.array([steps - np.diff(stripes), np.ones_like(steps)]) / errors
        sums, totals = ndimage.gaussian_filter1d(scene, min(2 * reach, 100))
        slope = sums / totals
    return stripes


def columns(pixels: np.ndarray, has_gains: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and gains, so that pixels - offset - gain * pixels has no stripes. NaN is no data."""
    nothing, rows = np.zeros(pixels.shape[1]), int(np.clip(len(pixels) // 16, 1, BLOCK))
    known = pixels[~np.isnan(pixels)]
    if min(pixels.shape) < 4 or not known.size:
        return nothing, nothing
    centre, unit = float(known.mean(dtype=np.float64)), float(known.std(dtype=np.float64)) or 1.0
    pixels = (pixels - centre) / unit
    steps, shares = _block_means(np.diff(pixels, axis=1), rows)
    if not shares.any():
        return nothing, nothing
    light = _block_means((pixels[:, 1:] + pixels[:, :-1]) / 2, rows)[0]

    fit = np.ma.median(np.ma.masked_where(shares == 0, steps), axis=0).filled(0)
    for _ in range(2):
        weights = _weights(steps - fit, shares)
        weights = _weights(steps - fit - _ratio(weights * (steps - fit), weights).values, shares)
        level = _ratio(weights * steps, weights).values
        contrast = light - _ratio(weights * light, weights).values
        # Sky above and ground below would leave each half with one brightness.
        slopes = _ratio(weights * contrast * (steps - level), weights * contrast**2, bands=8)
        gains = _stripes(slopes, lone=False) if has_gains else nothing
        fit = level + np.diff(gains) * contrast
    offsets = _stripes(_ratio(weights * (steps - np.diff(gains) * light), weights), lone=True)
    return offsets * unit - gains * centre, gains
