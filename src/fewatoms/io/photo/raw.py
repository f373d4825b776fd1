"""Camera RAW and DNG. The mosaic is denoised while its noise is still independent from pixel to
pixel, and is then developed to 16-bit sRGB."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from threadpoolctl import threadpool_limits

from fewatoms.errors import FileError, require
from fewatoms.image import Image, Pixels, read_all
from fewatoms.io.convertible import Convertible, Metadata, dropped, picture
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.photo.mosaic import mosaic_of, phases_of
from fewatoms.io.tiff.directory import XMP, exif_block, first_value
from fewatoms.io.tiff.writing import write_tiff

_SRGB_CURVE = 2.4, 12.92
_X_TRANS_PHASES = 36
_TIFF_LIKE = re.compile(rb"II\*\0|MM\0\*|IIR[OS]|MMOR")
_LOST = ("the mosaic and its calibration (the result is developed to sRGB)", "maker notes")


class Raw(Convertible):
    def __init__(self, sources: Sequence[Path]) -> None:
        (self.path,) = sources
        self.library = require("rawpy", "raw")
        if self.path.suffix.lower() == ".dng":
            _check_complete(self.path)
        self.raw = self.library.RawPy()
        with self.path.open("rb") as file:  # LibRaw cannot open every name
            self.raw.open_buffer(file)
        sizes = self.raw.sizes
        check_size((sizes.raw_height, sizes.raw_width, 4), np.uint16)
        self.raw.unpack()
        samples = self.raw.raw_image_visible
        limits = 0, max(self.raw.white_level, int(samples.max()))
        if samples.ndim == 3:  # a linear DNG, already demosaiced
            pixels = samples[..., : self.raw.num_colors].copy()
            axes = "YXS" if self.raw.num_colors == 3 else "YXB"
        else:
            pixels, axes = phases_of(samples, len(self.raw.raw_pattern)), "PYX"
        self.images = [Image(pixels, axes, limits=limits, shot_noise=True)]
        self.notes = dropped(_LOST)

    def rendered_images(self) -> Sequence[Image]:
        sizes = self.raw.sizes
        sides = (sizes.width, sizes.height) if sizes.flip & 4 else (sizes.height, sizes.width)
        return [picture(np.broadcast_to(np.uint16(0), (*sides, min(self.raw.num_colors, 3))))]

    def rendered(self, pixels: Sequence[Pixels]) -> Sequence[Pixels]:
        denoised, samples = np.asarray(read_all(pixels[0])), self.raw.raw_image_visible
        if samples.ndim == 3:
            samples[..., : denoised.shape[2]] = denoised
        else:
            samples[...] = mosaic_of(denoised)[: samples.shape[0], : samples.shape[1]]
        # LibRaw's threads race on X-Trans, and spoil other pixels in each run.
        with threadpool_limits(1 if len(denoised) == _X_TRANS_PHASES else None, "openmp"):
            # No exposure is taken from the picture itself, so every frame of a sequence matches.
            developed = self.raw.postprocess(
                output_bps=16,
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,
                gamma=_SRGB_CURVE,
            )
        return [developed]

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        developed = replace(self.rendered_images()[0], pixels=self.rendered(pixels)[0])
        write_tiff(targets[0], [developed], self.metadata())

    def metadata(self) -> Metadata:
        exif = xmp = None
        with self.path.open("rb") as file:
            if _TIFF_LIKE.match(file.read(4)):
                exif, xmp = exif_block(file, upright=True), first_value(self.path, XMP)
        exif = exif or self._preview_exif()
        icc = imagecodecs.cms_profile("srgb") if self.raw.num_colors > 1 else None
        return Metadata(exif, icc, xmp, others=_LOST if exif else (*_LOST, "EXIF"))

    def _preview_exif(self) -> bytes | None:
        """Cameras whose files are not TIFF repeat the EXIF in a JPEG preview."""
        with suppress(self.library.LibRawError, FileError):
            _, found, block = bytes(self.raw.extract_thumb().data).partition(b"Exif\0\0")
            if found and _TIFF_LIKE.match(block):
                return exif_block(BytesIO(block), upright=True)
        return None

    def close(self) -> None:
        self.raw.close()


def _check_complete(path: Path) -> None:
    """LibRaw prints a line of its own for a short file, or fills in what is missing."""
    with tifffile.TiffFile(path) as file:
        for page in (file.pages.first, *(file.pages.first.pages or ())):
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            check_length(max(ends, default=0), file.filehandle.size)
