"""Writing a raster again: GDAL copies its description, and the pixels follow in strips."""

import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.enums import MaskFlags, Resampling
from rasterio.io import MemoryFile
from rasterio.windows import Window

from fewatoms.errors import FileError
from fewatoms.image import Pixels
from fewatoms.io.convertible import QUALITY
from fewatoms.io.geotiff import overviews
from fewatoms.io.geotiff.gdal import open_tiff
from fewatoms.io.geotiff.storage import Storage, storage_of
from fewatoms.io.strips import strips

_OVERVIEW_TILES = 64, 256, 512, 1024
_PICTURE_CODECS = "JPEG", "OJPEG", "WEBP", "JXL"
_ABOUT_OLD_PIXELS = "SimpleSource", "ComplexSource", "MaskBand", "OverviewList", "Histograms"


class Rewrite:
    """One raster on its way from `path`, open as `source`, to `target`."""

    def __init__(
        self, source: Any, path: Path, storage: Storage, target: Path, quality: int | None = None
    ) -> None:
        self.source, self.path, self.storage, self.target = source, path, storage, target
        self.quality = quality
        self.notes: list[str] = []
        self.structure = source.tags(ns="IMAGE_STRUCTURE")
        self.codec = self.structure.get("COMPRESSION", "NONE").removeprefix("YCbCr ")

    def copy(self) -> None:
        """The file and its sidecars, as they are."""
        shutil.copyfile(self.path, self.target)
        for sidecar in map(Path, self.source.files[1:]):
            self._copy_sidecar(sidecar)

    def write(self, pixels: Pixels) -> None:
        cloud_optimised = self.structure.get("LAYOUT") == "COG" or self.storage.overviews_first
        options = self._options()
        # These two kinds of file are right only when GDAL copies them from a finished one.
        two_steps = cloud_optimised or self.codec in _PICTURE_CODECS
        first = self.target.with_name(f"draft{self.target.name}") if two_steps else self.target
        self._create_empty(first, options)
        if sizes := overviews.sizes_of(self.source):
            side = self.source.block_shapes[0][0]
            planes = self.source.count if options["interleave"] == "BAND" else 1
            overviews.add_empty(first, sizes, side if side in _OVERVIEW_TILES else 128, planes)
        _check_room(first)  # GDAL 3.12 crashes if it cannot add the mask, which so goes first
        with open_tiff(first, "r+") as dataset:
            changed = self._fill(dataset, pixels)
            if changed:
                self._tag_bands(dataset, changed)
                self._build_overviews(dataset, changed, overviews.factors(dataset.shape, sizes))
        if not changed:
            rasterio.shutil.delete(first.absolute(), driver="GTiff")
            self.copy()
            return
        _check_complete(first)
        if two_steps:
            options |= self._picture_codec(changed) if self.codec in _PICTURE_CODECS else {}
            options["copy_src_overviews"] = cloud_optimised or bool(self.source.overviews(1))
            with open_tiff(first) as draft:
                rasterio.shutil.copy(draft, self.target.absolute(), "GTiff", **options)
            _check_complete(self.target)
            rasterio.shutil.delete(first.absolute(), driver="GTiff")
        for mask in self._mask_files():
            self._copy_sidecar(mask)
        kept = storage_of(self.target).tags
        if lost := [name for code, name in self.storage.tags.items() if code not in kept]:
            self.notes.append(f"GDAL does not carry over these TIFF tags: {', '.join(lost)}")

    def _options(self) -> dict[str, Any]:
        """The source's storage and compression, but never a lossy one."""
        rows, columns = self.source.block_shapes[0]
        options: dict[str, Any] = {
            "bigtiff": "YES" if self.storage.big else "IF_SAFER",
            "endianness": "LITTLE" if self.storage.little_endian else "BIG",
            "interleave": self.structure.get("INTERLEAVE", "PIXEL"),
            "compress": "DEFLATE" if self.codec in _PICTURE_CODECS else self.codec,
            "blockysize": rows,
            "copy_src_mdd": True,
        }
        if self.storage.tiled:
            options |= {"tiled": True, "blockxsize": columns}
        if predictor := self.structure.get("PREDICTOR"):
            options["predictor"] = predictor
        if bits := self.source.tags(1, "IMAGE_STRUCTURE").get("NBITS"):
            options["nbits"] = bits
        return options

    def _picture_codec(self, changed: set[int]) -> dict[str, Any]:
        """The source's codec at high quality, unless that would alter what must stay exact."""
        exact = self.source.nodata is not None or len(changed) < self.source.count
        if self.codec == "JXL":
            return {"compress": "JXL"}
        if self.codec == "WEBP":
            exact |= self.structure.get("COMPRESSION_REVERSIBILITY") == "LOSSLESS"
            quality = {"webp_lossless": True} if exact else {"webp_level": self.quality or QUALITY}
            return {"compress": "WEBP", **quality}
        if exact:
            self.notes.append("JPEG compression becomes DEFLATE, to keep nodata and bands exact")
            return {}
        own = int(self.structure.get("JPEG_QUALITY", 0))
        options = {"compress": "JPEG", "jpeg_quality": self.quality or max(QUALITY, own)}
        if self.structure.get("SOURCE_COLOR_SPACE") == "YCbCr":
            options["photometric"] = "YCBCR"
        return options

    def _create_empty(self, path: Path, options: dict[str, Any]) -> None:
        """By way of a VRT without sources, which holds all that GDAL knows but the pixels."""
        with MemoryFile(ext=".vrt") as full:
            rasterio.shutil.copy(self.source, full.name, "VRT", copy_src_mdd=True)
            description = ElementTree.fromstring(full.read())
        for parent in list(description.iter()):
            dropped = (
                (*_ABOUT_OLD_PIXELS, "Metadata")
                if parent.tag == "VRTRasterBand"
                else _ABOUT_OLD_PIXELS
            )
            parent[:] = [child for child in parent if child.tag not in dropped]
        with MemoryFile(ElementTree.tostring(description), ext=".vrt") as empty:
            rasterio.shutil.copy(empty.name, path.absolute(), "GTiff", sparse_ok=True, **options)

    def _mask_files(self) -> list[Path]:
        return [Path(name) for name in self.source.files[1:] if ".msk" in name[-12:].lower()]

    def _fill(self, dataset: Any, pixels: Pixels) -> set[int]:
        """Write the pixels and the mask, and return the bands that differ from the source's."""
        source = self.source
        has_mask = source.mask_flag_enums[0] == [MaskFlags.per_dataset] and not self._mask_files()
        unchanged = list(source.indexes)
        for strip in strips(pixels.shape, "BYX", (1, *dataset.block_shapes[0])):
            values, area = np.asarray(pixels[strip]), Window.from_slices(*strip[1:])
            if has_mask:
                dataset.write_mask(source.read_masks(1, window=area), window=area)
            dataset.write(values, window=area)
            unchanged = [
                band
                for band in unchanged
                if np.array_equal(source.read(band, window=area), values[band - 1], equal_nan=True)
            ]
            del values  # before the next strip is computed
        return set(source.indexes) - set(unchanged)

    def _tag_bands(self, dataset: Any, changed: set[int]) -> None:
        """In every domain, which GDAL's copy does not do, and with new statistics."""
        for band in dataset.indexes:
            for domain in {None, *self.source.tag_namespaces(band)} - {"IMAGE_STRUCTURE"}:
                tags = self.source.tags(band, domain)
                stale = [key for key in tags if band in changed and key.startswith("STATISTICS_")]
                if lasting := {key: tags[key] for key in tags if key not in stale}:
                    dataset.update_tags(band, domain, **lasting)
                if stale:
                    dataset.stats(indexes=band)  # which GDAL stores

    def _build_overviews(self, dataset: Any, changed: set[int], factors: list[int]) -> None:
        if not factors:
            return
        # A mean of flags or classes is none of them.
        method = Resampling.average if len(changed) == dataset.count else Resampling.nearest
        stated = self.source.tags(ns="rio_overview").get("resampling")
        dataset.build_overviews(factors, Resampling.__members__.get(stated, method))

    def _copy_sidecar(self, sidecar: Path) -> None:
        for old, new in (self.path.name, self.target.name), (self.path.stem, self.target.stem):
            if sidecar.name.startswith(old):
                shutil.copyfile(sidecar, self.target.with_name(new + sidecar.name[len(old) :]))
                return


def _check_room(path: Path) -> None:
    """A disk that stops GDAL stops this too, and with a proper error."""
    size = path.stat().st_size
    with path.open("ab", buffering=0) as file:
        for _ in range(2):
            file.write(bytes(8192))
        file.truncate(size)


def _check_complete(path: Path) -> None:
    """GDAL writes its last bytes while closing, where rasterio does not report a failure."""
    _check_room(path)
    storage = storage_of(path)
    if storage.sparse or storage.end > path.stat().st_size:
        raise FileError("the result is incomplete: the disk may be full")
