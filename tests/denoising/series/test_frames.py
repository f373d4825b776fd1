"""Frames are mixed as far as that helps, and keep what is their own."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import fewatoms as fa
from tests.scenes import hit, noisy, rms
from tests.series import blob, cells, denoise, findings, gains, moved, picture, still


@pytest.mark.parametrize(("count", "least"), [(2, 1.2), (5, 3.5), (20, 7)])
def test_a_still_scene_gains_with_every_frame(count, least):
    clean = still(count)
    assert gains(clean, noisy(clean, 15)).min() > least


def test_counts_of_active_cells_beat_any_blur():
    light = cells()
    counts = np.random.default_rng(1).poisson(light).astype(np.float32)
    blurs = (ndimage.gaussian_filter(counts, (t, s, s)) for t in (0.5, 1, 2) for s in (0.7, 1, 1.5))
    assert rms(denoise(counts) - light) < 0.6 * min(rms(blur - light) for blur in blurs)


@pytest.mark.parametrize("count", [3, 8, 60])
@pytest.mark.parametrize(("radius", "height"), [(1.5, 100), (6, 30)])
def test_a_flash_stays_in_its_frame(count, radius, height):
    clean, flash = still(count), height * blob(30, 37, radius)
    frames = noisy(clean, 10)
    without = denoise(frames)
    frames[1] += flash
    kept = ((denoise(frames) - without) * flash).sum((1, 2)) / (flash**2).sum()
    assert kept[1] > 0.9
    assert abs(np.delete(kept, 1)).max() < 0.1


def test_a_faint_activation_keeps_its_size():
    design, patch = np.arange(80) // 8 % 2, blob(20, 40, 4) > 0.5
    frames = noisy(still(80), 10)
    change = denoise(frames + 7.0 * design[:, None, None] * patch) - denoise(frames)
    course = change[:, ndimage.binary_erosion(patch)].mean(1)
    assert np.polyfit(design, course, 1)[0] > 0.88 * 7


def test_unrelated_pages_stay_apart_unless_asked():
    clean = np.stack([np.rot90(picture(seed=seed), seed) for seed in range(5)])
    pages = noisy(clean, 10)
    alone = denoise(pages, frames="separate")
    assert np.array_equal(denoise(pages), alone)
    assert "frames mixed" in findings(pages, frames="together").describe()
    assert rms(denoise(pages, frames="together") - clean) < 1.03 * rms(alone - clean)


def test_separate_mixes_nothing(float32):
    frames = noisy(still(4), 10)
    result = denoise(frames, noise=10.0, frames="separate")
    assert np.allclose(result[2], fa.denoise(frames[2], 10.0), atol=1e-3)


def fading(maps, count=14):
    courses = np.exp(np.sin(np.outer(np.arange(count) / 3, [1, 1.5, 2]) + np.arange(0, 6, 2)))
    return np.tensordot(courses, maps, 1)


def test_lone_photons_in_a_movie_keep_their_law():
    maps = np.stack([np.rot90(picture(seed=seed), seed) for seed in range(3)])
    light = 0.3 * fading((maps / maps.max()) ** 6) * np.linspace(1, 0.02, 14)[:, None, None]
    counts = np.random.default_rng(0).poisson(light).astype(np.float32)
    result = denoise(counts)
    assert "Poisson" in findings(counts).describe()
    assert rms(result - light) < 0.35 * rms(counts - light)


@pytest.mark.parametrize("sigma", [0, 1, 4])
def test_textures_whose_contrast_changes_are_not_noise(sigma):
    maps = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 40, (3, 64, 64)), (0, 1, 1))
    clean = fading(100 + maps)
    assert rms(denoise(noisy(clean, sigma)) - clean) < max(0.6 * sigma, 0.1)


def test_a_stranger_and_a_cut_harm_no_frame():
    clean = np.concatenate([still(4), still(1, seed=1).swapaxes(1, 2), still(4, seed=2)[:, ::-1]])
    found = gains(clean, noisy(clean, 15))
    assert found[4] > -0.1 and np.delete(found, 4).min() > 2.5


@pytest.mark.parametrize("given", [{}, {"noise": 15.0}], ids=["estimated", "given"])
def test_frames_that_share_their_noise_stay_apart(given):
    noise = noisy(np.zeros((8, 64, 64)), 15)
    for shared in noise[::2].repeat(2, 0), 2 * ndimage.uniform_filter1d(noise, 4, 0, mode="wrap"):
        assert "mixed" not in findings(still(8) + shared, **given).describe()


def test_a_fixed_pattern_is_still_removed():
    clean = np.stack([ndimage.gaussian_filter(picture(96, 96), 3)] * 6)
    frames = noisy(clean, 10) + noisy(0 * clean[0], 10, seed=2)
    assert gains(clean, frames).min() > 0


def test_a_fixed_pattern_far_above_the_changing_noise_is_removed():
    clean = np.stack([ndimage.gaussian_filter(picture(96, 96), 3)] * 6)
    frames = noisy(clean, 3) + noisy(0 * clean[0], 12, seed=2)
    assert rms(denoise(frames) - clean) < 3


def test_a_texture_is_not_taken_for_noise():
    texture = 100 + 40 * ndimage.gaussian_filter(noisy(np.zeros((64, 64)), 1, seed=5), 0.6)
    frames = noisy(np.stack([texture] * 6), 2)
    assert fa.estimate_noise(frames, axes="TYX").sigma == pytest.approx(2, rel=0.1)
    removed = (frames - denoise(frames)).reshape(6, -1)
    assert np.corrcoef(removed)[0, 1:].max() < 0.05


def test_frames_outside_the_sample_may_have_other_noise():
    clean, sigmas = still(64, 40, 40), np.full((64, 1, 1), 12.0)
    sigmas[1], sigmas[62] = 1, 40
    errors = np.sqrt(((denoise(clean + sigmas * noisy(0 * clean, 1)) - clean) ** 2).mean((1, 2)))
    assert errors[1] < 1.05 and errors[62] < 4 and errors.mean() < 2


def test_a_quiet_frame_is_no_worse_for_its_noisy_neighbours():
    clean = ndimage.gaussian_filter(still(4), (0, 1, 1))
    sigmas = np.reshape([1, 40, 15, 5], (4, 1, 1))
    found = gains(clean, clean + sigmas * noisy(0 * clean, 1))
    assert found[0] > -0.1 and found[1:].min() > 5


def test_shake_is_undone_and_each_frame_stays_in_place():
    clean = moved(np.random.default_rng(0).integers(-5, 6, (40, 2)), 64)
    frames = noisy(clean, 15)
    assert findings(frames).describe().endswith("frames mixed")
    assert gains(clean, frames).min() > 3


def test_motion_is_followed_with_no_ghost():
    clean = moved([(1.3 * t, -0.6 * t) for t in range(6)], turn=0.01)
    for t in range(6):
        clean[t, 30:42, 8 + 11 * t : 20 + 11 * t] = 250
    frames = noisy(clean, 15)
    assert "following their motion" in findings(frames).describe()
    assert gains(clean, frames).min() > 1.5
    assert abs((denoise(frames) - clean)[2, 32:40, 44:50].mean()) < 4


def test_particles_that_wander_are_not_smeared():
    rng = np.random.default_rng(0)
    places = rng.uniform(8, 72, (25, 2)) + rng.normal(0, 2, (6, 25, 2)).cumsum(0)
    y, x = np.indices((80, 80))[..., None, None]
    spots = np.exp(-((y - places[..., 0]) ** 2 + (x - places[..., 1]) ** 2) / 4.5)
    clean = 40 * np.moveaxis(spots.sum(3), 2, 0)
    assert gains(clean, noisy(clean, 10), noise=10.0).mean() > -0.1


def test_volumes_are_mixed_and_each_channel_decides_for_itself():
    volume = ndimage.gaussian_filter(noisy(np.zeros((7, 24, 24)), 400, seed=3), 1.5)
    alike = np.stack([volume] * 4)
    unlike = np.stack([volume, volume[::-1, ::-1], -volume[:, :, ::-1], volume.swapaxes(1, 2)])
    clean = np.stack([alike, unlike])
    found = gains(clean, noisy(clean, 10), "CTZYX", noise=10.0)
    assert found[0] > 2 and found[1] == 0


@pytest.mark.parametrize("axes", ["YXT", "XTY", "YXZT", "TQYX"])
def test_axes_in_any_order(axes):
    clean = np.stack([still(6, 40, 48)] * 2, 1)
    own = "T" + ("Q" if "Q" in axes else "Z") + "YX"
    clean, own = (clean, own) if len(axes) == 4 else (clean[:, 0], "TYX")
    frames, order = noisy(clean, 15), [own.index(axis) for axis in axes]
    expected = denoise(frames, own, noise=15.0)
    assert rms(expected - clean) < 5
    found = denoise(frames.transpose(order), axes, noise=15.0)
    assert np.allclose(found, expected.transpose(order), atol=0.01)


@pytest.mark.parametrize("axes", ["TYX", "TZYX"])
def test_holes_stay_as_they_are(axes):
    clean = still(6) if axes == "TYX" else np.stack([still(6)] * 2, 1)
    frames, valid = noisy(clean, 15), np.tri(64, 64, 40, bool)
    frames[2, ..., 10:30, 10:30] = np.nan
    result = denoise(frames, axes, valid=valid)
    assert np.array_equal(np.isnan(result), np.isnan(frames))
    assert np.array_equal(result[..., ~valid], frames[..., ~valid])
    assert rms(np.nan_to_num(result - clean)[..., valid]) < 5.5


@pytest.mark.parametrize(
    "options",
    [{"method": "ksvd"}, {"strength": 1.3}, {"noise": "white"}, {"keep_faint": True}],
    ids=str,
)
def test_other_settings_gain_too(options):
    clean = still(6, 48, 48)
    assert gains(clean, noisy(clean, 15), **options).min() > 2.5


def test_a_higher_strength_removes_more():
    frames = noisy(still(6, 48, 48), 15)
    plain, strong = (rms((frames - denoise(frames, strength=s)).mean(0)) for s in (1, 2))
    assert strong > 1.2 * plain


def test_colour_with_impulses():
    clean = still(5, 48, 48)[..., None] * [0.8, 1.0, 1.1]
    frames = hit(noisy(clean, 10).clip(1, 254).astype(np.uint8), 0.03)[0].astype(np.uint8)
    assert gains(clean, frames, "TYXS").min() > 2


def test_a_wrong_choice_is_refused():
    with pytest.raises(fa.InputError, match="frames"):
        denoise(still(2), frames="all")


@pytest.mark.parametrize(("width", "count"), [(1.2, 100), (1.5, 150), (1.9, 100)])
def test_particles_that_jiggle_are_not_taken_for_noise(width, count):
    rng = np.random.default_rng(count)
    places = rng.uniform(0, 112, (count, 2)) + rng.normal(0, 0.3, (24, count, 2)).cumsum(0)
    profiles = np.exp(-((places[..., None] - np.arange(112)) ** 2) / (2 * width**2))
    light = 10 + 200 * np.einsum("tny,tnx->tyx", profiles[:, :, 0], profiles[:, :, 1])
    assert gains(light, noisy(rng.poisson(light), 2)).mean() > -0.2


@pytest.mark.parametrize("memory", [0.5, 0.9])
def test_white_noise_that_lingers_is_removed(memory):
    clean, noise = still(16), noisy(0 * still(16), 15)
    for before, now in itertools.pairwise(noise):
        now[:] = memory * before + (1 - memory**2) ** 0.5 * now
    alone = np.stack([fa.denoise(frame) for frame in clean + noise])
    assert rms(denoise(clean + noise) - clean) < 1.05 * rms(alone - clean)


@pytest.mark.parametrize("dark", [0.005, 0.05])
def test_dark_parts_of_a_movie_that_hold_lone_photons_gain_too(dark):
    light = np.where(np.arange(64) < 18, dark, still(4) / 10)
    counts = np.random.default_rng(0).poisson(light).astype(np.float32)
    assert rms(denoise(counts) - light) < 0.5 * rms(counts - light)
