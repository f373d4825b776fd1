"""The formats, and how to tell them apart by content."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from fewatoms.base.atomic import is_store
from fewatoms.io import sidecars


@dataclass(frozen=True)
class Format:
    """Readers and writers are named as module:name, and imported only when they are needed."""

    name: str
    suffixes: tuple[str, ...]
    reader: str
    """The `Document` class."""
    writer: str | None = None
    """If other formats convert to this one: a function of the target, the images and `Metadata`."""
    picture_dtypes: tuple[str, ...] = ()
    """If it holds only one grey or colour picture: the dtypes that this may have."""
    longest_side: int = 2**31 - 1
    output_suffix: str | None = None
    """What the output's name ends in, where that is not the input's own suffix."""


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


PNG = Format(
    "PNG",
    _suffixes("png apng"),
    "fewatoms.io.photo.png:Png",
    "fewatoms.io.photo.png:write_png",
    picture_dtypes=("bool", "uint8", "uint16"),
)
JPEG = Format(
    "JPEG",
    _suffixes("jpg jpeg jpe jfif mpo"),
    "fewatoms.io.photo.jpeg:Jpeg",
    "fewatoms.io.photo.jpeg:write_jpeg",
    picture_dtypes=("bool", "uint8"),
    longest_side=65_500,
)
TIFF = Format(
    "TIFF",
    _suffixes("tif tiff btf tf2 tf8 lsm stk"),
    "fewatoms.io.tiff.document:Tiff",
    "fewatoms.io.tiff.writing:write_tiff",
)
WEBP = Format(
    "WebP",
    _suffixes("webp"),
    "fewatoms.io.photo.webp:WebP",
    "fewatoms.io.photo.webp:write_webp",
    picture_dtypes=("bool", "uint8"),
    longest_side=16_383,
)
HEIC = Format("HEIC", _suffixes("heic heif hif"), "fewatoms.io.photo.heic:Heic")
BMP = Format("BMP", _suffixes("bmp"), "fewatoms.io.photo.bmp:Bmp")
PNM = Format("PNM", _suffixes("pgm ppm pnm"), "fewatoms.io.photo.pnm:Pnm")
RAW = Format(
    "camera RAW",
    _suffixes(
        "dng 3fr arw cr2 cr3 crw dcr erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 "
        "srf srw"
    ),
    "fewatoms.io.raw.document:Raw",
    output_suffix=".dng",
)
NPY = Format(
    "NumPy", _suffixes("npy"), "fewatoms.io.arrays.npy:Npy", "fewatoms.io.arrays.npy:write_npy"
)
ZARR = Format("Zarr", _suffixes("zarr"), "fewatoms.io.arrays.zarr:Zarr")
DICOM = Format("DICOM", _suffixes("dcm dicom ima"), "fewatoms.io.dicom:Dicom")
NIFTI = Format("NIfTI", _suffixes("nii nii.gz"), "fewatoms.io.nifti:Nifti")
GEOTIFF = Format("GeoTIFF", _suffixes("tif tiff gtiff"), "fewatoms.io.geotiff:GeoTiff")
EXR = Format("OpenEXR", _suffixes("exr"), "fewatoms.io.photo.exr:Exr")
FITS = Format(
    "FITS", _suffixes("fits fit fts fits.fz fz fits.gz fit.gz fts.gz"), "fewatoms.io.fits:Fits"
)
# Not .map, .rec or .st, which other files have too. Their content tells.
MRC = Format("MRC", _suffixes("mrc mrcs mrc.gz mrcs.gz"), "fewatoms.io.microscopy.mrc:Mrc")
ND2 = Format("ND2", _suffixes("nd2"), "fewatoms.io.microscopy.nd2:Nd2", output_suffix=".ome.tif")
CZI = Format("CZI", _suffixes("czi"), "fewatoms.io.microscopy.czi:Czi", output_suffix=".ome.tif")
LIF = Format("LIF", _suffixes("lif"), "fewatoms.io.microscopy.lif:Lif", output_suffix=".ome.tif")
FORMATS = (
    *(TIFF, PNG, JPEG, WEBP, HEIC, BMP, PNM, EXR, RAW, NPY, ZARR),
    *(DICOM, NIFTI, GEOTIFF, FITS, MRC, ND2, CZI, LIF),
)
_MAY_BE_PACKED = NIFTI, FITS, MRC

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
    (EXR, rb"v/1\x01"),
    (FITS, rb"SIMPLE  = {1,20}T"),
    (ND2, rb"\xda\xce\xbe\x0a.{12}ND2 FILE"),
    (CZI, rb"ZISRAWFILE"),
    (LIF, rb"p\0\0\0.{4}\*.{4}<\0L\0M\0S\0D\0"),
    (MRC, rb".{12}(.\0\0\0|\0\0\0.).{192}MAP[ \0]"),
    (BMP, rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    (PNM, rb"P[2356]\s+[#\d]"),
    (DICOM, rb"[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|.\0\0\0)"),  # a data set with no preamble
)
# Old files have no signature of their own, so these count only under the format's name.
_OLD_MRC = rb"(..\0\0){3}.\0\0\0|(\0\0..){3}\0\0\0."
_OLD_ND2 = b"\0\0\0\x0cjP  "  # as JPEG 2000
_DNG_VERSION = 50706
_GEO_TAGS = 33550, 33922, 34264, 34735, 42112, 42113, 50844


def suffix_of(path: Path) -> str:
    """In lower case, and with both parts of one such as .nii.gz."""
    double = re.search(r"\.[a-z]{2,4}\.[gf]z$", path.name.lower())
    return double[0] if double else path.suffix.lower()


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
            format = _match(zlib.decompressobj(31).decompress(head, 352))
        except zlib.error:
            return None
        return format if format in _MAY_BE_PACKED else None
    format = _match(head)
    if format is None and named_format(path) is MRC and re.match(_OLD_MRC, head, re.DOTALL):
        return MRC
    if named_format(path) is ND2 and head.startswith(_OLD_ND2):
        return ND2
    if format in (None, TIFF) and path.suffix.lower() == ".raw" and _libraw_reads(path):
        return RAW
    return _kind_of_tiff(path) if format is TIFF else format


def _libraw_reads(path: Path) -> bool:
    """Some cameras' files are named .raw and have no signature, but so are many other things."""
    if not find_spec("rawpy"):
        return False
    rawpy = import_module("rawpy")
    with suppress(rawpy.LibRawError), rawpy.RawPy() as raw:
        raw.open_file(os.fspath(path))
        return True
    return False


def _match(head: bytes) -> Format | None:
    return next((format for format, start in _SIGNATURES if re.match(start, head, re.DOTALL)), None)


def _kind_of_tiff(path: Path) -> Format:
    from fewatoms.io.tiff.directory import first_tags

    tags = first_tags(path)
    if _DNG_VERSION in tags or named_format(path) is RAW:
        return RAW
    if not tags.isdisjoint(_GEO_TAGS) or sidecars.is_on_the_map(path):
        return GEOTIFF
    return TIFF
