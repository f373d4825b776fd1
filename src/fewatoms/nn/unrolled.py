"""The unrolled denoiser in PyTorch: differentiable, and on any device."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewatoms.base.arrays import to_numpy
from fewatoms.errors import InputError
from fewatoms.weights import (
    LOWEST_LEVEL,
    MEAN_RADIUS,
    Weights,
    atom_noise,
    dilation,
    in_cells,
    shipped,
)

Cells = tuple[Tensor, Tensor]
"""(steps, cells, atoms) factors on the variance of one covariance, and the cell of each patch."""


def local_mean(images: Tensor) -> Tensor:
    for down, across in [(MEAN_RADIUS, 0), (0, MEAN_RADIUS)] * 2:
        window = 2 * down + 1, 2 * across + 1
        images = F.avg_pool2d(images, window, 1, (down, across), count_include_pad=False)
    return images


def _with_even_sides(images: Tensor) -> Tensor:
    for axis in (2, 3):
        if (size := images.shape[axis]) % 2:
            images = torch.cat([images, images.narrow(axis, max(size - 2, 0), 1)], axis)
    return images


def _in_squares(atoms: Tensor) -> Tensor:
    """(..., side, side, C) as filters over squares of 2 x 2 pixels, which convolve faster."""
    return F.pixel_unshuffle(atoms.movedim(-1, -3), 2)


def _convolve(grid: Tensor, filters: Tensor, padding: int, spacing: int = 1) -> Tensor:
    """A convolution with the features on the last axis."""
    return F.conv2d(grid.permute(0, 3, 1, 2), filters, None, 1, padding, spacing).permute(
        0, 2, 3, 1
    )


class UnrolledISTA(nn.Module):
    """What `fa.Unrolled` computes. Its parameters have the names and shapes of `Weights`."""

    analysis: Tensor
    synthesis: Tensor
    squeeze: Tensor
    mix: Tensor
    expand: Tensor
    spectrum: Tensor
    mix_bias: Tensor
    threshold_bias: Tensor
    state_dtype: torch.dtype | None = None
    """Of the codes and the context between steps, which need only a few digits."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.shape = weights.shape
        for name, array in weights.to_arrays().items():
            self.register_parameter(name, nn.Parameter(torch.tensor(array)))

    @classmethod
    def pretrained(cls, channels: int, fast: bool = False) -> "UnrolledISTA":
        """With the shipped weights for 1 or 3 channels."""
        return cls(shipped(channels, fast))

    def to_weights(self) -> Weights:
        return Weights(**{name: to_numpy(p.float()) for name, p in self.named_parameters()})

    def forward(
        self,
        noisy: Tensor,
        noise: float | Tensor,
        level: Tensor | None = None,
        cells: Cells | None = None,
    ) -> Tensor:
        """Denoise (B, C, H, W) images of any size, in any units.

        `noise` is the standard deviation of white noise, for all images or (B,); or the covariance
        of a patch, (n, n) or (B, n, n), in (row, column, channel) order. `level` (B, 1, H, W)
        multiplies the standard deviation pixel by pixel. `cells` lets the spectrum vary too.
        """
        channels, side = self.shape[:2]
        if noisy.ndim != 4 or noisy.shape[1] != channels or not noisy.is_floating_point():
            raise InputError(
                f"noisy must be floats of shape (B, {channels}, H, W), "
                f"not {noisy.dtype} of shape {tuple(noisy.shape)}"
            )
        sigma, covariance = self._size_and_shape(noise, noisy)
        scale = torch.where(sigma > 0, sigma, 1)
        image = _with_even_sides(noisy)
        image = ((image - local_mean(image)) / scale).to(self.analysis.dtype)
        if level is not None:
            level = F.pad(_with_even_sides(level.to(image.dtype)), (side - 2,) * 4, "replicate")
            level = F.avg_pool2d(level, side, 2).clamp(min=LOWEST_LEVEL).permute(0, 2, 3, 1)
        removed = self.run_steps(image, covariance.to(image.dtype), level, cells)
        return noisy - sigma * removed[..., : noisy.shape[2], : noisy.shape[3]]

    def _size_and_shape(self, noise: float | Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
        """Sigma as (B or 1, 1, 1, 1), and the covariance over its square as (B or 1, n, n)."""
        n = self.shape.side**2 * self.shape.channels
        noise = torch.as_tensor(noise, dtype=noisy.dtype, device=noisy.device)
        if noise.shape in ((), (1,), noisy.shape[:1]):
            white = torch.eye(n, dtype=noisy.dtype, device=noisy.device)
            return noise.abs().reshape(-1, 1, 1, 1), white[None]
        if noise.shape not in ((n, n), (1, n, n), (len(noisy), n, n)):
            raise InputError(
                f"noise must be a sigma or a {n} x {n} covariance, for all images or for each, "
                f"not of shape {tuple(noise.shape)}"
            )
        variance = noise.diagonal(0, -2, -1).mean(-1).reshape(-1, 1, 1)
        return variance.sqrt()[..., None], noise / torch.where(variance > 0, variance, 1)

    def run_steps(
        self, image: Tensor, covariance: Tensor, level: Tensor | None, cells: Cells | None = None
    ) -> Tensor:
        """The noise in images that `forward` has prepared. The GPU's fused form overrides it."""
        q = self.shape.side // 2
        with torch.autocast(image.device.type, enabled=False):
            deviations, tilts = atom_noise(self.analysis.flatten(1, 3)[:, None], covariance)
        offsets = (tilts @ self.spectrum + self.mix_bias[:, None])[:, :, None, None]
        y = F.pixel_unshuffle(image, 2).permute(0, 2, 3, 1).contiguous()
        analysis = _in_squares(self.analysis.permute(0, 4, 1, 2, 3))
        synthesis = (_in_squares(self.synthesis) / q**2).movedim(-3, -1).flatten(2)
        mix, deviations = self.mix.permute(0, 4, 3, 1, 2), deviations[:, :, None, None]
        grid, dtype = (len(y), y.shape[1] + q - 1, y.shape[2] + q - 1), self.state_dtype or y.dtype
        z, context = (y.new_zeros((*grid, size), dtype=dtype) for size in self.squeeze.shape[1:])
        learned = analysis, self.squeeze, mix, self.expand, self.threshold_bias, synthesis
        removed = y.new_zeros(())
        for k, arrays in enumerate(zip(deviations, offsets, *learned, strict=True)):
            deviation, offset, filters, squeeze, taps, *rest = arrays
            if cells:
                local = in_cells(deviation[0, 0], offset[0, 0], self.spectrum[k], cells[0][k])
                deviation, offset = (each[cells[1]] for each in local)
            # Pixels can be thousands of sigmas, and half precision would not resolve their detail.
            with torch.autocast(y.device.type, enabled=False):
                codes = _convolve(y - removed, filters, q - 1)
            u, activity = self.activity(z, context, codes, deviation, level, squeeze)
            mixed = _convolve(activity, taps, dilation(k), dilation(k))
            z, context, removed = self.clip(u, context, mixed, offset, deviation, level, *rest)
        return F.pixel_shuffle(removed.permute(0, 3, 1, 2), 2)

    # A step has two parts so that training can compile each once, for all steps.

    def activity(
        self,
        z: Tensor,
        context: Tensor,
        codes: Tensor,
        deviation: Tensor,
        level: Tensor | None,
        squeeze: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The codes before clipping, and features of how far they stand out from the noise."""
        u, deviation = (z + codes).to(z.dtype), deviation if level is None else deviation * level
        size = u.abs()
        activity = (size / size.add(deviation, alpha=2)) @ squeeze
        return u, (activity + context / 2).to(activity.dtype)

    def clip(
        self,
        u: Tensor,
        context: Tensor,
        mixed: Tensor,
        offset: Tensor,
        deviation: Tensor,
        level: Tensor | None,
        expand: Tensor,
        bias: Tensor,
        synthesis: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The clipped codes, the new context, and the noise that the codes make."""
        context = (context / 2 + F.relu(mixed + offset)).to(context.dtype)
        multiples = F.softplus(context @ expand + bias)
        threshold = multiples * (deviation if level is None else deviation * level)
        z = (threshold * F.hardtanh(u / threshold.clamp(min=1e-12))).to(u.dtype)
        return z, context, self._average((z @ synthesis).to(deviation.dtype))

    def _average(self, patches: Tensor) -> Tensor:
        """Add up what the q x q patches around each square put on it."""
        q = self.shape.side // 2
        for axis in (1, 2):
            length = patches.shape[axis] - q + 1
            parts = [
                part.narrow(axis, q - 1 - i, length) for i, part in enumerate(patches.chunk(q, -1))
            ]
            patches = sum(parts[1:], parts[0])
        return patches

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.shape._asdict().items())
