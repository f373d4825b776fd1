"""With no options, uneven and unusual noise goes about as well as when it is told."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

import fewatoms as fa
from fewatoms.training.estimator.tomography import reconstructed_noise
from tests.scenes import noisy, photo, rms, scene

CLEAN = photo()
Y, X = np.indices(CLEAN.shape)


def denoise(image, *noise, **options):
    return fa.denoise(image, *noise, threads=1, **options)


def behind(image, clean, truth, where=..., **options):
    """In dB."""
    blind, told = (denoise(image, noise, **options) - clean for noise in ("auto", truth))
    return 20 * np.log10(rms(blind[where]) / rms(told[where]))


def measured(noise):
    return fa.estimate_noise(noise, "gaussian", flat=(0, 0, *noise.shape[1::-1]), threads=1)


def test_noise_in_one_half():
    sigma = np.where(Y < 96, 3.0, 25.0)
    for half in np.s_[:80], np.s_[112:]:
        assert behind(noisy(CLEAN, sigma), CLEAN, sigma, half) < 0.5


def test_a_quiet_border():
    inside = np.maximum(abs(X - 96), abs(Y - 96)) < 80
    clean = np.where(inside, CLEAN, 90 + X / 5)
    assert behind(noisy(clean, np.where(inside, 20, 0.5)), clean, 20.0, inside) < 0.5


def test_frames_of_unlike_noise():
    sigmas = np.array([12.0, 2, 40])[:, None, None]
    clean = np.stack([np.rot90(CLEAN, turn) for turn in range(3)])
    blind, told = (denoise(noisy(clean, sigmas), n, axes="TYX") - clean for n in ("auto", sigmas))
    assert max(rms(a) / rms(b) for a, b in zip(blind, told, strict=True)) < 1.08


@pytest.mark.parametrize("offset", [0, 0.1])
def test_a_masked_slab(offset):
    radius = np.hypot(X[:88, :88] - 44, Y[:88, :88] - 44) * np.ones((8, 1, 1))
    clean = (radius < 34) * (400 + 120.0 * (np.cos(Y[:88, :88] / 4) > 0))
    image = noisy(clean, 25.0 * (radius < 34))
    clean, image = (shift(v, (0, offset, offset)) if offset else v for v in (clean, image))
    assert behind(image, clean, rms((image - clean)[radius < 34]), radius < 20) < 0.5


@pytest.mark.parametrize("factor", [2, 2.5])
def test_enlarged_by_the_nearest_pixel(factor):
    index = np.ix_(*[(np.arange(192) / factor).astype(int)] * 2)
    clean, noise = CLEAN[index], noisy(0 * CLEAN, 15)[index]
    noise[50, 71] += 1
    assert behind(clean + noise, clean, measured(noise)) < 0.5


def test_sepia():
    tint = np.array([1, 0.7, 0.4])
    clean = (25 + 0.8 * CLEAN[..., None]) * tint
    image = noisy(clean + noisy(0 * CLEAN)[..., None] * tint, 0.5, seed=3).round()
    assert behind(image, clean, measured(image - clean)) < 0.5


def test_a_few_very_bright_pixels_do_not_disturb_the_rest():
    clean = photo(128, 1.5, colour=True) / 255
    image = noisy(clean, 0.04).astype(np.float32)
    without = denoise(image)
    image[10:40:7, 9::20] = 5e5
    assert rms((denoise(image) - clean)[60:]) < 1.05 * rms((without - clean)[60:])


def test_blotches_in_clipped_shadows():
    light = photo(blur=1, colour=True) / 12
    draws = gaussian_filter(noisy(np.zeros((9, *light.shape))), 1.8, axes=(1, 2))
    shots = (light + 25 * draws / draws.std()).clip(min=0)
    clean = np.mean([(light + offset).clip(min=0) for offset in noisy(np.zeros(300), 25)], 0)
    image = shots[0].round().astype(np.uint8)
    assert behind(image, clean, measured(image - clean)) < 0.7


def test_photon_counts():
    counts = np.random.default_rng(0).poisson(CLEAN / 8).astype(np.float32)
    assert behind(counts, CLEAN / 8, fa.NoiseModel.poisson_gaussian()) < 0.2


@pytest.mark.parametrize("looks", [2, 30])
def test_noise_that_is_a_share_of_the_value(looks):
    clean = 20 + CLEAN
    image = clean * np.random.default_rng(0).gamma(looks, 1 / looks, clean.shape)
    assert behind(image, clean, fa.NoiseModel.speckle(looks)) < 0.5
    assert denoise(image).mean() == pytest.approx(clean.mean(), rel=0.02)


def test_the_turning_streaks_of_a_ct_slice():
    body = np.hypot(*(np.indices((256, 256)) - 128) / [[[70]], [[115]]]) < 1
    clean = gaussian_filter(1040.0 * body - 1000, 0.8)
    noise = 30 * reconstructed_noise(np.random.default_rng(1), 1.0 * body)
    assert behind(clean + noise, clean, measured(noise[88:168, 48:208]), body) < 1.5
    assert rms((denoise(clean + noise) - clean)[body]) < 0.4 * rms(noise[body])


@pytest.mark.parametrize("seed", range(3))
def test_white_noise_that_clips_in_a_dark_scene_is_unclipped(seed):
    clean = 200 * (scene(112, 112, seed=seed) / 255) ** 6
    image = np.random.default_rng(seed).normal(clean, 8).clip(0).astype(np.float32)
    assert abs(np.mean(fa.denoise(image) - clean)) < 0.3 * np.mean(image - clean)


@pytest.mark.parametrize("photons", [0.1, 0.4])
def test_a_photomultipliers_lone_pulses_are_not_clipped_noise(photons):
    rng, light = np.random.default_rng(0), photons * scene(160, 160) / 128
    pulses = rng.gamma(2 * rng.poisson(light), 10).astype(np.float32)
    assert fa.denoise(pulses).mean() == pytest.approx(pulses.mean(), rel=0.05)
