"""Inputs of any size, kind of noise and format, made from the training photos."""

from functools import partial

import imagecodecs
import nibabel
import numpy as np
import pillow_heif
import pydicom
import rasterio
import tifffile
import zarr
from PIL import Image

from benchmarks.common import add_noise, as_bytes
from fewatoms.noise import NoiseModel, simulation


def photo(data, height, width, channels=1):
    """Four photos side by side, cut or mirrored to this size."""
    paths = sorted((data / "train/cid22").glob("*.jpg"))[10:14]
    mode = "L" if channels == 1 else "RGB"
    four = [np.asarray(Image.open(p).convert(mode).resize((512, 512)), np.float32) for p in paths]
    cut = np.vstack([np.hstack(four[:2]), np.hstack(four[2:])])[:height, :width]
    margins = [(0, height - len(cut)), (0, width - cut.shape[1]), (0, 0)]
    return np.pad(cut, margins[: cut.ndim], "reflect")


def pieces(plane, side):
    """A stack of the squares that make up a plane."""
    return plane.reshape(len(plane) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side, side)


def noisy_arrays(data):
    """A name, an array, and the options that it needs."""
    grey, colour = photo(data, 512, 512), photo(data, 512, 512, 3)
    rng = np.random.default_rng(1)
    chance, noisy = rng.random(grey.shape), add_noise(grey, 20)

    def under(noise):
        return simulation.add_noise(grey + 5, noise).astype(np.float32)

    yield "white, told sigma", noisy, {"noise": 20.0}
    yield "white, 8 bits", as_bytes(noisy), {}
    yield "white, colour", as_bytes(add_noise(colour, 20)), {}
    yield "sigma 2", add_noise(grey, 2), {"noise": 2.0}
    yield "sigma 2, colour", add_noise(colour, 2), {"noise": 2.0}
    yield "correlated", under(NoiseModel.filtered(15, simulation.blur_kernel(1.2))), {}
    yield "Poisson", rng.poisson(grey / 4).astype(np.uint16), {"noise": "poisson"}
    yield "Rician", under(NoiseModel.rician(15)), {"noise": "rician"}
    yield "speckle", under(NoiseModel.speckle(4)), {"noise": "speckle"}
    salted = np.where(chance < 0.1, 255 * (chance < 0.05), add_noise(grey, 5))
    yield "10% salt and pepper", as_bytes(salted), {}
    spoilt = np.where(chance < 0.1, 2550 * chance, grey)
    yield "10% random impulses", as_bytes(spoilt), {"impulses": "random"}
    yield "keep_faint", noisy, {"keep_faint": True}
    yield "nodata", np.where(np.add(*np.indices(grey.shape)) < 300, np.nan, noisy), {}
    yield "4 bands", add_noise(np.dstack([colour, grey.T]), 20), {"axes": "YXB"}
    cube = colour[:256, :256] @ rng.random((3, 100), np.float32)
    yield "256 x 256, 100 bands", add_noise(cube, 20), {"axes": "YXB"}
    volume = np.stack([grey[z : z + 96, z : z + 96] for z in range(48)])
    yield "volume of 48 x 96 x 96", add_noise(volume, 20), {}
    yield "256 frames of 32 x 32", pieces(noisy, 32), {"axes": "TYX", "frames": "separate"}


def _counts(colour):
    """One plane of 12 bits."""
    return colour.sum(-1, dtype=np.uint16) * 5


def _through(read, write):
    return write, lambda source, target: write(target, read(source))


def _codec(**options):
    return _through(imagecodecs.imread, partial(imagecodecs.imwrite, **options))


def _tiff(**options):
    return _through(tifffile.imread, partial(tifffile.imwrite, **options))


def _read_picture(path):
    return np.asarray(Image.open(path))


def _write_picture(path, colour):
    Image.fromarray(colour).save(path)


def _write_heic(path, colour):
    pillow_heif.from_pillow(Image.fromarray(colour)).save(path, quality=90)


def _write_zarr(path, colour):
    zarr.create_array(path, data=colour, chunks=(512, 512, 3), overwrite=True)


def _write_dicom(path, colour):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.DigitalXRayImageStorageForPresentation, "DX"
    for name in "StudyInstanceUID", "SeriesInstanceUID":
        setattr(dataset, name, pydicom.uid.generate_uid())
    dataset.set_pixel_data(_counts(colour), "MONOCHROME2", 12)
    dataset.save_as(path, enforce_file_format=True)


def _copy_dicom(source, target):
    dataset = pydicom.dcmread(source)
    dataset.set_pixel_data(dataset.pixel_array, "MONOCHROME2", 12)
    dataset.save_as(target)


def _write_nifti(path, pixels):
    volume = _counts(pixels).reshape(100, 150, -1) if pixels.dtype == np.uint8 else pixels
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), path)


def _write_geotiff(path, colour):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
    layout = {"dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", *colour.shape[1::-1], 3, **place, **layout) as dataset:
        dataset.write(np.moveaxis(colour, -1, 0))


def _read_geotiff(path):
    with rasterio.open(path) as dataset:
        return np.moveaxis(dataset.read(), 0, -1)


FORMATS = {
    "PNG": (".png", *_codec()),
    "JPEG": (".jpg", *_codec(level=95)),
    "WebP": (".webp", *_codec(level=90, lossless=False)),
    "WebP, lossless": (".webp", *_codec(lossless=True)),
    "HEIC": (".heic", *_through(lambda p: np.asarray(pillow_heif.open_heif(p)), _write_heic)),
    "BMP": (".bmp", *_codec()),
    "PPM": (".ppm", *_through(_read_picture, _write_picture)),
    "TIFF": (".tif", *_tiff()),
    "TIFF, LZW": (".tif", *_tiff(compression="lzw")),
    "OME-TIFF, deflate tiles": (".ome.tif", *_tiff(compression="zlib", tile=(256, 256))),
    "NumPy": (".npy", *_through(np.load, np.save)),
    "Zarr": (".zarr", *_through(lambda path: zarr.open_array(path)[...], _write_zarr)),
    "DICOM": (".dcm", _write_dicom, _copy_dicom),
    "NIfTI": (".nii.gz", *_through(lambda p: np.asarray(nibabel.load(p).dataobj), _write_nifti)),
    "GeoTIFF": (".tif", *_through(_read_geotiff, _write_geotiff)),
}
"""The suffix, how to write a colour photo in the format, and how its library copies a file."""
