import numpy as np
import pytest
from scipy import ndimage

from fewatoms.noise.mosaic.estimate import ceiling, estimate
from fewatoms.noise.mosaic.pattern import BAYER, X_TRANS
from tests.scenes import mosaic, noisy, scene, tile

BLACK, GAIN, READ = 512, 4.0, 12.0
ROUGH = ndimage.gaussian_filter(noisy(np.zeros((240, 240)), 1, seed=4), 0.7)
LIGHT = (np.linspace(0, 1, 240) ** 2 * 30 * scene(240, 240))[..., None] * [0.5, 1, 0.7]
both_patterns = pytest.mark.parametrize("pattern", [BAYER, X_TRANS], ids=lambda p: p.name)


def exposed(light):
    return noisy(BLACK + GAIN * np.random.default_rng(0).poisson(light / GAIN), READ)


@both_patterns
@pytest.mark.parametrize("black", [BLACK, None])
def test_the_law_is_found_beside_texture_and_hot_sites(pattern, black):
    textured = LIGHT * (1 + 0.3 * ROUGH * (np.arange(240) > 120)[:, None])[..., None]
    image = exposed(mosaic(textured, pattern))
    image[::37, ::41] += 3000
    model, spreads = estimate([tile(image)], pattern, black=black)
    light = np.array([20, 300, 3000])
    assert model.std(BLACK + light) == pytest.approx(np.sqrt(GAIN * light + READ**2), rel=0.08)
    assert spreads == pytest.approx(1, abs=0.2)


@both_patterns
def test_texture_is_not_noise(pattern):
    image = mosaic(LIGHT * (1 + 0.3 * ROUGH[..., None]), pattern)
    assert estimate([tile(image.round())], pattern, black=0)[0].sigma < 0.05 * np.std(
        image - mosaic(LIGHT, pattern)
    )


def test_clipped_and_padded_parts_do_not_count():
    image = noisy(mosaic(10 * scene(240, 240, 3)), 30)
    image[:100], image[:, :100] = 0, image[:, :100] + 1000
    model, _ = estimate([tile(image.clip(max=2200))], BAYER, ceilings=2200)
    assert model.transform.name == "gaussian" and model.sigma == pytest.approx(30, rel=0.05)


def test_a_white_balance_makes_one_colour_noisier():
    image = noisy(np.zeros((240, 240)), 20) * mosaic(np.ones((240, 240, 3)) * [1, 1, 2])
    model, spreads = estimate([tile(image + mosaic(10 * scene(240, 240, 3)))], BAYER)
    red, green, blue = model.sigma * spreads
    assert (red, green) == pytest.approx((20, 20), rel=0.15) and 30 < blue < 45


def test_a_stated_profile_is_taken_unless_the_pixels_show_far_less():
    samples = [tile(exposed(mosaic(LIGHT)))]
    for stated, expected in (5, 5), (3, 3), (20, GAIN):
        model, _ = estimate(samples, BAYER, black=BLACK, profile=(stated, READ**2))
        assert model.transform.gain == pytest.approx(expected, rel=0.08)


def test_a_ceiling_is_where_values_pile_up():
    values = np.random.default_rng(0).normal(3000, 100, 100_000).round()
    assert ceiling(values, 0) == np.inf
    clipped = np.append(values.clip(max=3100), [4095] * 5)
    assert 3080 <= ceiling(clipped, 0) <= 3100
