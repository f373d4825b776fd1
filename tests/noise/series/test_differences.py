import numpy as np
import pytest

from fewatoms.base.tile import Tile
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.series.differences import Pairs, across_frames, predicted
from fewatoms.noise.series.levels import corrections
from fewatoms.noise.series.scales import Scales
from tests.scenes import noisy
from tests.series import picture, still


def measured(frames):
    frames = frames[..., None].astype(np.float32)
    valid, origins = np.ones(frames[1:].shape[:3], bool), [(0, 0, 0)] * (len(frames) - 1)
    pairs = Pairs(frames[:-1], frames[1:], valid, origins)
    return across_frames(pairs, NoiseModel.white(0), frames.shape[1:3], "auto", 1)


def test_the_gain_is_found_under_any_texture():
    light = np.exp(noisy(np.full((64, 64), 3.0), 0.8))
    found = measured(100 + 2.5 * np.random.default_rng(0).poisson(light, (8, 64, 64)))
    assert found.std([125, 350]) == pytest.approx(2.5 * np.sqrt([10, 100]), rel=0.08)


@pytest.mark.parametrize("photons", [0.3, 2])
def test_a_prediction_keeps_the_contrast_that_the_law_needs(photons):
    light = np.stack([np.exp((picture(96, 96) - 110) / 50)] * 20) * photons
    run = Tile.whole(2.5 * np.random.default_rng(0).poisson(light)[..., None].astype(np.float32))
    found = across_frames(predicted([run], 10), NoiseModel.white(0), (96, 96), "poisson", 1)
    assert found.transform.gain == pytest.approx(2.5, rel=0.2)


def test_rare_changes_in_the_dark_do_not_upset_the_law():
    clean = np.stack([np.linspace(0, 200, 64)[:, None] + np.zeros(64)] * 2)
    rare = np.random.default_rng(0).random(clean.shape) < 0.003
    assert 2 < measured(np.where(clean < 30, clean + rare, noisy(clean, 3))).sigma < 4.5


def test_a_faint_correlation_is_found():
    noise = noisy(np.zeros((8, 64, 64)), 10)
    found = measured(still(8) + noise + 0.2 * np.roll(noise, 1, 2)).summary()
    assert found["neighbour_correlation"] == pytest.approx({"across": 0.19, "down": 0}, abs=0.05)


def test_levels_rise_for_noise_and_not_for_detail():
    sigmas, spread = np.ones((24, 1, 1)), np.where(np.arange(64) < 32, 0.5, 1.5)
    sigmas[3] = 2
    frames = still(24) / 10 + sigmas * spread * noisy(np.zeros((24, 64, 64)), 1)
    frames[9] += picture(seed=4).T / 4
    details = Scales(GaussianNoise.white(1.0)).details(frames[:, None, ..., None], count=2)
    sizes, pixels = corrections(details, 64, 64)
    assert sizes == pytest.approx(sigmas.ravel(), rel=0.1)
    assert pixels[0].mean(0)[[10, 54]] == pytest.approx([0.5, 1.5], rel=0.1)
