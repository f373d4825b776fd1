"""What the samples of a TIFF series mean: their axes, colours, alpha and voxel size."""

from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from fewatoms.base.regions import Slices
from fewatoms.image import Image, Pixels
from fewatoms.io import convertible
from fewatoms.io.axes import lettered, unit_length
from fewatoms.io.lazy import Derived
from fewatoms.io.tiff.pages import Pages

_ALPHA = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE
_RENAMED = {"E": "B", "I": "", "Q": ""}  # tifffile's letters for wavelength and unnamed axes
_PLAIN_KINDS = "generic", "uniform"


def describe(pages: Pages, series: Any, number: int) -> Image:
    """The image of one series, or of one level of its pyramid."""
    page = pages.page
    few_bits = pages.dtype.kind == "u" and isinstance(page.bitspersample, int)
    few_bits = few_bits and page.bitspersample < 8 * pages.dtype.itemsize
    colour = _is_rgb(page) or page.photometric == PHOTOMETRIC.SEPARATED
    is_photo = colour or (pages.dtype.itemsize == 1 and page.samplesperpixel <= 2)
    is_plain = series.kind in _PLAIN_KINDS or (series.kind == "shaped" and colour)
    image = Image(
        pages,
        lettered([_RENAMED.get(letter, letter) for letter in tifffile_axes(pages, series)]),
        limits=(0, 2**page.bitspersample - 1) if few_bits else None,
        spacing=_spacing(page, series.kind, number),
        scientific=not (is_photo and is_plain and (colour or not pages.counts)),
        unsuitable=_unsuitable(page),
    )
    if page.photometric == PHOTOMETRIC.PALETTE and series.kind in (*_PLAIN_KINDS, "shaped"):
        return _with_palette(image, page.colormap)
    if "S" not in image.axes:
        return image
    if page.photometric == PHOTOMETRIC.CIELAB:
        image = replace(image, pixels=offset_chroma(pages, image.axes))
    return _with_samples(image, page)


def _is_rgb(page: Any) -> bool:
    """JPEG's YCbCr is decoded to RGB."""
    return page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7, 33003)
    )


def tifffile_axes(pages: Pages, series: Any) -> str:
    letters = series.axes
    if tuple(series.shape) != pages.shape or not {"Y", "X"} <= set(letters):
        letters = letters[: len(pages.counts)].replace("Y", "Q").replace("X", "Q") + pages.page.axes
    return letters


def _unsuitable(page: Any) -> str | None:
    if page.is_mask or page.photometric == PHOTOMETRIC.MASK:
        return "it is a mask"
    if page.dtype.kind == "b":
        return convertible.TWO_LEVELS_REASON
    if page.photometric == PHOTOMETRIC.CFA:
        return "it is a colour mosaic with no DNG header"
    return convertible.COMPLEX_REASON if page.dtype.kind == "c" else None


def _with_samples(image: Image, page: Any) -> Image:
    """Tell grey and RGB from bands, and set alpha aside."""
    axis, count = image.axes.index("S"), page.samplesperpixel
    extras = enumerate(page.extrasamples, count - len(page.extrasamples))
    alpha = tuple(index for index, kind in extras if kind in _ALPHA)
    expected = 3 if _is_rgb(page) else 1 if page.photometric in _GREY else None
    if count - len(alpha) != expected and "B" not in image.axes:
        scientific = image.scientific or expected is not None
        image = replace(image, axes=image.axes.replace("S", "B"), scientific=scientific)
    if not alpha:
        return image
    pixels = image.pixels

    def opaque(window: Slices) -> np.ndarray:
        return pixels[(*window[:axis], slice(alpha[0], alpha[0] + 1), *window[axis + 1 :])] != 0

    shape = (*pixels.shape[:axis], 1, *pixels.shape[axis + 1 :])
    return replace(image, kept=alpha, valid=Derived(shape, np.dtype(bool), opaque))


def offset_chroma(pixels: Pixels, axes: str) -> Pixels:
    """CIELAB keeps signed a and b among unsigned samples. This shifts them, or shifts them back."""
    axis = axes.index("S" if "S" in axes else "B")
    flips = np.zeros(pixels.shape[axis], pixels.dtype)
    flips[1:3] = 1 << (8 * flips.itemsize - 1)
    flips = flips.reshape(-1, *[1] * (len(axes) - axis - 1))
    return Derived(pixels.shape, flips.dtype, lambda window: pixels[window] ^ flips[window[axis]])


def _with_palette(image: Image, colormap: np.ndarray) -> Image:
    """Indices into a ramp are intensities, and stay indices. Any other palette is expanded."""
    colours = (colormap.T >> 8 * (colormap.max() > 255)).astype(np.uint8)
    if len(np.unique(colours, axis=0)) <= convertible.FEW_COLOURS:
        image = replace(image, unsuitable=convertible.FEW_COLOURS_REASON)
    else:
        top = int(np.flatnonzero((colours != colours[-1]).any(axis=1))[-1]) + 1
        for last in (len(colours) - 1, top - 1):  # a short ramp is padded with one colour
            steps = np.diff(colours[: last + 1].astype(int), axis=0)
            if (steps >= 0).all() or (steps <= 0).all():
                return replace(image, limits=(0, last))
    indices = image.pixels
    expanded = Derived(
        (*indices.shape, 3),
        colours.dtype,
        lambda window: colours[:, window[-1]].take(indices[window[:-1]], axis=0),
    )
    return replace(image, pixels=expanded, axes=image.axes + "S", limits=None, scientific=False)


def _spacing(page: Any, kind: str, number: int) -> tuple[float, float, float] | None:
    file = page.parent
    if kind == "ome":
        sizes = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")[number].attrib
        z, y, x = (
            float(sizes.get(f"PhysicalSize{axis}", 0))
            * unit_length(sizes.get(f"PhysicalSize{axis}Unit", "µm"))
            for axis in "ZYX"
        )
    elif kind == "imagej":
        across, down = (1 / dots if dots else 0 for dots in page.resolution)
        notes = file.imagej_metadata
        unit = notes.get("unit", "")
        z = abs(float(notes.get("spacing", 1))) * unit_length(notes.get("zunit", unit))
        y, x = down * unit_length(notes.get("yunit", unit)), across * unit_length(unit)
    elif kind == "lsm":
        z, y, x = (file.lsm_metadata[f"VoxelSize{axis}"] * unit_length("m") for axis in "ZYX")
    else:
        return None
    return (z, y, x) if min(z, y, x) > 0 else None
