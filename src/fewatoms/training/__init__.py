"""Fitting the weights of the unrolled method, with PyTorch."""

from fewatoms.errors import require

require("torch", "torch")

from fewatoms.training.loop import Paused, Progress, Trained, train  # noqa: E402
from fewatoms.training.settings import Training  # noqa: E402

__all__ = ["Paused", "Progress", "Trained", "Training", "train"]
