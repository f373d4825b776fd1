"""K-SVD's atom updates. Atoms, residuals and masks are padded with zeros to whole vectors."""

import numpy as np

from fewatoms.kernels.jit import helper, kernel
from fewatoms.kernels.vector import fma, lanes, largest, load, maximum, splat, store, total

_FIRST, _NEW, _SEEN = range(3)  # the rows of `work`
WORK_ROWS = 3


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
        for f in range(0, residuals.shape[1], lanes(residuals)):
            part = load(signals, (signal, f), signals.shape[1] - f)
            for entry in range(np.uintp(indptr[signal]), np.uintp(indptr[signal + 1])):
                part -= values[entry] * load(atoms, (indices[entry], f))
            store(residuals, (signal, f), part)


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
        starts[np.uint32(indices[entry]) + 1] += 1
    before = 0
    for atom in range(1, len(starts)):
        starts[atom], before = before, before + starts[atom]
    for signal in range(len(indptr) - 1):
        for entry in range(np.uintp(indptr[signal]), np.uintp(indptr[signal + 1])):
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
    weights: np.ndarray,
    refit: bool,
    lowest: float,
    rounds: int,
    work: np.ndarray,
    squared_errors: np.ndarray,
    user_errors: np.ndarray,
) -> None:
    """Improve each unit atom in turn on the signals that use it, keeping their residuals true.

    A round fits the atom to its coefficients and then, with `refit`, the coefficients (none below
    `lowest`) to the atom. That is one step of power iteration on the residuals with the atom added
    back, so rounds converge to their leading singular pair. `weights` holds each atom near its old
    value as that much squared coefficient would, and has these signals' share added to it.
    """
    step = lanes(atoms)
    settled = (16 * np.finfo(atoms.dtype).eps) ** 2
    for atom in range(len(atoms)):
        entries = np.uintp(starts[atom]), np.uintp(starts[atom + 1])
        for f in range(0, atoms.shape[1], step):
            store(work, (_FIRST, f), load(atoms, (atom, f)))
        weight = 0.0
        for _ in range(rounds):
            weight = 0.0
            for entry in range(*entries):
                weight += np.float64(coefficients[entry]) ** 2
            if not weight > 0:
                break
            if not _fit_atom(
                atoms,
                atom,
                residuals,
                valid,
                users,
                coefficients,
                entries,
                weight,
                weights[atom],
                work,
            ):
                break
            _fit_coefficients(
                atoms, atom, residuals, valid, users, coefficients, entries, refit, lowest, work
            )
            change = splat(0, atoms)
            for f in range(0, atoms.shape[1], step):
                new = load(work, (_NEW, f))
                change += (new - load(atoms, (atom, f))) * (new - load(atoms, (atom, f)))
                store(atoms, (atom, f), new)
            if total(change) < settled:
                break
        weights[atom] += weight
    for signal in range(len(squared_errors)):
        squares = splat(0, residuals)
        for f in range(0, residuals.shape[1], step):
            squares += load(residuals, (signal, f)) * load(residuals, (signal, f))
        squared_errors[signal] = total(squares)
    for atom in range(len(atoms)):
        error = 0.0
        for entry in range(np.uintp(starts[atom]), np.uintp(starts[atom + 1])):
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
    inertia: float,
    work: np.ndarray,
) -> bool:
    """Put the best unit atom for these coefficients in work[_NEW], if there is one."""
    step, width = lanes(atoms), atoms.shape[1]
    scale, curvature = splat(1 / (weight + inertia), atoms), 1.0
    for f in range(0, width, step):
        store(work, (_NEW, f), splat(0, work))
        store(work, (_SEEN, f), splat(0, work))
    for entry in range(*entries):
        signal, share = users[entry], coefficients[entry] * scale
        for f in range(0, width, step):
            store(work, (_NEW, f), fma(share, load(residuals, (signal, f)), load(work, (_NEW, f))))
            if valid is not None:
                seen = share * coefficients[entry] * load(valid, (signal, f))
                store(work, (_SEEN, f), load(work, (_SEEN, f)) + seen)
    held = inertia / (weight + inertia)
    if valid is not None:  # the entry seen most often sets a step that is safe for all
        most = splat(0, work)
        for f in range(0, width, step):
            most = maximum(load(work, (_SEEN, f)), most)
        curvature = largest(most) + held
    squares = splat(0, work)
    for f in range(0, width, step):
        old = load(atoms, (atom, f))
        pull = load(work, (_NEW, f)) + held * (load(work, (_FIRST, f)) - old)
        new = old + pull / curvature
        store(work, (_NEW, f), new)
        squares += new * new
    length = np.sqrt(total(squares))
    for f in range(0, width, step):
        store(work, (_NEW, f), load(work, (_NEW, f)) / length)
    return 0 < length < np.inf


@helper
def _fit_coefficients(
    atoms: np.ndarray,
    atom: int,
    residuals: np.ndarray,
    valid: np.ndarray | None,
    users: np.ndarray,
    coefficients: np.ndarray,
    entries: tuple[int, int],
    refit: bool,
    lowest: float,
    work: np.ndarray,
) -> None:
    """Swap the atom for work[_NEW] in its users' residuals."""
    step, width = lanes(atoms), atoms.shape[1]
    for entry in range(*entries):
        signal, old = users[entry], coefficients[entry]
        if refit:
            overlap = length = splat(0, atoms)
            for f in range(0, width, step):
                new = load(work, (_NEW, f))
                if valid is not None:
                    new *= load(valid, (signal, f))
                    length += new * new
                overlap += new * fma(old, load(atoms, (atom, f)), load(residuals, (signal, f)))
            if valid is None:
                coefficients[entry] = max(total(overlap), lowest)
            elif total(length) > 0:
                coefficients[entry] = max(total(overlap) / total(length), lowest)
        fitted = coefficients[entry]
        for f in range(0, width, step):
            part = fma(old, load(atoms, (atom, f)), load(residuals, (signal, f)))
            part -= fitted * load(work, (_NEW, f))
            if valid is not None:
                part *= load(valid, (signal, f))
            store(residuals, (signal, f), part)
