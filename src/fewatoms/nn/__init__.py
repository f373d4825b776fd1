"""PyTorch layers."""

from fewatoms.errors import require

require("torch", "torch")

from fewatoms.nn.sparse_coding import SparseCoding  # noqa: E402
from fewatoms.nn.unrolled import UnrolledISTA  # noqa: E402

__all__ = ["SparseCoding", "UnrolledISTA"]
