"""The kinds of noise that the denoiser learns. Crops are (side, side, C), from 0 to 255."""

import io
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from PIL import Image
from scipy import special, stats

from fewatoms.base.bases import TO_YCC, cosines
from fewatoms.image import JpegCoding
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.quantisation import quantisation_noise
from fewatoms.training.camera import camera_noise
from fewatoms.training.draws import Rng, blurred, log_uniform, smooth_field
from fewatoms.training.simulation.estimates import (
    Spectrum,
    frequencies,
    in_cells,
    misjudged_level,
    roughness,
)

_MOST_TABULATED = 40
"""Photons. Above this, the mean of the Anscombe transform has a closed form."""


@dataclass(frozen=True)
class Example:
    noisy: np.ndarray
    target: np.ndarray
    spectrum: Spectrum | None
    level: np.ndarray | float = 1.0
    """Multiplies the spectrum's standard deviation."""
    compression: GaussianNoise | None = None
    """What JPEG's tables add to the spectrum."""
    truth: tuple[Spectrum, float] | None = None
    """The true spectrum and level, if the noise is Gaussian and even."""

    @classmethod
    def gaussian(cls, rng: Rng, clean: np.ndarray, spectrum: Spectrum, sigma: float) -> Self:
        noisy = clean + sigma * spectrum.sample(rng)
        return cls(noisy, clean, spectrum, sigma, truth=(spectrum, sigma))

    @property
    def is_told_truly(self) -> bool:
        spectrum, level = self.truth or (None, 0)
        return self.spectrum is spectrum and bool(np.all(self.level == level))

    def told(self, side: int) -> tuple[float, np.ndarray, np.ndarray]:
        """Sigma; over its square, a patch's covariance; and an (H, W, 1) level near 1."""
        level = np.broadcast_to(self.level, (*self.noisy.shape[:2], 1))
        size = np.sqrt(np.mean(level**2))
        parts = self.spectrum and self.spectrum.noise(side).scaled(size), self.compression
        covariance = np.sum([part.patch_covariance(side) for part in parts if part], 0)
        variance = covariance.diagonal().mean()
        return float(np.sqrt(variance)), covariance / variance, level / size


def _size(rng: Rng, sigma: float | None, low: float, high: float) -> float:
    """The size asked for; else mostly in the usual range, and sometimes far outside it."""
    return sigma or (rng.uniform(low, high) if rng.random() < 0.7 else log_uniform(rng, 0.7, 110))


def _softened(rng: Rng, clean: np.ndarray, chance: float, most: float) -> np.ndarray:
    """Lenses and scanners seldom resolve single pixels, as a reduced photo does."""
    return blurred(clean, log_uniform(rng, 0.5, most)) if rng.random() < chance else clean


def _estimated(rng: Rng, example: Example, spread: float = 0.17) -> Example:
    assert example.spectrum is not None
    return replace(
        example,
        spectrum=example.spectrum.misjudged(rng, spread * rng.uniform(0.3, 1.3)),
        level=example.level * misjudged_level(rng, example.noisy, spread),
    )


def _measured(rng: Rng, noisy: np.ndarray, target: np.ndarray, shyness: float = 0) -> Example:
    """With the noise's own level and spectrum. `shyness` draws both to those of flat places."""
    noise = noisy - target
    variance = np.mean(noise**2, 2, keepdims=True) + 1e-6
    weight = roughness(noisy) ** -shyness if shyness else np.ones_like(variance)
    local = in_cells(rng, blurred(variance * weight, 5) / blurred(weight, 5))
    level = (local / local.mean()) ** rng.uniform(0.2, 1)
    return Example(noisy, target, Spectrum.of(noise / level, np.sqrt(weight)), level)


def white(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """Mostly told exactly, since its size is often known and is easy to estimate."""
    sigma = _size(rng, sigma, 8, 55)
    example, choice = Example.gaussian(rng, clean, Spectrum.white(clean.shape), sigma), rng.random()
    if choice < 0.16:
        return replace(example, level=sigma * rng.uniform(0.78, 1))
    return _estimated(rng, example, 0.06) if choice < 0.26 else example


def lopsided(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """White but far from Gaussian: speckle, its logarithm, rare counts, or two long tails."""
    shape, order = clean.shape, log_uniform(rng, 0.8, 6)
    match int(rng.integers(4)):
        case 0:
            noise = (rng.standard_gamma(order, shape) - order) / np.sqrt(order)
        case 1:
            noise = np.log(rng.standard_gamma(order, shape)) - special.digamma(order)
            noise /= np.sqrt(special.polygamma(1, order))
        case 2:
            rate = log_uniform(rng, 0.03, 0.5)
            noise = (rng.poisson(rate, shape) - rate) / np.sqrt(rate)
        case _:
            noise = rng.standard_normal(shape) * np.sqrt(rng.standard_gamma(order, shape) / order)
    # Such noise mostly comes with faint, soft pictures.
    clean, sigma = _softened(rng, clean, 0.7, 3), sigma or log_uniform(rng, 15, 300)
    return _estimated(rng, Example(clean + sigma * noise, clean, Spectrum.white(shape), sigma), 0.1)


def _random_spectrum(rng: Rng, shape: tuple[int, ...]) -> Spectrum:
    """Blurred, ramp-filtered and pink spectra over a white floor, with a variance of 1."""
    side, _, channels = shape
    radius, angle = frequencies(side)
    stretch = log_uniform(rng, 1, 3) if rng.random() < 0.35 else 1
    turn = angle - rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    squared = radius**2 * (stretch * np.cos(turn) ** 2 + np.sin(turn) ** 2 / stretch) + 1e-3
    ramp = squared ** (rng.uniform(0, 0.8) * (rng.random() < 0.3 / channels))
    blur, steepness = log_uniform(rng, 0.2, 1.6), rng.choice([rng.uniform(0.5, 1), 1, 1, 2])
    pinkness, floor = rng.random() ** 3 * (rng.random() < 0.6), log_uniform(rng, 5e-4, 1)
    coarser, chroma = log_uniform(rng, 1, 5) ** rng.integers(2), log_uniform(rng, 0.05, 2)
    powers = []
    for width, size in [(blur, 1), *[(blur * coarser, chroma)] * (channels - 1)]:
        power = np.exp(-((squared * width**2) ** steepness)) * ramp
        pink = (squared + 0.02) ** -rng.uniform(0.3, 1.5)
        power = power / power.mean() + pinkness * pink / pink.mean() + floor
        powers.append(power / power.mean() * size * log_uniform(rng, 0.7, 1.4))
    # The highest frequency is its own mirror image, which a tilted spectrum does not respect.
    power = np.stack(powers).astype(np.float32)
    power = power + np.roll(power[:, ::-1, ::-1], 1, (1, 2))
    mix = cosines(channels) * np.exp(rng.uniform(-0.4, 0.4, channels))
    mix /= np.linalg.norm(mix, axis=1, keepdims=True)
    return Spectrum(power / power.mean(), mix @ mix.T)


def _bursts(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """A factor of unit power that gives noise heavy tails."""
    factor = np.exp(rng.uniform(0.1, 0.5) * smooth_field(rng, shape, log_uniform(rng, 1, 6)))
    return factor / np.sqrt(np.mean(factor**2))


def correlated(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    clean, spectrum = _softened(rng, clean, 0.35, 2), _random_spectrum(rng, clean.shape)
    example, choice = Example.gaussian(rng, clean, spectrum, _size(rng, sigma, 4, 30)), rng.random()
    if choice < 0.5:
        return example
    if choice < 0.65:
        noisy = clean + (example.noisy - clean) * _bursts(rng, clean.shape)
        example = replace(example, noisy=noisy, truth=None)
    return _estimated(rng, example, 0.14)


def uneven(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """A level that follows the brightness, drifts, or steps along a border."""
    is_white, choice = rng.random() < 0.55, rng.random()
    spectrum = Spectrum.white(clean.shape) if is_white else _random_spectrum(rng, clean.shape)
    clean, field = _softened(rng, clean, 0.3, 2), smooth_field(rng, clean.shape, 70)
    if choice < 0.4:
        grey = clean.mean(2, keepdims=True).clip(min=0) + log_uniform(rng, 5, 100)
        level = (grey / grey.mean()) ** rng.uniform(-0.4, 0.7)
    elif choice < 0.6:
        level = np.exp(rng.uniform(0.1, 0.8) * field)
    else:
        quiet, ratio = field < np.quantile(field, rng.uniform(0.2, 0.6)), log_uniform(rng, 0.01, 1)
        level = np.where(quiet, ratio, 1)
        if ratio < 0.1 and rng.random() < 0.6:
            clean = np.where(quiet, np.float32(rng.choice([0, clean.mean(), 255])), clean)
    level = level * _size(rng, sigma, 5, 40)
    example = Example(clean + level * spectrum.sample(rng), clean, spectrum, level)
    if choice >= 0.4 and rng.random() < 0.3:  # a level that follows the picture would give it away
        return example
    example = replace(example, level=in_cells(rng, level**2))
    return _estimated(rng, example, 0.07 if is_white else 0.17)


def streaks(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """CT's noise: ramp-filtered, in streaks whose direction turns across the crop."""
    (radius, angle), channels = frequencies(len(clean)), clean.shape[2]
    reach = np.minimum(radius / log_uniform(rng, 1.5, 6), 1)
    power = (radius + 0.03) ** rng.uniform(0.2, 1.1) * np.cos(np.pi / 2 * reach) ** 2
    power = power * (1 - reach) ** rng.uniform(0, 2)
    first, sharpness, turn = rng.uniform(0, np.pi), log_uniform(rng, 0.3, 12), rng.normal(0, 0.35)
    blend = np.pi / 2 * special.expit(2 * smooth_field(rng, clean.shape, len(clean)))
    floor, noise = log_uniform(rng, 0.01, 0.5), np.zeros_like(clean)
    for direction, share in (first, np.cos(blend)), (first + turn, np.sin(blend)):
        fan = power * (np.exp(sharpness * (np.cos(2 * (angle - direction)) - 1)) + floor)
        fans = np.stack([fan / fan.mean() + 1e-3] * channels).astype(np.float32)
        noise += share * Spectrum(fans, np.eye(channels)).sample(rng)
    clean = _softened(rng, clean, 0.8, 2)
    noisy = clean + _size(rng, sigma, 3, 30) * noise
    return _estimated(rng, _measured(rng, noisy, clean), 0.08)


@cache
def _poisson_table() -> tuple[np.ndarray, np.ndarray]:
    """Rates, and for each the chance of every count."""
    rates = _MOST_TABULATED * np.linspace(0, 1, 128) ** 2
    return rates, stats.poisson.pmf(np.arange(2 * _MOST_TABULATED + 10), rates[:, None])


def photons(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """Counts and read noise after the Anscombe transform. The target is the transform's mean."""
    light = _softened(rng, clean, 0.75, 2.5)
    light = (light - np.quantile(light[::4, ::4], rng.uniform(0, 0.4)) * rng.random()).clip(min=0)
    light = light ** rng.uniform(1, 2) + 1e-3
    mean = log_uniform(rng, 0.1, 100) if sigma is None else (max(clean.mean(), 1) / sigma) ** 2
    rate = min(mean, 1e9) * (light / light.mean() + log_uniform(rng, 0.003, 0.3))
    read = log_uniform(rng, 0.1, 2) * (rng.random() < 0.6)

    def stabilised(counts: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(np.maximum(counts + 3 / 8 + read**2, 0))

    noisy = stabilised(rng.poisson(rate) + read * rng.standard_normal(rate.shape))
    (rates, chances), draws = _poisson_table(), special.ndtri((np.arange(32) + 0.5) / 32)
    means = chances @ stabilised(np.arange(chances.shape[1])[:, None] + read * draws).mean(1)
    target = np.where(
        rate < _MOST_TABULATED, np.interp(rate, rates, means), stabilised(rate - 1 / 4)
    )
    noise, choice = noisy - target, rng.random()
    if choice < 0.25:
        return Example(noisy, target, Spectrum.white(clean.shape))
    if choice < 0.5:  # a scanning detector smears each photon along the line
        noise = noise + rng.uniform(0, 0.6) * np.roll(noise, 1, rng.integers(2))
    if rng.random() < 0.3:  # and a photomultiplier amplifies each differently
        noise = noise * np.exp(rng.uniform(0, 0.35) * rng.standard_normal(noise.shape))
    return _estimated(rng, _measured(rng, target + noise, target), 0.1)


def _mean_above_zero(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Of Gaussian values that are clipped at 0."""
    height = mean / deviation
    return mean * special.ndtr(height) + deviation * np.exp(-(height**2) / 2) / np.sqrt(2 * np.pi)


def shadows(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """Noise clipped at black or white. The target is the mean of the clipped values."""
    is_white, sigma = rng.random() < 0.6, _size(rng, sigma, 5, 40)
    spectrum = Spectrum.white(clean.shape) if is_white else _random_spectrum(rng, clean.shape)
    clean = _softened(rng, clean, 0.3, 1.5) * rng.choice([1, -1])
    black = np.quantile(clean[::4, ::4], rng.uniform(0, 0.6)) - sigma * rng.uniform(0, 0.7)
    light, noise = (clean - black).clip(min=0), sigma * spectrum.sample(rng)
    noisy, target = (light + noise).clip(min=0), _mean_above_zero(light, noise.std((0, 1)))
    if rng.random() < 0.4:
        return Example(noisy, target, spectrum, sigma)
    return _estimated(rng, _measured(rng, noisy, target), 0.1)


def grain(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """Film: skewed clumps, strongest in the middle tones, and partly shared by the layers."""
    clean, skew = _softened(rng, clean, 0.8, 2), rng.uniform(-0.35, 0.35)
    clumps = blurred(rng.standard_normal(clean.shape, np.float32), log_uniform(rng, 0.4, 1.5))
    clumps = clumps + rng.uniform(0, 4) * clumps.mean(2, keepdims=True)
    clumps /= clumps.std()
    noise = clumps + skew * (clumps**2 - 1) + rng.uniform(0, 0.4) * rng.normal(size=clean.shape)
    tone = (clean / 255).clip(0, 1)
    noise *= np.sqrt(tone * (1 - tone) + log_uniform(rng, 0.02, 0.5))
    noisy = clean + noise * _size(rng, sigma, 3, 20) / noise.std()
    return _estimated(rng, _measured(rng, noisy, clean))


def _compressed(image: np.ndarray, quality: int, layout: int) -> tuple[np.ndarray, GaussianNoise]:
    """The image after JPEG, and the noise that its tables stand for.

    `layout` seeds where the blocks lie and how the chroma is sampled.
    """
    rng = np.random.default_rng(layout)
    top, left = 2 * rng.integers(8, size=2)
    padded = np.pad(np.rint(image).clip(0, 255), [(top, 0), (left, 0), (0, 0)], "reflect")
    file, sampling = io.BytesIO(), int(rng.choice([0, 1, 2, 2]))
    picture = Image.fromarray(padded.astype(np.uint8).squeeze())
    picture.save(file, "JPEG", quality=quality, subsampling=sampling * (image.shape[2] == 3))
    with Image.open(file, formats=["JPEG"]) as opened:
        tables = np.reshape(list(opened.quantization.values()), (-1, 8, 8))  # type: ignore[attr-defined]
        decoded = np.atleast_3d(np.asarray(opened, np.float32))[top:, left:]
    step = [(1, 1), (1, 2), (2, 2)][sampling] if len(tables) > 1 else (1, 1)
    coding = JpegCoding(tables[[0, 1, 1][: image.shape[2]]].astype(np.float64), step)
    return decoded, quantisation_noise(coding)


def _stored(rng: Rng, clean: np.ndarray, noise: np.ndarray, quality: int | None) -> Example:
    """In 8 bits or as JPEG, told the noise of the flatter parts.

    The target is the mean of many such shots: what clipping and chroma sampling do to all of them
    is no noise, and no estimate would see it.
    """
    deviation = np.sqrt(blurred(noise**2, 4)) + 1e-3
    target = _mean_above_zero(clean, deviation) - _mean_above_zero(clean - 255, deviation)
    noisy, compression = np.rint(clean + noise).clip(0, 255), None
    if quality is not None:
        layout = int(rng.integers(2**32))
        noisy, compression = _compressed(noisy, quality, layout)
        target = target + blurred(_compressed(target, 100, layout)[0] - target, 0.5)
    example = _estimated(rng, _measured(rng, noisy, target, rng.uniform(0, 1.5)))
    return replace(example, compression=compression if rng.random() < 0.3 else None)


def jpeg(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """Blocks and ringing, alone or over white noise."""
    clean = clean.clip(0, 255)
    if sigma is None and rng.random() < 0.8:
        quality = round(log_uniform(rng, 7, 80))
        noisy, compression = _compressed(clean, quality, int(rng.integers(2**32)))
        return Example(noisy, clean, None, compression=compression)
    noise = (sigma or log_uniform(rng, 3, 25)) * rng.standard_normal(clean.shape, np.float32)
    return _stored(rng, clean, noise, int(rng.integers(50, 96)))


def camera(rng: Rng, clean: np.ndarray, sigma: float | None) -> Example:
    """A camera's picture, mostly as JPEG."""
    if rng.random() < 0.9:
        clean = blurred(clean, log_uniform(rng, 0.6, 2.2))
        clean = clean + rng.random() ** 2 * (clean - blurred(clean, rng.uniform(1, 2)))
    clean = (clean * (rng.uniform(0.35, 1.1) if sigma is None else 1)).clip(0, 255)
    noise = camera_noise(rng, np.broadcast_to(clean, (*clean.shape[:2], 3)))
    if clean.shape[2] == 1:
        noise = noise @ (TO_YCC[0] if rng.random() < 0.6 else np.eye(3)[rng.integers(3)])[:, None]
    if sigma is not None:
        return _estimated(rng, _measured(rng, clean + noise * sigma / noise.std(), clean, 1))
    quality = 101 - round(log_uniform(rng, 2, 22)) if rng.random() < 0.75 else None
    return _stored(rng, clean, noise, quality)
