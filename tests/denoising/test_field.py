"""Noise that differs from place to place: found, or given for each pixel."""

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.base import arrays
from fewatoms.denoising.analysis import sampling
from fewatoms.denoising.build import plan
from fewatoms.image import Image
from fewatoms.noise.estimation import field
from tests.scenes import noisy, photo, rms

CLEAN = photo(256)
SIGMA = np.linspace(5, 25, 256) * np.ones((256, 1))
NOISY = noisy(CLEAN, SIGMA).astype(np.float32)


def denoise(image, *noise, **options):
    return fa.denoise(image, *noise, threads=1, **options)


def test_even_noise_needs_no_field():
    findings, _ = plan(Image(noisy(CLEAN, 20), "YX"), fa.Denoiser(), 1)
    assert findings.groups[0].field is None


def as_if_large(monkeypatch, pitch):
    """Each tile then measures its own cells, this far apart."""
    monkeypatch.setattr(sampling, "SAMPLE_PIXELS", 2**16 - 1)
    monkeypatch.setattr(field, "_CELLS_ACROSS", len(NOISY) // pitch)


@pytest.mark.parametrize("pitch", [32, 48])
def test_the_fewer_cells_of_a_large_image_still_follow_its_noise(pitch, monkeypatch):
    as_if_large(monkeypatch, pitch)
    image = NOISY.copy()
    image[100:140, 60:110] = np.nan
    findings, _ = plan(Image(image, "YX"), fa.Denoiser(), 1)
    assert findings.groups[0].field.pitch == pitch
    data = ~np.isnan(image)
    found, told, even = (
        rms((denoise(image, n) - CLEAN)[data]) for n in ("auto", SIGMA, rms(SIGMA))
    )
    assert found < 1.03 * told < even


@pytest.mark.parametrize("pitch", [None, 16, 32, 48])
def test_a_tile_agrees_with_the_whole(pitch, monkeypatch):
    if pitch:
        as_if_large(monkeypatch, pitch)
    _, pipeline = plan(Image(NOISY, "YX"), fa.Denoiser(), 1)
    whole, part = (np.s_[0:256, 0:256], np.s_[88:160, 104:176])
    results = [pipeline(s, NOISY[pipeline.with_halo(s)], None) for s in (whole, part)]
    assert rms((results[0][part] - results[1]) / SIGMA[part]) < 0.02


@pytest.mark.parametrize("move", [np.transpose, np.flipud, np.rot90, lambda a: a[21:, :-37]])
def test_turning_or_cropping_hardly_changes_how_much_is_removed(move):
    removed = move(NOISY - denoise(NOISY)), move(NOISY) - denoise(move(NOISY))
    assert rms(removed[1]) == pytest.approx(rms(removed[0]), rel=0.02)
    assert rms(removed[1] - removed[0]) < 0.2 * rms(removed[0])


def test_each_pixels_deviation_can_be_given():
    told = denoise(NOISY, SIGMA)
    assert rms(told - CLEAN) < 0.98 * rms(denoise(NOISY, rms(SIGMA)) - CLEAN)
    np.testing.assert_allclose(denoise(NOISY, SIGMA[:1]), told, atol=1e-3)
    even = denoise(NOISY, np.full(CLEAN.shape, 12.0))
    np.testing.assert_allclose(even, denoise(NOISY, 12.0), atol=1e-2)


def test_pixels_without_noise_stay():
    sigma = np.where(SIGMA > 15, 15.0, 0)
    image = noisy(CLEAN, sigma)
    np.testing.assert_allclose(denoise(image, sigma)[:, :100], image[:, :100], atol=0.01)


@pytest.mark.parametrize("sigma", [SIGMA[:7], -SIGMA, SIGMA * np.inf])
def test_bad_deviations_are_refused(sigma):
    with pytest.raises(fa.InputError, match="noise"):
        denoise(NOISY, sigma)


@pytest.mark.parametrize("strength", [0.01, 0.4, 0.8])
def test_a_strength_below_1_leaves_an_even_grain(strength):
    flat = noisy(np.full((128, 128), 100.0))
    left = denoise(flat, 10.0, strength=strength) - 100
    by_block = np.sqrt(np.mean(left.reshape(8, 16, 8, 16) ** 2, (1, 3)))
    np.testing.assert_allclose(by_block, 10 * (1 - strength), rtol=0.25)
    assert np.corrcoef(left.ravel(), flat.ravel())[0, 1] > 0.95


def test_a_quiet_caption_and_a_target_in_speckle_keep_their_brightness():
    image = (20 + CLEAN) * np.random.default_rng(0).gamma(2, 0.5, CLEAN.shape)
    image[192:] = noisy(np.full((64, 256), 90.0), 0.5)
    image[50, 60], image[120, 200] = 2e4, 9e4
    result = denoise(image)
    assert result[220:].mean() == pytest.approx(90, rel=0.02)
    assert result[50, 60] == pytest.approx(2e4, rel=0.02)


@pytest.mark.parametrize("channels", [1, 3])
def test_strips_of_a_tile_change_nothing(channels, monkeypatch):
    light = np.dstack([CLEAN / 30, CLEAN.T / 30, CLEAN / 50])[..., :channels]
    counts = np.random.default_rng(0).poisson(light).astype(np.uint8)
    whole = denoise(counts, method=fa.Unrolled(fast=True))
    monkeypatch.setattr(arrays, "_STRIP_VALUES", 5000)
    np.testing.assert_array_equal(denoise(counts, method=fa.Unrolled(fast=True)), whole)
