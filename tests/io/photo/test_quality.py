import numpy as np
import pytest
from PIL import Image as Pillow

import fewatoms as fa
from fewatoms.errors import InputError
from fewatoms.image import read_all
from fewatoms.io import open_document
from fewatoms.io.photo import quality
from tests.io.pictures import darker, error, rewrite
from tests.scenes import noisy_bytes

FAST = {"method": fa.Unrolled(fast=True), "noise": 3.0, "threads": 1, "force": True}


def pixels_of(path):
    with open_document([path]) as document:
        return read_all(document.images[0].pixels)


def saved(path, size=(64, 80), **options):
    if path.suffix == ".heic":
        pytest.importorskip("pillow_heif").from_pillow(
            Pillow.fromarray(noisy_bytes(*size, 3))
        ).save(path, **options)
    else:
        Pillow.fromarray(noisy_bytes(*size, 3)).save(path, **options)
    return path


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.heic"])
def test_a_picture_stays_near_the_size_of_its_source(tmp_path, monkeypatch, name):
    monkeypatch.setattr(quality, "_SMALL_BYTES", 0)
    source = saved(tmp_path / name, (192, 256), quality=55)
    rough = np.random.default_rng(0).integers(0, 9, (192, 256, 1), np.uint8)
    target, _ = rewrite(source, lambda pixels: pixels + rough)
    assert 1.1 < target.stat().st_size / source.stat().st_size < 1.5


def test_a_heavily_compressed_jpeg_is_written_finely(tmp_path, monkeypatch):
    monkeypatch.setattr(quality, "_SMALL_BYTES", 0)
    target, _ = rewrite(saved(tmp_path / "a.jpg", (192, 256), quality=30), darker)
    fine = saved(tmp_path / "b.jpg", quality=95)
    assert Pillow.open(target).quantization[0] == Pillow.open(fine).quantization[0]


def test_a_jpeg_is_never_coded_more_coarsely_than_it_was(tmp_path):
    source = saved(tmp_path / "a.jpg", quality=99)
    target, _ = rewrite(source, darker)
    assert Pillow.open(target).quantization[1] == Pillow.open(source).quantization[1]


def test_a_sample_of_a_large_picture_decides():
    pixels, seen = np.zeros((4000, 3000), np.uint8), []

    def encode(sample, level):
        seen.append(sample.size)
        return bytes(sample.size * level // 1000)

    assert quality.following(600_000, pixels, encode) in (69, 70)
    assert max(seen) < pixels.size / 6


@pytest.mark.parametrize(
    ("name", "result", "options"),
    [
        ("a.jpg", "b.jpg", {}),
        ("a.webp", "b.webp", {}),
        ("a.heic", "b.heic", {}),
        ("a.tif", "b.tif", {"compression": "jpeg"}),
        ("a.png", "b.jpg", {}),
        ("a.png", "b.webp", {}),
    ],
)
def test_the_users_quality_is_followed(tmp_path, name, result, options):
    source, target = saved(tmp_path / name, **options), tmp_path / result
    fa.denoise_file(source, tmp_path / "exact.png", **FAST)
    exact, found = pixels_of(tmp_path / "exact.png"), []
    for level in 20, 98:
        fa.denoise_file(source, target, quality=level, **FAST)
        found.append((target.stat().st_size, error(pixels_of(target), exact)))
    (small, rough), (large, fine) = found
    assert small < large and rough > fine


@pytest.mark.parametrize("level", [0, 101, 80.5, "high", True])
def test_a_wrong_quality_is_refused(tmp_path, level):
    with pytest.raises(InputError, match="quality"):
        fa.denoise_file(saved(tmp_path / "a.jpg"), quality=level)
