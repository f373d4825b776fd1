"""`denoise` for an array with one axis: its options, its kind and dtype, and what is not data."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from fewatoms.base import devices
from fewatoms.base.arrays import is_tensor, like, to_numpy
from fewatoms.base.parallel import thread_count
from fewatoms.denoising.inputs import is_dask, is_xarray
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.signals import floor, mixture
from fewatoms.denoising.signals.windows import Noisy
from fewatoms.errors import InputError
from fewatoms.io.arrays import data_array
from fewatoms.methods.ksvd import KSVD
from fewatoms.noise.laws import Additive, PoissonGaussian

_KSVD_SETTINGS = "patch_size", "n_atoms", "n_iter", "rng"
_IMAGE_NOISES = "rician", "speckle", "ultrasound"
_LONGEST_WINDOW = 4096
_ROUNDING = 0.35  # rounding to whole numbers alone leaves noise of 0.29


def denoised(array: Any, settings: Settings, options: Mapping[str, Any]) -> Any:
    """`options` are those of `denoise` that are no settings."""
    _check(settings, options, array)
    if is_xarray(array):
        nodata = data_array.fill_value(array) if options["nodata"] is None else options["nodata"]
        return array.copy(data=denoised(array.data, settings, {**options, "nodata": nodata}))
    if is_dask(array):  # the atoms are learned from the whole
        return (
            array.rechunk(-1)
            .map_blocks(lambda whole: denoised(whole, settings, options), meta=array._meta)
            .rechunk(array.chunks)
        )
    stored = to_numpy(array)
    if stored.dtype.kind not in "iuf" or not len(stored):
        raise InputError(f"a signal must hold real numbers, not {len(stored)} of {stored.dtype}")
    valid = _valid(array, stored, options)
    result = stored.copy()
    if valid.any() and settings.strength:
        result[valid] = _cleaned(stored, valid, settings, options["threads"])
    if options["nodata"] is not None:
        np.copyto(result, stored, where=result == options["nodata"])
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.MaskedArray(result, array.mask.copy(), fill_value=array.fill_value)
    return like(result, array) if is_tensor(array) else result


def _check(settings: Settings, options: Mapping[str, Any], array: Any) -> None:
    method, noise = settings.method, settings.noise
    refused = {
        "flat=": settings.flat is not None,
        "spacing=": options["spacing"] is not None,
        "channel_axis=": options["channel_axis"] not in ("auto", None),
        f"axes={options['axes']!r}": len(options["axes"] or "") > 1,
        "keep_faint=True": settings.keep_faint,
        f"impulses={settings.impulses!r}": settings.impulses not in ("auto", "none"),
        "stripes=": settings.stripes != "none",
        f"noise={noise!r}": isinstance(noise, str) and noise in _IMAGE_NOISES,
        "the unrolled method": not (method in ("auto", "ksvd") or isinstance(method, KSVD)),
        "a GPU": devices.chosen(options["device"], array),
    }
    for model in settings.noise_models:
        white = model.gaussian.autocovariance.size == 1 and not (
            model.level_map or model.tone_curve
        )
        simple = white and isinstance(model.transform, Additive | PoissonGaussian)
        refused["a noise model other than white or Poisson"] = (
            not simple or len(settings.noise_models) > 1
        )
    if isinstance(method, KSVD):
        for field in fields(method):
            value = getattr(method, field.name)
            changed = isinstance(value, np.ndarray) or value != field.default
            refused[f"KSVD's {field.name}"] = changed and field.name not in _KSVD_SETTINGS
        refused[f"a patch_size above {_LONGEST_WINDOW}"] = (
            method.patch_size or 0
        ) > _LONGEST_WINDOW
    for name, given in refused.items():
        if given:
            raise InputError(f"a signal with one axis does not take {name}")
    thread_count(options["threads"])


def _valid(array: Any, stored: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    valid = np.ones(len(stored), bool)
    if stored.dtype.kind == "f":  # the largest float is a common mark for no data
        valid = abs(stored) < 0.99 * np.finfo(stored.dtype).max
    if isinstance(array, np.ma.MaskedArray):
        valid &= ~np.ma.getmaskarray(array)
    if options["nodata"] is not None:
        valid &= stored != options["nodata"]
    if options["valid"] is not None:
        given = to_numpy(options["valid"])
        if given.dtype != bool or given.shape != stored.shape:
            raise InputError(
                f"valid must be booleans of shape {stored.shape}, not {given.dtype} {given.shape}"
            )
        valid &= given
    for inward in slice(None), slice(None, None, -1):  # a long run of one value at an end is fill
        if (run := np.argmax(stored[inward] != stored[inward][0])) >= floor.SHORTEST:
            valid[inward][:run] = False
    return valid


def _cleaned(
    stored: np.ndarray, valid: np.ndarray, settings: Settings, threads: int | None
) -> np.ndarray:
    """The valid samples."""
    known = stored[valid].astype(np.float64)
    low, high = known.min(), known.max()
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    values = np.zeros(len(stored))
    values[valid] = (known - middle) / (reach or 1)
    sigmas = _sigmas(values, valid, settings, middle, reach or 1).clip(max=1e6)
    sigma = np.sqrt(np.mean(sigmas[valid] ** 2))
    whole_numbers = stored.dtype.kind != "f"
    resolution = (
        _ROUNDING if whole_numbers else float(np.spacing(stored.dtype.type(max(-low, high))))
    )
    two_valued = settings.estimates_noise and not ((low < known) & (known < high)).any()
    if (
        not reach
        or two_valued
        or sigma <= max(resolution * settings.estimates_noise / reach, 1e-15)
    ):
        return stored[valid]
    method = settings.method if isinstance(settings.method, KSVD) else KSVD()
    unit = sigma * min(max(settings.strength, 1), 1e6)
    noise = mixture.noise_in(Noisy(values / unit, valid, (sigmas / sigma) ** 2), method, threads)
    removed = (noise * unit * (sigmas > 0))[valid] * min(settings.strength, 1) * reach
    if not whole_numbers:
        return (known - removed).clip(low, high)
    change = np.rint(removed.clip(known - high, known - low)).astype(np.int64)
    return stored[valid] - change.astype(stored.dtype)  # it may wrap twice, and is then right


def _sigmas(
    values: np.ndarray, valid: np.ndarray, settings: Settings, middle: float, reach: float
) -> np.ndarray:
    """Each sample's noise, where the stored signal is middle + reach * values."""
    noise: Any = settings.noise
    if settings.noise_models:
        sigmas = (
            settings.noise_models[0].std(middle + reach * floor.smoothed(values, valid)) / reach
        )
    elif not isinstance(noise, str):
        if np.shape(noise) not in ((), values.shape):
            raise InputError(f"noise has shape {np.shape(noise)}, the signal {values.shape}")
        sigmas = np.full(len(values), noise, float) / reach
    elif noise != "poisson" and settings.sigma is not None:
        sigmas = np.ones(len(values))
    elif valid.sum() < floor.SHORTEST:
        sigmas = np.zeros(len(values))
    else:
        estimate = {"white": floor.steady, "poisson": floor.shot_noise}.get(noise, floor.varying)
        sigmas = np.full(len(values), estimate(values, valid))
    if settings.sigma is None:
        return sigmas
    size = np.sqrt(np.mean(sigmas[valid] ** 2))
    return settings.sigma / reach * (sigmas / size if size else np.ones(len(values)))
