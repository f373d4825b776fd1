"""The formats, and how to tell them apart by content."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from fewatoms.base.atomic import is_store


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    reader: str
    """The `Document` class, as module.Class under fewatoms.io."""
    output_suffix: str | None = None
    """What the output's name ends in, where that is not the input's own suffix."""


def _format(name: str, suffixes: str, reader: str, output_suffix: str | None = None) -> Format:
    return Format(name, tuple(f".{suffix}" for suffix in suffixes.split()), reader, output_suffix)


PNG = _format("PNG", "png apng", "photo.png.Png")
JPEG = _format("JPEG", "jpg jpeg jpe jfif mpo", "photo.jpeg.Jpeg")
TIFF = _format("TIFF", "tif tiff btf tf2 tf8 lsm stk", "tiff.document.Tiff")
WEBP = _format("WebP", "webp", "photo.webp.WebP")
HEIC = _format("HEIC", "heic heif hif", "photo.heic.Heic")
BMP = _format("BMP", "bmp", "photo.bmp.Bmp")
PNM = _format("PNM", "pgm ppm pnm", "photo.pnm.Pnm")
RAW = _format(
    "camera RAW",
    "dng 3fr arw cr2 cr3 crw dcr erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf "
    "srw",
    "photo.raw.Raw",
    ".tif",
)
NPY = _format("NumPy", "npy", "arrays.npy.Npy")
ZARR = _format("Zarr", "zarr", "arrays.zarr.Zarr")
DICOM = _format("DICOM", "dcm dicom ima", "dicom.Dicom")
NIFTI = _format("NIfTI", "nii nii.gz", "nifti.Nifti")
GEOTIFF = _format("GeoTIFF", "tif tiff gtiff", "geotiff.GeoTiff")
FORMATS = PNG, JPEG, TIFF, WEBP, HEIC, BMP, PNM, RAW, NPY, ZARR, DICOM, NIFTI, GEOTIFF

# In order: a DICOM preamble may look like TIFF, and so do several cameras' files.
_SIGNATURES = (
    (DICOM, rb".{128}DICM"),
    (PNG, rb"\x89PNG\r\n\x1a\n"),
    (JPEG, rb"\xff\xd8\xff"),
    (RAW, rb"II\*\0.{4}CR|IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|.{4}ftypcrx |II.{4}HEAPCCDR"),
    (TIFF, rb"II[*+]\0|MM\0[*+]"),
    (WEBP, rb"RIFF.{4}WEBP"),
    (HEIC, rb".{4}ftyp(.{4}){0,8}he(i[cxms]|v[cx])"),
    (NPY, rb"\x93NUMPY"),
    (NIFTI, rb".{344}n\+1\0|.{4}n\+2\0"),
    (BMP, rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    (PNM, rb"P[2356]\s+[#\d]"),
    (DICOM, rb"[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|.\0\0\0)"),  # a data set with no preamble
)
_DNG_VERSION = 50706
_GEO_TAGS = 33550, 33922, 34264, 34735, 42112, 42113, 50844


def suffix_of(path: Path) -> str:
    """In lower case, and with both parts of .nii.gz."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def named_format(path: Path) -> Format | None:
    """The format that a name promises."""
    return next((format for format in FORMATS if suffix_of(path) in format.suffixes), None)


def identify(path: Path) -> Format | None:
    """The format of a file, or of a Zarr folder, from its first bytes."""
    if path.is_dir():
        return ZARR if is_store(path) else None
    if path.exists() and not path.is_file():
        return None  # reading a pipe or a device could wait for ever
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"\x1f\x8b"):
        try:
            return NIFTI if _match(zlib.decompressobj(31).decompress(head, 352)) is NIFTI else None
        except zlib.error:
            return None
    format = _match(head)
    return _kind_of_tiff(path) if format is TIFF else format


def _match(head: bytes) -> Format | None:
    return next((format for format, start in _SIGNATURES if re.match(start, head, re.DOTALL)), None)


def _kind_of_tiff(path: Path) -> Format:
    from fewatoms.io.tiff.directory import first_tags

    tags = first_tags(path)
    if _DNG_VERSION in tags or named_format(path) is RAW:
        return RAW
    if not tags.isdisjoint(_GEO_TAGS) or path.with_suffix(".tfw").exists():
        return GEOTIFF
    return TIFF
