"""Zarr 2 and 3 folders of any size: one array, a group of them, or OME-Zarr."""

import shutil
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.base.atomic import is_store
from fewatoms.errors import NotAnImageError, require
from fewatoms.image import Image, Pixels, Spacing
from fewatoms.io.axes import cf_letter, lettered, voxel_size
from fewatoms.io.convertible import LABELS_REASON, BareArrays
from fewatoms.io.lazy import Derived
from fewatoms.io.limits import check_size
from fewatoms.io.strips import strips

_HEADERS = "zarr.json", ".zarray", ".zattrs"
_TYPES = {"time": "T", "channel": "C"}
_TABLE_GROUPS = "tables", "OME"


class Zarr(BareArrays):
    def __init__(self, sources: Sequence[Path]) -> None:
        (self.path,) = sources
        self.library = require("zarr", "zarr")
        levels, parent = {}, self.path.absolute().parent
        if is_store(parent):  # it may be one level of a pyramid
            siblings = _pyramid_levels(self.library.open(parent, mode="r"))
            levels = {"": siblings.get(self.path.name, {})}
        found = list(self._walk(self.library.open(self.path, mode="r"), levels))
        # By the CF conventions, these arrays say where the others' values lie.
        places = " ".join(str(array.attrs.get("coordinates", "")) for array, _ in found).split()
        found = [(array, ome) for array, ome in found if array.basename not in places]
        if not found:
            raise NotAnImageError("it holds no array of two or more axes")
        self.arrays = [array for array, _ in found]
        self.images = [self._image(*each) for each in found]

    def _walk(self, node: Any, levels: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The arrays that may be images, each with what OME-Zarr says of it."""
        if isinstance(node, self.library.Array):
            names = _dimension_names(node)
            bounds = names is not None and node.shape[-1:] == (2,) and node.ndim == 2
            if node.ndim >= 2 and node.size and node.dtype.kind in "biufc" and not bounds:
                yield node, levels.get(node.path, {})
            return
        levels |= _pyramid_levels(node)
        for name, child in sorted(node.members(), key=lambda member: member[0]):
            if name not in _TABLE_GROUPS:
                yield from self._walk(child, levels)

    def _image(self, array: Any, ome: dict[str, Any]) -> Image:
        check_size(array.shape, array.dtype, streamed=True)
        check_size(array.shards or array.chunks, array.dtype)
        names = _dimension_names(array) or ("tczyx" if ome else ())  # as OME-Zarr before 0.3
        letters = _ome_letters(ome.get("axes", ())) or [cf_letter(name) for name in names]
        known = len(letters) == array.ndim and {"Y", "X"} <= set(letters)
        dtype = array.dtype.newbyteorder("=")
        pixels = Derived(array.shape, dtype, lambda window: np.asarray(array[window], dtype))
        image = self.measurement(pixels, lettered(letters) if known else None)
        if ome.get("labels") or "labels" in array.path.split("/")[:-1]:
            return replace(image, unsuitable=LABELS_REASON)
        return replace(
            image,
            spacing=_spacing(image.axes, ome),
            nodata=_nodata(array, bool(ome)),
            scale=float(array.attrs.get("scale_factor") or 1),
            offset=float(array.attrs.get("add_offset") or 0),
        )

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        changed = [
            (array, image.axes, each)
            for array, image, each in zip(self.arrays, self.images, pixels, strict=True)
            if not image.unsuitable
        ]
        folders = {self.path / array.path for array, _, _ in changed}

        _copy(self.path, targets[0], folders)
        for old, axes, each in changed:
            new = self.library.open_array(targets[0] / old.path, mode="r+")
            for window in strips(new.shape, axes, new.shards or new.chunks):
                new[window] = np.asarray(each[window])

    def copy(self, sources: Sequence[Path], targets: Sequence[Path]) -> None:
        _copy(self.path, targets[0], set())


def _copy(source: Path, target: Path, emptied: set[Path]) -> None:
    """Without the chunks of the `emptied` arrays. Unlike `copytree`, leaves nothing read-only."""
    target.mkdir()
    for entry in source.iterdir():
        if source in emptied and entry.name not in _HEADERS:
            continue
        if entry.is_dir():
            _copy(entry, target / entry.name, emptied)
        else:
            shutil.copyfile(entry, target / entry.name)


def _dimension_names(array: Any) -> Sequence[str] | None:
    """Zarr 3 has its own; xarray keeps them in an attribute."""
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")


def _pyramid_levels(group: Any) -> dict[str, dict[str, Any]]:
    """What OME-Zarr says of each array in a group, by its path. GeoZarr's "multiscales" differs."""
    attributes = group.attrs.get("ome", group.attrs)
    pyramids = attributes.get("multiscales")
    return {
        f"{group.path}/{level['path']}".strip("/"): {
            "axes": [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", ())],
            "scales": [
                step["scale"]
                for holder in (level, pyramid)
                for step in holder.get("coordinateTransformations", ())
                if "scale" in step
            ],
            "labels": "image-label" in attributes,
        }
        for pyramid in (pyramids if isinstance(pyramids, list) else ())
        for level in pyramid.get("datasets", ())
    }


def _ome_letters(axes: Sequence[dict[str, str]]) -> list[str]:
    """An axis's type counts before its name. Those in space are in the order Z, Y, X."""
    letters = [_TYPES.get(axis.get("type", "")) or cf_letter(axis["name"]) for axis in axes]
    space = [number for number, axis in enumerate(axes) if axis.get("type") == "space"]
    if sorted(letters[number] for number in space) != [*"XYZ"[: len(space)]]:
        for number, letter in zip(reversed(space), "XYZ", strict=False):
            letters[number] = letter
    return letters


def _nodata(array: Any, is_ome: bool) -> tuple[float, float] | None:
    """For xarray's data, and no other, Zarr 2's fill value means missing.

    OME-Zarr may name its axes in xarray's way too, but its fill value is a count like any other.
    """
    by_xarray = "_ARRAY_DIMENSIONS" in array.attrs and not is_ome
    implied = array.metadata.fill_value if by_xarray else None
    value = array.attrs.get("_FillValue", array.attrs.get("missing_value", implied))
    if isinstance(value, str):  # a float, in xarray's base 64
        value = np.frombuffer(b64decode(value), "<f8")[0]
    return None if value is None or not np.isfinite(value) else (float(value), float(value))


def _spacing(axes: str, ome: dict[str, Any]) -> Spacing | None:
    if "Z" not in axes or not ome.get("scales") or len(ome["axes"]) != len(axes):
        return None
    places = [axes.index(axis) for axis in "ZYX"]
    sizes = np.prod(ome["scales"], axis=0)[places].tolist()
    return voxel_size(sizes, [ome["axes"][place].get("unit", "") for place in places])
