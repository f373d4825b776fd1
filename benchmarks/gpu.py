"""The GPU's tests, then its speed with results checked, as one table: python -m benchmarks.gpu OUT

It needs no data and no network. With the extra `bench-gpu`, OMP is timed beside a peer.
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import fewatoms as fa
from benchmarks.common import add_noise, score, timed
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import chosen

SIGMA, MOST_DECIBELS = 25.0, 0.02
WRONG = "WRONG RESULT"
HEADING = "what", "measured", "aim on an H100", "check", "verdict"


def warm(function, repeats):
    """The best time of several calls after the first, each to its end; and the result."""

    def finished():
        result = function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return result

    finished()
    return timed(finished, repeats)


def row(name, measured, aim, is_met, check, is_right):
    verdict = {True: "met", False: "missed", None: "right"}[is_met] if is_right else WRONG
    return name, measured, aim, check, verdict


def photo(height, width):
    """The demo's, mirrored out to this size."""
    with files("fewatoms.cli").joinpath("astronaut.webp").open("rb") as file:
        pixels = np.asarray(Image.open(file), np.float32)[:height, :width]
    extra = (0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)
    return np.pad(pixels, extra, "symmetric")


def omp(device, shape, n_nonzero, count, aim, repeats=5):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal(shape, np.float32)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    signals, coder = rng.standard_normal((count, shape[1]), np.float32), fa.OMP(n_nonzero)
    there = device.put(signals), device.put(atoms)
    seconds, codes = warm(partial(fa.encode, *there, coder, device=device), repeats)
    ours, cpu = (
        np.sqrt(np.mean((signals - each.tocsr() @ atoms) ** 2, dtype=np.float64))
        for each in (codes, fa.encode(signals, atoms, coder))
    )
    measured, is_met = f"{count / seconds / 1e6:.2f} M/s", None
    if find_spec("orthogonal_matching_pursuit_gpu"):
        from orthogonal_matching_pursuit_gpu import run_omp

        options = {"normalize": False, "fit_intercept": False}
        peer = partial(run_omp, there[1].T, there[0], n_nonzero, **options)
        ratio = warm(peer, repeats)[0] / seconds
        measured, is_met = f"{measured}, {ratio:.1f}x the peer", bool(ratio >= aim)
    name = f"OMP, {shape[1]} x {shape[0]:,}, {n_nonzero} atoms, {count:,} signals"
    check = f"rms residual {ours:.5f} against {cpu:.5f} on the CPU"
    return row(name, measured, f"{aim}x the peer", is_met, check, abs(ours / cpu - 1) < 1e-3)


def denoising(device, name, denoiser, clean, aim, from_host=False, repeats=3):
    """`aim` is in seconds, or None."""
    noisy = add_noise(clean, SIGMA)
    given = noisy if from_host else device.put(noisy)
    seconds, result = warm(partial(denoiser, given, device=device), repeats)
    ours, cpu = score(clean, to_numpy(result)), score(clean, denoiser(noisy))
    return row(
        f"{name}, {' x '.join(map(str, clean.shape))}",
        f"{1000 * seconds:.1f} ms, {clean.shape[0] * clean.shape[1] / seconds / 1e6:.0f} MP/s",
        f"{1000 * aim:.0f} ms" if aim else "",
        bool(seconds <= aim) if aim else None,
        f"{ours:.3f} dB against {cpu:.3f} on the CPU",
        abs(ours - cpu) <= MOST_DECIBELS,
    )


def speed(device):
    yield omp(device, (256, 64), 10, 1_000_000, 25)
    yield omp(device, (1024, 256), 32, 100_000, 5)
    timing, small = partial(denoising, device), photo(512, 512).mean(2)
    yield timing("`ksvd`, learning included", fa.Denoiser(noise=SIGMA, method="ksvd"), small, 0.015)
    fitted, large = fa.fit(add_noise(small, SIGMA), SIGMA, "ksvd"), photo(4096, 4096).mean(2)
    yield timing("`ksvd`, fitted", fitted, large, large.size / 300e6)
    fitted = replace(fitted, impulses="none")
    yield timing("the same with no search for impulses", fitted, large, large.size / 300e6)
    colour = photo(3000, 4000)
    yield timing("told sigma, host to host", fa.Denoiser(noise=SIGMA), colour, 0.15, True)
    yield timing("no options, host to host", fa.Denoiser(), colour, None, True)


def tests():
    folder = Path(__file__).parents[1] / "tests" / "gpu"
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "-n", "4", folder])
    return row("`pytest tests/gpu`", "", "", None, f"status {done.returncode}", not done.returncode)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the table, in Markdown")
    out = parser.parse_args().out
    try:
        device = chosen("cuda")
    except fa.FewatomsError as error:
        sys.exit(str(error))
    versions = f"{torch.cuda.get_device_name(device.name)}, PyTorch {torch.__version__}"
    # Line by line, so that a run that fails leaves what it has found.
    with out.open("w", buffering=1) as file:
        print(versions, end="\n\n", file=file)
        for rows in [HEADING, ["---"] * len(HEADING), tests()], speed(device):
            for cells in rows:
                print("|", " | ".join(cells), "|", file=file)
    print(table := out.read_text())
    sys.exit(WRONG in table)


if __name__ == "__main__":
    main()
