"""OMP and dictionary learning beside SPAMS, scikit-learn and dictlearn, in float32."""

import warnings
from functools import cache, partial

import numpy as np
import spams
from sklearn.linear_model import orthogonal_mp_gram

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import random_patches, timed, unit
from fewatoms.coding.learning.starts import dct_atoms

DCT = dct_atoms((8, 8), 256).astype(np.float32)
SHAPES = (20, 50, 3, 400_000), (256, 1024, 32, 10_000), (768, 4096, 32, 4000)


@cache
def patches(data):
    """200,000 8 x 8 patches less their means, in random order."""
    rows = random_patches(data, 34_000)[:200_000]
    return rows - rows.mean(axis=1, keepdims=True)


def random_problem(n_features, n_atoms, count):
    rng = np.random.default_rng(0)
    atoms = unit(rng.standard_normal((n_atoms, n_features), np.float32))
    return rng.standard_normal((count, n_features), np.float32), atoms


def ours(signals, atoms, n_nonzero, threads=THREADS, **variant):
    return fa.encode(signals, atoms, fa.OMP(n_nonzero, **variant), threads=threads)


def spams_omp(signals, atoms, n_nonzero):
    return spams.omp(signals.T, atoms.T, L=n_nonzero, eps=0.0, lambda1=0.0, numThreads=THREADS).T


def scikit(signals, atoms, n_nonzero, gram):
    with warnings.catch_warnings(action="ignore"):
        products = atoms @ signals.T
        return orthogonal_mp_gram(gram, products, n_nonzero_coefs=n_nonzero, copy_Gram=True).T


def rms(signals, atoms, codes):
    """Of the residual of as many signals as are given."""
    codes = codes.tocsr() if isinstance(codes, fa.Codes) else codes
    return np.sqrt(np.mean(np.square(signals - codes[: len(signals)] @ atoms, dtype=np.float64)))


def compare(name, signals, atoms, n_nonzero, few):
    """scikit-learn gets only `few` signals, and its Gram matrix for free."""
    seconds, codes = timed(partial(ours, signals, atoms, n_nonzero), 5)
    peer_seconds, peer_codes = timed(partial(spams_omp, signals, atoms, n_nonzero), 5)
    slow = partial(scikit, signals[:few], atoms, n_nonzero, atoms @ atoms.T)
    scikit_seconds, scikit_codes = timed(slow, 1)
    return (
        name,
        *(
            f"{rate:,.0f}"
            for rate in (len(signals) / seconds, len(signals) / peer_seconds, few / scikit_seconds)
        ),
        f"{peer_seconds / seconds:.1f}",
        f"{rms(signals[:few], atoms, codes) / rms(signals[:few], atoms, scikit_codes):.4f}",
        f"{rms(signals, atoms, codes) / rms(signals, atoms, peer_codes):.4f}",
    )


def speed_coding(data):
    """64 x 256 is 200,000 patches on the overcomplete DCT, and the other shapes are Gaussian. Our
    calls build their Gram matrix. SPAMS's rule is order-recursive, so its residuals differ a
    little."""
    yield (
        *("problem", "signals/s", "SPAMS", "scikit-learn", "times quicker than SPAMS"),
        *("residual over scikit-learn's", "over SPAMS's"),
    )
    for n_nonzero in (5, 10, 15):
        yield compare(f"64 x 256, {n_nonzero} atoms", patches(data), DCT, n_nonzero, 2000)
    for n_features, n_atoms, n_nonzero, count in SHAPES:
        name = f"{n_features} x {n_atoms}, {n_nonzero} atoms"
        problem = random_problem(n_features, n_atoms, count)
        yield compare(name, *problem, n_nonzero, max(count // 200, 20))


def speed_many_atoms(data, sizes=(4096, 8192, 16_384, 65_536), count=1000):
    """Gaussian atoms and signals, with all preparation included. Below 25,000 atoms SPAMS builds a
    Gram matrix."""
    yield (
        *("768 entries, 32 of", "ms a signal", "microseconds for 1,000 atoms", "SPAMS, ms"),
        *("over SPAMS", "residual over SPAMS's"),
    )
    for n_atoms in sizes:
        signals, atoms = random_problem(768, n_atoms, count)
        # With so many atoms SPAMS has no Gram matrix to share, and a few signals take it seconds.
        few = signals[: 8 if n_atoms > 25_000 else count]
        seconds, codes = timed(partial(ours, signals, atoms, 32), 2)
        peer_seconds, peer_codes = timed(partial(spams_omp, few, atoms, 32), 1)
        mine, theirs = 1e3 * seconds / count, 1e3 * peer_seconds / len(few)
        yield (
            *(f"{n_atoms:,} atoms", f"{mine:.2f}", f"{1e6 * mine / n_atoms:.0f}", f"{theirs:.2f}"),
            f"{theirs / mine:.1f}x",
            f"{rms(few, atoms, codes) / rms(few, atoms, peer_codes):.4f}",
        )


def speed_variants(data):
    yield "64 x 256, 10 atoms", "signals/s"
    signals = patches(data)
    valid = np.random.default_rng(0).random(signals.shape) < 0.7
    runs = {
        "plain": partial(ours, signals, DCT, 10),
        "plain, 1 thread": partial(ours, signals, DCT, 10, threads=1),
        "float64": partial(ours, signals.astype(np.float64), DCT, 10),
        "order-recursive, as in SPAMS": partial(ours, signals, DCT, 10, order_recursive=True),
        "non-negative": partial(ours, signals, DCT, 10, nonnegative=True),
        "30% missing": partial(fa.encode, signals, DCT, fa.OMP(10), valid=valid, threads=THREADS),
    }
    for name, run in runs.items():
        yield name, f"{len(signals) / timed(run, 5)[0]:,.0f}"


def speed_one_signal(data):
    yield "microseconds a call", "prepared dictionary", "SPAMS", "scikit-learn"
    for n_features, n_atoms, n_nonzero, _ in ((64, 256, 10, 0), *SHAPES):
        signal, atoms = random_problem(n_features, n_atoms, 1)
        runs = [
            partial(ours, signal, fa.Dictionary(atoms), n_nonzero),
            partial(spams_omp, signal, atoms, n_nonzero),
            partial(scikit, signal, atoms, n_nonzero, np.asfortranarray(atoms @ atoms.T)),
        ]
        times = [f"{1e6 * timed(run, 20)[0]:,.0f}" for run in runs]
        yield f"{n_features} x {n_atoms}, {n_nonzero} atoms", *times


def spams_learn(signals):
    options = {"mode": 3, "lambda1": 10, "iter": 800, "batchsize": 512, "numThreads": THREADS}
    return spams.trainDL(signals.T, D=DCT.T, K=256, verbose=False, **options).T


def dictlearn_learn(signals):
    from dictlearn import DictionaryLearning

    learner = DictionaryLearning(
        256, n_nonzero_coefs=10, max_iter=20, dict_init=DCT, random_state=0
    )
    return learner.fit(signals).components_


def race(signals, peer_atoms, **scoring):
    """The iterations and the time that reach the peer's error, and both errors."""

    def error(atoms):
        return rms(signals, atoms, ours(signals, atoms, 10, **scoring))

    goal = error(peer_atoms)
    learn = partial(fa.learn_dictionary, signals, 256, fa.OMP(10), threads=THREADS)
    n_iter = learn(100, callback=lambda learned: error(learned.atoms) <= goal).n_iter
    seconds, learned = timed(partial(learn, n_iter))
    return n_iter, seconds, error(learned.atoms), goal


def speed_learning(data):
    """256 atoms at 10 non-zeros, from the DCT. SPAMS runs 800 batches of 512, and dictlearn 20
    iterations. Ours is timed for the fewest iterations that reach the peer's error."""
    yield (
        *("40,000 patches", "scored by", "peer", "its seconds", "its rms error"),
        *("seconds", "iterations", "rms error", "times quicker"),
    )
    signals = patches(data)[:40_000]
    dictlearn_learn(signals[:300])  # its first call is slower
    for kind, rows, name, peer in [
        ("as they are", signals, "SPAMS", spams_learn),
        ("of length 1", unit(signals), "SPAMS", spams_learn),
        ("as they are", signals, "dictlearn", dictlearn_learn),
    ]:
        peer_seconds, atoms = timed(partial(peer, rows), 1)
        for scorer in ["OMP", "order-recursive OMP"] if name == "SPAMS" else ["OMP"]:
            n_iter, seconds, error, goal = race(rows, atoms, order_recursive=scorer != "OMP")
            yield (
                *(kind, scorer, name, f"{peer_seconds:.2f}", f"{goal:.4g}", f"{seconds:.3f}"),
                *(n_iter, f"{error:.4g}", f"{peer_seconds / seconds:.1f}"),
            )


def study_updates(data):
    yield "start", "update", "seconds", *(f"rms error after {n}" for n in (1, 5, 20, 50))
    for init in ("dct", "random", "kmeans"):
        for update in ("approximate", "exact"):
            arguments = patches(data)[:40_000], 256, fa.OMP(10), 50, init
            learn = partial(fa.learn_dictionary, *arguments, update=update, threads=THREADS)
            seconds, learned = timed(learn, 1)
            errors = (f"{learned.rms_errors[n - 1]:.3f}" for n in (1, 5, 20, 50))
            yield init, update, f"{seconds:.2f}", *errors


TABLES = [
    speed_coding,
    speed_many_atoms,
    speed_variants,
    speed_one_signal,
    speed_learning,
    study_updates,
]
