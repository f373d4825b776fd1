"""Recover the atoms behind noisy signals, and then use them to denoise new signals."""

import numpy as np

import fewatoms as fa

SIGMA = 0.04

rng = np.random.default_rng(0)
hidden = rng.standard_normal((50, 20))
hidden /= np.linalg.norm(hidden, axis=1, keepdims=True)
parts = hidden[rng.integers(50, size=(3000, 3))] * rng.standard_normal((3000, 3, 1))
clean = parts.sum(axis=1)
noisy = clean + SIGMA * rng.standard_normal(clean.shape)

learned = fa.learn_dictionary(noisy[:2000], n_atoms=50, coder=fa.OMP(n_nonzero=3), n_iter=40)
recovered = abs(hidden @ learned.atoms.T).max(axis=1) > 0.99
print(f"recovered {recovered.mean():.0%} of the atoms")

codes = fa.encode(noisy[2000:], learned.atoms, fa.OMP(max_error=1.1 * SIGMA * np.sqrt(20)))
left = np.std(codes.reconstruct(learned.atoms) - clean[2000:])
print(f"noise {SIGMA} -> {left:.3f}, with {codes.counts.mean():.1f} atoms for each new signal")
