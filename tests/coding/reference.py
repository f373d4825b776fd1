"""OMP and K-SVD as the textbooks give them: slow, plain and in float64. And data to run them on."""

import numpy as np


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def planted(n_features=20, n_atoms=50, n_signals=60, n_nonzero=3, noise=0.0, seed=0):
    """Signals, the unit atoms they are made of, and their codes. `noise` is a share of rms."""
    rng = np.random.default_rng(seed)
    atoms = unit(rng.standard_normal((n_atoms, n_features)))
    codes = np.zeros((n_signals, n_atoms))
    for code in codes:
        code[rng.choice(n_atoms, n_nonzero, replace=False)] = rng.standard_normal(n_nonzero)
    signals = codes @ atoms
    return signals + noise * signals.std() * rng.standard_normal(signals.shape), atoms, codes


def omp(signals, atoms, coder, valid=None):
    valid = np.ones(signals.shape, bool) if valid is None else valid
    signals, atoms = signals.astype(np.float64), atoms.astype(np.float64)
    return np.array(
        [_pursue(x[m], atoms[:, m], coder) for x, m in zip(signals, valid, strict=True)]
    )


def spectra(count=12):
    """float32 mixtures of three decays, out of 60 that are all but parallel."""
    rng = np.random.default_rng(0)
    atoms = unit(np.exp(-np.linspace(0, 1, 80) / np.geomspace(0.01, 2, 60)[:, None]))
    signals = atoms[rng.integers(60, size=(count, 3))].sum(axis=1)
    signals += 1e-5 * rng.standard_normal(signals.shape)
    return signals.astype(np.float32), atoms.astype(np.float32)


def _pursue(signal, atoms, coder):
    code, support = np.zeros(len(atoms)), []
    while len(support) < (coder.n_nonzero or len(signal)):
        residual = signal - code @ atoms
        if np.linalg.norm(residual) <= (coder.max_error or 1e-10):
            break
        candidates = atoms
        if coder.order_recursive and support:
            candidates = atoms - atoms @ np.linalg.pinv(atoms[support]) @ atoms[support]
        scores = candidates @ residual / np.maximum(np.linalg.norm(candidates, axis=1), 1e-4)
        scores = scores if coder.nonnegative else abs(scores)
        if scores.max() < 1e-10:
            break
        support.append(scores.argmax())
        while True:
            target = np.zeros(len(atoms))
            target[support] = np.linalg.lstsq(atoms[support].T, signal)[0]
            negative = np.flatnonzero(target < 0)
            if not (coder.nonnegative and len(negative)):
                break
            ways = code[negative] / (code[negative] - target[negative])
            code += ways.min() * (target - code)
            support.remove(negative[ways.argmin()])
        code = target
    return code


def update_atoms(signals, atoms, codes, rule, lowest=None):
    """One sweep by the rule "exact", "approximate" or "fixed codes". Returns atoms and codes."""
    atoms, codes = (a.astype(np.result_type(a, np.float64)) for a in (atoms, codes))
    for j in np.flatnonzero(codes.any(axis=0)):
        users = codes[:, j] != 0
        old = codes[users, j]
        without = signals[users] - codes[users] @ atoms + np.outer(old, atoms[j])
        if rule == "exact":
            leading = np.linalg.svd(without, full_matrices=False)[2][0]
            atoms[j] = leading * np.sign((leading.conj() @ atoms[j]).real)
        else:
            atoms[j] = unit((old.conj() @ without).clip(lowest))
        if rule != "fixed codes":
            codes[users, j] = without @ atoms[j].conj()
    return atoms, codes
