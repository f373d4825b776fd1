"""Arithmetic on (count, C, H, W) tensors, with a setting for each example. None of it waits."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def sent(values: Any, device: torch.device) -> Tensor:
    """A copy on the device, with floats in single precision."""
    values = np.asarray(values)
    kind = np.float32 if values.dtype.kind == "f" else values.dtype
    tensor = torch.from_numpy(np.array(values, kind, order="C"))
    # From ordinary memory, a copy would wait for all the work that the card has queued.
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def mean(images: Tensor) -> Tensor:
    return images.mean((1, 2, 3), keepdim=True)


def std(images: Tensor) -> Tensor:
    return mean((images - mean(images)).square()).sqrt()


def grey(images: Tensor) -> Tensor:
    return images.mean(1, keepdim=True)


def quantile(images: Tensor, share: Tensor) -> Tensor:
    """Of every fourth row and column."""
    values = images[..., ::4, ::4].flatten(1).sort().values
    place = (share.flatten(1) * (values.shape[1] - 1)).round().long()
    return values.gather(1, place)[..., None, None]


def mixed(matrix: Tensor | np.ndarray, images: Tensor) -> Tensor:
    """With the channels that the rows of a (C', C) or (count, C', C) matrix make."""
    matrix = matrix if isinstance(matrix, Tensor) else sent(matrix, images.device)
    return (matrix.expand(len(images), -1, -1) @ images.flatten(2)).unflatten(2, images.shape[2:])


def blurred(images: Tensor, width: Tensor | float) -> Tensor:
    """By a Gaussian that is cut at 3 widths, mirrored at the border. A width of 0 does nothing."""
    if not isinstance(width, Tensor):
        width = images.new_full((1, 1, 1, 1), width)
    matrices = {length: _blur(width.flatten(1), length) for length in set(images.shape[2:])}
    return matrices[images.shape[2]] @ images @ matrices[images.shape[3]]


def _blur(width: Tensor, length: int) -> Tensor:
    """(count, 1, length, length), and symmetric."""
    distance = torch.arange(2 * length, device=width.device)
    taps = (-0.5 * (distance / width.clamp(min=0.01)).clamp(max=9) ** 2).exp()
    taps = taps * (distance <= 3 * width + 0.5)
    taps = taps / (2 * taps.sum(1, keepdim=True) - 1)
    # Row i holds the taps from i on: a sliding window, and no table of indices.
    direct = torch.cat([taps[:, 1:length].flip(1), taps[:, :length]], 1).unfold(1, length, 1)
    mirrored = (taps[:, 1:] + taps[:, 1:].flip(1)).unfold(1, length, 1)
    return (direct.flip(1) + mirrored)[:, None]
