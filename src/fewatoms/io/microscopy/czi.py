"""Zeiss's CZI, read a subblock at a time. The tiles of each scene are put together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import imagecodecs
import numpy as np

from fewatoms.base.regions import Slices, extent, overlap, relative, size_of
from fewatoms.errors import FileError, require
from fewatoms.io.convertible import dropped
from fewatoms.io.lazy import BlockCache
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.microscopy.vendor import Acquisition, Index, VendorFile

czifile = require("czifile", "microscopy")

_PLAIN, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = 0, 4, 5, 6
_RENAMED = {"B": "block"}  # which is no axis of bands


class _Tile(NamedTuple):
    entry: Any
    place: dict[str, int]
    """Along the axes outside the plane."""
    area: Slices


class Czi(VendorFile):
    def acquisitions(self, path: Path, stack: ExitStack) -> Iterator[Acquisition]:
        file = stack.enter_context(czifile.CziFile(stack.enter_context(path.open("rb")), False))
        header, self._size, self._cache = file.header, path.stat().st_size, BlockCache()
        positions = (
            header.directory_position,
            header.metadata_position,
            header.attachment_directory_position,
        )
        check_length(max(positions) + 32, self._size)
        if header.update_pending or not header.directory_position:
            raise FileError("it is truncated: the microscope did not finish writing it")
        entries = file.subblock_directory
        if header.file_part or any(entry.file_part for entry in entries):
            raise FileError("it is one part of a CZI in several files: save that as one file")
        full = [entry for entry in entries if entry.stored_shape == entry.shape]
        self.notes += dropped(["the pyramid's smaller levels"] * (len(full) < len(entries)))
        scenes = defaultdict(list)
        for entry in sorted(full, key=lambda entry: entry.mosaic_index or 0):  # the last is on top
            tile = self._tile(entry)
            scenes[tile.place.pop("S", 0), entry.dtype].append(tile)
        xml = ElementTree.fromstring(file.metadata() if header.metadata_position else "<none/>")
        for (scene, _), tiles in sorted(scenes.items()):
            yield self._scene(scene, tiles, xml)

    def _tile(self, entry: Any) -> _Tile:
        if entry.compression not in (_PLAIN, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER):
            raise FileError(f"its CZI compression ({entry.compression}) is not one that is read")
        check_size(entry.shape, np.dtype(entry.dtype).base)
        segment = entry.data_segment()
        check_length(segment.data_offset + segment.data_size, self._size)
        spans = {
            a: slice(s, s + n)
            for a, s, n in zip(entry.axes[:-1], entry.start, entry.shape, strict=False)
        }
        area = spans.pop("Y"), spans.pop("X")
        if size_of(tuple(spans.values())) > 1:
            raise FileError("its subblocks hold several planes each, which is not read")
        return _Tile(
            entry, {_RENAMED.get(axis, axis): span.start for axis, span in spans.items()}, area
        )

    def _scene(self, scene: int, tiles: Sequence[_Tile], xml: ElementTree.Element) -> Acquisition:
        axes = sorted(
            {axis for tile in tiles for axis in tile.place}, key=lambda a: ("TCZ".find(a), a)
        )
        steps = {axis: sorted({tile.place.get(axis, 0) for tile in tiles}) for axis in axes}
        planes = defaultdict(list)
        for tile in tiles:
            planes[tuple(tile.place.get(axis, 0) for axis in axes)].append(tile)
        bounds = tuple(
            slice(
                min(tile.area[n].start for tile in tiles), max(tile.area[n].stop for tile in tiles)
            )
            for n in range(2)
        )
        dtype = np.dtype(tiles[0].entry.dtype)
        room = 4 * extent(bounds)[1] * extent(tiles[0].area)[0] * dtype.itemsize

        def under(index: Index, window: Slices) -> Iterator[tuple[Any, Slices, Slices]]:
            """Each subblock under a window, and their overlap in the one and in the other."""
            for tile in planes.get(tuple(steps[axis][index[axis]] for axis in axes), ()):
                area = relative(tile.area, bounds)
                if shared := overlap(area, window[:2]):
                    yield tile.entry, relative(shared, area), relative(shared, window[:2])

        def read(index: Index, window: Slices) -> np.ndarray:
            values = np.zeros(extent(window), dtype.base)
            for entry, in_tile, in_window in under(index, window):
                tile = self._cache.get(entry.file_position, partial(_decode, entry), room)
                values[in_window] = tile[(*in_tile, *window[2:])]
            return values

        def covered(index: Index, window: Slices) -> np.ndarray:
            mask = np.zeros(extent(window), bool)
            for _, _, in_window in under(index, window):
                mask[in_window] = True
            return mask

        whole = len(planes) == prod(map(len, steps.values())) and all(
            t.area == bounds for t in tiles
        )
        dimensions = "./Metadata/Information/Image/Dimensions"
        names = [
            each.get("Name") or each.get("Id", "")
            for each in xml.findall(f"{dimensions}/Channels/Channel")
        ]
        named = xml.find(f"{dimensions}/S/Scenes/Scene[@Index='{scene}']")
        scales = {
            axis: xml.findtext(f"./Metadata/Scaling/Items/Distance[@Id='{axis}']/Value")
            for axis in "ZYX"
        }
        return Acquisition(
            f"scene {scene + 1}" if named is None else named.get("Name", ""),
            {axis: len(each) for axis, each in steps.items()},
            (*extent(bounds), *dtype.shape),
            dtype.base,
            read,
            voxel={axis: float(metres) * 1e6 for axis, metres in scales.items() if metres},
            channels=[names[number] for number in steps.get("C", [0]) if 0 <= number < len(names)],
            interval=float(xml.findtext(f"{dimensions}/T/Positions/Interval/Increment") or 0),
            covered=None if whole else covered,
        )


def _decode(entry: Any) -> np.ndarray:
    """A subblock as (Y, X), or as (Y, X, samples) in RGB order."""
    dtype, data = np.dtype(entry.dtype), entry.data_segment().data(raw=True)
    shape = (*(entry.shape[entry.axes.index(axis)] for axis in "YX"), *dtype.shape)
    if entry.compression == _JPEG_XR:
        return imagecodecs.jpegxr_decode(data, out=np.empty(shape, dtype.base))
    if entry.compression != _PLAIN:
        header = data[: data[0]] if entry.compression == _ZSTD_WITH_HEADER else b""
        data = imagecodecs.zstd_decode(data[len(header) :], out=prod(shape) * dtype.base.itemsize)
        if header[1:] == b"\x01\x01":  # all the low bytes come before all the high ones
            data = np.frombuffer(data, np.uint8).reshape(2, -1).T.tobytes()
    values = np.frombuffer(data, dtype.base, prod(shape)).reshape(shape)
    return values[..., [2, 1, 0, 3][: shape[2]]] if dtype.shape else values
