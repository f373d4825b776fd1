"""Finding an image's noise from windows of it: first a law, and then a field."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fewatoms.base.checks import one_of
from fewatoms.base.choices import NOISE_KINDS
from fewatoms.base.devices import Device
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Tile
from fewatoms.errors import InputError
from fewatoms.noise.estimation import regression
from fewatoms.noise.estimation.field import NoiseField
from fewatoms.noise.estimation.measurement import Measurement, in_flat_region, measure
from fewatoms.noise.estimation.sample import Sample
from fewatoms.noise.estimation.shades import Shades
from fewatoms.noise.estimation.values import (
    clipping_ends,
    is_noisy_at_black,
    spans_decades,
)
from fewatoms.noise.laws import Additive, Clipped, PoissonGaussian, Rician, Speckle
from fewatoms.noise.model import NoiseModel
from fewatoms.noise.photons import Counts
from fewatoms.noise.speckle.recognition import is_as_fine_as_radar, recognised
from fewatoms.noise.statistics import ROUNDING, neighbour_pairs, quantiles

_LEAST_VISIBLE = 0.02
"""Noise of which less than this share could be removed is as good as none."""
_STABILISED = 4.0
"""Anscombe's transform of about four photons."""
_MOSTLY_NOISE = 0.6
_NEARLY_WHITE = 0.3
"""Up to this correlation between neighbours, small blocks can still show plain noise."""
_FEW_ZEROS, FEW_CLIPPED = 0.01, 0.003

Measure = Callable[[Sample], Measurement]


class Estimate(NamedTuple):
    model: NoiseModel
    field: NoiseField | None = None
    """It refines the model cell by cell, in place of any level map."""
    levels: tuple[float, float] | None = None
    """The usual range of the field's level in the sample. None if the field is even there."""


def estimate(
    windows: Sequence[Tile],
    shape: tuple[int, int],
    *,
    kind: str = "auto",
    limits: tuple[float, float] | None = None,
    flat: bool = False,
    looks: float | None = None,
    scale: str = "intensity",
    calibration: tuple[float, float] = (1.0, 0.0),
    threads: int | None = None,
    device: Device | None = None,
) -> Estimate:
    """The noise in these single-slice windows of an image with this height and width.

    The windows are of one size. Their holes are filled smoothly, and still marked.
    `limits` are where integer data is clipped. `flat` says that the windows hold no signal.
    `looks` and `scale` describe speckle; the looks are estimated if left out.
    `calibration` is the scale and the offset that make the values physical.
    """
    one_of("the kind of noise", kind, NOISE_KINDS)
    channels = windows[0].pixels.shape[-1] if windows else 1
    if channels not in (1, 3):
        raise InputError(f"noise is estimated on 1 or 3 channels at a time, not {channels}")
    if (sample := Sample.of(windows, device)) is None:
        return Estimate(NoiseModel.white(0, channels))
    if kind == "ultrasound":
        from fewatoms.noise.speckle.ultrasound import estimate_echoes  # SciPy is slow to import

        return Estimate(estimate_echoes(sample.planes.mean(3), sample.data))
    measured: Measure = in_flat_region if flat else partial(measure, threads=threads)
    with serial_blas():
        if kind == "speckle":
            found = _speckle(sample, measured, looks, scale, calibration)
        elif kind == "rician":
            found = _rician(sample, measured, shape, calibration)
        else:
            pairs = neighbour_pairs(windows)
            found = _fitted(sample, measured, shape, kind, pairs, limits, calibration)
    if kind == "white" or found.model.sigma == 0:
        return Estimate(NoiseModel.white(found.model.sigma, channels))
    return found


def _estimate(found: Measurement, law: NoiseModel, shape: tuple[int, int]) -> Estimate:
    """From a measurement of pixels that `law` has stabilised."""
    if found.mean.sigma == 0:
        return Estimate(NoiseModel.white(0))
    model = replace(law, gaussian=found.mean, level_map=regression.level_map(found, shape))
    brightness, std = found.brightness[found.active], found.std[found.active] / found.mean.sigma
    step = len(std) // 512 + 1
    values = law.restore(brightness[::step, None] * np.ones(found.mean.channels))[:, 0]
    sigma = math.sqrt(np.mean((model.std(values) * std[::step]) ** 2) / np.mean(std[::step] ** 2))
    low, high = quantiles(std, 0.05, 0.95)
    model = replace(model, sigma=sigma or found.mean.sigma)
    return Estimate(model, found.field, None if found.is_even else (low, high))


def _fitted(
    sample: Sample,
    measured: Measure,
    shape: tuple[int, int],
    kind: str,
    pairs: tuple[np.ndarray, np.ndarray],
    limits: tuple[float, float] | None,
    calibration: tuple[float, float],
) -> Estimate:
    (left, right), zero = pairs, -calibration[1] / calibration[0]
    (low, high), counts = clipping_ends(left, limits), None
    if lattice := Counts.of(sample.planes, sample.data):
        low = -math.inf  # a count of 0 is not a clipped value
        black, step, is_exact = lattice
        counts = PoissonGaussian(step, -black * step)
        # No spectrum tells sparse photons from the dots of a picture, but their statistics do.
        if kind in ("auto", "poisson") and is_exact:
            photons = (float(left.mean()) - black) / step
            return Estimate(NoiseModel.poisson_gaussian(step, black=black, photons=photons))
    speckle, is_positive = None, calibration[0] > 0 and (left >= zero).all()
    if is_positive and np.sum(left == zero) < _FEW_ZEROS * left.size:
        speckle = Speckle(1.0, floor=_floor(left - zero))
    if kind == "auto":
        if radar := recognised(sample.planes, sample.data, speckle, calibration):
            logs = _in_logarithms(sample, measured, shape, radar, calibration)
            if _confirms(logs, radar):
                return logs
        if speckle and spans_decades(left - zero, right - zero):
            return _in_logarithms(sample, measured, shape, speckle, calibration)
    found = measured(sample)
    if found.mean.sigma <= (ROUNDING if limits else 0) or found.visible < _LEAST_VISIBLE:
        return Estimate(NoiseModel.white(0))
    if kind == "poisson" and not np.sum(found.weight * found.brightness) > zero:
        raise InputError("Poisson noise needs pixels above 0, and these average 0 or less")

    if np.isin(left, (low, high)).sum() > FEW_CLIPPED * left.size:
        found = found.with_ends(sample, (low, high))
    if found.field and abs(found.mean.neighbour_correlation) < _NEARLY_WHITE:
        found = replace(found, shades=Shades.of(sample, (low, high)))
    is_clipped = found.clipped is not None and found.clipped.mean() > FEW_CLIPPED
    # Only white noise was cut off where it arose, so that its bias can be undone.
    sigma = regression.unclipped_sigma(found, zero) if kind == "auto" and is_clipped else None
    if sigma and is_noisy_at_black(sample, low, sigma):
        return _clipped(found, sigma, left, low, high)
    transform, curve = regression.best_law(found, kind, zero, counts, speckle)
    if speckle and transform is speckle:
        return _in_logarithms(sample, measured, shape, speckle, calibration)
    law = NoiseModel(found.mean.sigma, found.mean, transform, curve)
    if curve or not isinstance(transform, Additive):
        found = measured(sample.mapped(law.stabilise))
        if isinstance(transform, PoissonGaussian) and transform is not counts and not curve:
            law = replace(law, transform=_refitted(transform, found))
    return _estimate(found, law, shape)


def _clipped(
    found: Measurement, sigma: float, values: np.ndarray, low: float, high: float
) -> Estimate:
    far, gain = 1e4 * sigma, sigma / found.mean.sigma
    ends = max(low, float(values.min()) - far), min(high, float(values.max()) + far)
    field = found.field and replace(found.field, power=found.field.power * gain**2)
    return Estimate(
        NoiseModel(sigma, found.mean.scaled(gain), Clipped(sigma, *ends)), field, (1, 1)
    )


def _confirms(logs: Estimate, radar: Speckle) -> bool:
    """Whether most of what is distributed as speckle was found as fine, even noise."""
    noise, (least, most) = logs.model.gaussian, logs.levels or (1, 1)
    is_most = noise.sigma > _MOSTLY_NOISE * radar.log_sigma
    return is_most and most < 2 * least and is_as_fine_as_radar(noise)


def _in_logarithms(
    sample: Sample,
    measured: Measure,
    shape: tuple[int, int],
    speckle: Speckle,
    calibration: tuple[float, float],
) -> Estimate:
    """Noise that is a share of the value, which the field refines."""
    law = replace(NoiseModel.speckle(1.0), transform=speckle).calibrated(*calibration)
    found = measured(sample.mapped(law.stabilise))
    if found.mean.sigma == 0 or found.visible < _LEAST_VISIBLE:
        return Estimate(NoiseModel.white(0))
    looks = Speckle.looks_for(found.mean.sigma)
    return _estimate(found, replace(law, transform=replace(speckle, looks=looks)), shape)


def _refitted(law: PoissonGaussian, found: Measurement) -> PoissonGaussian:
    """With the gain that stabilised pixels show, which is the more exact from a few photons on."""
    root = math.sqrt(law.gain)
    weight = found.weight * (found.brightness > _STABILISED * root)
    excess = np.sum(weight * np.log(found.std / root + 1e-9)) / max(weight.sum(), 0.1)
    return law.scaled(float(np.clip(math.exp(excess), 0.7, 1.4)))


def _rician(
    sample: Sample, measured: Measure, shape: tuple[int, int], calibration: tuple[float, float]
) -> Estimate:
    law = NoiseModel.rician(1.0).calibrated(*calibration)
    found = measured(sample.mapped(law.physical))
    if found.mean.sigma == 0:
        return Estimate(NoiseModel.white(0))
    sigma = regression.rician_sigma(found)
    law = replace(law, transform=Rician(sigma))
    found_again = _estimate(measured(sample.mapped(law.stabilise)), law, shape)
    return found_again._replace(model=replace(found_again.model, sigma=sigma))


def _floor(values: np.ndarray) -> float:
    """What stands in for 0 under a logarithm."""
    return max(float(values[values > 0].min()) / 2, 1e-37)


def _speckle(
    sample: Sample,
    measured: Measure,
    looks: float | None,
    scale: str,
    calibration: tuple[float, float],
) -> Estimate:
    """Its size follows from the looks, so it is the same everywhere."""
    law = NoiseModel.speckle(1.0 if looks is None else looks, scale).calibrated(*calibration)
    transform = Speckle(1.0 if looks is None else float(looks), scale)
    if scale != "db":
        values = law.physical(sample.planes)
        if np.mean(values < 0) > 0.25:
            raise InputError(f"{scale} cannot be negative: for decibels, give the scale 'db'")
        if (values > 0).any():
            transform = replace(transform, floor=_floor(values))
    found = measured(sample.mapped(replace(law, transform=transform).stabilise))
    if found.mean.sigma == 0:
        return Estimate(NoiseModel.white(0))
    if looks is None:
        transform = replace(transform, looks=Speckle.looks_for(found.typical))
    mean = found.mean.scaled(transform.log_sigma / found.mean.sigma)
    even = replace(found, mean=mean, std=np.full_like(found.std, transform.log_sigma))
    return Estimate(_estimate(even, replace(law, transform=transform), (1, 1)).model)
