"""Writing a new, uncompressed TIFF, strip by strip."""

from collections.abc import Sequence
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fewatoms.image import Image, Pixels
from fewatoms.io.convertible import Metadata
from fewatoms.io.lazy import Block, mapped
from fewatoms.io.tiff.directory import EXIF_TAGS, XMP, Directories

_CLASSIC_BYTES = (1 << 32) - (1 << 26)
_STRIP_BYTES = 1 << 18


def needs_bigtiff(arrays: Sequence[Pixels]) -> bool:
    """Each plane has a directory too, and perhaps a line of OME-XML."""
    pixels = sum(prod(each.shape) * np.dtype(each.dtype).itemsize for each in arrays)
    planes = sum(prod(sorted(each.shape)[:-2]) for each in arrays)
    return pixels + 512 * planes > _CLASSIC_BYTES


def write_tiff(target: Path, images: Sequence[Image], metadata: Metadata) -> None:
    # The file takes the EXIF's byte order, so that its entries can be copied as they are.
    exif = Directories(BytesIO(metadata.exif)) if metadata.exif else None
    order: Any = exif.order if exif else "<"
    big = needs_bigtiff([image.pixels for image in images])
    blocks = []
    with tifffile.TiffWriter(target, byteorder=order, bigtiff=big) as writer:
        for image in images:
            pixels = image.pixels
            if pixels.dtype == bool:
                pixels = mapped(pixels, lambda values: values * np.uint8(255))
            stored = np.dtype(pixels.dtype).newbyteorder(order)
            place = writer.write(
                shape=pixels.shape,
                dtype=stored,
                returnoffset=True,
                software=False,
                iccprofile=metadata.icc,
                resolution=metadata.dpi,
                extratags=[(XMP, 1, len(metadata.xmp), metadata.xmp, True)] if metadata.xmp else [],
                **_arrangement(image, metadata),
            )
            assert place is not None
            blocks.append((Block(target, place[0], pixels.shape, stored), pixels, image.axes))
    for block, pixels, axes in blocks:
        block.fill(pixels, axes)
    if exif:
        with target.open("r+b") as file:
            new = Directories(file)
            tree = exif.read(exif.first, EXIF_TAGS) | new.read(new.first)
            new.set_first(tree, new.following(new.first))


def _arrangement(image: Image, metadata: Metadata) -> dict[str, Any]:
    """Everything that tifffile would otherwise guess from the shape."""
    axes, shape = image.axes, image.pixels.shape
    planar = {"YX": "contig"}.get(axes[-3:-1]) if axes[-1] in "SBC" else None
    planar = planar or ("separate" if axes[-3:] in ("SYX", "BYX") else None)
    samples = shape[-1 if planar == "contig" else -3] if planar else 1
    colours = samples - len(image.kept)
    photometric = metadata.colour or ("rgb" if "S" in axes and colours == 3 else "minisblack")
    used = {"minisblack": 1, "miniswhite": 1, "separated": 4}.get(photometric, 3)
    if samples < used:  # a page unlike the first, such as its mask
        photometric, used = "minisblack", 1
    alpha = "assocalpha" if metadata.premultiplied else "unassalpha"
    extras = [alpha if index in image.kept else "unspecified" for index in range(used, samples)]
    row = shape[-2] * samples if planar == "contig" else shape[-1]
    return {
        "photometric": photometric,
        "planarconfig": planar if samples > 1 else None,
        "extrasamples": extras or None,
        "rowsperstrip": max(_STRIP_BYTES // row, 1),
        "metadata": None if axes in ("YX", "YXS") or metadata.colour else {"axes": axes},
    }
