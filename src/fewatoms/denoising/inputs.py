"""A caller's array as an `Image`."""

import math
import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fewatoms.base.arrays import is_tensor, namespace, to_numpy
from fewatoms.base.regions import Slices, mask_slices
from fewatoms.errors import InputError
from fewatoms.image import ChannelAxis, Image, default_axes
from fewatoms.io.lazy import Derived


def is_dask(array: object) -> bool:
    dask_array = sys.modules.get("dask.array")
    return dask_array is not None and isinstance(array, dask_array.Array)


def as_image(
    array: Any,
    *,
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Any = None,
    nodata: float | None = None,
    spacing: tuple[float, float, float] | None = None,
) -> Image:
    """`valid` has the array's shape, with or without the channel axis, or the plane's."""
    if isinstance(array, Image):
        return array
    if isinstance(array, str | os.PathLike):
        raise InputError("this takes an array: give a file's name to denoise_file")
    if getattr(array, "palette", None):
        raise InputError('these pixels are indices into a palette: use image.convert("RGB")')
    hidden = np.ma.getmaskarray(array) if isinstance(array, np.ma.MaskedArray) else None
    if is_tensor(array):
        array = array.detach()
    elif not is_dask(array):
        array = np.asarray(array)
    shape = tuple(array.shape)
    if not math.prod(shape) > 0:
        raise InputError(f"the image must have pixels and a known size, but its shape is {shape}")
    if spacing is not None and not (len(spacing) == 3 and all(0 < s < math.inf for s in spacing)):
        raise InputError(f"spacing is three positive sizes, along Z, Y and X, not {spacing!r}")
    axes = axes.upper() if axes else default_axes(shape, channel_axis)
    mask = None if valid is None else _mask(valid, array, axes)
    if hidden is not None:
        mask = ~hidden if mask is None else mask & ~hidden
    missing = None if nodata is None or math.isnan(nodata) else (float(nodata), float(nodata))
    return Image(array, axes, valid=mask, nodata=missing, spacing=spacing)


def restricted(image: Image, valid: Any) -> Image:
    """A file's image, in which only what both it and `valid` call data is data."""
    given, own = _mask(valid, image.pixels, image.axes), image.valid
    if own is None:
        return replace(image, valid=given)

    def both(window: Slices) -> np.ndarray:
        return own[mask_slices(window, own.shape)] & given[mask_slices(window, given.shape)]

    shape = np.broadcast_shapes(own.shape, given.shape)
    return replace(image, valid=Derived(shape, given.dtype, both))


def with_holes(image: Image, missing: Any) -> Image:
    """An array's image, in which the `missing` pixels are no longer data."""
    if missing is None:
        return image
    known = ~_mask(missing, image.pixels, image.axes)
    return replace(image, valid=known if image.valid is None else known & image.valid)


def _mask(valid: Any, array: Any, axes: str) -> Any:
    if is_tensor(array):
        valid = namespace(array).as_tensor(valid, device=array.device)
    elif not is_dask(valid):
        valid = to_numpy(valid)
    if "bool" not in str(valid.dtype):
        raise InputError(f"a mask must be boolean, not {valid.dtype}")
    for covered in (axes, axes.replace("S", "").replace("B", ""), "YX"):
        sizes = {axis: n for axis, n in zip(axes, array.shape, strict=False) if axis in covered}
        if len(valid.shape) == len(sizes):
            given = dict(zip(sizes, valid.shape, strict=True))
            if all(n == sizes[axis] or (n == 1 and axis not in "YX") for axis, n in given.items()):
                return valid.reshape(tuple(given.get(axis, 1) for axis in axes))
    raise InputError(f"the mask has shape {tuple(valid.shape)}, the image {tuple(array.shape)}")
