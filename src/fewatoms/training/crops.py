"""Checking the training images, setting some aside, and cutting random squares from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewatoms.errors import InputError

_HELD_OUT = 0.1
_TRIES = 1000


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
