"""Plot how fast ISTA and FISTA approach the least objective: python ista_plot.py [PICTURE]."""

import sys

import numpy as np
from matplotlib.figure import Figure

import fewatoms as fa

LAM, STEPS = 0.03, 600

rng = np.random.default_rng(0)
atoms = rng.standard_normal((256, 64))
atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
signal = rng.standard_normal(10) @ atoms[:10] + 0.02 * rng.standard_normal(64)

exact = fa.encode(signal, atoms, fa.Lasso(LAM))
least = 0.5 * np.sum((signal - exact.reconstruct(atoms)) ** 2) + LAM * abs(exact.values).sum()

settings = {"max_iter": STEPS, "tol": 0, "record": True}
coders = {
    "ISTA": fa.ISTA(LAM, **settings),
    "FISTA, restart=False": fa.FISTA(LAM, restart=False, **settings),
    "FISTA": fa.FISTA(LAM, **settings),
}
figure = Figure(figsize=(6, 3.4), layout="constrained")
axes = figure.subplots()
for name, coder in coders.items():
    excess = fa.encode(signal, atoms, coder).history[0] - least
    axes.semilogy(excess, label=name)
    print(f"{name}: {excess[100]:.1e} above the least objective after 100 steps")
axes.set(xlabel="step", ylabel="objective above its least value", xlim=(0, STEPS), ylim=(1e-12, 20))
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="center right")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "ista.png", dpi=110)
