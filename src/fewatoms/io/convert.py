"""Writing a document as PNG, JPEG, WebP, TIFF or NumPy, when the target's suffix asks for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from fewatoms.errors import FileError
from fewatoms.image import Image, Pixels
from fewatoms.io.convertible import Convertible, Metadata, dropped, full_range
from fewatoms.io.document import Document
from fewatoms.io.formats import FORMATS, JPEG, NPY, TIFF, WEBP, Format, named_format, suffix_of
from fewatoms.io.lazy import mapped
from fewatoms.io.limits import check_size
from fewatoms.io.tiff.directory import exif_block

_JPEG_SEGMENT = 65_500
_WRITABLE = [format for format in FORMATS if format.writer]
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
    if suffix in (TIFF.suffixes if format.output_suffix == ".ome.tif" else [format.output_suffix]):
        return None
    if wanted and wanted in _WRITABLE:
        if isinstance(document, Convertible):
            metadata = replace(document.metadata(), quality=document.quality)
            return Conversion(document.rendered_images(), metadata, wanted)
        header = f"the {format.name} header (its position, scale and units too)"
        return Conversion(
            document.images, Metadata(others=(header,), quality=document.quality), wanted
        )
    from PIL.Image import registered_extensions

    if wanted or format.output_suffix or suffix in registered_extensions():
        own = f"{format.output_suffix or format.suffixes[0]}, or to convert: "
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
        elif format.picture_dtypes:
            self._check_picture(self.images[0])
        if format is TIFF and metadata.exif:  # which becomes part of the file's own directory
            try:
                self.metadata = replace(self.metadata, exif=exif_block(BytesIO(metadata.exif)))
            except FileError:
                lost.append("EXIF (damaged)")
                self.metadata = replace(self.metadata, exif=None)
        if format is WEBP and (metadata.icc or b"")[16:20] == b"GRAY":
            lost.append("the grey ICC profile (WebP holds only colour)")
            self.metadata = replace(self.metadata, icc=None)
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
        shape, dtype = image.pixels.shape, np.dtype(image.pixels.dtype)
        sizes = dict(zip(image.axes, shape, strict=True))
        sides = sizes.pop("Y"), sizes.pop("X")
        colours = sizes.pop(image.kept_axis, 1) - len(image.kept)
        cmyk = self.format is JPEG and self.metadata.colour == "separated" and colours == 4
        if dtype.name not in self.format.picture_dtypes:
            problem = f"{dtype.name} samples without losing depth"
        elif self.metadata.colour not in (None, "miniswhite") and not cmyk:
            problem = f"{self.metadata.colour.replace('separated', 'CMYK')} colour"
        elif max(sizes.values(), default=1) > 1 or not (colours in (1, 3) or cmyk):
            problem = f"axes {image.axes} of shape {tuple(shape)}"
        elif self.metadata.premultiplied or len(image.kept) > 1:
            problem = "this kind of alpha"
        elif max(sides) > self.format.longest_side:
            problem = f"more than {self.format.longest_side:,} pixels a side"
        else:
            return check_size(shape, dtype)
        raise FileError(f"{self.format.name} cannot hold {problem}: write .tif or .npy")

    def write(self, target: Path, pixels: Sequence[Pixels]) -> None:
        images = [replace(i, pixels=p) for i, p in zip(self.images, pixels, strict=False)]
        if self.format is not NPY:
            images = [_stretched(image) for image in images]
        assert self.format.writer
        resolve_name(self.format.writer)(target, images, self.metadata)


def _stretched(image: Image) -> Image:
    """A photo of 4, 10 or 12 bits must fill its dtype, or it would look dark."""
    if image.limits is None or image.scientific or np.dtype(image.pixels.dtype).kind != "u":
        return image
    return replace(image, pixels=mapped(image.pixels, partial(full_range, top=image.limits[1])))
