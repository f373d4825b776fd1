"""Writing a document as PNG, JPEG, WebP, TIFF or NumPy, when the target's suffix asks for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewatoms.errors import FileError
from fewatoms.image import Image, Pixels, read_all
from fewatoms.io.convertible import Convertible, Metadata, dropped, full_range
from fewatoms.io.document import Document
from fewatoms.io.formats import JPEG, NPY, PNG, TIFF, WEBP, Format, named_format, suffix_of
from fewatoms.io.lazy import mapped
from fewatoms.io.limits import check_size

_JPEG_SEGMENT = 65_500


class _PictureFormat(NamedTuple):
    module: str
    dtypes: tuple[str, ...]
    longest_side: int


_PICTURES = {
    PNG: _PictureFormat("png", ("bool", "uint8", "uint16"), 2**31 - 1),
    JPEG: _PictureFormat("jpeg", ("bool", "uint8"), 65_500),
    WEBP: _PictureFormat("webp", ("bool", "uint8"), 16_383),
}
_WRITABLE = TIFF, NPY, *_PICTURES
_CHOICES = ", ".join(format.suffixes[0] for format in _WRITABLE)


def export(target: Path, image: Image, metadata: Metadata) -> None:
    wanted = named_format(target)
    if not wanted or wanted not in _WRITABLE:
        raise FileError(f"the name {target.name.lstrip('.')} must end in one of {_CHOICES}")
    Conversion([image], metadata, wanted).write(target, [image.pixels])


def conversion_for(
    document: Document, format: Format, source: Path, target: Path
) -> "Conversion | None":
    """None if the target is to be in the document's own format."""
    suffix, wanted = suffix_of(target), named_format(target)
    if format.output_suffix is None and suffix in (suffix_of(source), *format.suffixes):
        return None
    if suffix in TIFF.suffixes and format.output_suffix:
        return None
    if wanted and wanted in _WRITABLE:
        if isinstance(document, Convertible):
            return Conversion(document.rendered_images(), document.metadata(), wanted)
        header = f"the {format.name} header (its position, scale and units too)"
        return Conversion(document.images, Metadata(others=(header,)), wanted)
    from PIL.Image import registered_extensions

    if wanted or format.output_suffix or suffix in registered_extensions():
        own = "" if format.output_suffix else f"{format.suffixes[0]}, or to convert: "
        raise FileError(
            f"{format.name} cannot be written as {suffix or 'a name with no suffix'}: "
            f"use {own}{_CHOICES}"
        )
    return None


class Conversion:
    """Refuses on creation whatever the format cannot hold, and names what it leaves behind."""

    def __init__(self, images: Sequence[Image], metadata: Metadata, format: Format) -> None:
        self.images, self.metadata, self.format = images, metadata, format
        lost = list(self.metadata.others)
        if format is not TIFF and len(self.images) > 1:
            lost.append(f"all but the first of its {len(self.images)} images")
            self.images = self.images[:1]
        if format is NPY:
            parts = {"EXIF": self.metadata.exif, "ICC": self.metadata.icc, "XMP": self.metadata.xmp}
            lost += [name for name, part in parts.items() if part]
        elif format is not TIFF:
            self._check_picture(self.images[0])
        if format is JPEG:
            lost += ["alpha"] * bool(self.images[0].kept)
            if len(metadata.exif or b"") > _JPEG_SEGMENT:
                lost.append("EXIF (too long for JPEG)")
                self.metadata = replace(self.metadata, exif=None)
            if len(metadata.xmp or b"") > _JPEG_SEGMENT:
                lost.append("XMP (too long for JPEG)")
                self.metadata = replace(self.metadata, xmp=None)
        self.notes = dropped(lost)

    def _check_picture(self, image: Image) -> None:
        name, rules = self.format.name, _PICTURES[self.format]
        shape, dtype = image.pixels.shape, np.dtype(image.pixels.dtype)
        sizes = dict(zip(image.axes, shape, strict=True))
        sides = sizes.pop("Y"), sizes.pop("X")
        colours = sizes.pop(image.kept_axis, 1) - len(image.kept)
        cmyk = self.format is JPEG and self.metadata.colour == "separated" and colours == 4
        if dtype.name not in rules.dtypes:
            problem = f"{dtype.name} samples without losing depth"
        elif self.metadata.colour not in (None, "miniswhite") and not cmyk:
            problem = f"{self.metadata.colour.replace('separated', 'CMYK')} colour"
        elif max(sizes.values(), default=1) > 1 or not (colours in (1, 3) or cmyk):
            problem = f"axes {image.axes} of shape {tuple(shape)}"
        elif self.metadata.premultiplied or len(image.kept) > 1:
            problem = "this kind of alpha"
        elif max(sides) > rules.longest_side:
            problem = f"more than {rules.longest_side:,} pixels a side"
        else:
            return check_size(shape, dtype)
        raise FileError(f"{name} cannot hold {problem}: write .tif or .npy")

    def write(self, target: Path, pixels: Sequence[Pixels]) -> None:
        images = [replace(i, pixels=p) for i, p in zip(self.images, pixels, strict=False)]
        if self.format is NPY:
            import_module("fewatoms.io.arrays.npy").write_npy(target, images[0])
        elif self.format is TIFF:
            stretched = [_stretched(image) for image in images]
            import_module("fewatoms.io.tiff.writing").write_tiff(target, stretched, self.metadata)
        else:
            module = _PICTURES[self.format].module
            encode = getattr(import_module(f"fewatoms.io.photo.{module}"), f"encode_{module}")
            target.write_bytes(encode(self._picture(_stretched(images[0])), self.metadata))

    def _picture(self, image: Image) -> np.ndarray:
        """As (Y, X) or (Y, X, samples)."""
        places = [image.axes.index(axis) for axis in "YX"]
        array = np.moveaxis(np.asarray(read_all(image.pixels)), places, [0, 1])
        array = array.reshape(*array.shape[:2], -1)
        if array.dtype == bool:
            array = array * np.uint8(255)
        if self.metadata.colour == "miniswhite":
            array = np.dstack([~array[..., :1], array[..., 1:]])
        if self.format is JPEG:
            array = np.delete(array, image.kept, axis=2)
        return np.ascontiguousarray(array[..., 0] if array.shape[2] == 1 else array)


def _stretched(image: Image) -> Image:
    """A photo of 4, 10 or 12 bits must fill its dtype, or it would look dark."""
    if image.limits is None or image.scientific or np.dtype(image.pixels.dtype).kind != "u":
        return image
    return replace(image, pixels=mapped(image.pixels, partial(full_range, top=image.limits[1])))
