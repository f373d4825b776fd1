import numpy as np
import pytest

import fewatoms as fa
from fewatoms.errors import InputError
from fewatoms.noise.simulation import add_noise, blur_kernel
from tests.scenes import noisy, scene

NOISES = {
    "white": fa.NoiseModel.white(15),
    "correlated": fa.NoiseModel.filtered(15, blur_kernel(0.7)),
    "shot": fa.NoiseModel.poisson_gaussian(gain=2),
}


def textured(side=192):
    y, x = np.mgrid[:side, :side]
    return scene(side, side) + 25 * np.sign(np.sin(x * y / 300)) * np.sin(x / 9)


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_the_scores_are_the_true_errors_and_the_best_is_chosen(noise):
    clean = textured()
    image = add_noise(clean, noise)
    scores = fa.tune(image, noise, "unrolled").scores
    errors = [np.mean((s.denoiser(image) - clean) ** 2) / np.var(image - clean) for s in scores]
    assert scores[0].error == pytest.approx(errors[0], abs=0.05)
    assert 10 * np.log10(errors[0] / min(errors)) < 0.15


def test_learned_atoms_win_on_a_repeating_pattern():
    clean = np.tile(np.random.default_rng(5).uniform(40, 200, (5, 5)), (26, 26))
    assert fa.tune(noisy(clean), 10).scores[0].settings["method"] == "ksvd"


def test_given_settings_stay_and_the_others_are_searched():
    result = fa.tune(noisy(scene()), method=fa.KSVD(patch_size=5), strength=1.2)
    tried = {name: {s.settings[name] for s in result.scores} for name in result.scores[0].settings}
    assert (tried["method"], tried["patch_size"], tried["strength"]) == ({"ksvd"}, {5}, {1.2})
    assert len(tried["n_atoms"]) > 1
    assert len(tried["n_nonzero"]) > 1


def test_a_bound_that_is_too_tight_is_made_up_for_by_strength():
    assert (
        fa.tune(noisy(scene(64, 64)), 10, fa.KSVD(6, n_atoms=64, gain=0.8)).denoiser.strength > 1.2
    )


def test_the_result_is_the_same_on_any_threads():
    one, two = (fa.tune(noisy(scene(48, 48)), threads=threads).scores for threads in (1, 2))
    assert [score.error for score in one] == pytest.approx([score.error for score in two])


def test_holes_do_not_count():
    image = noisy(textured(128))
    holed = np.hstack([image, np.full_like(image, np.nan)])
    whole, part = (fa.tune(x, 10, "unrolled").scores[0].error for x in (image, holed))
    assert part == pytest.approx(whole, abs=0.04)


@pytest.mark.parametrize(
    "shape, axes",
    [((30, 9), "YX"), ((48, 48, 3), "YXS"), ((8, 32, 32), "ZYX"), ((6, 40, 40), "BYX")],
)
def test_any_layout(shape, axes):
    image = noisy(np.full(shape, 100.0))
    assert np.std(fa.tune(image, axes=axes).denoiser(image, axes=axes)) < 5


def test_no_noise_is_an_error():
    with pytest.raises(InputError, match="no noise"):
        fa.tune(np.zeros((32, 32)))
