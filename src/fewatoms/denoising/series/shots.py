"""Images of one size as the frames of one, and back. Nothing is read until it is asked for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewatoms.base.arrays import to_numpy
from fewatoms.base.regions import Slices, extent, mask_slices
from fewatoms.errors import InputError
from fewatoms.image import Image, Pixels
from fewatoms.io.axes import lettered
from fewatoms.io.lazy import Derived


def _kind(image: Image) -> dict[str, object]:
    return {
        "shape": tuple(image.pixels.shape),
        "dtype": str(image.pixels.dtype),
        "axes": image.axes,
        "nodata": image.nodata,
        "set of channels": image.kept,
        "scale": (image.scale, image.offset, *image.band_calibrations),
    }


def are_of_a_kind(images: Sequence[Image]) -> bool:
    return all(_kind(image) == _kind(images[0]) for image in images)


def _mask(image: Image, window: Slices) -> np.ndarray:
    valid = True if image.valid is None else image.valid[mask_slices(window, image.valid.shape)]
    return np.broadcast_to(to_numpy(valid), extent(window))


def stacked(images: Sequence[Image], model: int = 0) -> Image:
    """With a first axis T, and otherwise like the image of this number."""
    first = images[model]
    for number, image in enumerate(images):
        for name, wanted in _kind(first).items():
            if (found := _kind(image)[name]) != wanted:
                raise InputError(
                    f"the shots must be alike, but the {name} of number {number + 1} is {found}, "
                    f"and the reference's {wanted}"
                )

    def pixels(window: Slices) -> np.ndarray:
        return np.stack([to_numpy(image.pixels[window[1:]]) for image in images[window[0]]])

    def masks(window: Slices) -> np.ndarray:
        return np.stack([_mask(image, window[1:]) for image in images[window[0]]])

    shape = len(images), *first.pixels.shape
    dtype = pixels((slice(0, 1),) * len(shape)).dtype
    masked = any(image.valid is not None for image in images)
    letters = lettered([*first.axes, "T"])  # the shots' own T gets another letter
    return replace(
        first,
        pixels=Derived(shape, dtype, pixels),
        axes="T" + letters[:-1],
        valid=Derived(shape, np.dtype(bool), masks) if masked else None,
    )


def frame_of(pixels: Pixels, number: int, axis: int = 0) -> Pixels:
    def read(window: Slices) -> np.ndarray:
        part = pixels[(*window[:axis], slice(number, number + 1), *window[axis:])]
        return part.reshape(extent(window))

    return Derived((*pixels.shape[:axis], *pixels.shape[axis + 1 :]), pixels.dtype, read)


def frames_of(image: Image, axis: str) -> list[Image]:
    place, valid = image.axes.index(axis), image.valid
    return [
        replace(
            image,
            pixels=frame_of(image.pixels, number, place),
            axes=image.axes.replace(axis, ""),
            valid=None if valid is None else frame_of(valid, number % valid.shape[place], place),
        )
        for number in range(image.pixels.shape[place])
    ]


def shifted(image: Image, down: int, across: int) -> Image:
    """What lay this far from a pixel now lies at it. What was beyond the edges is not data."""
    moves = [{"Y": down, "X": across}.get(axis, 0) for axis in image.axes]
    shape = tuple(image.pixels.shape)

    def source(window: Slices) -> tuple[Slices, list[np.ndarray]]:
        """The part to read, and where each wanted index lies from its start."""
        wanted = [np.arange(p.start, p.stop) + move for p, move in zip(window, moves, strict=True)]
        held = [index.clip(0, size - 1) for index, size in zip(wanted, shape, strict=True)]
        parts = tuple(slice(int(index[0]), int(index[-1]) + 1) for index in held)
        return parts, [index - part.start for index, part in zip(wanted, parts, strict=True)]

    def moved(values: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
        for axis in np.flatnonzero(moves):
            values = values.take(places[axis], axis, mode="clip")
        return values

    def pixels(window: Slices) -> np.ndarray:
        parts, places = source(window)
        return moved(to_numpy(image.pixels[parts]), places)

    def valid(window: Slices) -> np.ndarray:
        parts, places = source(window)
        found = moved(_mask(image, parts), places)
        for index, size in zip(np.ix_(*places), extent(parts), strict=True):
            found = found & (index >= 0) & (index < size)
        return found

    return replace(
        image,
        pixels=Derived(shape, image.pixels.dtype, pixels),
        valid=Derived(shape, np.dtype(bool), valid),
    )
