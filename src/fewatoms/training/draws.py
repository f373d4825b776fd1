"""Random numbers and fields that the simulations share."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def blurred(image: np.ndarray, width: float | list[float]) -> np.ndarray:
    return gaussian_filter(image, width, truncate=3, axes=(0, 1))


def smooth_field(rng: Rng, shape: tuple[int, ...], spacing: float) -> np.ndarray:
    """(H, W, 1) float32 of about unit size, with bumps that lie `spacing` pixels apart."""
    down, across = shape[0] / spacing, shape[1] / spacing
    knots = rng.standard_normal((int(down) + 4, int(across) + 4), np.float32)
    top, left = 1 + rng.random(2)
    box = left, top, left + across, top + down
    field = Image.fromarray(knots).resize((shape[1], shape[0]), Image.Resampling.BICUBIC, box)
    return np.asarray(field)[..., None]
