"""Checking the training images, setting some aside, and cutting random squares from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.denoising.layout import Layout, as_floats, read, without_nodata
from fewatoms.errors import InputError
from fewatoms.image import Image

_HELD_OUT = 0.1
_TRIES = 1000


def planes_of(image: Image) -> Iterator[np.ndarray]:
    """Every slice, frame and band as (H, W, 1), or (H, W, 3) for colour.

    They are in physical units, with NaN for no data, and keep their dtype where that allows.
    """
    layout, kept_axis = Layout.of(image), image.kept_axis
    for frame in layout.frames():
        if (
            kept_axis in set(layout.frame_axes)
            and layout.part(frame, kept_axis).start in image.kept
        ):
            continue
        stored, mask = read(image, frame)
        block, mask = layout.to_block(stored), None if mask is None else layout.to_block(mask)
        tile = replace(Tile.whole(as_floats(block)), valid=mask)
        valid = without_nodata(tile, image.nodata_ranges).valid
        if valid is not None or image.scale != 1:
            block = np.where(True if valid is None else valid, tile.pixels * image.scale, np.nan)
        if kept_axis == layout.channel_axis:
            block = np.delete(block, image.kept, 3)
        for plane in block:
            colour = layout.channel_axis == "S" and plane.shape[2] == 3
            yield from [plane] if colour else np.split(plane, plane.shape[2], 2)


def as_planes(name: str, images: Sequence[Any], crop: int) -> list[np.ndarray]:
    """Each image as (H, W, 1 or 3), in its own dtype."""
    planes = [np.atleast_3d(image) for image in images]
    if not planes:
        raise InputError(f"{name} is empty")
    for number, plane in enumerate(planes):
        if plane.ndim != 3 or plane.shape[2] not in (1, 3) or plane.dtype.kind not in "iuf":
            raise InputError(
                f"{name}[{number}] must be real numbers of shape (H, W) or (H, W, 3), "
                f"not {plane.dtype} of shape {np.shape(images[number])}"
            )
        if min(plane.shape[:2]) < crop:
            raise InputError(
                f"{name}[{number}] is {plane.shape[1]} x {plane.shape[0]} pixels, "
                f"smaller than the crop of {crop}"
            )
    return planes


def split(planes: list[np.ndarray], crop: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """What to train on, and the last tenth to score on: of a single image, its last rows."""
    if len(planes) > 1:
        count = max(round(_HELD_OUT * len(planes)), 1)
        return planes[:-count], planes[-count:]
    (plane,) = planes
    rows = max(round(_HELD_OUT * len(plane)), crop)
    if len(plane) < rows + crop:
        raise InputError(
            f"a single image needs {2 * crop} rows, as some are held out for the score"
        )
    return [plane[:-rows]], [plane[-rows:]]


def random_crop(
    planes: Sequence[np.ndarray], side: int, rng: np.random.Generator
) -> tuple[int, np.ndarray]:
    """A float64 square with no NaN, and which plane it is from. It is smaller if that plane is."""
    areas = np.array([plane.shape[0] * plane.shape[1] for plane in planes])
    for _ in range(_TRIES):
        index = int(rng.choice(len(planes), p=areas / areas.sum()))
        height, width = planes[index].shape[:2]
        length = min(side, height, width)
        top, left = rng.integers(height - length + 1), rng.integers(width - length + 1)
        crop = planes[index][top : top + length, left : left + length].astype(np.float64)
        if np.isfinite(crop).all():
            return index, crop
    raise InputError(
        f"hardly any square of {side} pixels is free of missing data: use a smaller crop"
    )
