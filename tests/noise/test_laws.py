import numpy as np
import pytest
import torch

from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.laws import Clipped, Speckle, lookup
from fewatoms.noise.levels import ToneCurve
from fewatoms.noise.simulation import add_noise

CURVED = NoiseModel(
    8, GaussianNoise.white(8), tone_curve=ToneCurve(np.array([0.5, 2, 1]), 0, 200, 8)
)
CLIPPED = NoiseModel(20, GaussianNoise.white(20), Clipped(20, 0, 255))


def stabilised(noise, truth):
    return noise.stabilise(add_noise(np.full((400, 400), truth), noise))


@pytest.mark.parametrize(
    ("noise", "truth", "tolerance"),
    [
        (NoiseModel.poisson_gaussian(), 0.2, 0.01),
        (NoiseModel.poisson_gaussian(), 1, 0.02),
        (NoiseModel.poisson_gaussian(), 30, 0.05),
        (NoiseModel.poisson_gaussian(4, 8, black=512), 520, 0.25),
        (NoiseModel.rician(10), 8, 0.3),
        (NoiseModel.rician(10), 20, 0.1),
        (NoiseModel.rician(10), 900, 0.1),
        (NoiseModel.speckle(1), 100, 1),
        (NoiseModel.speckle(4.4), 100, 0.5),
        (NoiseModel.speckle(1, "amplitude"), 100, 0.5),
        (NoiseModel.speckle(2, "db"), -12, 0.03),
        (CLIPPED, 8, 0.2),
        (CLIPPED, 250, 0.2),
        (CURVED, 50, 0.1),
        (CURVED, 150, 0.1),
    ],
)
def test_the_mean_of_stabilised_pixels_restores_to_the_truth(noise, truth, tolerance):
    mean = stabilised(noise, truth).mean(keepdims=True)
    assert noise.restore(mean).item() == pytest.approx(truth, abs=tolerance)


@pytest.mark.parametrize(
    ("noise", "truths"),
    [
        (NoiseModel.poisson_gaussian(3, 6), [10, 100, 10_000]),
        (NoiseModel.rician(10), [0, 10, 25, 200]),
        (NoiseModel.speckle(3, "amplitude"), [1e-3, 1e3]),
        (CURVED, [-50, 40, 160, 400]),
    ],
)
def test_stabilised_noise_has_one_size_and_std_gives_the_plain_one(noise, truths):
    for truth in truths:
        assert stabilised(noise, truth).std() == pytest.approx(noise.gaussian.sigma, rel=0.05)
        plain = add_noise(np.full((200, 200), truth), noise).std()
        assert noise.std(truth) == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize(
    "noise",
    [
        NoiseModel.poisson_gaussian(2, 1),
        NoiseModel.rician(9),
        NoiseModel.speckle(2),
        CLIPPED,
        CURVED,
    ],
)
def test_tensors_and_arrays_agree_and_keep_their_dtype(noise):
    values = np.linspace(-30, 300, 200, dtype=np.float32)
    result = noise.restore(noise.stabilise(values))
    assert result.dtype == np.float32
    assert (np.diff(result) > -1e-4).all()
    on_tensor = noise.restore(noise.stabilise(torch.from_numpy(values)))
    np.testing.assert_allclose(on_tensor.numpy(), result, atol=2e-3)


@pytest.mark.parametrize("looks", [0.3, 1, 4.4, 300])
def test_looks_follow_from_the_noise_of_the_logarithm(looks):
    assert Speckle.looks_for(Speckle(looks).log_sigma) == pytest.approx(looks, rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("low", "high"), [(-1, 0.5), (2, 1)])
def test_a_table_is_read_alike_for_many_values_and_for_few(low, high, dtype):
    x, table = np.linspace(-3, 3, 40003, dtype=dtype), np.random.default_rng(0).random(9)
    few = np.concatenate([lookup(part, low, high, table) for part in np.array_split(x, 4)])
    np.testing.assert_allclose(lookup(x, low, high, table), few, atol=1e-5)
