"""K-SVD's atom updates. Atoms, residuals and masks are padded with zeros to whole panels.

They are real, with the parts of complex numbers side by side. Coefficients have their own dtype.
"""

from typing import NamedTuple

import numpy as np

from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.pairs import is_complex, plus_times, times_i
from fewatoms.kernels.panel import load_panel, panel_lanes, short_loop, store_panel, zero_panel
from fewatoms.kernels.vector import fma, largest, maximum, total

WORK_ROWS = 2
_FIRST, _NEW = range(WORK_ROWS)  # the atom before its update, and its next value


class Rule(NamedTuple):
    refit: bool
    """Whether coefficients change with their atom."""
    lowest_coefficient: float
    lowest_entry: float
    """Of an atom."""
    rounds: int


@kernel
def form_residuals(
    signals: np.ndarray,
    atoms: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
) -> None:
    for signal in range(len(signals)):
        for f in range(0, residuals.shape[1], panel_lanes(residuals)):
            part = load_panel(signals, (signal, f), signals.shape[1] - f)
            for entry in range(np.uintp(indptr[signal]), np.uintp(indptr[signal + 1])):
                short_loop()
                part = plus_times(part, -values[entry], load_panel(atoms, (indices[entry], f)))
            store_panel(residuals, (signal, f), part)


@kernel
def index_by_atom(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Sort the codes so that atom j has places starts[j]:starts[j + 1]. `starts` comes zeroed."""
    for entry in range(len(indices)):
        short_loop()
        starts[np.uint32(indices[entry]) + 1] += 1
    before = 0
    for atom in range(1, len(starts)):
        short_loop()
        starts[atom], before = before, before + starts[atom]
    for signal in range(len(indptr) - 1):
        for entry in range(np.uintp(indptr[signal]), np.uintp(indptr[signal + 1])):
            short_loop()
            following = np.uint32(indices[entry]) + 1
            place = np.uintp(starts[following])
            users[place], coefficients[place] = signal, values[entry]
            starts[following] += 1


@kernel
def update_atoms(
    atoms: np.ndarray,
    residuals: np.ndarray,
    valid: np.ndarray | None,
    starts: np.ndarray,
    users: np.ndarray,
    coefficients: np.ndarray,
    parts: np.ndarray,
    weights: np.ndarray,
    rule: Rule,
    work: np.ndarray,
    squared_errors: np.ndarray,
    user_errors: np.ndarray,
) -> None:
    """Improve each unit atom in turn on the signals that use it, keeping their residuals true.

    A round fits the atom to its coefficients and then, with `refit`, the coefficients to the atom.
    That is one step of power iteration on the residuals with the atom added back, so rounds
    converge to their leading singular pair. `weights` holds each atom near its old value as that
    much squared coefficient would, and has these signals' share added to it. `parts` is a real view
    of the coefficients.
    """
    step, shift = panel_lanes(atoms), np.uintp(is_complex(coefficients))
    settled = (16 * np.finfo(atoms.dtype).eps) ** 2
    for atom in range(len(atoms)):
        entries = np.uintp(starts[atom]), np.uintp(starts[atom + 1])
        for f in range(0, atoms.shape[1], step):
            short_loop()
            store_panel(work, (_FIRST, f), load_panel(atoms, (atom, f)))
        weight, prior_weight = 0.0, weights[atom]
        for _ in range(rule.rounds):
            weight = 0.0
            for part in range(entries[0] << shift, entries[1] << shift):
                weight += np.float64(parts[part]) ** 2
            if not weight > 0 or not _fit_atom(
                atoms,
                atom,
                residuals,
                valid,
                users,
                coefficients,
                entries,
                weight,
                prior_weight,
                rule.lowest_entry,
                work,
            ):
                break
            _fit_coefficients(
                atoms, atom, residuals, valid, users, coefficients, parts, entries, rule, work
            )
            change = zero_panel(atoms)
            for f in range(0, atoms.shape[1], step):
                short_loop()
                new = load_panel(work, (_NEW, f))
                moved = new - load_panel(atoms, (atom, f))
                change += moved * moved
                store_panel(atoms, (atom, f), new)
            if total(change) < settled:
                break
        weights[atom] += weight
    for signal in range(len(squared_errors)):
        squares = zero_panel(residuals)
        for f in range(0, residuals.shape[1], step):
            short_loop()
            part = load_panel(residuals, (signal, f))
            squares += part * part
        squared_errors[signal] = total(squares)
    for atom in range(len(atoms)):
        error = 0.0
        for entry in range(np.uintp(starts[atom]), np.uintp(starts[atom + 1])):
            short_loop()
            error += squared_errors[users[entry]]
        user_errors[atom] = error


@helper
def _fit_atom(
    atoms: np.ndarray,
    atom: int,
    residuals: np.ndarray,
    valid: np.ndarray | None,
    users: np.ndarray,
    coefficients: np.ndarray,
    entries: tuple[int, int],
    weight: float,
    prior_weight: float,
    lowest: float,
    work: np.ndarray,
) -> bool:
    """Put the best unit atom for these coefficients in work[_NEW], if there is one."""
    step, width = panel_lanes(atoms), atoms.shape[1]
    scale, prior_share = 1 / (weight + prior_weight), prior_weight / (weight + prior_weight)
    most = zero_panel(work)
    for f in range(0, width, step):
        descent = valid_weight = zero_panel(work)
        for entry in range(*entries):
            short_loop()
            signal, share = users[entry], np.conj(coefficients[entry]) * scale
            descent = plus_times(descent, share, load_panel(residuals, (signal, f)))
            if valid is not None:
                square = (share * coefficients[entry]).real
                valid_weight = fma(square, load_panel(valid, (signal, f)), valid_weight)
        store_panel(work, (_NEW, f), descent)
        most = maximum(valid_weight, most)
    # With missing entries, the entry seen most often sets a step that is safe for all.
    curvature = 1.0 if valid is None else largest(most) + prior_share
    squares = zero_panel(work)
    for f in range(0, width, step):
        short_loop()
        old = load_panel(atoms, (atom, f))
        descent = load_panel(work, (_NEW, f)) + prior_share * (load_panel(work, (_FIRST, f)) - old)
        new = maximum(lowest, old + descent / curvature)
        store_panel(work, (_NEW, f), new)
        squares += new * new
    length = np.sqrt(total(squares))
    for f in range(0, width, step):
        short_loop()
        store_panel(work, (_NEW, f), load_panel(work, (_NEW, f)) / length)
    return 0 < length < np.inf


@helper
def _fit_coefficients(
    atoms: np.ndarray,
    atom: int,
    residuals: np.ndarray,
    valid: np.ndarray | None,
    users: np.ndarray,
    coefficients: np.ndarray,
    parts: np.ndarray,
    entries: tuple[int, int],
    rule: Rule,
    work: np.ndarray,
) -> None:
    """Swap the atom for work[_NEW] in its users' residuals."""
    step, width = panel_lanes(atoms), atoms.shape[1]
    for entry in range(*entries):
        signal, old = users[entry], coefficients[entry]
        if rule.refit:
            overlap = turned = length = zero_panel(atoms)
            for f in range(0, width, step):
                short_loop()
                new = load_panel(work, (_NEW, f))
                if valid is not None:
                    new *= load_panel(valid, (signal, f))
                    length += new * new
                part = plus_times(
                    load_panel(residuals, (signal, f)), old, load_panel(atoms, (atom, f))
                )
                overlap += new * part
                if is_complex(old):
                    turned += times_i(new) * part
            energy = np.float32(1) if valid is None else total(length)
            if energy > 0 and is_complex(old):
                parts[entry + entry] = total(overlap) / energy
                parts[entry + entry + np.uintp(1)] = total(turned) / energy
            elif energy > 0:
                coefficients[entry] = max(total(overlap) / energy, rule.lowest_coefficient)
        fitted = coefficients[entry]
        for f in range(0, width, step):
            short_loop()
            part = plus_times(load_panel(residuals, (signal, f)), old, load_panel(atoms, (atom, f)))
            part = plus_times(part, -fitted, load_panel(work, (_NEW, f)))
            if valid is not None:
                part *= load_panel(valid, (signal, f))
            store_panel(residuals, (signal, f), part)
