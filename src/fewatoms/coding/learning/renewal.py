"""Replacing unused, weak and duplicate atoms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding.checks import squared
from fewatoms.coding.coder import Coder
from fewatoms.coding.learning.starts import positive_part, unit_rows

DUPLICATE = 0.99
"""Atoms whose cosine is larger than this in size are near-duplicates."""

_GRAM_ROWS = 128  # held at a time
_EARLIER = np.tri(_GRAM_ROWS, k=-1, dtype=np.float32)
_SPLIT_SAMPLE = 512  # of an atom's users: the signals whose codes hold it
_SPLIT_MISSES = 3


class Fit(NamedTuple):
    """How the updated atoms describe a batch of signals."""

    residuals: Any
    """Gives a NumPy array when it is indexed, like `users`. The whole may be on a device."""
    squared_errors: np.ndarray
    starts: np.ndarray
    users: Any
    """Atom j is used by the signals users[starts[j]:starts[j + 1]]."""
    user_errors: np.ndarray
    """For each atom, the sum of its users' squared errors."""


@dataclass
class Renewal:
    """Swaps atoms in place, weakest first, while a new one would gain more than is lost.

    An atom's importance is the energy it carries, less the share that a stronger atom could take
    over, and 0 for a near-duplicate. Under an l1 coder only unused atoms go, since any other swap
    could raise the objective.
    """

    atoms: np.ndarray
    weights: np.ndarray
    fit: Fit
    coder: Coder
    nonnegative_atoms: bool

    def __post_init__(self) -> None:
        ranked = np.argsort(-self.weights, kind="stable")
        importance = self.weights[ranked]
        if self.coder.greedy:
            cosines = self._closest_earlier(self.atoms[ranked])
            importance *= np.where(cosines > DUPLICATE, 0, 1 - cosines**2)
        else:
            importance[importance > 0] = np.inf
        order = np.argsort(importance, kind="stable")
        self._weakest, self._importance, self._replaced = ranked[order], importance[order], 0

    def adopt_signals(self, signals_at: Callable[[np.ndarray], np.ndarray]) -> None:
        """Make atoms of the worst-coded signals, or of their residuals if they nearly are atoms."""
        errors = self.fit.squared_errors
        count = min(np.searchsorted(self._importance, errors.max()), len(errors))
        if not count:
            return
        worst = np.argpartition(errors, -count)[-count:]
        worst = worst[np.argsort(-errors[worst], kind="stable")]
        worst = worst[self._importance[:count] < errors[worst]]
        self._replaced = len(worst)
        places = self._weakest[: len(worst)]

        kept = self.atoms[self._weakest[len(worst) :]]
        candidates = self._as_atoms(signals_at(worst))
        duplicate = self._closest_earlier(np.vstack([kept, candidates]), len(kept)) > DUPLICATE
        candidates[duplicate] = self._as_atoms(self.fit.residuals[worst[duplicate]])
        distinct = (self._closest_earlier(candidates) <= DUPLICATE) & candidates.any(axis=1)
        self.atoms[places[distinct]] = candidates[distinct]
        self.weights[places[distinct]] = errors[worst[distinct]]

    def split_atoms(self) -> None:
        """Split atoms that stand for two: their users' residuals lie along one line."""
        fit, misses = self.fit, 0
        excess = fit.user_errors - np.diff(fit.starts) * fit.squared_errors.mean()
        for atom in np.argsort(-excess, kind="stable"):
            if misses == _SPLIT_MISSES or excess[atom] <= 0 or 2 * self._replaced >= len(excess):
                return
            if atom in self._weakest[: self._replaced + 1]:
                continue
            direction, gain = self._leading_direction(atom)
            far_enough = gain > (1 - DUPLICATE) * self.weights[atom] > 0
            if far_enough and gain > self._importance[self._replaced]:
                pair = [atom, self._weakest[self._replaced]]
                offset = np.sqrt(gain / self.weights[atom]) * direction
                self.atoms[pair] = self._as_atoms(self.atoms[atom] + np.stack([-offset, offset]))
                self.weights[pair] = self.weights[atom] / 2
                self._replaced += 1
            else:
                misses += 1

    def _as_atoms(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(positive_part(rows, self.coder) if self.nonnegative_atoms else rows)

    def _leading_direction(self, atom: int) -> tuple[np.ndarray, float]:
        """The leading direction of the users' residuals, and its energy beyond an even share."""
        users = self.fit.users[self.fit.starts[atom] : self.fit.starts[atom + 1]]
        sample = users[:: -(-len(users) // _SPLIT_SAMPLE)]
        errors = self.fit.squared_errors[sample]
        if not errors.any():
            return np.zeros_like(self.atoms[atom]), 0.0
        residuals = self.fit.residuals[sample] / float(np.sqrt(errors.sum()))
        direction = residuals[errors.argmax()]
        for _ in range(3):
            direction = (residuals @ direction.conj()).conj() @ residuals
            direction /= np.linalg.norm(direction)
        share = squared(residuals @ direction.conj()).sum() - 1 / len(direction)
        return direction, share * self.fit.user_errors[atom]

    def _closest_earlier(self, rows: np.ndarray, first: int = 0) -> np.ndarray:
        """For each unit row from `first` on, its largest cosine with a row before it."""
        closest = []
        for top in range(first, len(rows), _GRAM_ROWS):
            # A copy keeps NumPy from its symmetric product, which is slower at these sizes.
            cosines = np.conjugate(rows[top : top + _GRAM_ROWS]) @ rows[: top + _GRAM_ROWS].T
            if not self.coder.nonnegative:  # or else an atom cannot stand in for its negative
                cosines = abs(cosines)
            cosines[:, top:] *= _EARLIER[: len(cosines), : len(cosines)]
            closest.append(cosines.max(axis=1))
        return np.concatenate(closest)
