"""Writing a raster again: GDAL copies its description, and the pixels follow in strips."""

import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
import tifffile
from rasterio.enums import MaskFlags, Resampling
from rasterio.io import MemoryFile
from rasterio.windows import Window

from fewatoms.errors import FileError
from fewatoms.image import Pixels
from fewatoms.io.geotiff.gdal import open_tiff
from fewatoms.io.strips import strips

_LOSSY_QUALITY = 95
_FOR_OTHER_SOFTWARE = ".tfw", ".tifw", ".wld", ".prj"
_ABOUT_OLD_PIXELS = "SimpleSource", "ComplexSource", "MaskBand", "OverviewList", "Histograms"


class Rewrite:
    """One raster on its way from `path`, open as `source`, to `target`."""

    def __init__(self, source: Any, path: Path, target: Path) -> None:
        self.source, self.path, self.target = source, path, target
        self.notes: list[str] = []
        self.structure = source.tags(ns="IMAGE_STRUCTURE")
        self.codec = self.structure.get("COMPRESSION", "NONE").removeprefix("YCbCr ")

    def copy(self) -> None:
        """The file and its sidecars, as they are."""
        shutil.copyfile(self.path, self.target)
        for sidecar in map(Path, self.source.files[1:]):
            self._copy_sidecar(sidecar)
        self._copy_world_files()

    def write(self, pixels: Pixels) -> None:
        lossy = self.codec in ("JPEG", "OJPEG", "WEBP") and (
            self.structure.get("COMPRESSION_REVERSIBILITY") != "LOSSLESS"
        )
        cloud_optimised = self._cloud_optimised()
        options = self._options()
        draft = self.target.with_name(f"draft{self.target.name}")
        first = draft if lossy or cloud_optimised else self.target
        try:
            self._create_empty(first, options)
            with open_tiff(first, "r+") as dataset:
                changed = self._fill(dataset, pixels)
                if changed:
                    self._refresh(dataset, changed)
            if not changed:
                rasterio.shutil.delete(first.absolute(), driver="GTiff")
                self.copy()
                return
            _check_complete(first)
            if first is draft:
                if lossy:
                    options |= self._lossy_options(changed)
                with open_tiff(draft) as dataset:
                    options["copy_src_overviews"] = bool(dataset.overviews(1))
                    rasterio.shutil.copy(dataset, self.target.absolute(), "GTiff", **options)
                _check_complete(self.target)
        finally:
            for ending in ("", ".aux.xml"):
                Path(f"{draft}{ending}").unlink(missing_ok=True)
        for mask in self._mask_files():
            self._copy_sidecar(mask)
        self._copy_world_files()
        self._name_lost_tags()

    def _cloud_optimised(self) -> bool:
        """Whether it says so, or has its overviews before its pixels, as early COGs do."""
        if self.structure.get("LAYOUT") == "COG":
            return True
        with tifffile.TiffFile(self.path) as tiff:
            starts = [max(page.dataoffsets) for page in tiff.pages]
            return tiff.pages.first.is_tiled and len(starts) > 2 and 0 < starts[-1] < starts[0]

    def _options(self) -> dict[str, Any]:
        """The source's layout and compression, but never a lossy one."""
        source = self.source
        rows, columns = source.block_shapes[0]
        with tifffile.TiffFile(self.path) as tiff:
            big, order, tiled = tiff.is_bigtiff, tiff.byteorder, tiff.pages.first.is_tiled
        options: dict[str, Any] = {
            "bigtiff": "YES" if big else "IF_SAFER",
            "endianness": "LITTLE" if order == "<" else "BIG",
            "interleave": self.structure.get("INTERLEAVE", "PIXEL"),
            "compress": "DEFLATE" if "JPEG" in self.codec else self.codec,
            "blockysize": rows,
        }
        if tiled:
            options |= {"tiled": True, "blockxsize": columns}
        if self.codec == "WEBP":
            options["webp_lossless"] = True
        if predictor := self.structure.get("PREDICTOR"):
            options["predictor"] = predictor
        if bits := source.tags(1, "IMAGE_STRUCTURE").get("NBITS"):
            options["nbits"] = bits
        return options

    def _lossy_options(self, changed: set[int]) -> dict[str, Any]:
        """The source's codec at high quality, unless that would alter what must stay exact."""
        if self.source.nodata is not None or len(changed) < self.source.count:
            self.notes.append(
                f"its {self.codec} compression is made lossless, to keep nodata and bands exact"
            )
            return {}
        if self.codec == "WEBP":
            return {"webp_lossless": False, "webp_level": _LOSSY_QUALITY}
        quality = max(_LOSSY_QUALITY, int(self.structure.get("JPEG_QUALITY", 0)))
        options = {"compress": "JPEG", "jpeg_quality": quality}
        if self.structure.get("SOURCE_COLOR_SPACE") == "YCbCr":
            options["photometric"] = "YCBCR"
        return options

    def _create_empty(self, path: Path, options: dict[str, Any]) -> None:
        """By way of a VRT without sources, which holds all that GDAL knows but the pixels."""
        with MemoryFile(ext=".vrt") as full:
            rasterio.shutil.copy(self.source, full.name, "VRT")
            description = ElementTree.fromstring(full.read())
        for parent in list(description.iter()):
            parent[:] = [child for child in parent if child.tag not in _ABOUT_OLD_PIXELS]
        with MemoryFile(ElementTree.tostring(description), ext=".vrt") as hollow:
            rasterio.shutil.copy(hollow.name, path.absolute(), "GTiff", sparse_ok=True, **options)

    def _mask_files(self) -> list[Path]:
        return [Path(name) for name in self.source.files[1:] if ".msk" in name[-12:].lower()]

    def _fill(self, dataset: Any, pixels: Pixels) -> set[int]:
        """Write the pixels and the mask, and return the bands that differ from the source's."""
        source = self.source
        has_mask = source.mask_flag_enums[0] == [MaskFlags.per_dataset] and not self._mask_files()
        unchanged = list(source.indexes)
        for strip in strips(pixels.shape, "BYX", (1, *dataset.block_shapes[0])):
            values, area = np.asarray(pixels[strip]), Window.from_slices(*strip[1:])
            dataset.write(values, window=area)
            if has_mask:
                dataset.write_mask(source.read_masks(1, window=area), window=area)
            if unchanged:
                before = zip(unchanged, source.read(unchanged, window=area), strict=True)
                unchanged = [
                    band
                    for band, old in before
                    if np.array_equal(old, values[band - 1], equal_nan=True)
                ]
        return set(source.indexes) - set(unchanged)

    def _refresh(self, dataset: Any, changed: set[int]) -> None:
        """Statistics and overviews, where the source has them."""
        stale = [band for band in sorted(changed) if "STATISTICS_MEAN" in dataset.tags(band)]
        for band in stale:
            dataset.update_tags(band, **_statistics(dataset, band, dataset.tags(band)))
        if factors := self.source.overviews(1):
            said = self.source.tags(ns="rio_overview").get("resampling")
            # A mean of flags or classes is none of them.
            method = Resampling.average if len(changed) == dataset.count else Resampling.nearest
            with rasterio.Env(GDAL_TIFF_OVR_BLOCKSIZE=self._overview_block()):
                dataset.build_overviews(factors, Resampling.__members__.get(said, method))

    def _overview_block(self) -> int:
        rows, columns = self.source.block_shapes[0]
        return rows if rows == columns and rows in (64, 128, 256, 512, 1024, 2048) else 128

    def _copy_world_files(self) -> None:
        for suffix in _FOR_OTHER_SOFTWARE:
            if self.path.with_suffix(suffix).is_file():
                self._copy_sidecar(self.path.with_suffix(suffix))

    def _copy_sidecar(self, sidecar: Path) -> None:
        for old, new in (self.path.name, self.target.name), (self.path.stem, self.target.stem):
            if sidecar.name.startswith(old):
                shutil.copyfile(sidecar, self.target.with_name(new + sidecar.name[len(old) :]))
                return

    def _name_lost_tags(self) -> None:
        with tifffile.TiffFile(self.path) as old, tifffile.TiffFile(self.target) as new:
            kept = new.pages.first.tags
            lost = [
                tag.name
                for tag in old.pages.first.tags
                if tag.code not in kept and _says_something(tag.code)
            ]
        if lost:
            self.notes.append(f"GDAL does not carry over these TIFF tags: {', '.join(lost)}")


def _says_something(code: int) -> bool:
    """Not a tag of the layout, the codec or GDAL's own, which are all written afresh."""
    rewritten = 33550, 33922, 34264, 34735, 34736, 34737, 42112, 50674
    return code in (269, 270, 271, 272, 285, 305, 306, 315) or (
        code > 532 and code not in rewritten
    )


def _statistics(dataset: Any, band: int, old: dict[str, str]) -> dict[str, str]:
    """New values for those that the band has."""
    found = dataset.stats(indexes=band)[0]
    values = {"MINIMUM": found.min, "MAXIMUM": found.max, "MEAN": found.mean, "STDDEV": found.std}
    return {f"STATISTICS_{name}": f"{value:.14g}" for name, value in values.items()}


def _check_complete(path: Path) -> None:
    """GDAL writes its last blocks while closing, where rasterio does not report a failure."""
    size = path.stat().st_size
    with tifffile.TiffFile(path) as tiff:
        for page in tiff.pages:
            blocks = zip(page.dataoffsets, page.databytecounts, strict=True)
            if not all(length and start + length <= size for start, length in blocks):
                raise FileError("the result is incomplete: the disk may be full")
