"""Each frame's noise, from what a least-squares fit to the other frames leaves of it."""

from typing import NamedTuple, Self

import numpy as np

_REFINEMENTS = 3
_SETTLED = 0.02
"""A change in the weights after which a further refinement would change nothing that counts."""


class Regression(NamedTuple):
    left: np.ndarray
    """The variance that the fit leaves: the frame's noise and own detail, and others' noise."""
    weights: np.ndarray
    """From 0 to 1: how much the frame weighs in the shared signal. That share of `left` is the
    others' noise, and the nearer it is to 1, the less the others can tell of this frame's."""
    fits: np.ndarray
    """(T, T): takes the frames to what is left of each."""
    covariance: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """From (T, N) values whose mean is 0. Columns of zeros are not data."""
        frames = len(values)
        count = max(int((values != 0).any(0).sum()), frames + 1)
        values = np.asarray(values, np.float64)
        covariance = values @ values.T / count
        inverse = np.linalg.inv(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-30))
        left = count / (count - frames + 1) / inverse.diagonal()
        weights = np.zeros(frames)
        for _ in range(_REFINEMENTS):
            sigmas = np.sqrt(left * (1 - weights))
            powers, directions = np.linalg.eigh(covariance / np.outer(sigmas, sigmas))
            # Noise alone gives powers up to the Marchenko-Pastur edge.
            strong = powers > (1 + (frames / count) ** 0.5) ** 2
            strong[: frames // 2] = False
            before = weights
            weights = (directions[:, strong] ** 2 @ (1 - 1 / powers[strong])).clip(max=0.95)
            if abs(weights - before).max() < _SETTLED:
                break
        fits = inverse / inverse.diagonal()[:, None]
        return cls(left, weights, fits, covariance)

    @property
    def powers(self) -> np.ndarray:
        """The frames' principal variances, ascending."""
        return np.linalg.eigvalsh(self.covariance).clip(min=0)

    @property
    def variances(self) -> np.ndarray:
        return self.left * (1 - self.weights)
