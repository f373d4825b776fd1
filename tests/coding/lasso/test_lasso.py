"""What ISTA, FISTA, LARS and Lasso have in common."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.decomposition import sparse_encode
from sklearn.linear_model import ElasticNet

import fewatoms as fa
from fewatoms.coding.lasso import products
from fewatoms.errors import InputError
from tests.coding import reference_lasso as reference

CODERS = {
    "ISTA": partial(fa.ISTA, tol=1e-9),
    "FISTA": partial(fa.FISTA, tol=1e-9),
    "FISTA on arrays": partial(fa.FISTA, tol=1e-9, record=True),
    "LARS": fa.LARS,
    "Lasso": fa.Lasso,
}
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 50)
OPTIONS = {
    "plain": {},
    "nonnegative": {"nonnegative": True},
    "weights": {"weights": WEIGHTS},
    "free atoms": {"weights": WEIGHTS * (np.arange(50) > 2)},
    "elastic net": {"l2": 0.3},
    "all": {"nonnegative": True, "weights": WEIGHTS * (np.arange(50) > 5), "l2": 0.05},
}

pytestmark = pytest.mark.filterwarnings("error")
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(params=CODERS)
def coder(request):
    return CODERS[request.param]


def objectives(signals, atoms, codes, penalties, l2=0.0):
    codes = codes.toarray() if isinstance(codes, fa.Codes) else codes
    rows = zip(signals, codes, strict=True)
    return np.array([reference.objective(x, atoms, z, penalties, l2) for x, z in rows])


@both_precisions
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_matches_the_reference(coder, options, dtype):
    signals, atoms = reference.problem()
    codes = fa.encode(signals.astype(dtype), atoms, coder(0.1, **options))
    penalties, l2 = 0.1 * options.get("weights", 1), options.get("l2", 0)
    expected = [reference.solve(x, atoms, penalties, l2, "nonnegative" in options) for x in signals]
    assert codes.dtype == dtype and codes.converged.all() and codes.values.all()
    np.testing.assert_allclose(
        codes.toarray(), expected, atol=5e-4 if dtype == np.float32 else 1e-6
    )


def test_matches_scikit_learn(coder):
    signals, atoms = reference.problem()
    expected = sparse_encode(signals, atoms, algorithm="lasso_lars", alpha=0.1)
    np.testing.assert_allclose(fa.encode(signals, atoms, coder(0.1)).toarray(), expected, atol=1e-6)
    net = ElasticNet(0.4 / 20, l1_ratio=0.25, fit_intercept=False, positive=True, tol=1e-12)
    codes = fa.encode(signals, atoms, coder(0.1, l2=0.3, nonnegative=True))
    np.testing.assert_allclose(codes.toarray(), net.fit(atoms.T, signals.T).coef_, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_optimality_conditions(coder, seed):
    rng = np.random.default_rng(seed)
    signals, atoms = reference.problem(rng.integers(1, 40), rng.integers(1, 90), seed=seed)
    lam, weights = rng.uniform(0.05, 0.5), rng.uniform(0.5, 2, len(atoms))
    l2, nonnegative = rng.choice([0, 0.2]), seed % 3 == 0
    codes = fa.encode(signals, atoms, coder(lam, weights=weights, l2=l2, nonnegative=nonnegative))
    for x, z in zip(signals, codes.toarray(), strict=True):
        assert reference.violation(x, atoms, z, lam * weights, l2, nonnegative) < 1e-4


def test_objective_is_the_documented_one(coder):
    signals, atoms = reference.problem()
    settings = coder(0.1, weights=WEIGHTS, l2=0.3)
    codes = fa.encode(signals, atoms, settings)
    squared_errors = np.sum((signals - codes.reconstruct(atoms)) ** 2, axis=1)
    expected = objectives(signals, atoms, codes, 0.1 * WEIGHTS, 0.3)
    np.testing.assert_allclose(settings.objective(squared_errors, codes), expected)


@both_precisions
@pytest.mark.parametrize("scale", [1e-25, 1e-9, 1e-4, 1e9, 1e14])
def test_scale_of_the_signals(coder, scale, dtype):
    signals, atoms = reference.problem()
    expected = fa.encode(signals, atoms, fa.LARS(0.1)).toarray()
    codes = fa.encode((scale * signals).astype(dtype), atoms, coder(0.1 * scale))
    np.testing.assert_array_equal(codes.toarray() != 0, expected != 0)
    np.testing.assert_allclose(codes.toarray() / scale, expected, atol=2e-4)


@both_precisions
@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e3, 1e12])
def test_scale_of_the_atoms(coder, scale, dtype):
    signals, atoms = reference.problem()
    expected = objectives(signals, atoms, fa.encode(signals, atoms, fa.LARS(0.1)), 0.1)
    codes = fa.encode(signals.astype(dtype), scale * atoms, coder(0.1 * scale))
    np.testing.assert_allclose(
        objectives(signals, scale * atoms, codes, 0.1 * scale), expected, 1e-6
    )


@both_precisions
def test_duplicate_parallel_and_zero_atoms_change_no_fit(coder, dtype):
    signals, atoms = reference.problem()
    signals[0] = 0
    nearly = atoms[:20] + 1e-8 * atoms[20:40]
    crowded = np.vstack([np.zeros((2, 20)), atoms, atoms, -atoms[:9], nearly])
    codes = fa.encode(signals.astype(dtype), crowded, coder(0.1))
    expected = fa.encode(signals, atoms, fa.LARS(0.1)).reconstruct(atoms)
    np.testing.assert_allclose(codes.reconstruct(crowded), expected, atol=1e-4)
    assert codes.counts[0] == 0 and codes.indices.min() >= 2


def test_only_zero_atoms_or_a_huge_lam_give_empty_codes(coder):
    signals, atoms = reference.problem()
    for codes in (
        fa.encode(signals, 0 * atoms, coder(0.1)),
        fa.encode(signals.astype(np.float32), atoms, coder(1e200)),
    ):
        assert codes.nnz == 0 and codes.converged.all()


def test_no_penalty_is_least_squares(coder):
    signals, atoms = reference.problem(30, 8)
    for settings in coder(0), coder(1, weights=np.zeros(8)):
        codes = fa.encode(signals, atoms, settings)
        np.testing.assert_allclose(codes.toarray(), signals @ np.linalg.pinv(atoms), atol=1e-9)
        assert codes.converged.all()


@pytest.mark.parametrize("n_atoms", [1, 257, 4096])
def test_any_number_of_atoms_and_signals(coder, n_atoms):
    signals, atoms = reference.problem(64, n_atoms, count=1)
    signal, dictionary = signals[0].astype(np.float32), fa.Dictionary(atoms)
    code = fa.encode(signal, dictionary, coder(0.3)).toarray()[0]
    assert reference.violation(signal, atoms, code, 0.3) < 1e-4
    assert fa.encode(np.empty((0, 64), np.float32), dictionary, coder(0.3)).shape == (0, n_atoms)


def test_too_many_atoms_for_a_gram_matrix(coder, monkeypatch):
    signals, atoms = reference.problem(100, 800, count=2)
    expected = fa.encode(signals, atoms, fa.LARS(0.3)).toarray()
    monkeypatch.setattr(products, "MOST_ATOMS_WITH_GRAM", 100)
    np.testing.assert_allclose(fa.encode(signals, atoms, coder(0.3)).toarray(), expected, atol=1e-5)


def test_memory_layout_changes_nothing(coder):
    signals, atoms = reference.problem()
    expected = fa.encode(signals, atoms, coder(0.1)).toarray()
    read_only = partial(np.lib.stride_tricks.as_strided, writeable=False)
    for lay in (
        np.asfortranarray,
        read_only,
        lambda a: a.astype(">f8"),
        lambda a: a.repeat(2, 1)[:, ::2],
    ):
        x, d = lay(signals), lay(atoms)
        np.testing.assert_array_equal(fa.encode(x, d, coder(0.1)).toarray(), expected)
    for used, fresh in zip((signals, atoms), reference.problem(), strict=True):
        np.testing.assert_array_equal(used, fresh)


def test_threads_change_nothing(coder):
    signals, atoms = reference.problem(8, 20, count=4200)
    one, two = (fa.encode(signals, atoms, coder(0.8, l2=1), threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one.toarray(), two.toarray())
    np.testing.assert_array_equal(one.history, two.history)


def test_one_dictionary_serves_changing_settings(coder):
    signals, atoms = reference.problem()
    dictionary = fa.Dictionary(atoms)
    for settings in coder(0.1), coder(0.2), coder(0.2, weights=WEIGHTS), coder(0.1):
        shared, fresh = (fa.encode(signals, d, settings).toarray() for d in (dictionary, atoms))
        np.testing.assert_array_equal(shared, fresh)


def test_settings_are_values(coder):
    settings = coder(0.1, weights=WEIGHTS)
    assert {settings} == {pickle.loads(pickle.dumps(settings)), coder(0.1, weights=list(WEIGHTS))}


@pytest.mark.parametrize(
    "name, value",
    [
        *[("lam", value) for value in (-1, np.nan, "0.1", None)],
        *[("weights", value) for value in ([1, -1], [np.inf], [[1], [1]], [], np.ones(49))],
        ("l2", -1),
    ],
)
def test_bad_settings_are_named(coder, name, value):
    with pytest.raises(InputError, match=name):
        fa.encode(*reference.problem(), coder(**{"lam": 0.1, name: value}))


@pytest.mark.parametrize("name", ["signals", "atoms"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_input_is_named(coder, name, value):
    arguments = dict(zip(("signals", "atoms"), reference.problem(), strict=True))
    arguments[name][3, 2] = value
    with pytest.raises(InputError, match=name):
        fa.encode(**arguments, coder=coder(0.1))
