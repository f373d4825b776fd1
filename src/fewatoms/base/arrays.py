"""The little that lets one function serve NumPy arrays and PyTorch tensors."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a PyTorch tensor."""

_STRIP_VALUES, _FEWEST_ROWS = 2**17, 16


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def namespace(x: Array) -> Any:
    """`numpy` or `torch`, whichever holds x."""
    return sys.modules["torch"] if is_tensor(x) else np


def like(values: Any, model: Array) -> Array:
    """`values` in the library, dtype and device of `model`."""
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def astype(x: Array, dtype: str) -> Array:
    """x as the dtype of that name, copied only if it differs."""
    xp = namespace(x)
    return x.to(getattr(xp, dtype)) if is_tensor(x) else xp.asarray(x, dtype)


def in_strips(function: Callable[[slice], Array], x: Array) -> Array:
    """The results of `function(rows)` for all the rows of (Z, Y, X, C), joined.

    NumPy is several times quicker while its temporaries stay in the cache.
    """
    height = x.shape[1]
    count = min(math.prod(x.shape) // _STRIP_VALUES, height // _FEWEST_ROWS)
    if is_tensor(x) or count < 2:
        return function(slice(0, height))
    result = None
    for i in range(count):
        strip = function(rows := slice(height * i // count, height * (i + 1) // count))
        if result is None:
            result = np.empty((len(strip), height, *strip.shape[2:]), strip.dtype)
        result[:, rows] = strip
    return result


def on_channels(plane: Array, channels: int) -> Array:
    """With a last axis of channels. NumPy is slow to broadcast along so short an axis."""
    if is_tensor(plane) or channels not in (2, 3, 4):
        return plane[..., None]
    return np.stack([plane] * channels, -1)


def dots(a: Array, b: Array) -> Array:
    """The products of a and b, summed over the last axis."""
    # PyTorch's einsum would make a batch of tiny matrix products of it.
    return (a * b).sum(-1) if is_tensor(a) else np.einsum("...i,...i->...", a, b)


def in_order(x: Array) -> Array:
    """Sorted along the last axis."""
    return x.sort().values if is_tensor(x) else np.sort(x)


def movable(x: Array) -> Array:
    """A view that can be indexed and selected from. PyTorch only casts its wide unsigned types."""
    if is_tensor(x) and not x.dtype.is_signed and x.itemsize > 1:
        return x.view(getattr(namespace(x), f"int{8 * x.itemsize}"))
    return x


def to_numpy(x: Array) -> np.ndarray:
    if not is_tensor(x):
        return np.asarray(x)
    x = x.detach().cpu()
    return (x.float() if x.dtype == namespace(x).bfloat16 else x).numpy(force=True)
