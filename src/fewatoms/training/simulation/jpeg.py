"""What JPEG does to an image, as products with matrices, so that it runs on any device."""

import io
from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewatoms.image import JpegCoding
from fewatoms.noise.quantisation import DCT, SIDE, quantisation_noise, to_components
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.filters import mixed, sent

_SHIFTS = range(0, 2 * SIDE, 2)


@cache
def _tables(quality: int) -> np.ndarray:
    """(3, 8, 8): libjpeg's."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "JPEG", quality=quality)
    with Image.open(file, formats=["JPEG"]) as opened:
        tables = list(opened.quantization.values())  # type: ignore[attr-defined]
    return np.reshape(tables, (2, SIDE, SIDE))[[0, 1, 1]].astype(np.float64)


@lru_cache(maxsize=1024)
def _lags(quality: int, step: tuple[int, int], channels: int, radius: int) -> np.ndarray:
    lags = quantisation_noise(JpegCoding(_tables(quality)[:channels], step)).lags(radius)
    near = slice(len(lags) // 2 - radius, len(lags) // 2 + radius + 1)
    return lags[near, near].astype(np.float32)


@cache
def _transforms(length: int) -> np.ndarray:
    """(2, steps, shifts, terms, length): what takes a line to its blocks' cosines, and back."""
    padded = -(-(length + _SHIFTS[-1]) // (2 * SIDE)) * 2 * SIDE
    matrices = np.zeros((2, 2, len(_SHIFTS), padded, length), np.float32)
    for step in 1, 2:
        samples = padded // step
        blocks, each = np.kron(np.eye(samples // SIDE), DCT), np.eye(samples)
        down = each.repeat(step, 1) / step
        places = ((np.arange(padded) + 0.5) / step - 0.5).clip(0, samples - 1)
        up = np.maximum(1 - abs(places - np.arange(samples)[:, None]), 0)
        for number, shift in enumerate(_SHIFTS):
            pad = np.eye(length)[abs(np.arange(padded) - shift).clip(max=length - 1)]
            both = blocks @ down @ pad, blocks @ up[:, shift : shift + length]
            matrices[:, step - 1, number, :samples] = both
    return matrices


class Jpeg(NamedTuple):
    """How each example is coded, on the host."""

    quality: np.ndarray
    steps: np.ndarray
    """(count, 2): pixels to a sample of chroma, down and across."""
    shifts: np.ndarray
    """(count, 2): how far before the crop its blocks start, in pairs of pixels."""

    @classmethod
    def drawn(cls, draws: Draws, quality: np.ndarray) -> Self:
        steps = draws.rng.choice([(1, 1), (1, 2), (2, 2), (2, 2)], draws.count)
        shifts = draws.rng.integers(len(_SHIFTS), size=(draws.count, 2))
        return cls(np.rint(quality).astype(int), steps, shifts)

    def __call__(self, images: Tensor) -> Tensor:
        """Saved and opened again."""
        channels, device = images.shape[1], images.device
        to_ycc = to_components(channels)
        # Samples are bytes, less 128.
        planes = _as_samples(mixed(to_ycc, _as_samples(images - 128)))
        steps = np.where(np.arange(channels)[:, None] > 0, self.steps[:, None], 1)
        which = sent((steps - 1) * len(_SHIFTS) + self.shifts[:, None], device)
        (down, undo_down), (across, undo_across) = (
            sent(_transforms(images.shape[2 + axis]), device).flatten(1, 2)[:, which[..., axis]]
            for axis in (0, 1)
        )
        terms = down @ planes @ across.mT
        tables = sent([_tables(quality)[:channels] for quality in self.quality.tolist()], device)
        tables = tables.repeat(1, 1, terms.shape[2] // SIDE, terms.shape[3] // SIDE)
        planes = undo_down.mT @ ((terms / tables).round() * tables) @ undo_across
        return _as_samples(mixed(np.linalg.inv(to_ycc), _as_samples(planes))) + 128

    def lags(self, channels: int, radius: int) -> np.ndarray:
        """Of the noise that the denoiser takes each file's tables to stand for."""
        steps = self.steps if channels > 1 else np.ones_like(self.steps)
        codings = zip(self.quality.tolist(), map(tuple, steps.tolist()), strict=True)
        return np.array([_lags(quality, step, channels, radius) for quality, step in codings])


def _as_samples(values: Tensor) -> Tensor:
    return torch.round(values).clamp(-128, 127)
