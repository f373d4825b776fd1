"""The ksvd method on its own, told the noise, against a plain version of the same sums."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import convolve
from scipy.signal import correlate2d

import fewatoms as fa
from fewatoms.base.tile import Tile, grown, within
from fewatoms.errors import InputError
from fewatoms.methods.ksvd import KSVD
from fewatoms.methods.ksvd.whitening import Whitening, without_means
from fewatoms.methods.protocol import Scene
from fewatoms.noise import GaussianNoise
from tests import scenes
from tests.scenes import rms

BLUR = np.outer([1, 2, 1], [1, 2, 1]) / 6


def white(channels=1, **volume):
    return Scene(GaussianNoise.white(1.0, channels), 20.0, **volume)


def blurred():
    return Scene(GaussianNoise(correlate2d(BLUR, BLUR)[..., None, None]), 20.0)


def picture(height=96, width=112, channels=1):
    """In sigmas, with stripes that no few cosines describe."""
    y, x = np.mgrid[:height, :width]
    stripes = 2.5 * np.sign(np.sin((x + 0.45 * y) / 1.7)) * (y > height / 3)
    return (scenes.scene(height, width, channels) / 10 - 12 + stripes[..., None])[None]


def noise_like(clean):
    return np.random.default_rng(1).standard_normal(clean.shape)


def tile_of(pixels, **extras):
    return replace(Tile.whole(pixels.astype(np.float32)), **extras)


def denoised(pixels, method=None, scene=None, **extras):
    tile, scene = tile_of(pixels, **extras), scene or white(pixels.shape[-1])
    return (method or KSVD()).fit([tile], scene, 1).stage(scene)(tile)


CLEAN = picture()
NOISY = CLEAN + noise_like(CLEAN)


@pytest.fixture(scope="module")
def fitted():
    return KSVD(n_iter=3).fit([tile_of(NOISY)], white())


def test_the_papers_method_equals_a_plain_version(fitted):
    image = NOISY[0, 20:60, :44, 0]
    patches = sliding_window_view(image, (8, 8)).reshape(-1, 64)
    means = patches.mean(axis=1, keepdims=True)
    codes = fa.encode(patches - means, fitted.atoms, fa.OMP(max_error=8 * 1.15))
    estimates = (codes.reconstruct(fitted.atoms) + means).reshape(33, 37, 8, 8)
    weight = 30 / (255 / 20)
    total, count = weight * image, np.full_like(image, weight)
    for y, x in np.ndindex(33, 37):
        total[y : y + 8, x : x + 8] += estimates[y, x]
        count[y : y + 8, x : x + 8] += 1
    method = replace(fitted, gain=1.15, weighted=False, blend=30)
    difference = denoised(image[None, ..., None], method)[0, ..., 0] - total / count
    assert rms(difference[7:-7, 7:-7]) < 1e-3


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 0.3),
        ({"update": "exact", "n_iter": 2}, 0.3),
        ({"init": "random"}, 0.3),
        ({"init": "kmeans"}, 0.3),
        ({"patch_size": 5, "n_atoms": 50}, 0.45),
        ({"patch_size": 17, "n_atoms": 64, "stride": 2}, 0.5),
        ({"stride": 3}, 0.5),
        ({"n_nonzero": 3}, 0.55),
        ({"n_nonzero": 5, "gain": 1.15}, 0.3),
        ({"coder": "lars", "n_atoms": 64}, 0.5),
        ({"coder": "ista", "n_atoms": 64, "n_patches": 2000}, 0.5),
        ({"coder": "fista", "n_atoms": 64, "n_patches": 2000}, 0.5),
    ],
    ids=str,
)
def test_every_setting_removes_most_of_the_noise(settings, limit):
    assert rms(denoised(NOISY, KSVD(**settings)) - CLEAN) < limit


def test_learned_atoms_beat_the_dct(fitted):
    learned, fixed = (rms(denoised(NOISY, method) - CLEAN) for method in (fitted, KSVD(n_iter=0)))
    assert learned < 0.8 * fixed


def test_a_fit_holds_unit_atoms_and_its_errors(fitted):
    assert fitted.patch_shape == (1, 8, 8, 1)
    assert fitted.atoms.shape == (256, 64)
    assert np.allclose(np.linalg.norm(fitted.atoms, axis=1), 1, atol=1e-5)
    assert np.allclose(fitted.atoms.mean(axis=1), 0, atol=1e-6)
    assert len(fitted.errors) == 3
    assert fitted.fit([tile_of(-NOISY)], white()) is fitted


def test_learning_stops_at_the_residual():
    def iterations(tol):
        method = KSVD(n_nonzero=4, n_iter=3, n_atoms=64, tol=tol)
        return len(method.fit([tile_of(NOISY)], white()).errors)

    assert (iterations(1.0), iterations(0.5)) == (1, 3)


def test_a_very_small_image_learns_only_if_asked():
    small = [tile_of(NOISY[:, 50:90, :40])]
    assert len(KSVD().fit(small, white()).errors) == 0
    assert len(KSVD(n_iter=2).fit(small, white()).errors) == 2


def test_learning_starts_from_given_atoms(fitted):
    for start in fitted, fitted.atoms:
        again = KSVD(init=start, n_iter=0).fit([tile_of(NOISY)], white())
        assert np.allclose(again.atoms, fitted.atoms, atol=1e-5)
    assert KSVD(init=np.eye(36)).fit([tile_of(NOISY)], white()).patch_shape == (1, 6, 6, 1)


def test_the_seed_decides_and_the_threads_do_not():
    samples = [tile_of(NOISY[:, :48]), tile_of(NOISY[:, 48:])]

    def atoms(rng, threads):
        return KSVD(init="random", rng=rng).fit(samples, white(), threads).atoms

    assert np.array_equal(atoms(0, 1), atoms(0, 2))
    assert not np.allclose(atoms(0, 1), atoms(1, 1))


def test_holes_are_not_learned_from():
    valid = np.ones(NOISY.shape, bool)
    valid[:, 40:70, 30:60] = False
    first, second = (
        KSVD().fit([tile_of(np.where(valid, NOISY, filling), valid=valid)], white()).atoms
        for filling in (0, 50 * noise_like(NOISY))
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("stride", [1, 3, 8])
@pytest.mark.parametrize("shape", [(1, 8, 8, 1), (1, 9, 9, 2), (3, 8, 8, 1)], ids=str)
def test_tiles_equal_the_whole(shape, stride):
    clean = picture(50, 61, shape[3]).repeat(11 if shape[0] > 1 else 1, axis=0)
    level = np.broadcast_to(np.linspace(0.7, 1.5, 61, dtype=np.float32), clean.shape[:3])
    whole, scene = tile_of(clean + noise_like(clean), level=level), white(shape[3], depth=11)
    method = KSVD(stride=stride, n_iter=0, patch_shape=shape)
    stage = method.fit([whole], scene).stage(scene)
    expected, slices = stage(whole), slice(len(clean) // 3, len(clean) // 2 + 1)
    for rows, columns in (slice(0, 16), slice(24, 40)), (slice(16, 43), slice(48, 61)):
        core = slices, rows, columns
        outer = grown(core, stage.halo, clean.shape)
        origin = tuple(part.start for part in outer)
        tile = Tile(whole.pixels[outer], within(core, outer), origin, level=level[outer])
        assert np.allclose(stage(tile), expected[core], atol=1e-4)


@pytest.mark.parametrize("size", [(1, 50), (8, 30), (7, 7), (2, 1)], ids=str)
def test_images_smaller_than_a_patch(size):
    noise = noise_like(np.empty((1, *size, 1)))
    result = denoised(3 + noise, level=np.ones((1, *size), np.float32))
    assert result.shape == noise.shape
    assert rms(result - 3) < rms(noise)


@pytest.mark.parametrize("channels", [2, 3, 7])
def test_channels_gain_from_each_other(channels):
    clean = picture(channels=channels)
    noisy = clean + noise_like(clean)
    assert rms(denoised(noisy) - clean) < 0.95 * rms(denoised(noisy[..., :1]) - clean[..., :1])


def test_an_offset_in_each_channel_passes_through():
    noisy, offsets = picture(40, 40, 3) + noise_like(picture(40, 40, 3)), np.array([-900, 0, 500])
    fixed = KSVD(n_iter=0)
    assert rms(denoised(noisy + offsets, fixed) - offsets - denoised(noisy, fixed)) < 0.01


def test_whitened_noise_is_white():
    shape, noise = (2, 4, 4, 1), convolve(noise_like(np.empty((800, 400))), BLUR)
    patches = noise.reshape(2, 100, 4, 100, 4).transpose(1, 3, 0, 2, 4).reshape(-1, 32)
    patches, whitening = without_means(patches, shape), Whitening.of(blurred().noise, shape)
    whitened = whitening.whiten(patches / whitening.unit)
    variances = np.linalg.eigvalsh(np.cov(whitened.T))[1:]
    assert np.allclose(variances, np.sort(whitening.variances), rtol=0.15)
    assert np.allclose(whitening.colour(whitened) * whitening.unit, patches, atol=1e-4)


def test_correlated_noise_is_removed_once_it_is_known(fitted):
    noisy = CLEAN + convolve(noise_like(CLEAN), BLUR[None, ..., None])
    as_white = rms(denoised(noisy) - CLEAN)
    assert rms(denoised(noisy, scene=blurred()) - CLEAN) < 0.8 * as_white
    assert rms(denoised(noisy, fitted, blurred()) - CLEAN) < 0.8 * as_white


def test_a_level_is_the_same_as_stronger_noise(fitted):
    method, level = replace(fitted, blend=30), np.full(NOISY.shape[:3], 30, np.float32)
    stronger = Scene(GaussianNoise.white(30.0), 20.0)
    expected = denoised(30 * NOISY, method, stronger)
    assert rms(denoised(30 * NOISY, method, level=level) - expected) < 0.1


def test_noise_that_varies_across_the_image():
    level = np.broadcast_to(np.geomspace(0.4, 2.5, 112, dtype=np.float32), CLEAN.shape[:3])
    noisy = CLEAN + level[..., None] * noise_like(CLEAN)
    assert rms(denoised(noisy, level=level) - CLEAN) < 0.6 * rms(denoised(noisy) - CLEAN)


@pytest.mark.parametrize("settings", [{}, {"n_nonzero": 2}, {"n_atoms": 4}], ids=str)
def test_detail_that_the_atoms_cannot_describe_is_kept(settings):
    detail = 1e4 * noise_like(np.empty((1, 24, 24, 1)))
    assert rms(denoised(detail, KSVD(**settings)) - detail) < 1.2


def test_saved_and_pickled_copies_give_the_same(fitted):
    tile, method = tile_of(NOISY), replace(fitted, rng=np.random.default_rng(), stride=2)
    expected = method.stage(blurred())(tile)
    assert np.array_equal(KSVD.from_arrays(method.to_arrays()).stage(blurred())(tile), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(method.stage(blurred())))(tile), expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"patch_size": 1}, "patch_size"),
        ({"patch_size": 4, "stride": 5}, "gaps"),
        ({"stride": 9}, "gaps"),
        ({"patch_size": 100}, "lower patch_size"),
        ({"n_iter": -1}, "n_iter"),
        ({"n_atoms": 2.5}, "n_atoms"),
        ({"gain": 0}, "gain"),
        ({"gain": 1e200}, "gain"),
        ({"tol": np.nan}, "tol"),
        ({"rng": "seed"}, "rng"),
        ({"coder": "mp"}, "coder"),
        ({"coder": "lars", "n_nonzero": 5}, "n_nonzero is for the omp coder"),
        ({"init": "wavelets"}, "init"),
        ({"init": KSVD()}, "not been fitted"),
        ({"init": np.eye(50)}, "50 entries"),
        ({"init": np.eye(64), "n_atoms": 5}, "init has 64"),
        ({"init": np.full((4, 64), np.nan)}, "finite"),
        ({"atoms": np.eye(64), "patch_shape": (1, 7, 7, 1)}, "does not describe"),
        ({"atoms": np.eye(48), "patch_shape": (1, 4, 4, 3)}, "3 channel"),
        ({"atoms": np.eye(64), "patch_shape": (4, 4, 4, 1)}, "several slices"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        denoised(NOISY, KSVD(**settings))
