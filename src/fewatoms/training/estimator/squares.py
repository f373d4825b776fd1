"""Random fields of an example's size."""

import numpy as np

from fewatoms.training import draws
from fewatoms.training.draws import Rng

SIDE = 256


def smooth_field(rng: Rng, bumps: int) -> np.ndarray:
    """(SIDE, SIDE) of about unit size, with this many bumps a side."""
    return draws.smooth_field(rng, (SIDE, SIDE), SIDE / bumps)[..., 0]


def white(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def region(rng: Rng) -> np.ndarray:
    """(SIDE, SIDE), True in a blob, a disc, a box, or on one side of a line."""
    y, x = np.indices((SIDE, SIDE), np.float32) / SIDE - rng.uniform(0.25, 0.75, (2, 1, 1))
    match rng.integers(5):
        case 0:
            return smooth_field(rng, int(rng.integers(2, 6))) > rng.uniform(-0.7, 0.5)
        case 1:
            return np.hypot(y, x * rng.uniform(0.7, 1.4)) < rng.uniform(0.15, 0.6)
        case 2:
            return np.maximum(abs(y), abs(x * rng.uniform(0.7, 1.4))) < rng.uniform(0.25, 0.6)
    return [y, x, -y, -x][rng.integers(4)] > 0
