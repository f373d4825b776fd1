"""Laws of the noise's size, fitted to a sample's cells and compared by one measure of misfit."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from fewatoms.noise.estimation.measurement import Measurement
from fewatoms.noise.estimation.readings import MOST_CELLS, USUAL_ERROR, Readings
from fewatoms.noise.laws import (
    Additive,
    PoissonGaussian,
    Speckle,
    Transform,
    rician_moments,
)
from fewatoms.noise.levels import LevelMap, ToneCurve, bumps

_TONE_KNOTS, _MAP_KNOTS = 10, 6
_LEAST_MAP = 0.1
"""A level map that moves the log level by less than this, in root mean square, is left out."""
_MOST_LOG_LEVEL = 2.5
_PLAINLY_CLIPPED = 0.25
"""The most misfit at which one sigma is enough to undo the bias of clipping."""
INDEPENDENT = 0.15
_TIE = 0.8, 0.012
"""To replace a simpler law, another's misfit must be under this share of its own, less this."""


class Law(NamedTuple):
    transform: Transform
    curve: ToneCurve | None = None


def _shot_noise(cells: Readings, zero: float) -> Iterator[tuple[float, PoissonGaussian]]:
    """Variances that are linear in brightness: one through `zero`, and then the best of all."""
    darkest, span = cells.brightness.min(), np.ptp(cells.brightness)
    for blacks in [zero] * bool(darkest > zero), darkest - span * np.geomspace(1e-7, 3, 80):
        if len(blacks := np.array(blacks)[np.less(blacks, darkest)]):
            misfits, centres = cells.misfit(np.log(cells.brightness - blacks[:, None]) / 2)
            gain = math.exp(2 * centres[best := misfits.argmin()])
            yield misfits[best], PoissonGaussian(gain, -gain * float(blacks[best]))


@cache
def _roughness(knots: int) -> np.ndarray:
    """Penalises bends, and slopes a little, so that a law is flat where no cell informs it."""
    slopes, bends = (np.diff(np.eye(knots), order, 0) for order in (1, 2))
    return 0.2 * slopes.T @ slopes + bends.T @ bends + 1e-4 * np.eye(knots)


def _tone_curve(cells: Readings, base: Transform, grey: float) -> tuple[float, Law]:
    """What varies with brightness beyond the base law. `grey` is sigma's share in brightness."""
    values = base.stabilise(cells.brightness)
    spread = np.log(base.spread(cells.brightness) + 1e-300)
    low, high = float(values.min()), float(values.max())
    place = (values - low) / (high - low) * (_TONE_KNOTS - 1)
    basis = (1 - abs(place[:, None] - np.arange(_TONE_KNOTS))).clip(min=0)
    centre = float(cells.misfit(spread)[1])
    target = cells.log_std - spread - centre
    weight = usual = cells.weight / (1 + (cells.error / USUAL_ERROR) ** 2)
    for _ in range(3):
        weighted = basis.T * weight
        knots = np.linalg.solve(
            weighted @ basis + 0.003 * _roughness(_TONE_KNOTS), weighted @ target
        )
        weight = usual * 0.1 / np.maximum(abs(target - basis @ knots), 0.1)
    knots = knots.clip(-_MOST_LOG_LEVEL, _MOST_LOG_LEVEL)
    curve = ToneCurve(np.exp(knots), low, high, grey * math.exp(centre))
    return float(cells.misfit(spread + basis @ knots)[0]), Law(base, curve)


def _by_place(cells: Readings) -> float:
    """The misfit of noise that depends only on the plane, and smoothly on the place in it."""
    y, x = ((cells.centre - cells.centre.mean(0)) / (cells.centre.std(0) + 1)).T
    down, across = ([np.ones_like(t), t, t * t, t * t * t] for t in (y, x))
    basis = np.stack([down[i] * across[j] for i in range(4) for j in range(4 - i)], 1)
    weighted, left = basis.T * cells.weight, cells.log_std
    if cells.is_stack:
        means = np.bincount(cells.plane, cells.weight * left)[cells.plane]
        left = left - means / np.bincount(cells.plane, cells.weight)[cells.plane]
    terms = np.linalg.solve(weighted @ basis + 1e-3 * np.eye(len(weighted)), weighted @ left)
    return float(cells.misfit(cells.log_std - left + basis @ terms)[0])


def unclipped_sigma(found: Measurement, zero: float) -> float | None:
    """The noise's size before it was cut off, if it was white and alike at every brightness."""
    cells = Readings.of(found).unclipped()
    if abs(found.mean.neighbour_correlation) > INDEPENDENT:
        return None
    even, centre = cells.as_even()
    rivals = _shot_noise(cells, zero) if np.ptp(cells.brightness) else ()
    is_even = even < _PLAINLY_CLIPPED and not any(_is_better(misfit, even) for misfit, _ in rivals)
    return math.exp(centre) if is_even else None


def _is_better(misfit: float, simpler: float) -> bool:
    return misfit < _TIE[0] * simpler - _TIE[1]


def best_law(
    found: Measurement,
    kind: str,
    zero: float,
    counts: PoissonGaussian | None,
    speckle: Speckle | None,
) -> Law:
    """The laws that this kind of noise allows are tried from the simplest on.

    `zero` is the value of no light. `counts` is the exact law if the values look like photon
    counts, and `speckle` is given if they have a logarithm.
    """
    if kind != "poisson" and found.mean.is_back_projected:
        return Law(Additive())  # a pixel's noise comes from whole rays, whatever its own value
    cells = Readings.of(found)
    candidates: list[tuple[float, Law]] = []
    if kind != "poisson":
        even = min(cells.as_even()[0], cells.unclipped().as_even()[0])
        candidates.append((even, Law(Additive())))
    if np.ptp(cells.brightness) > 1e-3 * found.typical and (kind == "poisson" or even > _TIE[1]):
        shape = found.mean.scaled(1 / found.mean.sigma).covariance
        grey = math.sqrt(shape.mean())
        # Stabilising each channel alone would turn noise that they share into coloured noise.
        apart = abs(shape - np.diag(shape.diagonal())).max() < 0.25
        shots = (
            list(_shot_noise(cells, zero))
            if kind == "poisson" or (kind == "auto" and apart)
            else []
        )
        if counts and shots:
            exact = np.log(counts.spread(cells.brightness) * math.sqrt(counts.gain) + 1e-300)
            misfit, centre = cells.misfit(exact)
            shots.insert(0, (float(misfit + max(abs(centre) - 0.1, 0)), counts))
        laws = [(score, Law(shot)) for score, shot in shots]
        if speckle and kind == "auto" and apart:  # simpler than shot noise over any black level
            share = np.log((cells.brightness - zero).clip(min=speckle.floor))
            laws.insert(-1, (float(cells.misfit(share)[0]), Law(speckle)))
        # Photons are independent. If noise is not, the place may explain it as well.
        rival, is_white = _by_place(cells), found.mean.neighbour_correlation < INDEPENDENT
        needs_no_proof = kind == "poisson" or is_white or counts
        candidates += [each for each in laws if needs_no_proof or each[0] < _TIE[0] * rival]
        # A curve has so many knots that it must do better than the place.
        bases: list[Transform] = [Additive()] * (kind != "poisson")
        bases += [min(shots, key=lambda each: each[0])[1]] if shots else []
        curves = (_tone_curve(cells, base, grey) for base in bases)
        candidates += [each for each in curves if each[0] < rival]
    if not candidates:
        return Law(_without_slope(found, zero))
    least, law = candidates[0]
    for score, other in candidates[1:]:
        if _is_better(score, least):
            least, law = score, other
    return law


def _without_slope(found: Measurement, zero: float) -> PoissonGaussian:
    """Shot noise in an image of one brightness."""
    gain = found.typical**2 / (float(np.sum(found.weight * found.brightness)) - zero)
    return PoissonGaussian(gain, -gain * zero)


def rician_sigma(found: Measurement) -> float:
    """The sigma at which magnitudes of these means have these standard deviations."""
    cells, moments = Readings.of(found), rician_moments()
    sigma = found.typical / moments["std"][0]
    for _ in range(30):
        shrunk = np.interp(cells.brightness / sigma, moments["mean"], moments["std"])
        sigma = math.exp(cells.weight @ (cells.log_std - np.log(shrunk)))
    return sigma


def level_map(found: Measurement, shape: tuple[int, int]) -> LevelMap | None:
    """A smooth outline of the field, which can be saved and used on other images."""
    step = np.count_nonzero(found.active) // MOST_CELLS + 1
    centre, std = (part[found.active][::step] for part in (found.centre, found.std))
    if np.std(np.log(std + 1e-300)) < _LEAST_MAP:
        return None
    down, across = (bumps(centre[:, axis] / shape[axis], _MAP_KNOTS) for axis in (0, 1))
    basis = (down[:, :, None] * across[:, None]).reshape(len(down), -1)
    rough, same = _roughness(_MAP_KNOTS), np.eye(_MAP_KNOTS)
    penalty = 0.0005 * (np.kron(rough, same) + np.kron(same, rough)) + 0.0002 * np.eye(
        _MAP_KNOTS**2
    )
    target = np.log((std / found.mean.sigma).clip(min=math.exp(-_MOST_LOG_LEVEL)))
    knots = np.linalg.solve(basis.T @ basis / len(basis) + penalty, basis.T @ target / len(basis))
    if np.std(basis @ knots) < _LEAST_MAP:
        return None
    factors = np.exp(knots.clip(-_MOST_LOG_LEVEL, _MOST_LOG_LEVEL))
    factors /= math.sqrt(np.mean((basis @ factors) ** 2))
    return LevelMap(factors.reshape(_MAP_KNOTS, -1), *map(int, shape))
