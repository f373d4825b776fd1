"""Find which few of 120 known substances are in each measured spectrum, and how much of them."""

import numpy as np

import fewatoms as fa

N_SUBSTANCES, N_SPECTRA, SIGMA = 120, 200, 0.01

rng = np.random.default_rng(0)
wavelengths = np.linspace(0, 1, 400)
peaks = np.exp(-0.5 * ((wavelengths - rng.random((N_SUBSTANCES, 6, 1))) / 0.004) ** 2)
library = peaks.sum(axis=1)
library /= np.linalg.norm(library, axis=1, keepdims=True)

# Three substances each, on a sloping baseline, and a tenth of the channels lost.
amounts = np.zeros((N_SPECTRA, N_SUBSTANCES))
amounts[:, :3] = rng.uniform(0.5, 2, (N_SPECTRA, 3))
amounts = rng.permuted(amounts, axis=1)
baselines = np.array([wavelengths, 1 - wavelengths]) / np.linalg.norm(wavelengths)
spectra = amounts @ library + rng.uniform(0, 3, (N_SPECTRA, 2)) @ baselines
spectra += SIGMA * rng.standard_normal(spectra.shape)
spectra[rng.random(spectra.shape) < 0.1] = np.nan

# Amounts are never negative, and the baseline is free: its atoms have weight 0.
coder = fa.FISTA(3 * SIGMA, nonnegative=True, weights=[1] * N_SUBSTANCES + [0, 0])
codes = fa.encode(spectra, np.vstack([library, baselines]), coder, valid=~np.isnan(spectra))
found = codes.toarray()[:, :N_SUBSTANCES]

right = np.all((found > 0.1) == (amounts > 0), axis=1)
print(f"the right substances in {right.mean():.0%} of the spectra")
print(f"amounts off by {abs(found - amounts)[amounts > 0].mean():.3f} on average")
