"""From a napari layer to an `Image`, and from a result to new layers."""

from dataclasses import replace
from typing import Any

import numpy as np

from fewatoms.base.arrays import to_numpy
from fewatoms.base.regions import Slices, whole
from fewatoms.denoising.layout import dtype_of
from fewatoms.errors import InputError
from fewatoms.image import Image, default_axes
from fewatoms.io.axes import cf_letter, named_axes, voxel_size, with_axes
from fewatoms.io.lazy import Derived

_PLACEMENT = "scale", "rotate", "shear", "affine", "units", "axis_labels", "rgb"
_LOOK = "colormap", "contrast_limits", "gamma"


def finest(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def axes_of(layer: Any) -> str:
    """From the layer's axis labels or xarray's names, and else as for a bare array."""
    data, count = finest(layer), layer.ndim
    for names in layer.axis_labels, getattr(data, "dims", ())[:count]:
        letters = [cf_letter(name) for name in names]
        if axes := named_axes([*letters, *"S" * layer.rgb] if any(letters) else []):
            return axes
    return default_axes(tuple(data.shape[:count]), None) + "S" * layer.rgb


def image_of(layer: Any, axes: str) -> Image:
    """Its pixels are read a window at a time, so the layer may be lazy."""
    data = finest(layer)
    pixels = Derived(tuple(data.shape), dtype_of(data), lambda window: to_numpy(data[window]))
    (image,) = with_axes([Image(pixels, axes_of(layer))], axes)
    if layer.rgb and image.axes[-1] not in "SBC":
        raise InputError("the last axis of a colour layer must be S, B or C")
    if "Z" in image.axes:
        places = [image.axes.index(axis) for axis in "ZYX"]
        sizes, units = [layer.scale[n] for n in places], [str(layer.units[n]) for n in places]
        image = replace(image, spacing=voxel_size(sizes, units))
    return replace(
        image, kept=(3,) if layer.rgb and data.shape[-1] == 4 else (), scientific=not layer.rgb
    )


def region_in_view(layer: Any, viewer: Any) -> Slices:
    """The part of the layer's finest level that is on the screen."""
    shape, extra = finest(layer).shape, viewer.dims.ndim - layer.ndim
    region = list(whole(shape))
    point = np.rint(layer.world_to_data(viewer.dims.point))
    corners = layer.corner_pixels + np.array([[0], [1]])
    if layer.multiscale:
        corners = corners * layer.downsample_factors[layer.data_level]
    for axis in range(layer.ndim):
        if axis + extra not in viewer.dims.displayed:
            start, stop = point[axis], point[axis] + 1
        elif viewer.dims.ndisplay == 2:
            start, stop = corners[:, axis]
        else:
            continue
        region[axis] = slice(max(int(start), 0), min(int(np.ceil(stop)), shape[axis]))
    if any(part.start >= part.stop for part in region):
        raise InputError("no part of this layer is in view")
    return tuple(region)


def placement(layer: Any, region: Slices) -> dict[str, Any]:
    """What puts a new layer exactly over this region of the old one."""
    corner = layer.data_to_world([part.start for part in region[: layer.ndim]])
    translate = layer.affine.inverse(corner)
    return {name: getattr(layer, name) for name in _PLACEMENT} | {"translate": translate}


def style(layer: Any) -> dict[str, Any]:
    return {name: getattr(layer, name) for name in _LOOK}
