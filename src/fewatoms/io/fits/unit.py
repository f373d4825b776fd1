"""Where one header and its data lie in a FITS file, and how its image is stored."""

import re
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from fewatoms.io.fits.interpretation import value

_DTYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}


@dataclass(eq=False)
class Unit:
    """A header and its data, which FITS calls an HDU."""

    number: int
    header: fits.Header
    start: int
    data_start: int
    end: int

    def _of_image(self, keyword: str) -> Any:
        return self.header["Z" * self.compressed + keyword]

    @cached_property
    def compressed(self) -> bool:
        return value(self.header, "ZIMAGE", bool, False) and "XTENSION" in self.header

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of its image, if it holds one."""
        plain = value(self.header, "XTENSION", default="IMAGE") == "IMAGE"
        if not (self.compressed or plain) or value(self.header, "GROUPS", bool):
            return ()
        return tuple(self._of_image(f"NAXIS{n}") for n in range(self._of_image("NAXIS"), 0, -1))

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(size for size in self.shape if size != 1)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_DTYPES[self._of_image("BITPIX")])

    @property
    def calibration(self) -> tuple[float, float]:
        scale = value(self.header, "BSCALE", int | float) or 1
        return scale, value(self.header, "BZERO", int | float, 0)

    @property
    def shift(self) -> int:
        """FITS stores unsigned integers as signed ones, less half of their range."""
        half = 1 << (8 * self.dtype.itemsize - 1)
        return half if self.dtype.kind == "i" and self.calibration == (1, half) else 0

    @property
    def is_quantised(self) -> bool:
        """Whether it is compressed with its floats rounded to steps."""
        scaled = "ZSCALE" in self.header or "ZSCALE" in self.header["TTYPE*"].values()
        return self.compressed and self.dtype.kind == "f" and scaled

    @property
    def filter_colours(self) -> np.ndarray | None:
        """Of a mosaic. Three planes are colour that has been developed."""
        letters = value(self.header, "BAYERPAT", default="").strip()
        if not re.fullmatch("[RGB]{4}|[RGB]{36}", letters) or 3 in self.sides[:-2]:
            return None
        return np.array(list(letters)).reshape(isqrt(len(letters)), -1)

    def raw_header(self, file: BinaryIO) -> bytes:
        file.seek(self.start)
        return file.read(self.data_start - self.start)
