"""The ksvd method and volumes: quality, speed beside SPAMS, bm3d and bm4d, start-up and memory."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks import THREADS, ksvd_studies, volumes
from benchmarks.common import (
    add_noise,
    as_bytes,
    images,
    mean_score,
    read,
    score,
    timed,
)
from benchmarks.ksvd_studies import ksvd
from fewatoms.coding.learning.starts import dct_atoms

PSNR_TARGETS = {
    "elad2006": {10: 34.37, 25: 29.86, 50: 26.11},
    "set12": {15: 31.90, 25: 29.38, 50: 25.86},
    "bsd68": {15: 30.88, 25: 28.29, 50: 25.18},
}


def grey(data):
    yield "set", "sigma", "PSNR", "target: at most 0.1 dB under"
    for name, targets in PSNR_TARGETS.items():
        for sigma, target in targets.items():
            found = mean_score(images(data, name), sigma, partial(ksvd, sigma=sigma))
            yield name, sigma, f"{found:.2f}", f"{target:.2f}"


def colour(data):
    def one_by_one(noisy):
        return np.stack([ksvd(noisy[..., channel], 25) for channel in range(3)], axis=-1)

    ways = partial(ksvd, sigma=25), one_by_one
    joint, alone = (mean_score(images(data, "cbsd68"), 25, way) for way in ways)
    yield "cbsd68, sigma 25", "channels jointly", "each alone", "gain", "target"
    yield "PSNR", f"{joint:.2f}", f"{alone:.2f}", f"{joint - alone:.2f}", "1"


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
    yield "512 x 512, sigma 25", "ksvd s", "PSNR", "SPAMS s", "PSNR", "speed-up", "target"
    for name in "lena", "barbara", "boat":
        clean = read(data / f"elad2006/{name}.png")
        noisy = add_noise(clean, 25)
        ours, result = timed(partial(ksvd, noisy, 25), repeats=7)
        theirs, peer = timed(partial(on_spams, noisy, 25), repeats=7)
        figures = f"{ours:.3f}", f"{score(clean, result):.2f}", f"{theirs:.2f}"
        yield name, *figures, f"{score(clean, peer):.2f}", f"{theirs / ours:.1f}x", "12x"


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
    yield "`fewatoms denoise --method ksvd`, 512 x 512", "s", "found", "target"
    yield "first run", f"{first:.1f}", f"{said} that it compiles", "says so; about 20 s"
    found = f"{added} kernels compiled; {later / peer:.2f} of bm3d's {peer:.1f} s"
    yield "second run", f"{later:.2f}", found, "none; under 0.25"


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
    yield "MP", "s", "s per MP", "MB in the process besides input and output", "target"
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "tile.npy")
        np.save(path, add_noise(read(data / "elad2006/boat.png"), 25))
        for repeats in 2, 7, 14:
            command = [sys.executable, "-c", _MEASURE_MEMORY, path, str(repeats), str(THREADS)]
            size, seconds, memory = map(float, subprocess.check_output(command).split())
            figures = f"{size:.0f}", f"{seconds:.2f}", f"{seconds / size:.3f}", f"{memory:.0f}"
            yield *figures, "linear; flat, under 300"


TABLES = [
    grey,
    colour,
    speed_against_spams,
    speed_of_the_command,
    speed_and_memory_by_size,
    *volumes.TABLES,
    *ksvd_studies.TABLES,
]
