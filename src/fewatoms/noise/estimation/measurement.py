"""Measures the noise's shape over a set of windows, and its size in each block of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy import fft

from fewatoms.base.archive import load_arrays
from fewatoms.base.bases import OPPONENTS
from fewatoms.base.parallel import map_threads, serial_blas
from fewatoms.noise import spectrum
from fewatoms.noise.estimation import blocks, network
from fewatoms.noise.estimation.blocks import PAIRS, Blocks
from fewatoms.noise.estimation.windows import Window
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.statistics import MEDIAN_SIZE

WEIGHTS_FILE = Path(__file__).parents[2] / "models" / "estimator.npz"
_FEWEST_BLOCKS = 4
_FLAT_RADIUS = 12
_BATCH_VALUES = 2**17
_MOST_TILT = 0.2


@dataclass(frozen=True, eq=False)
class Survey:
    """The arrays have one row a block."""

    shape: GaussianNoise
    """Of sigma 1."""
    std: np.ndarray
    """The noise's standard deviation, as it would be without clipping."""
    weight: np.ndarray
    """How far `std` can be trusted. It sums to 1."""
    brightness: np.ndarray
    clipped: np.ndarray
    centre: np.ndarray
    uniform: bool
    """Whether `std` differs between blocks only by error."""
    busyness: float = 1.0
    """The power of a typical block's detail, over that of its noise."""
    still: float = 0.0
    """How much of the trusted blocks lies in runs of one value."""

    @property
    def sigma(self) -> float:
        return float(np.exp(self.weight @ np.log(self.std))) if self.std.all() else 0.0

    @property
    def unevenness(self) -> float:
        """The standard deviation of log `std` between blocks."""
        return math.sqrt(self.weight @ np.log(self.std / self.sigma) ** 2)

    def after_clipping(self) -> "Survey":
        return replace(self, std=self.std * blocks.left_by_clipping(self.clipped))


def _one_block(shape: GaussianNoise, sigma: float, windows: Sequence[Window]) -> Survey:
    values = np.concatenate(
        [w.pixels[... if w.valid is None else w.valid].ravel() for w in windows]
    )
    mean, one = values.mean(dtype=np.float64), np.ones(1)
    return Survey(shape, sigma * one, one, mean * one, 0 * one, np.zeros((1, 2)), uniform=True)


def _rough(windows: Sequence[Window]) -> Survey:
    """White noise from the median size of the finest detail, where whole blocks are too few."""
    details = [np.empty(0)]
    for window in windows:
        detail = window.pixels.astype(np.float64)
        if window.valid is not None:
            detail[~window.valid] = np.nan
        axes = [axis for axis in (0, 1) if detail.shape[axis] > 1]
        for axis in axes:
            detail = np.diff(detail, axis=axis) / math.sqrt(2)
        if axes:
            details.append(detail[np.isfinite(detail)])
    sizes = np.abs(np.concatenate(details))
    sigma = float(np.median(sizes)) / MEDIAN_SIZE if sizes.size else 0.0
    if sigma:
        # The median of integers moves in steps, so a trimmed mean square refines it.
        sigma = math.sqrt(np.mean(sizes[sizes < 3 * sigma] ** 2) / 0.973)
    return _one_block(GaussianNoise.white(1.0, windows[0].pixels.shape[2]), sigma, windows)


def survey_flat(windows: Sequence[Window]) -> Survey:
    """For windows that hold no signal but a plane: the autocovariance of what is left."""
    channels = windows[0].pixels.shape[2]
    radius = min(min(min(w.pixels.shape[:2]) for w in windows) // 6, _FLAT_RADIUS)
    offsets = np.arange(-radius, radius + 1)
    lags = np.ix_(offsets, offsets)
    products = np.zeros((len(offsets), len(offsets), channels, channels))
    counts = np.zeros(products.shape[:2])
    for window in windows:
        valid = np.ones(window.pixels.shape[:2], bool) if window.valid is None else window.valid
        values = window.pixels[valid].astype(np.float64)
        values -= values[0].copy()
        plane = np.column_stack([np.ones(len(values)), *np.nonzero(valid)])
        layers = np.zeros((*valid.shape, channels + 1))
        layers[valid] = np.column_stack(
            [values - plane @ np.linalg.lstsq(plane, values)[0], plane[:, 0]]
        )
        size = [side + radius for side in valid.shape]
        spectra = fft.rfft2(layers, size, (0, 1))
        pairs = spectra[..., :-1, None] * spectra[:, :, None, :-1].conj()
        products += fft.irfft2(pairs, size, (0, 1))[lags]
        counts += fft.irfft2(np.abs(spectra[..., -1]) ** 2, size)[lags]
    taper = np.minimum(2 - 2 * np.abs(offsets) / (radius + 1), 1)
    products *= (np.outer(taper, taper) / counts.clip(min=1))[..., None, None]
    # Sampling error can make the spectrum negative, which no covariance may be.
    size = [4 * radius + 1] * 2
    wrapped = np.zeros((*size, channels, channels))
    wrapped[lags] = products
    powers, directions = np.linalg.eigh(fft.fft2(wrapped, axes=(0, 1)))
    spectrum = (directions * powers.clip(min=0)[..., None, :]) @ directions.conj().mT
    noise = GaussianNoise(fft.fftshift(fft.ifft2(spectrum, axes=(0, 1)).real, (0, 1)))
    sigma = GaussianNoise(products).sigma
    shape = noise.scaled(1 / noise.sigma) if sigma else GaussianNoise.white(1.0, channels)
    return _one_block(shape, sigma, windows)


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    arrays = load_arrays(WEIGHTS_FILE, network.ARCHIVE_KIND)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _coherence(found: Blocks, verdict: network.Verdict, power: np.ndarray) -> np.ndarray:
    """Correlations between opponent channels, from the bands that hold mostly noise."""
    coherence = np.eye(len(power))
    trust = verdict.trust.reshape(len(found), 3, -1) * np.exp(-2 * verdict.log_level)[:, None, None]
    for pair, (a, b) in enumerate(PAIRS if len(power) == 3 else ()):
        weight = np.sqrt(trust[:, a] * trust[:, b]).astype(np.float64)
        cross = np.sum(weight * found.cross_power[:, pair], 0)
        first, second = (np.sum(weight * found.power[:, channel], 0) for channel in (a, b))
        seen = np.sqrt(first * second) + 1e-300
        noise = np.sqrt(power[a] * power[b])
        share = np.minimum(noise * weight.sum(0) / seen, 1) ** 4 * noise * spectrum.areas()
        coherence[a, b] = coherence[b, a] = (
            share[1:] @ (cross / seen)[1:] / (share[1:].sum() + 1e-300)
        )
    values, vectors = np.linalg.eigh(coherence)
    return (vectors * values.clip(min=0.01)) @ vectors.T


def _shape(found: Blocks, verdict: network.Verdict) -> GaussianNoise:
    channels = found.power.shape[1]
    power = np.exp(verdict.log_power.astype(np.float64)).reshape(3, -1)[:channels]
    coherence = _coherence(found, verdict, power)
    # The network may call a spectrum white that is unlike any it has seen, so look at it too.
    if verdict.white > 0 and np.log(power[0, spectrum.RING_OF_BAND > 3]).std() < _MOST_TILT:
        stds = np.sqrt(power @ spectrum.areas())
        lags = (np.outer(stds, stds) * coherence)[None, None]
        variance = np.mean(stds**2)
        if np.abs(np.log(np.linalg.eigvalsh(lags[0, 0]) / variance)).max() < 0.25:
            return GaussianNoise.white(math.sqrt(variance), channels)
    else:
        lags = spectrum.autocovariance(power, coherence)
    return GaussianNoise(OPPONENTS.T @ lags @ OPPONENTS if channels == 3 else lags)


def _strips(window: Window) -> Iterator[Window]:
    """The same blocks in several parts, so that threads can share a large window."""
    height, width, _ = window.pixels.shape
    if window.valid is not None:  # its holes are patched from the whole
        yield window
        return
    step = max(_BATCH_VALUES // (width * blocks.STEP), 4) * blocks.STEP
    for top in range(0, max(height - spectrum.SIDE, 0) + 1, step):
        rows = slice(top, top + step + blocks.STEP)
        clipped = None if window.clipped is None else window.clipped[rows]
        origin = window.origin[0] + top, window.origin[1]
        yield replace(window, pixels=window.pixels[rows], origin=origin, clipped=clipped)


def _batches(windows: Sequence[Window]) -> Iterator[Sequence[Window]]:
    """Windows of one shape, enough to share the cost of each NumPy call."""
    strips = (strip for window in windows for strip in _strips(window))
    for shape, run in groupby(strips, lambda window: window.pixels.shape):
        alike, count = list(run), max(_BATCH_VALUES // math.prod(shape), 1)
        yield from (alike[start : start + count] for start in range(0, len(alike), count))


def survey(windows: Sequence[Window], threads: int | None) -> Survey:
    # A power of two, which keeps squares within float32 and changes no digit.
    unit = 2.0 ** np.frexp(max(max(w.pixels.max(), -w.pixels.min()) for w in windows))[1].item()

    def measure(batch: Sequence[Window]) -> Blocks | None:
        return blocks.measure([window.patched() for window in batch], 256 / unit)

    parts = [part for part in map_threads(measure, _batches(windows), threads) if part]
    if sum(map(len, parts)) < _FEWEST_BLOCKS:
        return _rough(windows)
    found = Blocks.joined(parts)
    with serial_blas():
        batch = network.Features(*(part[None] for part in network.features(found)))
        verdict = network.Verdict(*(part[0] for part in network.judge(shipped_weights(), batch)))
        noise = _shape(found, verdict)
    std = np.exp(verdict.log_level.astype(np.float64)) * (noise.sigma * unit / 256)
    fine = spectrum.areas() * (spectrum.RING_OF_BAND > 1)
    detail = found.power[:, 0] @ fine / (np.exp(verdict.log_power[: spectrum.BANDS]) @ fine)
    weight = verdict.doubt.astype(np.float64) ** -2
    return Survey(
        noise.scaled(1 / noise.sigma),
        std,
        weight / weight.sum(),
        found.brightness * (unit / 256),
        found.clipped,
        found.centre,
        bool(verdict.uniform > 0),
        float(np.median(detail / np.exp(2 * verdict.log_level))),
        float(weight @ found.still / weight.sum()),
    )
