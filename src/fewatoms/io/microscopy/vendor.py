"""What the microscope makers' formats share. They are only read, and come back as OME-TIFF."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fewatoms.base.regions import Slices, extent
from fewatoms.errors import FileError, NotAnImageError
from fewatoms.image import Image, Pixels
from fewatoms.io.axes import voxel_size
from fewatoms.io.convertible import Convertible, Metadata, dropped
from fewatoms.io.lazy import Block, Derived
from fewatoms.io.limits import check_size
from fewatoms.io.tiff.writing import needs_bigtiff

Index = Mapping[str, int]
"""A place along each named axis outside the plane."""

_MOST_SERIES, _MOST_PLANES = 100_000, 10_000_000
_LOST = "the microscope's other settings, which stay in the original"


@dataclass(frozen=True)
class Acquisition:
    """One array of a file, and what is known about it. Lengths are in micrometres."""

    name: str
    sizes: Mapping[str, int]
    """Of the axes outside the plane. T, C, Z and B mean what they do in an `Image`."""
    plane: tuple[int, ...]
    """Height, width, and samples if there are several."""
    dtype: np.dtype
    read: Callable[[Index, Slices], np.ndarray]
    """Gives a window of one plane."""
    voxel: Mapping[str, float] = field(default_factory=dict)
    """Along Z, Y and X, where known."""
    channels: Sequence[str] = ()
    """The names along C, or else along B."""
    interval: float = 0.0
    """Seconds from one time point to the next."""
    stage: Callable[[Index], tuple[float, float] | None] = lambda _: None
    """Gives a plane's position along Y and X."""
    covered: Callable[[Index, Slices], np.ndarray] | None = None
    """Gives the pixels of a window that were recorded, if a mosaic has gaps."""
    unsuitable: str | None = None


class VendorFile(Convertible):
    """Time, channels and depth are the axes of an image. Any other axis makes several images."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self.notes: list[str] = []
        with ExitStack() as stack:
            series = [
                each for found in self.acquisitions(sources[0], stack) for each in _split(found)
            ]
            if not series:
                raise NotAnImageError("it holds no image")
            self._cleanup = stack.pop_all()
        self.images = [image for image, _ in series]
        self._descriptions = [description for _, description in series]
        self.notes += dropped([_LOST])

    @abstractmethod
    def acquisitions(self, path: Path, stack: ExitStack) -> Iterator[Acquisition]:
        """What must stay open goes on the stack."""

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        blocks = []
        with tifffile.TiffWriter(
            targets[0], ome=True, bigtiff=needs_bigtiff(pixels), byteorder="<"
        ) as writer:
            for result, description in zip(pixels, self._descriptions, strict=True):
                samples = result.shape[-1] if description["axes"].endswith("S") else 1
                place = writer.write(
                    shape=result.shape,
                    dtype=result.dtype,
                    photometric="rgb" if samples >= 3 else "minisblack",
                    planarconfig="contig" if samples > 1 else None,
                    metadata=description,
                    returnoffset=True,
                )
                assert place is not None
                blocks.append(
                    Block(targets[0], place[0], result.shape, result.dtype.newbyteorder("<"))
                )
        for block, result, image in zip(blocks, pixels, self.images, strict=True):
            block.fill(result, image.axes)

    def metadata(self) -> Metadata:
        return Metadata(others=("voxel sizes, channel names and the microscope's settings",))

    def close(self) -> None:
        self._cleanup.close()


def _split(found: Acquisition) -> Iterator[tuple[Image, dict[str, Any]]]:
    """Each image, with what tifffile needs for its OME-XML."""
    check_size([*found.sizes.values(), *found.plane], found.dtype, streamed=True)
    sizes = {axis: size for axis, size in found.sizes.items() if size > 1}
    # OME has one axis for channels and wavelengths alike.
    inner = [
        axis
        for axis in sizes
        if axis in ("T", "C", "Z") or (axis == "B" and not ("C" in sizes or found.plane[2:]))
    ]
    outer = {axis: size for axis, size in sizes.items() if axis not in inner}
    if prod(outer.values()) > _MOST_SERIES or prod(sizes.values()) > _MOST_PLANES:
        raise FileError(f"it claims more than {_MOST_SERIES:,} images or {_MOST_PLANES:,} planes")
    counts = tuple(sizes[axis] for axis in inner)
    axes = "".join(inner) + "YXS"[: len(found.plane)]
    spacing = voxel_size([found.voxel.get(axis, 0) for axis in "ZYX"], [""] * 3)
    for numbers in np.ndindex(*outer.values()):
        fixed = dict.fromkeys(found.sizes, 0) | dict(zip(outer, numbers, strict=True))
        valid = None
        if found.covered:
            shape = (*counts, *found.plane[:2], *[1] * len(found.plane[2:]))
            valid = _stacked(found.covered, fixed, inner, shape, np.dtype(bool))
        image = Image(
            _stacked(found.read, fixed, inner, (*counts, *found.plane), found.dtype),
            axes,
            valid=valid,
            kept=(3,) if found.plane[2:] == (4,) else (),
            spacing=spacing,
            scientific=True,
            unsuitable=found.unsuitable,
        )
        name = " ".join([found.name, *(f"{axis}={fixed[axis] + 1}" for axis in outer)]).strip()
        yield image, _description(replace(found, name=name), image, fixed)


def _stacked(
    read: Callable[[Index, Slices], np.ndarray],
    fixed: Index,
    axes: Sequence[str],
    shape: tuple[int, ...],
    dtype: np.dtype,
) -> Pixels:
    def part(window: Slices) -> np.ndarray:
        array, plane = np.empty(extent(window), dtype), window[len(axes) :]
        places = product(*(range(each.start, each.stop) for each in window[: len(axes)]))
        for place, values in (
            zip(places, array.reshape(-1, *extent(plane)), strict=True) if array.size else ()
        ):
            values[...] = read({**fixed, **dict(zip(axes, place, strict=True))}, plane)
        return array

    return Derived(shape, dtype, part)


def _description(found: Acquisition, image: Image, fixed: Index) -> dict[str, Any]:
    axes = image.axes.replace("B", "C")
    sizes = dict(zip(axes, image.pixels.shape, strict=True))
    description: dict[str, Any] = {"axes": axes, "Name": _printable(found.name)}
    description |= {f"PhysicalSize{axis}": size for axis, size in found.voxel.items() if size > 0}
    if found.interval > 0 and "T" in axes:
        description["TimeIncrement"] = found.interval
    if len(found.channels) == sizes.get("C", 1):
        description["Channel"] = {"Name": [_printable(name) for name in found.channels]}
    if position := found.stage(fixed):
        plane = {"PositionY": position[0], "PositionX": position[1]}
        plane |= dict.fromkeys(["PositionYUnit", "PositionXUnit"], "µm")  # type: ignore[arg-type]
        description["Plane"] = [plane] * prod(sizes.get(axis, 1) for axis in "TCZ")
    return description


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
