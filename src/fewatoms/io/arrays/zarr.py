"""Zarr 2 and 3 folders of any size: one array, a group of them, or OME-Zarr."""

import shutil
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewatoms.errors import NotAnImageError, require
from fewatoms.image import Image, Pixels
from fewatoms.io.axes import lettered, unit_length
from fewatoms.io.convertible import LABELS_REASON, BareArrays
from fewatoms.io.lazy import Derived
from fewatoms.io.limits import check_size
from fewatoms.io.strips import strips

_HEADERS = "zarr.json", ".zarray", ".zattrs"
_NAMES = {
    "X": "x lon longitude col column width",
    "Y": "y lat latitude row height",
    "Z": "z depth slice",
    "T": "t time frame",
    "C": "c channel",
    "B": "b band wavelength",
    "S": "s rgb",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}
_TABLE_GROUPS = "tables", "OME"


class Zarr(BareArrays):
    def __init__(self, sources: Sequence[Path]) -> None:
        (self.path,) = sources
        self.library = require("zarr", "zarr")
        found = list(self._walk(self.library.open(self.path, mode="r"), {}))
        # By the CF conventions, these arrays say where the others' values lie.
        places = " ".join(str(array.attrs.get("coordinates", "")) for array, _ in found).split()
        found = [(array, ome) for array, ome in found if array.basename not in places]
        if not found:
            raise NotAnImageError("it holds no array of two or more axes")
        self.arrays = [array for array, _ in found]
        self.images = [self._image(*each) for each in found]

    def _walk(self, node: Any, scales: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The arrays that may be images, each with what OME-Zarr says of it."""
        if isinstance(node, self.library.Array):
            names = _dimension_names(node)
            bounds = names is not None and node.shape[-1:] == (2,) and node.ndim == 2
            if node.ndim >= 2 and node.size and node.dtype.kind in "biufc" and not bounds:
                yield node, scales.get(node.path, {})
            return
        attributes = node.attrs.get("ome", node.attrs)
        for pyramid in attributes.get("multiscales", ()):
            for level in pyramid.get("datasets", ()):
                scales[f"{node.path}/{level['path']}".strip("/")] = pyramid | level
        for name, child in sorted(node.members(), key=lambda member: member[0]):
            if name not in _TABLE_GROUPS:
                yield from self._walk(child, scales)

    def _image(self, array: Any, ome: dict[str, Any]) -> Image:
        check_size(array.shape, array.dtype, streamed=True)
        check_size(array.shards or array.chunks, array.dtype)
        described = [a if isinstance(a, dict) else {"name": a} for a in ome.get("axes", ())]
        names = [axis["name"] for axis in described] or _dimension_names(array)
        if ome and not names:  # before version 0.3, always these five
            names = list("tczyx")
        letters = [_LETTERS.get(str(name).lower(), "") for name in names or ()]
        known = len(letters) == array.ndim and {"Y", "X"} <= set(letters)
        dtype = array.dtype.newbyteorder("=")
        pixels = Derived(array.shape, dtype, lambda window: np.asarray(array[window], dtype))
        image = self.measurement(pixels, lettered(letters) if known else None)
        if "labels" in array.path.split("/")[:-1]:
            return replace(image, unsuitable=LABELS_REASON)
        return replace(image, spacing=_spacing(image.axes, described, ome), nodata=_nodata(array))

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


def _nodata(array: Any) -> tuple[float, float] | None:
    """For xarray's data, and no other, Zarr 2's fill value means missing."""
    implied = array.metadata.fill_value if "_ARRAY_DIMENSIONS" in array.attrs else None
    value = array.attrs.get("_FillValue", array.attrs.get("missing_value", implied))
    if isinstance(value, str):  # a float, in xarray's base 64
        value = np.frombuffer(b64decode(value), "<f8")[0]
    return None if value is None or not np.isfinite(value) else (float(value), float(value))


def _spacing(
    axes: str, described: Sequence[dict[str, str]], ome: dict[str, Any]
) -> tuple[float, float, float] | None:
    steps = [t["scale"] for t in ome.get("coordinateTransformations", ()) if "scale" in t]
    if "Z" not in axes or not steps or len(described) != len(axes):
        return None
    z, y, x = (
        steps[0][index] * unit_length(described[index].get("unit", ""))
        for index in map(axes.index, "ZYX")
    )
    return (z, y, x) if min(z, y, x) > 0 else None
