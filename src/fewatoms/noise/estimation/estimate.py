"""Finding an image's noise from windows of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fewatoms.base.checks import one_of
from fewatoms.base.choices import NOISE_KINDS
from fewatoms.base.tile import Tile
from fewatoms.errors import InputError
from fewatoms.noise.estimation import regression, repeats
from fewatoms.noise.estimation.masking import inner_sigma, noisy_part
from fewatoms.noise.estimation.measurement import Survey, survey, survey_flat
from fewatoms.noise.estimation.plausibility import smaller_sigma
from fewatoms.noise.estimation.windows import (
    Window,
    clipping_ends,
    count_lattice,
    neighbours,
    only_counts,
)
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import Additive, Clipped, PoissonGaussian, Rician, Speckle, Transform
from fewatoms.noise.model import NoiseModel

_ROUNDING = 0.35
"""Rounding to integers alone leaves noise of 0.29."""

Surveyor = Callable[[Sequence[Window]], Survey]


def estimate(
    windows: Sequence[Tile],
    shape: tuple[int, int],
    *,
    kind: str = "auto",
    limits: tuple[float, float] | None = None,
    flat: bool = False,
    looks: float | None = None,
    scale: str = "intensity",
    threads: int | None = None,
) -> NoiseModel:
    """The noise in these single-slice windows of an image with this height and width.

    `limits` are where integer data is clipped. `flat` says that the windows hold no signal.
    `looks` and `scale` describe speckle; the looks are estimated if left out.
    """
    one_of("the kind of noise", kind, NOISE_KINDS)
    channels = windows[0].pixels.shape[-1] if windows else 1
    if channels not in (1, 3):
        raise InputError(f"noise is estimated on 1 or 3 channels at a time, not {channels}")
    usable = [window for window in map(Window.of, windows) if window]
    if not usable:
        return NoiseModel.white(0, channels)
    usable, mixing = _distinct_channels(usable)
    tint = _tint(usable, limits is not None) if kind in ("auto", "gaussian") else None
    if tint is not None:
        usable = [replace(w, pixels=w.pixels[..., [tint.argmax()]]) for w in usable]
    look: Surveyor = survey_flat if flat else partial(survey, threads=threads)
    down, across = (1, 1) if flat else repeats.repeats(usable)
    usable = [repeats.shrunk(window, down, across) for window in usable]
    small = -(-shape[0] // down), -(-shape[1] // across)
    if kind == "speckle":
        model = _speckle(usable, look, looks, scale)
    elif kind == "rician":
        model = _rician(usable, look, small)
    else:
        model = _additive_or_shot(usable, look, small, kind, limits, flat)
    if kind == "white" or model.sigma == 0:
        return NoiseModel.white(model.sigma, channels)
    if down * across > 1:
        model = repeats.enlarged(model, down, across, shape)
    if tint is not None:
        # A law for one channel's brightness does not fit the others, so the noise is taken as even.
        lags = model.gaussian.scaled(model.sigma / model.gaussian.sigma).autocovariance
        even = GaussianNoise(lags * (np.outer(tint, tint) + 1e-3 * np.eye(3)))
        return NoiseModel(even.sigma, even, level_map=model.level_map, margin=model.margin)
    if mixing is None:
        return model
    return replace(model, gaussian=GaussianNoise(model.gaussian.autocovariance * mixing))


def _distinct_channels(windows: list[Window]) -> tuple[list[Window], np.ndarray | None]:
    """Colour with an empty or a repeated channel as grey windows, and its channels' covariance."""
    if windows[0].pixels.shape[2] == 1:
        return windows, None
    left, right = neighbours(windows)
    same = np.all(left[:, :, None] == left[:, None], 0)
    alive = np.any(left != right, 0)
    distinct = [channel for channel in np.flatnonzero(alive) if not same[channel, :channel].any()]
    if len(distinct) in (0, 3):
        return windows, None
    greys = [replace(w, pixels=w.pixels[..., c : c + 1]) for c in distinct for w in windows]
    return greys, same * np.outer(alive, alive) + 1e-4 * np.eye(3)


def _tint(windows: list[Window], rounded: bool) -> np.ndarray | None:
    """If the colour is one grey image in a tint: each channel's share of the strongest."""
    if windows[0].pixels.shape[2] == 1 or len(values := neighbours(windows)[0]) < 64:
        return None
    (_, aside, along), directions = np.linalg.eigh(np.cov(values.T))
    if not aside < (min(0.15, 0.01 * along) if rounded else 1e-10 * along):
        return None
    tint = directions[:, 2]
    return tint / tint[np.abs(tint).argmax()]


def _model(found: Survey, transform: Transform, shape: tuple[int, int]) -> NoiseModel:
    """From a survey of stabilised windows."""
    if found.sigma == 0:
        return NoiseModel.white(0)
    size, curve, level_map = regression.levels(found, shape)
    model = NoiseModel(size, found.shape.scaled(size), transform, curve, level_map)
    sigma = math.sqrt(np.mean((model.std(transform.restore(found.brightness)) / size) ** 2)) * size
    return replace(model, sigma=sigma or size)


def _additive_or_shot(
    windows: list[Window],
    look: Surveyor,
    shape: tuple[int, int],
    kind: str,
    limits: tuple[float, float] | None,
    flat: bool,
) -> NoiseModel:
    left, right = neighbours(windows)
    counts, (low, high) = count_lattice(left, right), clipping_ends(left, limits)
    if counts:
        low = -math.inf  # a count of 0 is not a clipped value
    windows = [window.clipped_at((low, high)) for window in windows]
    found, least = look(windows), _ROUNDING if limits and not counts else 0
    if not flat and not counts:
        heard = 0 if _is_print(found, left) else float(np.quantile(found.std, 0.9))
        windows, found = noisy_part(windows, look, heard, left) or (windows, found)
    if found.sigma <= least or _is_print(found, left):
        model = NoiseModel.white(0 if flat else inner_sigma(windows, left))
    elif not found.uniform or kind == "poisson":
        found = found.after_clipping()
        model = replace(_uneven(windows, look, found, shape, kind, counts), margin=_margin(found))
    else:
        model = replace(_model(found, Additive(), shape), margin=_margin(found))
        if kind == "auto" and _is_plainly_clipped(found):
            far = 1e4 * model.sigma
            low, high = max(low, float(left.min()) - far), min(high, float(left.max()) + far)
            model = replace(model, transform=Clipped(model.sigma, low, high))
    if not flat and (sigma := smaller_sigma(model, windows)) is not None:
        model = NoiseModel.white(sigma if sigma > least else 0)
    # The survey cannot see the law in an even field, nor any noise in a nearly empty one.
    missed = not isinstance(model.transform, PoissonGaussian) or model.gaussian.radius > 0
    if counts and missed and kind in ("auto", "poisson") and only_counts(left, right, *counts):
        black, step = counts
        photons = (float(left.mean()) - black) / step
        return NoiseModel.poisson_gaussian(step, black=black, photons=photons)
    return model


def _margin(found: Survey) -> float:
    """Less for weak noise in a busy image, where some of the estimate is likely to be texture.

    More for uneven noise, which has heavy tails.
    """
    even = np.interp(found.busyness, (1.5, 3), (1, 0.96))
    return float(np.interp(found.unevenness, (0.06, 0.14), (even, 1.15)))


def _uneven(
    windows: list[Window],
    look: Surveyor,
    found: Survey,
    shape: tuple[int, int],
    kind: str,
    counts: tuple[float, float] | None,
) -> NoiseModel:
    shot = None
    if kind == "poisson" or (kind == "auto" and _channels_are_independent(found.shape)):
        shot = regression.shot_noise(found)
    if shot is None and kind == "poisson":
        shot = _without_read_noise(found)
    if shot is None:
        return _model(found, Additive(), shape)
    if counts:
        exact = PoissonGaussian(counts[1], -counts[0] * counts[1])
        expected = exact.spread(found.brightness) * math.sqrt(exact.gain)
        if found.weight @ np.abs(expected / found.std - 1) < 0.12:
            shot = exact
    model = _model(look([window.stabilised(shot) for window in windows]), shot, shape)
    # Over a wide range of brightness the first survey flattens the slope, and the second shows it.
    missing = model.gaussian.sigma / math.sqrt(shot.gain)
    if missing > 1.05 and not counts:
        shot = shot.scaled(missing)
        model = _model(look([window.stabilised(shot) for window in windows]), shot, shape)
    return model


def _is_print(found: Survey, values: np.ndarray) -> bool:
    """Dense print is as even as noise, but has two tones, or runs of one value beside big steps."""
    if np.isin(values, (values.min(initial=np.inf), values.max(initial=-np.inf))).all():
        return values.size > 0
    return found.still > 0.12 and found.sigma > 2 * float(np.diff(np.unique(values)).min())


def _is_plainly_clipped(found: Survey) -> bool:
    """White noise that reaches the limits in some blocks, and is seen whole in many others."""
    clear = np.mean(found.clipped < 0.05)
    return bool(found.shape.radius == 0 and found.clipped.mean() > 0.003 and clear > 0.25)


def _channels_are_independent(shape: GaussianNoise) -> bool:
    """If not, stabilising each channel alone would turn grey noise into coloured noise."""
    covariance = shape.covariance
    return bool(np.abs(covariance - np.diag(covariance.diagonal())).max() < 0.25)


def _without_read_noise(found: Survey) -> PoissonGaussian:
    """For an image whose brightness varies too little to show a slope."""
    mean = float(found.weight @ found.brightness)
    if not mean > 0:
        raise InputError("Poisson noise needs pixels above 0, and these average 0 or less")
    return PoissonGaussian(found.sigma**2 / mean)


def _rician(windows: list[Window], look: Surveyor, shape: tuple[int, int]) -> NoiseModel:
    found = look(windows)
    if found.sigma == 0:
        return NoiseModel.white(0)
    transform = Rician(regression.rician_sigma(found))
    model = _model(look([window.stabilised(transform) for window in windows]), transform, shape)
    return replace(model, sigma=transform.sigma) if model.sigma else model


def _speckle(windows: list[Window], look: Surveyor, looks: float | None, scale: str) -> NoiseModel:
    transform = Speckle(1.0 if looks is None else float(looks), scale)
    if scale != "db":
        values = np.concatenate([window.pixels.ravel() for window in windows])
        if np.mean(values < 0) > 0.25:
            raise InputError(f"{scale} cannot be negative: for decibels, give the scale 'db'")
        if (values > 0).any():
            transform = replace(transform, floor=max(float(values[values > 0].min()) / 2, 1e-37))
    found = look([window.stabilised(transform) for window in windows])
    if found.sigma == 0:
        return NoiseModel.white(0)
    if looks is None:
        transform = replace(transform, looks=Speckle.looks_for(found.sigma))
    sizes = np.full_like(found.std, transform.log_sigma)
    return _model(replace(found, std=sizes, uniform=True), transform, (1, 1))
