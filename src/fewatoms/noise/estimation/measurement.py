"""The noise in each cell of a sample, and its mean spectrum."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fewatoms.base.devices import run_on
from fewatoms.noise import spectrum
from fewatoms.noise.estimation import cells, direct
from fewatoms.noise.estimation.cells import STEP, Gauge
from fewatoms.noise.estimation.field import NoiseField, ceiling, detail_power, noise_power
from fewatoms.noise.estimation.network import Ranges
from fewatoms.noise.estimation.sample import Sample
from fewatoms.noise.estimation.shades import Shades
from fewatoms.noise.gaussian import GaussianNoise

_THINNEST = 8
_FLAT_SPECTRUM, _FLAT_CELL, _EQUAL_CHANNELS = 0.11, 0.6, 0.15
"""In log power: how far an estimate of white noise strays from white, and more so for few cells."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """The arrays are (planes, rows, columns) of cells."""

    mean: GaussianNoise
    std: np.ndarray
    weight: np.ndarray
    """How plainly a cell shows its noise. It sums to 1."""
    brightness: np.ndarray
    centre: np.ndarray
    """(..., 2): where the cell lies in the image."""
    active: np.ndarray
    field: NoiseField | None = None
    is_even: bool = True
    """Whether the field gives the mean everywhere in the sample."""
    visible: float = 1.0
    """The share of the noise that a Wiener filter would remove."""
    clipped: np.ndarray | None = None
    """The share of each cell's values that lie at an end of their range."""
    shades: Shades | None = None

    def with_ends(self, sample: Sample, ends: tuple[float, float]) -> Self:
        variances = self.mean.covariance.diagonal()
        noisy = np.flatnonzero(variances > 0.01 * variances.max())  # and not blank
        marks = ((sample.planes == ends[0]) | (sample.planes == ends[1])).view(np.uint8)
        at_ends = sum(marks[..., c] for c in noisy) * sample.data / np.float32(len(noisy))
        whole = self.field is None
        return replace(
            self, clipped=at_ends.mean(keepdims=True) if whole else cells.shares(at_ends)
        )

    @property
    def typical(self) -> float:
        """The standard deviation where it is plainest."""
        return math.exp(np.sum(self.weight * np.log(self.std))) if self.mean.sigma else 0.0


def _single(noise: GaussianNoise, sample: Sample) -> Measurement:
    one, mean = np.ones((1, 1, 1)), sample.planes[sample.data].mean(dtype=np.float64)
    return Measurement(noise, noise.sigma * one, one, mean * one, np.zeros((1, 1, 1, 2)), one > 0)


def in_flat_region(sample: Sample) -> Measurement:
    return _single(direct.in_flat_region(sample), sample)


def measure(sample: Sample, threads: int | None) -> Measurement:
    if min(sample.planes.shape[1:3]) < _THINNEST:
        return _single(direct.nugget(sample), sample)
    gauge = Gauge.of(sample.planes, sample.valid)
    in_cells = partial(cells.measure, gauge=gauge, threads=threads)
    found = run_on(sample.device, in_cells, sample.planes, sample.valid)
    if not (active := found.active > 0).any():
        return _single(direct.nugget(sample), sample)
    repeats = len(active) / len(set(map(tuple, sample.origins)))
    ranges = Ranges.of(found, gauge.unit, repeats)
    power, context = run_on(sample.device, partial(noise_power, ranges=ranges), found)
    power *= (factors := ceiling(power[active], found.power[active]))
    mean, lags = _mean_spectrum(power[active], gauge.axes, repeats)
    # What is put down to error in the mean must not come back as each cell's departure from it.
    correction = (mean / (power[active].mean(0) + 1e-7 * mean.mean())).astype(np.float32)
    power, factors = power * correction, factors * correction
    field = NoiseField(gauge, ranges, context, mean, factors, whole=(found, power))

    variance = (power @ spectrum.areas()).mean(-1)
    share = (detail_power(power).sum(-1) / (detail_power(found.power).sum(-1) + 1e-30)).clip(max=1)
    weight = np.where(active, share.astype(np.float64) ** 2 + 1e-12, 0)
    removed = detail_power(power * (power / (found.power + power))).sum(-1)
    rows, columns = np.indices(active.shape[1:])
    return Measurement(
        GaussianNoise(lags * gauge.unit**2),
        np.sqrt(variance) * gauge.unit,
        weight / weight.sum(),
        found.brightness.astype(np.float64),
        sample.origins[:, None, None] + STEP * (np.stack([rows, columns], -1) + 1),
        active,
        field,
        field.departures(found, power).are_slight(active),
        float(2 * removed[active].sum() / detail_power(power[active]).sum()),
    )


def _mean_spectrum(
    power: np.ndarray, axes: np.ndarray, repeats: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cells' mean (C, BINS) and its lags, as white noise if it cannot be told from that."""
    tolerance = _FLAT_SPECTRUM**2 + _FLAT_CELL**2 / max(len(power) / repeats, 9)
    area, power = spectrum.areas(), power.mean(0, np.float64)
    power = power + 1e-7 * np.mean(power @ area)
    variances = power @ area
    weight = np.outer(variances, area + 1 / spectrum.BINS) / (2 * variances.sum())
    logs = np.log(power / variances[:, None])
    # Blotches stay if white noise is taken for finer, but the opposite mistake costs little.
    is_finer = np.sum((weight * logs)[:, spectrum.RING_OF_BIN < spectrum.RINGS // 2]) < 0
    if np.sum(weight * logs**2) > tolerance * (1 + 2 * is_finer):
        return power, spectrum.autocovariance(power, axes)
    covariance = (axes.T * variances) @ axes
    if abs(np.log(variances / variances.mean())).max() < _EQUAL_CHANNELS:
        variances = np.full_like(variances, variances.mean())
        covariance = np.diag(variances)
    return variances[:, None] * np.ones_like(power), covariance[None, None]
