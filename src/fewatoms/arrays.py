"""The little that lets one function serve NumPy arrays and PyTorch tensors."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a PyTorch tensor."""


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
    return xp.asarray(x, dtype=getattr(xp, dtype))


def to_numpy(x: Array) -> np.ndarray:
    if not is_tensor(x):
        return np.asarray(x)
    x = x.detach().cpu()
    return (x.float() if x.dtype == namespace(x).bfloat16 else x).numpy()
