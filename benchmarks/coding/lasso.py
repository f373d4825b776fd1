"""The lasso coders beside SPAMS and scikit-learn, in float32, at equal objective."""

import warnings
from functools import cache, partial

import numpy as np
import spams
from sklearn.decomposition import sparse_encode

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import random_patches, timed, unit
from fewatoms.coding.learning.starts import dct_atoms

LAM = 0.15
HEADING = "coder", "signals/s", "peer", "its signals/s", "times quicker", "objective over peer's"


@cache
def patches_and_dictionaries(data):
    """100,000 unit-norm 8 x 8 patches less their means; the DCT, and atoms that SPAMS learns."""
    patches = random_patches(data, 17_000)
    patches = patches[patches.std(axis=1) > 0][:100_000]
    patches = unit(patches - patches.mean(axis=1, keepdims=True))
    learned = spams.trainDL(patches.T, K=256, lambda1=LAM, iter=100, numThreads=1, verbose=False)
    dct = dct_atoms((8, 8), 256).astype(np.float32)
    return patches, {"learned": np.ascontiguousarray(learned.T), "DCT": dct}


def planted(n_features, n_atoms, n_nonzero, count):
    """Random atoms, sparse unit signals at 20 dB, and the lam that gives so many non-zeros."""
    rng = np.random.default_rng(0)
    atoms = unit(rng.standard_normal((n_atoms, n_features), np.float32))
    codes = np.zeros((count, n_atoms), np.float32)
    support = rng.random(codes.shape, np.float32).argpartition(n_nonzero)[:, :n_nonzero]
    np.put_along_axis(codes, support, rng.standard_normal(support.shape), axis=1)
    signals = unit(codes @ atoms)
    signals += 0.1 * unit(rng.standard_normal(signals.shape, np.float32))
    prepared, low, high = fa.Dictionary(atoms), 0.0, 0.5
    for _ in range(10):
        lam = (low + high) / 2
        dense = fa.encode(signals[:64], prepared, fa.Lasso(lam)).counts.mean() > n_nonzero
        low, high = (lam, high) if dense else (low, lam)
    return signals, atoms, lam


def objective(signals, atoms, codes, lam):
    codes = (codes.tocsr() if isinstance(codes, fa.Codes) else codes).astype(np.float64)
    return 0.5 * np.sum((signals - codes @ atoms) ** 2) + lam * abs(codes).sum()


def spams_lasso(signals, atoms, lam):
    return spams.lasso(signals.T, D=atoms.T, lambda1=lam, numThreads=THREADS).T


def spams_fista(signals, atoms, lam, gram):
    start = np.zeros((len(atoms), len(signals)), np.float32, order="F")
    options = {"loss": "square", "regul": "l1", "lambda1": lam, "max_it": 200, "tol": 0}
    return spams.fistaFlat(
        signals.T, atoms.T, start, compute_gram=gram, numThreads=THREADS, **options
    ).T


def scikit(signals, atoms, lam, algorithm, gram=None):
    with warnings.catch_warnings(action="ignore"):
        return sparse_encode(signals, atoms, gram=gram, algorithm=algorithm, alpha=lam)


def ours(coder):
    return lambda signals, atoms, lam: fa.encode(signals, atoms, coder(lam), threads=THREADS)


def measure(solver, signals, atoms, lam, repeats=3):
    """Signals per second, with the dictionary's preparation included, and the objective."""
    solver(signals[:2], atoms[:8], lam)
    seconds, codes = timed(lambda: solver(signals, atoms, lam), repeats)
    return len(signals) / seconds, objective(signals, atoms, codes, lam)


def row(name, mine, peer, theirs):
    speeds = f"{mine[0]:,.0f}", peer, f"{theirs[0]:,.0f}", f"{mine[0] / theirs[0]:.1f}"
    return name, *speeds, f"{mine[1] / theirs[1] - 1:+.0e}"


def speed_patches(data):
    """Patches of length 1 at lam 0.15. A negative last column is a better objective, and under 1e-8
    is rounding. FISTA has the loosest tolerance that reaches the objective of SPAMS's 200 steps."""
    yield "atoms", *HEADING
    patches, dictionaries = patches_and_dictionaries(data)
    for name, atoms in dictionaries.items():
        theirs = measure(spams_lasso, patches, atoms, LAM, repeats=2)
        for coder in fa.Lasso, fa.LARS:
            mine = measure(ours(coder), patches, atoms, LAM)
            yield name, *row(coder.__name__, mine, "SPAMS lasso", theirs)
        job = patches[:3000], atoms, LAM
        theirs = max(measure(partial(spams_fista, gram=gram), *job, 1) for gram in (True, False))
        for tol in 1e-3, 3e-4, 1e-4, 3e-5, 1e-5:  # the loosest that reaches the peer's objective
            mine = measure(ours(partial(fa.FISTA, tol=tol)), *job)
            if mine[1] <= theirs[1]:
                break
        yield name, *row(f"FISTA, tol {tol:g}", mine, "SPAMS fistaFlat, 200 steps", theirs)


def speed_shapes(data):
    """Random atoms and sparse signals at 20 dB, with the lam that gives so many non-zeros."""
    yield "shape, non-zeros", *HEADING
    for *shape, count in (20, 50, 3, 200_000), (256, 1024, 32, 8000), (768, 4096, 32, 4000):
        signals, atoms, lam = planted(*shape, count)
        mine = measure(ours(fa.Lasso), signals, atoms, lam)
        peers = {"SPAMS lasso": measure(spams_lasso, signals, atoms, lam, repeats=1)}
        # scikit-learn is slow, so it gets a few signals, with its Gram matrix for free.
        few, gram = signals[: count // 40], atoms @ atoms.T
        exact = objective(few, atoms, ours(fa.Lasso)(few, atoms, lam), lam)
        for algorithm in "lasso_cd", "lasso_lars":
            seconds, codes = timed(partial(scikit, few, atoms, lam, algorithm, gram), 1)
            relative = objective(few, atoms, codes, lam) / exact
            peers[f"scikit-learn {algorithm}"] = len(few) / seconds, relative * mine[1]
        for peer, theirs in peers.items():
            yield "{} x {}, {}".format(*shape), *row("Lasso", mine, peer, theirs)


def speed_one_signal(data):
    yield "one signal per call, prepared 64 x 256 atoms", "microseconds", "objective over Lasso's"
    patches, dictionaries = patches_and_dictionaries(data)
    signals, atoms = patches[:300], dictionaries["learned"]
    prepared, gram = fa.Dictionary(atoms), np.asfortranarray(atoms @ atoms.T)
    options = {"lambda1": LAM, "numThreads": 1}
    solvers = {
        coder.__name__: partial(fa.encode, atoms=prepared, coder=coder(LAM))
        for coder in (fa.Lasso, fa.LARS, fa.FISTA)
    } | {
        "SPAMS lasso": lambda x: spams.lasso(x.T, D=atoms.T, **options),
        "SPAMS lasso, given Q": lambda x: spams.lasso(x.T, Q=gram, q=atoms @ x.T, **options),
        "SPAMS fistaFlat, 200 steps": lambda x: spams_fista(x, atoms, LAM, gram=False),
        "scikit-learn lasso_cd": lambda x: scikit(x, atoms, LAM, "lasso_cd", gram.T),
        "scikit-learn lasso_lars": lambda x: scikit(x, atoms, LAM, "lasso_lars", gram.T),
    }
    exact = objective(signals, atoms, fa.encode(signals, prepared, fa.Lasso(LAM)), LAM)
    for name, solver in solvers.items():
        seconds, results = timed(lambda solver=solver: [solver(x) for x in signals[:, None]])
        codes = np.array(
            [np.ravel(z if isinstance(z, np.ndarray) else z.toarray()) for z in results]
        )
        excess = objective(signals, atoms, codes, LAM) / exact - 1
        yield name, f"{1e6 * seconds / len(signals):.0f}", f"{excess:+.0e}"


def speed_by_atoms(data):
    yield "FISTA, 10 non-zeros", "microseconds a signal", "over the smallest"
    for n_features, sizes, count in (64, (256, 2560, 25_600), 512), (768, (4096, 40_960), 128):
        times = []
        for n_atoms in sizes:
            signals, atoms, lam = planted(n_features, n_atoms, 10, count)
            times.append(1e6 / measure(ours(fa.FISTA), signals, atoms, lam, repeats=2)[0])
            yield f"{n_features} x {n_atoms}", f"{times[-1]:,.0f}", f"{times[-1] / times[0]:.1f}x"


TABLES = [speed_patches, speed_shapes, speed_by_atoms, speed_one_signal]
