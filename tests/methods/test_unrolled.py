import pickle
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.base.parallel import in_waves
from fewatoms.base.tile import Tile
from fewatoms.errors import FileError, InputError
from fewatoms.kernels.dot import Dots
from fewatoms.kernels.narrow import DOTS
from fewatoms.methods.protocol import Scene
from fewatoms.methods.unrolled import stream
from fewatoms.methods.unrolled.precision import needed
from fewatoms.methods.unrolled.stage import UnrolledStage
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.simulation import blur_kernel, gaussian_field
from fewatoms.weights import Shape, Weights, shipped
from tests.methods import reference_unrolled as reference
from tests.scenes import noisy, rms, scene

SIGMA = 10.0


def noise_of(channels, correlated):
    if not correlated:
        return GaussianNoise.white(SIGMA, channels)
    lags = NoiseModel.filtered(SIGMA, blur_kernel(0.8) * np.linspace(0.2, 1, 9)).gaussian
    return GaussianNoise(lags.autocovariance * (0.5 * np.eye(channels) + 0.5))


def noisy_scene(height, width, noise):
    clean = scene(height, width, noise.channels)
    return (clean + gaussian_field(noise, (height, width))).astype(np.float32)


def stage_for(noise, **settings):
    return fa.Unrolled(**settings).stage(Scene(noise, 255))


def random_weights(shape):
    rng = np.random.default_rng(0)
    return Weights(**{name: rng.normal(0, 0.15, size) for name, size in shape.arrays().items()})


def assert_follows_the_reference(weights, noise, height, width, level=None, image=None):
    image = noisy_scene(height, width, noise) if image is None else image
    tile = replace(Tile.whole(image[None]), level=None if level is None else level[None])
    expected = reference.denoise(image, weights, noise.patch_covariance(weights.shape.side), level)
    stage = UnrolledStage(weights, noise)
    local = SIGMA if level is None else SIGMA * level[..., None]
    with patch("fewatoms.methods.unrolled.stage.DOTS", Dots()):
        assert rms((stage(tile)[0] - expected) / local) < 0.001
    assert rms((stage(tile)[0] - expected) / local) < 0.025


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_shipped_weights_follow_the_reference(channels, correlated, fast):
    level = np.exp(np.linspace(-0.5, 0.5, 37 * 103, dtype=np.float32)).reshape(37, 103)
    assert_follows_the_reference(
        shipped(channels, fast), noise_of(channels, correlated), 37, 103, level
    )


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("contrast", [90, 130, 1000])
def test_rows_too_bright_for_16_bits_follow_the_reference(contrast, fast):
    noise = noise_of(1, False)
    image = noisy_scene(90, 40, noise)
    image[40:43, 10:13] += contrast * SIGMA
    image[70, 30] -= contrast * SIGMA
    assert_follows_the_reference(shipped(1, fast), noise, 90, 40, image=image)


@pytest.mark.parametrize("factor", [0.01, 0.13, 300])
def test_rounding_is_relative_to_each_patchs_level(factor):
    noise, level = noise_of(1, False), np.full((48, 48), factor, np.float32)
    image = factor * noisy_scene(48, 48, noise)
    assert_follows_the_reference(shipped(1, fast=True), noise, 48, 48, level, image)


def test_weights_with_features_of_any_size_lose_as_little():
    """Scaling a feature, and undoing that in the next layer, leaves the model as it was."""
    weights = shipped(1, fast=True)
    scale = np.exp(np.random.default_rng(0).uniform(-1, 3, weights.shape.width))
    grown = {name: getattr(weights, name) * scale for name in ("squeeze", "spectrum", "mix_bias")}
    grown |= {
        "mix": weights.mix * scale / scale[:, None],
        "expand": weights.expand / scale[:, None],
    }
    assert_follows_the_reference(replace(weights, **grown), noise_of(1, False), 64, 64)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_shipped_weights_need_only_bytes(channels, fast):
    """Or the first run would compile a second kernel."""
    assert needed(shipped(channels, fast), DOTS).fine_steps == 0


def test_weights_that_depend_on_a_features_last_digits_get_more_bits():
    """One large feature is added to all the others, and the next layer takes it off again."""
    weights = shipped(1, fast=True)
    hide = np.eye(weights.shape.width)
    hide[0, 1:] = 40
    squeeze, mix = weights.squeeze.copy(), weights.mix.copy()
    squeeze[0], mix[0] = squeeze[0] @ hide, np.linalg.inv(hide) @ mix[0]
    weights = replace(weights, squeeze=squeeze, mix=mix)
    assert needed(weights, DOTS).fine_steps == (Dots() != DOTS)
    assert_follows_the_reference(weights, noise_of(1, True), 260, 90)


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (8, 30), (7, 7), (230, 3), (2, 190)])
def test_any_size(size):
    assert_follows_the_reference(shipped(1), noise_of(1, False), *size)


@pytest.mark.parametrize(
    "shape", [(1, 2, 3, 1, 1), (3, 4, 21, 5, 7), (1, 8, 70, 4, 33), (3, 8, 16, 2, 80)]
)
def test_any_shape_of_model(shape):
    assert_follows_the_reference(random_weights(Shape(*shape)), noise_of(shape[0], True), 70, 111)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("channels", "correlated"), [(1, False), (1, True), (3, True)])
def test_a_core_equals_that_part_of_the_whole(channels, correlated, fast):
    noise = noise_of(channels, correlated)
    pixels, stage = noisy_scene(180, 187, noise)[None], stage_for(noise, fast=fast)
    whole = stage(Tile.whole(pixels))
    for rows, columns in [((64, 128), (64, 128)), ((0, 64), (128, 187)), ((71, 120), (55, 118))]:
        core = slice(0, 1), slice(*rows), slice(*columns)
        assert rms(stage(Tile(pixels, core)) - whole[core]) < 0.02 * SIGMA


def test_slices_are_denoised_alone_and_the_input_is_unchanged():
    pixels = np.stack([noisy(scene(24, 30, 1, seed), seed=seed) for seed in range(3)])
    pixels.flags.writeable = False
    stage = stage_for(noise_of(1, False))
    part = stage(Tile(pixels, (slice(1, 3), slice(0, 24), slice(0, 30))))
    assert part.dtype == pixels.dtype
    np.testing.assert_array_equal(part[1:], stage(Tile.whole(pixels[2:])))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_layout_of_the_pixels_in_memory_makes_no_odds(channels):
    noise = noise_of(channels, False)
    pixels, stage = noisy_scene(40, 46, noise)[None], stage_for(noise, fast=True)
    wider = np.pad(pixels, [(0, 0), (0, 0), (3, 4), (0, 0)], constant_values=np.nan)
    views = wider[:, :, 3:-4], pixels[:, ::-1].copy()[:, ::-1], np.asfortranarray(pixels)
    for view in views:
        np.testing.assert_array_equal(stage(Tile.whole(view)), stage(Tile.whole(pixels)))


def test_a_level_is_a_factor_on_sigma_and_may_be_zero(float32):
    noise = noise_of(1, False)
    tile, stage = Tile.whole(noisy_scene(32, 32, noise)[None]), stage_for(noise)
    raised = stage_for(noise.scaled(1 / 30))(replace(tile, level=np.full((1, 32, 32), 30.0)))
    np.testing.assert_allclose(raised, stage(tile), atol=0.01)
    np.testing.assert_allclose(
        stage(replace(tile, level=np.zeros((1, 32, 32)))), tile.pixels, atol=0.01
    )
    np.testing.assert_array_equal(stage_for(noise.scaled(0))(tile), tile.pixels)


def test_a_stage_survives_pickling():
    noise = noise_of(1, True)
    tile, stage = Tile.whole(noisy_scene(16, 16, noise)[None]), stage_for(noise)
    np.testing.assert_array_equal(stage(tile), pickle.loads(pickle.dumps(stage))(tile))


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("share", [1e-4, 1e-2, 0.5])
def test_stars_on_a_flat_sky_get_cleaner_and_the_sky_keeps_its_mean(share, fast):
    y, x = np.mgrid[:96, :96]
    clean = 0.1 + np.exp(-((y % 48 - 12) ** 2 + (x % 32 - 16) ** 2) / 3) * (y < 48)
    image = noisy(clean, share)
    result = fa.denoise(image, noise=share, method=fa.Unrolled(fast=fast))
    assert rms(result - clean) < 0.5 * share
    assert abs((result - image)[56:].mean()) < 0.05 * share


def test_the_result_follows_any_scale_and_offset(float32):
    image = noisy(scene(40, 48))
    moved = fa.denoise(image * 1e-6 - 3, noise=SIGMA * 1e-6, method="unrolled")
    np.testing.assert_allclose((moved + 3) * 1e6, fa.denoise(image, SIGMA, "unrolled"), atol=0.01)


@pytest.mark.parametrize(
    "method", [{}, {"fast": True}, {"weights": random_weights(Shape(1, 4, 9, 2, 5))}]
)
def test_a_saved_denoiser_keeps_its_weights(tmp_path, method):
    denoiser, image = fa.Denoiser(method=fa.Unrolled(**method), noise=SIGMA), noisy(scene(24, 24))
    denoiser.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(fa.load(tmp_path / "model.npz")(image), denoiser(image))


def test_weights_round_trip_and_damaged_files_are_refused(tmp_path):
    path = tmp_path / "weights.npz"
    shipped(1, fast=True).save(path)
    np.testing.assert_array_equal(Weights.load(path).mix, shipped(1, fast=True).mix)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(FileError, match="damaged"):
        Weights.load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mix", lambda a: a[:, :2]),
        ("expand", lambda a: a * np.nan),
        ("synthesis", lambda a: a * 1e30),
        ("analysis", lambda a: a[0]),
        ("squeeze", lambda a: a.astype(int)),
    ],
)
def test_unsound_weights_are_refused(name, change):
    weights = random_weights(Shape(1, 4, 9, 2, 5))
    with pytest.raises(InputError, match=name):
        replace(weights, **{name: change(getattr(weights, name))})


def test_unsound_settings_are_refused():
    with pytest.raises(InputError, match="not both"):
        fa.Unrolled(fast=True, weights=shipped(1))
    with pytest.raises(InputError, match="weights must be"):
        fa.Unrolled(weights="model.npz")
    with pytest.raises(InputError, match="1 channel"):
        fa.denoise(noisy(scene(24, 24, 3)), SIGMA, fa.Unrolled(weights=shipped(1)))


@pytest.mark.parametrize("shape", [(64, 64), (64, 64, 3)])
def test_texture_far_above_the_noise_is_not_made_worse(shape):
    rng = np.random.default_rng(0)
    clean = rng.random(shape)
    clean[32:] = 0.5
    given = clean + rng.normal(0, 1e-4, shape)
    before, after = given - clean, fa.denoise(given, 1e-4, "unrolled") - clean
    assert rms(after[:30]) < rms(before[:30]) * (1 + 1e-4)
    assert rms(after[40:]) < rms(before[40:]) / 2.5


@pytest.mark.parametrize("fast", [False, True])
def test_threads_that_share_a_tile_give_the_same_result(fast, monkeypatch):
    shared = []
    monkeypatch.setattr(stream, "_BAND_PATCHES", 100)
    monkeypatch.setattr(stream, "in_waves", lambda *all: shared.append(all[3]) or in_waves(*all))
    image, method = noisy(scene(331, 60)), fa.Unrolled(fast)
    alone, *others = (fa.denoise(image, SIGMA, method, threads=count) for count in (1, 2, 5))
    assert shared == [2, 5]
    np.testing.assert_array_equal(others, [alone, alone])


def test_a_spoilt_tile_leaves_nothing_for_the_next():
    pixels, stage = noisy_scene(20, 24, noise_of(1, False))[None], stage_for(noise_of(1, False))
    before = stage(Tile.whole(pixels))
    with np.errstate(invalid="ignore"):
        stage(Tile.whole(pixels * np.nan))
    np.testing.assert_array_equal(stage(Tile.whole(pixels)), before)
