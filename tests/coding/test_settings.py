"""Settings for each signal, sparse signals, and combinations that are refused."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import lars_path

import fewatoms as fa
from tests.coding import reference_lasso as reference

SIGNALS, ATOMS = reference.problem(count=12)
RNG = np.random.default_rng(0)
LAMS, COUNTS = RNG.uniform(0.02, 0.5, 12), RNG.integers(0, 9, 12)
WEIGHTS = RNG.uniform(0.5, 2, (12, 50)) * (RNG.random((12, 50)) > 0.02)
VALID = RNG.random(SIGNALS.shape) < 0.7
PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
pytestmark = pytest.mark.filterwarnings("error")


@PRECISIONS
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("kind", [partial(fa.FISTA, tol=1e-9), fa.LARS, fa.Lasso])
def test_each_signal_has_its_own_penalties_and_mask(kind, masked, dtype):
    valid = VALID | (not masked)
    signals, coder = np.where(valid, SIGNALS, np.nan).astype(dtype), kind(LAMS, weights=WEIGHTS)
    codes = fa.encode(signals, ATOMS, coder, valid=valid if masked else None)
    rows = zip(SIGNALS, valid, LAMS[:, None] * WEIGHTS, strict=True)
    expected = [reference.solve(x[known], ATOMS[:, known], lams) for x, known, lams in rows]
    assert codes.converged.all()
    np.testing.assert_allclose(
        codes.toarray(), expected, atol=1e-3 if dtype == np.float32 else 1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_lasso_with_missing_entries_is_optimal(seed):
    rng = np.random.default_rng(seed)
    signals, atoms = reference.problem(*[(9, 5), (40, 900), (200, 150)][seed % 3], seed=seed)
    valid, l2 = rng.random(signals.shape) < np.linspace(0, 1, 8)[:, None], seed // 3
    codes = fa.encode(signals, atoms, fa.Lasso(0.02, l2=l2), valid=valid).toarray()
    for x, z, known in zip(signals, codes, valid, strict=True):
        assert reference.violation(x[known], atoms[:, known], z, 0.02, l2) < 1e-8


@pytest.mark.parametrize(
    "make",
    [
        lambda at: fa.OMP(COUNTS[at] + 1, LAMS[at], nonnegative=True),
        lambda at: fa.LARS(max_error=LAMS[at]),
        lambda at: fa.LARS(LAMS[at] / 9, n_nonzero=COUNTS[at] + 1),
        lambda at: fa.ISTA(LAMS[at], weights=WEIGHTS[at], max_iter=9),
    ],
)
def test_settings_follow_their_signals_through_batches(make):
    rows = RNG.integers(12, size=20_000)
    codes = fa.encode(SIGNALS[rows].astype(np.float32), ATOMS, make(rows), threads=2)
    each = [fa.encode(SIGNALS[i], ATOMS, make(i)).toarray()[0] for i in range(12)]
    np.testing.assert_allclose(codes.toarray(), np.array(each)[rows], atol=1e-4)


@PRECISIONS
@pytest.mark.parametrize("n_nonzero", [1, 4, 12])
def test_lars_stops_before_one_atom_too_many(n_nonzero, dtype):
    atoms = np.vstack([ATOMS, ATOMS[:20]])
    codes = fa.encode(SIGNALS.astype(dtype), atoms, fa.LARS(n_nonzero=n_nonzero))
    assert (codes.counts == n_nonzero).all() and codes.converged.all()
    for signal, fit in zip(SIGNALS, codes.reconstruct(atoms), strict=True):
        knots = lars_path(ATOMS.T, signal, method="lasso")[2].T
        between = abs(knots[1:] + knots[:-1]) > 1e-12
        expected = knots[np.argmax(between.sum(axis=1) > n_nonzero)]
        np.testing.assert_allclose(fit, expected @ ATOMS, atol=1e-4)
    path = fa.LARS(n_nonzero=n_nonzero).path(SIGNALS[0], ATOMS)
    assert path.codes.counts.max() == path.codes.counts[-1] == n_nonzero


def test_lars_can_be_asked_for_more_atoms_than_fit():
    codes = fa.encode(SIGNALS.astype(np.float32), ATOMS, fa.LARS(n_nonzero=1000))
    np.testing.assert_allclose(codes.reconstruct(ATOMS), SIGNALS, atol=1e-5)


def test_settings_with_arrays_are_values():
    lams = LAMS.copy()
    coder = fa.FISTA(lams, weights=WEIGHTS, groups=np.arange(50))
    lams[0] = 9
    same = fa.FISTA(torch.tensor(LAMS), weights=WEIGHTS.tolist(), groups=range(50))
    assert {coder} == {same, pickle.loads(pickle.dumps(coder))}
    assert coder != fa.FISTA(lams, weights=WEIGHTS, groups=np.arange(50))
    assert fa.Lasso(np.array(0.5)) == fa.Lasso(0.5) != fa.LARS(0.5)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("coder", [fa.OMP(3), fa.Lasso(0.1), fa.FISTA(0.1)], ids=repr)
def test_sparse_signals_are_coded_as_dense_ones(kind, coder):
    signals = SIGNALS * VALID
    for options in {}, {"together": COUNTS}, {"valid": VALID}:
        expected = fa.encode(signals, ATOMS, coder, **options).toarray()
        options = {"valid": kind(VALID)} if "valid" in options else options
        codes = fa.encode(kind(signals), ATOMS, coder, **options)
        np.testing.assert_array_equal(codes.toarray(), expected)
    assert fa.encode(sparse.coo_array(signals[0]), ATOMS, coder).shape == (1, 50)


def test_sparse_signals_are_never_dense_all_at_once():
    signals = sparse.random_array((6000, 20_000), density=2e-4, dtype=np.float32, rng=0)
    atoms = RNG.standard_normal((4, 20_000), np.float32)
    fa.learn_dictionary(atoms, 2, fa.OMP(1), 1)  # loads the kernels
    tracemalloc.start()
    fa.encode(signals, atoms, fa.OMP(1), threads=1)
    fa.learn_dictionary(signals, 4, fa.OMP(1), 1, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 6000 * 20_000 / 4


COMPLEX, SPARSE, PAIRS = 1j * SIGNALS, sparse.csr_array(ATOMS), np.arange(12) // 2


@pytest.mark.parametrize(
    ("coder", "change", "message"),
    [
        (lambda: fa.LARS(0.1), {"signals": COMPLEX}, "LARS does not take complex"),
        (lambda: fa.LARS(0.1), {"atoms": 1j * ATOMS}, "LARS does not take complex"),
        (lambda: fa.LARS(0.1, groups=np.ones(50)), {}, "LARS does not take groups="),
        (lambda: fa.LARS(0.1), {"atoms": SPARSE}, "LARS needs dense atoms"),
        (lambda: fa.Lasso(0.1), {"atoms": SPARSE}, "Lasso needs dense atoms"),
        (lambda: fa.OMP(2, nonnegative=True), {"atoms": SPARSE}, "nonnegative=True needs dense"),
        (lambda: fa.OMP(2, nonnegative=True), {"together": PAIRS}, "does not take together="),
        (lambda: fa.OMP(2, nonnegative=True), {"signals": COMPLEX}, "no meaning for complex"),
        (lambda: fa.FISTA(1, nonnegative=True), {"signals": COMPLEX}, "no meaning for complex"),
        (lambda: fa.FISTA(1), {"start": np.full((12, 50), 1j)}, "start is complex"),
        (lambda: fa.FISTA(LAMS), {"together": PAIRS}, "lam must be the same for signals"),
        (lambda: fa.OMP(COUNTS), {"together": PAIRS}, "n_nonzero must be the same for signals"),
        (lambda: fa.FISTA(np.ones(50)), {}, "lam has settings for 50 signals, not 12"),
        (lambda: fa.OMP(COUNTS[:1]), {}, "n_nonzero has settings for 1 signals, not 12"),
        (lambda: fa.OMP(LAMS), {}, "n_nonzero must be one whole number"),
        (lambda: fa.OMP(max_error=-LAMS), {}, "max_error must hold finite numbers"),
        (lambda: fa.Lasso(WEIGHTS), {}, "lam must be one number, or a vector"),
        (lambda: fa.Lasso([1, [2]]), {}, "lam must be a vector"),
        (lambda: fa.LARS(n_nonzero=0), {}, "n_nonzero must be a whole number"),
        (lambda: fa.FISTA(1, groups=PAIRS), {}, "groups has 12 labels for 50 atoms"),
        (lambda: fa.FISTA(1, groups=[[0, 1], [2, 3]]), {}, "a label for each atom"),
        (lambda: fa.FISTA(1, groups=np.ones(50), weights=WEIGHTS), {}, "same for the atoms of a"),
        (lambda: fa.OMP(2), {"together": PAIRS[1:]}, "together has 11 labels for 12 signals"),
        (lambda: fa.OMP(2), {"together": PAIRS * np.nan}, "no NaN"),
        (lambda: fa.OMP(2), {"together": [1, None] * 6}, "labels of one kind"),
        (lambda: fa.OMP(2), {"signals": torch.eye(20).to_sparse()}, "signals is a sparse tensor"),
        (lambda: fa.OMP(2), {"signals": np.nan * SPARSE}, "signals must be finite"),
        (lambda: fa.OMP(2), {"atoms": ATOMS.T}, "try atoms.T"),
    ],
)
def test_what_is_not_supported_is_named(coder, change, message):
    with pytest.raises(fa.InputError, match=message):
        fa.encode(**{"signals": SIGNALS, "atoms": ATOMS, "coder": coder()} | change)
