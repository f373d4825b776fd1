"""The GPU's targets, warm and with results checked: python -m benchmarks DATA gpu

It needs the extra `bench-gpu`.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from orthogonal_matching_pursuit_gpu import run_omp

import fewatoms as fa
from benchmarks.common import add_noise, images, read, score, timed
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import chosen

DEVICE = chosen("cuda")
SIGMA, MOST_DECIBELS = 25.0, 0.02


def warm(function):
    """The best time of several calls after the first, each to its end; and the result."""

    def finished():
        result = function()
        torch.cuda.synchronize()
        return result

    finished()
    return timed(finished, 5)


def row(name, measured, target, is_met, check, is_right):
    verdict = "WRONG RESULT" if not is_right else "met" if is_met else "missed"
    return name, measured, target, check, verdict


def mosaic(pictures, height, width):
    """Pictures side by side, cut to one size."""
    side = min(min(picture.shape[:2]) for picture in pictures)
    down, across = -(-height // side), -(-width // side)
    cells = [pictures[i % len(pictures)][:side, :side] for i in range(down * across)]
    lines = [np.concatenate(cells[i : i + across], 1) for i in range(0, len(cells), across)]
    return np.concatenate(lines)[:height, :width]


def omp(n_features, n_atoms, n_nonzero, count, target):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((n_atoms, n_features), np.float32)
    atoms = DEVICE.put(atoms / np.linalg.norm(atoms, axis=1, keepdims=True))
    signals = DEVICE.put(rng.standard_normal((count, n_features), np.float32))
    seconds, codes = warm(partial(fa.encode, signals, atoms, fa.OMP(n_nonzero), device=DEVICE))
    peer = partial(run_omp, atoms.T, signals, n_nonzero, normalize=False, fit_intercept=False)
    peer_seconds, peer_codes = warm(peer)
    ours, theirs = (
        float((signals - dense @ atoms).double().square().mean().sqrt())
        for dense in (codes.toarray(), peer_codes)
    )
    ratio = peer_seconds / seconds
    return row(
        f"OMP, {n_features} x {n_atoms:,}, {n_nonzero} atoms, {count:,} signals",
        f"{ratio:.1f}x: {count / seconds / 1e6:.1f} against {count / peer_seconds / 1e6:.2f} M/s",
        f"{target}x the peer",
        ratio >= target,
        f"rms residual {ours:.5f} against {theirs:.5f}",
        abs(ours / theirs - 1) < 1e-3,
    )


def denoising(denoiser, clean, from_host, gaps):
    """The time, and how the result compares with the CPU's."""
    noisy = add_noise(clean, SIGMA)
    seconds, result = warm(
        partial(denoiser, noisy if from_host else DEVICE.put(noisy), device=DEVICE)
    )
    ours, cpu = score(clean, to_numpy(result)), score(clean, denoiser(noisy))
    gaps.append(abs(ours - cpu))
    return seconds, f"{ours:.3f} dB against {cpu:.3f} on the CPU", gaps[-1] <= MOST_DECIBELS


def targets(data):
    where = torch.cuda.get_device_name(DEVICE.name)
    yield "what", where, "target", "check", "verdict"
    yield omp(64, 256, 10, 1_000_000, 25)
    yield omp(256, 1024, 32, 100_000, 5)

    gaps, grey = [], images(data, "set12")
    clean = read(data / "elad2006" / "barbara.png")
    learning = fa.Denoiser(noise=SIGMA, method="ksvd")
    seconds, *check = denoising(learning, clean, False, gaps)
    name = "`ksvd`, {} x {}, sigma 25, learning included".format(*clean.shape)
    yield row(name, f"{1000 * seconds:.1f} ms", "15 ms", seconds <= 0.015, *check)

    clean = mosaic(grey, 4096, 4096)
    fitted = fa.fit(add_noise(clean, SIGMA), SIGMA, "ksvd")
    seconds, *check = denoising(fitted, clean, False, gaps)
    name, rate = f"`ksvd`, fitted, every patch of {clean.size:,} pixels", clean.size / seconds / 1e6
    yield row(name, f"{rate:.0f} MP/s", "300 MP/s", rate >= 300, *check)
    seconds, *check = denoising(replace(fitted, impulses="none"), clean, False, gaps)
    name, rate = "the same without the host's search for impulses", clean.size / seconds / 1e6
    yield row(name, f"{rate:.0f} MP/s", "300 MP/s", rate >= 300, *check)

    clean = mosaic(images(data, "cbsd68"), 3000, 4000)
    seconds, *check = denoising(fa.Denoiser(noise=SIGMA, method="unrolled"), clean, True, gaps)
    name = "`unrolled`, {} x {} colour, float32 host array to host array".format(*clean.shape)
    yield row(name, f"{seconds:.3f} s", "0.15 s", seconds <= 0.15, *check)

    close = max(gaps) <= MOST_DECIBELS
    largest = f"at most {max(gaps):.4f} dB apart"
    yield row("PSNR against the CPU path", largest, "0.02 dB", close, largest, close)


TABLES = [targets]
