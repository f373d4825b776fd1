"""Muon for the model's matrices, and Adam for the rest."""

import torch
from torch import Tensor

from fewatoms.nn import UnrolledISTA

_MUON_GAINS = {"analysis": 1, "synthesis": 1, "squeeze": 2, "mix": 2, "expand": 2}
_DECAY = 0.02


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values near 1, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Optimiser:
    """All that changes is on the weights' device, so that a step can be replayed as a graph."""

    def __init__(self, model: UnrolledISTA) -> None:
        self.weights = {name: p.detach() for name, p in model.named_parameters()}
        self.means = {name: torch.zeros_like(p) for name, p in self.weights.items()}
        self.squares = {
            name: torch.zeros_like(p) for name, p in self.weights.items() if name not in _MUON_GAINS
        }
        self.rate = model.analysis.new_zeros(())
        self.count = model.analysis.new_zeros((), dtype=torch.int64)
        self.is_between_steps = True

    def state(self) -> dict[str, Tensor]:
        """Every tensor but `count` that a step changes, to save or to overwrite."""
        parts = {"weights": self.weights, "means": self.means, "squares": self.squares}
        return {f"{part}.{name}": p for part in parts for name, p in parts[part].items()}

    def step(self, gradients: tuple[Tensor, ...]) -> None:
        self.is_between_steps = False
        rate, count = self.rate, self.count.add_(1).float()
        known_means, known_squares = 1 - 0.9**count, 1 - 0.99**count
        gradients = tuple(gradient.nan_to_num(0, 0, 0) for gradient in gradients)
        size = torch.stack([gradient.norm() for gradient in gradients]).norm() + 1e-12
        for (name, weights), gradient in zip(self.weights.items(), gradients, strict=True):
            gradient = gradient / size
            if name in _MUON_GAINS:
                ahead = gradient.lerp(self.means[name].lerp_(gradient, 0.05), 0.95)
                ahead = ahead.flatten(2) if name == "synthesis" else ahead.flatten(1, -2)
                direction = _orthogonalised(ahead).reshape(weights.shape)
                weights -= rate * (_MUON_GAINS[name] * direction + _DECAY * weights)
            else:
                mean = self.means[name].lerp_(gradient, 0.1) / known_means
                square = self.squares[name].lerp_(gradient**2, 0.01) / known_squares
                weights -= rate / 2 * mean / (square.sqrt() + 1e-8)
        self.is_between_steps = True
