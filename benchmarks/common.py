"""What the benchmarks share: data, noise, scores and clocks."""

import time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks import THREADS
from fewatoms.base.parallel import map_threads
from fewatoms.metrics import psnr


def read(path):
    return np.asarray(Image.open(path), dtype=np.float32)


def images(data, name):
    return [read(path) for path in sorted((data / name).glob("*.png"))]


def real_pairs(data, name, step=1):
    """Of cc15 or fmd: (8-bit noisy image, the mean of many shots)."""
    if name == "cc15":
        paths = sorted((data / name).glob("*_real.png"))[::step]
        references = [path.with_name(path.name.replace("_real", "_mean")) for path in paths]
    else:
        paths = sorted((data / name / "noisy").glob("*.png"))[::step]
        references = [data / name / "gt" / path.name for path in paths]
    return [(read(a).astype(np.uint8), read(b)) for a, b in zip(paths, references, strict=True)]


def random_patches(data, per_image):
    """8 x 8 patches of elad2006 as rows, in random order."""
    rng = np.random.default_rng(0)
    views = [sliding_window_view(image, (8, 8)) for image in images(data, "elad2006")]
    picks = [view[tuple(rng.integers(view.shape[:2], size=(per_image, 2)).T)] for view in views]
    return rng.permutation(np.concatenate(picks).reshape(-1, 64))


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def as_bytes(pixels):
    return pixels.round().clip(0, 255).astype(np.uint8)


def add_noise(clean, sigma, seed=0):
    """White noise, unclipped."""
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape, np.float32)


def score(clean, result):
    return psnr(clean, np.clip(result, 0, 255), 255)


def mean_score(cleans, sigma, denoiser):
    """Mean PSNR of denoiser(noisy) under white noise, seeded by each image's position."""

    def one(seed):
        return score(cleans[seed], denoiser(add_noise(cleans[seed], sigma, seed)))

    return np.mean(list(map_threads(one, range(len(cleans)), THREADS)))


def timed(function, repeats=3, clock=time.perf_counter):
    """The best time of several calls, and the last result."""
    best = np.inf
    for _ in range(repeats):
        start = clock()
        result = function()
        best = min(best, clock() - start)
    return best, result
