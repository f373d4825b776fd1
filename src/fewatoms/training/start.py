"""The first guess at a model that is trained from nothing."""

import numpy as np

from fewatoms.base.bases import cosines
from fewatoms.weights import Shape, Weights


def initial_weights(shape: Shape, rng: np.random.Generator) -> Weights:
    """Plain ISTA: each step has the same tight frame of cosines and random atoms."""
    shape.check()
    channels, side, atoms, steps, width = shape
    basis = np.kron(np.kron(cosines(side), cosines(side)), cosines(channels))
    n, sizes = len(basis), shape.arrays()
    frame = np.vstack([rng.permutation(basis), rng.standard_normal((atoms, n)) / n**0.5])[:atoms]
    left, _, right = np.linalg.svd(frame, full_matrices=False)
    frame = np.tile(left @ right, (steps, 1, 1))
    return Weights(
        analysis=frame.swapaxes(1, 2).reshape(sizes["analysis"]),
        synthesis=frame.reshape(sizes["synthesis"]),
        squeeze=rng.normal(0, atoms**-0.5, sizes["squeeze"]),
        mix=rng.normal(0, (9 * width) ** -0.5, sizes["mix"]),
        expand=rng.normal(0, 0.01, sizes["expand"]),
        spectrum=np.zeros(sizes["spectrum"]),
        mix_bias=np.zeros(sizes["mix_bias"]),
        threshold_bias=np.full(sizes["threshold_bias"], 0.3),
    )
