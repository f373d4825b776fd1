"""What a law is fitted to: the noise of cells and of shades, and one measure of misfit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.noise.estimation.measurement import Measurement
from fewatoms.noise.estimation.shades import SHADES, Shades

MOST_CELLS = 600
USUAL_ERROR = 0.15
"""In log sigma. A reading that may be so far off counts half."""
_PLAIN = 0.85
"""The plainness of pure noise."""
_SHADES_WEIGHT, _FEWEST_SHADES = 4, 12
"""So many plain shades, or more, outweigh all cells this many times."""
_OUTLYING = 1.0
"""In log sigma. Cells that miss a law by more, such as those of a caption, count no further."""


def left_by_clipping(share: np.ndarray) -> np.ndarray:
    """The variance that is left of unit Gaussian noise, once this share is cut off at one end."""
    shares = 0, 0.16, 0.31, 0.5, 0.69, 0.84, 1
    return np.interp(share, shares, (1, 0.75, 0.55, 0.34, 0.17, 0.07, 0.001))


def _neighbours(found: Measurement) -> list[np.ndarray]:
    """The arrays of `Readings` up to the weight, each with the axes (2, pairs) in front."""
    chosen = np.argwhere(found.active)
    chosen = chosen[:: len(chosen) // MOST_CELLS + 1]
    others, turn = chosen.copy(), np.arange(len(chosen)) % 2 + 1
    others[np.arange(len(chosen)), turn] += 2
    others = np.minimum(others, np.subtract(found.active.shape, 1))
    others = np.where(found.active[*others.T][:, None], others, chosen)
    both = tuple(np.stack([chosen.T, others.T], 1))
    log_std, weight = np.log(found.std[both] + 1e-300), found.weight[both]
    clipped = 0 * log_std if found.clipped is None else found.clipped[both]
    places = found.centre[both], both[0]
    return [found.brightness[both], log_std, 0 * log_std, *places, clipped, weight / weight.sum()]


def _shades(shades: Shades) -> list[np.ndarray]:
    """As `_neighbours`. A shade that is not plain may hold detail, and so only bounds the noise."""
    pairs = np.array(np.triu_indices(SHADES, 1))
    place, pair = np.nonzero((shades.error[:, pairs] < 2 * USUAL_ERROR).all(1))
    both, place = (place, pairs[:, pair]), np.stack([place, place])
    error, plainness = shades.error[both], shades.plainness[both]
    weight = plainness**2 / (1 + (error / USUAL_ERROR) ** 2) / max(place.size, _FEWEST_SHADES)
    detail = (_PLAIN - plainness).clip(min=0)
    sizes = shades.brightness[both], np.log(shades.std[both]) - detail, error + detail
    places = shades.centre[place], shades.plane[place]
    return [*sizes, *places, shades.clipped[both], _SHADES_WEIGHT * weight + 1e-12]


@dataclass(frozen=True)
class Readings:
    """Pairs that lie close together: first one of each, and then the other.

    They are cells that do not overlap, and shades of one place.
    """

    brightness: np.ndarray
    log_std: np.ndarray
    error: np.ndarray
    """A law may miss by this much at no cost."""
    centre: np.ndarray
    plane: np.ndarray
    clipped: np.ndarray
    weight: np.ndarray
    pair_weight: np.ndarray
    is_stack: bool
    """Whether the planes are frames of one scene."""

    @classmethod
    def of(cls, found: Measurement) -> Self:
        parts = _neighbours(found)
        is_stack = len(np.unique(parts[3] @ [1, 1j])) < parts[0].size / 3
        if found.shades:
            both = zip(parts, _shades(found.shades), strict=True)
            parts = [np.concatenate(each, 1) for each in both]
        pairs = parts[-1].min(0)
        brightness, log_std, error, centre, plane, clipped, weight = (
            part.reshape(-1, *part.shape[2:]) for part in parts
        )
        weight, pairs = weight / weight.sum(), pairs / pairs.sum()
        return cls(brightness, log_std, error, centre, plane, clipped, weight, pairs, is_stack)

    def unclipped(self) -> Self:
        """With the noise as it was before it was cut off.

        The variance that is left falls almost in step with the share of values that are cut off, so
        it makes no odds whether a cell is dark all over or only in part.
        """
        return replace(self, log_std=self.log_std - np.log(left_by_clipping(self.clipped)) / 2)

    def as_even(self) -> tuple[float, float]:
        """The misfit of one sigma for all cells, and its logarithm."""
        misfit, centre = self.misfit(0 * self.log_std)
        return float(misfit), float(centre)

    def misfit(self, log_law: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of laws (..., cells) for log sigma up to a constant: the misfit, and that constant.

        Half of it compares neighbours, so that noise that merely differs between a bright and a
        dark part of the image is not put down to their brightness.
        """
        left = self.log_std - log_law
        mean = left @ self.weight
        # Single precision is three times quicker, and enough for what the mean leaves.
        parts = left - mean[..., None], self.weight, self.error
        left, weight, error = (x.astype(np.float32) for x in parts)
        apart = abs(left)
        for _ in range(4):
            closeness = 1 / (apart + (0.03 + error))
            centre = (closeness * left) @ weight / (closeness @ weight)
            apart = abs(left - centre[..., None])
        half = len(self.pair_weight)
        steps = abs(left[..., :half] - left[..., half:]) - np.hypot(error[:half], error[half:])
        steps = steps.clip(0, _OUTLYING) @ self.pair_weight
        return (apart - error).clip(0, _OUTLYING) @ weight + 1.5 * steps, mean + centre
