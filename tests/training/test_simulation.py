import io
from collections import Counter

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from fewatoms.noise import GaussianNoise
from fewatoms.training import draws as on_arrays
from fewatoms.training.simulation import ODDS, drawings, noises, simulate
from fewatoms.training.simulation.camera import camera_noise
from fewatoms.training.simulation.draws import Draws, HostDraws
from fewatoms.training.simulation.estimates import Spectrum, in_cells, patch_covariances
from fewatoms.training.simulation.filters import blurred
from fewatoms.training.simulation.jpeg import Jpeg
from tests.scenes import noisy_bytes, rms

KINDS = "exact white lopsided correlated uneven streaks photons shadows grain camera"


def draws(count, seed=0):
    return Draws.seeded(seed, count, torch.device("cpu"))


def examples(kind, channels, count, side=64):
    clean = 100 + 60 * torch.sin(torch.arange(side) / 9)[:, None]
    return getattr(noises, kind)(draws(count), clean.expand(count, channels, side, side), None)


def patch_covariance(noise, side):
    patches = sliding_window_view(noise.numpy(), (side, side), (1, 2)).transpose(1, 2, 3, 4, 0)
    patches = patches.reshape(-1, side * side * len(noise))
    return patches.T @ patches / len(patches)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_spectrum_gives_and_measures_the_covariance_of_its_noise(channels):
    told = examples("correlated", channels, 6, side=192).spectrum
    noise = told.sample(draws(6, 1))
    found = np.array([patch_covariance(each, 4) for each in noise])
    for spectrum in told, Spectrum.of(noise):
        lags = spectrum.lags(3)
        covariances = patch_covariances(lags).numpy()
        assert (
            abs(covariances - found).mean((1, 2)) < 0.06 * found.diagonal(0, 1, 2).mean(1)
        ).all()
        assert (covariances[0] == GaussianNoise(lags[0].numpy()).patch_covariance(4)).all()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", KINDS.split())
def test_the_told_size_is_near_the_truth_and_errs_low(kind, channels):
    made = examples(kind, channels, 40)
    sigma, covariance, level = made.told(4)
    noise = (made.noisy - made.target).flatten(1)
    sizes = noise.square().mean(1).sqrt()
    assert torch.linalg.eigvalsh(covariance).min() > -1e-4
    np.testing.assert_allclose(level.square().mean((1, 2, 3)), 1, rtol=1e-4)
    ratios = sigma.flatten() / sizes
    assert 0.8 < ratios.median() < 1.1 and ratios.min() > 0.3
    assert abs((noise.mean(1) / sizes).mean()) < 0.03


@pytest.mark.parametrize("kind", ["exact", "white", "correlated"])
def test_the_truth_is_marked_as_told_where_it_is_told(kind):
    made = examples(kind, 3, 40, side=16)
    truth = made.truth
    same = (made.level == truth.level).flatten(1).all(1)
    same &= (made.spectrum.power == truth.spectrum.power).flatten(1).all(1)
    assert 0 < truth.is_told.sum() < 40 and same.tolist() == truth.is_told.tolist()
    assert truth.holds[truth.is_told].all()


def test_kinds_get_their_shares_even_of_a_few_crops():
    counts = Counter()
    for seed in range(60):
        runs = list(simulate(draws(3, seed), torch.zeros(3, 1, 16, 16), "mixed"))
        assert [i for run, _ in runs for i in range(3)[run]] == [0, 1, 2]
        counts.update(made.truth is None for _, made in runs for _ in made.noisy)
    assert counts[True] / 180 == pytest.approx(ODDS[noises.uneven][2] / 100, abs=0.05)


def test_cells_blur_a_step_and_keep_both_sides():
    variance = torch.tensor([1.0, 100.0]).repeat_interleave(48)[:, None].expand(20, 1, 96, 96)
    for level in in_cells(draws(20), variance)[:, 0, :, 0].numpy():
        np.testing.assert_allclose(level[[0, 23, 72, 95]], [1, 1, 10, 10], rtol=1e-5)
        assert np.diff(level).max() <= 9 / 16 + 1e-5


@pytest.mark.parametrize("sigma", [None, 1e-3, 1e3])
@pytest.mark.parametrize("channels", [1, 3])
def test_any_sketch_under_any_noise_is_finite(channels, sigma):
    clean = drawings.sketches(draws(300), 16, channels)
    clean[::4] = 0
    for _, made in simulate(draws(300), clean, "all", sigma and torch.full((300, 1, 1, 1), sigma)):
        size, *told = made.told(6)
        assert (size > 0).all() and all(
            a.isfinite().all() for a in (*told, made.noisy, made.target)
        )


def test_blurs_and_smooth_fields_are_scipys_and_pillows():
    images, widths = draws(3).white((3, 2, 16, 20)), np.array([0, 0.7, 5])
    for image, width, found in zip(
        images, widths, blurred(images, draws(3).each(widths)), strict=True
    ):
        expected = on_arrays.blurred(image.permute(1, 2, 0).numpy(), width)
        np.testing.assert_allclose(found.permute(1, 2, 0), expected, atol=1e-5)
    found = HostDraws.of(np.random.default_rng(0)).smooth_field((1, 1, 30, 40), 7.3)
    expected = on_arrays.smooth_field(np.random.default_rng(0), (30, 40), 7.3)
    np.testing.assert_allclose(found[0, 0], expected[..., 0], atol=1e-4)


@pytest.mark.parametrize(
    ("channels", "quality", "sampling"), [(1, 10, 0), (3, 30, 2), (3, 75, 1), (3, 90, 0)]
)
def test_jpeg_is_libjpegs(channels, quality, sampling):
    pixels, file = noisy_bytes(60, 44, channels), io.BytesIO()
    padded = np.pad(pixels, [(6, 0), (12, 0), (0, 0)], "reflect").squeeze()
    Image.fromarray(padded).save(file, "JPEG", quality=quality, subsampling=sampling)
    expected = np.atleast_3d(np.asarray(Image.open(file), np.float32))[6:, 12:]
    steps = [(1, 1), (1, 2), (2, 2)][sampling]
    coding = Jpeg(np.array([quality]), np.array([steps]), np.array([[3, 6]]))
    found = coding(torch.tensor(pixels).permute(2, 0, 1)[None].float())[0].permute(1, 2, 0).numpy()
    # One term in some hundred lies so near the middle of two steps that it is rounded otherwise.
    assert rms(found - expected) < 0.3 * rms(expected - pixels)
    assert rms(found - pixels) == pytest.approx(rms(expected - pixels), rel=0.02)


def test_a_camera_leaves_more_noise_on_edges_than_on_flat_areas():
    clean = np.full((64, 130, 3), 120.0)
    clean[:, :64] += 25 * np.sign(np.sin(np.arange(64) + 0.5))[:, None]
    lumas = [camera_noise(np.random.default_rng(seed), clean).mean(2) for seed in range(20)]
    assert lumas[0].shape == (64, 130) and lumas[0].dtype == np.float32
    assert 1.2 < np.median([rms(luma[:, :64]) / rms(luma[:, 72:]) for luma in lumas]) < 2.5
