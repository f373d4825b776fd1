"""What the everyday formats share, which lets one be written as another."""

import shutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fewatoms.errors import InputError
from fewatoms.image import Image, Pixels, default_axes, read_all
from fewatoms.io.document import Document

QUALITY = 95
"""What lossy formats are written at, where neither the user nor the source says."""
FEW_COLOURS = 16
FEW_COLOURS_REASON = f"a palette of at most {FEW_COLOURS} colours is a drawing or a class map"
TWO_LEVELS_REASON = "it has only two levels"
LABELS_REASON = "its values are labels, as in a class map or a mask"
COMPLEX_REASON = "it holds complex numbers"
PALETTE_NOTE = "the palette is expanded to full colour"
CREDENTIALS_NOTE = "content credentials (C2PA) are dropped: they sign the old pixels"
_EXIF_PREFIX = b"Exif\0\0"
_MOST_DPI = 2**32 * 0.0254  # what PNG can hold


@dataclass(frozen=True)
class Metadata:
    """What can go from one format to another."""

    exif: bytes | None = None
    """A TIFF header and its directories."""
    icc: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    colour: str | None = None
    """TIFF's name for the colour model, unless that is grey or RGB."""
    premultiplied: bool = False
    others: tuple[str, ...] = ()
    """The names of what only the file's own format can hold."""
    quality: int | None = None
    """What the user asks of a lossy format."""

    def __post_init__(self) -> None:
        if self.dpi and not all(0 < dots < _MOST_DPI for dots in self.dpi):
            object.__setattr__(self, "dpi", None)

    @classmethod
    def from_pillow(cls, info: Mapping[Any, Any], others: Sequence[str] = ()) -> Self:
        exif = (info.get("exif") or b"").removeprefix(_EXIF_PREFIX)
        dpi = tuple(map(float, info.get("dpi", (0, 0))))
        return cls(
            exif=exif or None,
            icc=info.get("icc_profile"),
            xmp=info.get("xmp"),
            dpi=(dpi[0], dpi[1]),
            others=tuple(others),
        )

    def for_pillow(self) -> dict[str, Any]:
        exif = self.exif and _EXIF_PREFIX + self.exif
        options = {"exif": exif, "icc_profile": self.icc, "xmp": self.xmp, "dpi": self.dpi}
        return {name: value for name, value in options.items() if value}


def dropped(names: Sequence[str]) -> list[str]:
    return [f"not carried over: {', '.join(names)}"] if names else []


class Convertible(Document):
    """A document that can also be written as another format."""

    guessed_axes: str | None = None
    """The axes, if nothing in the file says what they are."""
    axes_error: InputError | None = None
    """Why they cannot even be guessed, so that the user has to give them."""

    def metadata(self) -> Metadata:
        return Metadata()

    def rendered_images(self) -> Sequence[Image]:
        """The shapes, dtypes and axes that `rendered` will have."""
        return self.images

    def rendered(self, pixels: Sequence[Pixels]) -> Sequence[Pixels]:
        """The pixels as another format should hold them."""
        return pixels


class BareArrays(Convertible):
    """A file of arrays, which need not say what their axes are."""

    def measurement(self, pixels: Pixels, axes: str | None) -> Image:
        if axes is None:
            try:
                axes = default_axes(pixels.shape)
            except InputError as error:
                axes, self.axes_error = default_axes(pixels.shape, None), error
            if axes not in ("YX", "YXS"):
                self.guessed_axes = axes
        reason = {"b": TWO_LEVELS_REASON, "c": COMPLEX_REASON}.get(pixels.dtype.kind)
        is_photo = axes == "YXS" and pixels.dtype == np.uint8
        return Image(pixels, axes, scientific=not is_photo, unsuitable=reason)


class Encoded(Convertible):
    """A file that is decoded whole. If no pixel changes, it is copied."""

    def __init__(self, sources: Sequence[Path]) -> None:
        (self.path,) = sources

    @abstractmethod
    def encode(self, arrays: Sequence[np.ndarray]) -> bytes | bytearray:
        """The file, with one array in place of each image."""

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        arrays = [np.asarray(read_all(each)) for each in pixels]
        old = (read_all(image.pixels) for image in self.images)
        if all(map(np.array_equal, arrays, old)):
            shutil.copyfile(self.path, targets[0])
            self.notes = ()
        else:
            targets[0].write_bytes(self.encode(arrays))


def picture(pixels: np.ndarray, **details: Any) -> Image:
    """Grey or RGB, with or without alpha. What lies under full transparency is not data."""
    image = Image(pixels, "YXS"[: pixels.ndim], **details)
    if pixels.ndim == 2 or pixels.shape[2] in (1, 3):
        return image
    alpha = pixels[..., -1:]
    return replace(image, kept=(pixels.shape[2] - 1,), valid=None if alpha.all() else alpha != 0)


def picture_array(image: Image, metadata: Metadata) -> np.ndarray:
    """An image of one picture, as (Y, X) or (Y, X, samples), with 0 for black."""
    places = [image.axes.index(axis) for axis in "YX"]
    array = np.moveaxis(np.asarray(read_all(image.pixels)), places, [0, 1])
    array = array.reshape(*array.shape[:2], -1)
    if array.dtype == bool:
        array = array * np.uint8(255)
    if metadata.colour == "miniswhite":
        array = np.dstack([~array[..., :1], array[..., 1:]])
    return np.ascontiguousarray(array[..., 0] if array.shape[2] == 1 else array)


def full_range(pixels: np.ndarray, top: float) -> np.ndarray:
    """Values from 0 to `top`, stretched over their dtype's range."""
    scale = np.float32(np.iinfo(pixels.dtype).max / top)
    return pixels if scale == 1 else np.rint(pixels * scale).astype(pixels.dtype)
