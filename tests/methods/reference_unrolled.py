"""The unrolled model's forward pass in plain float64 NumPy: slow, and the definition."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter


def patches(image, side, mode="constant"):
    """Every side x side patch at stride 2 that touches the image, as (rows, columns, n)."""
    padded = np.pad(image, [(side - 2, side - 2)] * 2 + [(0, 0)], mode)
    windows = sliding_window_view(padded, (side, side, image.shape[2]))[::2, ::2, 0]
    return windows.reshape(*windows.shape[:2], -1)


def averaged(blocks, side):
    rows, columns = blocks.shape[:2]
    blocks = blocks.reshape(rows, columns, side, side, -1)
    total = np.zeros((2 * rows + side - 2, 2 * columns + side - 2, blocks.shape[-1]))
    for i, j in np.ndindex(side, side):
        total[i : i + 2 * rows : 2, j : j + 2 * columns : 2] += blocks[:, :, i, j]
    return total[side - 2 : 2 * rows, side - 2 : 2 * columns] / (side // 2) ** 2


def local_mean(image):
    inside = uniform_filter(np.ones_like(image), (31, 31, 1), mode="constant")
    for _ in range(2):
        image = uniform_filter(image, (31, 31, 1), mode="constant") / inside
    return image


def denoise(noisy, weights, covariance, level=None):
    """noisy is (H, W, C), covariance that of a patch's noise, and level (H, W)."""
    height, width = noisy.shape[:2]
    level = np.ones((height, width)) if level is None else level
    to_even = (0, height % 2), (0, width % 2), (0, 0)
    noisy, level = (np.pad(a.astype(float), to_even, "reflect") for a in (noisy, level[..., None]))
    _, side, atoms, steps, _ = weights.shape
    sigma = np.sqrt(covariance.diagonal().mean())
    base = local_mean(noisy)
    x = y = (noisy - base) / sigma
    level = patches(level, side, "edge").mean(-1, keepdims=True)
    rows, columns = level.shape[:2]
    z = context = 0
    for k in range(steps):
        analysis = weights.analysis[k].reshape(-1, atoms)
        variance = (covariance @ analysis * analysis).sum(0).clip(min=0) / sigma**2 + 1e-4
        tilt = 0.5 * np.log(variance / ((analysis**2).sum(0) + 1e-4))
        std = np.sqrt(variance) * level

        u = z + patches(x, side) @ analysis

        context, d = context / 2, (1, 2, 4, 8)[k % 4]
        activity = (abs(u) / (abs(u) + 2 * std)) @ weights.squeeze[k] + context
        activity = np.pad(activity, ((d, d), (d, d), (0, 0)))
        mixed = tilt @ weights.spectrum[k] + weights.mix_bias[k]
        for i, j in np.ndindex(3, 3):
            shifted = activity[i * d : i * d + rows, j * d : j * d + columns]
            mixed = mixed + shifted @ weights.mix[k, i, j]
        context = context + np.maximum(mixed, 0)
        threshold = std * np.logaddexp(0, context @ weights.expand[k] + weights.threshold_bias[k])

        z = np.clip(u, -threshold, threshold)
        x = y - averaged(z @ weights.synthesis[k].reshape(atoms, -1), side)
    return (x * sigma + base)[:height, :width]
