"""Checking the training images, setting some aside, and cutting random squares from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewatoms.base.arrays import movable
from fewatoms.base.tile import Tile
from fewatoms.denoising.layout import Layout, as_floats, read, without_nodata
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.training.draws import Rng
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.filters import sent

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


class Crops:
    """(H, W, C) planes in one row of a device's memory, and random squares from them."""

    def __init__(
        self, planes: list[np.ndarray], device: torch.device, blacks: Sequence[float] | None = None
    ) -> None:
        """Each plane's black is taken off its squares."""
        self.shapes = np.array([plane.shape for plane in planes])
        self.blacks = np.zeros(len(planes)) if blacks is None else np.array(blacks, np.float64)
        self.starts = np.cumsum([0, *self.shapes.prod(1)])
        dtype = np.result_type(*{plane.dtype.newbyteorder("=") for plane in planes})
        is_narrow = dtype.itemsize <= 2
        values, self.missing = np.empty(self.starts[-1], dtype if is_narrow else np.float32), {}
        for index, plane in enumerate(planes):
            if not is_narrow:  # single precision may not hold the detail on a large offset
                plane, self.blacks[index] = plane - self.blacks[index], 0
            values[self.starts[index] : self.starts[index + 1]] = plane.ravel()
            if plane.dtype.kind == "f" and (missing := ~np.isfinite(plane).all(2)).any():
                self.missing[index] = missing
        self.values = torch.from_numpy(values).to(device)

    def cut(
        self, draws: Draws, side: int, scales: Sequence[float] = (1,), turned: bool = False
    ) -> tuple[np.ndarray, Tensor]:
        """Which plane each square is from, and the squares, which hold no NaN.

        They have the channels of the widest plane: those of a narrower one repeat. Each is reduced
        by one of the scales if its plane is large enough, and may be flipped and turned.
        """
        lengths = np.array(sorted(round(side / scale) for scale in scales))
        index, top, left, length = self._places(draws.rng, draws.count, lengths).T
        _, width, channels = self.shapes[index].T
        steps = np.array([width * channels, channels])
        first = self.starts[index] + top * steps[0] + left * steps[1]
        if turned:
            backwards = draws.rng.integers(2, size=steps.shape)
            first += (backwards * steps).sum(0) * (length - 1)
            steps *= 1 - 2 * backwards
            steps = np.where(draws.chance(0.5), steps, steps[::-1])
        first = first[:, None] + np.arange(self.shapes[:, 2].max()) % channels[:, None]
        device, squares = draws.device, []
        for each in np.unique(length).tolist():
            own, ramp = length == each, torch.arange(each, device=device)
            down, across = sent(steps[:, own, None, None, None], device)
            places = sent(first[own, :, None, None], device) + down * ramp[:, None] + across * ramp
            square = movable(self.values)[places].view(self.values.dtype).float()
            square = square - sent(self.blacks[index[own], None, None, None], device)
            if each > side:
                square = F.interpolate(square, side, mode="bicubic", antialias=True)
            squares.append(square)
        order = np.argsort(np.argsort(length, kind="stable"))
        return index, torch.cat(squares)[sent(order, device)]

    def _places(self, rng: Rng, count: int, lengths: np.ndarray) -> np.ndarray:
        """(count, 4): the plane, top, left and side of each square."""
        areas = self.shapes[:, :2].prod(1)
        places, todo = np.zeros((count, 4), np.int64), np.arange(count)
        for _ in range(_TRIES):
            index = rng.choice(len(areas), len(todo), p=areas / areas.sum())
            sides = self.shapes[index, :2]
            fitting = lengths[np.searchsorted(lengths, sides.min(1), "right") - 1]
            length = np.minimum(rng.choice(lengths, len(todo)), fitting)
            places[todo] = np.column_stack(
                [index, rng.integers(sides - length[:, None] + 1), length]
            )
            todo = todo[[self._has_holes(*place) for place in places[todo].tolist()]]
            if not len(todo):
                return places
        raise InputError(
            f"hardly any square of {lengths[0]} pixels is free of missing data: use a smaller crop"
        )

    def _has_holes(self, index: int, top: int, left: int, side: int) -> bool:
        missing = self.missing.get(index)
        return missing is not None and bool(missing[top : top + side, left : left + side].any())
