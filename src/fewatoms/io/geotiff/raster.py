"""What a raster's bands are, and which of its pixels are data."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from fewatoms.base.regions import Slices, extent
from fewatoms.errors import FileError
from fewatoms.image import Image, Pixels
from fewatoms.io.convertible import LABELS_REASON
from fewatoms.io.document import Document
from fewatoms.io.geotiff.checksums import Checksums
from fewatoms.io.geotiff.gdal import cache_for, gdal, open_checked
from fewatoms.io.geotiff.storage import storage_of
from fewatoms.io.geotiff.writing import Rewrite
from fewatoms.io.lazy import Derived
from fewatoms.io.limits import check_length, check_size

_QUALITY_NAME = re.compile(
    r"(?<![a-z])(qa|qc|quality|f?mask|msk|datamask|scl|clm|clp|clouds?|flags?|labels?|udm"
    r"|class|classes|classification|land.?cover)(?![a-z])",
    re.IGNORECASE,
)
_QUALITY_FILE = re.compile(r"[_.](B?QA|SCL|Fmask)[_.]")
"""Landsat and Sentinel-2 keep each band in a file, and say only in its name what it holds."""
_RGB = {ColorInterp.red, ColorInterp.green, ColorInterp.blue}


class GeoTiff(Document):
    """One image, with the axes bands, rows and columns."""

    def __init__(self, sources: Sequence[Path]) -> None:
        (self._path,) = sources
        with gdal():
            self._dataset = open_checked(self._path)
            try:
                self._storage = storage_of(self._path)
                check_length(self._storage.end, self._path.stat().st_size)
                self.images = [_image(self._dataset, self._path)]
            except BaseException:
                self.close()
                raise

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        (target,), (result,) = targets, pixels
        with gdal(cache_for(self._dataset, result.dtype.itemsize)):
            rewrite = Rewrite(self._dataset, self._path, self._storage, target, self.quality)
            if self.images[0].unsuitable:
                rewrite.copy()
            else:
                rewrite.write(result)
        self.notes = rewrite.notes

    def copy(self, sources: Sequence[Path], targets: Sequence[Path]) -> None:
        with gdal():
            Rewrite(self._dataset, self._path, self._storage, targets[0]).copy()

    def close(self) -> None:
        self._dataset.close()


def _image(dataset: Any, path: Path) -> Image:
    if len(dataset.subdatasets) > 1:
        raise FileError("it holds several rasters: split them first, with gdal_translate -sds")
    name = dataset.dtypes[0]
    dtype = np.dtype("complex64" if name == "complex_int16" else name)
    shape = dataset.count, dataset.height, dataset.width
    check_size(shape, dtype, streamed=True)
    check_size((dataset.count, *dataset.block_shapes[0]), dtype)
    cache = cache_for(dataset, dtype.itemsize)
    checksums = Checksums(path)

    def read(bands: list[int], area: Window) -> np.ndarray:
        checksums.check(*area.toslices())
        return dataset.read(bands, window=area)

    pixels = _on_demand(shape, dtype, cache, read)
    if dtype.kind == "c":
        return Image(pixels, "BYX", unsuitable="its values are complex: denoise their amplitude")

    nodata = _nodata(dataset.nodata, dtype)
    kept = _kept_bands(dataset)
    measured = [band for band in range(dataset.count) if band not in kept]
    colours = [dataset.colorinterp[band] for band in measured]
    picture = dtype == np.uint8 and len(colours) == 3 and set(colours) == _RGB
    bits = dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS")
    calibrations = tuple(
        (s or 1.0, o) for s, o in zip(dataset.scales, dataset.offsets, strict=True)
    )
    scales = {(calibrations[band][0], dataset.units[band]) for band in measured}
    scale, unit = scales.pop() if len(scales) == 1 else (1.0, "")
    offset = calibrations[measured[0]][1] if measured else 0.0
    shared = all(calibrations[band] == (scale, offset) for band in measured)
    return Image(
        pixels,
        "SYX" if picture else "BYX",
        valid=_valid(dataset, cache),
        nodata=None if nodata is None else (nodata, nodata),
        kept=kept if measured else (),
        limits=_limits(dtype, int(bits)) if bits else None,
        scale=scale,
        offset=offset if shared else 0.0,
        band_calibrations=() if shared else calibrations,
        unit=unit or "",
        scientific=True,
        unsuitable=None if measured else LABELS_REASON,
    )


def _on_demand(
    shape: tuple[int, ...],
    dtype: np.dtype,
    cache: int,
    read: Callable[[list[int], Window], np.ndarray],
) -> Pixels:
    def part(window: Slices) -> np.ndarray:
        if 0 in extent(window):
            return np.empty(extent(window), dtype)
        bands, rows, columns = window
        with gdal(cache):
            return read(
                [*range(bands.start + 1, bands.stop + 1)], Window.from_slices(rows, columns)
            )

    return Derived(shape, dtype, part)


def _limits(dtype: np.dtype, bits: int) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(np.float16).min), float(np.finfo(np.float16).max)
    return 0, (1 << bits) - 1


def _nodata(value: float | None, dtype: np.dtype) -> float | None:
    """As the pixels hold it. NaN needs no mention."""
    if value is None or not np.isfinite(value):
        return None
    return float(dtype.type(value)) if dtype.kind == "f" else value


def _kept_bands(dataset: Any) -> tuple[int, ...]:
    """Alpha, quality bands and class maps."""
    if dataset.count == 1 and _QUALITY_FILE.search(Path(dataset.name).name):
        return (0,)
    return tuple(
        band
        for band, colour in enumerate(dataset.colorinterp)
        if colour in (ColorInterp.alpha, ColorInterp.palette)
        or _QUALITY_NAME.search(dataset.descriptions[band] or "")
        or dataset.tags(band + 1).get("LAYER_TYPE") == "thematic"
    )


def _valid(dataset: Any, cache: int) -> Pixels | None:
    """The masks and the alpha band. A nodata value is left to `Image.nodata`."""
    alphas = [n for n, colour in enumerate(dataset.colorinterp, 1) if colour == ColorInterp.alpha]
    flags = set(dataset.mask_flag_enums[0])
    masked = flags != {MaskFlags.nodata} and not flags & {MaskFlags.all_valid, MaskFlags.alpha}
    if not (masked or alphas):
        return None

    def read(bands: list[int], area: Window) -> np.ndarray:
        opaque: Any = dataset.read(alphas[:1], window=area) != 0 if alphas else True
        return opaque & (dataset.read_masks(bands, window=area) != 0) if masked else opaque

    count = dataset.count if masked and MaskFlags.per_dataset not in flags else 1
    return _on_demand((count, dataset.height, dataset.width), np.dtype(bool), cache, read)
