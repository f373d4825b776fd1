"""Which atoms are not worth their place, and what should take it."""

import numpy as np

from fewatoms.coding.starts import unit_rows

DUPLICATE = 0.99
"""Atoms whose cosine is larger than this in size are near-duplicates."""
_ROWS = 512  # of the Gram matrix at a time


def weak_atoms(
    atoms: np.ndarray, weights: np.ndarray, squared_errors: np.ndarray, greedy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Atoms to replace, and for each a badly coded signal to make its successor from.

    Unused atoms always go. Under a greedy coder so do near-duplicates, and atoms that carry less
    energy than their successor stands to gain; under an l1 coder that could raise the objective.
    """
    count = min(len(atoms), len(squared_errors))
    worst = np.argpartition(squared_errors, -count)[-count:]
    worst = worst[np.argsort(-squared_errors[worst], kind="stable")]
    gains = squared_errors[worst]
    ranked = np.argsort(-weights, kind="stable")
    worth = weights[ranked]
    if greedy:
        typical = min(TAU * squared_errors.sum() / len(atoms), worth[len(atoms) // 2] / MED)
        gains = np.where(gains > 0, np.maximum(gains, typical), 0)
        worth[_repeats(atoms[ranked])] = 0
    else:
        worth[worth > 0] = np.inf
    weakest = np.argsort(worth, kind="stable")[:count]
    swapped = worth[weakest] < gains
    return ranked[weakest[swapped]], worst[swapped]


TAU = 1
MED = 4


def replace_atoms(
    atoms: np.ndarray, places: np.ndarray, signals: np.ndarray, residuals: np.ndarray
) -> None:
    """Put each signal in its place, or its residual if the signal nearly is an atom already."""
    successors = unit_rows(signals)
    known = abs(successors @ np.delete(atoms, places, axis=0).T).max(axis=1, initial=0) > DUPLICATE
    known |= _repeats(successors)
    successors[known] = unit_rows(residuals[known])
    fresh = ~_repeats(successors)
    atoms[places[fresh]] = successors[fresh]


def _repeats(rows: np.ndarray) -> np.ndarray:
    """Which unit rows nearly repeat an earlier one."""
    repeats = np.zeros(len(rows), bool)
    for top in range(0, len(rows), _ROWS):
        near = abs(rows[top : top + _ROWS] @ rows[: top + _ROWS].T.copy()) > DUPLICATE
        repeats[top : top + _ROWS] = near.any(axis=1) & (
            near.argmax(axis=1) < np.arange(top, top + len(near))
        )
    return repeats
