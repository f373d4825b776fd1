"""What missing entries, the order-recursive rule and non-negative codes add to the pursuit."""

from typing import NamedTuple

import numpy as np

from fewatoms.coding.cpu.pursuit import DEPENDENT, NOISE, Slots, solve, strongest
from fewatoms.kernels.jit import helper
from fewatoms.kernels.panel import load_panel, panel_lanes, short_loop, store_panel
from fewatoms.kernels.vector import where


class Options(NamedTuple):
    nonnegative: bool
    order_recursive: bool
    use_gram: bool
    """If not, each Gram row is computed when it is needed."""
    valid: np.ndarray
    """1 or 0 for each entry: a row for each signal, or one row for all."""
    lengths: np.ndarray
    """The squared length of each atom on the valid entries, with as many rows as `valid`."""
    # The rest is working space, with a row for each slot.
    weights: np.ndarray
    """What an atom's squared correlation is divided by."""
    scores: np.ndarray
    probes: np.ndarray
    gram_rows: np.ndarray
    feasible: np.ndarray
    """The last code that had no negative coefficient."""
    size: np.ndarray
    """How many atoms are in the support: more than the depth while the factor is rebuilt."""
    additions: np.ndarray


@helper
def choose(options: Options, slots: Slots, slot: int, correlations: np.ndarray, row: int) -> int:
    """The atom to add next, once the newest has been taken out of the correlations."""
    depth, weights = slots.depth[slot], options.weights
    epsilon, scale = np.finfo(weights.dtype).eps, 1 / np.sqrt(slots.energy[slot])
    for j in range(0, weights.shape[1], panel_lanes(weights)):
        short_loop()
        weight = load_panel(weights, (slot, j))
        if options.order_recursive and depth:
            overlap = load_panel(slots.basis, (slot, j // panel_lanes(weights), depth - 1))
            weight -= overlap * overlap
            store_panel(weights, (slot, j), weight)
        share = load_panel(correlations, (row, j)) * scale
        share = share if options.nonnegative else abs(share)
        usable = (share > NOISE * epsilon) & (weight > DEPENDENT * epsilon)
        store_panel(options.scores, (slot, j), where(usable, share * share / weight, 0))
    if depth < options.size[slot]:
        return np.intp(slots.support[slot, depth])
    return strongest(options.scores, slot)


@helper
def first_to_turn_negative(options: Options, slots: Slots, slot: int) -> int:
    """Move the feasible code towards the least-squares one, as Lawson and Hanson do.

    Returns the place of the coefficient that reaches 0 on the way, or -1 if none does.
    """
    solve(slots, slot)
    code, feasible = slots.code, options.feasible
    blocked, reach = -1, 1.0
    for k in range(slots.depth[slot]):
        short_loop()
        if code[slot, k] <= 0:
            way = feasible[slot, k] / (feasible[slot, k] - code[slot, k])
            if not way > reach:
                blocked, reach = np.intp(k), way if way > 0 else 0.0
    for k in range(slots.depth[slot]):
        short_loop()
        feasible[slot, k] += reach * (code[slot, k] - feasible[slot, k])
    return blocked


@helper
def remove_atom(
    options: Options, slots: Slots, slot: int, place: int, correlations: np.ndarray, row: int
) -> None:
    """Drop an atom and rewind, so that the atoms after it are added again."""
    newest = np.intp(slots.depth[slot]) - 1  # it has not been swept yet
    for k in range(place, newest):
        short_loop()
        slots.support[slot, k] = slots.support[slot, k + 1]
        options.feasible[slot, k] = options.feasible[slot, k + 1]
    depth = max(min(place, newest - 1), 0)  # the last addition is what checks the signs again
    for k in range(depth, newest + 1):
        short_loop()
        slots.error[slot] += np.float64(slots.gains[slot, k]) * slots.gains[slot, k]
    for k in range(depth, newest):
        for j in range(0, correlations.shape[1], panel_lanes(correlations)):
            short_loop()
            overlap = load_panel(slots.basis, (slot, j // panel_lanes(correlations), k))
            restored = load_panel(correlations, (row, j)) + slots.gains[slot, k] * overlap
            store_panel(correlations, (row, j), restored)
            if options.order_recursive:
                store_panel(
                    options.weights,
                    (slot, j),
                    load_panel(options.weights, (slot, j)) + overlap * overlap,
                )
    slots.depth[slot], options.size[slot] = depth, newest
    slots.best[slot] = slots.support[slot, depth]
