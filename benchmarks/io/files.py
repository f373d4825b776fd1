"""Every photography and microscopy sample, denoised and reopened by its own library."""

import re
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import rawpy
import tifffile
from PIL import Image, ImageSequence

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import timed
from fewatoms.image import read_all
from fewatoms.io import open_document, write_document

FOLDERS = "pngsuite png16 jpeg_exif icc_cmyk phone tiff ome_imagej hyperspectral raw"
LOCATIONS = "StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts"
OWN_NAME = re.compile('<UUID FileName="[^"]*"')  # in OME-XML, it has to follow the file


def with_tifffile(path):
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        tags = [
            {t.name: OWN_NAME.sub("", str(t.value)) for t in p.tags if t.name not in LOCATIONS}
            for p in pages
        ]
        arrays = [level.asarray() for series in file.series for level in series.levels]
        if pages[0].photometric == tifffile.PHOTOMETRIC.PALETTE:
            colours = (pages[0].colormap.T >> 8).astype(np.uint8)
            return [colours[array] for array in arrays], None, True
        return arrays, tags, pages[0].compression != tifffile.COMPRESSION.JPEG


def with_pillow(path):
    with Image.open(path) as image:
        if image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits
            image.load()
            info = None if image.mode == "P" else [image.mode, image.info]
            return [imagecodecs.imread(path)], info, True
        frames = [frame.copy() for frame in ImageSequence.Iterator(image)]
        unmoved = [{k: v for k, v in f.info.items() if k not in ("mp", "mpoffset")} for f in frames]
        return list(map(np.asarray, frames)), [image.mode, unmoved], False


def with_rawpy(path):
    with rawpy.imread(str(path)) as raw:
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
        return [raw.postprocess(output_bps=16, gamma=(2.4, 12.92), **options)], None, True


def reopen(path):
    """The pixels, the metadata (None for palettes and RAW), and whether it is lossless."""
    readers = {".tif": with_tifffile, ".tiff": with_tifffile, ".dng": with_rawpy}
    return readers.get(path.suffix, with_pillow)(path)


def check(source, folder):
    """Whether it changed, kept its layout, kept its metadata, and is exact at strength 0."""
    old, metadata, lossless = reopen(source)
    results = []
    for strength in (1, 0):
        target = folder / f"{source.stem}.{strength}{source.suffix}"
        fa.denoise_file(source, target, strength=strength, threads=THREADS)
        results.append(reopen(target))
    (new, new_metadata, _), (same, _, _) = results
    return (
        not all(map(np.array_equal, old, new)),
        [(a.shape, a.dtype) for a in old] == [(a.shape, a.dtype) for a in new],
        metadata is None or metadata == new_metadata,
        not lossless or all(map(np.array_equal, old, same)),
    )


def samples(data):
    """With no options and at strength 0, where JPEG need not be exact. Palettes are compared as
    colours, and RAW files as rawpy develops them."""
    yield (
        "folder",
        "files",
        "changed",
        "same shape and dtype",
        "same metadata",
        "exact at strength 0",
        "failed",
    )
    for name in FOLDERS.split():
        sources = sorted((data / "files" / name).iterdir())
        with tempfile.TemporaryDirectory() as folder:
            checks = {source.name: check(source, Path(folder)) for source in sources}
        failed = [name for name, passed in checks.items() if not all(passed[1:])]
        yield (
            name,
            len(sources),
            *map(sum, zip(*checks.values(), strict=True)),
            ", ".join(failed) or "none",
        )


def speed_formats(data):
    """A denoised 12 MP photo, read and written, beside a plain Pillow open and save."""
    with Image.open(data / "files/phone/Nexus 4.jpg") as photo:
        noisy = np.pad(np.asarray(photo), [(0, 736), (0, 552), (0, 0)], mode="reflect")
    start = time.perf_counter()
    clean = fa.denoise(noisy, threads=THREADS)
    denoising = time.perf_counter() - start
    yield "12 MP", "read s", "write s", "of the denoising", "MB", "Pillow read s", "write s", "MB"
    kinds = {
        "JPEG": (".jpg", {"quality": 95}),
        "PNG": (".png", {}),
        "TIFF": (".tif", {}),
        "TIFF, LZW": (".tif", {"compression": "tiff_lzw"}),
        "TIFF, deflate": (".tif", {"compression": "tiff_adobe_deflate"}),
    }
    for kind, (suffix, options) in kinds.items():
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "a" + suffix), Path(folder, "b" + suffix)
            Image.fromarray(noisy).save(source, **options)
            ours, peers = _ours(source, target, clean), _pillow(source, target, clean, options)
        share = f"{sum(ours[:2]) / denoising:.0%}"
        yield kind, *(f"{v:.2f}" for v in ours[:2]), share, *(f"{v:.2f}" for v in (ours[2], *peers))


def _ours(source, target, pixels):
    def read():
        with open_document([source]) as document:
            return read_all(document.images[0].pixels)

    with open_document([source]) as document:
        writing = timed(lambda: write_document(document, [target], [pixels]), 2)[0]
    return timed(read, 2)[0], writing, target.stat().st_size / 1e6


def _pillow(source, target, pixels, options):
    reading = timed(lambda: np.asarray(Image.open(source)), 2)[0]
    writing = timed(lambda: Image.fromarray(pixels).save(target, **options), 1)[0]
    return reading, writing, target.stat().st_size / 1e6


TABLES = [samples, speed_formats]
