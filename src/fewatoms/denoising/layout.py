"""From an image's own axes to (Z, Y, X, C) blocks, and back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.base.neighbours import over_square
from fewatoms.base.regions import Slices, mask_slices
from fewatoms.base.tile import Box, Tile
from fewatoms.errors import InputError
from fewatoms.image import FixedPattern, Image


@dataclass(frozen=True)
class Layout:
    axes: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: Image) -> Self:
        return cls(image.axes, tuple(image.pixels.shape))

    @property
    def channel_axis(self) -> str:
        """The axis whose entries share a block."""
        return "B" if "B" in self.axes and "S" not in self.axes else "S"

    @property
    def block_axes(self) -> str:
        return "ZYX" + self.channel_axis

    @property
    def frame_axes(self) -> str:
        return "".join(axis for axis in self.axes if axis not in self.block_axes)

    def stacked(self) -> Self:
        """With its frames as Z, if it has none. A block can then hold several of them."""
        frames = self.frame_axes.replace("C", "")
        if "Z" in self.axes or not frames:
            return self
        return replace(self, axes=self.axes.replace(frames[-1], "Z"))

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def channel_number(self, frame: int, channel: int) -> int:
        """Counting a block's channels through all the frames of the C axis."""
        return frame * self.size(self.channel_axis) + channel

    def slices(self, **parts: slice) -> Slices:
        """These parts of the named axes, and all of the others."""
        return tuple(parts.get(axis, slice(0, self.size(axis))) for axis in self.axes)

    def frames(self) -> Iterator[Slices]:
        for indices in np.ndindex(*map(self.size, self.frame_axes)):
            places = zip(self.frame_axes, indices, strict=True)
            yield self.slices(**{axis: slice(i, i + 1) for axis, i in places})

    def middle(self, axes: str) -> dict[str, slice]:
        """The middle entry of each of these axes."""
        return {axis: slice(self.size(axis) // 2, self.size(axis) // 2 + 1) for axis in axes}

    def part(self, slices: Slices, axis: str) -> slice:
        return slices[self.axes.index(axis)] if axis in self.axes else slice(0, 1)

    def window(self, slices: Slices) -> Box:
        z, y, x = (self.part(slices, axis) for axis in "ZYX")
        return z, y, x

    def with_window(self, slices: Slices, window: Box) -> Slices:
        parts = dict(zip(self.axes, slices, strict=True)) | dict(zip("ZYX", window, strict=True))
        return self.slices(**parts)

    def to_block(self, frame: Array) -> Array:
        """One frame of the image as (Z, Y, X, C)."""
        present = [self.axes.index(axis) for axis in self.block_axes if axis in self.axes]
        sizes = [frame.shape[self.axes.index(a)] if a in self.axes else 1 for a in self.block_axes]
        return namespace(frame).moveaxis(frame, present, list(range(len(present)))).reshape(sizes)

    def from_block(self, block: Array) -> Array:
        sizes = {a: n for a, n in zip(self.block_axes, block.shape, strict=True) if a in self.axes}
        frame = block.reshape(*sizes.values(), *[1] * len(self.frame_axes))
        places = [self.axes.index(axis) for axis in sizes]
        return namespace(block).moveaxis(frame, list(range(len(sizes))), places)


def read(image: Image, slices: Slices) -> tuple[Array, Array | None]:
    """Stored values and the file's own mask, in memory."""
    pixels = image.pixels[slices]
    valid = None if image.valid is None else image.valid[mask_slices(slices, image.valid.shape)]
    if is_tensor(pixels):
        return pixels, valid
    return np.asarray(pixels), None if valid is None else np.asarray(valid)


def dtype_of(pixels: Array) -> np.dtype:
    """The NumPy dtype with the range of these pixels."""
    if not is_tensor(pixels):
        return np.dtype(pixels.dtype)
    return np.dtype(str(pixels.dtype).removeprefix("torch.").replace("bfloat16", "float32"))


def as_floats(stored: Array) -> Array:
    """In the narrowest float type that holds every value."""
    return astype(stored, "float32" if np.can_cast(dtype_of(stored), np.float32) else "float64")


def _is_number(pixels: Array) -> Array:
    """The largest float of either sign often marks no data, and NaN fails any comparison."""
    return abs(pixels) < 0.99 * namespace(pixels).finfo(pixels.dtype).max


def floats_of(stored: Array, pattern: FixedPattern | None, layout: Layout, slices: Slices) -> Array:
    """These slices of an image as a block of floats, less any pattern."""
    pixels = as_floats(layout.to_block(stored))
    if pattern is None:
        return pixels
    xp = namespace(stored)
    spared, at_end = ~_is_number(pixels), xp.zeros_like(pixels, dtype=bool)
    for marks, ranges in (spared, pattern.spared), (at_end, pattern.ends):
        for low, high in ranges:
            marks |= (pixels >= low) & (pixels <= high)
    # A stripe may have clipped one line, but an area was clipped by the scene.
    spared |= over_square(xp.logical_or, over_square(xp.logical_and, at_end, 1, True), 1, False)
    result = xp.where(spared, 0, pixels)
    for term in pattern.terms:
        parts = (np.broadcast_to(x[mask_slices(slices, x.shape)], stored.shape) for x in term)
        offset, gain = (like(np.array(layout.to_block(part)), pixels) for part in parts)
        result = result - offset - gain * result
    return xp.where(spared, pixels, result)


def without_nodata(tile: Tile, nodata: tuple[tuple[float, float], ...]) -> Tile:
    """The tile with all that is not data marked invalid and set to 0."""
    xp, pixels = namespace(tile.pixels), tile.pixels
    if not nodata and tile.valid is None and _is_number(pixels.min()) & _is_number(pixels.max()):
        return tile
    valid = _is_number(pixels)
    for low, high in nodata:
        valid &= (tile.pixels < low) | (tile.pixels > high)
    if tile.valid is not None:
        valid &= tile.valid
    if valid.all():
        return replace(tile, valid=None)
    return replace(tile, pixels=xp.where(valid, tile.pixels, 0), valid=valid)


def channels_of(tile: Tile, channels: tuple[int, ...]) -> Tile:
    if channels == tuple(range(tile.pixels.shape[-1])):
        return tile
    valid = None if tile.valid is None else tile.valid[..., list(channels)]
    valid = None if valid is None or valid.all() else valid
    return replace(tile, pixels=tile.pixels[..., list(channels)], valid=valid)


def region_slices(region: tuple[int, int, int, int], layout: Layout) -> dict[str, slice]:
    """(x, y, width, height) as slices of X and Y."""
    x, y, width, height = region
    columns, rows = layout.size("X"), layout.size("Y")
    if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
        raise InputError(
            f"the region {x},{y},{width},{height} (x, y, width, height) does not lie inside "
            f"the image of {columns} x {rows} pixels"
        )
    return {"X": slice(x, x + width), "Y": slice(y, y + height)}
