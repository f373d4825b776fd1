"""Noisy examples from clean crops, each with what an estimator might say of its noise."""

from collections.abc import Callable

import numpy as np

from fewatoms.training.draws import Rng
from fewatoms.training.simulation import noises
from fewatoms.training.simulation.noises import Example

Kind = Callable[[Rng, np.ndarray, float | None], Example]

_ODDS: dict[Kind, tuple[int, ...]] = {
    # white, mixed, camera, and all for grey and for colour
    noises.white: (1, 45, 15, 40, 24),
    noises.lopsided: (0, 0, 0, 5, 2),
    noises.correlated: (0, 35, 10, 17, 7),
    noises.uneven: (0, 20, 0, 5, 4),
    noises.streaks: (0, 0, 0, 7, 0),
    noises.photons: (0, 0, 0, 13, 3),
    noises.shadows: (0, 0, 0, 2, 2),
    noises.grain: (0, 0, 0, 2, 2),
    noises.jpeg: (0, 0, 0, 4, 25),
    noises.camera: (0, 0, 75, 5, 31),
}


def simulate(rng: Rng, clean: np.ndarray, mix: str, sigma: float | None = None) -> Example:
    """With a kind of noise from `Training.noise`, and of a random size unless given one."""
    column = {"white": 0, "mixed": 1, "camera": 2, "all": 3 + (clean.shape[2] == 3)}[mix]
    odds = np.array([row[column] for row in _ODDS.values()])
    return list(_ODDS)[rng.choice(len(odds), p=odds / odds.sum())](rng, clean, sigma)
