"""Smooth laws for the noise's size, fitted to a survey's blocks."""

import numpy as np

from fewatoms.noise.estimation.measurement import Survey
from fewatoms.noise.laws import PoissonGaussian, rician_moments
from fewatoms.noise.levels import LevelMap, ToneCurve, bumps

_TONE_KNOTS, _MAP_KNOTS = 12, 6
_LEAST_TONE, _LEAST_MAP = 0.04, 0.1
"""A part that moves the log level by less than this, in root mean square, is left out."""
_MOST_LOG_LEVEL = 2.5


def _spread(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted standard deviation along the last axis."""
    return np.sqrt((values - (values @ weight)[..., None]) ** 2 @ weight)


def shot_noise(found: Survey) -> PoissonGaussian | None:
    """The best variance that is linear in brightness, if it explains most of what varies."""
    darkest, span = found.brightness.min(), np.ptp(found.brightness)
    if found.uniform or not span > 0:
        return None
    floors = span * np.geomspace(1e-4, 3, 72)
    log_gains = 2 * np.log(found.std) - np.log(found.brightness - darkest + floors[:, None])
    misfits = _spread(log_gains, found.weight)
    best = misfits.argmin()
    if misfits[best] > 0.6 * _spread(2 * np.log(found.std), found.weight):
        return None
    gain = float(np.exp(log_gains[best] @ found.weight))
    return PoissonGaussian(gain, gain * float(floors[best] - darkest))


def rician_sigma(found: Survey) -> float:
    """The sigma at which magnitudes of these means have these standard deviations."""
    moments = rician_moments()
    sigma = found.sigma / moments["std"][0]
    for _ in range(30):
        shrunk = np.interp(found.brightness / sigma, moments["mean"], moments["std"])
        sigma = np.exp(found.weight @ np.log(found.std / shrunk))
    return float(sigma)


def _roughness(knots: int) -> np.ndarray:
    """Penalises bends, and slopes a little, so that a law is flat where no block informs it."""
    slopes, bends = (np.diff(np.eye(knots), order, 0) for order in (1, 2))
    return 0.2 * slopes.T @ slopes + bends.T @ bends


def levels(
    found: Survey, shape: tuple[int, int]
) -> tuple[float, ToneCurve | None, LevelMap | None]:
    """The noise's overall size, and the factors on it that matter."""
    low, high = float(found.brightness.min()), float(found.brightness.max())
    if found.uniform or not high > low:
        return found.sigma, None, None
    down, across = (bumps(found.centre[:, axis] / shape[axis], _MAP_KNOTS) for axis in (0, 1))
    height = (found.brightness - low) / (high - low) * (_TONE_KNOTS - 1)
    bases = {
        "tone": np.maximum(1 - np.abs(height[:, None] - np.arange(_TONE_KNOTS)), 0),
        "map": (down[:, :, None] * across[:, None]).reshape(len(down), -1),
    }
    rough, same = _roughness(_MAP_KNOTS), np.eye(_MAP_KNOTS)
    penalties = {
        "tone": 0.002 * _roughness(_TONE_KNOTS) + 1e-6 * np.eye(_TONE_KNOTS),
        "map": 0.002 * (np.kron(rough, same) + np.kron(same, rough))
        + 0.001 * np.eye(_MAP_KNOTS**2),
    }
    target = np.log(found.std / found.sigma)

    def fitted(names: list[str]) -> dict[str, np.ndarray]:
        """Each part in turn, to what the other leaves."""
        knots = {name: np.zeros(bases[name].shape[1]) for name in names}
        weighted = {name: bases[name].T * found.weight for name in names}
        solvers = {n: np.linalg.inv(weighted[n] @ bases[n] + penalties[n]) for n in names}
        for name in names * 10:
            rest = target - sum(bases[other] @ knots[other] for other in names if other != name)
            knots[name] = solvers[name] @ (weighted[name] @ rest)
        return knots

    knots = fitted(["tone", "map"])
    if np.std(bases["map"] @ knots["map"]) < _LEAST_MAP:
        knots = fitted(["tone"])
    if np.std(bases["tone"] @ knots["tone"]) < _LEAST_TONE:
        knots = fitted(["map"] if "map" in knots else [])
    factors = {n: np.exp(k.clip(-_MOST_LOG_LEVEL, _MOST_LOG_LEVEL)) for n, k in knots.items()}
    sizes = {n: np.sqrt(np.mean((bases[n] @ factors[n]) ** 2)) for n in knots}
    sigma = found.sigma * float(np.prod(list(sizes.values())))
    grey = sigma * float(np.sqrt(found.shape.covariance.mean()))
    curve = ToneCurve(factors["tone"] / sizes["tone"], low, high, grey) if "tone" in knots else None
    grid = (factors["map"] / sizes["map"]).reshape(_MAP_KNOTS, -1) if "map" in knots else None
    return sigma, curve, None if grid is None else LevelMap(grid, *map(int, shape))
