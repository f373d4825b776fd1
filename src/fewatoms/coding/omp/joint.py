"""The steps of `pursuit` for correlations that share a choice of atom.

Those are the correlations of signals that are together, and the two parts of complex ones. Wide
rows are always real, with the parts of a complex number side by side. `factor`, `gains` and `code`
have the signals' own dtype, for which the kernel is compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from fewatoms.coding import checks
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.omp.pursuit import (
    DRIFT,
    NOISE,
    Layout,
    Output,
    Stops,
    correlate,
    own,
    strongest,
)
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.pairs import is_complex, plus_times, swapped, times_i
from fewatoms.kernels.panel import load_panel, panel_lanes, short_loop, store_panel, zero_panel
from fewatoms.kernels.vector import aligned_empty, aligned_zeros, fma, lanes, load, store, where

_BLOCK = 48  # signals whose correlations come from one matrix product


class State(NamedTuple):
    """Of one set of signals, scaled to a total energy of 1."""

    correlations: np.ndarray
    basis: np.ndarray
    numbers: np.ndarray
    """`basis` again, in the signals' dtype."""
    weights: np.ndarray
    """One row: what an atom's score is divided by."""
    scores: np.ndarray
    factor: np.ndarray
    inverses: np.ndarray
    support: np.ndarray
    gains: np.ndarray
    """A row for each step, with a column for each signal and one more."""
    code: np.ndarray
    """Likewise."""
    parts: tuple[np.ndarray, np.ndarray]
    """The last two again, as real arrays."""
    spreads: np.ndarray
    """Bounds on the length of each orthogonalised atom's code."""
    energies: np.ndarray
    errors: np.ndarray
    residual: np.ndarray


def code(
    batch: Batch,
    n_atoms: int,
    layout: Layout,
    gram: np.ndarray,
    stops: Stops,
    limit: int,
    order_recursive: bool,
) -> Codes:
    """`layout` and `gram` are of the dictionary's parts."""
    signals, size, width, real = batch.signals, batch.together, len(layout.scales), gram.dtype
    count, dtype = len(signals), signals.dtype
    rows = -(-_BLOCK // size) * size
    correlations = aligned_empty((rows, width), real)
    basis = aligned_empty((limit, width + 64 // real.itemsize), real)  # spread over the cache
    gains, code = aligned_zeros((2, limit, size + 16 - size % 16), dtype)
    state = State(
        correlations,
        basis,
        basis.view(dtype),
        weights=aligned_empty((1, width), real),
        scores=aligned_empty((1, width), real),
        factor=np.empty((limit, limit), dtype),
        inverses=np.empty(limit, real),
        support=np.empty(limit, np.uint32),
        gains=gains,
        code=code,
        parts=(gains.view(real), code.view(real)),
        spreads=np.empty(limit),
        energies=np.empty(size),
        errors=np.empty(size),
        residual=np.empty(signals.shape[1], dtype),
    )
    numbers = signals, layout.atoms.view(dtype), correlations.view(dtype)
    out = Output.empty(count, limit, dtype)
    _pursue(checks.parts(signals), numbers, layout, gram, stops, bool(order_recursive), state, out)
    return out.codes(n_atoms)


@kernel
def _pursue(
    parts: np.ndarray,
    numbers: tuple[np.ndarray, np.ndarray, np.ndarray],
    layout: Layout,
    gram: np.ndarray,
    stops: Stops,
    recursive: bool,
    state: State,
    out: Output,
) -> None:
    (signals, _, correlations), (indptr, indices, values, reached) = numbers, out
    size, shift = len(state.errors), 1 if is_complex(signals) else 0
    epsilon = np.finfo(parts.dtype).eps
    end = 0
    for first in range(0, len(signals), size):
        top = first % len(correlations)
        if top == 0:
            correlate(parts[first : first + len(correlations)], layout.panels, state.correlations)
        length = _begin(state, parts, first, top)
        depth, within, found = np.intp(0), 0, True
        while True:
            # Errors only fall, so one signal outside its bound is all that is needed to go on.
            last = not found or depth == own(stops.limits, first)
            for member in range(within, size):
                short_loop()
                signal = first + member
                reached[signal] = _is_within(state, member, depth, numbers, signal, stops, length)
                if not (reached[signal] or last):
                    break
                within += 1
            if within == size:
                break
            _sweep(state, depth, gram, top, recursive, stops.dependent)
            while True:
                column = strongest(state.scores, np.intp(0))
                found = state.scores[0, column] > (NOISE * epsilon) ** 2
                if not found or _add(state, depth, column >> shift, recursive, stops.dependent):
                    break
                state.scores[0, column] = state.weights[0, column] = 0
            if not found:
                continue
            for member in range(size):
                short_loop()
                correlation = correlations[np.uintp(top + member), np.uintp(column >> shift)]
                state.gains[np.uintp(depth), np.uintp(member)] = correlation * state.inverses[depth]
                state.errors[member] -= np.float64(_squared(correlation)) * state.inverses[depth]
            depth += 1

        _solve(state, depth, np.intp(0), size)
        for member in range(size):
            for k in range(np.uintp(depth)):
                short_loop()
                atom, value = state.support[k], state.code[k, np.uintp(member)]
                indices[np.uintp(end)] = atom
                values[np.uintp(end)] = value * (length * layout.scales[np.uintp(atom << shift)])
                end += value != 0
            indptr[first + member + 1] = end


@helper
def _squared(number: Any) -> Any:
    return number.real * number.real + number.imag * number.imag


@helper
def _begin(state: State, parts: np.ndarray, first: int, top: int) -> float:
    """Scale the set, so that no square is out of range. Returns the length that it had."""
    whole = 0.0
    for member in range(len(state.errors)):
        energy = 0.0
        for i in range(parts.shape[1]):
            energy += np.float64(parts[first + member, i]) ** 2
        state.energies[member] = energy
        whole += energy
    length = max(np.sqrt(whole), np.finfo(parts.dtype).tiny) if whole else 1.0
    for member in range(len(state.errors)):
        state.errors[member] = state.energies[member] = state.energies[member] / length**2
        for j in range(0, state.scores.shape[1], panel_lanes(parts)):
            short_loop()
            place = top + member, j
            store_panel(
                state.correlations, place, load_panel(state.correlations, place) * (1 / length)
            )
    for j in range(0, state.scores.shape[1], panel_lanes(parts)):
        short_loop()
        store_panel(state.weights, (0, j), zero_panel(parts) + 1)
    return length


@helper
def _sweep(
    state: State, depth: int, gram: np.ndarray, top: int, recursive: bool, dependent: float
) -> None:
    """Take the newest atom, if there is one, out of the correlations, and score the atoms."""
    basis, factor, k = state.basis, state.factor, np.uintp(max(depth - 1, 0))
    for j in range(0, state.scores.shape[1], panel_lanes(basis)):
        overlaps = turned = squares = zero_panel(basis)
        weight = load_panel(state.weights, (0, j))
        if depth:
            overlaps = load_panel(gram, (state.support[k], j))
            for i in range(k):
                short_loop()
                row = load_panel(basis, (i, j))
                overlaps = fma(factor[k, i].real, row, overlaps)
                if is_complex(factor):
                    turned = fma(factor[k, i].imag, row, turned)
            if is_complex(factor):
                overlaps += times_i(turned)
                turned = times_i(overlaps)
            store_panel(basis, (k, j), overlaps)
        for member in range(len(state.errors)):
            short_loop()
            left = load_panel(state.correlations, (top + member, j))
            if depth:
                gain = state.gains[k, np.uintp(member)]
                left = fma(-overlaps, gain.real, left)
                if is_complex(factor):
                    left = fma(-turned, gain.imag, left)
                store_panel(state.correlations, (top + member, j), left)
            squares = fma(left, left, squares)
        if is_complex(factor):
            squares += swapped(squares)
        if recursive and depth:
            lost = overlaps * overlaps * state.inverses[k]
            weight -= lost + swapped(lost) if is_complex(factor) else lost
            store_panel(state.weights, (0, j), weight)
            above_noise = squares > (NOISE * np.finfo(basis.dtype).eps) ** 2
            squares = where(above_noise & (weight > dependent), squares / (weight + dependent), 0)
        store_panel(state.scores, (0, j), squares)


@helper
def _add(state: State, k: int, atom: int, recursive: bool, dependent: float) -> bool:
    """Extend the factor by an atom, unless what it adds to the chosen ones is rounding."""
    length, spread = np.float32(1), 1.0
    for i in range(np.uintp(k)):
        short_loop()
        overlap = state.numbers[i, np.uintp(atom)]
        state.factor[np.uintp(k), i] = share = -np.conj(overlap) * state.inverses[i]
        length -= _squared(overlap) * state.inverses[i]
        spread += (abs(share.real) + abs(share.imag)) * state.spreads[i]
    if not length > dependent:
        return False
    state.inverses[k], state.support[k], state.spreads[k] = np.float32(1) / length, atom, spread
    if not recursive or spread**2 * dependent < length:
        return True
    # That rule favours atoms that are nearly in the span, whose rounding the factor magnifies.
    spare, magnification = len(state.errors), 0.0
    for i in range(k + 1):
        short_loop()
        state.gains[i, spare] = i == k
    _solve(state, k + 1, spare, spare + 1)
    for i in range(k + 1):
        short_loop()
        magnification += _squared(state.code[i, spare])
    state.spreads[k] = np.sqrt(magnification)
    return bool(magnification * dependent < length)


@helper
def _solve(state: State, depth: int, first: int, end: int) -> None:
    """The codes that have the gains in these columns."""
    (gains, code), shift = state.parts, 1 if is_complex(state.code) else 0
    for j in range((first << shift) & -lanes(code), end << shift, lanes(code)):
        for i in range(depth - 1, -1, -1):
            values = load(gains, (i, j))
            for k in range(depth - 1, i, -1):
                short_loop()
                values = plus_times(
                    values, state.factor[np.uintp(k), np.uintp(i)], load(code, (k, j))
                )
            store(code, (i, j), values)


@helper
def _is_within(
    state: State,
    member: int,
    depth: int,
    numbers: tuple[np.ndarray, np.ndarray, np.ndarray],
    signal: int,
    stops: Stops,
    length: float,
) -> bool:
    bound, energy = own(stops.bounds, signal) / length**2, state.energies[member]
    excess = state.errors[member] - bound
    if not depth or abs(excess) > DRIFT * np.finfo(state.scores.dtype).eps * energy:
        return bool(excess <= 0)
    # The running error is a difference, and loses its digits as it falls: form the residual.
    signals, atoms, _ = numbers
    _solve(state, depth, member, member + 1)
    residual, error = state.residual, 0.0
    for i in range(len(residual)):
        short_loop()
        residual[i] = signals[signal, i] * (1 / length)
    for k in range(depth):
        atom = np.intp(state.support[k]) << (1 if is_complex(atoms) else 0)
        for i in range(len(residual)):
            residual[i] -= state.code[k, member] * atoms[atom, i]
    for i in range(len(residual)):
        short_loop()
        error += _squared(residual[i])
    return bool(error <= max(bound, stops.exact * energy))
