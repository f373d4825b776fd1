"""Finding what only one frame holds, and is too small to become an atom: a flash, a plume."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.series.scales import binned, mixed, whitener

_THRESHOLDS = 5.5, 5.0, 4.7, 4.4, 4.2
"""In standard deviations, for squares of 1, 2, 4, 8 and 16 pixels. Noise has the longest tails in
single pixels, and the most chances there."""
_USUAL_PEAK, _LONGEST_TAIL = 0.68, 1.6
"""Over the threshold: Gaussian noise's largest value in a window, and the most it is raised."""
_LEAST_FREEDOM = 0.2
"""A frame of which the atoms leave less than this share needs no second look."""


def _in_fours(x: np.ndarray) -> np.ndarray:
    """The sums of all squares of 2 x 2."""
    x = x[..., 1:, :, :] + x[..., :-1, :, :]
    return x[..., 1:, :] + x[..., :-1, :]


@dataclass(frozen=True, eq=False)
class Events:
    noise: GaussianNoise

    @cached_property
    def _whiteners(self) -> list[np.ndarray]:
        return [
            whitener(self.noise, np.ones((2**scale,) * 2)) / np.float32(threshold)
            for scale, threshold in enumerate(_THRESHOLDS)
        ]

    def _heights(self, x: np.ndarray) -> np.ndarray:
        """(T, squares): sums over half-overlapping squares, in units of their threshold."""
        sums = [x, _in_fours(x)]
        while len(sums) < len(_THRESHOLDS) and min(x.shape[2:4]) >= 4:
            x = binned(x)
            sums.append(_in_fours(x))
        parts = [part.reshape(len(x), -1) for part in map(mixed, sums, self._whiteners)]
        for part in parts[:2]:
            # A few photons have a longer tail than a Gaussian, and that shows in every frame.
            part /= np.clip(np.median(abs(part).max(1)) / _USUAL_PEAK, 1, _LONGEST_TAIL)
        return np.concatenate(parts, 1)

    def frames(self, left: np.ndarray, atoms: np.ndarray) -> list[int]:
        """Those in which the atoms left more than noise. `left` is in units of the noise's level.

        Projecting spreads an event over the other frames, so they are picked greedily, as by OMP.
        """
        freedom = 1 - np.einsum("tk,tk->t", atoms, atoms)
        heights = self._heights(left)
        above = abs(heights) > np.sqrt(freedom.clip(min=_LEAST_FREEDOM))[:, None]
        if not len(rows := np.flatnonzero(above.any(1))):
            return []
        heights = heights[np.ix_(rows, np.flatnonzero(above.any(0)))]
        projector = np.eye(len(rows), dtype=np.float32) - atoms[rows] @ atoms[rows].T
        found: list[int] = []
        while True:
            freedom = projector.diagonal()
            scores = abs(heights).max(1) / np.sqrt(freedom.clip(min=_LEAST_FREEDOM))
            scores[freedom < _LEAST_FREEDOM] = 0
            if scores[best := int(scores.argmax())] <= 1:
                return found
            found.append(int(rows[best]))
            spread = projector[:, best, None] / freedom[best]
            heights = heights - spread * heights[best]
            projector = projector - spread * projector[best]
