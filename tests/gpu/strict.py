"""Makes CPU tensors refuse what a card's would, and counts the waits for the device."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CONVERTERS = {"asarray", "as_tensor", "tensor"}
FACTORIES = CONVERTERS | {"arange", "empty", "eye", "full", "linspace", "ones", "zeros"}
WIDE_UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
WAITS = {"__bool__", "__float__", "__int__", "cpu", "item", "nonzero", "tolist"}


def is_on_host(tensor):
    return vars(tensor).get("on_host", False)


class LikeACard(TorchFunctionMode):
    """A tensor counts as the card's, unless it came from `cpu()` or was made with no device."""

    waits = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        operands = tree_leaves((arguments, options))
        if name in ("__getitem__", "__setitem__"):  # indices may be anywhere
            indices, operands = tree_leaves(arguments[1]), [arguments[0], *arguments[2:]]
            self.waits += any(getattr(i, "dtype", None) == torch.bool for i in indices)
        self.waits += name in WAITS or (name == "where" and len(operands) == 1)
        places = {is_on_host(x) for x in operands if isinstance(x, torch.Tensor)}
        if name in ("numpy", "__array__") and places != {True}:
            raise AssertionError("NumPy was given a tensor that is on the card")
        if name not in CONVERTERS and any(isinstance(x, np.ndarray) for x in operands):
            raise AssertionError(f"{name} was given a NumPy array")
        if name == "where" and any(getattr(x, "dtype", None) in WIDE_UNSIGNED for x in operands):
            raise AssertionError("where was given a type that a card may only copy and cast")
        if len(places) > 1:
            raise AssertionError(f"{name} was given tensors on the host and on the card")

        result = function(*arguments, **options)
        if isinstance(result, torch.Tensor):
            moved = options.get("device") is not None or (
                name == "to" and any(isinstance(x, str | torch.device) for x in operands)
            )
            here = name == "cpu" or (
                not moved and (True in places if places else name in FACTORIES)
            )
            if here != is_on_host(result):
                result = result.detach()  # the same tensor may be on the card for others
                result.on_host = here
        return result
