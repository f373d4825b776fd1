"""The change of coordinates under which a patch's noise is white."""

from dataclasses import dataclass

import numpy as np

from fewatoms.base.arrays import Array, like
from fewatoms.methods.ksvd.patches import PatchShape
from fewatoms.noise.gaussian import GaussianNoise

_FLOOR = 0.02
"""Added to the noise's variance in every direction, as a share of its mean. Directions that hold
almost no noise would otherwise take all the atoms."""


def without_means(rows: np.ndarray, shape: PatchShape) -> np.ndarray:
    """Patches less the mean of each channel."""
    by_channel = rows.reshape(len(rows), -1, shape[3])
    return (by_channel - by_channel.mean(axis=1, keepdims=True)).reshape(rows.shape)


@dataclass(frozen=True, eq=False)
class Whitening:
    """Takes a patch less its means to (patch / unit) @ forward, whose noise has variance 1."""

    unit: float
    """The standard deviation in the quietest direction, so that `forward` lengthens nothing."""
    variances: np.ndarray
    """Of the whitened noise along its principal axes: under 1 where the floor acts."""
    forward: np.ndarray | None = None
    """None if the noise is white already."""
    backward: np.ndarray | None = None

    @classmethod
    def of(cls, noise: GaussianNoise, shape: PatchShape) -> "Whitening":
        depth, side, _, channels = shape
        freedom = (depth * side * side - 1) * channels
        covariance = noise.patch_covariance(side)
        if np.allclose(covariance / noise.sigma**2, np.eye(len(covariance)), atol=1e-3):
            return cls(noise.sigma, np.ones(freedom))
        covariance = np.kron(np.eye(depth), covariance)
        covariance = without_means(without_means(covariance, shape).T, shape)
        variances, axes = np.linalg.eigh(covariance)
        variances = variances.clip(min=0)
        floor = _FLOOR * noise.sigma**2
        deviations = np.sqrt(np.maximum(variances, floor))
        unit = float(np.sqrt(max(variances[channels], floor)))
        deviations = deviations.clip(min=unit)
        forward, backward = (
            ((axes * (deviations / unit) ** power) @ axes.T).astype(np.float32) for power in (-1, 1)
        )
        return cls(unit, (variances / deviations**2)[channels:], forward, backward)

    def whiten(self, rows: Array) -> Array:
        return rows if self.forward is None else rows @ like(self.forward, rows)

    def colour(self, rows: Array) -> Array:
        return rows if self.backward is None else rows @ like(self.backward, rows)
