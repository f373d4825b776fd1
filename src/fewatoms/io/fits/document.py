"""A FITS file's images. Only their data, one HISTORY card and their checksums are written anew."""

import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from fewatoms.errors import FileError, NotAnImageError
from fewatoms.image import Image, Pixels, Sensor, read_all
from fewatoms.io import packing
from fewatoms.io.convertible import Convertible, Metadata
from fewatoms.io.fits import cards
from fewatoms.io.fits.interpretation import axes_of, measurements, value
from fewatoms.io.fits.unit import Unit
from fewatoms.io.lazy import Block, copy_range, mapped
from fewatoms.io.limits import check_length, check_size, check_total

_HISTORY = b"HISTORY Denoised by fewatoms"
_REQUIRED = re.compile(r"XTENSION|BITPIX|NAXIS\d?|PCOUNT|GCOUNT|TFIELDS")
_ABOUT_TILES = re.compile(
    r"T(TYPE|FORM|UNIT)\d+|THEAP|Z(CMPTYPE|TILE\d+|NAME\d+|VAL\d+|QUANTIZ|DITHER0|SCALE|ZERO|MASKCMP)"
)
_STEPS = 32
_QUANTISED = f"its floats are quantised again, to 1/{_STEPS} of the noise that is left"
_AUXILIARY = "it holds errors, weights, a mask or a calibration"
_filters_lock = threading.Lock()


@contextmanager
def _astropy(path: Path, **options: Any) -> Iterator[fits.HDUList]:
    """It warns of what is refused here, and of cards that are only copied."""
    with _filters_lock, warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")
        with fits.open(file, memmap=False, do_not_scale_image_data=True, **options) as units:
            yield units


class Fits(Convertible):
    def __init__(self, sources: Sequence[Path]) -> None:
        self.notes: list[str] = []
        with ExitStack() as stack:
            self.path = stack.enter_context(packing.unpacked(sources[0]))
            self._read(sources[0].name)
            self._cleanup = stack.pop_all()

    def _read(self, name: str) -> None:
        with _astropy(self.path, disable_image_compression=True) as found:
            units = [self._located(number, each) for number, each in enumerate(found)]
            images = [unit for unit in units if len(unit.sides) > 1 and 0 not in unit.shape]
            self._check_whole(units)
            if not images:
                raise NotAnImageError(
                    "it is a FITS file with no image, such as a table or a spectrum"
                )
            wanted = measurements([unit.header for unit in images], name)
            self.units = [unit for unit, keep in zip(images, wanted, strict=True) if keep]
            if self.units and (others := [unit for unit in images if unit not in self.units]):
                names = dict.fromkeys(value(u.header, "EXTNAME", default="PRIMARY") for u in others)
                self.notes.append(f"left as they are, for the noisy data: {', '.join(names)}")
            reason, self.units = None if self.units else _AUXILIARY, self.units or images[:1]
            for unit in self.units:
                check_size(unit.shape, unit.dtype, streamed=not unit.compressed)
            check_total(
                sum(prod(u.shape) * u.dtype.itemsize for u in self.units if u.compressed), "u1"
            )
        self.images = [self._image(unit, reason) for unit in self.units]

    def _located(self, number: int, hdu: Any) -> Unit:
        if not hasattr(hdu, "fileinfo") or not isinstance(
            hdu, fits.PrimaryHDU | fits.hdu.base.ExtensionHDU
        ):
            raise FileError(f"it is damaged: header {number} is not valid")
        place = hdu.fileinfo()
        check_length(place["datLoc"] + hdu.size, self.path.stat().st_size)
        return Unit(
            number, hdu.header, place["hdrLoc"], place["datLoc"], place["datLoc"] + place["datSpan"]
        )

    def _check_whole(self, units: Sequence[Unit]) -> None:
        with self.path.open("rb") as file:
            file.seek(units[-1].end)
            if (rest := file.read(8)) and b"XTENSION".startswith(rest):
                raise FileError(f"it is truncated or damaged in header {len(units)}")
            for unit in units:
                if not cards.is_one_header(unit.raw_header(file)):
                    raise FileError(f"it is damaged: header {unit.number} has no proper END")
                self._check_sums(unit, file)

    def _check_sums(self, unit: Unit, file: BinaryIO) -> None:
        stated = str(value(unit.header, "DATASUM", str | int, "")).strip()
        if not (stated.isdigit() or "CHECKSUM" in unit.header):
            return
        found = cards.sum_in_file(file, unit.data_start, unit.end - unit.data_start)
        if stated.isdigit() and int(stated) != found:
            raise FileError(
                f"it is damaged: the data after header {unit.number} fails its DATASUM. "
                "If it was edited on purpose, fitscheck --force --write renews the sum"
            )
        if "CHECKSUM" in unit.header and not cards.is_sealed(unit.raw_header(file), found):
            what = "was edited" if stated.isdigit() else "or its data was edited or damaged"
            self.notes.append(f"header {unit.number} {what} after its CHECKSUM was made")

    def _image(self, unit: Unit, unsuitable: str | None) -> Image:
        pixels: Pixels = Block(self.path, unit.data_start, unit.sides, unit.dtype)
        if unit.compressed:
            with _astropy(self.path) as found:
                pixels = np.asarray(found[unit.number].data, pixels.dtype).reshape(unit.sides)
        if unit.shift:
            pixels = mapped(pixels, _other_sign)
        blank = value(unit.header, "BLANK", int, value(unit.header, "ZBLANK", int))
        has_blank = blank is not None and unit.dtype.kind != "f"
        axes, guessed = axes_of(unit.header, unit.shape)
        if guessed and unit is self.units[0]:
            self.guessed_axes = axes
        if value(unit.header, "ZCMPTYPE") == "PLIO_1":  # which is made for masks
            unsuitable = _AUXILIARY
        scale, offset = unit.calibration
        return Image(
            pixels,
            axes,
            nodata=(blank + unit.shift,) * 2 if has_blank else None,
            scale=scale,
            offset=offset - unit.shift,
            unit=value(unit.header, "BUNIT", default=""),
            scientific=True,
            modality="sky",
            # Programs disagree on whether the pattern starts at the top or at the bottom.
            sensor=Sensor(unit.filter_colours, may_be_shifted=True),
            unsuitable=unsuitable,
        )

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        with (
            packing.packed_afterwards(targets[0]) as target,
            self.path.open("rb") as old,
            target.open("w+b", buffering=0) as new,
        ):
            position = 0
            for unit, image, result in zip(self.units, self.images, pixels, strict=True):
                if image.unsuitable:
                    continue
                copy_range(old, new, position, unit.start)
                header = [*cards.split(unit.raw_header(old)), _HISTORY]
                stored = mapped(result, _other_sign) if unit.shift else result
                if unit.compressed:
                    new.write(self._compressed(unit, header, np.asarray(read_all(stored))))
                else:
                    start = new.tell()
                    block = Block(
                        target, start + len(cards.sealed(header, 0)), unit.sides, unit.dtype
                    )
                    end = new.truncate(block.end + -block.end % cards.RECORD)
                    block.fill(stored, image.axes)
                    datasum = cards.sum_in_file(new, block.offset, end - block.offset)
                    new.seek(start)
                    new.write(cards.sealed(header, datasum))
                    new.seek(end)
                position = unit.end
            copy_range(old, new, position, self.path.stat().st_size)

    def _compressed(self, unit: Unit, header: Sequence[bytes], pixels: np.ndarray) -> bytes:
        """astropy codes the tiles. Its cards about them replace the old ones."""
        fits.CompImageHDU(pixels.reshape(unit.shape), **_coding(unit)).writeto(file := BytesIO())
        if unit.is_quantised and _QUANTISED not in self.notes:
            self.notes.append(_QUANTISED)
        table = file.getvalue()[cards.RECORD :]
        own = cards.split(table[: 4 * cards.RECORD])
        data = table[-(-80 * (len(own) + 1) // cards.RECORD) * cards.RECORD :]

        def is_structure(card: bytes) -> bool:
            name = cards.keyword(card)
            for_nan = name == "ZBLANK" and pixels.dtype.kind == "f"
            return bool(for_nan or _REQUIRED.fullmatch(name) or _ABOUT_TILES.fullmatch(name))

        stale = "ZHECKSUM", "ZDATASUM"
        rest = [
            card for card in header if not is_structure(card) and cards.keyword(card) not in stale
        ]
        return cards.sealed([*filter(is_structure, own), *rest], cards.ones_sum([data])) + data

    def metadata(self) -> Metadata:
        return Metadata(others=("the FITS headers (the WCS, scaling and blanks too) and tables",))

    def close(self) -> None:
        self._cleanup.close()


def _coding(unit: Unit) -> dict[str, Any]:
    """Quantised floats stay so: after lossless ones, CFITSIO misreads a quantised extension."""
    header, count = unit.header, len(unit.shape)
    method = header["ZCMPTYPE"].replace("RICE_ONE", "RICE_1")
    if method == "NOCOMPRESS" or (unit.dtype.kind == "f" and "GZIP" not in method):
        method = "RICE_1" if unit.is_quantised else "GZIP_2"  # which every reader takes
    tile = [header.get(f"ZTILE{n}", unit.shape[-1] if n == 1 else 1) for n in range(count, 0, -1)]
    options = {"compression_type": method, "tile_shape": tile, "quantize_level": 0}
    if unit.is_quantised:  # with the dither that keeps zeros
        options |= {"quantize_level": _STEPS, "quantize_method": 2, "dither_seed": 1}
    return options


def _other_sign(values: np.ndarray) -> np.ndarray:
    """Signed integers as unsigned ones that are larger by half of their range, or the reverse."""
    size = values.itemsize
    flipped = values.view(f"u{size}") ^ np.array(1 << (8 * size - 1), f"u{size}")
    return flipped.view(f"i{size}") if values.dtype.kind == "u" else flipped
