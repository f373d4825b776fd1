import dask.array as da
import numpy as np
import pytest
import torch
from scipy import ndimage

import fewatoms as fa
from fewatoms.denoising.analysis import stripes
from tests import phantoms
from tests.scenes import noisy, rms


def denoise(image, *arguments, **options):
    return fa.denoise(image, *arguments, threads=1, **options)


def landscape(side=160, seed=0):
    rng = np.random.default_rng(seed)
    grass = ndimage.gaussian_filter(rng.normal(0, 40, (side, side)), 1.2)
    return (
        120 + 70 * phantoms.regions(rng, side, 14) + grass * (np.arange(side) > side / 2)[:, None]
    )


def striped(scene, kind="offsets", size=5.0):
    return phantoms.column_stripes(np.random.default_rng(1), scene, kind, size)


def decibels_behind(result, reference, clean):
    return 20 * np.log10(rms(result - clean) / rms(reference - clean))


@pytest.mark.parametrize(
    ("kind", "size"), [("offsets", 0), ("offsets", 5), ("gains", 4), ("few", 10), ("periodic", 5)]
)
def test_it_is_nearly_as_good_as_without_stripes(kind, size):
    clean = landscape()
    result = denoise(noisy(striped(clean, kind, size), 12), stripes="columns")
    assert decibels_behind(result, denoise(noisy(clean, 12)), clean) < (1 if size else 0.1)


def test_rows_are_columns_turned_and_both_go_together():
    clean = landscape()
    image = noisy(striped(clean), 12)
    across, down = denoise(image, 0.0, stripes="columns"), denoise(image.T, 0.0, stripes="rows")
    np.testing.assert_allclose(across, down.T, atol=1e-3)
    result = denoise(striped(image.T, "offsets", 4).T, stripes="both")
    assert decibels_behind(result, denoise(noisy(clean, 12)), clean) < 1.5


@pytest.mark.parametrize("size", [0, 5])
def test_real_vertical_edges_stay(size):
    clean = np.full((128, 160), 80.0)
    clean[:, 50:] += 25
    clean[:, 110:] -= 60
    clean[10:50, 80] += 40
    result = denoise(noisy(striped(clean, size=size), 5), stripes="columns")
    steps = np.diff(result.mean(0))
    assert steps[[49, 109]] == pytest.approx([25, -60], rel=0.15)
    assert np.mean(result[12:48, 80] - result[12:48, 78]) == pytest.approx(40, rel=0.15)


def test_no_data_fill_and_saturated_areas_get_no_stripes():
    image = noisy(striped(landscape()), 5)
    image[:40, :60], image[100:, 120:], image[60:70, 20:90] = 0, 999, 7
    image = image.round().clip(0, 255).astype(np.uint8)
    result = denoise(image, stripes="both", nodata=7)
    for area in np.s_[:40, :60], np.s_[100:, 120:], np.s_[60:70, 20:90]:
        np.testing.assert_array_equal(result[area], image[area])
    assert result.dtype == np.uint8 and rms(result - 1.0 * image) > 4


def test_each_band_has_its_own_and_those_not_asked_for_stay(tmp_path):
    clean = np.stack([landscape(96, seed) for seed in range(2)], -1)
    image = noisy(clean + np.random.default_rng(0).normal(0, 10, (96, 2)), 3)
    np.save(tmp_path / "a.npy", image)
    fa.denoise_file(tmp_path / "a.npy", stripes="columns", channel_axis=-1, bands=[2])
    result = np.load(tmp_path / "a.denoised.npy")
    np.testing.assert_array_equal(result[..., 0], image[..., 0])
    assert rms((result - clean)[..., 1]) < 0.5 * rms(image - clean)


def test_a_mosaic_keeps_its_colours():
    clean = landscape(128) * np.tile([[0.5, 1], [1, 0.3]], (64, 64))
    image = noisy(striped(clean), 2)
    assert rms(denoise(image, stripes="columns") - clean) < 0.6 * rms(image - clean)


def test_stripes_that_wander_go_too():
    rng, clean = np.random.default_rng(0), landscape()
    drift = ndimage.gaussian_filter1d(rng.normal(0, 35, clean.shape), 12, axis=0)
    image = noisy(striped(clean) + drift, 5)
    told, found = (denoise(image, noise, stripes="columns") for noise in (5.0, None))
    assert rms(found - clean) < 0.85 * rms(told - clean)


@pytest.mark.parametrize("moves", [False, True])
def test_frames_lose_shared_stripes_and_their_own(moves):
    rng, scene = np.random.default_rng(0), landscape(192)
    clean = phantoms.panned(scene, 8, 96) if moves else np.stack([scene[48:144, 48:144]] * 8)
    pattern = rng.normal(0, 8, 96) + rng.normal(0, 8, (8, 96, 1))
    even = noisy(clean, 4)
    result = denoise(even + pattern, 0.0, axes="TYX", stripes="both")
    assert np.std(result - even) < 0.35 * pattern.std()


def test_a_fixed_pattern_goes_if_the_scene_moves():
    clean = phantoms.panned(landscape(256), 24, 96)
    pattern, even = np.random.default_rng(5).normal(0, 8, (96, 96)), noisy(clean, 4)
    moving, still = (
        denoise(frames + pattern, 0.0, axes="TYX", stripes="columns") - frames
        for frames in (even, even - clean + clean[0])
    )
    assert rms(moving) < 0.35 * pattern.std() < 0.4 * rms(still)


def test_strips_chunks_and_tensors_agree(monkeypatch):
    image = noisy(striped(landscape(128)), 5).astype(np.float32)
    whole = denoise(image, 5.0, stripes="both")
    monkeypatch.setattr(stripes, "_STRIP_VALUES", 2**12)
    lazy = fa.denoise(da.from_array(image, chunks=64), 5.0, stripes="both").compute()
    assert rms(lazy - whole) < 0.1
    assert rms(denoise(torch.tensor(image), 5.0, stripes="both").numpy() - whole) < 0.1


@pytest.mark.parametrize("shape", [(1, 50), (3, 3), (50, 2), (9, 12), (3, 5, 6)])
def test_tiny_images_stay_finite(shape):
    image = np.random.default_rng(0).normal(100, 5, shape)
    image.flat[0] = np.nan
    result = denoise(image, stripes="both")
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(image))


@pytest.mark.parametrize(
    ("size", "turned", "option", "note"),
    [
        (0, False, "none", ""),
        (6, False, "none", "columns look striped (--stripes columns"),
        (6, True, "none", "rows look striped (--stripes rows"),
        (6, True, "columns", "rows look striped (--stripes both"),
        (6, True, "rows", ""),
    ],
)
def test_stripes_that_were_not_asked_for_are_reported(tmp_path, size, turned, option, note):
    image = noisy(striped(landscape(128), size=size), 8)
    np.save(tmp_path / "a.npy", image.T if turned else image)
    (outcome,) = fa.denoise_file(tmp_path / "a.npy", stripes=option)
    assert note in outcome.message and ("look striped" in outcome.message) == bool(note)


def test_strength_0_changes_nothing():
    image = noisy(striped(landscape(64)), 5)
    np.testing.assert_array_equal(denoise(image, stripes="both", strength=0), image)
