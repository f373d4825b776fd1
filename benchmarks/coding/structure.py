"""Sets, groups, NMF, convolutions and complex values beside SPAMS and SPORCO, in float32."""

from functools import partial

import numpy as np
import spams
from numpy.lib.stride_tricks import sliding_window_view

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.coding.lasso import planted
from benchmarks.coding.omp import DCT, patches, random_problem
from benchmarks.common import images, read, timed, unit

HEADING = "seconds", "the peer's", "ratio", "objective over the peer's"
encode = partial(fa.encode, threads=THREADS)


def cells(mine, theirs):
    """From each side's (seconds, objective)."""
    times = f"{mine[0]:.3g}", f"{theirs[0]:.3g}", f"{theirs[0] / mine[0]:.1f}x"
    return *times, f"{mine[1] / theirs[1] - 1:+.0e}"


def squared_error(signals, fits):
    return np.square(signals - fits, dtype=np.float64).sum()


def first_as_good(runs, objective, goal):
    """The first of these named runs to reach the goal, or the last: name, (seconds, objective)."""
    for name, run in runs.items():  # noqa: B007
        if (reached := objective(run())) <= goal:
            break
    return name, (timed(run, 2)[0], reached)


def speed_simultaneous(data):
    """By the order-recursive rule, as in SPAMS. In about one small set of a hundred, SPAMS's fit is
    far worse than ours, which shows in the last column."""
    yield "problem", *HEADING
    for name, (signals, atoms), size, n_nonzero in [
        ("64 x 256", (patches(data)[:30_000], DCT), 3, 10),
        ("64 x 256", (patches(data)[:30_000], DCT), 10, 10),
        ("64 x 256", (patches(data)[:30_000], DCT), 100, 10),
        ("256 x 1024", random_problem(256, 1024, 4000), 10, 20),
    ]:
        starts = np.arange(0, len(signals), size, dtype=np.int32)
        options = {"L": n_nonzero, "eps": 0.0, "numThreads": THREADS}
        seconds, codes = timed(partial(spams.somp, signals.T, atoms.T, starts, **options), 2)
        theirs = seconds, squared_error(signals, codes.T @ atoms)
        coder, labels = fa.OMP(n_nonzero, order_recursive=True), np.arange(len(signals)) // size
        seconds, codes = timed(partial(encode, signals, atoms, coder, together=labels))
        mine = seconds, squared_error(signals, codes.reconstruct(atoms))
        yield f"{name}, {n_nonzero} atoms, sets of {size}", *cells(mine, theirs)


def speed_groups(data):
    """SPAMS runs 200 steps, with or without its Gram matrix, whichever is quicker. FISTA has the
    loosest tol that reaches its objective."""
    yield "problem", "tol", *HEADING
    for name, (signals, atoms), size, lam in [
        ("64 x 256", (unit(patches(data)[:2000]), DCT), 2, 0.2),
        ("64 x 256", (unit(patches(data)[:2000]), DCT), 8, 0.3),
        ("256 x 1024", planted(256, 1024, 16, 300)[:2], 8, 0.25),
    ]:

        def objective(codes, signals=signals, atoms=atoms, size=size, lam=lam):
            codes = (codes.toarray() if isinstance(codes, fa.Codes) else codes.T).astype(float)
            lengths = np.linalg.norm(codes.reshape(len(codes), -1, size), axis=2)
            return 0.5 * squared_error(signals, codes @ atoms) + lam * lengths.sum()

        start = np.zeros((len(atoms), len(signals)), np.float32, order="F")
        options = {"loss": "square", "regul": "group-lasso-l2", "size_group": size, "lambda1": lam}
        options |= {"max_it": 200, "tol": 0, "numThreads": THREADS}
        peer = partial(spams.fistaFlat, signals.T, atoms.T, start, **options)
        runs = [timed(partial(peer, compute_gram=gram), 1) for gram in (True, False)]
        theirs = min((seconds, objective(codes)) for seconds, codes in runs)
        coder = partial(fa.FISTA, lam, groups=np.arange(len(atoms)) // size)
        tols = 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6
        runs = {tol: partial(encode, signals, atoms, coder(tol=tol)) for tol in tols}
        tol, mine = first_as_good(runs, objective, theirs[1])
        yield f"{name}, groups of {size}", f"{tol:g}", *cells(mine, theirs)


def speed_nmf(data):
    """20,000 signals of length 1. SPAMS runs 400 batches of 512, in float64."""
    yield "problem", "iterations", *HEADING
    rng, coder = np.random.default_rng(0), fa.Lasso(0, nonnegative=True)
    views = [sliding_window_view(image, (16, 16))[::6, ::6] for image in images(data, "elad2006")]
    pictures = rng.permutation(np.concatenate([view.reshape(-1, 256) for view in views]))[:20_000]
    parts = rng.random((20, 100)) * (rng.random((20, 100)) < 0.3)
    mixtures = rng.exponential(size=(20_000, 20)) ** 2 @ parts + rng.random((20_000, 100))
    for name, signals, n_atoms in ("16 x 16 patches", pictures, 49), ("mixtures", mixtures, 20):
        signals = unit(signals).astype(np.float32)

        def objective(atoms, signals=signals):
            few = signals[::4]
            return squared_error(few, encode(few, atoms, coder).reconstruct(atoms))

        doubles = signals.T.astype(float)  # in float32, it returns NaN or a far worse fit
        options = {"K": n_atoms, "iter": 400, "batchsize": 512, "numThreads": THREADS}
        seconds, atoms = timed(partial(spams.nmf, doubles, **options), 1)
        theirs = seconds, objective(atoms.T)
        learn = partial(
            fa.learn_dictionary, signals, n_atoms, coder, nonnegative_atoms=True, threads=THREADS
        )
        n_iter = learn(
            60, callback=lambda so_far, goal=theirs[1], f=objective: f(so_far) <= goal
        ).n_iter
        seconds, learned = timed(partial(learn, n_iter), 2)
        yield (
            f"{name}, {n_atoms} atoms",
            n_iter,
            *cells((seconds, objective(learned)), theirs),
        )


def speed_convolution(data, side=512, lams=(0.05, 0.01)):
    """The detail of barbara on SPORCO's 64 filters of 8 x 8, against its ADMM solver; its gradient
    solver is not timed. The shortlist's pace was chosen on crops of this image and one of set12."""
    from sporco import fft, signal, util
    from sporco.admm.cbpdn import ConvBPDN

    yield "lam", "ADMM steps", "tol", *HEADING
    fft.pyfftw_threads = THREADS
    picture = read(data / "elad2006/barbara.png")[:side, :side] / 255
    detail = signal.tikhonov_filter(picture, 10, 16)[1].astype(np.float32)
    filters = util.convdicts()["G:8x8x64"].astype(np.float32)
    atoms = fa.Convolution(filters.transpose(2, 0, 1), detail.shape)
    for lam in lams:

        def objective(codes, lam=lam):
            fit = codes.reconstruct(atoms).reshape(detail.shape)
            return 0.5 * squared_error(detail, fit) + lam * abs(codes.values).sum(dtype=float)

        options = ConvBPDN.Options({"MaxMainIter": 25, "RelStopTol": 0, "FastSolve": True})
        peer, seconds = ConvBPDN(filters, detail, lam, options, dimK=0), 0
        for steps in 25, 50:
            more, maps = timed(peer.solve, 1)
            seconds += more
            codes = fa.Codes.from_dense(maps.squeeze().transpose(2, 0, 1).reshape(1, -1))
            theirs = seconds, objective(codes)
            tols = 0.3, 0.1, 0.03, 0.01, 0.003
            runs = {tol: partial(encode, detail, atoms, fa.FISTA(lam, tol=tol)) for tol in tols}
            tol, mine = first_as_good(runs, objective, theirs[1])
            yield lam, steps, f"{tol:g}", *cells(mine, theirs)


def speed_complex(data):
    """Sparse signals at 20 dB."""
    yield "problem", "real, microseconds a signal", "complex", "ratio"
    rng = np.random.default_rng(0)

    def sparse_problem(n_features, n_atoms, n_nonzero, count, parts):
        def draw(*shape):
            values = rng.standard_normal((*shape, parts), np.float32)
            return (values.view(np.complex64) if parts == 2 else values)[..., 0]

        atoms = unit(draw(n_atoms, n_features))
        chosen = atoms[rng.integers(n_atoms, size=(count, n_nonzero))]
        signals = unit((chosen * draw(count, n_nonzero, 1)).sum(axis=1))
        return signals + np.float32(0.1) * unit(draw(count, n_features)), atoms

    for *shape, count, coder in [
        (64, 256, 10, 20_000, fa.OMP(10)),
        (256, 1024, 32, 2000, fa.OMP(32)),
        (64, 256, 10, 2000, fa.FISTA(0.05)),
        (256, 1024, 32, 500, fa.FISTA(0.03)),
    ]:
        problems = (sparse_problem(*shape, count, parts) for parts in (1, 2))
        real, both = (1e6 * timed(partial(encode, *each, coder))[0] / count for each in problems)
        name = "{}, {} x {}, {} atoms".format(type(coder).__name__, *shape)
        yield name, f"{real:.3g}", f"{both:.3g}", f"{both / real:.1f}x"


TABLES = [speed_simultaneous, speed_groups, speed_nmf, speed_convolution, speed_complex]
