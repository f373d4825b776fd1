import numpy as np
import pytest
import torch

import fewatoms as fa
from fewatoms.coding.dictionary import Matrix
from fewatoms.coding.lasso import proximal
from fewatoms.errors import InputError
from tests.coding import reference_lasso as reference

SIGNALS, ATOMS = reference.problem()
LIPSCHITZ = np.linalg.norm(ATOMS, 2) ** 2
BEST = np.array([reference.solve(x, ATOMS, 0.05) for x in SIGNALS])

both_coders = pytest.mark.parametrize("coder", [fa.ISTA, fa.FISTA])
both_routes = pytest.mark.parametrize("record", [False, True], ids=["fused", "on arrays"])


def objectives(codes):
    rows = zip(SIGNALS, codes, strict=True)
    return np.array([reference.objective(x, ATOMS, z, 0.05) for x, z in rows])


def excess_history(coder):
    return fa.encode(SIGNALS, ATOMS, coder).history - objectives(BEST)[:, None]


@both_routes
@pytest.mark.parametrize("steps", [1, 2, 3, 60])
@pytest.mark.parametrize("momentum", [{}, {"restart": False}, {"restart": True}])
def test_steps_are_the_textbook_ones(momentum, steps, record):
    coder = (fa.FISTA if momentum else fa.ISTA)(
        0.05, max_iter=steps, tol=0, record=record, **momentum
    )
    expected = [
        reference.iterate(x, ATOMS, 0.05, LIPSCHITZ, steps, bool(momentum), **momentum)
        for x in SIGNALS
    ]
    np.testing.assert_allclose(fa.encode(SIGNALS, ATOMS, coder).toarray(), expected, atol=1e-12)


def test_ista_never_rises_and_keeps_its_bound():
    excess = excess_history(fa.ISTA(0.05, max_iter=500, tol=0, record=True))
    assert np.diff(excess).max() < 1e-14
    bound = LIPSCHITZ * np.sum(BEST**2, axis=1)[:, None] / (2 * np.arange(1, 501))
    assert (excess[:, 1:] <= bound).all()


def test_fista_keeps_its_bound_and_restart_beats_it():
    settings = {"max_iter": 150, "tol": 0, "record": True}
    excess = excess_history(fa.FISTA(0.05, restart=False, **settings))
    bound = 2 * LIPSCHITZ * np.sum(BEST**2, axis=1)[:, None] / np.arange(2, 152) ** 2
    assert (excess[:, 1:] <= bound).all()
    assert excess_history(fa.FISTA(0.05, **settings))[:, -1].sum() < excess[:, -1].sum() / 10


@both_coders
def test_history_runs_from_the_start_to_each_result(coder):
    codes = fa.encode(SIGNALS, ATOMS, coder(0.05, record=True))
    np.testing.assert_allclose(codes.history[:, 0], objectives(0 * BEST))
    np.testing.assert_allclose(codes.history[:, -1], objectives(codes.toarray()))
    assert fa.encode(SIGNALS, ATOMS, coder(0.05)).history is None


@both_coders
@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-4])
def test_tol_bounds_the_objective_and_both_routes_stop_alike(coder, tol):
    fused, on_arrays = (
        fa.encode(SIGNALS, ATOMS, coder(0.05, tol=tol, record=record)).toarray()
        for record in (False, True)
    )
    np.testing.assert_allclose(fused, on_arrays, atol=1e-12)
    assert (objectives(fused) * (1 - tol) <= objectives(BEST)).all()
    assert abs(fused - BEST).max() > 1e-9


@both_coders
@both_routes
def test_reports_which_signals_did_not_converge(coder, record):
    signals = SIGNALS * (np.arange(len(SIGNALS)) % 2)[:, None]
    codes = fa.encode(signals, ATOMS, coder(0.05, max_iter=3, record=record))
    assert codes.converged.tolist() == [True, False] * 4


@both_coders
@both_routes
def test_warm_start(coder, record):
    start = BEST.copy()
    codes = fa.encode(SIGNALS, ATOMS, coder(0.05, max_iter=1, record=record), start=start)
    assert codes.converged.all()
    np.testing.assert_array_equal(codes.toarray(), BEST)
    positive = coder(0.05, nonnegative=True, l2=0.1, tol=1e-9, record=record)
    warm, cold = (fa.encode(SIGNALS, ATOMS, positive, start=s).toarray() for s in (start, None))
    np.testing.assert_allclose(warm, cold, atol=1e-6)
    np.testing.assert_array_equal(start, BEST)


def test_ista_resumes_exactly():
    five, ten = (fa.ISTA(0.05, max_iter=steps, tol=0) for steps in (5, 10))
    resumed = fa.encode(SIGNALS, ATOMS, five, start=fa.encode(SIGNALS, ATOMS, five))
    np.testing.assert_array_equal(resumed.toarray(), fa.encode(SIGNALS, ATOMS, ten).toarray())


@both_coders
@both_routes
def test_missing_entries_are_ignored(coder, record):
    valid = np.random.default_rng(0).random(SIGNALS.shape) > 0.3
    valid[0] = False
    signals = np.where(valid, SIGNALS, np.nan)
    codes = fa.encode(signals, ATOMS, coder(0.05, tol=1e-9, record=record), valid=valid)
    rows = zip(SIGNALS, valid, strict=True)
    expected = [reference.solve(x[known], ATOMS[:, known], 0.05) for x, known in rows]
    np.testing.assert_allclose(codes.toarray(), expected, atol=1e-6)


@both_coders
def test_a_given_lipschitz_sets_the_step_unless_too_small(coder):
    codes = fa.encode(SIGNALS, ATOMS, coder(0.05, max_iter=1, lipschitz=40))
    expected = fa.soft_threshold(SIGNALS @ ATOMS.T / 40, 0.05 / 40)
    np.testing.assert_allclose(codes.toarray(), expected, atol=1e-15)
    assert fa.encode(SIGNALS, ATOMS, coder(0.05, lipschitz=np.float32(LIPSCHITZ))).converged.all()
    for small in 0, 0.99 * LIPSCHITZ:
        with pytest.raises(InputError, match="too small"):
            fa.encode(SIGNALS, ATOMS, coder(0.05, lipschitz=small))


@pytest.mark.parametrize("name, value", [("max_iter", 0), ("tol", -1), ("lipschitz", np.nan)])
def test_bad_settings_are_named(name, value):
    with pytest.raises(InputError, match=name):
        fa.FISTA(0.1, **{name: value})


@pytest.mark.parametrize("nonnegative", [False, True])
def test_tensors_take_the_same_steps(nonnegative):
    valid = np.random.default_rng(0).random(SIGNALS.shape) > 0.2
    signals, atoms, mask = map(torch.from_numpy, (SIGNALS, ATOMS, valid))
    lams = torch.full_like(signals[:, :1], 0.05)
    problem = proximal.Problem(
        signals, Matrix(atoms), lams, LIPSCHITZ + 0.1, 0.1, nonnegative, mask
    )
    schedule = proximal.Schedule(True, True, 45, 1e-3)
    dense, outcomes, _, history = proximal.solve(problem, None, schedule, record=True)
    coder = fa.FISTA(0.05, l2=0.1, nonnegative=nonnegative, max_iter=45, tol=1e-3, record=True)
    expected = fa.encode(SIGNALS, ATOMS, coder, valid=valid)
    np.testing.assert_allclose(dense.numpy(), expected.toarray(), atol=1e-12)
    np.testing.assert_allclose(history.numpy(), expected.history)
    assert (outcomes != proximal.RUNNING).tolist() == expected.converged.tolist()


def test_soft_threshold():
    assert fa.soft_threshold([-3, -1, 0, 0.5, 2], 1).tolist() == [-2, 0, 0, 0, 1]
    assert fa.soft_threshold(np.array([1, 200], np.uint8), [2, 0.5]).tolist() == [0, 199.5]
    assert fa.soft_threshold(np.ones(2, np.float32), np.float64(0.1)).dtype == np.float32
    assert fa.soft_threshold(-2.5, 1) == -1.5
    with pytest.raises(InputError, match="threshold"):
        fa.soft_threshold([1.0, 2.0], [1, -1])
    np.testing.assert_allclose(fa.soft_threshold([3 + 4j, 0.5j, 0], 1), [2.4 + 3.2j, 0, 0])
    with pytest.raises(InputError, match="numbers"):
        fa.soft_threshold(["1"], 1)


def test_soft_threshold_of_tensors_has_gradients():
    values = torch.tensor([-3.0, 0.5, 2.0, 4.0], requires_grad=True)
    threshold = torch.tensor(1.0, requires_grad=True)
    assert fa.soft_threshold(values, 1).tolist() == [-2, 0, 1, 3]
    fa.soft_threshold(values, threshold).sum().backward()
    assert values.grad.tolist() == [1, 0, 1, 1] and threshold.grad == -1


@both_routes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_ends_a_run_that_has_no_gap(record, dtype):
    atoms = reference.problem(500, 200)[1]
    signals = np.random.default_rng(1).standard_normal((4, 500)).astype(dtype)
    codes = fa.encode(signals, atoms, fa.FISTA(0, max_iter=300, record=record))
    assert codes.converged.all()
    expected = signals @ np.linalg.pinv(atoms)
    np.testing.assert_allclose(codes.toarray(), expected, atol=2000 * np.finfo(dtype).eps)
