"""Fluorescence at about a photon a pixel keeps its structure and its flux."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.noise.photons import Counts
from tests.scenes import noisy, rms
from tests.series import findings

SIDE = 128


def field(rng, width):
    values = gaussian_filter(rng.normal(size=(SIDE, SIDE)), width)
    return values / values.std()


def filaments(rng, count=1):
    lines = sum(abs(field(rng, 9)) < 0.05 for _ in range(count))
    light = gaussian_filter(1.0 * lines, 1.3)
    return light / np.quantile(light, 0.98)


def spots(rng, density):
    light = gaussian_filter(
        (rng.random((SIDE, SIDE)) < density) * rng.gamma(4, 1, (SIDE, SIDE)), 1.4
    )
    return light / np.quantile(light, 0.98)


def detected(rng, light, detector):
    counts = rng.poisson(light)
    return 1.0 * counts if detector == "counter" else rng.gamma(2.0 * counts, 0.5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("detector", ["counter", "photomultiplier"])
def test_black_around_faint_filaments_is_no_fill(detector, seed):
    rng = np.random.default_rng(seed)
    light = 1.2 * filaments(rng) + 0.003
    image = detected(rng, light, detector)
    result = fa.denoise(image)
    assert result.sum() == pytest.approx(image.sum(), rel=0.12)
    assert rms(result - light) < 0.6 * rms(image - light)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scene", ["filaments", "spots"])
def test_no_count_is_salt_or_pepper(scene, seed):
    rng = np.random.default_rng(seed)
    light = 0.15 + (1.1 * filaments(rng, 4) if scene == "filaments" else 1.5 * spots(rng, 0.04))
    image = detected(rng, light, "counter")
    assert "salt" not in findings(image, "YX").describe()
    assert fa.denoise(image).sum() == pytest.approx(image.sum(), rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_dense_spots_are_no_speckle(seed):
    rng = np.random.default_rng(seed)
    light = 50 * spots(rng, 0.06) + 4
    image = detected(rng, light, "counter")
    assert rms(fa.denoise(image) - light) < 1.05 * rms(image - light)


@pytest.mark.parametrize("seed", range(4))
def test_pulses_in_a_fine_scene_are_not_clipped_noise(seed):
    rng = np.random.default_rng(seed)
    image = detected(rng, 2.5 * (field(rng, 2) > -0.3) + 0.075, "photomultiplier")[:64, :64]
    assert fa.denoise(image).sum() == pytest.approx(image.sum(), rel=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_tone_curve_keeps_the_flux(seed):
    rng = np.random.default_rng(seed)
    image = rng.normal(rng.poisson(1.2 * (field(rng, 9) > 1) + 0.02), 0.07)
    assert fa.denoise(image).sum() == pytest.approx(image.sum(), rel=0.16)


def counts_in(image):
    return Counts.of(image[None, ..., None], np.ones((1, *image.shape), bool))


def test_counts_are_known_whatever_their_gain_and_black():
    rng = np.random.default_rng(0)
    assert counts_in(100 + 2.5 * rng.poisson(8 * spots(rng, 0.02) + 0.2)) == (100, 2.5, True)


@pytest.mark.parametrize("sigma", [0.5, 4])
def test_rounded_gaussian_noise_is_no_counts(sigma):
    assert counts_in(noisy(np.full((SIDE, SIDE), 3.0), sigma).clip(0).round()) is None


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (2, 2)])
def test_too_few_squares_show_no_counts(shape):
    assert counts_in(1.0 * np.random.default_rng(0).poisson(1, shape)) is None
