"""What an `xarray.DataArray` says about its values. xarray itself is never imported for this."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.io.axes import cf_letter, named_axes, voxel_size

_EVEN = 0.02
"""How far the gaps between slices may differ, as a share of the usual one."""


def axes_of(array: Any) -> str | None:
    """From the dimensions' names, and their coordinates' `axis` attributes."""
    return named_axes([cf_letter(name, array[name].attrs) for name in array.dims])


def fill_value(array: Any) -> float | None:
    """Unless xarray has already turned it into NaN, which moves it out of the attributes."""
    values = (array.attrs.get(name) for name in ("_FillValue", "missing_value", "nodata"))
    return next((float(v) for v in values if isinstance(v, int | float | np.number)), None)


def with_grid(image: Image, array: Any) -> Image:
    """With a volume's voxel size, and whether its slices are evenly spaced."""
    if "Z" not in image.axes:
        return image
    names = [array.dims[image.axes.index(axis)] for axis in "ZYX"]
    gaps = [_gaps(array, name) for name in names]
    sizes = [float(np.median(each)) if len(each) else 0.0 for each in gaps]
    units = [str(array[name].attrs.get("units", "")) for name in names]
    even = bool((abs(gaps[0] - sizes[0]) <= _EVEN * sizes[0]).all())
    return replace(image, spacing=voxel_size(sizes, units), aligned_slices=even)


def _gaps(array: Any, name: str) -> np.ndarray:
    """Between the coordinates along a dimension, if it has numeric ones."""
    if name not in array.coords or array[name].dtype.kind not in "iuf":
        return np.empty(0)
    return abs(np.diff(array[name].values.astype(float)))


def aligned(mask: Any, array: Any) -> Any:
    """The mask's values, with the array's dimensions in its order."""
    try:
        mask, _ = sys.modules["xarray"].align(mask, array, join="exact", copy=False)
        return mask.broadcast_like(array).transpose(*array.dims).data
    except ValueError as error:
        raise InputError("the mask has other dimensions or coordinates than the image") from error
