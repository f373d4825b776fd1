"""The OMP kernel. The steps are in `pursuit`, and what the options add is in `options`."""

import numpy as np

from fewatoms.coding.omp.options import Options, add_feasibly, begin, choose, sweep_all
from fewatoms.coding.omp.pursuit import (
    DRIFT,
    NOISE,
    Layout,
    Output,
    Slots,
    Stops,
    add_atom,
    correlate,
    own,
    solve,
    strongest,
    sweep,
)
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.panel import load_panel, panel_lanes, short_loop, zero_panel
from fewatoms.kernels.vector import total


@kernel
def pursue(
    signals: np.ndarray,
    start: int,
    layout: Layout,
    gram: np.ndarray,
    stops: Stops,
    options: Options | None,
    slots: Slots,
    correlations: np.ndarray,
    out: Output,
) -> None:
    """Code the signals from `start` on. Without options, their branches are not compiled."""
    epsilon, live, group = np.finfo(signals.dtype).eps, slots.live, len(slots.live)
    indptr, indices, values, reached = out
    end = indptr[start]
    for first in range(start, len(signals), group):
        top = (first - start) % len(correlations)
        if top == 0:
            correlate(signals[first : first + len(correlations)], layout.panels, correlations)
        count, n_live = min(group, len(signals) - first), 0
        for slot in range(count):
            energy = 0.0
            for i in range(signals.shape[1]):
                energy += np.float64(signals[first + slot, i]) ** 2
            slots.energy[slot] = slots.error[slot] = energy
            slots.depth[slot], live[n_live] = 0, slot
            reached[first + slot] = within = energy <= own(stops.bounds, first + slot)
            n_live += not within and own(stops.limits, first + slot) > 0
            if options is None:
                slots.best[slot] = strongest(correlations, top + slot)
            else:
                begin(options, slot, first + slot)
                slots.best[slot] = choose(options, slots, slot, correlations, top + slot)

        while n_live:
            n_before, n_live = n_live, 0
            for turn in range(np.uintp(n_before)):
                short_loop()
                slot = live[turn]
                signal, row = np.uintp(first + slot), np.uintp(top + slot)
                if options is None:
                    added = settled = _add_best(slots, slot, correlations, row)
                else:
                    added = add_feasibly(
                        options, slots, slot, first + slot, correlations, top + slot
                    )
                    settled = slots.depth[slot] == options.size[slot]
                if not added:
                    continue
                if settled:
                    bound, margin = (
                        own(stops.bounds, first + slot),
                        DRIFT * epsilon * slots.energy[slot],
                    )
                    if slots.error[slot] - margin <= bound:
                        enough = max(bound / slots.energy[slot], stops.exact)
                        if slots.error[slot] + margin <= bound or _residual_is_within(
                            enough, slots, slot, layout.atoms, signals, first + slot, options
                        ):
                            reached[signal] = True
                            continue
                    if slots.depth[slot] == own(stops.limits, first + slot):
                        continue
                live[np.uintp(n_live)] = slot
                n_live += 1
                if options is None:
                    slots.best[slot] = sweep(slots, slot, gram, slots.best[slot], correlations, row)
            if options is not None:
                sweep_all(options, slots, n_live, layout, gram, first, correlations, top)

        for slot in range(count):
            solve(slots, slot, slots.gains)
            for k in range(slots.depth[slot]):
                short_loop()
                indices[np.uintp(end)] = atom = slots.support[slot, k]
                values[np.uintp(end)] = slots.code[slot, k] * layout.scales[atom]
                end += 1
            indptr[first + slot + 1] = end


@helper
def _add_best(slots: Slots, slot: int, correlations: np.ndarray, row: int) -> bool:
    atom = slots.best[slot]
    correlation = correlations[np.uintp(row), atom]
    floor = (NOISE * np.finfo(correlations.dtype).eps) ** 2 * slots.energy[slot]
    if not np.float64(correlation) ** 2 > floor:
        return False
    return add_atom(slots, slot, atom, correlation, np.float32(1))


@helper
def _residual_is_within(
    share: float,
    slots: Slots,
    slot: int,
    atoms: np.ndarray,
    signals: np.ndarray,
    signal: int,
    options: Options | None,
) -> bool:
    """Form the residual. The running error is a difference, and loses its digits as it falls."""
    solve(slots, slot, slots.gains)
    squares, scale = zero_panel(signals), 1 / np.sqrt(slots.energy[slot])
    for i in range(0, signals.shape[1], panel_lanes(signals)):
        left = signals.shape[1] - i
        part = load_panel(signals, (signal, i), left)
        for k in range(slots.depth[slot]):
            short_loop()
            part -= slots.code[slot, k] * load_panel(atoms, (slots.support[slot, k], i), left)
        if options is not None:
            part *= load_panel(options.valid, (signal % len(options.valid), i), left)
        part *= scale
        squares += part * part
    return total(squares) <= share
