"""The ksvd method: quality, what its settings are worth, speed beside SPAMS, and memory."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, as_bytes, images, mean_score, read, score, timed
from fewatoms.base.choices import STARTS
from fewatoms.coding.learning.starts import dct_atoms

PAPER = fa.KSVD(n_iter=10, gain=1.15, update="exact", n_patches=65_000, weighted=False, blend=30)


def ksvd(noisy, sigma, method="ksvd"):
    return fa.denoise(noisy, float(sigma), method, threads=THREADS)


def grey(data):
    """Default settings, told sigma."""
    yield "set", "sigma", "PSNR"
    for name, lowest in ("elad2006", 10), ("set12", 15), ("bsd68", 15):
        for sigma in lowest, 25, 50:
            found = mean_score(images(data, name), sigma, partial(ksvd, sigma=sigma))
            yield name, sigma, f"{found:.2f}"


def colour(data):
    def one_by_one(noisy):
        return np.stack([ksvd(noisy[..., channel], 25) for channel in range(3)], axis=-1)

    ways = partial(ksvd, sigma=25), one_by_one
    joint, alone = (mean_score(images(data, "cbsd68"), 25, way) for way in ways)
    yield "cbsd68, sigma 25", "channels jointly", "each alone", "gain"
    yield "PSNR", f"{joint:.2f}", f"{alone:.2f}", f"{joint - alone:.2f}"


def on_spams(noisy, sigma):
    """The paper's method, with trainDL on 128,000 patches in place of K-SVD."""
    import spams

    windows = sliding_window_view(noisy, (8, 8))
    patches = windows.reshape(-1, 64)
    means = patches.mean(axis=1, keepdims=True)
    columns, bound = (patches - means).T, 64 * (1.15 * sigma) ** 2
    start = dct_atoms((8, 8), 256).astype(np.float32).T
    learning = {"mode": 4, "lambda1": bound, "batchsize": 512, "iter": 250, "verbose": False}
    atoms = spams.trainDL(columns, D=start, numThreads=THREADS, **learning)
    codes = spams.omp(columns, atoms, L=32, eps=bound, lambda1=0.0, numThreads=THREADS)
    rows, width = windows.shape[:2]
    estimates = np.ascontiguousarray((codes.T @ atoms.T + means).T).reshape(8, 8, rows, width)
    total, count = noisy * (30 / sigma), np.full_like(noisy, 30 / sigma)
    for i, j in np.ndindex(8, 8):
        total[i : i + rows, j : j + width] += estimates[i, j]
        count[i : i + rows, j : j + width] += 1
    return total / count


def speed_against_spams(data):
    """The whole call, learning included. SPAMS runs trainDL on 250 batches of 512 from the DCT, omp
    on every patch, and averaging in NumPy."""
    yield "512 x 512, sigma 25", "ksvd, s", "dB", "SPAMS, s", "dB", "times quicker"
    for name in "lena", "barbara", "boat":
        clean = read(data / f"elad2006/{name}.png")
        noisy = add_noise(clean, 25)
        ours, result = timed(partial(ksvd, noisy, 25), repeats=7)
        theirs, peer = timed(partial(on_spams, noisy, 25), repeats=7)
        figures = f"{ours:.3f}", f"{score(clean, result):.2f}", f"{theirs:.2f}"
        yield name, *figures, f"{score(clean, peer):.2f}", f"{theirs / ours:.1f}"


def speed_of_the_command(data):
    import bm3d

    noisy = add_noise(read(data / "elad2006/lena.png"), 25)
    with tempfile.TemporaryDirectory() as name:
        source, cache = Path(name, "noisy.png"), Path(name, "cache")
        Image.fromarray(as_bytes(noisy)).save(source)
        program = Path(sys.executable).with_name("fewatoms")
        run = partial(
            subprocess.run,
            [program, "denoise", source, "--method", "ksvd", "--force"],
            env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=True,
        )
        first, output = timed(run, repeats=1)
        compiled = set(cache.rglob("*"))
        later, _ = timed(run)
        added = len(set(cache.rglob("*")) - compiled)
    peer, _ = timed(partial(bm3d.bm3d, noisy, 25), repeats=1)
    said = "says" if "compil" in output.stdout.lower() else "does not say"
    yield "`fewatoms denoise --method ksvd`, 512 x 512", "s", "found"
    yield "first run", f"{first:.1f}", f"{said} that it compiles"
    found = f"{added} kernels compiled; {later / peer:.2f} of bm3d's {peer:.1f} s"
    yield "second run", f"{later:.2f}", found


_MEASURE_MEMORY = """
import re, sys, time
from pathlib import Path
import numpy as np
import fewatoms as fa

tile, repeats, threads = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
fa.denoise(tile[:128, :128], 25.0, "ksvd")
noisy = np.tile(tile, (repeats, repeats))
start = time.perf_counter()
clean = fa.denoise(noisy, 25.0, "ksvd", threads=threads)
seconds = time.perf_counter() - start
peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
print(noisy.size / 1e6, seconds, (peak - noisy.nbytes - clean.nbytes) / 1e6)
"""


def speed_and_memory_by_size(data):
    """Memory is the process's peak resident size, with the interpreter and its libraries."""
    yield "MP", "s", "s per MP", "MB in the process besides input and output"
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "tile.npy")
        np.save(path, add_noise(read(data / "elad2006/boat.png"), 25))
        for repeats in 2, 7, 14:
            command = [sys.executable, "-c", _MEASURE_MEMORY, path, str(repeats), str(THREADS)]
            size, seconds, memory = map(float, subprocess.check_output(command).split())
            yield f"{size:.0f}", f"{seconds:.2f}", f"{seconds / size:.3f}", f"{memory:.0f}"


def filters():
    from scipy.ndimage import median_filter, uniform_filter
    from skimage.restoration import denoise_nl_means

    def side(sigma):
        return 3 if sigma < 40 else 5

    return {
        "mean": lambda noisy, sigma: uniform_filter(noisy, side(sigma)),
        "median": lambda noisy, sigma: median_filter(noisy, side(sigma)),
        "non-local means": lambda noisy, sigma: denoise_nl_means(
            noisy, patch_size=7, patch_distance=10, h=0.55 * sigma, sigma=sigma
        ),
        "fixed DCT": partial(ksvd, method=fa.KSVD(n_iter=0)),
        "learned atoms": ksvd,
    }


def study_filters(data):
    """Mean and median filters are 3 x 3, or 5 x 5 at sigma 50."""
    cleans, sigmas = images(data, "elad2006"), (10, 25, 50)
    yield "PSNR on elad2006", *(f"sigma {sigma}" for sigma in sigmas)
    ways = filters() | {"learned atoms, the paper's settings": partial(ksvd, method=PAPER)}
    for name, way in ways.items():
        yield (
            name,
            *(f"{mean_score(cleans, sigma, partial(way, sigma=sigma)):.2f}" for sigma in sigmas),
        )


def study_settings(data):
    cleans = images(data, "elad2006")
    changes = [
        {},
        {"update": "exact"},
        {"n_iter": 10},
        *({"init": start} for start in STARTS[1:]),
        *({"n_atoms": count} for count in (128, 512)),
        *({"patch_size": side} for side in (6, 10)),
        *({"stride": stride} for stride in (2, 4)),
        {"gain": 1.15},
        {"n_nonzero": 5},
        *({"coder": coder} for coder in ("lars", "fista", "ista")),
    ]
    yield "elad2006, sigma 25", "PSNR", "CPU s an image"
    for change in changes:
        way = partial(ksvd, sigma=25, method=fa.KSVD(**change))
        way(add_noise(cleans[0][:64, :64], 25))
        start = time.process_time()
        psnr = mean_score(cleans, 25, way)
        name = ", ".join(f"{key}={value}" for key, value in change.items()) or "defaults"
        yield name, f"{psnr:.2f}", f"{(time.process_time() - start) / len(cleans):.2f}"


def error_curve(noisy, start, **settings):
    return fa.fit(noisy, 25.0, fa.KSVD(n_iter=50, init=start, **settings)).method.errors


def study_starts(data):
    noisy, shown = add_noise(read(data / "elad2006/barbara.png"), 25), (1, 2, 5, 10, 20, 50)
    yield "atoms a patch after iteration (barbara, sigma 25)", *shown
    for start in STARTS:
        errors = error_curve(noisy, start)
        yield start, *(f"{errors[iteration - 1]:.3f}" for iteration in shown)


TABLES = [
    grey,
    colour,
    speed_against_spams,
    speed_of_the_command,
    speed_and_memory_by_size,
    study_filters,
    study_settings,
    study_starts,
]
