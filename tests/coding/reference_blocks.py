"""Slow double-precision answers for sets of signals, groups of atoms and complex values."""

import numpy as np

from tests.coding.reference import unit


def draw(rng, shape, dtype):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values


def problem(dtype=float, n_features=20, n_atoms=50, count=12, seed=0):
    """Noisy signals of four atoms, unit atoms, and shuffled labels of sets of unequal sizes."""
    rng = np.random.default_rng(seed)
    atoms = unit(draw(rng, (n_atoms, n_features), dtype))
    labels = rng.permutation(np.sqrt(np.arange(count)).astype(int))
    chosen = atoms[rng.integers(n_atoms, size=(count, 4))[labels]]
    signals = (chosen * draw(rng, (count, 4, 1), dtype)).sum(axis=1)
    return (signals + 0.1 * draw(rng, signals.shape, dtype)).astype(dtype), atoms, labels


def sets(labels, count):
    labels = np.arange(count) if labels is None else np.asarray(labels)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def omp(signals, atoms, coder, together=None, valid=None):
    dtype = np.result_type(signals, atoms, float)
    valid = np.ones(signals.shape, bool) if valid is None else valid
    signals, codes = signals.astype(dtype) * valid, np.zeros((len(signals), len(atoms)), dtype)
    for rows in sets(together, len(signals)):
        own, support = coder.for_signals(rows), []
        limit = signals.shape[1] if own.n_nonzero is None else np.min(own.n_nonzero)
        while len(support) < limit:
            residuals = (signals[rows] - codes[rows] @ atoms) * valid[rows]
            bound = 1e-10 if own.max_error is None else own.max_error
            if (np.linalg.norm(residuals, axis=1) <= bound).all():
                break
            scores = 0
            for residual, known in zip(residuals, valid[rows], strict=True):
                seen = atoms * known
                if coder.order_recursive and support:
                    seen = seen - seen @ np.linalg.pinv(seen[support]) @ seen[support]
                lengths = np.linalg.norm(seen, axis=1).clip(min=1e-4)
                scores = scores + abs(seen.conj() @ residual / lengths) ** 2
            support.append(scores.argmax())
            for row in rows:
                codes[row, support] = np.linalg.lstsq(
                    (atoms[support] * valid[row]).T, signals[row]
                )[0]
    return codes


def _block_lengths(values, groups):
    """For one set: each atom's block's length."""
    squares = (abs(values) ** 2).sum(axis=0)
    return np.sqrt(np.bincount(groups, squares)[groups])


def _each_set(signals, atoms, coder, together, valid):
    valid = np.ones(signals.shape, bool) if valid is None else valid
    groups = np.arange(len(atoms)) if coder.groups is None else coder.groups
    weights = 1 if coder.weights is None else coder.weights
    penalties = np.reshape(coder.lam, (-1, 1)) * weights * np.ones((len(signals), len(atoms)))
    for rows in sets(together, len(signals)):

        def descent(codes, rows=rows):
            residuals = (signals[rows] - codes @ atoms) * valid[rows]
            return residuals @ atoms.conj().T - coder.l2 * codes

        yield rows, descent, penalties[rows[0]], groups


def lasso(signals, atoms, coder, together=None, valid=None):
    """The minimiser by the alternating direction method of multipliers, which no coder uses."""
    result = np.zeros((len(signals), len(atoms)), np.result_type(signals, atoms, float))
    valid = np.ones(signals.shape, bool) if valid is None else valid
    ridge, rho = np.eye(len(atoms)), 0.3
    for rows, descent, penalties, groups in _each_set(signals, atoms, coder, together, valid):
        grams = (atoms * valid[rows, None]) @ atoms.conj().T
        inverses = np.linalg.inv(grams + (coder.l2 + rho) * ridge)
        codes = duals = result[rows]
        correlations = descent(codes)
        for _ in range(20_000):
            free = ((correlations + rho * (codes - duals))[:, None] @ inverses)[:, 0]
            values = (free + duals).clip(min=0) if coder.nonnegative else free + duals
            lengths = _block_lengths(values, groups).clip(min=1e-300)
            last, codes = codes, values * (lengths - penalties / rho).clip(min=0) / lengths
            duals = duals + free - codes
            if max(abs(codes - last).max(), abs(free - codes).max()) < 1e-10:
                break
        result[rows] = codes
    return result


def violation(signals, atoms, codes, coder, together=None, valid=None):
    """How far the optimality conditions are from holding: 0 at a minimiser."""
    worst = -codes.min() if coder.nonnegative else 0
    for rows, descent, penalties, groups in _each_set(signals, atoms, coder, together, valid):
        pulls, lengths = descent(codes[rows]), _block_lengths(codes[rows], groups)
        if coder.nonnegative:
            pulls = np.where(codes[rows] > 0, pulls, pulls.clip(min=0))
        used = abs(pulls - penalties * codes[rows] / lengths.clip(min=1e-30)).max(axis=0)
        worst = max(
            worst, np.where(lengths > 0, used, _block_lengths(pulls, groups) - penalties).max()
        )
    return worst
