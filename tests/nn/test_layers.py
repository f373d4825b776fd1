import numpy as np
import pytest
import torch

import fewatoms as fa
from fewatoms.errors import InputError
from fewatoms.nn import SparseCoding, UnrolledISTA
from fewatoms.weights import Shape, shipped
from tests.methods import reference_unrolled as reference
from tests.methods.test_unrolled import SIGMA, noise_of, noisy_scene, random_weights
from tests.scenes import rms


def problem(n_signals=20, length=12, n_atoms=24):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n_signals, length)), rng.standard_normal((n_atoms, length)) / 3


def assert_gradients_are_right(module, *inputs):
    names, values = zip(*module.named_parameters(), strict=True)

    def call(first, *parameters):
        state = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(module, state, (first, *inputs[1:]))

    assert torch.autograd.gradcheck(call, (inputs[0].requires_grad_(), *values), fast_mode=True)


@pytest.mark.parametrize(
    ("method", "coder"),
    [
        ("ista", fa.ISTA(0.2, max_iter=7, tol=0)),
        ("fista", fa.FISTA(0.2, max_iter=7, tol=0, restart=False)),
    ],
)
def test_untrained_sparse_coding_equals_the_coder(method, coder):
    signals, atoms = problem()
    codes = SparseCoding(atoms, 0.2, 7, method)(torch.tensor(signals).view(4, 5, 12))
    expected = fa.encode(signals, atoms, coder).toarray()
    np.testing.assert_allclose(codes.detach().view(20, 24), expected, atol=1e-7)


@pytest.mark.parametrize("method", ["ista", "fista"])
def test_sparse_coding_has_the_right_gradients(method):
    signals, atoms = problem(3, 5, 7)
    assert_gradients_are_right(SparseCoding(atoms, 0.2, 4, method), torch.tensor(signals))


def test_sparse_coding_trains_from_a_learned_dictionary_and_leaves_it_alone():
    signals = problem(200)[0].astype(np.float32)
    learned = fa.learn_dictionary(signals, 16, fa.OMP(n_nonzero=3), n_iter=1)
    atoms, layer, losses = learned.atoms.copy(), SparseCoding(learned, 0.5, 3), []
    optimiser, signals = torch.optim.Adam(layer.parameters(), 0.1), torch.tensor(signals)
    for _ in range(30):
        optimiser.zero_grad()
        losses.append((layer.decode(layer(signals)) - signals).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 3 and (layer.lam > 0).all()
    np.testing.assert_array_equal(learned.atoms, atoms)


@pytest.mark.parametrize(
    "change",
    [
        {"atoms": [[np.nan, 1]]},
        {"atoms": np.zeros((2, 2))},
        {"lam": 0},
        {"lam": [1, 2]},
        {"n_steps": 0},
        {"method": "omp"},
    ],
)
def test_sparse_coding_names_a_bad_argument(change):
    with pytest.raises(InputError, match=next(iter(change))):
        SparseCoding(**{"atoms": np.eye(3)} | change)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_unrolled_module_follows_the_reference(channels, fast):
    model, noise = UnrolledISTA.pretrained(channels, fast), noise_of(channels, correlated=True)
    image, level = noisy_scene(21, 34, noise), np.linspace(0.6, 1.5, 21 * 34).reshape(21, 34)
    covariance = noise.patch_covariance(model.shape.side)
    with torch.no_grad():
        result = model(
            torch.tensor(image).permute(2, 0, 1)[None], covariance, torch.tensor(level)[None, None]
        )
    expected = reference.denoise(image, shipped(channels, fast), covariance, level)
    assert rms(result[0].permute(1, 2, 0).numpy() - expected) < 1e-4 * SIGMA


@pytest.mark.parametrize("size", [(16, 20), (1, 5)])
def test_each_image_of_a_batch_has_its_own_sigma(size):
    model = UnrolledISTA.pretrained(1, fast=True)
    images = (
        torch.tensor(noisy_scene(*size, noise_of(1, False))).permute(2, 0, 1).expand(2, 1, *size)
    )
    results = model(images, torch.tensor([0, SIGMA]))
    assert torch.equal(results[0], images[0])
    torch.testing.assert_close(results[1:], model(images[1:], SIGMA))


def test_the_unrolled_module_has_the_right_gradients():
    model = UnrolledISTA(random_weights(Shape(1, 4, 6, 2, 3))).double()
    image = torch.tensor(np.random.default_rng(0).normal(0, 3, (1, 1, 6, 7)))
    assert_gradients_are_right(model, image, noise_of(1, True).patch_covariance(4) / SIGMA**2)


def test_the_unrolled_module_names_a_bad_argument():
    model = UnrolledISTA.pretrained(1, fast=True)
    with pytest.raises(InputError, match="noisy"):
        model(torch.zeros(1, 3, 8, 8), 1.0)
    with pytest.raises(InputError, match="covariance"):
        model(torch.zeros(1, 1, 8, 8), torch.eye(5))
