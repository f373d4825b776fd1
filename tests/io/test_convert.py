import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

from fewatoms.errors import FileError
from fewatoms.image import Image
from fewatoms.io import check_targets, open_document, write_image
from tests.io.pictures import (
    ICC,
    XMP,
    assert_has_exif,
    error,
    exif,
    first_image,
    noise,
    rewrite,
    scene,
)

SUFFIXES = ".jpg", ".png", ".webp", ".tif"


@pytest.mark.parametrize("first", SUFFIXES)
@pytest.mark.parametrize("second", SUFFIXES)
def test_exif_icc_and_xmp_go_from_any_format_to_any_other(tmp_path, first, second):
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", exif=exif(), icc_profile=ICC, xmp=XMP)
    source, _ = rewrite(tmp_path / "a.jpg", lambda _: scene(), "b" + first)
    target, document = rewrite(source, lambda _: ~scene(), "c" + second)
    with Pillow.open(target) as new:
        assert_has_exif(new.getexif())
        assert (new.info["icc_profile"], new.info["xmp"]) == (ICC, XMP)
    assert error(imagecodecs.imread(target), ~scene()) <= (2 if second == ".jpg" else 0)
    assert document.notes == []


@pytest.mark.parametrize(
    ("pixels", "options", "name", "cause"),
    [
        (noise((9, 11), "u2"), {}, "b.jpg", "uint16 samples without losing depth"),
        (noise((9, 11), "i2"), {}, "b.png", "int16"),
        (noise((9, 11), "f4"), {}, "b.webp", "float32"),
        (noise((5, 9, 11)), {}, "b.png", "axes"),
        (noise((9, 11, 4)), {"photometric": "separated"}, "b.png", "CMYK"),
        (noise((1, 20_000)), {}, "b.webp", "16,383"),
        (noise((9, 11)), {}, "b.gif", "cannot be written as .gif"),
        (noise((9, 11)), {}, "b.nii.gz", "cannot be written as .nii.gz"),
    ],
)
def test_what_would_be_lost_is_refused_beforehand(tmp_path, pixels, options, name, cause):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    with open_document([tmp_path / "a.tif"]) as document, pytest.raises(FileError, match=cause):
        check_targets(document, [tmp_path / name])


def test_what_is_left_behind_is_named(tmp_path):
    Pillow.fromarray(scene(samples=4)).save(tmp_path / "a.png", exif=exif())
    target, document = rewrite(tmp_path / "a.png", np.copy, "b.jpg")
    assert document.notes == ["not carried over: alpha"]
    assert error(Pillow.open(target), scene()) < 1
    target, document = rewrite(tmp_path / "a.png", np.copy, "b.npy")
    assert document.notes == ["not carried over: EXIF"]
    assert np.array_equal(np.load(target), scene(samples=4))


@pytest.mark.parametrize("axes", ["ZYX", "CYX", "BYX", "SYX", "YXS", "YXB", "YXC", "XYZ", "TYXS"])
def test_a_new_tiff_names_its_axes(tmp_path, axes):
    array = noise([{"Y": 9, "X": 11}.get(axis, 3) for axis in axes], "f4")
    np.save(tmp_path / "a.npy", array)
    target, _ = rewrite(tmp_path / "a.npy", np.copy, "b.tif", axes)
    assert np.array_equal(tifffile.imread(target), array)
    assert first_image(target).axes == axes


@pytest.mark.parametrize(
    ("pixels", "options", "shown"),
    [
        (noise((3, 9, 11)), {"photometric": "rgb"}, lambda a: np.moveaxis(a, 0, 2)),
        (noise((9, 11)), {"photometric": "miniswhite"}, np.invert),
        (noise((9, 11), top=16), {"bitspersample": 4}, lambda a: a * 17),
    ],
)
def test_a_converted_picture_looks_the_same(tmp_path, pixels, options, shown):
    tifffile.imwrite(tmp_path / "a.tif", pixels, metadata=None, **options)
    target, _ = rewrite(tmp_path / "a.tif", np.copy, "b.png")
    assert np.array_equal(imagecodecs.imread(target), shown(pixels))


def test_bare_pixels_take_a_documents_orientation(tmp_path):
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", exif=exif())
    with open_document([tmp_path / "a.jpg"]) as like:
        write_image(tmp_path / "crop.png", Image(scene()[:8], "YXS"), like)
    with Pillow.open(tmp_path / "crop.png") as crop:
        assert np.array_equal(crop, scene()[:8])
        assert_has_exif(crop.getexif())
    with pytest.raises(FileError, match="must end in"):
        write_image(tmp_path / "crop.dcm", Image(scene(), "YXS"))


def test_a_grey_profile_does_not_go_with_pixels_that_become_colour(tmp_path):
    grey = imagecodecs.cms_profile("gray", gamma=2.2)
    Pillow.fromarray(noise((9, 13))).save(tmp_path / "a.png", icc_profile=grey)
    target, document = rewrite(tmp_path / "a.png", name="b.webp")
    with Pillow.open(target) as result:
        assert not result.info.get("icc_profile") and "ICC" in document.notes[0]
