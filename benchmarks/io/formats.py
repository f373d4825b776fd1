"""Reading and writing each format, beside its own library."""

import tempfile
import time
from functools import partial
from pathlib import Path

import liffile
import mrcfile
import nd2
import numpy as np
import OpenEXR
import tifffile
from astropy.io import fits
from pylibCZIrw import czi

from benchmarks.common import add_noise, as_bytes
from benchmarks.inputs.samples import FORMATS, photo
from fewatoms.io import open_document, write_document
from fewatoms.io.lazy import mapped
from tests.io.vendor_files import write_czi, write_lif, write_nd2

SIZES = {
    "128 x 128": (1, 128, 128),
    "3,000 x 4,000": (1, 3000, 4000),
    "2,000 x 64 x 64": (2000, 64, 64),
}


def _write_fits(path, stack, dtype="f4", kind=fits.PrimaryHDU):
    kind(stack.squeeze().astype(dtype)).writeto(path, checksum=True)


def _copy_fits(source, target):
    with fits.open(source, checksum=True) as units:
        units[-1].data = units[-1].data.copy()  # or compressed tiles would only be copied
        units.writeto(target, overwrite=True, checksum=True)


def _copy_mrc(source, target):
    mrcfile.write(target, mrcfile.read(source), overwrite=True)


def _write_exr(path, stack):
    colour = np.dstack([stack[0], stack[0, ::-1], stack[0, :, ::-1]]).astype("f2")
    OpenEXR.File({"compression": OpenEXR.PIZ_COMPRESSION}, {"RGB": colour}).write(str(path))


def _copy_exr(source, target):
    OpenEXR.File(str(source)).write(str(target))


def _write_czi(path, stack):
    write_czi(path, {(("T", number),): plane for number, plane in enumerate(stack)})


def _read_czi(path):
    with czi.open_czi(str(path)) as file:
        times = range(*file.total_bounding_box["T"])
        return np.stack([file.read(plane={"T": number})[..., 0] for number in times])


def _as_ome(read):
    return lambda source, target: tifffile.imwrite(target, read(source), ome=True)


INSTRUMENTS = {
    "FITS": (".fits", _write_fits, _copy_fits),
    "FITS, Rice": (".fz", partial(_write_fits, dtype="u2", kind=fits.CompImageHDU), _copy_fits),
    "MRC": (".mrc", lambda path, stack: mrcfile.write(path, stack.astype("f4")), _copy_mrc),
    "OpenEXR, PIZ": (".exr", _write_exr, _copy_exr),
    "ND2": (".nd2", lambda path, stack: write_nd2(path, stack[None, :, None]), _as_ome(nd2.imread)),
    "CZI": (".czi", _write_czi, _as_ome(_read_czi)),
    "LIF": (".lif", lambda path, stack: write_lif(path, {"TYX": stack}), _as_ome(liffile.imread)),
}
"""The suffix, how to write a stack of counts in the format, and how its library copies a file."""


def _rewrite(source, target):
    """With the last bit of each value flipped, in place of denoising."""

    def flipped(values):
        return (values.view(f"u{values.itemsize}") ^ 1).view(values.dtype)

    with open_document([source]) as document:
        write_document(document, [target], [mapped(i.pixels, flipped) for i in document.images])


def _milliseconds(copy, source, name):
    """The least CPU time of five runs, or of as many as start within a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            copy(source, Path(folder, name))
            times.append(time.process_time() - start)
    return 1000 * min(times)


def _compared(pixels, suffix, write, copy):
    name = "b.ome.tif" if suffix in (".nd2", ".czi", ".lif") else "b" + suffix
    with tempfile.TemporaryDirectory() as folder:
        write(source := Path(folder, "a" + suffix), pixels)
        ours, theirs = (_milliseconds(each, source, name) for each in (_rewrite, copy))
    return f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}"


def speed_pictures(data):
    """With no denoising, and each library at its default effort. A JPEG is decoded twice, the
    second time by a decoder that reports damage."""
    yield "1.5 MP", "ms", "library ms", "ratio"
    colour = as_bytes(add_noise(photo(data, 1000, 1500, 3), 3))
    for name, format in FORMATS.items():
        yield name, *_compared(colour, *format)


def speed_instruments(data):
    """Both write ND2, CZI and LIF as OME-TIFF, and both check and renew FITS checksums."""
    yield "format", "size", "ms", "library ms", "ratio"
    for size, (frames, *plane) in SIZES.items():
        stack = add_noise(10 * photo(data, *plane) + np.full((frames, 1, 1), 200, "f4"), 20)
        for name, format in INSTRUMENTS.items():
            if frames == 1 or "EXR" not in name:
                yield name, size, *_compared(stack.astype("u2"), *format)


TABLES = [speed_pictures, speed_instruments]
