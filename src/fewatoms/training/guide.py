"""What trained weights make of examples when they are told the truth about the noise."""

import numpy as np
import torch
from torch import Tensor

from fewatoms.base.tile import Tile
from fewatoms.methods.unrolled.stage import UnrolledStage
from fewatoms.nn import UnrolledISTA
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.training.simulation.estimates import Spectrum, patch_covariances
from fewatoms.training.simulation.example import Truth
from fewatoms.weights import Weights

_PIXELS_AT_ONCE = 2**20


class Guide:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        self.weights = weights
        # The CPU's own kernels are ten times as quick as PyTorch there.
        self.model = None if device.type == "cpu" else UnrolledISTA(weights).to(device)

    @torch.no_grad()
    def __call__(self, noisy: Tensor, truth: Truth, chosen: Tensor) -> Tensor:
        """The results for the chosen examples."""
        spectrum, level = Spectrum(*(part[chosen] for part in truth.spectrum)), truth.level[chosen]
        images, lags = noisy[chosen] / level, spectrum.lags(self.weights.shape.side - 1)
        if self.model is None:
            return level * torch.stack(list(map(self._on_cpu, images, lags)))
        size = max(_PIXELS_AT_ONCE // images[0, 0].numel(), 1)
        covariances = patch_covariances(lags).split(size)
        return level * torch.cat(list(map(self.model, images.split(size), covariances)))

    def _on_cpu(self, image: Tensor, lags: Tensor) -> Tensor:
        stage = UnrolledStage(self.weights, GaussianNoise(lags.double().numpy()))
        pixels = np.ascontiguousarray(image.permute(1, 2, 0).numpy())
        return torch.from_numpy(stage(Tile.whole(pixels[None]))[0]).permute(2, 0, 1)
