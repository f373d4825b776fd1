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
    """With no options. BM3D's figures are for a tuned sigma on cc15, and after a stabilising
    transform on fmd. Both sets guided the simulated noise that fewatoms was trained on."""
    yield "dB", "input", "default", "ksvd", "published for BM3D"
    for name, published in ("cc15", "37.7 to 37.95"), ("fmd", "32.7"):
        pairs = real_pairs(data, name)
        ways = np.asarray, denoise, partial(denoise, method="ksvd")
        means = (np.mean([score(clean, way(noisy)) for noisy, clean in pairs]) for way in ways)
        yield name, *(f"{mean:.2f}" for mean in means), published


def white(data):
    yield "set", "sigma", "told sigma, dB", "no options, dB", "loss"
    for name in ("set12", "cbsd68"):
        cleans = images(data, name)
        for sigma in (5, 15, 50):
            told = mean_score(cleans, sigma, partial(denoise, noise=sigma))
            blind = mean_score(cleans, sigma, denoise)
            yield name, sigma, f"{told:.2f}", f"{blind:.2f}", f"{told - blind:.2f}"


def bm3d_told_spectrum(noisy, kernel, sigma):
    import bm3d

    np.trapz = np.trapezoid  # noqa: NPY201  (bm3d still calls it)
    spectrum = np.abs(np.fft.fft2(kernel * sigma / np.linalg.norm(kernel), noisy.shape)) ** 2
    return bm3d.bm3d(noisy, spectrum * noisy.size)


def correlated(data, sigma=15):
    """CT noise is white noise under a Hann-windowed ramp filter."""
    yield f"set12, sigma {sigma}", "bm3d, told the spectrum", "default"
    cleans = images(data, "set12")
    for name, kernel in KERNELS.items():
        noise, scores = fa.NoiseModel.filtered(sigma, kernel), []
        for seed, clean in enumerate(cleans):
            noisy = simulation.add_noise(clean, noise, seed).astype(np.float32)
            results = bm3d_told_spectrum(noisy, kernel, sigma), denoise(noisy)
            scores.append([score(clean, result) for result in results])
        peer, ours = np.mean(scores, 0)
        yield name, f"{peer:.2f}", f"{ours:.2f}"


def ct_slice(texture, rng):
    """An elliptic body with bones, reconstructed without and with the noise of few photons."""
    from skimage.transform import iradon, radon

    y, x = np.indices(texture.shape) - len(texture) / 2
    body, angles = np.hypot(x / 118, y / rng.uniform(60, 90)) < 1, np.linspace(0, 180, 400, False)
    bones = sum(np.hypot(x - a, y - b) < 11 for a, b in rng.uniform([-85, -30], [85, 30], (3, 2)))
    paths = radon(0.025 * body * (0.85 + texture / 850 + bones), angles)
    counts = rng.poisson(2e5 * np.exp(-paths)).clip(min=1)
    return body, *(4e4 * iradon(p, angles) - 1000 for p in (paths, np.log(2e5 / counts)))


def streaks(data):
    """The mean spectrum is measured from the true noise in the middle of the body."""
    yield ("CT, rms HU", "input", "told the mean spectrum", "no options", "lead, dB")
    errors = []
    for seed, texture in enumerate(images(data, "set12")[:5]):
        body, truth, noisy = ct_slice(texture, np.random.default_rng(seed))
        mean = fa.estimate_noise(noisy - truth, "gaussian", flat=(48, 84, 160, 88))
        results = noisy, denoise(noisy, mean), denoise(noisy)
        errors.append([np.log(np.mean((each - truth)[body] ** 2)) / 2 for each in results])
    given, told, blind = np.exp(np.mean(errors, 0))
    yield (
        "5 slices",
        *(f"{e:.1f}" for e in (given, told, blind)),
        f"{20 * np.log10(told / blind):.2f}",
    )


def clean(data):
    """Photos with no added noise, which should come back as they are."""
    yield "set", "median dB to the input", "lowest", "share under 40 dB"
    scores = np.array([score(c, denoise(c.astype(np.uint8))) for c in images(data, "bsd68")])
    figures = f"{np.median(scores):.1f}", f"{scores.min():.1f}", f"{np.mean(scores < 40):.0%}"
    yield "bsd68", *figures


def speed_of_the_estimate(data):
    """All that a run with no options does beyond one that is given the model it finds."""
    yield "image", "method", "given the model, s", "no options, s", "the estimate's share"
    crops = [noisy for noisy, _ in real_pairs(data, "cc15")[-3:]]
    inputs = {
        "512 x 512 grey, white noise": add_noise(images(data, "set12")[7], 25),
        "512 x 512 from a camera": crops[0],
        "12 MP from a camera": np.tile(np.hstack(crops), (6, 3, 1))[:3000, :4000],
    }
    for name, noisy in inputs.items():
        model, repeats = fa.estimate_noise(noisy), 1 if noisy.size > 1e6 else 5
        for label, method in ("default", fa.Unrolled()), ("fast", fa.Unrolled(fast=True)):
            runs = (partial(denoise, noisy, noise, method) for noise in (model, "auto"))
            told, blind = (timed(run, repeats)[0] for run in runs)
            yield name, label, f"{told:.3f}", f"{blind:.3f}", f"{blind / told - 1:.0%}"


TABLES = [real, white, correlated, streaks, clean, speed_of_the_estimate]
