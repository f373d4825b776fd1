"""Fitting the weights of the unrolled method, with PyTorch."""

from fewatoms.errors import require

require("torch", "torch")

from fewatoms.training.loop import Progress, Trained, train  # noqa: E402
from fewatoms.training.settings import Training  # noqa: E402

__all__ = ["Progress", "Trained", "Training", "train"]
