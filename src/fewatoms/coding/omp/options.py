"""What missing entries, the order-recursive rule and non-negative codes add to the pursuit."""

from typing import NamedTuple

import numpy as np

from fewatoms.coding.omp.pursuit import (
    NOISE,
    Layout,
    Slots,
    add_atom,
    correlate,
    solve,
    strongest,
    sweep,
)
from fewatoms.kernels.no_refcount import helper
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
    unit_gains: np.ndarray
    """Zeros."""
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
            weight -= overlap * overlap * slots.inverses[slot, depth - 1]
            store_panel(weights, (slot, j), weight)
        share = load_panel(correlations, (row, j)) * scale
        share = share if options.nonnegative else abs(share)
        usable = (share > NOISE * epsilon) & (weight > slots.dependent)
        weight += slots.dependent  # or ties would go to the atom with the most rounding in it
        store_panel(options.scores, (slot, j), where(usable, share * share / weight, 0))
    if depth < options.size[slot]:
        return slots.support[slot, depth]
    return strongest(options.scores, slot)


@helper
def begin(options: Options, slot: int, signal: int) -> None:
    options.size[slot] = options.additions[slot] = 0
    for j in range(0, options.weights.shape[1], panel_lanes(options.weights)):
        short_loop()
        lengths = load_panel(options.lengths, (signal % len(options.valid), j))
        store_panel(options.weights, (slot, j), lengths)


@helper
def add_feasibly(
    options: Options, slots: Slots, slot: int, signal: int, correlations: np.ndarray, row: int
) -> bool:
    """Add the best atom, and drop any that this drives negative. False if the code is finished."""
    is_new = slots.depth[slot] == options.size[slot]
    if is_new:
        options.additions[slot] += 1
        if options.additions[slot] > 3 * slots.support.shape[1] + 8:  # rounding can make it cycle
            return False
        options.feasible[slot, slots.depth[slot]] = 0
    while True:
        atom = slots.best[slot]
        if is_new and not options.scores[slot, atom] > 0:
            return False
        length = options.lengths[signal % len(options.valid), atom]
        added = add_atom(slots, slot, atom, correlations[row, atom], length)
        if is_new and not (added and _exceeds_rounding(options, slots, slot)):
            options.scores[slot, atom] = options.weights[slot, atom] = 0
            slots.best[slot] = strongest(options.scores, slot)
            continue
        if not added:
            return False
        is_new = False
        options.size[slot] = max(options.size[slot], slots.depth[slot])
        if not options.nonnegative or slots.depth[slot] < options.size[slot]:
            return True
        place = _first_to_turn_negative(options, slots, slot)
        if place < 0:
            return True
        _remove_atom(options, slots, slot, place, correlations, row)
        if options.size[slot] == 0:
            return False


@helper
def sweep_all(
    options: Options,
    slots: Slots,
    n_live: int,
    layout: Layout,
    gram: np.ndarray,
    first: int,
    correlations: np.ndarray,
    top: int,
) -> None:
    if not options.use_gram:
        for turn in range(n_live):
            slot = slots.live[turn]
            atom, mask = slots.best[slot], (first + slot) % len(options.valid)
            for i in range(layout.atoms.shape[1]):
                options.probes[turn, i] = layout.atoms[atom, i] * options.valid[mask, i]
        correlate(options.probes[:n_live], layout.panels, options.gram_rows)
    rows = gram if options.use_gram else options.gram_rows
    for turn in range(n_live):
        slot = slots.live[turn]
        gram_row = np.intp(slots.best[slot]) if options.use_gram else turn
        sweep(slots, slot, rows, gram_row, correlations, top + slot)
        slots.best[slot] = choose(options, slots, slot, correlations, top + slot)


@helper
def _exceeds_rounding(options: Options, slots: Slots, slot: int) -> bool:
    """Whether what the newest atom adds is more than magnified rounding; if not, it is taken back.

    The order-recursive rule favours atoms that are nearly in the span, which plain OMP avoids.
    """
    newest = slots.depth[slot] - 1
    options.unit_gains[slot, newest] = 1
    solve(slots, slot, options.unit_gains)
    options.unit_gains[slot, newest] = magnification = 0.0
    for k in range(newest + 1):
        short_loop()
        magnification += slots.code[slot, k] * slots.code[slot, k]
    # Twice as strict as `add_atom`, which must accept the atom again if the factor is rebuilt.
    if 2 * magnification * slots.inverses[slot, newest] * slots.dependent < 1:
        return True
    slots.error[slot] += np.float64(slots.gains[slot, newest]) ** 2 / slots.inverses[slot, newest]
    slots.depth[slot] = newest
    return False


@helper
def _first_to_turn_negative(options: Options, slots: Slots, slot: int) -> int:
    """Move the feasible code towards the least-squares one, as Lawson and Hanson do.

    Returns the place of the coefficient that reaches 0 on the way, or -1 if none does.
    """
    solve(slots, slot, slots.gains)
    code, feasible = slots.code, options.feasible
    blocked, reach = -1, 1.0
    for k in range(np.intp(slots.depth[slot])):
        short_loop()
        if code[slot, k] <= 0:
            way = feasible[slot, k] / (feasible[slot, k] - code[slot, k])
            if not way > reach:
                blocked, reach = k, way if way > 0 else 0.0
    for k in range(slots.depth[slot]):
        short_loop()
        feasible[slot, k] += reach * (code[slot, k] - feasible[slot, k])
    return blocked


@helper
def _remove_atom(
    options: Options, slots: Slots, slot: int, place: int, correlations: np.ndarray, row: int
) -> None:
    """Drop an atom and rewind, so that the atoms after it are added again."""
    newest = slots.depth[slot] - 1  # it has not been swept yet
    for k in range(place, newest):
        short_loop()
        slots.support[slot, k] = slots.support[slot, k + 1]
        options.feasible[slot, k] = options.feasible[slot, k + 1]
    depth = max(min(place, newest - 1), 0)  # the last addition is what checks the signs again
    for k in range(depth, newest + 1):
        short_loop()
        slots.error[slot] += np.float64(slots.gains[slot, k]) ** 2 / slots.inverses[slot, k]
    for k in range(depth, newest):
        for j in range(0, correlations.shape[1], panel_lanes(correlations)):
            short_loop()
            overlap = load_panel(slots.basis, (slot, j // panel_lanes(correlations), k))
            restored = load_panel(correlations, (row, j)) + slots.gains[slot, k] * overlap
            store_panel(correlations, (row, j), restored)
            if options.order_recursive:
                weight = load_panel(options.weights, (slot, j))
                weight += overlap * overlap * slots.inverses[slot, k]
                store_panel(options.weights, (slot, j), weight)
    slots.depth[slot], options.size[slot] = depth, newest
    slots.best[slot] = slots.support[slot, depth]
