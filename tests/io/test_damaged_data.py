"""What a checksum or a decoder can detect is refused, and never written again as if whole."""

import io

import imagecodecs
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from pydicom import uid

from fewatoms.errors import FileError
from fewatoms.image import read_all
from fewatoms.io import open_document
from tests.io.dicom_files import write_dicom
from tests.io.pictures import noise

PIXELS = np.random.default_rng(0).normal(1000, 30, (200, 300)).astype(np.uint16)


def read(path):
    with open_document([path]) as document:
        return [np.array(read_all(image.pixels)) for image in document.images]


def geotiff(**options):
    def write(path):
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10), "dtype": "uint16"}
        with rasterio.open(path, "w", "GTiff", 300, 200, 2, **place, **options) as file:
            file.write(np.stack([PIXELS, PIXELS[::-1]]))

    return write


CHECKSUMMED = {
    "a.nii.gz": lambda path: nibabel.Nifti1Image(PIXELS, np.eye(4)).to_filename(path),
    "plain.tif": lambda path: tifffile.imwrite(path, PIXELS, compression="zlib"),
    "tiles.tif": geotiff(compress="deflate", tiled=True),
    "strips.tif": geotiff(compress="deflate", interleave="band", blockysize=64, predictor=2),
    "packed.tif": geotiff(compress="deflate", nbits=11),
    "runs.tif": geotiff(compress="packbits", tiled=True),
    "runs.dcm": lambda path: write_dicom(path, PIXELS, uid.RLELossless),
}


@pytest.mark.parametrize("name", CHECKSUMMED)
def test_a_zeroed_sector_is_refused(tmp_path, name):
    CHECKSUMMED[name](path := tmp_path / name)
    assert read(path)[0].sum() % PIXELS.sum() == 0
    whole = path.read_bytes()
    for start in np.random.default_rng(0).integers(2048, len(whole) - 2048, 10):
        path.write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
        with pytest.raises(FileError):
            read(path)


@pytest.mark.parametrize("tiled", [False, True])
def test_a_geotiff_that_overstates_its_size_is_refused(tmp_path, tiled):
    geotiff(compress="deflate", tiled=tiled)(path := tmp_path / "a.tif")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["ImageLength"].overwrite(1000)
    with pytest.raises(FileError, match="too few"):
        read(path)


def stopping_half_way(stream):
    return stream[: len(stream) // 2] + b"\xff\xd9"


@pytest.mark.parametrize("container", ["jpg", "tif", "gtiff", "dcm"])
def test_jpeg_data_that_stops_early_is_refused_in_any_container(tmp_path, container):
    pixels, path = noise((64, 64)), tmp_path / f"a.{container}"

    def save(stream):
        if container == "jpg":
            path.write_bytes(stream)
        elif "tif" in container:
            scale = [(33550, "d", 3, (10, 10, 0))] * (container == "gtiff")
            options = {"shape": (64, 64), "dtype": "u1", "compression": "jpeg", "extratags": scale}
            tifffile.imwrite(path, iter([stream]), **options)
        else:
            write_dicom(path, pixels, uid.JPEGBaseline8Bit, [stream])
        return path

    stream = bytes(imagecodecs.jpeg8_encode(pixels))
    assert np.array_equal(read(save(stream))[0].squeeze(), imagecodecs.jpeg8_decode(stream))
    with pytest.raises(FileError, match="damaged"):
        read(save(stopping_half_way(stream)))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_may_be_padded_but_not_have_data_left_over(tmp_path, mode):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise((64, 64, 3))).convert(mode).save(path)
    whole, (pixels,) = path.read_bytes(), read(path)
    for padded in (
        whole[:-2] + bytes(40) + whole[-2:],
        whole[:-2] + b"\x7f" * 8 + whole[-2:],
        whole.replace(b"\xff\xdb", b"junk\xff\xdb", 1),
    ):
        path.write_bytes(padded)
        assert np.array_equal(read(path)[0], pixels)
    path.write_bytes(whole[:-2] + whole[-200:])
    with pytest.raises(FileError, match="extraneous"):
        read(path)


def test_a_webp_whose_canvas_is_not_its_pictures_size_is_refused(tmp_path):
    Image.fromarray(noise((40, 56, 4))).save(file := io.BytesIO(), "WEBP")
    data = bytearray(file.getvalue())
    data[data.index(b"VP8X") + 12] += 1
    (tmp_path / "a.webp").write_bytes(data)
    with pytest.raises(FileError, match="damaged"):
        read(tmp_path / "a.webp")


@pytest.mark.parametrize(
    ("bits", "syntax"),
    [(8, uid.JPEGLosslessSV1), (16, uid.JPEGLosslessSV1), (12, uid.JPEGExtended12Bit)],
)
def test_lossless_and_deep_jpeg_is_checked_too(tmp_path, bits, syntax):
    pixels = noise((400, 500), "u1" if bits == 8 else "u2", top=min(2**bits, 60_000))
    options = {"bitspersample": bits, "lossless": syntax == uid.JPEGLosslessSV1}
    stream = bytes(imagecodecs.jpeg8_encode(pixels, **options))
    path = write_dicom(tmp_path / "a.dcm", pixels, syntax, [stream], BitsStored=bits)
    assert np.array_equal(read(path)[0].squeeze(), imagecodecs.jpeg8_decode(stream))
    write_dicom(path, pixels, syntax, [stopping_half_way(stream)], BitsStored=bits)
    with pytest.raises(FileError, match="damaged"):
        read(path)


def test_a_harmless_quirk_in_a_jpeg_does_not_hide_damage(tmp_path):
    stream = bytes(imagecodecs.jpeg8_encode(noise((64, 64))))
    quirky = stream.replace(b"JFIF\0\1", b"JFIF\0\2").replace(b"\xff\xdb", b"junk\xff\xdb", 1)
    (path := tmp_path / "a.jpg").write_bytes(quirky)
    assert np.array_equal(read(path)[0], imagecodecs.jpeg8_decode(stream))
    path.write_bytes(stopping_half_way(quirky))
    with pytest.raises(FileError, match="damaged"):
        read(path)
