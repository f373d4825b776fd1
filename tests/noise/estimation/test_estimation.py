import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from fewatoms.base.tile import Tile
from fewatoms.errors import InputError
from fewatoms.noise import GaussianNoise, NoiseModel, estimate, spectrum
from fewatoms.noise.estimation.sample import Sample
from fewatoms.noise.estimation.shades import Shades
from fewatoms.noise.levels import LevelMap, ToneCurve
from fewatoms.noise.simulation import add_noise, blur_kernel, ramp_kernel
from fewatoms.stages.holes import filled
from tests.scenes import noisy, rms, scene

CLEAN, COLOUR = scene(256, 256), scene(256, 256, 3)
BYTES = (0, 255)


def found(image, valid=None, **options):
    tile = Tile.whole(np.atleast_3d(image)[None])
    if valid is not None:
        valid = np.atleast_3d(valid)[None]
        tile = replace(filled(replace(tile, valid=valid)), valid=valid)
    return estimate([tile], image.shape[:2], **{"threads": 1} | options).model


def covariance_error(model, truth):
    ours, theirs = (noise.gaussian.patch_covariance(6) for noise in (model, truth))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("clean", [CLEAN, COLOUR])
@pytest.mark.parametrize("sigma", [5, 15, 50])
def test_white_noise_is_found_to_be_just_that(clean, sigma):
    model = found(noisy(clean, sigma))
    assert model.sigma == pytest.approx(sigma, rel=0.03)
    assert model.describe().endswith(", white")


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("kernel", [blur_kernel(0.7), ramp_kernel(), [[1, 2, 1]], np.eye(2)])
def test_correlated_noise_gets_its_covariance(kernel, flat):
    truth = NoiseModel.filtered(10, kernel)
    model = found(add_noise(np.indices(CLEAN.shape)[0] if flat else CLEAN, truth), flat=flat)
    assert model.sigma == pytest.approx(10, rel=0.03 if flat else 0.12)
    assert covariance_error(model, truth) < (0.1 if flat else 0.3)
    assert np.linalg.eigvalsh(model.gaussian.patch_covariance(12)).min() > -1e-6


def test_channels_get_their_own_sizes_and_their_correlation():
    covariance = np.array([[200.0, 60, 0], [60, 80, 30], [0, 30, 120]])
    truth = NoiseModel.from_gaussian(GaussianNoise(covariance[None, None]))
    assert covariance_error(found(add_noise(COLOUR, truth)), truth) < 0.15


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 0, 0)])
def test_repeated_and_empty_channels_are_seen_as_such(weights):
    model = found(noisy(CLEAN)[..., None] * weights)
    expected = 100 * np.outer(weights, weights)
    np.testing.assert_allclose(model.gaussian.covariance, expected, atol=8)


@pytest.mark.parametrize("clean", [CLEAN, COLOUR])
def test_noise_that_went_through_jpeg(clean):
    file = io.BytesIO()
    Image.fromarray(noisy(clean).round().clip(*BYTES).astype(np.uint8)).save(
        file, "JPEG", quality=75
    )
    decoded = np.asarray(Image.open(file), np.float32)
    assert found(decoded, limits=BYTES).sigma == pytest.approx(rms(decoded - clean), rel=0.2)


def test_shot_noise_over_a_black_level():
    truth = NoiseModel.poisson_gaussian(2.5, 6, black=512)
    model = found(add_noise(np.tile(np.linspace(512, 4000, 384), (256, 1)), truth))
    assert model.summary()["gain"] == pytest.approx(2.5, rel=0.15)
    np.testing.assert_allclose(model.std([700, 2000, 3800]), truth.std([700, 2000, 3800]), rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_law_is_found_where_every_cell_has_the_same_brightness(seed):
    y, x = np.indices((128, 128))
    squares = gaussian_filter(np.where((y // 8 + x // 8) % 2, 2000.0, 100.0), 0.8)
    rng = np.random.default_rng(seed)
    model = found(rng.normal(squares, 2 * np.sqrt(squares)))
    np.testing.assert_allclose(model.std([100, 2000]), [20, 89.4], rtol=0.25)
    np.testing.assert_allclose(*found(rng.normal(squares, 40)).std([100, 2000]))


@pytest.mark.parametrize("ink", [-200, 200])
def test_a_mesh_of_thin_lines_is_not_the_noise_of_its_brightness(ink):
    rng, page = np.random.default_rng(0), Image.new("L", (768, 768))
    for start in rng.uniform(100, 668, (1500, 2)):
        ImageDraw.Draw(page).line([*start, *(start + rng.normal(0, 40, 2))], 255, 2)
    lines = np.asarray(page.reduce(3)) / 255
    sample = Sample.of([Tile.whole(rng.normal(ink * lines, 2)[None, ..., None])])
    shades = Shades.of(sample, (-np.inf, np.inf))
    assert shades.std[shades.plainness > 0.5].max() > 20  # the lines look white
    assert shades.std[shades.error < 1].max(initial=0) < 4


@pytest.mark.parametrize("seed", range(3))
def test_sharp_stars_are_not_the_noise_of_bright_pixels(seed):
    rng, points = np.random.default_rng(seed), np.zeros((128, 128))
    points[*rng.integers(128, size=(2, 300))] = rng.lognormal(6, 0.8, 300)
    model = found(rng.normal(gaussian_filter(points, 0.6) + 50, 3))
    np.testing.assert_allclose(model.std([50, 150]), 3, rtol=0.2)


def test_zero_counts_are_not_clipping():
    counts = add_noise((CLEAN - 50) ** 2 / 3000, NoiseModel.poisson_gaussian())
    summary = found(counts, limits=(0, 65535)).summary()
    assert (summary["kind"], summary["gain"], summary["offset"]) == ("poisson", 1, 0)


def test_noise_that_peaks_in_the_mid_tones():
    curve = ToneCurve(np.array([0.5, 1.3, 0.6]), 0, 255, 10)
    truth = replace(NoiseModel.white(10), tone_curve=curve)
    model = found(add_noise(np.tile(np.linspace(0, 255, 384), (256, 1)), truth))
    np.testing.assert_allclose(model.std([30, 128, 220]), truth.std([30, 128, 220]), rtol=0.15)


def test_noise_that_varies_across_the_image():
    truth = replace(
        NoiseModel.white(10), level_map=LevelMap(np.array([[0.5, 0.5], [2, 1]]), 256, 256)
    )
    model = found(add_noise(CLEAN, truth))
    ours, theirs = (n.level(CLEAN[None, ..., None]) * n.gaussian.sigma for n in (model, truth))
    assert rms(np.log(ours / theirs)) < 0.08


@pytest.mark.parametrize("sigma", [15, 40])
def test_clipping_and_saturated_highlights_leave_no_bias(sigma):
    image = noisy(2.6 * CLEAN - 170, sigma).round().clip(*BYTES)
    assert found(image, limits=BYTES).sigma == pytest.approx(sigma, rel=0.05)
    assert found(image / 255).sigma == pytest.approx(sigma / 255, rel=0.05)


def test_stars_on_black_leave_no_bias():
    y, x = np.indices((256, 256))
    places = np.random.default_rng(0).uniform(0, 256, (60, 2))
    stars = sum(300 * np.exp(-((y - a) ** 2 + (x - b) ** 2) / 3) for a, b in places)
    image = noisy(stars + 1, 6).round().clip(*BYTES)
    assert found(image, limits=BYTES).sigma == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize("filler", [-2000, np.nan])
@pytest.mark.parametrize("holes", ["padding", 0.002, 0.3])
def test_pixels_that_are_not_data_stay_out(filler, holes):
    chance = np.random.default_rng(2).random(CLEAN.shape)
    valid = np.indices(CLEAN.shape)[1] > 153 if holes == "padding" else chance > holes
    assert found(np.where(valid, noisy(CLEAN), filler), valid).sigma == pytest.approx(10, rel=0.04)


@pytest.mark.parametrize(("factor", "offset"), [(1e-20, 0), (1e20, 0), (1, 2e9), (1, -1e3)])
def test_the_estimate_follows_any_scale_and_offset(factor, offset):
    image = add_noise(CLEAN, NoiseModel.filtered(10, blur_kernel(0.7)))
    assert found(image * factor + offset).sigma / factor == pytest.approx(
        found(image).sigma, rel=2e-3
    )


def test_rician_and_speckle_parameters():
    magnitudes = add_noise((CLEAN - 70).clip(min=0), NoiseModel.rician(10))
    assert found(magnitudes, kind="rician").sigma == pytest.approx(10, rel=0.05)
    for scale in ("intensity", "amplitude", "db"):
        image = add_noise(CLEAN / 10, NoiseModel.speckle(4.4, scale))
        assert found(image, kind="speckle", scale=scale).summary()["looks"] == pytest.approx(
            4.4, 0.08
        )
        assert found(image, kind="speckle", scale=scale, looks=3).summary()["looks"] == 3


def test_the_kind_limits_the_model():
    blurred = add_noise(CLEAN, NoiseModel.filtered(10, blur_kernel(0.7)))
    assert found(blurred, kind="white").gaussian.radius == 0
    shot = add_noise(3 * CLEAN - 150, NoiseModel.poisson_gaussian(3))
    assert found(shot, kind="gaussian").summary()["kind"] == "gaussian"
    even = add_noise(np.full((128, 128), 60), NoiseModel.poisson_gaussian(3))
    assert found(even, kind="poisson").summary()["gain"] == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("shape", [(1, 50), (8, 30), (7, 7), (33, 47)])
def test_tiny_images_get_a_rough_answer_that_errs_low(shape):
    assert 4 < found(noisy(np.zeros(shape))).sigma < 12


@pytest.mark.parametrize("kind", ["auto", "poisson", "rician", "speckle"])
@pytest.mark.parametrize("flat", [False, True])
def test_no_variation_is_no_noise(kind, flat):
    for image in np.zeros((64, 64)), np.full((64, 64, 3), 7.0), np.ones((1, 1)):
        assert found(image, kind=kind, flat=flat).sigma == 0


def test_windows_and_threads_give_one_answer():
    image = noisy(COLOUR)[None]
    windows = [Tile.whole(image[:, y : y + 128], (0, y, 0)) for y in (0, 128)]
    one, two = (estimate(windows, (256, 256), threads=threads).model for threads in (1, 2))
    assert one.sigma == two.sigma == pytest.approx(10, rel=0.03)


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match="kind of noise"):
        found(CLEAN, kind="pink")
    with pytest.raises(InputError, match="1 or 3 channels"):
        found(scene(channels=2))
    with pytest.raises(InputError, match="decibels"):
        found(-noisy(CLEAN), kind="speckle")
    with pytest.raises(InputError, match="above 0"):
        found(-noisy(CLEAN), kind="poisson")


def test_flat_band_powers_are_white_noise():
    lags = spectrum.autocovariance(np.full((1, spectrum.BINS), 4.0), np.eye(1))
    np.testing.assert_allclose(GaussianNoise(lags).patch_covariance(8), 4 * np.eye(64), atol=1e-9)
