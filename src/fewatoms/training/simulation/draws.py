"""Random numbers and fields for many examples at once, on any device.

Images are (count, C, H, W). What is drawn once for each example comes from the host, which can
then skip a branch that no example takes without waiting for the device. What is drawn for each
pixel is made on the device.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from fewatoms.training.draws import Rng
from fewatoms.training.simulation.filters import sent

Shape = Sequence[int]


@dataclass(frozen=True)
class Draws:
    count: int
    device: torch.device
    rng: Rng
    generator: torch.Generator | None

    @classmethod
    def seeded(cls, seed: int | Sequence[int], count: int, device: torch.device) -> Self:
        rng = np.random.default_rng(seed)
        generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
        return cls(count, device, rng, generator)

    # On the host, as (count,) arrays.

    def chance(self, share: float | np.ndarray) -> np.ndarray:
        return self.rng.random(self.count) < share

    def factors(self, low: float, high: float) -> np.ndarray:
        """Uniform in their logarithm."""
        return low * (high / low) ** self.rng.random(self.count)

    # One for each example, as (count, 1, 1, 1) tensors.

    def each(self, values: np.ndarray) -> Tensor:
        """Of (count,) values, or (count, C)."""
        return sent(values.reshape(self.count, -1, 1, 1), self.device)

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Tensor:
        return self.each(self.rng.uniform(low, high, self.count))

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.each(self.factors(low, high))

    def normal(self, mean: float, deviation: float) -> Tensor:
        return self.each(self.rng.normal(mean, deviation, self.count))

    def choice(self, *options: float | np.ndarray) -> np.ndarray:
        """On the host. An option may differ from example to example."""
        return self.rng.integers(len(options), size=self.count).choose(cast(Any, options))

    def switch(self, share: float) -> Tensor:
        """1 with this chance, and else 0."""
        return self.each(self.chance(share).astype(np.float32))

    def where(self, chosen: np.ndarray, make: Callable[[], Tensor], rest: Tensor | float) -> Tensor:
        """What `make` gives for the chosen examples. It is only called if there are any."""
        if not chosen.any():
            return rest if isinstance(rest, Tensor) else self.each(np.full(self.count, 1.0 * rest))
        made = make()
        mask = sent(chosen.reshape(-1, *[1] * (made.ndim - 1)), self.device)
        return made if chosen.all() else torch.where(mask, made, rest)

    # One for each pixel.

    def white(self, shape: Shape) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def shares(self, shape: Shape) -> Tensor:
        """Uniform from 0 to under 1."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def gamma(self, orders: Tensor) -> Tensor:
        return torch._standard_gamma(orders.contiguous(), self.generator)

    def poisson(self, rates: Tensor) -> Tensor:
        return torch.poisson(rates.contiguous(), self.generator)

    def smooth_field(self, shape: Shape, spacing: float | np.ndarray) -> Tensor:
        """(count, 1, H, W) of about unit size, with bumps that lie `spacing` pixels apart."""
        spacing = np.broadcast_to(spacing, self.count)
        knots = self.white((self.count, 1, *(int(n / spacing.min()) + 4 for n in shape[2:])))
        starts = 1 + self.rng.random((2, self.count))
        down, across = (
            _cubic(self.each(start), self.each(1 / spacing), length, count)
            for start, length, count in zip(starts, shape[2:], knots.shape[2:], strict=True)
        )
        return down @ knots @ across.mT


def _cubic(start: Tensor, step: Tensor, length: int, knots: int) -> Tensor:
    """(count, 1, length, knots): Keys' interpolation at places that lie `step` apart."""
    places = start + step * (torch.arange(length, device=start.device)[:, None] + 0.5)
    d = (torch.arange(knots, device=start.device) + 0.5 - places).abs().clamp(max=2)
    weights = torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - d / 2) * d - 4) * d + 2)
    return weights / weights.sum(-1, keepdim=True)


class HostDraws(Draws):
    """Draws the pixels' numbers with NumPy too, so that they are the same on every device."""

    @classmethod
    def of(cls, rng: Rng, count: int = 1, device: str | torch.device = "cpu") -> Self:
        return cls(count, torch.device(device), rng, None)

    def _pixels(self, draw: Callable[..., np.ndarray], shape: Shape) -> Tensor:
        values = draw((shape[0], *shape[2:], shape[1]), np.float32)
        return sent(np.moveaxis(values, 3, 1), self.device)

    def white(self, shape: Shape) -> Tensor:
        return self._pixels(self.rng.standard_normal, shape)

    def shares(self, shape: Shape) -> Tensor:
        return self._pixels(self.rng.random, shape)
