import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from fewatoms.errors import FileError, InputError
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.levels import LevelMap, ToneCurve
from fewatoms.noise.simulation import add_noise, blur_kernel

UNEVEN = replace(
    NoiseModel.filtered(5, blur_kernel(1)),
    tone_curve=ToneCurve(np.array([0.5, 1, 1.5]), 0, 255, 5),
    level_map=LevelMap(np.array([[0.7, 1], [1, 1.4]]), 20, 30),
    margin=1.1,
)
MODELS = [
    NoiseModel.white(0),
    NoiseModel.white(3, channels=3),
    NoiseModel.poisson_gaussian(2, 3, black=512),
    NoiseModel.rician(4),
    NoiseModel.speckle(4.4, "amplitude"),
    UNEVEN,
]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_survives_a_file_and_a_pickle(model, tmp_path):
    model.save(tmp_path / "noise.npz")
    clean = np.full((20, 30, 3), 600.0)
    for copy in NoiseModel.load(tmp_path / "noise.npz"), pickle.loads(pickle.dumps(model)):
        assert json.loads(json.dumps(copy.summary())) == model.summary()
        assert (copy.describe(), copy.margin) == (model.describe(), model.margin)
        np.testing.assert_array_equal(add_noise(clean, copy), add_noise(clean, model))


def test_another_file_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", sigma=1)
    with pytest.raises(FileError, match="cannot load a noise model"):
        NoiseModel.load(tmp_path / "other.npz")


@pytest.mark.parametrize("model", MODELS[1:])
def test_with_sigma_scales_the_noise_and_keeps_its_shape(model):
    doubled = model.with_sigma(2 * model.sigma)
    assert doubled.sigma == 2 * model.sigma
    np.testing.assert_allclose(doubled.gaussian.autocovariance, 4 * model.gaussian.autocovariance)
    assert doubled.std(900) == pytest.approx(2 * model.std(900), rel=0.25)


def test_filtered_noise_has_its_kernels_correlations():
    model = NoiseModel.filtered(3, [[1, 1]])
    assert model.summary()["neighbour_correlation"] == pytest.approx({"across": 0.5, "down": 0})
    noise = add_noise(np.zeros((300, 300)), model)
    assert noise.std() == pytest.approx(3, rel=0.02)
    assert np.mean(noise[:, 1:] * noise[:, :-1]) == pytest.approx(4.5, rel=0.05)


def test_a_level_map_applies_only_to_its_own_size():
    assert UNEVEN.for_shape((20, 30)).level_map is UNEVEN.level_map
    assert UNEVEN.for_shape((30, 20)).level_map is None


def test_the_description_is_in_physical_units():
    assert NoiseModel.white(4).describe(2.5, "HU") == "sigma 10 HU, white"
    assert "varies 3.0x with brightness, varies 2.0x across the image" in UNEVEN.describe()


@pytest.mark.parametrize(
    "make",
    [
        lambda: NoiseModel.white(-1),
        lambda: NoiseModel.white(np.nan),
        lambda: NoiseModel.filtered(1, [1, 2]),
        lambda: NoiseModel.poisson_gaussian(0),
        lambda: NoiseModel.rician(0),
        lambda: NoiseModel.speckle(1, "volts"),
        lambda: NoiseModel.from_gaussian(GaussianNoise(np.ones((2, 2, 1, 1)))),
        lambda: add_noise(np.zeros((4, 4)), NoiseModel.white(1, channels=3)),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
