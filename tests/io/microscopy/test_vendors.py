"""ND2, CZI and LIF come back as OME-TIFF."""

from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

import fewatoms as fa
from fewatoms.errors import FileError
from fewatoms.image import read_all
from fewatoms.io import open_document, strips
from tests.io.pictures import noise, rewrite
from tests.io.vendor_files import NAMES, write_czi, write_lif, write_nd2


@pytest.fixture(autouse=True)
def in_small_strips(monkeypatch):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 100)


def converted(source):
    """The axes, inverted values and OME elements of each image in the result."""
    target, _ = rewrite(source, name="new.ome.tif")
    with tifffile.TiffFile(target) as file:
        elements = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")
        return [(s.axes, ~s.asarray(), e) for s, e in zip(file.series, elements, strict=True)]


def names(element):
    return tuple(channel.get("Name") for channel in element.findall("{*}Channel"))


def voxel(element):
    return [round(float(element.get(f"PhysicalSize{axis}", 0)), 6) for axis in "ZYX"]


def test_nd2_has_one_image_for_each_position(tmp_path):
    values = noise((2, 4, 3, 9, 11), "u2")
    images = converted(write_nd2(tmp_path / "a.nd2", values))
    assert len(images) == 2
    for number, (axes, pixels, element) in enumerate(images):
        assert axes == "ZCYX" and np.array_equal(pixels, values[number])
        assert names(element) == NAMES and voxel(element) == [2, 0.5, 0.5]
        assert float(element.find("{*}Plane").get("PositionX")) == 100 * number


def test_nd2_colour_comes_back_as_rgb(tmp_path):
    values = noise((1, 2, 3, 9, 12))
    ((axes, pixels, _),) = converted(write_nd2(tmp_path / "a.nd2", values, rgb=True))
    assert axes == "ZYXS" and np.array_equal(pixels, np.moveaxis(values[0], 1, -1))


def test_an_nd2_that_was_stopped_early_says_so(tmp_path):
    path = write_nd2(tmp_path / "a.nd2", noise((2, 4, 1, 9, 12)), recorded=6)
    with open_document([path]) as document:
        assert "only 6 of its 8" in document.notes[0]
        assert read_all(document.images[1].pixels).any(axis=(1, 2)).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("size", [10_000, 10**6])
def test_an_nd2_that_overstates_its_size_is_refused(tmp_path, size):
    path = write_nd2(tmp_path / "a.nd2", noise((1, 2, 1, 9, 12)), uiHeight=size, uiWidth=size)
    with pytest.raises(FileError, match=r"truncated|limit"):
        open_document([path])


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(
    "compression", [None, "zstd0:ExplicitLevel=1", "zstd1:", "zstd1:PreProcess=HiLoByteUnpack"]
)
def test_czi_in_each_compression(tmp_path, compression, dtype):
    values = noise((2, 3, 4, 9, 11), dtype)
    planes = {tuple(zip("TCZ", i, strict=True)): values[i] for i in np.ndindex(2, 3, 4)}
    ((axes, pixels, element),) = converted(write_czi(tmp_path / "a.czi", planes, compression))
    assert axes == "TCZYX" and np.array_equal(pixels, values)
    assert names(element) == NAMES and voxel(element) == [2, 0.5, 0.5]


def test_czi_tiles_are_joined_in_each_scene_and_gaps_are_no_data(tmp_path):
    first, second, other = noise((3, 8, 10, 3))
    planes = {(("X", -20), ("Y", 5)): first, (("X", -14), ("Y", 9)): second}
    path = write_czi(tmp_path / "a.czi", planes | {(("S", 1), ("X", 500)): other})
    mosaic = np.zeros((12, 16, 3), np.uint8)
    mosaic[:8, :10], mosaic[4:, 6:] = first, second
    (axes, pixels, _), (_, alone, _) = converted(path)
    assert axes == "YXS" and np.array_equal(pixels, mosaic) and np.array_equal(alone, other)
    with open_document([path]) as document:
        assert np.array_equal(read_all(document.images[0].valid), mosaic[..., :1] > 0)


def test_lif_stacks_sweeps_sections_and_tiles(tmp_path):
    images = {
        "TZCYX": noise((2, 4, 3, 9, 11), "u2"),
        "λYX": noise((5, 9, 11)),
        "ZX": noise((9, 11)),
        "MYX": noise((2, 9, 11)),
    }
    stack, sweep, section, *tiles = converted(write_lif(tmp_path / "a.lif", images))
    assert stack[0] == "TZCYX" and np.array_equal(stack[1], images["TZCYX"])
    assert names(stack[2]) == NAMES and voxel(stack[2]) == [0.5] * 3
    assert np.array_equal(sweep[1], images["λYX"]) and names(sweep[2])[1] == "500 nm"
    assert np.array_equal(section[1], images["ZX"]) and voxel(section[2]) == [0, 0.5, 0.5]
    assert np.array_equal([tile[1] for tile in tiles], images["MYX"])


def test_a_lif_or_czi_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fewatoms.io.limits.MAX_PIXELS", 50)
    lif = write_lif(tmp_path / "a.lif", {"ZYX": noise((2, 9, 11))})
    for source in lif, write_czi(tmp_path / "a.czi", {(): noise((9, 11))}):
        with pytest.raises(FileError, match="limit"):
            rewrite(source, np.copy, "b.ome.tif")


def test_two_lif_images_of_one_name_keep_their_own_pixels(tmp_path):
    images = {"ZYX": noise((1, 9, 11)), "TYX": noise((1, 9, 11), seed=1)}
    source = write_lif(tmp_path / "a.lif", images)
    old, new = (f"image {number}".encode("utf-16-le") for number in (1, 0))
    source.write_bytes(source.read_bytes().replace(old, new))
    with tifffile.TiffFile(rewrite(source, np.copy, "b.ome.tif")[0]) as file:
        for series, values in zip(file.series, images.values(), strict=True):
            assert np.array_equal(series.asarray(), values[0])


def test_the_result_is_named_as_an_ome_tiff_and_has_less_noise(tmp_path):
    counts = np.random.default_rng(0).poisson(50, (2, 48, 48)).astype(np.uint16)
    (outcome,) = fa.denoise_file(write_lif(tmp_path / "a.lif", {"CYX": counts}), bands=[2])
    assert outcome.targets == (tmp_path / "a.denoised.ome.tif",) and "settings" in outcome.notes[0]
    result = tifffile.imread(outcome.targets[0])
    assert np.array_equal(result[0], counts[0]) and result[1].std() < counts[1].std() / 2
    with pytest.raises(FileError, match=r"cannot be written as \.lif"):
        fa.denoise_file(tmp_path / "a.lif", tmp_path / "b.lif")
