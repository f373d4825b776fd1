import json
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from fewatoms.base.atomic import staged
from fewatoms.errors import FileError
from fewatoms.image import read_all
from fewatoms.io import strips
from fewatoms.io.geotiff import GeoTiff

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
TILES = {"tiled": True, "blockxsize": 64, "blockysize": 64}


def noisy(shape=(4, 70, 90), dtype="u2"):
    return np.random.default_rng(0).normal(100, 10, shape).astype(dtype)


def saved(path, pixels, prepare=None, **options):
    count, height, width = pixels.shape
    size = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    with rasterio.open(path, "w", driver="GTiff", **size, **PLACE | options) as dataset:
        if prepare:
            prepare(dataset)
        dataset.write(pixels)
    return path


def rewritten(source, change=lambda pixels: pixels + 1):
    target = source.parent / "out" / "result.tif"
    with GeoTiff([source]) as document, staged([target]) as temporaries:
        document.write(temporaries, [change(read_all(document.images[0].pixels))])
    return target, document.notes


def image_of(path):
    (image,) = GeoTiff([path]).images
    return image


def description(path):
    with rasterio.open(path) as dataset:
        points, points_crs = dataset.gcps
        spaces = set(dataset.tag_namespaces()) - {"DERIVED_SUBDATASETS"}
        return {
            "profile": json.dumps(dict(dataset.profile), default=str, sort_keys=True),
            "points": ([(p.row, p.col, p.x, p.y) for p in points], points_crs),
            "tags": {space: dataset.tags(ns=space) for space in (None, *spaces)},
            "band tags": [(dataset.tags(n), dataset.tags(n, "IMAGERY")) for n in dataset.indexes],
            "bits": dataset.tags(1, "IMAGE_STRUCTURE"),
            "overviews": dataset.overviews(1),
            "masks": dataset.read_masks().tobytes(),
        } | {
            name: getattr(dataset, name)
            for name in ("scales", "offsets", "units", "descriptions", "colorinterp", "rpcs")
        }


def annotate(dataset):
    dataset.scales, dataset.offsets = [1e-4] * 4, [-0.1, 0, 0.1, 0.2]
    dataset.units, dataset.descriptions = ["reflectance"] * 4, ["blue", "green", "red", "nir"]
    dataset.update_tags(SENSOR="<MSI & co>", AREA_OR_POINT="Point", TIFFTAG_ARTIST="ESA")
    dataset.update_tags(ns="processing", LEVEL="2A")
    dataset.update_tags(2, WAVELENGTH="560")
    dataset.update_tags(2, ns="IMAGERY", FWHM_UM="0.035")


def mask(dataset):
    dataset.write_mask(np.tri(70, 90, dtype=bool))


POLYNOMIALS = {
    f"{axis}_{part}_coeff": [1.0] * 20 for axis in ("line", "samp") for part in ("num", "den")
} | {f"{n}_{p}": 2.0 for n in ("height", "lat", "long", "line", "samp") for p in ("off", "scale")}
POINTS = [GroundControlPoint(y, x, 5e5 + x, 4e6 - y) for y in (0, 70) for x in (0, 90)]
KINDS = {
    "annotated": ("u2", annotate, {"compress": "deflate", "predictor": 2, "nodata": 0, **TILES}),
    "four bytes, none alpha": ("u1", None, {"photometric": "minisblack"}),
    "colour and infrared": ("u1", None, {"photometric": "rgb", "alpha": "unspecified"}),
    "float": ("f4", None, {"compress": "zstd", "predictor": 3, "nodata": np.nan}),
    "big": ("i2", None, {"bigtiff": "yes", "interleave": "band", "endianness": "big"}),
    "12 bits": ("u2", None, {"nbits": 12, "compress": "lzw"}),
    "lerc": ("f4", None, {"compress": "lerc_deflate"}),
    "control points": ("u2", None, {"gcps": POINTS, "transform": None}),
    "polynomials": ("u2", None, {"rpcs": RPC(**POLYNOMIALS), "transform": None, "crs": None}),
    "heights": ("f4", None, {"crs": "EPSG:32633+5773"}),
    "mask": ("u2", mask, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_pixels_change(tmp_path, kind):
    dtype, prepare, options = KINDS[kind]
    source = saved(tmp_path / "a #1?!é.tif", noisy(dtype=dtype), prepare, **options)
    target, notes = rewritten(source)
    assert description(target) == description(source) and not notes
    assert target.read_bytes()[:4] == source.read_bytes()[:4]
    assert list(target.parent.iterdir()) == [target]
    with rasterio.open(target) as dataset:
        np.testing.assert_array_equal(dataset.read(), noisy(dtype=dtype) + 1)


def test_what_the_denoiser_is_told(tmp_path):
    image = image_of(saved(tmp_path / "a.tif", noisy(), annotate, nodata=7, nbits=12))
    assert (image.axes, image.nodata, image.limits, image.kept) == ("BYX", (7, 7), (0, 4095), ())
    assert (image.scale, image.unit, image.scientific) == (1e-4, "reflectance", True)
    assert image.valid is None and not image.unsuitable
    window = np.s_[1:3, 5:60, 80:200]
    np.testing.assert_array_equal(image.pixels[window], noisy()[window])
    image = image_of(saved(tmp_path / "b.tif", noisy(dtype="f4"), nodata=-3.4e38))
    assert image.nodata[0] == float(np.float32(-3.4e38))


def test_alpha_and_masks_say_what_is_data(tmp_path):
    pixels = noisy(dtype="u1")
    pixels[3, :9] = 0
    image = image_of(saved(tmp_path / "a.tif", pixels, nodata=1))
    assert (image.axes, image.kept) == ("SYX", (3,))
    np.testing.assert_array_equal(read_all(image.valid), pixels[3:] != 0)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        source = saved(tmp_path / "b.tif", noisy(), mask)
    np.testing.assert_array_equal(read_all(image_of(source).valid)[0], np.tri(70, 90))
    assert description(rewritten(source)[0]) == description(source)


def test_quality_bands_are_kept_and_class_maps_copied(tmp_path):
    def name(dataset):
        dataset.descriptions = ["B02", "QA_PIXEL", "SCL", "Aqua"]

    assert image_of(saved(tmp_path / "a.tif", noisy(), name)).kept == (1, 2)

    def colour(dataset):
        dataset.write_colormap(1, {1: (255, 0, 0)})

    source = saved(tmp_path / "b.tif", noisy((1, 70, 90), "u1"), colour)
    assert "class map" in image_of(source).unsuitable
    assert rewritten(source, lambda pixels: pixels)[0].read_bytes() == source.read_bytes()
    assert image_of(saved(tmp_path / "LC08_QA_PIXEL.TIF", noisy((1, 70, 90)))).unsuitable
    assert "complex" in image_of(saved(tmp_path / "c.tif", noisy(dtype="c8"))).unsuitable


@pytest.mark.parametrize("external", [False, True])
def test_overviews_and_statistics_describe_the_new_pixels(tmp_path, external):
    source = saved(tmp_path / "a.tif", noisy(), **TILES)
    with rasterio.Env(TIFF_USE_OVR=external), rasterio.open(source, "r+") as dataset:
        dataset.build_overviews([2, 4])
        dataset.update_tags(1, STATISTICS_MEAN=100, STATISTICS_MINIMUM=0)
        dataset.update_tags(1, STATISTICS_MAXIMUM=200, STATISTICS_STDDEV=10)
    target, _ = rewritten(source, lambda pixels: pixels + 1000)
    with rasterio.open(target) as dataset, rasterio.open(target, overview_level=1) as overview:
        assert dataset.overviews(1) == [2, 4] and overview.read().min() > 1000
        assert float(dataset.tags(1)["STATISTICS_MEAN"]) == pytest.approx(dataset.read(1).mean())


@pytest.mark.parametrize("kind", ["COG", "band", "pixel"])
@pytest.mark.parametrize("size", [(133, 401), (403, 117)])
def test_deep_overviews_keep_their_sizes(tmp_path, kind, size):
    pixels, interleave = noisy((2, *size)), kind.replace("COG", "pixel")
    mask = np.tri(*size, 60, dtype=bool)
    source = saved(tmp_path / "a.tif", pixels, lambda d: d.write_mask(mask), interleave=interleave)
    if kind == "COG":
        rasterio.shutil.copy(source, source := tmp_path / "b.tif", "COG", overview_count=6)
    else:
        with rasterio.open(source, "r+") as dataset:
            dataset.build_overviews([2, 4, 8, 16, 32, 64])
    target, _ = rewritten(source, lambda pixels: pixels + 1000)
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(target) as after:
        assert sorted(p.shape for p in before.pages) == sorted(p.shape for p in after.pages)
    for level in range(6):
        with rasterio.open(target, overview_level=level) as overview:
            values = overview.read(masked=True)
        assert values[values > 0].min() > 1000 and (values.mask.any() or level > 3)


def test_each_band_has_its_scale_and_offset(tmp_path):
    def image(scales, offsets):
        def prepare(dataset):
            dataset.scales, dataset.offsets = scales, offsets

        with GeoTiff([saved(tmp_path / "a.tif", noisy((2, 8, 8)), prepare)]) as document:
            return document.images[0]

    shared, apart = image([0.5, 0.5], [-3, -3]), image([0.5, 2], [-3, 1])
    assert (shared.scale, shared.offset) == shared.calibration(1) == (0.5, -3)
    assert [apart.calibration(0), apart.calibration(1)] == [(0.5, -3), (2, 1)]


@pytest.mark.parametrize("levels", ["AUTO", "NONE"])
@pytest.mark.parametrize("codec", ["DEFLATE", "JPEG", "WEBP"])
def test_a_cloud_optimised_file_stays_one(tmp_path, codec, levels):
    pixels, source = noisy((1, 300, 280), "u1").repeat(3, axis=0), tmp_path / "cog.tif"
    plain = saved(tmp_path / "a.tif", pixels, lambda d: d.write_mask(np.tri(300, 280, dtype=bool)))
    rasterio.shutil.copy(plain, source, "COG", compress=codec, blocksize=128, overviews=levels)
    target, notes = rewritten(source, lambda _: pixels + 20)
    before, after = description(source), description(target)
    for each in before, after:
        each["tags"]["IMAGE_STRUCTURE"] = {
            key: each["tags"]["IMAGE_STRUCTURE"][key] for key in ("LAYOUT", "COMPRESSION")
        }
    assert before == after and not notes
    assert list(target.parent.iterdir()) == [target]
    with rasterio.open(target) as dataset:
        assert np.std(dataset.read() - (pixels + 20.0)) <= (0 if codec == "DEFLATE" else 2)


def test_xmp_and_a_colour_profile_are_kept(tmp_path):
    xmp, profile = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'>text</x:xmpmeta>", bytes(range(200))
    source, pixels = tmp_path / "a.tif", noisy((70, 90, 3), "u1")
    tifffile.imwrite(source, pixels, iccprofile=profile, extratags=[(700, 1, len(xmp), xmp, True)])
    target, notes = rewritten(source)
    with tifffile.TiffFile(target) as tiff:
        tags = tiff.pages.first.tags
        assert b"text" in tags[700].value and tags[34675].value == profile and not notes


def test_a_lossy_codec_never_touches_nodata(tmp_path):
    source = saved(tmp_path / "a.tif", noisy((3, 64, 64), "u1"), compress="jpeg", nodata=0, **TILES)
    pixels = noisy((3, 64, 64), "u1") * np.tri(64, dtype="u1")
    target, (note,) = rewritten(source, lambda _: pixels)
    with rasterio.open(target) as dataset:
        np.testing.assert_array_equal(dataset.read(), pixels)
    assert "DEFLATE" in note


@pytest.mark.parametrize("step", [0, 1])
def test_sidecars_are_carried_over_and_lost_tags_named(tmp_path, step):
    source = tmp_path / "a.tif"
    tifffile.imwrite(source, noisy()[0], extratags=[(65000, "s", 0, "private", True)])
    source.with_suffix(".tfw").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    Path(f"{source}.aux.xml").write_text(
        '<PAMDataset><SRS>EPSG:32633</SRS><Metadata><MDI key="A">b</MDI></Metadata></PAMDataset>'
    )
    target, notes = rewritten(source, lambda pixels: pixels + step)
    assert ("65000" in "".join(notes)) == bool(step)
    with rasterio.open(source) as before, rasterio.open(target) as after:
        assert (after.crs, after.transform) == (before.crs, before.transform)
        assert after.tags()["A"] == "b"


def test_a_large_raster_is_written_once_in_strips(tmp_path, monkeypatch):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 1 << 16)
    pixels = noisy((4, 4096, 256))
    pixels[:, :200] = 0
    source = saved(tmp_path / "a.tif", pixels, nodata=0, compress="deflate", zlevel=1, **TILES)
    rows = []

    class Doubled:
        shape, dtype = pixels.shape, pixels.dtype

        def __getitem__(self, window):
            rows.extend(range(4096)[window[1]])
            return 2 * document.images[0].pixels[window]

    tracemalloc.start()
    with GeoTiff([source]) as document:
        document.write([tmp_path / "b.tif"], [Doubled()])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == list(range(4096)) and peak < pixels.nbytes / 3
    np.testing.assert_array_equal(
        np.moveaxis(tifffile.imread(tmp_path / "b.tif"), 2, 0), 2 * pixels
    )


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    size = {"width": 10**6, "height": 10, "count": 1, "dtype": "uint8", "sparse_ok": True}
    rasterio.open(tmp_path / "a.tif", "w", driver="GTiff", **size, **PLACE).close()
    with pytest.raises(FileError, match="limit"):
        GeoTiff([tmp_path / "a.tif"])


@pytest.mark.parametrize("tags_last", [False, True])
def test_a_truncated_file_is_refused_before_any_work(tmp_path, tags_last):
    source = saved(tmp_path / "a.tif", noisy())
    if tags_last:
        with rasterio.open(source, "r+") as dataset:
            annotate(dataset)
    source.write_bytes(source.read_bytes()[:-100])
    with pytest.raises(FileError, match="truncated"):
        GeoTiff([source])


def test_further_rasters_are_not_dropped(tmp_path):
    saved(tmp_path / "a.tif", noisy())
    with pytest.raises(FileError, match="several rasters"):
        GeoTiff([saved(tmp_path / "a.tif", noisy(), append_subdataset=True)])


@pytest.mark.parametrize("route", ["tag", ".aux.xml", ".ovr", ".msk", ".MSK", ".aux", ".ovr.ovr"])
def test_no_file_makes_gdal_open_a_connection(tmp_path, monkeypatch, route):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"

        def point(dataset):
            dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=url)

        source = saved(tmp_path / "a.tif", noisy(), point if route == "tag" else None)
        if route == ".ovr.ovr":
            saved(tmp_path / "a.tif.ovr", noisy((4, 35, 45)))
        if route == ".aux.xml":
            Path(f"{source}{route}").write_text(
                f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI>'
                "</Metadata></PAMDataset>"
            )
        elif route != "tag":
            Path(f"{source}{route}").write_text(
                '<VRTDataset rasterXSize="90" rasterYSize="70"><VRTRasterBand dataType="Byte">'
                f"<SimpleSource><SourceFilename>{url}</SourceFilename></SimpleSource>"
                "</VRTRasterBand></VRTDataset>"
            )
        with pytest.raises(FileError, match=r"sidecar|another place"):
            rewritten(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


FULL_DISK = """
import resource, signal, sys
from pathlib import Path
from fewatoms.io.geotiff import GeoTiff
from fewatoms.image import read_all

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
for source in map(Path, sys.argv[1:]):
    def write(room):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))
        target = source.with_name(f"{source.stem}{room}.tif")
        with GeoTiff([source]) as document:
            document.write([target], [read_all(document.images[0].pixels) + 1])
        return target.stat().st_size
    size = write(most)
    for room in 100, size // 2, size - 3000, size - 1:
        try:
            write(room)
        except Exception:
            continue
        sys.exit(f"{source.name} claims to fit in {room} of {size} bytes")
"""


def test_a_full_disk_is_never_taken_for_success(tmp_path):
    pytest.importorskip("resource")
    plain = saved(tmp_path / "plain.tif", noisy((4, 200, 200)))
    packed = saved(tmp_path / "packed.tif", noisy(), mask, compress="deflate", **TILES)
    rasterio.shutil.copy(plain, tmp_path / "cog.tif", "COG", blocksize=128)
    command = [sys.executable, "-c", FULL_DISK, plain, packed, tmp_path / "cog.tif"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
