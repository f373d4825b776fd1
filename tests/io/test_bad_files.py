"""Truncated, damaged, mislabelled and oversized files."""

import re
import struct
import tracemalloc
import zlib

import mrcfile
import numpy as np
import OpenEXR
import pytest
import tifffile
import zarr
from astropy.io import fits
from PIL import Image as Pillow

from fewatoms.errors import FileError, NotAnImageError
from fewatoms.image import read_all
from fewatoms.io import open_document, write_document
from fewatoms.io.lazy import Derived
from fewatoms.io.limits import check_size
from tests.io.pictures import noise, rewrite
from tests.io.vendor_files import write_czi, write_lif, write_nd2

STACK = noise((6, 40, 40))
WRITERS = {
    **{
        f"a.{suffix}": lambda path: Pillow.fromarray(noise((40, 40, 3))).save(path)
        for suffix in ("png", "jpg", "webp", "bmp", "ppm", "tif")
    },
    "a.heic": lambda path: (
        pytest.importorskip("pillow_heif").from_bytes("L", (80, 120), STACK.tobytes()).save(path)
    ),
    "a.npy": lambda path: np.save(path, STACK),
    "stack.tif": lambda path: tifffile.imwrite(path, STACK),
    "pages.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib", metadata=None),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
    "ome.tif": lambda path: tifffile.imwrite(path, STACK, ome=True),
    "a.fits": lambda path: fits.writeto(path, noise((6, 48, 60))),
    "a.fits.gz": lambda path: fits.writeto(path, noise((6, 48, 60))),
    "a.fits.fz": lambda path: fits.CompImageHDU(noise((60, 48, 60))).writeto(path),
    "a.mrc": lambda path: mrcfile.write(path, STACK),
    "a.exr": lambda path: OpenEXR.File({}, {"Y": noise((40, 40), "f4")}).write(str(path)),
    "a.nd2": lambda path: write_nd2(path, STACK.reshape(1, 3, 2, 40, 40)),
    "a.czi": lambda path: write_czi(path, {(("Z", z),): STACK[z] for z in range(6)}),
    "a.lif": lambda path: write_lif(path, {"ZYX": STACK}),
}


def read(path):
    with open_document([path]) as document:
        return [read_all(image.pixels) for image in document.images]


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_gets_one_line(tmp_path, capfd, name):
    path = tmp_path / name
    WRITERS[name](path)
    data = path.read_bytes()
    for length in (20, 140, len(data) // 3, len(data) // 2, len(data) * 9 // 10):
        path.write_bytes(data[:length])
        with pytest.raises(FileError, match="truncated" if length > 140 else None) as failure:
            read(path)
        assert not re.search(r"\n|\\x\w\w|<python", str(failure.value))
        assert not isinstance(failure.value, NotAnImageError)
    assert capfd.readouterr() == ("", "")


def test_damage_found_only_while_reading_is_a_file_error_too(tmp_path):
    WRITERS["pages.tif"](tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        offset = file.pages[0].dataoffsets[0]
    with (tmp_path / "a.tif").open("r+b") as file:
        file.seek(offset)
        file.write(bytes(64))
    with open_document([tmp_path / "a.tif"]) as document:
        pixels = document.images[0].pixels
        with pytest.raises(FileError, match="cannot be read as TIFF"):
            write_document(document, [tmp_path / "b.tif"], [pixels])


def test_a_writer_is_blamed_for_its_own_failures_only(tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    with open_document([tmp_path / "a.npy"]) as document:
        with pytest.raises(FileError, match="cannot be written: no such file"):
            write_document(document, [tmp_path / "missing" / "b.npy"], [STACK])
        with pytest.raises(ZeroDivisionError):
            broken = Derived(STACK.shape, STACK.dtype, lambda _: 1 / 0)
            write_document(document, [tmp_path / "b.npy"], [broken])


def test_a_picture_under_another_formats_name_is_read_by_content(tmp_path):
    Pillow.fromarray(STACK[0]).save(tmp_path / "a.jpg", "PNG")
    target, document = rewrite(tmp_path / "a.jpg")
    assert document.notes == ["it is named like JPEG but holds PNG"]
    assert np.array_equal(Pillow.open(target), ~STACK[0])


@pytest.mark.parametrize(
    ("name", "content", "kind", "cause"),
    [
        ("a.png", b"<html>404</html>", FileError, "named like PNG but holds something else"),
        ("a.nii.gz", b"", FileError, "named like NIfTI but is empty"),
        ("notes.txt", b"BMI 21", NotAnImageError, "none of the formats"),
    ],
)
def test_other_content_is_refused(tmp_path, name, content, kind, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FileError, match=cause) as failure:
        read(tmp_path / name)
    assert failure.type is kind


def claim(path, side):
    """A small file whose header claims a square of this side."""
    if path.suffix == ".zarr":
        return zarr.create_array(path, shape=(side, side), chunks=(64, 64), dtype="u1")
    WRITERS[path.name](path)
    data = bytearray(path.read_bytes())
    if path.suffix == ".tif":
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages[0].tags[tag].overwrite(side, dtype="I")
        return None
    if path.suffix == ".png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif path.suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    elif path.suffix == ".bmp":
        struct.pack_into("<II", data, 18, side, side)
    elif path.suffix == ".ppm":
        data = data.replace(b"40 40", b"%d %d" % (side, side), 1)
    else:
        data = data.replace(b"(6, 40, 40), }".ljust(30), (b"(%d, %d)}" % (side, side)).ljust(30))
    return path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "side", "cause"),
    [
        *((name, 60_000, "limit") for name in ("a.png", "a.jpg", "a.bmp", "a.ppm")),
        *((name, 2_000_000, "limit") for name in ("a.tif", "a.npy", "a.zarr")),
        *((name, 20_000, "truncated") for name in ("a.png", "a.jpg", "a.bmp", "a.ppm", "a.npy")),
        ("a.tif", 20_000, "truncated|too few strips"),
    ],
)
def test_a_false_claim_is_refused_before_allocating(tmp_path, name, side, cause):
    claim(tmp_path / name, side)
    tracemalloc.start()
    try:
        with pytest.raises(FileError, match=cause):
            open_document([tmp_path / name])
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_the_limit_is_above_a_200_megapixel_photo():
    assert check_size((12_240, 16_320, 4), np.uint16) is None
    with pytest.raises(FileError, match="500 megapixels"):
        check_size((25_000, 25_000), np.uint8)
