"""What the benchmarks share: data, noise, scores and clocks."""

import time

import numpy as np
from PIL import Image

from fewatoms.metrics import psnr


def read(path):
    return np.asarray(Image.open(path), dtype=np.float32)


def images(data, name):
    return [read(path) for path in sorted((data / name).glob("*.png"))]


def add_noise(clean, sigma, seed=0):
    """White noise, unclipped."""
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape, np.float32)


def score(clean, result):
    return psnr(clean, np.clip(result, 0, 255), 255)


def mean_score(cleans, sigma, denoiser):
    """Mean PSNR of denoiser(noisy) under white noise, seeded by each image's position."""
    return np.mean([score(c, denoiser(add_noise(c, sigma, i))) for i, c in enumerate(cleans)])


def timed(function, repeats=3):
    """The best wall time of several calls, and the last result."""
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result
