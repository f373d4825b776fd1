"""Camera RAW and DNG. The mosaic is denoised while its noise is still independent from site to
site. It is then written as a DNG, or developed to 16-bit sRGB."""

import shutil
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from fewatoms.errors import require
from fewatoms.image import Image, Pixels, Sensor
from fewatoms.io.convertible import CREDENTIALS_NOTE, Convertible, Metadata, dropped, picture
from fewatoms.io.lazy import Derived
from fewatoms.io.limits import check_length, check_size
from fewatoms.io.raw import dng
from fewatoms.io.raw.counts import Counts
from fewatoms.io.raw.dng import Contents, Tag
from fewatoms.io.raw.metadata import Description, for_developed, text
from fewatoms.io.tiff.directory import (
    BYTE,
    LONG,
    ORIENTATION,
    RATIONAL,
    SHORT,
    SRATIONAL,
    XMP,
    Directories,
    Entry,
    Tree,
    first_tags,
)

_SRGB_CURVE = 2.4, 12.92
_XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
)
_XYZ_TO_REC2020 = np.array(
    [[1.7167, -0.3557, -0.2534], [-0.6667, 1.6165, 0.0158], [0.0176, -0.0428, 0.9421]]
)
_D65 = 21
_ORIENTATIONS = 1, 2, 4, 3, 5, 8, 6, 7
"""TIFF's, for each of LibRaw's flips."""
_LOST = "the mosaic and its calibration (the result is developed to sRGB)", "maker notes"
_DEMOSAICED = "its sensor is of a kind that editors cannot take from a DNG, so it is demosaiced"


class Raw(Convertible):
    def __init__(self, sources: Sequence[Path]) -> None:
        (self.path,) = sources
        self.library = require("rawpy", "raw")
        is_dng = _is_whole_dng(self.path)
        self.raw = self.library.RawPy()
        with self.path.open("rb") as file:  # LibRaw cannot open every name
            self.raw.open_buffer(file)
        sizes = self.raw.sizes
        check_size((sizes.raw_height, sizes.raw_width, 4), np.uint16)
        self.raw.unpack()
        source = dng.Source(self.path, (sizes.raw_height, sizes.raw_width)) if is_dng else None
        self.source = source if source and source.place is not None else None
        self.counts = counts = Counts(self.raw, bool(self.source) or self._is_plain())
        axes = "YX" if counts.samples.ndim == 2 else "YXS" if self.raw.num_colors < 4 else "YXB"
        bad = self.source.bad_value if self.source else None
        image = Image(
            Derived(counts.samples.shape, np.dtype(np.float32), counts.levelled),
            axes,
            nodata=None if bad is None else (bad - np.ptp(counts.blacks), bad),
            limits=(-float(np.ptp(counts.blacks)), counts.top),
            shot_noise=True,
            sensor=self._sensor(),
        )
        self.images = [image]

    @property
    def _is_upright_grid(self) -> bool:
        """Fujifilm's SuperCCD has its sites on diagonals, which LibRaw turns as it develops."""
        sizes = self.raw.sizes
        return self.raw.raw_image_visible.shape[:2] == (sizes.height, sizes.width)

    def _is_plain(self) -> bool:
        """Phase One's files have corrections that LibRaw applies only as it develops."""
        return (
            self.raw.raw_image_visible.ndim == 2
            and self._is_upright_grid
            and self.raw.sizes.pixel_aspect == 1
            and self.path.suffix.lower() != ".iiq"
            and (
                self.raw.num_colors == 1
                or (self.raw.num_colors == 3 and len(self.raw.raw_pattern) in (2, 6))
            )
        )

    def _sensor(self) -> Sensor:
        counts, profile = self.counts, None
        stated = self.source.numbers(Tag.NOISE_PROFILE) if self.source else np.empty(0)
        if len(stated) in (2, 6, 8) and (stated >= 0).all() and np.isfinite(stated).all():
            # It is for values from 0 to 1, and the colours hardly differ.
            (gain, floor), span = stated.reshape(-1, 2).mean(0), counts.white - counts.black
            profile = (gain * span, floor * span**2) if gain else None
        known = counts.is_mosaic and self._is_upright_grid
        return Sensor(counts.colours if known else None, counts.black, profile)

    @cached_property
    def _description(self) -> Description:
        return Description(self.path, self.raw, self.library)

    def rendered_images(self) -> Sequence[Image]:
        sizes = self.counts.sizes
        sides = (sizes.width, sizes.height) if sizes.flip & 4 else (sizes.height, sizes.width)
        return [picture(np.broadcast_to(np.uint16(0), (*sides, min(self.counts.count, 3))))]

    def rendered(self, pixels: Sequence[Pixels]) -> Sequence[Pixels]:
        counts, factor = self.counts, self.counts.factor
        stored = counts.stored(pixels[0], factor)
        counts.whiten(stored, factor)
        return [counts.developed(stored, factor, output_bps=16, gamma=_SRGB_CURVE)]

    def metadata(self) -> Metadata:
        about, block = self._description, BytesIO()
        exif = Directories.new(block, about.order)
        exif.set_first(about.tags | {ORIENTATION: exif.entry(SHORT, [1])})
        return Metadata(
            block.getvalue(),
            imagecodecs.cms_profile("srgb") if self.counts.count > 1 else None,
            for_developed(about.xmp) if about.xmp else None,
            others=_LOST if about.tags else (*_LOST, "EXIF"),
        )

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        if self.source:
            self._write_again(self.source, targets[0], pixels[0])
        else:
            self._write_new(targets[0], pixels[0])

    def copy(self, sources: Sequence[Path], targets: Sequence[Path]) -> None:
        if self.source:
            shutil.copyfile(self.path, targets[0])
        else:
            self._write_new(targets[0], self.images[0].pixels)

    def _preview(self, stored: np.ndarray, factor: int) -> np.ndarray:
        options = {"half_size": True, "user_flip": 0, "gamma": _SRGB_CURVE}
        preview, crop = self.counts.developed(stored, factor, **options), self._crop
        if crop is None or not self.counts.is_plain:
            return preview
        left, top, width, height = (size * len(preview) // len(stored) for size in crop)
        return preview[top : top + height + 1, left : left + width + 1]

    @property
    def _crop(self) -> tuple[int, int, int, int] | None:
        """(x, y, width, height): what the camera shows of the counts."""
        sizes = self.counts.sizes
        left, top = (
            sizes.crop_left_margin - sizes.left_margin,
            sizes.crop_top_margin - sizes.top_margin,
        )
        fits = 0 <= left < left + sizes.crop_width <= sizes.width
        fits &= 0 <= top < top + sizes.crop_height <= sizes.height
        return (left, top, sizes.crop_width, sizes.crop_height) if fits else None

    def _write_again(self, source: dng.Source, target: Path, pixels: Pixels) -> None:
        source.check()
        counts, sizes = self.counts, self.counts.sizes
        factor = counts.factor if source.can_scale else 1
        stored, whole = counts.stored(pixels, factor), self.raw.raw_image
        whole = whole[..., : stored.shape[2]] if whole.ndim == 3 else whole
        whole = whole.clip(max=(2**16 - 1) // factor) * np.uint16(factor)
        whole[sizes.top_margin :, sizes.left_margin :][: sizes.height, : sizes.width] = stored
        counts.whiten(stored, factor)
        contents = Contents(whole, len(counts.channels), self._preview(stored, factor))
        source.write(target, contents, factor, (counts.blacks, counts.white))
        self.notes = [
            *[CREDENTIALS_NOTE] * bool(len(source.numbers(Tag.CREDENTIALS))),
            *["its floats become 16-bit integers"] * source.is_float,
            *["only the first of its frames is denoised"] * bool(source.other_frames),
        ]

    def _write_new(self, target: Path, pixels: Pixels) -> None:
        counts, about, factor = self.counts, self._description, self.counts.factor
        entry, stored = about.writer.entry, counts.stored(pixels, factor)
        counts.whiten(stored, factor)
        self.notes = dropped([] if about.tags else ["EXIF"])
        has_matrix = counts.is_plain and counts.is_mosaic
        matrix = self._colour_matrix() if has_matrix else _XYZ_TO_REC2020
        contents = Contents(stored, len(counts.channels), self._preview(stored, factor))
        # Where the camera states no white balance, LibRaw has just found one in the picture.
        balance = np.array(self.raw.auto_whitebalance[:3]) if has_matrix else np.ones(3)
        if counts.is_plain:
            of_counts = dng.levels(about.writer, counts.blacks * factor, counts.white * factor)
            if counts.is_mosaic:
                of_counts[Tag.PATTERN_SIZE] = entry(SHORT, counts.colours.shape)
                of_counts[Tag.PATTERN] = entry(BYTE, counts.colours.ravel().tolist())
            if self._crop:
                of_counts[Tag.CROP_ORIGIN] = entry(LONG, self._crop[:2])
                of_counts[Tag.CROP_SIZE] = entry(LONG, self._crop[2:])
        else:
            options = {"output_color": self.library.ColorSpace.Rec2020, "gamma": (1, 1)}
            linear = counts.developed(stored, factor, output_bps=16, user_flip=0, **options)
            contents = contents._replace(counts=linear, period=1)
            of_counts = dng.levels(about.writer, np.zeros((1, 1, linear.shape[2]), int), 2**16 - 1)
            self.notes = [_DEMOSAICED, *self.notes]
        first = about.tags | self._shot(about)
        if self.counts.count > 1:
            if matrix is None:
                matrix = _XYZ_TO_SRGB
                self.notes = [*self.notes, "LibRaw has no colour matrix for this camera: took sRGB"]
            first[Tag.COLOUR_MATRIX] = entry(SRATIONAL, matrix.ravel().tolist())
            first[Tag.ILLUMINANT] = entry(SHORT, [_D65])
            first[Tag.NEUTRAL] = entry(RATIONAL, (balance[1] / balance).tolist())
        dng.write_new(target, contents, about.order, first, of_counts)

    def _colour_matrix(self) -> np.ndarray | None:
        """From XYZ to the camera's colours, in daylight."""
        if (known := self.raw.rgb_xyz_matrix[:3]).any():
            return known
        to_srgb = self.counts.measured_matrix()
        if np.allclose(to_srgb, np.eye(3), atol=0.01):
            return None
        return np.linalg.solve(to_srgb, _XYZ_TO_SRGB) / self.counts.daylight[:, None]

    def _shot(self, about: Description) -> Tree:
        names = (about.tags.get(tag) for tag in (Tag.MAKE, Tag.MODEL))
        make, model = (
            each.data.partition(b"\0")[0].decode("latin-1").strip()
            if isinstance(each, Entry)
            else ""
            for each in names
        )
        repeats_make = model.lower().startswith(make.lower().partition(" ")[0])
        tags: Tree = {
            Tag.CAMERA: text((model if repeats_make else f"{make} {model}") or "Unknown camera"),
            ORIENTATION: about.writer.entry(SHORT, [_ORIENTATIONS[self.counts.sizes.flip % 8]]),
        }
        for tag, data in (XMP, about.xmp), (Tag.PRIVATE_DATA, about.private_data()):
            tags |= {tag: Entry(BYTE, len(data), data)} if data else {}
        return tags

    def close(self) -> None:
        self.raw.close()


def _is_whole_dng(path: Path) -> bool:
    """A short one is refused. LibRaw prints a line of its own for it, or fills in the rest."""
    with path.open("rb") as start:
        if start.read(4) not in (b"II*\0", b"MM\0*") or Tag.VERSION not in first_tags(path):
            return False
    with tifffile.TiffFile(path) as file:
        for page in (file.pages.first, *(file.pages.first.pages or ())):
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            check_length(max(ends, default=0), file.filehandle.size)
    return True
