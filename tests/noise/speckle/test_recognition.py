import numpy as np
import pytest

import fewatoms as fa
from fewatoms.noise.laws import Speckle
from tests import phantoms
from tests.scenes import scene

STORED = {"intensity": np.positive, "amplitude": np.sqrt, "db": lambda x: 10 * np.log10(x)}


@pytest.mark.parametrize("scale", STORED)
@pytest.mark.parametrize(("looks", "width"), [(1, 0), (1, 0.7), (4.4, 0), (4, 0.7)])
def test_speckle_is_found_with_its_looks_and_its_scale(looks, width, scale):
    law = fa.estimate_noise(STORED[scale](phantoms.radar(0, 160, looks, width)[0])).transform
    assert isinstance(law, Speckle) and law.scale == scale
    assert law.looks == pytest.approx(looks, rel=0.2)


@pytest.mark.parametrize("kind", ["additive", "counts", "amplified counts", "magnitudes"])
def test_other_strong_noise_is_no_speckle(kind):
    rng, clean = np.random.default_rng(0), scene(160, 160) / 20 + 2.0
    noisy = {
        "additive": lambda: rng.normal(clean + 10, 3),
        "counts": lambda: rng.normal(rng.poisson(clean) + 2, 0.3),
        "amplified counts": lambda: rng.gamma(clean) + 0.01,
        "magnitudes": lambda: np.hypot(rng.normal(clean, 3), rng.normal(0 * clean, 3)),
    }[kind]()
    assert not isinstance(fa.estimate_noise(noisy).transform, Speckle)


@pytest.mark.parametrize("seed", range(3))
def test_on_even_ground_the_shape_of_the_noise_decides(seed):
    rng = np.random.default_rng(seed)
    for noisy, is_speckle in [
        (rng.gamma(4.4, 1, (128, 128)), True),
        (rng.rayleigh(1, (128, 128)), True),
        (rng.normal(100, 20, (128, 128)), False),
        (rng.poisson(8, (128, 128)) + 1.0, False),
    ]:
        assert isinstance(fa.estimate_noise(noisy).transform, Speckle) == is_speckle


def test_a_saved_model_still_keeps_the_mean_of_decibels(tmp_path):
    decibels = STORED["db"](phantoms.radar(0, 96)[0])
    fa.estimate_noise(decibels).save(tmp_path / "noise.npz")
    found, named = (
        fa.denoise(decibels, fa.NoiseModel.load(tmp_path / "noise.npz")),
        fa.denoise(decibels, "speckle", speckle_scale="db"),
    )
    assert found.mean() == pytest.approx(decibels.mean(), abs=0.15)
    assert named.mean() - decibels.mean() == pytest.approx(2.5, abs=0.4)
