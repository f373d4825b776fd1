"""Images unlike those that the estimator learned from, all with no options."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.base.tile import Tile
from fewatoms.denoising.tiling.dither import dithered
from fewatoms.noise import NoiseModel
from tests.scenes import rms

Y, X = np.mgrid[:192, :192]
SMOOTH = 120 + 50 * np.sin(X / 25) * (Y > 70)
SPOTS = (X % 40 - 20) ** 2 + (Y % 40 - 20) ** 2 < 12**2


def denoise(image, *arguments, **options):
    return fa.denoise(image, *arguments, threads=1, **options)


def white(sigma, shape=X.shape):
    return np.random.default_rng(0).normal(0, sigma, shape)


def counts(mean):
    return np.random.default_rng(0).poisson(np.broadcast_to(mean, X.shape)).astype(np.uint16)


@pytest.mark.parametrize("mean", [0.1, 0.3, 1.4, 2.6])
def test_faint_integer_counts_keep_their_mean(mean):
    noisy = counts(mean)
    result = denoise(noisy)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.02, abs=0.004)
    # Whole numbers cannot be smooth, but their local means can.
    local = [gaussian_filter(image.astype(float), 3) - mean for image in (result, noisy)]
    assert rms(local[0]) < 0.6 * rms(local[1])
    assert rms(denoise(noisy.astype(np.float32)) - mean) < 0.2 * np.sqrt(mean)


def test_the_dither_is_anchored_to_the_image_and_only_for_faint_counts():
    values, photons = np.full((1, 24, 24, 1), 0.3), NoiseModel.poisson_gaussian(1)
    whole = dithered(values, photons, Tile.whole(values))
    part = torch.as_tensor(values[:, 8:, 16:])
    np.testing.assert_allclose(
        dithered(part, photons, Tile.whole(part, (0, 8, 16))), whole[:, 8:, 16:]
    )
    assert whole.round().mean() == pytest.approx(0.3, abs=0.01)
    for pixels, noise in [(values + 20, photons), (values, NoiseModel.white(1))]:
        np.testing.assert_array_equal(dithered(pixels, noise, Tile.whole(pixels)), pixels)


@pytest.mark.parametrize("peak", [3, 20])
def test_small_objects_on_an_empty_ground_are_denoised(peak):
    clean = peak * SPOTS
    noisy = counts(clean).astype(np.float32)
    assert rms(denoise(noisy) - clean) < 0.6 * rms(noisy - clean)


def test_the_sky_between_many_bright_stars_gets_quieter():
    sky = white(1e-4, (128, 128)).astype(np.float32)
    stars = np.zeros(sky.shape, bool)
    stars[20::30, 20::30] = True
    assert rms(denoise(np.where(stars, np.float32(1e4), sky))[~stars]) < 0.5e-4


def test_a_crowded_field_is_not_taken_for_noise():
    rng, points = np.random.default_rng(0), np.zeros(X.shape)
    points[*rng.integers(0, len(points), (2, 220))] = 3e5 * rng.pareto(1, 220)
    clean = gaussian_filter(points, 1.2)
    assert rms(denoise(clean + white(3)) - clean) < 3


@pytest.mark.parametrize("sigma", [3, 25])
def test_a_lattice_is_not_taken_for_noise(sigma):
    clean = 20 * sum(np.cos(1.2 * (X * np.cos(a) + Y * np.sin(a))) for a in (0.2, 1.25, 2.3))
    assert fa.estimate_noise(clean + white(sigma)).sigma < 1.1 * sigma
    assert rms(denoise(clean + white(sigma)) - clean) < sigma


def test_a_dither_is_kept():
    dither = 255 * (SMOOTH + white(60) > 128).astype(np.uint8)
    np.testing.assert_array_equal(denoise(dither), dither)


def test_a_clean_chequered_pattern_is_kept():
    clean = ((X + Y) % 2 * 100 + X // 4).astype(np.uint8)
    np.testing.assert_array_equal(denoise(clean), clean)


@pytest.mark.parametrize(("down", "across"), [(2, 2), (2, 1), (3, 3)])
def test_repeated_pixels_are_denoised(down, across):
    clean, noise = (a[:96, :96].repeat(down, 0).repeat(across, 1) for a in (SMOOTH, white(15)))
    assert fa.estimate_noise(clean + noise).sigma == pytest.approx(15, rel=0.1)
    assert rms(denoise(clean + noise) - clean) < 6


@pytest.mark.parametrize("rows", [48, 128])
def test_a_drawn_border_does_not_hide_the_noise(rows):
    noisy = np.where(rows > Y, 60 + 0.5 * X + 0.3 * Y, SMOOTH + white(12)).round().astype(np.uint8)
    assert rms((denoise(noisy) - SMOOTH)[rows:]) < 4


def test_the_gain_of_a_steep_ramp_beside_a_dark_field_is_found():
    light = np.maximum(X - 48, 0) * 16 + 10
    model = fa.estimate_noise(2.0 * counts(light / 2) + 512 + white(4))
    assert model.transform.gain == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_tinted_grey_is_denoised(dtype):
    tint = np.array([1, 0.6, 0.3])
    noisy = ((SMOOTH + white(10))[..., None] * tint + 0.5).astype(dtype)
    assert rms(denoise(noisy) - SMOOTH[..., None] * tint) < 2


def test_a_large_sigma_is_described_in_plain_digits():
    assert NoiseModel.white(2604).describe() == "sigma 2600, white"
