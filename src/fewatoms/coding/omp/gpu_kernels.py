"""The OMP kernel: the steps of `pursuit.py`, with a signal's correlations in registers.

A program takes ROWS signals at a time, so every value has a first axis of ROWS. A signal that has
ended goes on taking steps of size 0. Threads pass values through `factor` and `basis`, with a
barrier between.
"""

import triton
import triton.language as tl

from fewatoms.coding.omp import pursuit

NOISE, DRIFT = map(tl.constexpr, (pursuit.NOISE, pursuit.DRIFT))


# Aligned pointers would be read four entries to a thread, and each row then be shuffled into the
# layout of the other values.
@triton.jit(
    do_not_specialize=["count"],
    do_not_specialize_on_alignment=[
        *("signals", "correlations", "atoms", "gram", "scales"),
        *("basis", "factor", "indices", "values"),
    ],
)
def pursue(
    signals,
    correlations,
    atoms,
    gram,
    scales,
    squared_bound,
    basis,
    factor,
    indices,
    values,
    counts,
    reached,
    count,
    N_FEATURES: tl.constexpr,
    FEATURES: tl.constexpr,
    WIDTH: tl.constexpr,
    LIMIT: tl.constexpr,
    PLACES: tl.constexpr,
    EPSILON: tl.constexpr,
    EXACT: tl.constexpr,
    DEPENDENT: tl.constexpr,
    HELD: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Write each signal's first `counts` of LIMIT indices and values.

    FEATURES, WIDTH and PLACES are the features, atoms and LIMIT, rounded up to powers of 2.
    Unless HELD is 0 there is no bound, and the basis stays in registers.
    """
    rows = tl.arange(0, ROWS)[:, None]
    columns, places = tl.arange(0, WIDTH)[None, :], tl.arange(0, PLACES)[None, :]
    features = tl.arange(0, FEATURES)[None, :]
    slot = (tl.program_id(0) * ROWS + rows).to(tl.int64)
    own_factor, own_basis = factor + slot * LIMIT * PLACES, basis + slot * LIMIT * WIDTH
    for first in range(tl.program_id(0) * ROWS, count, tl.num_programs(0) * ROWS):
        signal = tl.minimum(first + rows, count - 1).to(tl.int64)
        x = tl.load(signals + signal * N_FEATURES + features, features < N_FEATURES, 0)
        left = tl.load(correlations + signal * WIDTH + columns)
        energy = _squared_norm(x)
        floor = (tl.sqrt(energy) * NOISE * EPSILON).to(x.dtype)
        # The chosen atoms, the signal's component along each, and the factor's inverted diagonal.
        nothing = tl.zeros((ROWS, PLACES), x.dtype)
        chosen = nothing.to(tl.int32), nothing, nothing
        if HELD:
            chosen = _fixed_steps(left, floor, chosen, gram, own_factor, LIMIT, HELD, DEPENDENT)
            steps, within = LIMIT, energy <= 0
        else:
            bound = tl.load(squared_bound)
            alive, error, steps = energy > bound, energy, 0
            within = ~alive
            while (steps < LIMIT) & _any(alive):
                atom, correlation = _strongest(left)
                row, length = _against_basis(atom, steps, gram, own_basis, own_factor, left, places)
                alive, inverse = _admit(alive, correlation, floor, length, DEPENDENT)
                row, gain = row * inverse, correlation * inverse
                tl.store(own_basis + steps * WIDTH + columns, row)
                tl.debug_barrier()
                chosen = _with_step(chosen, steps, atom, gain, inverse)
                left -= gain * row
                error -= gain.to(tl.float64) * gain.to(tl.float64)
                steps += 1
                # The running error is a difference, and loses its digits as it falls.
                error_margin = energy * DRIFT * EPSILON
                within |= alive & (error + error_margin <= bound)
                near_bound = alive & ~within & (error - error_margin <= bound)
                if _any(near_bound):
                    true_error = _true_error(x, chosen, steps, atoms, own_factor, N_FEATURES)
                    within |= near_bound & (true_error <= tl.maximum(bound, energy * EXACT))
                alive &= ~within
        tl.store(reached + signal, within)
        support, _, inverses = chosen
        code = _solve(chosen, steps, own_factor) * tl.load(scales + support)
        tl.store(indices + signal * LIMIT + places, support, inverses > 0)
        tl.store(values + signal * LIMIT + places, code, inverses > 0)
        tl.store(counts + signal, tl.sum((inverses > 0).to(tl.int32), 1, keep_dims=True))
        tl.debug_barrier()


@triton.jit
def _fixed_steps(
    left,
    floor,
    chosen,
    gram,
    factor,
    LIMIT: tl.constexpr,
    HELD: tl.constexpr,
    DEPENDENT: tl.constexpr,
):
    """The basis grows by blocks of HELD rows. Single rows would take minutes to compile."""
    columns = tl.arange(0, left.shape[1])[None, :]
    alive, full = floor >= 0, ()
    for first in tl.static_range(0, LIMIT, HELD):
        newest = tl.zeros((left.shape[0], HELD, left.shape[1]), left.dtype)
        for k in range(first, min(first + HELD, LIMIT)):
            atom, correlation = _strongest(left)
            row = tl.load(gram + atom * left.shape[1] + columns)
            overlaps = factor + k * chosen[0].shape[1]
            row, length = _against_blocks(row, columns == atom, full, newest, overlaps)
            alive, inverse = _admit(alive, correlation, floor, length, DEPENDENT)
            row, gain = row * inverse, correlation * inverse
            here = tl.arange(0, HELD)[None, :, None] == k - first
            newest = tl.where(here, row[:, None, :], newest)
            chosen = _with_step(chosen, k, atom, gain, inverse)
            left -= gain * row
        full += (newest,)
    return chosen


@triton.jit
def _against_blocks(row, is_atom, blocks, newest, overlaps):
    """Like `_against_basis`. The thread that holds the atom's column tells the others."""
    held: tl.constexpr = newest.shape[1]
    blocks += (newest,)
    # Told that these are adjacent, Triton would spread a block's rows among the threads.
    places = overlaps[:, :, None] + tl.max_contiguous(tl.arange(0, held), 1)[None, :, None]
    for i in tl.static_range(len(blocks)):
        targets = tl.broadcast_to(places + i * held, blocks[i].shape)
        tl.store(targets, blocks[i], is_atom[:, None, :])
    tl.debug_barrier()
    length = tl.full(overlaps.shape, 1, row.dtype)
    for i in tl.static_range(len(blocks)):
        overlap = tl.load(places + i * held)
        row -= tl.sum(overlap * blocks[i], 1)
        length -= tl.sum(overlap * overlap, 1)
    return row, length


@triton.jit
def _against_basis(atom, k, gram, basis, factor, left, places):
    """The atom's Gram row less its part along the k rows so far, and its squared length then."""
    columns = tl.arange(0, left.shape[1])[None, :]
    row = tl.load(gram + atom * left.shape[1] + columns)
    length = tl.full(atom.shape, 1, row.dtype)
    for i in range(k):
        overlap = tl.load(basis + i * left.shape[1] + atom)
        row -= overlap * tl.load(basis + i * left.shape[1] + columns)
        length -= overlap * overlap
        tl.store(factor + k * places.shape[1] + i, overlap)
    return row, length


@triton.jit
def _strongest(left):
    """The first of the largest correlations in size: its atom and its value."""
    size = tl.abs(left)
    if left.dtype == tl.float32:  # a warp takes the largest of its integers in one instruction
        peak = tl.max(size.to(tl.int32, bitcast=True), 1, keep_dims=True)
        peak = peak.to(tl.float32, bitcast=True)
    else:
        peak = tl.max(size, 1, keep_dims=True)
    signed_atoms = 2 * tl.arange(0, left.shape[1])[None, :] + (left < 0).to(tl.int32)
    found = tl.min(tl.where(size == peak, signed_atoms, 2 * left.shape[1] - 1), 1, keep_dims=True)
    return found >> 1, tl.where((found & 1) == 1, -peak, peak)


@triton.jit
def _admit(alive, correlation, floor, length, DEPENDENT: tl.constexpr):
    """Whether the atom adds more than rounding, and 1 / sqrt(length) if so, else 0."""
    alive &= (tl.abs(correlation) > floor) & (length > DEPENDENT)
    return alive, tl.where(alive, 1 / tl.sqrt(tl.where(alive, length, 1)), 0)


@triton.jit
def _with_step(chosen, k, atom, gain, inverse):
    support, gains, inverses = chosen
    here = tl.arange(0, support.shape[1])[None, :] == k
    return (
        tl.where(here, atom, support),
        tl.where(here, gain, gains),
        tl.where(here, inverse, inverses),
    )


@triton.jit
def _solve(chosen, steps, factor):
    """The least-squares code, by back substitution."""
    _, rest, inverses = chosen
    places = tl.arange(0, rest.shape[1])[None, :]
    for done in range(1, steps):
        k = steps - done
        overlaps = tl.load(factor + k * rest.shape[1] + places, places < k, 0)
        rest -= _at(rest * inverses, k) * overlaps
    return rest * inverses


@triton.jit
def _true_error(x, chosen, steps, atoms, factor, N_FEATURES: tl.constexpr):
    code, features = _solve(chosen, steps, factor), tl.arange(0, x.shape[1])[None, :]
    for k in range(steps):
        atom = tl.load(atoms + _at(chosen[0], k) * N_FEATURES + features, features < N_FEATURES, 0)
        x -= _at(code, k) * atom
    return _squared_norm(x)


@triton.jit
def _at(rows, k):
    return tl.sum(tl.where(tl.arange(0, rows.shape[1])[None, :] == k, rows, 0), 1, keep_dims=True)


@triton.jit
def _squared_norm(rows):
    return tl.sum(rows.to(tl.float64) * rows.to(tl.float64), 1, keep_dims=True)


@triton.jit
def _any(flags):
    return tl.max(tl.max(flags.to(tl.int32), 1), 0) > 0
