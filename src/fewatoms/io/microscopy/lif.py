"""Leica's LIF, read a frame at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.base.regions import Slices
from fewatoms.errors import require
from fewatoms.io.convertible import dropped
from fewatoms.io.lazy import BlockCache
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.microscopy.vendor import Acquisition, Index, VendorFile

liffile = require("liffile", "microscopy")

_EMISSION, _EXCITATION = "λ", "Λ"
_MICROMETRES = 1e6


class Lif(VendorFile):
    def acquisitions(self, path: Path, stack: ExitStack) -> Iterator[Acquisition]:
        file = stack.enter_context(liffile.LifFile(stack.enter_context(path.open("rb"))))
        _number_namesakes(file.xml_element)
        cache, others = BlockCache(), []
        for image in file.images:
            if (
                image.is_flim
                or len(image.sizes.keys() - {"C", "S"}) < 2
                or not image.memory_block.size
            ):
                others.append(image.name)
                continue
            check_size(image.shape, image.dtype, streamed=True)
            check_length(image.memory_block.offset + image.nbytes, path.stat().st_size)
            yield _acquisition(image, cache)
        self.notes += dropped(
            [f"what is not a plain image ({', '.join(others)})"] if others else []
        )


def _number_namesakes(root: Any) -> None:
    """Of several images with one name, the library would keep only the last."""
    for children in root.iter("Children"):
        seen: Counter[str] = Counter()
        for element in children.findall("Element"):
            seen[name := element.get("Name", "")] += 1
            if seen[name] > 1:
                element.set("Name", f"{name} #{seen[name]}")


def _acquisition(image: Any, cache: BlockCache) -> Acquisition:
    frames, coordinates = image.frames, image.coords
    check_size(frames.frame_shape, image.dtype)
    room = 8 * prod(frames.frame_shape) * image.itemsize
    sweep = next((axis for axis in (_EMISSION, _EXCITATION) if axis in frames.sizes), None)
    # A section through a volume, or a line scan over time, has another plane than Y and X.
    plane = dict(zip("YX", frames.frame_dims, strict=False))
    own = {
        "B" if axis == sweep else axis: axis
        for axis in image.sizes
        if axis not in frames.frame_dims
    }

    def read(index: Index, window: Slices) -> np.ndarray:
        place = {own[axis]: number for axis, number in index.items()}
        return cache.get((image.path, *place.items()), lambda: image.frame(**place), room)[window]

    def step(axis: str) -> float:
        values = coordinates.get(axis, ())
        return abs(float(values[1] - values[0])) if len(values) > 1 else 0.0

    def stage(index: Index) -> tuple[float, float] | None:
        tiles = () if image.tilescan is None else image.tilescan.tiles
        if (number := index.get("M", 0)) >= len(tiles):
            return None
        return float(tiles[number]["pos_y"]) * _MICROMETRES, float(
            tiles[number]["pos_x"]
        ) * _MICROMETRES

    names = _channel_names(image)
    if sweep and "C" not in own:
        names = [f"{metres * 1e9:g} nm" for metres in coordinates.get(sweep, ())]
    in_space = {
        axis: name
        for axis, name in (plane | {"Z": own.get("Z")}).items()
        if name in ("X", "Y", "Z")
    }
    computed = (
        image.parent_image is not None
        and image.parent_image.is_flim
        and "Intensity" not in image.name
    )
    return Acquisition(
        image.path,
        {axis: image.sizes[name] for axis, name in own.items()},
        tuple(frames.frame_shape),
        image.dtype,
        read,
        voxel={axis: step(name) * _MICROMETRES for axis, name in in_space.items()},
        channels=names,
        interval=step("T"),
        stage=stage,
        unsuitable="it is a map of lifetimes or phasors" if computed else None,
    )


def _channel_names(image: Any) -> list[str]:
    """The dyes, where the file names them, or else the colours that they are shown in."""
    channels = image.xml_element.findall("./Data/Image/ImageDescription/Channels/*")
    channels.sort(key=lambda channel: int(channel.get("BytesInc", 0)))
    settings = "./Data/Image/Attachment[@Name='HardwareSetting']/ATLConfocalSettingDefinition"
    bands = image.xml_element.findall(f"{settings}//MultiBand")
    dyes = [dye for band in bands if (dye := band.get("DyeName"))]
    return [
        (
            channel.findtext("ChannelProperty[Key='DyeName']/Value")
            or (dyes[number] if len(dyes) == len(channels) else channel.get("LUTName", ""))
        ).removeprefix("Leica/")
        for number, channel in enumerate(channels)
    ]
