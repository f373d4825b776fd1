from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image as Pillow
from PIL.JpegImagePlugin import get_sampling

from tests.io.pictures import (
    ICC,
    XMP,
    assert_has_exif,
    darker,
    error,
    exif,
    first_image,
    noise,
    rewrite,
    scene,
)


def tables_at(quality):
    file = BytesIO()
    Pillow.fromarray(scene()).save(file, "JPEG", quality=quality)
    return list(Pillow.open(file).quantization.values())


@pytest.mark.parametrize("progressive", [False, True])
def test_metadata_and_stored_orientation_are_kept(tmp_path, progressive):
    options = {"icc_profile": ICC, "exif": exif(), "xmp": XMP, "comment": "hi", "dpi": (300, 300)}
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", progressive=progressive, **options)
    target, _ = rewrite(tmp_path / "a.jpg", darker)
    with Pillow.open(target) as new, Pillow.open(tmp_path / "a.jpg") as old:
        assert (new.info, new.applist) == (old.info, old.applist)
        assert_has_exif(new.getexif())
        assert error(new, darker(np.asarray(old))) < 1


@pytest.mark.parametrize(("quality", "written"), [(10, 98), (95, 98), (99, 99)])
def test_a_small_file_gets_quality_98_or_its_own_if_higher(tmp_path, quality, written):
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", quality=quality)
    target, document = rewrite(tmp_path / "a.jpg", darker)
    assert list(Pillow.open(target).quantization.values())[:2] == tables_at(written)
    tables = document.images[0].jpeg.tables
    assert tables.reshape(3, 64).tolist() == [tables_at(quality)[i] for i in (0, 1, 1)]


@pytest.mark.parametrize(("subsampling", "step"), [(0, (1, 1)), (1, (1, 2)), (2, (2, 2))])
def test_subsampling_is_reported_and_kept(tmp_path, subsampling, step):
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", subsampling=subsampling)
    target, document = rewrite(tmp_path / "a.jpg", darker)
    assert document.images[0].jpeg.chroma_step == step
    assert get_sampling(Pillow.open(target)) == subsampling


@pytest.mark.parametrize(
    ("samples", "given", "stored"),
    [(1, "GRAYSCALE", "GRAYSCALE"), (3, "RGB", "RGB"), (4, "CMYK", "CMYK"), (4, "CMYK", "YCCK")],
)
def test_other_colour_spaces(tmp_path, samples, given, stored):
    data = imagecodecs.jpeg8_encode(scene(samples=samples), colorspace=given, outcolorspace=stored)
    (tmp_path / "a.jpg").write_bytes(data)
    target, document = rewrite(tmp_path / "a.jpg", darker)
    with Pillow.open(target) as new, Pillow.open(tmp_path / "a.jpg") as old:
        assert (new.mode, new.info) == (old.mode, old.info)
        assert error(new, darker(np.asarray(old))) < 1.5
    image = document.images[0]
    assert image.kept == ()  # the K of CMYK is not alpha
    assert (image.jpeg is None) == (samples > 1)


def test_an_unchanged_picture_is_not_coded_again(tmp_path):
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg")
    target, _ = rewrite(tmp_path / "a.jpg", np.copy)
    assert target.read_bytes() == (tmp_path / "a.jpg").read_bytes()


def test_a_progressive_picture_may_be_all_detail(tmp_path):
    flat = Pillow.new("RGB", (256, 256))
    flat.save(tmp_path / "a.jpg", quality=100, subsampling=0, progressive=True)
    pixels = noise((256, 256, 3))
    assert error(Pillow.open(rewrite(tmp_path / "a.jpg", lambda _: pixels)[0]), pixels) < 1


@pytest.mark.parametrize("stereo", [False, True])
def test_the_index_of_an_mpo_follows_its_pictures(tmp_path, stereo):
    frames = [scene(), scene(32), scene()[::-1]]
    first, *rest = map(Pillow.fromarray, frames)
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=rest, quality=90)
    data = bytearray((tmp_path / "a.jpg").read_bytes())
    size = Pillow.open(tmp_path / "a.jpg").mpinfo[0xB002][0]["Size"]
    entry = data.index((0x030000).to_bytes(4, "little") + size.to_bytes(4, "little"))
    if stereo:
        data[entry + 16 : entry + 20] = (0x020002).to_bytes(4, "little")
    (tmp_path / "a.jpg").write_bytes(data + b"a motion photo's video")
    target, _ = rewrite(tmp_path / "a.jpg", darker)
    assert target.read_bytes().endswith(b"a motion photo's video")
    with Pillow.open(target) as new:
        for number, changed in enumerate([True, stereo, True]):
            new.seek(number)
            assert error(new, frames[number] - 20 * changed) < 2


def test_content_credentials_are_dropped_by_name(tmp_path):
    body = b"JP\0\1\0\0\0\1\0\0\0\x10jumb"
    segment = b"\xff\xeb" + (len(body) + 2).to_bytes(2) + body
    Pillow.fromarray(scene()).save(tmp_path / "a.jpg", extra=segment)
    target, document = rewrite(tmp_path / "a.jpg", darker)
    assert b"jumb" not in target.read_bytes()
    assert "C2PA" in document.notes[0]


@pytest.mark.parametrize(
    "name", ["RGB.jpg", "CMYK.jpg", "RGB.webp", "RGB.png", "RGB.bmp", "RGB.tif", "RGB.ppm"]
)
def test_pillows_own_size_limit_does_not_apply(tmp_path, monkeypatch, name):
    source = tmp_path / name
    Pillow.fromarray(scene()).convert(source.stem).save(source)
    monkeypatch.setattr(Pillow, "MAX_IMAGE_PIXELS", 100)
    for target in name, "a.jpg":
        written, _ = rewrite(source, darker, f"new-{target}")
        assert first_image(written).pixels.shape == (40, 56, len(source.stem))
