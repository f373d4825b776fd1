import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from tests.scenes import noisy, rms, scene
from tests.series import blob, denoise, findings, picture

SIGMAS = np.linspace(2, 12, 40)


def mixtures(count):
    spectra = np.cos(np.outer([1, 2, 3], np.linspace(0, 3, count))) + 1.5
    return np.stack([np.rot90(picture(seed=seed), seed) for seed in range(3)], -1) @ spectra


@pytest.fixture(scope="module")
def cube():
    """Three materials, and one pixel of a fourth."""
    clean = mixtures(40)
    clean[20, 20, 5:8] += 60
    return clean, clean + noisy(np.zeros(clean.shape), 1) * SIGMAS


def test_each_band_has_its_own_noise(cube):
    found = fa.estimate_noise(cube[1], channel_axis=-1).summary()["channel_sigmas"]
    assert found == pytest.approx(SIGMAS, rel=0.1)


def test_mixing_beats_single_bands_and_keeps_a_rare_material(cube):
    clean, image = cube
    result = fa.denoise(image, channel_axis=-1)
    alone = fa.denoise(image[..., -1], SIGMAS[-1])
    assert rms((result - clean)[..., -1]) < 0.5 * rms(alone - clean[..., -1])
    assert abs(result - clean)[20, 20, 5:8].max() < 15


@pytest.mark.parametrize("law", ["photons", "uneven"])
def test_bands_are_mixed_whatever_their_noise_follows(law):
    clean, rng = 20 * (mixtures(18) / 600) ** 3, np.random.default_rng(0)
    level = np.geomspace(0.3, 3, clean.shape[1])[:, None]
    image = rng.poisson(clean) if law == "photons" else rng.normal(clean, level)
    assert "18 bands mixed" in findings(image.astype(np.float32), "YXB").describe()


def stains(count, width):
    """Three dyes on black, in patches of about this width."""
    spectra = np.exp(-(((np.linspace(0, 1, count) - np.c_[[0.2, 0.5, 0.8]]) / 0.25) ** 2))
    patches = gaussian_filter(noisy(np.zeros((96, 96, 3)), seed=4), (width, width, 0))
    return (patches > 0.6 * patches.std()) @ (100 * spectra)


@pytest.mark.parametrize("end", ["black", "white"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_bias_of_clipping_is_undone_in_mixed_bands(end, dtype):
    clean = stains(16, 6) if end == "black" else 255 - stains(16, 6)
    image = clean + noisy(np.zeros(clean.shape), 1) * np.linspace(8, 20, 16)
    clipped = image.clip(0, 255).round().astype(dtype)
    assert "16 bands mixed" in findings(clipped, "YXB").describe()
    result, at_end = denoise(clipped, "YXB"), (stains(16, 6) == 0).all(2)
    left, given = (abs((pixels - clean)[at_end].mean(0)) for pixels in (result, clipped))
    assert left.sum() < 0.35 * given.sum()
    assert rms(result - clean) < 1.2 * rms(denoise(image, "YXB") - clean)


@pytest.mark.parametrize("gain", [10, 40, 200])
@pytest.mark.parametrize("pulses", [False, True])
def test_bands_of_few_photons_keep_their_flux(gain, pulses):
    rng = np.random.default_rng(0)
    counts = rng.poisson((stains(16, 1.8) + 3) / gain)
    image = gain * (rng.gamma(2.0 * counts, 0.5) if pulses else 1.0 * counts)
    assert denoise(image, "YXB").sum() == pytest.approx(image.sum(), rel=0.04)


def test_kept_noise_serves_again(cube):
    clean, image = cube
    assert rms(fa.fit(image, axes="YXB", keep_noise=True)(image, axes="YXB") - clean) < 2


@pytest.mark.parametrize(
    "own", [150 * blob(30, 40, 8), 40 * picture(seed=9).T / 100], ids=["plume", "picture"]
)
def test_what_one_band_holds_stays_there(own):
    clean = mixtures(30)
    clean[..., 11] += own
    errors = np.sqrt(((denoise(noisy(clean, 3), "YXB") - clean) ** 2).mean((0, 1)))
    assert errors[11] < 3 and np.delete(errors, 11).max() < 1.6


def test_unlike_bands_are_denoised_one_by_one():
    clean = np.stack([np.rot90(picture(48, 48, seed), seed) for seed in range(21)])
    assert "mixed" not in findings(noisy(clean, 3), "BYX").describe()
    assert fa.estimate_noise(noisy(clean, 8), axes="BYX").sigma == pytest.approx(8, rel=0.15)


def test_there_is_no_cliff_at_any_count():
    errors = []
    for count in 6, 12, 19, 20:
        clean = mixtures(count)
        errors.append(rms(denoise(noisy(clean, 20), "YXB") - clean))
    assert errors[0] > errors[1] > errors[2] > 0.95 * errors[3] > 0.85 * errors[2]


def test_frames_of_bands_and_volumes_of_bands():
    clean = np.stack([mixtures(12)[:32, :32]] * 6)
    image = noisy(clean, 20)
    frames = denoise(image, "TYXB", noise=20.0)
    assert rms(frames[3] - denoise(image[3], "YXB", noise=20.0)) < 1
    assert rms(denoise(image, "ZYXB", noise=20.0) - clean) < 0.9 * rms(frames - clean)


def test_dead_bands_and_holes_stay_as_they_are(cube):
    image = cube[1].copy()
    image[..., 3], image[..., 9], image[:9, :9] = 7.0, np.nan, np.nan
    result = fa.denoise(image, channel_axis=-1)
    assert np.array_equal(result[..., 3], image[..., 3], equal_nan=True)
    assert np.array_equal(np.isnan(result), np.isnan(image))
    assert rms((result - cube[0])[9:, :, 10:]) < 2


@pytest.mark.parametrize("count", [2, 4, 5, 7])
def test_a_few_bands_are_all_denoised(count):
    clean = scene(64, 64, count) * np.geomspace(1, 30, count)
    sigmas = 10 * np.geomspace(1, 30, count)
    result = fa.denoise(clean + noisy(np.zeros(clean.shape), 1) * sigmas, channel_axis=-1)
    assert max(rms(band) for band in ((result - clean) / sigmas).T) < 0.25


def test_only_bands_with_the_same_edges_are_joined():
    other = scene(96, 96, seed=7).T[..., None]
    image = noisy(np.concatenate([other, scene(96, 96, 3), other[::-1, ::-1]], -1), 2)
    models = fa.fit(image, channel_axis=-1, keep_noise=True).noise
    assert [model.channels for model in models] == [1, 3, 1]
