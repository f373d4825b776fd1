"""DICOM, NIfTI and GeoTIFF samples, reopened by their own libraries, and one large scene."""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import rasterio
from rasterio.windows import Window

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import images
from fewatoms.io.dicom.decoding import decode

MARKS_OF_DERIVATION = {
    *("SOPInstanceUID", "SeriesInstanceUID", "SeriesDescription", "ImageType"),
    *("DerivationDescription", "DerivationCodeSequence", "SourceImageSequence"),
    *("InstanceCreationDate", "InstanceCreationTime", "InstanceCreatorUID"),
    *("PixelData", "SmallestImagePixelValue", "LargestImagePixelValue"),
}
RASTER_PROPERTIES = "scales offsets units descriptions colorinterp gcps rpcs mask_flag_enums"
REGION = 32
SCENE_SIDE = 10_980


def read_dicom(path):
    dataset = pydicom.dcmread(path)
    try:
        pixels = dataset.pixel_array
    except RuntimeError:  # pydicom alone cannot decode this source; it can decode every result
        pixels = decode(dataset).squeeze()
    tags = {
        element.keyword or element.tag: element.value
        for element in dataset
        if element.keyword not in MARKS_OF_DERIVATION and element.tag.element
    }
    if tags["PhotometricInterpretation"] in ("YBR_RCT", "YBR_ICT"):  # only JPEG 2000 has these
        tags["PhotometricInterpretation"] = "RGB"
    return pixels, tags, pixels == dataset.get("PixelPaddingValue", np.nan)


def read_nifti(path):
    image = nibabel.load(path)
    pixels = np.asarray(image.dataobj.get_unscaled())
    tags = {
        "header": image.header.binaryblock,
        "extensions": image.header.extensions,
        "scaling": (image.dataobj.slope, image.dataobj.inter),
    }
    return pixels, tags, np.isnan(pixels)


def read_geotiff(path):
    with rasterio.open(path) as dataset:
        spaces = set(dataset.tag_namespaces()) - {"DERIVED_SUBDATASETS", "IMAGE_STRUCTURE"}
        tags = {
            **dataset.profile,
            **{name: getattr(dataset, name) for name in RASTER_PROPERTIES.split()},
            **{space: dataset.tags(ns=space) for space in (None, *spaces)},
            "band tags": [
                {key: text for key, text in dataset.tags(band).items() if "STATISTICS" not in key}
                for band in dataset.indexes
            ],
            "overviews": dataset.overviews(1),
            "masks": dataset.read_masks().tobytes(),
        }
        return dataset.read(), tags, dataset.read() == dataset.nodata


def dicom_errors(path):
    """An invalid UID is the same error where a result refers to it."""
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    lines = [line for line in report.stderr.splitlines() if line.startswith("Error")]
    return {line.partition(" in (0x")[0] if "root for UID" in line else line for line in lines}


def pairs(source, folder, **options):
    """Each file of a source with its result, and what the denoiser said."""
    target = Path(folder) / f"{len(options)}{source.name}"
    (outcome,) = fa.denoise_file(source, target, threads=THREADS, **options)
    return list(zip(outcome.sources, outcome.targets, strict=True)), "; ".join(
        [outcome.message, *outcome.notes]
    )


def check(source, read):
    """One row: whether all that must stay has stayed, and how much the pixels changed."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        untouched, _ = pairs(source, folder, strength=0)
        exact = all(np.array_equal(read(a)[0], read(b)[0], equal_nan=True) for a, b in untouched)
        denoised, message = pairs(source, folder)
        lost, changes, errors = set(), [], set()
        for old, new in denoised:
            (before, tags, padding), (after, new_tags, new_padding) = read(old), read(new)
            lost |= {str(key) for key in tags if new_tags.get(key) != tags[key]}
            if (before.shape, before.dtype.name) != (after.shape, after.dtype.name):
                lost.add("shape or dtype")
            if not np.array_equal(padding, new_padding):
                lost.add("padding")
            changes.append(np.mean((after.astype(float) - before) ** 2))
            if read is read_dicom and shutil.which("dciodvfy"):
                errors |= dicom_errors(new) - dicom_errors(old)
    row = [source.name, "yes" if exact else "NO", ", ".join(sorted(lost)) or "nothing"]
    if read is read_dicom:
        row.append("; ".join(errors) or (0 if shutil.which("dciodvfy") else "not installed"))
    return [*row, f"{np.sqrt(np.mean(changes)):.3g}", message]


def samples(read, *folders):
    validated = ["new dciodvfy errors"] if read is read_dicom else []
    yield ["file", "exact at strength 0", "lost", *validated, "rms change", "found"]
    for folder in folders:
        for source in sorted(folder.iterdir()):
            yield check(source, read)


def dicom(data):
    """Errors are those of dciodvfy. Where a source's own UID is illegal, the same complaint about
    the result's reference to it is not counted."""
    return samples(read_dicom, data / "files/dicom", data / "files/dicom_series")


def nifti(data):
    return samples(read_nifti, data / "files/nifti")


def geotiff(data):
    return samples(read_geotiff, data / "files/geotiff")


def region_means(data):
    """Every CT sample, in squares that hold no padding, whatever edges cross them."""
    yield "CT", f"{REGION} x {REGION} regions", "median shift, HU", "largest"
    files = sorted((data / "files/dicom").iterdir())
    scans = [path for path in files if pydicom.dcmread(path).get("Modality") == "CT"]
    for source in [*scans, *sorted((data / "files/dicom_series").iterdir())]:
        shifts = []
        with tempfile.TemporaryDirectory() as folder:
            for old, new in pairs(source, folder)[0]:
                (before, tags, padding), after = read_dicom(old), read_dicom(new)[0]
                change = np.where(padding, np.nan, after - before.astype(float))
                squares = change.reshape(len(change) // REGION, REGION, -1, REGION)
                shifts += [*abs(squares.mean((1, 3)) * float(tags["RescaleSlope"])).flat]
        count = np.isfinite(shifts).sum()
        yield source.name, count, f"{np.nanmedian(shifts):.2f}", f"{np.nanmax(shifts):.2f}"


def write_scene(path, data, height, width):
    """Four bands of tiled photographs with noise, and a corner of nodata that takes an eighth."""
    photos = np.stack([image for image in images(data, "set12") if image.shape == (512, 512)])
    mixing = np.array([[8, 2, 0, 0], [6, 5, 1, 0], [5, 3, 4, 0], [9, 0, 3, 6]], np.float32)
    clean = np.tile(np.tensordot(mixing, photos[:4], 1), -(-width // 512))[..., :width] + 500
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
    rng = np.random.default_rng(0)
    with rasterio.open(
        path, "w", "GTiff", width, height, 4, dtype="uint16", nodata=0, zlevel=1, **place, **layout
    ) as dataset:
        for top in range(0, height, 512):
            strip = clean[:, : height - top]
            strip = strip + 60 * rng.standard_normal(strip.shape, np.float32)
            rows = top + np.arange(strip.shape[1])[:, None]
            strip[:, rows / height + np.arange(width) / width < 0.5] = 0
            dataset.write(strip.astype(np.uint16), window=Window(0, top, width, len(rows)))


# The peak is read from a small parent, since a child starts with its parent's.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def stream(source, *options):
    """The command's wall time and peak memory in bytes."""
    command = [sys.executable, "-m", "fewatoms", "denoise", source, "--threads", str(THREADS)]
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", MEASURED, *command, *options])
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, int(output.split()[-1]) * unit


def study_large_geotiff(data, height=SCENE_SIDE):
    """The command on the whole scene, against `fa.denoise` on a like one of 2,048 rows."""
    yield "run", "pixels", "seconds", "us a pixel", "ratio", "peak MB"
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder) / "small.tif", Path(folder) / "large.tif"
        write_scene(small, data, 2048, SCENE_SIDE)
        with rasterio.open(small) as dataset:
            pixels = dataset.read()
        options = {"axes": "BYX", "keep_faint": True, "nodata": 0, "threads": THREADS}
        fa.denoise(pixels[:, -256:, -256:], **options)
        start = time.perf_counter()
        fa.denoise(pixels, **options)
        seconds = time.perf_counter() - start
        floor = seconds / pixels[0].size
        yield "in memory", f"{pixels[0].size:,}", f"{seconds:.0f}", f"{1e6 * floor:.2f}", "", ""

        write_scene(large, data, height, SCENE_SIDE)
        seconds, peak = stream(large)
        count = height * SCENE_SIDE
        cost = seconds / count
        figures = f"{seconds:.0f}", f"{1e6 * cost:.2f}", f"{cost / floor:.2f}", f"{peak / 1e6:.0f}"
        yield "file to file", f"{count:,}", *figures


TABLES = [dicom, region_means, nifti, geotiff, study_large_geotiff]
