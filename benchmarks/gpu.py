"""The GPU's tests, then its speed with results checked, as one table: python -m benchmarks.gpu OUT

It needs no data and no network. With the extra `bench-gpu`, OMP is timed beside a peer.
"""

import argparse
import subprocess
import sys
import time
import traceback
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

import fewatoms as fa
from benchmarks.common import add_noise, score, timed
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import chosen
from fewatoms.base.parallel import thread_count
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from fewatoms.training import Training, train
from fewatoms.weights import shipped

SIGMA = 25.0
MOST_DECIBELS, MOST_DECIBELS_TRAINED = 0.02, 0.2
"""How far two results may be apart. Training lets rounding errors grow."""
RIGHT, WRONG, FAILED = "right", "WRONG RESULT", "FAILED"
HEADING = "what", "on the card", "beside", "check", "verdict"


class Row(NamedTuple):
    measured: str
    beside: str
    check: str
    verdict: str


def verdict(is_right):
    return RIGHT if is_right else WRONG


def warm(function, repeats):
    """The best time of several calls after the first, each to its end; and the result."""

    def finished():
        result = function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return result

    finished()
    return timed(finished, repeats)


def photo(height, width):
    """The demo's, mirrored out to this size."""
    with files("fewatoms.cli").joinpath("astronaut.webp").open("rb") as file:
        pixels = np.asarray(Image.open(file), np.float32)[:height, :width]
    extra = (0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)
    return np.pad(pixels, extra, "symmetric")


def omp(device, shape, n_nonzero, count, repeats=3):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal(shape, np.float32)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    signals, coder = rng.standard_normal((count, shape[1]), np.float32), fa.OMP(n_nonzero)
    there = device.put(signals), device.put(atoms)
    seconds, codes = warm(partial(fa.encode, *there, coder, device=device), repeats)
    on_cpu, expected = warm(partial(fa.encode, signals, atoms, coder), 1)
    ours, cpu = (
        np.sqrt(np.mean((signals - each.tocsr() @ atoms) ** 2, dtype=np.float64))
        for each in (codes, expected)
    )
    beside = f"{on_cpu / seconds:.1f}x the CPU"
    if find_spec("orthogonal_matching_pursuit_gpu"):
        from orthogonal_matching_pursuit_gpu import run_omp

        options = {"normalize": False, "fit_intercept": False}
        peer = partial(run_omp, there[1].T, there[0], n_nonzero, **options)
        beside += f", {warm(peer, repeats)[0] / seconds:.1f}x orthogonal-matching-pursuit-gpu"
    check = f"rms residual {ours:.5f} against {cpu:.5f}"
    return Row(
        f"{count / seconds / 1e6:.2f} M/s", beside, check, verdict(abs(ours / cpu - 1) < 1e-3)
    )


def denoising(device, denoiser, clean, from_host=False, repeats=3):
    noisy = add_noise(clean, SIGMA)
    given = noisy if from_host else device.put(noisy)
    seconds, result = warm(partial(denoiser, given, device=device), repeats)
    denoiser(noisy[:256, :256])  # loads the CPU's kernels
    on_cpu, expected = timed(partial(denoiser, noisy), 1)
    ours, cpu = score(clean, to_numpy(result)), score(clean, expected)
    return Row(
        f"{1000 * seconds:.1f} ms, {clean.shape[0] * clean.shape[1] / seconds / 1e6:.0f} MP/s",
        f"{on_cpu / seconds:.1f}x the CPU",
        f"{ours:.3f} dB against {cpu:.3f}",
        verdict(abs(ours - cpu) <= MOST_DECIBELS),
    )


def fitted_ksvd(device, clean):
    fitted = fa.fit(add_noise(clean[:512, :512], SIGMA), SIGMA, "ksvd")
    return denoising(device, fitted, clean)


def first_pass(device, clean, repeats=3):
    find = partial(plan, as_image(add_noise(clean, SIGMA)), fa.Denoiser())
    (seconds, ours), (on_cpu, cpu) = (
        warm(partial(find, device=d), repeats) for d in (device, None)
    )
    ours, cpu = (findings.groups[0].noise.sigma for findings, _ in (ours, cpu))
    return Row(
        f"{1000 * seconds:.1f} ms",
        f"{on_cpu / seconds:.1f}x the CPU",
        f"sigma {ours:.3f} against {cpu:.3f}",
        verdict(abs(ours / cpu - 1) < 1e-3),
    )


def training(device, shape, steps, batch, crop):
    """From nothing, as a recipe's first stage. The time includes making the examples."""

    def trained(compiled):
        settings = Training(
            steps=steps, batch=batch, crop=crop, noise="exact", augment=True, compile=compiled
        )
        times = []

        def clock(progress):
            if progress.steps in (1, steps):
                device.put(np.zeros(1)).item()  # waits for the card
                times.append(time.perf_counter())

        result = train([photo(512, 512)], settings, start=shape, callback=clock, device=device.name)
        return (times[1] - times[0]) / (steps - 1), result

    (seconds, ours), (plainly, plain) = trained(True), trained(False)
    is_close = abs(ours.after - plain.after) <= MOST_DECIBELS_TRAINED
    return Row(
        f"{1000 * seconds:.1f} ms a step",
        f"{plainly / seconds:.1f}x --no-compile",
        f"{ours.after:.2f} dB removed against {plain.after:.2f}, from {ours.before:.2f}",
        verdict(is_close and ours.after > ours.before),
    )


def tests(_):
    folder, workers = Path(__file__).parents[1] / "tests" / "gpu", min(thread_count(None), 8)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", f"-n{workers}", folder])
    return Row("", "", f"status {done.returncode}", FAILED if done.returncode else RIGHT)


CHECKS = {
    "`pytest tests/gpu`": tests,
    "OMP, 64 x 256, 10 atoms, 1,000,000 signals": lambda d: omp(d, (256, 64), 10, 1_000_000),
    "OMP, 256 x 1,024, 32 atoms, 100,000 signals": lambda d: omp(d, (1024, 256), 32, 100_000),
    "`ksvd`, 512 x 512, learning included": lambda d: denoising(
        d, fa.Denoiser(noise=SIGMA, method="ksvd"), photo(512, 512).mean(2)
    ),
    "`ksvd`, 4,096 x 4,096, fitted": lambda d: fitted_ksvd(d, photo(4096, 4096).mean(2)),
    "12 MP of colour, told sigma, host to host": lambda d: denoising(
        d, fa.Denoiser(noise=SIGMA), photo(3000, 4000), from_host=True
    ),
    "the same with no options": lambda d: denoising(
        d, fa.Denoiser(), photo(3000, 4000), from_host=True
    ),
    "its first pass alone": lambda d: first_pass(d, photo(3000, 4000)),
    "training the grey model, 32 crops of 124": lambda d: training(
        d, shipped(1).shape, 129, 32, 124
    ),
}


def write_table(device, checks, file):
    """Whether all was right. A check that fails leaves the others to run."""

    def write(*cells):
        print("|", " | ".join(cells), "|", file=file, flush=True)

    write(*HEADING)
    write(*["---"] * len(HEADING))
    verdicts = set()
    for name, check in checks.items():
        try:
            row = check(device)
        except Exception as error:
            traceback.print_exc()
            row = Row("", "", type(error).__name__, FAILED)
        write(name, *row)
        verdicts.add(row.verdict)
    return verdicts == {RIGHT}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the table, in Markdown")
    out, began = parser.parse_args().out, time.monotonic()
    try:
        device = chosen("cuda")
    except fa.FewatomsError as error:
        sys.exit(str(error))
    with out.open("w") as file:
        card, cores = torch.cuda.get_device_name(device.name), thread_count(None)
        print(f"{card}, {cores} CPU cores, PyTorch {torch.__version__}\n", file=file)
        is_right = write_table(device, CHECKS, file)
        print(f"\nThe check took {time.monotonic() - began:.0f} s.", file=file)
    print(out.read_text())
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
