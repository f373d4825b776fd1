"""Every path beside a peer, or beside the least time that its arithmetic could take."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, as_bytes, timed
from benchmarks.inputs.samples import noisy_arrays, photo, pieces
from benchmarks.speed.floors import arithmetic_seconds

METHODS = {"default": "auto", "fast": fa.Unrolled(fast=True), "ksvd": "ksvd"}
HEADING = "s", "floor s", "ratio"


def beside(seconds, floor):
    return f"{seconds:.3g}", f"{floor:.3g}", f"{seconds / floor:.1f}"


def best(path):
    """Quick paths are repeated, since they are the most disturbed."""
    first = timed(path, 1)[0]
    return first if first > 0.25 else min(first, timed(path)[0])


def denoising(noisy, method, **options):
    path = partial(fa.denoise, noisy, method=METHODS[method], threads=THREADS, **options)
    floor = arithmetic_seconds(path) + timed(noisy.copy)[0]
    return beside(best(path), floor)


def speed_kinds(data):
    """A floor is the path's multiply-adds at the rate of a large float32 product (a byte counts a
    quarter, and a short a half), plus one copy of the array. Halos, elementwise work and the fixed
    cost of each image count for nothing, so no program reaches it."""
    yield "512 x 512 unless named", "method", *HEADING
    for name, noisy, options in noisy_arrays(data):
        for method in METHODS:
            yield name, method, *denoising(noisy, method, **options)


def speed_sizes(data):
    yield "8 bits, noise estimated", "method", *HEADING
    for shape, methods in [
        ((64, 64), METHODS),
        ((200, 300, 3), METHODS),
        ((1500, 2000), METHODS),
        ((3000, 4000, 3), ["fast", "ksvd"]),
        ((6000, 8400), ["fast", "ksvd"]),
    ]:
        noisy = as_bytes(add_noise(photo(data, *shape), 20))
        for method in methods:
            yield " x ".join(map(str, shape)), method, *denoising(noisy, method)


def speed_coders(data):
    """SPAMS is the floor here: a pursuit's steps wait on each other, unlike a product's."""
    import spams

    rng = np.random.default_rng(0)
    noisy = add_noise(photo(data, 960, 960), 2) / 255
    patches = noisy.reshape(96, 10, 96, 10).swapaxes(1, 2).reshape(-1, 100)
    patches = patches - patches.mean(1, keepdims=True)
    atoms = fa.learn_dictionary(patches, 300, coder=fa.OMP(8), n_iter=1).atoms
    valid = rng.random((1000, 100)) > 0.3
    wide = rng.standard_normal((4000, 400), np.float32) / 20
    wide /= np.linalg.norm(wide, axis=1, keepdims=True)
    few = rng.standard_normal((4, 400), np.float32)

    def masked(x, D, **options):
        return spams.ompMask(x, D, np.asfortranarray(valid.T), **options)

    def fista(x, D, **options):
        start = np.zeros((D.shape[1], x.shape[1]), np.float32, order="F")
        return spams.fistaFlat(x, D, start, loss="square", regul="l1", tol=0, **options)

    omp, lasso, some = partial(spams.omp, eps=0.0, lambda1=0.0), spams.lasso, patches[:1000]
    fixed, steps = {"max_iter": 50, "tol": 0}, {"lambda1": 0.05, "max_it": 50}
    yield "100 x 300 patches unless named", "s", "SPAMS s", "ratio"
    for name, signals, dictionary, coder, peer, options in [
        ("OMP, 5 atoms", patches, atoms, fa.OMP(5), omp, {"L": 5}),
        ("OMP, 50 atoms", patches, atoms, fa.OMP(50), omp, {"L": 50}),
        ("OMP, low noise", patches, atoms, fa.OMP(50, 0.08), omp, {"L": 50, "eps": 0.08**2}),
        ("OMP, masked", some, atoms, fa.OMP(10), masked, {"L": 10, "eps": 0.0, "lambda1": 0.0}),
        ("OMP, 4 signals, 400 x 4000", few, wide, fa.OMP(20), omp, {"L": 20}),
        ("LARS", patches, atoms, fa.LARS(0.02), lasso, {"lambda1": 0.02}),
        ("Lasso", patches, atoms, fa.Lasso(0.02), lasso, {"lambda1": 0.02}),
        ("Lasso, 4 signals, 400 x 4000", few, wide, fa.Lasso(2.0), lasso, {"lambda1": 2.0}),
        ("FISTA, 50 steps", some, atoms, fa.FISTA(0.05, **fixed), fista, steps),
        ("ISTA, 50 steps", some, atoms, fa.ISTA(0.05, **fixed), fista, steps | {"ista": True}),
    ]:
        mask = valid if peer is masked else None
        ours = partial(fa.encode, signals, dictionary, coder, valid=mask, threads=THREADS)
        theirs = partial(peer, signals.T, D=dictionary.T, numThreads=THREADS, **options)
        yield name, *beside(timed(ours)[0], best(theirs))


# What any program that runs Numba kernels on a PNG must wait for.
_IMPORTS = "import click, imagecodecs, numba"


def python(*arguments, repeats=3):
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return timed(run, repeats)[0]


def _recode(source, target):
    imagecodecs.imwrite(target, imagecodecs.imread(source))


def command(source, method, repeats=3):
    """The whole command, beside its imports, its arithmetic, and decoding and encoding."""
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    target, copy, some = source.with_stem("out"), source.with_stem("copy"), files[::50]
    work = 0
    for file in some:
        run = partial(fa.denoise_file, file, copy.with_suffix(file.suffix), force=True)
        work += arithmetic_seconds(partial(run, method=METHODS[method]))
        work += best(partial(_recode, file, copy.with_suffix(file.suffix)))
    flags = {"default": [], "fast": ["--fast"], "ksvd": ["--method", "ksvd"]}[method]
    arguments = "denoise", source, "-o", target, "--force", "--threads", str(THREADS), *flags
    seconds = python("-m", "fewatoms", *arguments, repeats=repeats)
    return beside(seconds, python("-c", _IMPORTS) + work * len(files) / len(some))


def speed_commands(data):
    """A command's floor adds the imports of Click, imagecodecs and Numba, and imagecodecs' read and
    write."""
    yield "`fewatoms denoise`", "method", *HEADING
    yield "`--help`", "", *beside(python("-m", "fewatoms", "-h"), python("-c", "import click"))
    with tempfile.TemporaryDirectory() as name:
        folder, noisy = Path(name), as_bytes(add_noise(photo(data, 2048, 2048), 20))
        Image.fromarray(noisy[:512, :512]).save(folder / "a.png")
        Image.fromarray(as_bytes(photo(data, 1000, 1000, 3))).save(folder / "b.jpg", quality=30)
        (folder / "many").mkdir()
        for number, piece in enumerate(pieces(noisy, 64)[:1000]):
            Image.fromarray(piece).save(folder / f"many/{number}.png")
        for method in METHODS:
            yield "512 x 512 PNG", method, *command(folder / "a.png", method)
            yield "1 MP JPEG of quality 30", method, *command(folder / "b.jpg", method, 1)
            yield "1,000 PNGs of 64 x 64", method, *command(folder / "many", method, 1)


TABLES = [speed_kinds, speed_sizes, speed_coders, speed_commands]
