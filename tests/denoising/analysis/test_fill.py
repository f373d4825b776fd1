from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_dilation, gaussian_filter, shift

import fewatoms as fa
from fewatoms.denoising.analysis.fill import REACH, find_fills, without_fills
from tests.scenes import noisy, rms, scene, tile

CLEAN = scene(128, 144)
Y, X = np.indices(CLEAN.shape)
WEDGE = X < 30 + Y / 3
BLOTCHES = gaussian_filter(noisy(0 * CLEAN, 1, seed=5), 2) * 7
MASKS = {
    "wedge": WEDGE,
    "disc": np.hypot(X - 70, Y - 64) > 50,
    "border": (X < 2) | (Y > 125),
    "scan gaps": (Y + X // 6) % 32 < X // 30,
    "clouds": gaussian_filter(BLOTCHES, 3) > 0.2,
}


def hidden(image, whole_pixels=True):
    whole = tile(image)
    valid = without_fills(whole, find_fills([whole], whole_pixels)).valid
    return np.zeros(image.shape, bool) if valid is None else ~valid.reshape(image.shape)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("value", [0, -9999, 255])
def test_fill_is_hidden_like_declared_nodata(mask, value):
    image = np.where(MASKS[mask], value, noisy(CLEAN - 70, 15).clip(1, 254)).astype(np.int16)
    assert np.array_equal(hidden(image), MASKS[mask])
    result = fa.denoise(image, threads=1)
    assert np.array_equal(result == value, MASKS[mask])
    assert rms(result - fa.denoise(image, nodata=value, threads=1)) < 0.2


@pytest.mark.parametrize("kind", ["counts", "signed"])
def test_true_zeros_beside_a_fill_are_denoised(kind):
    clean = CLEAN / 50 if kind == "counts" else (CLEAN - 110) / 10
    data = np.random.default_rng(0).poisson(clean) if kind == "counts" else noisy(clean, 2).round()
    result = fa.denoise(np.where(WEDGE, 0, data).astype(np.float32), threads=1)
    assert not result[WEDGE].any()
    zeros = (data == 0) & ~binary_dilation(WEDGE, iterations=4)
    assert result[zeros].all()
    assert rms((result - clean)[~WEDGE]) < 0.35 * rms(data - clean)


def no_fill():
    for mean in 0.01, 0.1, 0.5:
        yield f"{mean} photons", np.random.default_rng(0).poisson(mean * (CLEAN / 120) ** 4)
    yield "clipped shadows", noisy(CLEAN - 115, 8).clip(0).round()
    yield "clipped highlights", noisy(CLEAN + 130, 8).clip(0, 255).round()
    yield "clipped blotches", (20 * BLOTCHES + (CLEAN - 110) / 4).clip(0).round()


@pytest.mark.parametrize("image", [pytest.param(image, id=name) for name, image in no_fill()])
def test_counts_and_clipped_noise_are_all_data(image):
    whole = tile(image)
    assert all(fill.marks(whole) is None for fill in find_fills([whole], True))


@pytest.mark.parametrize("size", [8, 11, 16, 28])
def test_the_paper_around_print_is_data(size):
    page = Image.new("L", (256, 128), 255)
    for top in range(4, 120, size + size // 2):
        line = "Sphinx of black quartz, judge my vow. " * 2
        ImageDraw.Draw(page).text((20, top), line, 0, ImageFont.load_default(size))
    assert not hidden(np.asarray(page))[np.asarray(page) == 255].any()


def test_the_ground_around_thin_objects_stays():
    vessels = (X + Y // 2) % 40 < 3
    image = np.where(vessels, noisy(CLEAN), 0)
    assert not fa.denoise(image, 10, threads=1)[~vessels].any()


def test_one_dark_channel_of_a_picture_is_no_fill():
    image = noisy(scene(128, 144, 3))
    image[WEDGE, 2] = 0
    assert not hidden(image).any()
    assert np.array_equal(hidden(image, whole_pixels=False), image == 0)


def test_a_fill_that_the_sample_missed_stays():
    image = noisy(CLEAN)
    fills = find_fills([tile(image)], True)
    image[:20, :20] = 0
    assert np.array_equal(~without_fills(tile(image), fills).valid.squeeze(), image == 0)


def test_tiles_and_tensors_agree_with_the_whole():
    whole = tile(np.where(MASKS["clouds"], 0, noisy(CLEAN - 110, 10).round()))
    (fill,) = find_fills([whole], True)
    assert not fill.is_reserved
    part = replace(whole, core=(slice(0, 1), slice(40, 80), slice(48, 96)))
    expected, part = fill.marks(whole)[part.core], part.trimmed(REACH)
    marks = fill.marks(replace(part, pixels=torch.tensor(part.pixels)))
    assert expected.any() and np.array_equal(marks[part.core], expected)


def test_a_mask_that_was_resampled_is_still_fill():
    inside = np.hypot(*np.ogrid[-64:64, -64:64]) < 36
    image = shift(np.where(inside, noisy(np.full(inside.shape, 400.0), 20), 0), 0.2)
    result = fa.denoise(image)
    assert np.array_equal(result[:20], image[:20])
    assert rms(result[44:84, 44:84] - 400) < 3
