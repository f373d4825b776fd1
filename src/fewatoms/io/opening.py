"""Opening a file of any format, and writing it back or as another format."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from fewatoms.errors import FileError, InputError, NotAnImageError
from fewatoms.image import ChannelAxis, Image, Pixels, default_axes
from fewatoms.io import sidecars
from fewatoms.io.axes import with_axes
from fewatoms.io.convert import Conversion, conversion_for, export
from fewatoms.io.convertible import Convertible, Metadata, dropped
from fewatoms.io.document import Document
from fewatoms.io.failures import ComputedPixels, ReadPixels, failing_as
from fewatoms.io.formats import FORMATS, GEOTIFF, NPY, Format, identify, named_format, suffix_of
from fewatoms.io.tiff.directory import exif_block


class OpenDocument(Document):
    """A document of any format, whose every failure is a `FileError`."""

    def __init__(
        self, sources: Sequence[Path], format: Format, axes: str | None, channel_axis: ChannelAxis
    ) -> None:
        self.sources, self.format = sources, format
        action = f"cannot be read as {format.name}, and may be truncated or damaged"
        reader = resolve_name(format.reader)
        with failing_as(action):
            self.content: Document = reader(sources)
        self._opening_notes = []
        named = named_format(sources[0])
        if named and suffix_of(sources[0]) not in format.suffixes:
            self._opening_notes.append(f"it is named like {named.name} but holds {format.name}")
        try:
            self._choose_axes(axes, channel_axis)
        except InputError:
            self.close()
            raise
        self.images = [_guarded(image, action) for image in self.content.images]
        self.notes = [*self._opening_notes, *self.content.notes]

    def _choose_axes(self, axes: str | None, channel_axis: ChannelAxis) -> None:
        content = self.content
        if axes is None and isinstance(content, Convertible):
            if channel_axis != "auto" and (content.guessed_axes or self.format is NPY):
                axes = default_axes(content.images[0].pixels.shape, channel_axis)
            elif content.axes_error:
                raise content.axes_error
            elif content.guessed_axes:
                self._opening_notes.append(_guess_note(content.guessed_axes))
        if axes is not None:
            content.images = with_axes(content.images, axes)

    def conversion(self, targets: Sequence[Path]) -> Conversion | None:
        if len(targets) != len(self.sources):
            raise InputError(f"{len(self.sources)} files need as many targets, not {len(targets)}")
        if len(targets) > 1:
            return None
        return conversion_for(self.content, self.format, self.sources[0], targets[0])

    def write(
        self, targets: Sequence[Path], pixels: Sequence[Pixels], changed: bool = True
    ) -> None:
        self.content.quality = self.quality
        conversion = self.conversion(targets)
        computed = [ComputedPixels(each) for each in pixels]
        with failing_as("the result cannot be written"):
            if conversion and isinstance(self.content, Convertible):
                conversion.write(targets[0], self.content.rendered(computed))
            elif conversion:
                conversion.write(targets[0], computed)
            elif changed or self.format.output_suffix not in (None, *self.format.suffixes):
                self.content.write(targets, computed)
            else:
                self.content.notes = ()
                self.content.copy(self.sources, targets)
            lost = self._carry_sidecars(targets[0], conversion) if len(targets) == 1 else []
        self.notes = [*self._opening_notes, *(conversion or self.content).notes, *dropped(lost)]

    def _carry_sidecars(self, target: Path, conversion: Conversion | None) -> list[str]:
        """Returns the names of those that stay behind."""
        source = self.sources[0]
        if self.format.output_suffix or (conversion and conversion.format is NPY):
            return [path.name for path in sidecars.all_of(source)]
        by_gdal = self.format is GEOTIFF and not conversion
        for path, data in sidecars.carried(source, target, with_appended=not by_gdal).items():
            path.write_bytes(data)
        return [] if by_gdal else sidecars.left_behind(source)

    def close(self) -> None:
        self.content.close()


def _guess_note(axes: str) -> str:
    others = ", ".join(axis for axis in axes if axis not in "TZYXSBC")
    meaning = f" ({others}: frames, like T)" if others else ""
    return f"it does not name its axes: took them as {axes}{meaning}, which --axes overrides"


def _guarded(image: Image, action: str) -> Image:
    def guard(pixels: Pixels) -> Pixels:
        return pixels if isinstance(pixels, np.ndarray) else ReadPixels(pixels, action)

    valid = None if image.valid is None else guard(image.valid)
    return replace(image, pixels=guard(image.pixels), valid=valid)


def open_document(
    sources: Sequence[Path], *, axes: str | None = None, channel_axis: ChannelAxis = "auto"
) -> OpenDocument:
    """Open one file, or the files of one DICOM series, by content. Errors do not name the file."""
    path = sources[0]
    with failing_as("cannot be opened"):
        format = identify(path)
    if format:
        return OpenDocument(sources, format, axes, channel_axis)
    if named := named_format(path):
        content = "is empty" if path.stat().st_size == 0 else "holds something else"
        raise FileError(f"it is named like {named.name} but {content}")
    known = ", ".join(format.name for format in FORMATS)
    raise NotAnImageError(f"it is in none of the formats that fewatoms reads ({known})")


def check_targets(document: OpenDocument, targets: Sequence[Path]) -> None:
    """Refuse, before any work is done, targets whose format cannot hold the document."""
    with failing_as("cannot be converted"):
        document.conversion(targets)


def write_document(
    document: OpenDocument, targets: Sequence[Path], pixels: Sequence[Pixels], changed: bool = True
) -> None:
    """Write in the format that the targets' suffix asks for. `document.notes` is then final.

    `changed=False` says that the pixels are the document's own. In its own format it is then
    copied, and nothing marks it as denoised.
    """
    document.write(targets, pixels, changed)


def _without_previews(metadata: Metadata) -> Metadata:
    """EXIF's thumbnail, maker notes and XMP may all show the whole of a picture that is cropped."""
    exif = None
    with suppress(FileError):
        exif = exif_block(BytesIO(metadata.exif)) if metadata.exif else None
    return replace(metadata, exif=exif, xmp=None)


def write_image(target: Path, image: Image, like: OpenDocument | None = None) -> None:
    """Write bare pixels in the format of the suffix, to be shown as those of `like` are."""
    with failing_as("the result cannot be written"):
        metadata = Metadata()
        if like and isinstance(like.content, Convertible):
            metadata = _without_previews(like.content.metadata())
        metadata = replace(metadata, quality=like.quality if like else None)
        if metadata.colour == "cielab":  # its samples are shifted while they are denoised
            metadata = replace(metadata, colour=None, icc=None)
        export(target, replace(image, pixels=ComputedPixels(image.pixels)), metadata)
