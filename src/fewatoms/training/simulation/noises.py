"""The kinds of noise that the denoiser learns. Crops are square, and run from 0 to 255."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from fewatoms.base.bases import TO_YCC, cosines
from fewatoms.training.simulation.camera import developed_noise
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.estimates import Spectrum, frequencies, in_cells
from fewatoms.training.simulation.example import Examples
from fewatoms.training.simulation.filters import blurred, grey, mean, mixed, quantile, sent, std
from fewatoms.training.simulation.jpeg import Jpeg

_MOST_TABULATED, _TABULATED = 40, 128
"""Photons, and rates. Above those, the mean of the Anscombe transform has a closed form."""
_MOST_COUNTED = 1e4
"""More photons are drawn as Gaussian: a card's Poisson numbers have 32 bits."""


def _size(draws: Draws, sigma: Tensor | None, low: float, high: float) -> Tensor:
    """The size asked for; else mostly in the usual range, and sometimes far outside it."""
    if sigma is not None:
        return sigma
    usual = draws.rng.uniform(low, high, draws.count)
    return draws.each(np.where(draws.chance(0.7), usual, draws.factors(0.7, 110)))


def _softened(draws: Draws, clean: Tensor, chance: float, most: float) -> Tensor:
    """Lenses and scanners seldom resolve single pixels, as a reduced photo does."""
    return blurred(clean, draws.each(draws.chance(chance) * draws.factors(0.5, most)))


def _unit(power: Tensor) -> Tensor:
    return power / power.mean((2, 3), keepdim=True)


def _random_spectrum(draws: Draws, clean: Tensor) -> Spectrum:
    """Blurred, ramp-filtered and pink spectra over a white floor, with a variance of 1."""
    (count, channels), rng = clean.shape[:2], draws.rng
    radius, angle = frequencies(clean)
    stretch = draws.each(draws.factors(1, 3) ** draws.chance(0.35))
    direction = draws.each(draws.choice(0, np.pi / 2, rng.uniform(0, np.pi, count)))
    along = (angle - direction).cos() ** 2
    squared = radius**2 * (stretch * along + (1 - along) / stretch) + 1e-3
    ramp = squared ** (draws.uniform(0, 0.8) * draws.switch(0.3 / channels))
    is_chroma = np.arange(channels) > 0
    coarser = (draws.factors(1, 5) ** draws.chance(0.5))[:, None] ** is_chroma
    width = draws.each(draws.factors(0.2, 1.6)[:, None] * coarser)
    steepness = draws.each(draws.choice(rng.uniform(0.5, 1, count), 1, 1, 2))
    blur = (-((squared * width**2) ** steepness).clamp(max=60)).exp()
    pink = (squared + 0.02) ** -draws.each(rng.uniform(0.3, 1.5, (count, channels)))
    pinkness = draws.uniform() ** 3 * draws.switch(0.6)
    power = _unit(blur * ramp) + pinkness * _unit(pink) + draws.log_uniform(5e-4, 1)
    sizes = draws.factors(0.05, 2)[:, None] ** is_chroma * 2 ** rng.random((count, channels))
    power = _unit(power) * draws.each(sizes)
    # The highest frequency is its own mirror image, which a tilted spectrum does not respect.
    power = power + power.flip(2, 3).roll((1, 1), (2, 3))
    mix = cosines(channels) * np.exp(rng.uniform(-0.4, 0.4, (count, 1, channels)))
    mix /= np.linalg.norm(mix, axis=2, keepdims=True)
    return Spectrum(power / mean(power), sent(mix @ mix.mT, draws.device))


def _white_or_not(draws: Draws, clean: Tensor, is_white: np.ndarray) -> Spectrum:
    return Spectrum.white(clean).where(draws, is_white, _random_spectrum(draws, clean))


def exact(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Gaussian, mostly white and even, and told as it is."""
    is_white = draws.chance(0.55)
    spectrum, is_even = _white_or_not(draws, clean, is_white), draws.chance(0.6 + 0.3 * is_white)
    size = _size(draws, sigma, 8, 55) * draws.each(np.where(is_white | (sigma is not None), 1, 0.6))
    drift = draws.uniform(0, 0.5) * draws.each(~is_even) * draws.smooth_field(clean.shape, 70)
    examples = Examples.gaussian(clean, drift.exp() * spectrum.sample(draws), spectrum, size)
    truth = examples.truth and examples.truth._replace(holds=is_even, is_told=is_even)
    return replace(examples, level=size * drift.exp(), truth=truth)


def white(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Mostly told exactly, since its size is often known and is easy to estimate."""
    size, choice = _size(draws, sigma, 8, 55), draws.rng.random(draws.count)
    examples = Examples.gaussian(clean, draws.white(clean.shape), Spectrum.white(clean), size)
    too_low = replace(examples, level=size * draws.uniform(0.78, 1))
    examples = examples.where(draws, choice < 0.26, examples.estimated(draws, 0.06))
    return examples.where(draws, choice < 0.16, too_low)


def lopsided(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """White but far from Gaussian: speckle, its logarithm, rare counts, or two long tails."""
    orders, law = draws.factors(0.8, 6), draws.rng.integers(4, size=draws.count)
    order, rate = draws.each(orders), draws.log_uniform(0.03, 0.5)
    gamma = draws.gamma(order.expand_as(clean)).clamp(min=1e-30)
    centre, variance = (draws.each(special.polygamma(n, orders)) for n in (0, 1))
    noise = (gamma - order) / order.sqrt()
    noise = draws.where(law == 1, lambda: (gamma.log() - centre) / variance.sqrt(), noise)
    noise = draws.where(
        law == 2, lambda: (draws.poisson(rate.expand_as(clean)) - rate) / rate.sqrt(), noise
    )
    noise = draws.where(law == 3, lambda: draws.white(clean.shape) * (gamma / order).sqrt(), noise)
    # Such noise mostly comes with faint, soft pictures.
    clean = _softened(draws, clean, 0.7, 3)
    size = draws.log_uniform(15, 300) if sigma is None else sigma
    return Examples(clean + size * noise, clean, Spectrum.white(clean), size).estimated(draws, 0.1)


def correlated(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    clean, spectrum = _softened(draws, clean, 0.35, 2), _random_spectrum(draws, clean)
    choice, noise = draws.rng.random(draws.count), spectrum.sample(draws)

    def with_heavy_tails() -> Tensor:
        field = draws.smooth_field(clean.shape, draws.factors(1, 6))
        bursts = (draws.uniform(0.1, 0.5) * field).exp()
        return noise * bursts / mean(bursts**2).sqrt()

    noise = draws.where(choice < 0.15, with_heavy_tails, noise)
    examples = Examples.gaussian(clean, noise, spectrum, _size(draws, sigma, 4, 30))
    examples = examples.where(draws, choice < 0.5, examples.estimated(draws, 0.14))
    return replace(examples, truth=examples.truth and examples.truth._replace(holds=choice >= 0.15))


def uneven(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """A level that follows the brightness, drifts, or steps along a border."""
    is_white, choice = draws.chance(0.55), draws.rng.random(draws.count)
    spectrum = _white_or_not(draws, clean, is_white)
    clean, field = _softened(draws, clean, 0.3, 2), draws.smooth_field(clean.shape, 70)
    quiet, ratio = field < quantile(field, draws.uniform(0.2, 0.6)), draws.factors(0.01, 1)
    level = torch.where(quiet, draws.each(ratio), 1)
    level = draws.where(choice < 0.6, lambda: (draws.uniform(0.1, 0.8) * field).exp(), level)
    light = grey(clean).clamp(min=0) + draws.log_uniform(5, 100)
    level = draws.where(choice < 0.4, lambda: _unit(light) ** draws.uniform(-0.4, 0.7), level)
    level = level * _size(draws, sigma, 5, 40)
    is_blank = draws.each((choice >= 0.6) & (ratio < 0.1) & draws.chance(0.6))
    ground = draws.where(draws.chance(1 / 3), lambda: mean(clean), 255 * draws.switch(0.5))
    clean = torch.where(quiet & is_blank, ground, clean)
    examples = Examples(clean + level * spectrum.sample(draws), clean, spectrum, level)
    estimate = replace(examples, level=in_cells(draws, level**2))
    estimate = estimate.estimated(draws, draws.each(np.where(is_white, 0.07, 0.17)))
    # A level that follows the picture would give it away.
    return examples.where(draws, (choice < 0.4) | draws.chance(0.7), estimate)


def streaks(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """CT's noise: ramp-filtered, in streaks whose direction turns across the crop."""
    radius, angle = frequencies(clean)
    reach = (radius / draws.log_uniform(1.5, 6)).clamp(max=1)
    power = (radius + 0.03) ** draws.uniform(0.2, 1.1) * (np.pi / 2 * reach).cos() ** 2
    power = power * (1 - reach) ** draws.uniform(0, 2)
    first, sharpness = draws.uniform(0, np.pi), draws.log_uniform(0.3, 12)
    blend = np.pi / 2 * (2 * draws.smooth_field(clean.shape, clean.shape[2])).sigmoid()
    floor, noise = draws.log_uniform(0.01, 0.5), torch.zeros_like(clean)
    for direction, share in (first, blend.cos()), (first + draws.normal(0, 0.35), blend.sin()):
        fan = power * ((sharpness * ((2 * (angle - direction)).cos() - 1)).exp() + floor)
        spectrum = Spectrum.white(clean)._replace(power=(_unit(fan) + 1e-3).expand_as(clean))
        noise = noise + share * spectrum.sample(draws)
    clean = _softened(draws, clean, 0.8, 2)
    noisy = clean + _size(draws, sigma, 3, 30) * noise
    return Examples.measured(draws, noisy, clean).estimated(draws, 0.08)


@cache
def _poisson_table() -> np.ndarray:
    """(counts, rates): the chance of every count, at rates whose roots are evenly spaced."""
    rates = _MOST_TABULATED * np.linspace(0, 1, _TABULATED) ** 2
    return stats.poisson.pmf(np.arange(2 * _MOST_TABULATED + 10)[:, None], rates).round(12)


def _stabilised(counts: Tensor, read: Tensor) -> Tensor:
    return 2 * (counts + 3 / 8 + read**2).clamp(min=0).sqrt()


def _stabilised_mean(rate: Tensor, read: Tensor) -> Tensor:
    chances = sent(_poisson_table(), rate.device)
    errors = sent(special.ndtri((np.arange(32) + 0.5) / 32), rate.device)
    counts = torch.arange(len(chances), device=rate.device)[:, None] + read * errors
    means = _stabilised(counts, read).mean(3)[:, 0] @ chances
    place = ((rate / _MOST_TABULATED).sqrt().clamp(max=1) * (_TABULATED - 1)).flatten(1)
    below = place.long().clamp(max=_TABULATED - 2)
    found = means.gather(1, below).lerp(means.gather(1, below + 1), place - below)
    return torch.where(rate < _MOST_TABULATED, found.view_as(rate), _stabilised(rate - 0.25, read))


def photons(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Counts and read noise after the Anscombe transform. The target is the transform's mean."""
    light = _softened(draws, clean, 0.75, 2.5)
    light = (light - quantile(light, draws.uniform(0, 0.4)) * draws.uniform()).clamp(min=0)
    light = light ** draws.uniform(1, 2) + 1e-3
    usual = draws.log_uniform(0.1, 100) if sigma is None else (mean(clean).clamp(1) / sigma) ** 2
    rate = usual.clamp(max=1e9) * (light / mean(light) + draws.log_uniform(0.003, 0.3))
    read, counted = draws.log_uniform(0.1, 2) * draws.switch(0.6), rate.clamp(max=_MOST_COUNTED)
    rest = rate - counted
    counts = draws.poisson(counted) + rest + (rest + read**2).sqrt() * draws.white(rate.shape)
    target, choice = _stabilised_mean(rate, read), draws.rng.random(draws.count)
    plain = Examples(_stabilised(counts, read), target, Spectrum.white(rate), torch.ones_like(read))
    noise = plain.noisy - target
    # A scanning detector smears each photon along the line.
    smear = draws.where(draws.chance(0.5), lambda: noise.roll(1, 2), noise.roll(1, 3))
    noise = noise + draws.uniform(0, 0.6) * draws.each(choice < 0.5) * smear
    # And a photomultiplier amplifies each differently.
    noise = noise * (draws.uniform(0, 0.35) * draws.switch(0.3) * draws.white(noise.shape)).exp()
    estimate = Examples.measured(draws, target + noise, target).estimated(draws, 0.1)
    return plain.where(draws, choice >= 0.25, estimate)


def _mean_above_zero(values: Tensor, deviation: Tensor) -> Tensor:
    """Of Gaussian noise around these values, clipped at 0."""
    height = (values / deviation).clamp(-9, 9)
    share = (1 + (height / 2**0.5).erf()) / 2
    return values * share + deviation * (-(height**2) / 2).exp() / (2 * np.pi) ** 0.5


def shadows(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Noise clipped at black or white. The target is the mean of the clipped values."""
    spectrum, size = _white_or_not(draws, clean, draws.chance(0.6)), _size(draws, sigma, 5, 40)
    clean = _softened(draws, clean, 0.3, 1.5) * draws.each(draws.choice(1.0, -1.0))
    black = quantile(clean, draws.uniform(0, 0.6)) - size * draws.uniform(0, 0.7)
    light, noise = (clean - black).clamp(min=0), size * spectrum.sample(draws)
    noisy = (light + noise).clamp(min=0)
    target = _mean_above_zero(light, noise.std((2, 3), keepdim=True))
    estimate = Examples.measured(draws, noisy, target).estimated(draws, 0.1)
    return Examples(noisy, target, spectrum, size).where(draws, draws.chance(0.6), estimate)


def grain(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Film: skewed clumps, strongest in the middle tones, and partly shared by the layers."""
    clean = _softened(draws, clean, 0.8, 2)
    clumps = blurred(draws.white(clean.shape), draws.log_uniform(0.4, 1.5))
    clumps = clumps + draws.uniform(0, 4) * grey(clumps)
    clumps = clumps / std(clumps)
    noise = clumps + draws.uniform(-0.35, 0.35) * (clumps**2 - 1)
    noise = noise + draws.uniform(0, 0.4) * draws.white(clean.shape)
    tone = (clean / 255).clamp(0, 1)
    noise = noise * (tone * (1 - tone) + draws.log_uniform(0.02, 0.5)).sqrt()
    noisy = clean + noise * (_size(draws, sigma, 3, 20) / std(noise))
    return Examples.measured(draws, noisy, clean).estimated(draws)


def _stored(
    draws: Draws, clean: Tensor, noise: Tensor, quality: np.ndarray, is_jpeg: np.ndarray
) -> Examples:
    """In 8 bits or as JPEG, told the noise of the flatter parts.

    The target is the mean of many such shots: what clipping and chroma sampling do to all of them
    is no noise, and no estimate would see it.
    """
    deviation, coding = blurred(noise**2, 4).sqrt() + 1e-3, Jpeg.drawn(draws, quality)
    target = _mean_above_zero(clean, deviation) - _mean_above_zero(clean - 255, deviation)
    noisy = (clean + noise).round().clamp(0, 255)
    noisy = draws.where(is_jpeg, lambda: coding(noisy), noisy)
    finest = coding._replace(quality=np.full(draws.count, 100))
    target = target + draws.where(is_jpeg, lambda: blurred(finest(target) - target, 0.5), 0)
    examples = Examples.measured(draws, noisy, target, draws.uniform(0, 1.5)).estimated(draws)
    return replace(examples, compression=(coding, is_jpeg & draws.chance(0.3)))


def noisy_jpeg(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Blocks and ringing over white noise."""
    noise = (draws.log_uniform(3, 25) if sigma is None else sigma) * draws.white(clean.shape)
    quality = draws.rng.integers(50, 96, draws.count)
    return _stored(draws, clean.clamp(0, 255), noise, quality, np.ones(draws.count, bool))


def jpeg(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """Blocks and ringing alone, unless a size is asked for."""
    if sigma is not None:
        return noisy_jpeg(draws, clean, sigma)
    clean, coding = clean.clamp(0, 255), Jpeg.drawn(draws, draws.factors(7, 80))
    ones, white = torch.ones_like(clean[:, :1, :1, :1]), Spectrum.white(clean)
    nothing = white._replace(coherence=0 * white.coherence)
    return Examples(coding(clean), clean, nothing, ones, (coding, np.ones(draws.count, bool)))


def camera(draws: Draws, clean: Tensor, sigma: Tensor | None) -> Examples:
    """A camera's picture, mostly as JPEG."""
    is_soft = draws.switch(0.9)
    clean = blurred(clean, is_soft * draws.log_uniform(0.6, 2.2))
    clean = clean + is_soft * draws.uniform() ** 2 * (clean - blurred(clean, draws.uniform(1, 2)))
    clean = (clean * (draws.uniform(0.35, 1.1) if sigma is None else 1)).clamp(0, 255)
    noise = developed_noise(draws, clean.expand(-1, 3, -1, -1))
    if clean.shape[1] == 1:
        rows = draws.rng.choice([TO_YCC[0], *np.eye(3)], draws.count, p=[0.6, *[0.4 / 3] * 3])
        noise = mixed(rows[:, None], noise)
    if sigma is not None:
        noisy = clean + noise * (sigma / std(noise))
        return Examples.measured(draws, noisy, clean, 1).estimated(draws)
    return _stored(draws, clean, noise, 101 - draws.factors(2, 22), draws.chance(0.75))
