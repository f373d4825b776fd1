"""Slow, plain float64 answers that the lasso coders are tested against. One signal at a time."""

import numpy as np
from scipy.optimize import nnls


def objective(signal, atoms, code, penalties, l2=0.0):
    signal, atoms, code = (np.asarray(a, np.float64) for a in (signal, atoms, code))
    residual = signal - code @ atoms
    return 0.5 * residual @ residual + np.sum(penalties * abs(code)) + 0.5 * l2 * code @ code


def solve(signal, atoms, penalties, l2=0.0, nonnegative=False):
    """The minimiser, by a method that no coder uses.

    The fit zD is the shortest vector that leaves every correlation within its penalty. That is a
    least-distance problem, which one non-negative least squares solves; z holds its multipliers.
    """
    n_atoms = len(atoms)
    atoms = np.hstack([atoms, np.sqrt(l2) * np.eye(n_atoms)])
    signal = np.concatenate([signal, np.zeros(n_atoms)])
    sides = np.eye(n_atoms) if nonnegative else np.vstack([np.eye(n_atoms), -np.eye(n_atoms)])
    excess = sides @ atoms @ signal - abs(sides) @ np.broadcast_to(penalties, n_atoms)
    system = np.vstack([(sides @ atoms).T, excess])
    multipliers = nnls(system, np.eye(len(system))[-1], maxiter=100 * n_atoms)[0]
    return multipliers @ sides / (1 - excess @ multipliers)


def iterate(signal, atoms, lam, lipschitz, steps, accelerate=False, restart=False):
    """The code after so many steps of textbook ISTA or FISTA from zero."""
    z = y = np.zeros(len(atoms))
    t = 1.0
    for _ in range(steps):
        v = y + (signal - y @ atoms) @ atoms.T / lipschitz
        z, previous = np.sign(v) * np.maximum(abs(v) - lam / lipschitz, 0), z
        if not accelerate or (restart and (y - z) @ (z - previous) > 0):
            t = 1.0
        t, t_previous = (1 + np.sqrt(1 + 4 * t * t)) / 2, t
        y = z + (t_previous - 1) / t * (z - previous)
    return z


def violation(signal, atoms, code, penalties, l2=0.0, nonnegative=False):
    """How far the optimality conditions are from holding: 0 at a minimiser."""
    signal, atoms, code = (np.asarray(a, np.float64) for a in (signal, atoms, code))
    pull = (signal - code @ atoms) @ atoms.T - l2 * code
    unused = (pull if nonnegative else abs(pull)) - penalties
    used = abs(pull - penalties * np.sign(code))
    return max(np.where(code == 0, unused, used).max(), -code.min() if nonnegative else 0, 0)


def problem(n_features=20, n_atoms=50, count=8, seed=0):
    """Signals of three atoms and some noise, and random atoms of length 1."""
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((n_atoms, n_features))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    parts = atoms[rng.integers(n_atoms, size=(count, 3))] * rng.standard_normal((count, 3, 1))
    return parts.sum(axis=1) + 0.05 * rng.standard_normal((count, n_features)), atoms
