"""A cell's tapered Fourier transform, in cosines and sines."""

from functools import cache

import numpy as np

from fewatoms.noise import spectrum
from fewatoms.noise.spectrum import SIDE, TAPER

TERMS = SIDE // 2 + 1
LARGEST = 1e10
"""In typical steps between neighbours: the third powers of sums must fit single precision."""


@cache
def waves() -> np.ndarray:
    """(2 TERMS, SIDE): cosines and then sines, about the cell's middle."""
    phase = 2 * np.pi * np.arange(TERMS)[:, None] * (np.arange(SIDE) - (SIDE - 1) / 2) / SIDE
    return np.concatenate([np.cos(phase), np.sin(phase)]) * TAPER


def constant_terms() -> np.ndarray:
    """A constant's terms, over its first. The taper spreads it over two cosines."""
    return waves()[:2].sum(1) / TAPER.sum()


@cache
def bin_weights() -> tuple[np.ndarray, np.ndarray]:
    """(TERMS, TERMS, BINS) for each frequency's power, and for that of its mirror image."""
    weights, k = spectrum.averager(), np.arange(TERMS)
    copies = np.where(k % (SIDE // 2) == 0, 0.5, 1)
    copies = 2 * np.outer(copies, copies)[..., None]
    return copies * weights[np.ix_(k, k)], copies * weights[np.ix_(-k, k)]
