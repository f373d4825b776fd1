"""The noise that a camera leaves in a developed picture. The estimator learns from it too."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewatoms.base.bases import OPPONENTS
from fewatoms.training.draws import Rng
from fewatoms.training.simulation.draws import Draws, HostDraws
from fewatoms.training.simulation.filters import blurred, grey, mean, mixed, sent, std


def camera_noise(rng: Rng, clean: np.ndarray) -> np.ndarray:
    """`developed_noise` for one (H, W, 3) array."""
    draws = HostDraws.of(rng)
    noise = developed_noise(draws, sent(np.moveaxis(clean, 2, 0)[None], draws.device).float())
    return noise[0].permute(1, 2, 0).contiguous().numpy()


def developed_noise(draws: Draws, clean: Tensor) -> Tensor:
    """For RGB from 0 to 255 with even sides: the noise before rounding and JPEG.

    Sensor noise goes through demosaicing, a colour matrix, the tone curve and the camera's filters.
    """
    tone = (clean / 255).clamp(0, 1)
    noise = _sensor(draws, tone * tone)
    noise = noise + draws.uniform(0, 0.9) * (noise - grey(noise))
    # What of the tone curve follows the filters colours the noise: it is blue on a yellow patch.
    slope = (1 - draws.uniform(0, 0.9) * tone * tone) / (tone + draws.log_uniform(0.05, 0.6))
    after = (draws.uniform() * slope.log()).exp()
    noise = noise * slope / after * (draws.log_uniform(2.5, 22) / std(noise * slope))

    luma, chroma = mixed(OPPONENTS, noise).split([1, 2], 1)
    picture = mixed(OPPONENTS[:1], tone) * (255 / mean(after))
    luma = _filtered_luma(draws, luma, picture)
    chroma = draws.where(
        draws.chance(0.9), lambda: _filtered_chroma(draws, chroma, picture), chroma
    )
    noise = mixed(OPPONENTS.T, torch.cat([luma, chroma], 1)) * after

    def drift(chance: float, most: float, spacing: float | np.ndarray) -> Tensor:
        return draws.where(
            draws.chance(chance),
            lambda: (draws.uniform(0, most) * draws.smooth_field(clean.shape, spacing)).exp(),
            1,
        )

    bursts = draws.factors(2, 12)
    noise = noise * (drift(0.2, 0.25, 80) * drift(0.4, 0.4, bursts))
    return noise * (1.5 / std(noise)).clamp(min=1)


def _sensor(draws: Draws, light: Tensor) -> Tensor:
    """Shot and read noise after white balance and demosaicing."""
    balance = draws.each(np.insert(draws.rng.uniform(1, 2.4, (draws.count, 2)), 1, 1, axis=1))
    # A filter passes some of the other colours too, and with them their photons' noise.
    caught = 0.6 * light + 0.4 * grey(light)
    variance = balance * (caught + draws.log_uniform(0.002, 0.3) * balance)
    return _demosaiced(draws, draws.white(light.shape) * variance.sqrt())


def _beside(images: Tensor, axis: int, distance: int = 1) -> Tensor:
    """The mean of the two pixels that lie this far off along an axis."""
    sides = (distance, distance, 0, 0) if axis == 3 else (0, 0, distance, distance)
    padded, length = F.pad(images, sides, "reflect"), images.shape[axis]
    return (padded.narrow(axis, 0, length) + padded.narrow(axis, 2 * distance, length)) / 2


def _demosaiced(draws: Draws, raw: Tensor) -> Tensor:
    """Interpolates green, then each colour's difference from some of it."""
    down, across = draws.rng.integers(2, size=(2, draws.count, 1, 1, 1))
    colours = (np.arange(2)[:, None] + down) % 2 + (np.arange(2) + across) % 2
    cell = sent(1.0 * (colours == np.arange(3)[:, None, None]), raw.device)
    sites = cell.repeat(1, 1, raw.shape[2] // 2, raw.shape[3] // 2)
    mosaic = raw * sites
    green, others = mosaic[:, 1:2], mosaic[:, :1] + mosaic[:, 2:]
    share = draws.where(~draws.chance(0.5), lambda: 1.0 * (draws.shares(green.shape) < 0.5), 0.5)
    green = green + share * _beside(green, 2) + (1 - share) * _beside(green, 3)
    # Better methods take green's finest detail from red and blue.
    detail = others / 2 - (_beside(others, 2, 2) + _beside(others, 3, 2)) / 4
    green = green + draws.switch(0.6) * detail
    guide = green * draws.each(draws.choice(0.0, 1.0, 1.0, 1.0))
    spread = (mosaic - guide * sites)[:, ::2]
    for axis in 2, 3:
        spread = spread + _beside(spread, axis)
    red, blue = (spread + guide).chunk(2, 1)
    return torch.cat([red, green, blue], 1)


def _standing_out(draws: Draws, detail: Tensor, noise: Tensor) -> Tensor:
    """From 0 to 1: how surely a camera takes the noisy detail for part of the picture."""
    energy = blurred((detail + noise) ** 2, draws.uniform(0.5, 1.5)) / std(noise) ** 2
    return 1 - 1 / (1 + (energy / draws.log_uniform(1.5, 10)) ** 2)


def _filtered_luma(draws: Draws, noise: Tensor, picture: Tensor) -> Tensor:
    """A camera smooths what looks flat and sharpens the rest, noise and all.

    So its noise is larger on edges than where it can be measured, and has heavy tails.
    """
    smoothing, sharpening = draws.uniform(0, 0.9), draws.uniform(0, 1.2)
    noise, kept = blurred(noise, draws.uniform(0.3, 0.9)), torch.zeros_like(noise)
    scales: list[tuple[Tensor | float, Tensor | float]]
    scales = [(draws.uniform(0.7, 1.2), 1), (2, draws.uniform(0, 0.8))]
    for width, share in scales:
        smooth, base = blurred(torch.cat([noise, picture], 1), width).chunk(2, 1)
        edges = _standing_out(draws, picture - base, noise - smooth)
        gain = (1 - share * smoothing * (1 - edges)) * (1 + share * sharpening)
        kept = kept + gain * (noise - smooth)
        noise, picture = smooth, base
    return kept + noise


def _filtered_chroma(draws: Draws, noise: Tensor, picture: Tensor) -> Tensor:
    """Smoothed into blotches, less so across edges."""
    edges = blurred((picture - blurred(picture, 1.5)).abs(), 1.5)
    left = draws.log_uniform(0.02, 0.5) + 0.4 * draws.uniform() ** 2 * edges / (edges + 8)
    near = blurred(noise, draws.log_uniform(0.6, 2))
    blotches = blurred(near, draws.uniform(2, 5)).lerp(near, draws.uniform())
    return draws.uniform(0.6, 1.4) * blotches.lerp(noise, left)
