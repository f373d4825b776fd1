"""Random noise of known covariance, added to clean crops on their own device."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewatoms.base.bases import cosines

_BLOCK = 8


class Batch(NamedTuple):
    """Examples as (B, C, H, W), in units of each one's sigma."""

    noisy: Tensor
    target: Tensor
    covariance: Tensor
    level: Tensor


def _unit(power: Tensor) -> Tensor:
    return power / power.mean((2, 3), keepdim=True)


def _tone(images: Tensor) -> Tensor:
    grey = images.mean(1, keepdim=True)
    return ((grey - grey.mean((2, 3), keepdim=True)) / 128).clamp(-2, 2)


def _blurred(images: Tensor, width: Tensor) -> Tensor:
    taps = torch.exp(-0.5 * (torch.arange(-6, 7, device=images.device) / width) ** 2)
    taps = (taps / taps.sum(-1, keepdim=True)).repeat_interleave(images.shape[1], 0)
    flat = F.pad(images, (6,) * 4, "reflect").flatten(0, 1)[None]
    flat = F.conv2d(F.conv2d(flat, taps, groups=len(taps)), taps.mT, groups=len(taps))
    return flat.view(images.shape)


class Simulator:
    """Draws the noise for one batch of clean crops, which have a range of about 255."""

    def __init__(self, clean: Tensor, side: int, seed: int) -> None:
        self.clean, self.side, self.device = clean, side, clean.device
        self.count, self.channels, self.crop, _ = clean.shape
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.colours = torch.tensor(cosines(self.channels).T).to(clean)

    def uniform(
        self, low: float = 0, high: float = 1, shape: tuple[int, ...] = (1, 1, 1)
    ) -> Tensor:
        draws = torch.rand(self.count, *shape, generator=self.generator, device=self.device)
        return low + (high - low) * draws

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator, device=self.device)

    def batch(self, kind: str, sigma: Tensor | None) -> Batch:
        """With a kind of noise from `Training.noise`, and of a random size unless given one."""
        plain = self._gaussian(
            self.uniform() < (1 if kind == "white" else 0.55), kind != "white", sigma
        )
        if kind != "camera":
            return plain
        chosen = self.uniform() < 0.75
        return Batch(
            *(
                torch.where(chosen[:, 0] if a.ndim == 3 else chosen, a, b)
                for a, b in zip(self._camera(sigma), plain, strict=True)
            )
        )

    def _spectra(self, field: int) -> Tensor:
        """Blurred (cameras), ramp-filtered (CT) and pink spectra over a white floor."""
        u, per_channel = self.uniform, (self.channels, 1, 1)
        down = 2 * math.pi * torch.fft.fftfreq(field, device=self.device)[:, None]
        across = 2 * math.pi * torch.fft.rfftfreq(field, device=self.device)
        angle, stretch = u(0, math.pi), torch.exp(u(-0.7, 0.7) * (u() < 0.35))
        along = (across * angle.cos() + down * angle.sin()) * stretch
        squared = along**2 + ((down * angle.cos() - across * angle.sin()) / stretch) ** 2 + 1e-3
        blur = torch.exp(u(-1.4, 0.4))
        if self.channels == 3:
            blur = torch.cat([blur, blur * torch.exp(u(0, 1.7) + u(-0.15, 0.15, (2, 1, 1)))], 1)
        ramp = squared ** (u(0, 0.8) * (u() < (0.35 if self.channels == 1 else 0.1)))
        blurred = _unit(torch.exp(-((squared * blur**2) ** u(0.5, 1.2).clamp(max=1))) * ramp)
        pink = _unit((squared + 0.02) ** -u(0.3, 1.5, per_channel)) * u(shape=per_channel) ** 3
        return _unit(blurred + pink * (u() < 0.6) + 10 ** u(-3, -0.3))

    def _stationary(self, white: Tensor) -> tuple[Tensor, Tensor]:
        """Gaussian noise of unit power, and its covariance over one patch."""
        u, field = self.uniform, self.crop + _BLOCK
        power = torch.where(white, 1.0, self._spectra(field))
        mix = self.colours.expand(self.count, -1, -1)
        if self.channels == 3:
            chroma = torch.exp(u(-1.5, 0.4, (1, 1)) + u(-0.25, 0.25, (1, 2)))
            tinted = torch.exp(u(-0.3, 0.3, (3, 1))) * mix * F.pad(chroma, (1, 0), value=1)
            mix = torch.where(white[:, 0], mix, tinted)
        spectrum = torch.fft.rfft2(self.normal(self.channels, field, field)) * power.sqrt()
        noise = torch.fft.irfft2(spectrum)[..., : self.crop, : self.crop]
        place = torch.arange(self.side**2, device=self.device)
        down, across = (
            (at[:, None] - at) % field for at in (place // self.side, place % self.side)
        )
        lags = torch.fft.irfft2(power)[:, :, down, across]
        covariance = torch.einsum("bjpq,bcj,bdj->bpcqd", lags, mix, mix).flatten(3).flatten(1, 2)
        total = covariance.diagonal(0, 1, 2).mean(1)[:, None, None]
        return torch.einsum("bcj,bjhw->bchw", mix / total.sqrt(), noise), covariance / total

    def _gaussian(self, white: Tensor, uneven: bool, sigma: Tensor | None) -> Batch:
        u = self.uniform
        noise, covariance = self._stationary(white)
        slope = u(-1, 1) * (u() < torch.where(white, 0.1 * uneven, 0.5))
        # Real noise is never known exactly: half the correlated examples are told it wrongly.
        error = (~white & (u() < 0.5)) * (u(-0.15, 0.15) + u(-0.25, 0.25) * _tone(self.clean))
        if sigma is None:
            usual = u(8, 60) * torch.where(white, 1.0, 0.5)
            sigma = torch.where(u() < 0.65, usual, torch.exp(u(math.log(0.7), math.log(110))))
        noisy = self.clean + sigma * noise * torch.exp(slope * _tone(self.clean) + error)
        # The level is read from the noisy image, since the true one would reveal the target.
        seen = F.avg_pool2d(noisy, 7, 1, 3, count_include_pad=False)
        return Batch(noisy / sigma, self.clean / sigma, covariance, torch.exp(slope * _tone(seen)))

    def _quantised(self, images: Tensor) -> Tensor:
        """JPEG's rounding of block DCTs, with steps near the noise's standard deviation."""
        dct, ramp = torch.tensor(cosines(_BLOCK)).to(images), torch.arange(_BLOCK).to(images)
        blocks = F.pad(images, (0, -self.crop % _BLOCK) * 2, "reflect")
        blocks = blocks.unflatten(3, (-1, _BLOCK)).unflatten(2, (-1, _BLOCK))
        blocks = torch.einsum("ncyixj,ck,ai,bj->nkyxab", blocks, self.colours, dct, dct)
        one = (1,) * 5
        step = self.uniform(0.05, 1, one) * (
            1 + self.uniform(0.1, 0.5, one) * (ramp + ramp[:, None])
        )
        blocks = (blocks / step).round() * step
        images = torch.einsum("nkyxab,ck,ai,bj->ncyixj", blocks, self.colours, dct, dct)
        return images.flatten(4).flatten(2, 3)[..., : self.crop, : self.crop]

    def _camera(self, sigma: Tensor | None) -> Batch:
        """Like a camera's JPEG, whose noise has heavy tails and follows the picture."""
        u = self.uniform
        sigma = torch.exp(u(math.log(2), math.log(20))) if sigma is None else sigma
        clean = _blurred(self.clean, u(0.1, 1.3)) / sigma
        noise, _ = self._stationary(u() < 0)
        grey = clean.mean(1, keepdim=True)
        bursts = _blurred(self.normal(*grey.shape[1:]), u(1, 4))
        noise = noise * torch.exp(u(0, 0.45) * bursts / bursts.std((2, 3), keepdim=True))
        # In-camera filtering leaves more noise on edges, and the tone curve more in some tones.
        edges = _blurred((grey - _blurred(grey, u(1, 2))).abs(), u(1, 2))
        tone = (grey - grey.mean((2, 3), keepdim=True)) / (grey.std((2, 3), keepdim=True) + 10)
        noise = noise * (1 + u(0, 1) * edges / (edges + 1)) * torch.exp(u(-0.5, 0.3) * tone)
        noise = torch.where(u() < 0.75, self._quantised(clean + noise) - clean, noise)
        patches = noise.unfold(2, self.side, 2).unfold(3, self.side, 2)
        patches = patches.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)
        covariance = patches.mT @ patches / patches.shape[1]
        power = covariance.diagonal(0, 1, 2).mean(1)[:, None, None]
        unit = power.sqrt()[..., None] * torch.exp(u(-0.2, 0.1))
        return Batch(
            (clean + noise) / unit, clean / unit, covariance / power, torch.ones_like(grey)
        )
