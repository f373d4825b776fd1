"""A caller's array as an `Image`."""

import math
import os
import sys
from dataclasses import replace
from numbers import Number
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fewatoms.base.arrays import is_tensor, namespace, to_numpy
from fewatoms.base.regions import Slices, mask_slices
from fewatoms.errors import InputError
from fewatoms.image import ChannelAxis, Image, Pixels, Spacing, default_axes
from fewatoms.io.arrays import data_array
from fewatoms.io.lazy import Derived, mapped

ArrayT = TypeVar("ArrayT", bound=Pixels)
"""A NumPy, masked, Dask or xarray array, or a tensor."""
Mask: TypeAlias = Pixels
"""An array of booleans."""
Region: TypeAlias = tuple[int, int, int, int]


def is_dask(array: object) -> bool:
    dask_array = sys.modules.get("dask.array")
    return dask_array is not None and isinstance(array, dask_array.Array)


def is_xarray(array: object, kind: str = "DataArray") -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(array, getattr(xarray, kind))


def as_image(
    array: Any,
    *,
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Any = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
) -> Image:
    """`valid` has the array's shape, with or without the channel axis, or the plane's."""
    if isinstance(array, Image):
        return array
    if isinstance(array, str | os.PathLike):
        raise InputError("this takes an array: give a file's name to denoise_file")
    if getattr(array, "palette", None):
        raise InputError('these pixels are indices into a palette: use image.convert("RGB")')
    if is_xarray(array, "Dataset"):
        raise InputError("this takes one variable of a Dataset: dataset.map does them all")
    if is_xarray(array):
        if not axes and channel_axis == "auto":
            axes = data_array.axes_of(array)
        nodata = data_array.fill_value(array) if nodata is None else nodata
        valid = _by_dimension_names(valid, array)
        image = as_image(
            array.data,
            channel_axis=channel_axis,
            axes=axes,
            valid=valid,
            nodata=nodata,
            spacing=spacing,
        )
        return image if spacing else data_array.with_grid(image, array)
    hidden = np.ma.getmaskarray(array) if isinstance(array, np.ma.MaskedArray) else None
    if is_tensor(array):
        array = array.detach()
    elif not is_dask(array):
        array = np.asarray(array)
    shape = tuple(array.shape)
    if not math.prod(shape) > 0:
        raise InputError(f"the image must have pixels and a known size, but its shape is {shape}")
    axes = axes.upper() if axes else default_axes(shape, channel_axis)
    mask = None if valid is None else _mask(valid, array, axes)
    if hidden is not None:
        mask = ~hidden if mask is None else mask & ~hidden
    return overridden(Image(array, axes, valid=mask, is_array=True), nodata, spacing)


def is_signal(array: Any) -> bool:
    """Whether it has one axis."""
    if isinstance(array, list | tuple):
        return bool(array) and isinstance(array[0], Number)
    return getattr(array, "ndim", None) == 1


def labelled_like(array: Any, result: Any) -> Any:
    """The result with the coordinates and attributes of `array`, if that is xarray's."""
    return array.copy(data=result) if is_xarray(array) else result


def overridden(image: Image, nodata: float | None, spacing: Spacing | None) -> Image:
    """With a caller's voxel size, and a caller's nodata value besides its own."""
    if spacing is not None:
        if not (len(spacing) == 3 and all(0 < size < math.inf for size in spacing)):
            raise InputError(f"spacing is three positive sizes, along Z, Y and X, not {spacing!r}")
        image = replace(image, spacing=spacing)
    if nodata is None or math.isnan(nodata):
        return image
    value = float(nodata)
    if image.nodata in (None, (value, value)):
        return replace(image, nodata=(value, value))
    return _masked(image, mapped(image.pixels, lambda values: values != value))


def restricted(image: Image, valid: Any) -> Image:
    """A file's image, in which only what both it and `valid` call data is data."""
    return _masked(image, _mask(valid, image.pixels, image.axes))


def _masked(image: Image, given: Pixels) -> Image:
    if (own := image.valid) is None:
        return replace(image, valid=given)

    def both(window: Slices) -> np.ndarray:
        return own[mask_slices(window, own.shape)] & given[mask_slices(window, given.shape)]

    shape = np.broadcast_shapes(own.shape, given.shape)
    return replace(image, valid=Derived(shape, given.dtype, both))


def with_holes(image: Image, missing: Any, array: Any = None) -> Image:
    """The image of `array`, in which the `missing` pixels are no longer data."""
    if missing is None:
        return image
    known = ~_mask(_by_dimension_names(missing, array), image.pixels, image.axes)
    return replace(image, valid=known if image.valid is None else known & image.valid)


def _by_dimension_names(mask: Any, array: Any) -> Any:
    """xarray's mask for xarray's array may have some of its dimensions, in any order."""
    return data_array.aligned(mask, array) if is_xarray(mask) and is_xarray(array) else mask


def _mask(valid: Any, array: Any, axes: str) -> Any:
    if is_tensor(array):
        valid = namespace(array).as_tensor(valid, device=array.device)
    elif not is_dask(valid):
        valid = to_numpy(valid)
    if "bool" not in str(valid.dtype):
        raise InputError(f"a mask must be boolean, not {valid.dtype}")
    return on_axes("the mask", valid, array, axes)


def on_axes(name: str, values: Any, array: Any, axes: str, whole: str = "YX") -> Any:
    """Values for each pixel of `array`, with an axis of 1 for each that they leave out.

    They cannot leave out the axes in `whole`.
    """
    for covered in (axes, axes.replace("S", "").replace("B", ""), "YX"):
        sizes = {axis: n for axis, n in zip(axes, array.shape, strict=False) if axis in covered}
        if len(values.shape) == len(sizes):
            given = dict(zip(sizes, values.shape, strict=True))
            if all(n == sizes[axis] or (n == 1 and axis not in whole) for axis, n in given.items()):
                return values.reshape(tuple(given.get(axis, 1) for axis in axes))
    raise InputError(f"{name} has shape {tuple(values.shape)}, the image {tuple(array.shape)}")
