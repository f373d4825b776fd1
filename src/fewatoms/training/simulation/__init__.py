"""Noisy examples from clean crops, each with what an estimator might say of its noise."""

from collections.abc import Callable

import numpy as np

from fewatoms.training.draws import Rng
from fewatoms.training.simulation import noises
from fewatoms.training.simulation.noises import Example

Kind = Callable[[Rng, np.ndarray, float | None], Example]

_ODDS: dict[Kind, tuple[int, ...]] = {
    # white, mixed, camera, and all for grey and for colour
    noises.white: (1, 45, 15, 42, 36),
    noises.correlated: (0, 35, 10, 13, 8),
    noises.uneven: (0, 20, 0, 8, 5),
    noises.streaks: (0, 0, 0, 7, 0),
    noises.photons: (0, 0, 0, 14, 3),
    noises.shadows: (0, 0, 0, 3, 3),
    noises.grain: (0, 0, 0, 2, 2),
    noises.jpeg: (0, 0, 0, 5, 13),
    noises.camera: (0, 0, 75, 6, 30),
}


def simulate(rng: Rng, clean: np.ndarray, mix: str, sigma: float | None = None) -> Example:
    """With a kind of noise from `Training.noise`, and of a random size unless given one."""
    column = {"white": 0, "mixed": 1, "camera": 2, "all": 3 + (clean.shape[2] == 3)}[mix]
    odds = np.array([row[column] for row in _ODDS.values()])
    return list(_ODDS)[rng.choice(len(odds), p=odds / odds.sum())](rng, clean, sigma)
