import numpy as np
import pytest

import fewatoms as fa
from tests.scenes import noisy, rms, scene

SIGMAS = np.linspace(2, 12, 40)


@pytest.fixture(scope="module")
def cube():
    """Three materials, and one pixel of a fourth."""
    spectra = np.cos(np.outer([1, 2, 3], np.linspace(0, 3, 40))) + 1.5
    clean = np.stack([scene(64, 64, seed=seed) for seed in range(3)], -1) @ spectra
    clean[20, 20, 5:8] += 60
    return clean, clean + noisy(np.zeros(clean.shape), 1) * SIGMAS


def test_each_band_has_its_own_noise(cube):
    found = fa.estimate_noise(cube[1], channel_axis=-1).summary()["channel_sigmas"]
    assert found == pytest.approx(SIGMAS, rel=0.1)


def test_components_beat_single_bands_and_keep_a_rare_material(cube):
    clean, image = cube
    result = fa.denoise(image, channel_axis=-1)
    alone = fa.denoise(image[..., -1], SIGMAS[-1])
    assert rms((result - clean)[..., -1]) < 0.5 * rms(alone - clean[..., -1])
    assert abs(result - clean)[20, 20, 5:8].max() < 15


def test_dead_bands_and_holes_stay_as_they_are(cube):
    image = cube[1].copy()
    image[..., 3], image[..., 9], image[:9, :9] = 7.0, np.nan, np.nan
    result = fa.denoise(image, channel_axis=-1)
    assert np.array_equal(result[..., 3], image[..., 3], equal_nan=True)
    assert np.array_equal(np.isnan(result), np.isnan(image))
    assert rms((result - cube[0])[9:, :, 10:]) < 1.5


@pytest.mark.parametrize("count", [2, 4, 5, 7])
def test_a_few_bands_are_all_denoised(count):
    clean = scene(64, 64, count) * np.geomspace(1, 30, count)
    sigmas = 10 * np.geomspace(1, 30, count)
    result = fa.denoise(clean + noisy(np.zeros(clean.shape), 1) * sigmas, channel_axis=-1)
    assert max(rms(band) for band in ((result - clean) / sigmas).T) < 0.25


def test_only_bands_with_the_same_edges_are_joined():
    other = scene(96, 96, seed=7).T[..., None]
    image = noisy(np.concatenate([other, scene(96, 96, 3), 255 - other], -1), 2)
    models = fa.fit(image, channel_axis=-1, keep_noise=True).noise
    assert [model.channels for model in models] == [1, 3, 1]
