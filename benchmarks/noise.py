"""Denoising with no options: real cameras and microscopes, simulated noise, and the cost."""

from functools import partial

import numpy as np

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, images, mean_score, real_pairs, score, timed
from fewatoms.noise import simulation

denoise = partial(fa.denoise, threads=THREADS)
KERNELS = {"blurred by 0.7 px": simulation.blur_kernel(0.7), "CT": simulation.ramp_kernel()}


def real(data):
    yield "set", "method", "input dB", "output dB", "target"
    targets = {"cc15": {"auto": 38.0, "ksvd": 36.8}, "fmd": {"auto": 33.8, "ksvd": 32.7}}
    for name, methods in targets.items():
        pairs = real_pairs(data, name)
        before = np.mean([score(clean, noisy) for noisy, clean in pairs])
        for method, target in methods.items():
            after = np.mean([score(clean, denoise(noisy, method=method)) for noisy, clean in pairs])
            yield name, method, f"{before:.2f}", f"{after:.2f}", target


def white(data):
    yield "set", "sigma", "told sigma, dB", "no options, dB", "loss", "target"
    for name in ("set12", "cbsd68"):
        cleans = images(data, name)
        for sigma in (5, 15, 50):
            told = mean_score(cleans, sigma, partial(denoise, noise=sigma))
            blind = mean_score(cleans, sigma, denoise)
            yield name, sigma, f"{told:.2f}", f"{blind:.2f}", f"{told - blind:.2f}", "0.15 or less"


def bm3d_told_spectrum(noisy, kernel, sigma):
    import bm3d

    np.trapz = np.trapezoid  # noqa: NPY201  (bm3d still calls it)
    spectrum = np.abs(np.fft.fft2(kernel * sigma / np.linalg.norm(kernel), noisy.shape)) ** 2
    return bm3d.bm3d(noisy, spectrum * noisy.size)


def correlated(data, sigma=15):
    yield f"set12, sigma {sigma}", "bm3d told the spectrum", "no options", "lead", "target"
    cleans = images(data, "set12")
    for name, kernel in KERNELS.items():
        noise, scores = fa.NoiseModel.filtered(sigma, kernel), []
        for seed, clean in enumerate(cleans):
            noisy = simulation.add_noise(clean, noise, seed).astype(np.float32)
            results = bm3d_told_spectrum(noisy, kernel, sigma), denoise(noisy)
            scores.append([score(clean, result) for result in results])
        peer, ours = np.mean(scores, 0)
        yield name, f"{peer:.2f}", f"{ours:.2f}", f"{ours - peer:.2f}", "0.6 or more"


def clean(data):
    yield "set", "median dB to the input", "lowest", "share under 40 dB", "target"
    scores = np.array([score(c, denoise(c.astype(np.uint8))) for c in images(data, "bsd68")])
    figures = f"{np.median(scores):.1f}", f"{scores.min():.1f}", f"{np.mean(scores < 40):.0%}"
    yield "bsd68", *figures, "median 40 or more"


def speed(data):
    import bm3d

    yield "what", "seconds", "against", "seconds", "ratio", "target"
    noisy = add_noise(images(data, "set12")[7], 25)
    ours, _ = timed(partial(denoise, noisy), repeats=4)
    peer, _ = timed(partial(bm3d.bm3d, noisy, 25), repeats=1)
    times = f"{ours:.3f}", "bm3d told sigma", f"{peer:.2f}"
    yield "no options, 512 x 512 grey", *times, f"{peer / ours:.1f}x", "12x or more"

    crops = [noisy for noisy, _ in real_pairs(data, "cc15")[-3:]]
    photo = np.tile(np.hstack(crops), (6, 3, 1))[:3000, :4000]
    ours, noise = timed(partial(fa.estimate_noise, photo, threads=THREADS))
    method, _ = timed(partial(denoise, photo, noise.sigma), repeats=1)
    times = f"{ours:.3f}", "the method told sigma", f"{method:.2f}"
    yield "the estimate, 12 MP colour", *times, f"{ours / method:.1%}", "under 5%"


TABLES = [real, white, correlated, clean, speed]
