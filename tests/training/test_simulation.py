import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from fewatoms.training.camera import camera_noise
from fewatoms.training.simulation import drawings, noises, simulate
from fewatoms.training.simulation.estimates import Spectrum, in_cells
from tests.scenes import rms

KINDS = "white lopsided correlated uneven streaks photons shadows grain camera"


def examples(kind, channels, count, side=64):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        clean = np.float32(100 + 60 * np.sin(np.arange(side) / 9)[:, None, None])
        yield getattr(noises, kind)(rng, np.tile(clean, (1, side, channels)), None)


def patch_covariance(noise, side):
    patches = sliding_window_view(noise, (side, side), (0, 1)).transpose(0, 1, 3, 4, 2)
    patches = patches.reshape(-1, side * side * noise.shape[2])
    return patches.T @ patches / len(patches)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_spectrum_gives_and_measures_the_covariance_of_its_noise(channels):
    for seed, example in enumerate(examples("correlated", channels, 6, side=192)):
        noise, told = example.spectrum.sample(np.random.default_rng(seed)), example.spectrum
        found = patch_covariance(noise, 4)
        for spectrum in told, Spectrum.of(noise):
            error = spectrum.noise(4).patch_covariance(4) - found
            assert np.abs(error).mean() < 0.06 * found.diagonal().mean()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", KINDS.split())
def test_the_told_size_is_near_the_truth_and_errs_low(kind, channels):
    ratios, biases = [], []
    for example in examples(kind, channels, 40):
        sigma, covariance, level = example.told(4)
        noise = example.noisy - example.target
        assert np.linalg.eigvalsh(covariance).min() > -1e-4 and rms(level) == pytest.approx(1)
        ratios.append(sigma / rms(noise))
        biases.append(noise.mean() / rms(noise))
    assert 0.8 < np.median(ratios) < 1.1 and min(ratios) > 0.3
    assert abs(np.mean(biases)) < 0.03


def test_cells_blur_a_step_and_keep_both_sides():
    variance = np.repeat([1.0, 100.0], 48)[:, None, None] * np.ones((96, 96, 1))
    level = in_cells(np.random.default_rng(0), variance)[:, 0, 0]
    np.testing.assert_allclose(level[[0, 23, 72, 95]], [1, 1, 10, 10], rtol=1e-5)
    assert np.diff(level).max() <= 9 / 16 + 1e-6


@pytest.mark.parametrize("channels", [1, 3])
def test_any_sketch_under_any_noise_is_finite(channels):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        clean = drawings.sketch(rng, 16, channels) if seed % 4 else np.zeros((16, 16, channels))
        example = simulate(rng, np.float32(clean), "all")
        sigma, *told = example.told(6)
        assert sigma > 0 and all(np.isfinite(a).all() for a in (*told, example.noisy))


def test_a_camera_leaves_more_noise_on_edges_than_on_flat_areas():
    clean = np.full((64, 130, 3), 120.0)
    clean[:, :64] += 25 * np.sign(np.sin(np.arange(64) + 0.5))[:, None]
    lumas = [camera_noise(np.random.default_rng(seed), clean).mean(2) for seed in range(20)]
    assert lumas[0].shape == (64, 130) and lumas[0].dtype == np.float32
    assert 1.2 < np.median([rms(luma[:, :64]) / rms(luma[:, 72:]) for luma in lumas]) < 2.5
