"""WebP, HEIC, BMP and PNM."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image as Pillow

from tests.io.pictures import ICC, XMP, assert_has_exif, darker, error, exif, noise, rewrite, scene


def darker_colours(pixels):
    return np.dstack([darker(pixels[..., :3]), pixels[..., 3:]])


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("samples", [3, 4])
def test_webp_keeps_its_kind_alpha_and_metadata(tmp_path, lossless, samples):
    options = {"icc_profile": ICC, "exif": exif(), "xmp": XMP, "lossless": lossless}
    Pillow.fromarray(scene(samples=samples)).save(tmp_path / "a.webp", **options)
    target, _ = rewrite(tmp_path / "a.webp", darker_colours)
    with Pillow.open(target) as new, Pillow.open(tmp_path / "a.webp") as old:
        assert (new.info, new.mode) == (old.info, old.mode)
        assert error(new, darker_colours(np.asarray(old))) <= (0 if lossless else 1.5)
        assert np.array_equal(np.asarray(new)[..., 3:], np.asarray(old)[..., 3:])


def test_every_frame_of_an_animated_webp_is_written(tmp_path):
    frames = [noise((12, 10, 3), seed=seed) for seed in range(3)]
    first, *rest = map(Pillow.fromarray, frames)
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, lossless=True, duration=40)
    with Pillow.open(rewrite(tmp_path / "a.webp")[0]) as new:
        for number, frame in enumerate(frames):
            new.seek(number)
            assert np.array_equal(new.convert("RGB"), ~frame)


@pytest.fixture
def heif():
    return pytest.importorskip("pillow_heif")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_is_not_turned_twice(tmp_path, heif, orientation):
    options = {"exif": exif(orientation), "icc_profile": ICC, "xmp": XMP}
    heif.from_bytes("RGB", (96, 64), scene(64, 96).tobytes()).save(tmp_path / "a.heic", **options)
    old = heif.open_heif(tmp_path / "a.heic")
    new = heif.open_heif(rewrite(tmp_path / "a.heic", darker)[0])
    assert error(new, darker(np.asarray(old))) < 1.5
    assert all(new.info[key] == old.info[key] for key in options)
    with Pillow.open(rewrite(tmp_path / "a.heic", np.copy, "a.png")[0]) as upright:
        assert np.array_equal(upright, old)
        assert_has_exif(upright.getexif(), orientation=1)


@pytest.mark.parametrize(("mode", "samples"), [("RGB;16", 3), ("RGBA;16", 4), ("I;16", 1)])
def test_heic_keeps_10_bits(tmp_path, heif, mode, samples):
    pixels = scene(64, 96, samples).astype("<u2") << 8
    heif.from_bytes(mode, (96, 64), pixels.tobytes()).save(tmp_path / "a.heic", quality=95)
    target, document = rewrite(tmp_path / "a.heic", darker)
    new = heif.open_heif(target, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    assert (document.images[0].limits, new.info["bit_depth"]) == ((0, 1023), 10)
    assert error(new, darker(pixels >> 6)) < 4
    assert (
        error(imagecodecs.imread(rewrite(tmp_path / "a.heic", np.copy, "a.png")[0]), pixels) < 256
    )


@pytest.mark.parametrize("samples", [(), (3,)])
def test_bmp(tmp_path, samples):
    pixels = noise((9, 11, *samples))
    Pillow.fromarray(pixels).save(tmp_path / "a.bmp", dpi=(300, 300))
    with Pillow.open(rewrite(tmp_path / "a.bmp")[0]) as new:
        assert np.array_equal(new, ~pixels)
        assert new.info["dpi"] == pytest.approx((300, 300), abs=0.1)


def test_bmp_keeps_alpha(tmp_path):
    imagecodecs.imwrite(tmp_path / "a.bmp", noise((9, 11, 4)))
    assert np.array_equal(Pillow.open(rewrite(tmp_path / "a.bmp")[0]), ~noise((9, 11, 4)))


def test_pnm_keeps_its_header_and_depth(tmp_path):
    pixels, header = noise((9, 11, 3), ">u2", top=4096), b"P6\n# a comment\n11 9\n4095\n"
    (tmp_path / "a.ppm").write_bytes(header + pixels.tobytes())
    target, document = rewrite(tmp_path / "a.ppm", lambda old: old // 2)
    assert target.read_bytes() == header + (pixels // 2).astype(">u2").tobytes()
    assert document.images[0].limits == (0, 4095)
    (tmp_path / "a.pgm").write_bytes(b"P2 2 2 255\n1 2\n3 4\n")
    assert np.asarray(Pillow.open(rewrite(tmp_path / "a.pgm")[0])).tolist() == [
        [254, 253],
        [252, 251],
    ]
