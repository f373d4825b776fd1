import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import lars_path

import fewatoms as fa
from fewatoms.coding.learning.starts import dct_atoms
from fewatoms.errors import InputError
from tests.coding import reference_lasso as reference

SIGNALS, ATOMS = reference.problem()

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def errors(signals, atoms, codes):
    return np.linalg.norm(signals - codes.toarray().astype(float) @ atoms, axis=1)


def test_path_has_the_knots_of_scikit_learn():
    drops = 0
    for signal in SIGNALS:
        lams, codes = fa.LARS(0).path(signal, ATOMS)
        alphas, _, expected = lars_path(ATOMS.T, signal, method="lasso")
        np.testing.assert_allclose(lams, alphas * len(signal), atol=1e-8)
        np.testing.assert_allclose(codes.toarray(), expected.T, atol=1e-8)
        drops += len(lams) - 1 - codes.counts[-1]
    assert drops > 0


@pytest.mark.parametrize("stop", [{"lam": 0.02}, {"max_error": 0.1}, {"lam": 100}])
def test_path_is_linear_between_knots_and_ends_at_the_code(stop):
    options = {"weights": np.linspace(2, 3, 50), "l2": 0.01}
    coder = fa.LARS(**stop, **options)
    lams, codes = coder.path(SIGNALS[0], ATOMS)
    knots = codes.toarray()
    assert not knots[0].any() and (np.diff(lams) < 0).all()
    np.testing.assert_array_equal(knots[-1], fa.encode(SIGNALS[0], ATOMS, coder).toarray()[0])
    for lam, code in zip((lams[1:] + lams[:-1]) / 2, (knots[1:] + knots[:-1]) / 2, strict=True):
        assert reference.violation(SIGNALS[0], ATOMS, code, lam * options["weights"], 0.01) < 1e-9


@both_precisions
@pytest.mark.parametrize("bound", [0.2, 1e-3])
@pytest.mark.parametrize("l2", [0, 1e-5])
def test_error_bound_is_met_exactly_on_the_path(bound, l2, dtype):
    codes = fa.encode(SIGNALS.astype(dtype), ATOMS, fa.LARS(max_error=bound, l2=l2))
    np.testing.assert_allclose(errors(SIGNALS, ATOMS, codes), bound, rtol=1e-3)
    assert codes.converged.all() and codes.dtype == dtype
    for x, z in zip(SIGNALS, codes.toarray(), strict=True):
        lam = abs((x - z @ ATOMS) @ ATOMS.T - l2 * z).max()
        assert reference.violation(x, ATOMS, z, lam, l2) < 1e-5


def test_the_first_of_two_stops_counts():
    both, by_lam, by_error = (
        fa.encode(SIGNALS, ATOMS, fa.LARS(**stop))
        for stop in ({"lam": 0.1, "max_error": 0.25}, {"lam": 0.1}, {"max_error": 0.25})
    )
    first = errors(SIGNALS, ATOMS, by_lam) > 0.25
    assert first.any() and not first.all()
    expected = np.where(first[:, None], by_lam.toarray(), by_error.toarray())
    np.testing.assert_array_equal(both.toarray(), expected)


def test_bounds_that_need_nothing_or_are_out_of_reach():
    assert fa.encode(SIGNALS, ATOMS, fa.LARS(max_error=100)).nnz == 0
    codes = fa.encode(SIGNALS, ATOMS[:5], fa.LARS(max_error=0.01))
    np.testing.assert_allclose(codes.toarray(), SIGNALS @ np.linalg.pinv(ATOMS[:5]))
    assert not codes.converged.any()


@both_precisions
def test_basis_pursuit_solves_the_linear_program(dtype):
    coder = fa.LARS(max_error=0)
    codes = fa.encode(SIGNALS.astype(dtype), ATOMS, coder)
    both_signs = np.hstack([ATOMS.T, -ATOMS.T])
    least = [linprog(np.ones(100), A_eq=both_signs, b_eq=x).fun for x in SIGNALS]
    np.testing.assert_allclose(coder.objective(np.zeros(len(codes)), codes), least, rtol=1e-6)
    assert errors(SIGNALS, ATOMS, codes).max() < 2e-6 and codes.converged.all()


@both_precisions
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_basis_pursuit_recovers_a_planted_support(scale, dtype):
    signal = (scale * np.array([1, -2, 0.5]) @ ATOMS[[3, 17, 40]]).astype(dtype)
    assert sorted(fa.encode(signal, ATOMS, fa.LARS(max_error=0)).indices) == [3, 17, 40]


@both_precisions
@pytest.mark.parametrize("lam", [1e-5, 1e-2, 1])
def test_ties_and_coherent_atoms(lam, dtype):
    rng = np.random.default_rng(0)
    signals = rng.integers(-2, 3, (60, 16)).astype(dtype)
    for atoms in dct_atoms((4, 4), 64), rng.integers(0, 2, (100, 16)), 1 + rng.random((40, 16)):
        codes = fa.encode(signals, atoms, fa.LARS(lam))
        assert codes.converged.all()
        for x, z in zip(signals, codes.toarray(), strict=True):
            assert reference.violation(x, atoms, z, lam) < 2e-3 * lam + 3e-4 * (dtype == np.float32)


def test_signals_redone_in_float64_keep_their_places():
    signals = SIGNALS * np.where(np.arange(len(SIGNALS)) % 3, 1, 1e4)[:, None]
    single = fa.encode(signals.astype(np.float32), ATOMS, fa.LARS(0.1))
    double = fa.encode(signals, ATOMS, fa.LARS(0.1))
    np.testing.assert_allclose(single.toarray(), double.toarray(), rtol=1e-3, atol=1e-5)
    assert single.converged.all() and single.dtype == np.float32


def test_an_elastic_net_may_use_every_atom():
    signals, atoms = reference.problem(4, 600, count=1)
    codes = fa.encode(signals, atoms, fa.Lasso(1e-6, l2=1))
    assert codes.counts[0] > 590 and codes.converged.all()
    assert reference.violation(signals[0], atoms, codes.toarray()[0], 1e-6, l2=1) < 1e-9


@both_precisions
@pytest.mark.parametrize("lam", [0.3, 0.03])
@pytest.mark.parametrize(
    "options", [{}, {"nonnegative": True, "weights": np.arange(1001) % 250 / 99}]
)
def test_the_shortlist_finds_the_answer_of_the_full_path(lam, options, dtype):
    signals, atoms = reference.problem(90, 1001)
    signals[0] = 0
    short, full = (
        fa.encode(signals.astype(dtype), atoms, coder(lam, **options))
        for coder in (fa.Lasso, fa.LARS)
    )
    np.testing.assert_allclose(short.toarray(), full.toarray(), atol=1e-4)
    assert short.converged.all()


def test_what_it_cannot_do_is_an_error():
    with pytest.raises(InputError, match="lam or max_error"):
        fa.LARS()
    with pytest.raises(InputError, match="max_error"):
        fa.LARS(max_error=-1)
    with pytest.raises(InputError, match="LARS does not take together"):
        fa.encode(SIGNALS, ATOMS, fa.LARS(0.1), together=np.zeros(8))
    with pytest.raises(InputError, match="Lasso does not take start"):
        fa.encode(SIGNALS, ATOMS, fa.Lasso(0.1), start=np.zeros((8, 50)))
    with pytest.raises(InputError, match="one signal"):
        fa.LARS(0.1).path(SIGNALS, ATOMS)
    with pytest.raises(InputError, match="weights above 0"):
        fa.LARS(0.1, weights=np.arange(50)).path(SIGNALS[0], ATOMS)


@both_precisions
@pytest.mark.parametrize("shape, l2", [((400, 140), 0), ((140, 140), 0), ((40, 200), 1)])
def test_dense_codes_are_exact_on_every_route(shape, l2, dtype):
    signals, atoms = reference.problem(*shape, count=4)
    signals[::2] = np.random.default_rng(1).standard_normal(signals[::2].shape)
    routed, full = (
        fa.encode(signals.astype(dtype), atoms, coder(0.15, l2=l2)) for coder in (fa.Lasso, fa.LARS)
    )
    assert routed.counts.min() < 64 < routed.counts.max() and routed.converged.all()
    np.testing.assert_allclose(routed.toarray(), full.toarray(), atol=2000 * np.finfo(dtype).eps)
