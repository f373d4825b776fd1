"""K-SVD's atom updates, in the order and with the arithmetic of `update.py`.

An atom's update needs the one before it, so a sweep is serial. `sweep` makes it in one program.
For many signals, `take_turn` shares them among programs and is launched once for each atom.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["n_atoms", "rounds"])
def sweep(
    atoms,
    improved,
    prior_weights,
    weights,
    codes,
    starts,
    n_atoms,
    rounds,
    SHAPE: tl.constexpr,
    RULE: tl.constexpr,
    SETTLED: tl.constexpr,
):
    """Write the improved atoms and their weights, keeping residuals and coefficients true.

    codes: (residuals, valid, users, coefficients), sorted by atom.
    SHAPE: (features, those rounded up to a power of 2, users taken at a time).
    RULE: (whether there is a mask, to refit coefficients, to keep them non-negative, and atoms).
    """
    for atom in range(n_atoms):
        begin, end = tl.load(starts + atom), tl.load(starts + atom + 1)
        first, prior_weight = _load_row(atoms, atom, SHAPE), tl.load(prior_weights + atom)
        old, weight, rounds_left = first, 0 * prior_weight, rounds
        while rounds_left > 0:
            descent, valid_weight, weight = _user_sums(codes, begin, end, SHAPE, RULE)
            new, found = _fit_atom(old, first, descent, valid_weight, weight, prior_weight, RULE)
            if found:
                _swap(codes, begin, end, old, new, SHAPE, RULE)
            moved = tl.sum((new - old) * (new - old)) >= SETTLED
            old, rounds_left = new, tl.where(moved, rounds_left - 1, 0)
        _store_row(improved, atom, old, SHAPE)
        tl.store(weights + atom, prior_weight + weight)


@triton.jit(do_not_specialize=["atom"])
def take_turn(
    atoms,
    improved,
    prior_weights,
    weights,
    codes,
    starts,
    shares,
    share_weights,
    atom,
    n_atoms,
    PARTS: tl.constexpr,
    SHAPE: tl.constexpr,
    RULE: tl.constexpr,
):
    """Update the atom before this one from all parts' sums, and add up this part's for this one.

    A part is a range of signals, which no other program touches. Turns alternate between two sets
    of sums, since a program may write its next while another still reads the last.
    """
    part, features = tl.program_id(0), tl.arange(0, SHAPE[1])
    if atom > 0:
        last = atom - 1
        parts = last % 2 * PARTS + tl.arange(0, PARTS)
        places = shares + parts[:, None] * 2 * SHAPE[1] + features[None, :]
        descent, valid_weight = tl.sum(tl.load(places), 0), tl.sum(tl.load(places + SHAPE[1]), 0)
        weight, prior_weight = tl.sum(tl.load(share_weights + parts)), tl.load(prior_weights + last)
        old = _load_row(atoms, last, SHAPE)
        new, found = _fit_atom(old, old, descent, valid_weight, weight, prior_weight, RULE)
        if found:
            span = starts + last * PARTS + part
            _swap(codes, tl.load(span), tl.load(span + 1), old, new, SHAPE, RULE)
        if part == 0:
            _store_row(improved, last, new, SHAPE)
            tl.store(weights + last, prior_weight + weight)
    if atom < n_atoms:
        span, own = starts + atom * PARTS + part, atom % 2 * PARTS + part
        descent, valid_weight, weight = _user_sums(
            codes, tl.load(span), tl.load(span + 1), SHAPE, RULE
        )
        tl.store(shares + own * 2 * SHAPE[1] + features, descent)
        tl.store(shares + (own * 2 + 1) * SHAPE[1] + features, valid_weight)
        tl.store(share_weights + own, weight)


@triton.jit
def _user_sums(codes, begin, end, SHAPE: tl.constexpr, RULE: tl.constexpr):
    """Sums over an atom's users: of c residual, of c^2 valid, and of c^2, for coefficients c."""
    residuals, valid, _, _ = codes
    width: tl.constexpr = SHAPE[1]
    height: tl.constexpr = SHAPE[2]
    descent = tl.zeros((height, width), residuals.dtype.element_ty)
    valid_weight, weight = descent, tl.zeros((height, 1), tl.float64)
    for top in range(begin, end, height):
        _entries, coefficient, places, inside = _users(codes, top, end, SHAPE)
        descent += coefficient * tl.load(residuals + places, inside, 0)
        weight += coefficient.to(tl.float64) * coefficient.to(tl.float64)
        if RULE[0]:
            valid_weight += coefficient * coefficient * tl.load(valid + places, inside, 0)
    return tl.sum(descent, 0), tl.sum(valid_weight, 0), tl.sum(tl.sum(weight, 1), 0)


@triton.jit
def _fit_atom(old, first, descent, valid_weight, weight, prior_weight, RULE: tl.constexpr):
    """The best unit atom for these coefficients, and whether there is one: if not, the old."""
    total = tl.where(weight > 0, weight + prior_weight, 1)
    prior_share = (prior_weight / total).to(old.dtype)
    step = (descent / total).to(old.dtype) + prior_share * (first - old)
    if RULE[0]:  # the entry seen most often sets a step that is safe for all
        curvature = (tl.max(valid_weight) / total).to(old.dtype) + prior_share
        step /= tl.where(curvature > 0, curvature, 1)
    new = tl.maximum(old + step, 0) if RULE[3] else old + step
    length = tl.sqrt(tl.sum(new * new))
    found = (weight > 0) & (length > 0) & (length < float("inf"))
    return tl.where(found, new / tl.where(found, length, 1), old), found


@triton.jit
def _swap(codes, begin, end, old, new, SHAPE: tl.constexpr, RULE: tl.constexpr):
    """Put the new atom for the old in its users' residuals."""
    residuals, valid, _, coefficients = codes
    for top in range(begin, end, SHAPE[2]):
        entries, coefficient, places, inside = _users(codes, top, end, SHAPE)
        mask = tl.load(valid + places, inside, 0) if RULE[0] else 1
        without = tl.load(residuals + places, inside, 0) + coefficient * old[None, :] * mask
        atom = new[None, :] * mask
        tl.debug_barrier()  # several threads may read an entry that one of them then writes
        if RULE[1]:
            fitted = tl.sum(without * atom, 1, keep_dims=True)
            if RULE[0]:
                length = tl.sum(atom * atom, 1, keep_dims=True)
                fitted = tl.where(length > 0, fitted / tl.where(length > 0, length, 1), coefficient)
            coefficient = tl.maximum(fitted, 0) if RULE[2] else fitted
            tl.store(coefficients + entries, coefficient, entries < end)
        tl.store(residuals + places, without - coefficient * atom, inside)
    tl.debug_barrier()


@triton.jit
def _users(codes, top, end, SHAPE: tl.constexpr):
    """Some entries, their coefficients, the places of their residuals, and which are real."""
    _, _, users, coefficients = codes
    entries, features = top + tl.arange(0, SHAPE[2])[:, None], tl.arange(0, SHAPE[1])[None, :]
    places = tl.load(users + entries, entries < end, 0) * SHAPE[0] + features
    inside = (entries < end) & (features < SHAPE[0])
    return entries, tl.load(coefficients + entries, entries < end, 0), places, inside


@triton.jit
def _load_row(rows, row, SHAPE: tl.constexpr):
    features = tl.arange(0, SHAPE[1])
    return tl.load(rows + row * SHAPE[0] + features, features < SHAPE[0], 0)


@triton.jit
def _store_row(rows, row, values, SHAPE: tl.constexpr):
    features = tl.arange(0, SHAPE[1])
    tl.store(rows + row * SHAPE[0] + features, values, features < SHAPE[0])
