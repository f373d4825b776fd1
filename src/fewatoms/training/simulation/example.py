"""Noisy examples of one kind, and what is said of their noise."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.estimates import (
    Spectrum,
    in_cells,
    misjudged_level,
    patch_covariances,
    roughness,
)
from fewatoms.training.simulation.filters import blurred, grey, mean, sent
from fewatoms.training.simulation.jpeg import Jpeg


class Truth(NamedTuple):
    """Of noise that is Gaussian and even."""

    spectrum: Spectrum
    level: Tensor
    holds: np.ndarray
    """On the host: for which examples."""
    is_told: np.ndarray


@dataclass(frozen=True)
class Examples:
    noisy: Tensor
    target: Tensor
    spectrum: Spectrum
    level: Tensor
    """Of each example or each pixel: multiplies the spectrum's standard deviation."""
    compression: tuple[Jpeg, np.ndarray] | None = None
    """A coding, and the examples in which its tables add to the spectrum."""
    truth: Truth | None = None

    @classmethod
    def gaussian(cls, clean: Tensor, noise: Tensor, spectrum: Spectrum, sigma: Tensor) -> Self:
        every = np.ones(len(clean), bool)
        truth = Truth(spectrum, sigma, every, every)
        return cls(clean + sigma * noise, clean, spectrum, sigma, truth=truth)

    @classmethod
    def measured(
        cls, draws: Draws, noisy: Tensor, target: Tensor, shyness: Tensor | float | None = None
    ) -> Self:
        """With the noise's own level and spectrum. `shyness` draws both to those of flat places."""
        noise = noisy - target
        variance = grey(noise**2) + 1e-6
        weight = torch.ones_like(variance) if shyness is None else roughness(noisy) ** -shyness
        sums, weights = blurred(torch.cat([variance * weight, weight], 1), 5).chunk(2, 1)
        local = in_cells(draws, sums / weights)
        level = (local / mean(local)) ** draws.uniform(0.2, 1)
        return cls(noisy, target, Spectrum.of(noise / level, weight.sqrt()), level)

    def estimated(self, draws: Draws, spread: Tensor | float = 0.17) -> Self:
        """Told with an estimator's errors."""
        return replace(
            self,
            spectrum=self.spectrum.misjudged(draws, spread * draws.uniform(0.3, 1.3)),
            level=self.level * misjudged_level(draws, self.noisy, spread),
        )

    def where(self, draws: Draws, chosen: np.ndarray, other: "Examples") -> Self:
        """With the chosen ones from `other`, which has the same targets."""
        return replace(
            self,
            noisy=draws.where(chosen, lambda: other.noisy, self.noisy),
            spectrum=other.spectrum.where(draws, chosen, self.spectrum),
            level=draws.where(chosen, lambda: other.level, self.level),
            truth=self.truth and self.truth._replace(is_told=self.truth.is_told & ~chosen),
        )

    def told(self, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """Sigma; over its square, a patch's covariance; and each pixel's level, near 1."""
        size = mean(self.level**2).sqrt()
        lags = self.spectrum.lags(side - 1) * size[..., None] ** 2
        if self.compression:
            jpeg, is_told = self.compression
            added = jpeg.lags(self.noisy.shape[1], side - 1) * is_told.reshape(-1, 1, 1, 1, 1)
            lags = lags + sent(added, lags.device)
        covariance = patch_covariances(lags)
        variance = covariance.diagonal(0, 1, 2).mean(1)[:, None, None]
        level = (self.level / size).expand_as(self.noisy[:, :1])
        return variance.sqrt()[..., None], covariance / variance, level
