"""Learning complex and non-negative atoms, from sparse signals, and the default start."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.optimize import nnls
from sklearn.decomposition import NMF

import fewatoms as fa
from tests.coding import reference
from tests.coding.reference import planted, unit
from tests.coding.reference_blocks import draw

NNLS = fa.Lasso(0, nonnegative=True)
pytestmark = pytest.mark.filterwarnings("error")


def complex_problem(count=1500):
    rng = np.random.default_rng(0)
    atoms = unit(draw(rng, (40, 20), complex))
    signals = (atoms[rng.integers(40, size=(count, 3))] * draw(rng, (count, 3, 1), complex)).sum(1)
    return signals + 0.03 * draw(rng, signals.shape, complex), atoms


def mixtures(count=600, noise=0.01):
    rng = np.random.default_rng(0)
    parts = unit(rng.random((8, 40)) * (rng.random((8, 40)) < 0.35))
    amounts = rng.exponential(size=(count, 8)) * (rng.random((count, 8)) < 0.35)
    return amounts @ parts + noise * rng.standard_normal((count, 40)), parts


def recovered(atoms, learned):
    return np.mean(abs(atoms @ learned.atoms.conj().T).max(axis=1) > 0.99)


@pytest.mark.parametrize(
    ("rule", "coder"),
    [("exact", fa.OMP(3)), ("approximate", fa.OMP(3)), ("fixed codes", fa.FISTA(0.2))],
)
def test_one_complex_iteration_matches_the_reference(rule, coder):
    signals, atoms = complex_problem(500)
    start = unit(atoms + 0.02 * draw(np.random.default_rng(1), atoms.shape, complex))
    expected, codes = reference.update_atoms(
        signals, start, fa.encode(signals, start, coder).toarray(), rule
    )
    update = "exact" if rule == "exact" else "approximate"
    learned = fa.learn_dictionary(signals, coder=coder, n_iter=1, init=start, update=update)
    np.testing.assert_allclose(abs((learned.atoms * expected.conj()).sum(axis=1)), 1, atol=1e-12)
    errors = abs(signals - codes @ expected) ** 2
    assert learned.rms_errors == pytest.approx([np.sqrt(errors.mean())])


@pytest.mark.parametrize("init", ["auto", "dct", "kmeans"])
def test_recovers_complex_atoms_and_resumes(init, tmp_path):
    signals, atoms = complex_problem()
    signals, coder = signals.astype(np.complex64), fa.OMP(3)
    learned = fa.learn_dictionary(signals, 40, coder, 20, init)
    assert learned.atoms.dtype == np.complex64 and recovered(atoms, learned) >= 0.9
    fa.learn_dictionary(signals, 40, coder, 15, init).save(tmp_path / "atoms.npz")
    resumed = fa.learn_dictionary(signals, 40, coder, 5, tmp_path / "atoms.npz")
    np.testing.assert_array_equal(resumed.atoms, learned.atoms)


def test_recovers_complex_atoms_with_missing_entries():
    signals, atoms = complex_problem()
    valid = np.random.default_rng(0).random(signals.shape) < 0.85
    signals = np.where(valid, signals, np.nan)
    learned = fa.learn_dictionary(signals, 40, fa.OMP(3), 30, valid=valid)
    assert recovered(atoms, learned) >= 0.9 and learned.rms_errors[-1] < 0.1


def test_one_nonnegative_iteration_matches_the_reference():
    signals, parts = mixtures()
    start = unit(parts + 0.1)
    codes = np.array([nnls(start.T, signal)[0] for signal in signals])
    expected = reference.update_atoms(signals, start, codes, "fixed codes", lowest=0)[0]
    learned = fa.learn_dictionary(signals, coder=NNLS, n_iter=1, init=start, nonnegative_atoms=True)
    np.testing.assert_allclose(learned.atoms, expected, atol=1e-9)


@pytest.mark.parametrize("init", ["auto", "kmeans"])
@pytest.mark.parametrize(
    "coder",
    [fa.Lasso(0.05, nonnegative=True), fa.OMP(5, 0.08, nonnegative=True)],
    ids=repr,
)
def test_recovers_nonnegative_parts(coder, init):
    signals, parts = mixtures()
    learned = fa.learn_dictionary(signals, 8, coder, 40, init, nonnegative_atoms=True)
    assert learned.atoms.min() == 0 and recovered(parts, learned) >= 7 / 8
    np.testing.assert_allclose(np.linalg.norm(learned.atoms, axis=1), 1)


@pytest.mark.filterwarnings("ignore:Maximum number")
def test_nmf_falls_to_a_stationary_point_as_low_as_scikit_learns():
    signals = abs(mixtures(300, noise=0.1)[0])
    learned = fa.learn_dictionary(signals, 8, NNLS, 300, nonnegative_atoms=True)
    assert (np.diff(learned.errors) < 1e-12).all()
    codes = fa.encode(signals, learned, NNLS).toarray()
    pulls = codes.T @ (signals - codes @ learned.atoms)
    assert np.where(learned.atoms > 0, abs(pulls), pulls).max() < 1e-3
    peer = NMF(8, max_iter=500, random_state=0).fit(signals).reconstruction_err_
    assert np.linalg.norm(signals - codes @ learned.atoms) < 1.001 * peer


@pytest.mark.parametrize("coder", [NNLS, fa.OMP(2)], ids=repr)
@pytest.mark.parametrize("factor", [0, -1, 1])
def test_degenerate_signals_give_nonnegative_unit_atoms(coder, factor):
    learned = fa.learn_dictionary(factor * np.ones((5, 9)), 12, coder, 2, nonnegative_atoms=True)
    assert learned.atoms.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(learned.atoms, axis=1), 1)


def test_sparse_signals_and_settings_for_each_give_the_same_atoms():
    signals = planted(n_signals=1500)[0].round()
    expected = fa.learn_dictionary(signals, 50, fa.OMP(3), 2, batch_size=500)
    each = fa.OMP(np.full(1500, 3))
    learned = fa.learn_dictionary(sparse.csc_array(signals), 50, each, 2, batch_size=500)
    np.testing.assert_array_equal(learned.atoms, expected.atoms)


def test_signals_with_a_huge_lam_teach_nothing():
    signals, atoms, _ = planted(n_signals=1500, noise=0.1)
    other = planted(n_signals=1500, seed=1)[0] / 9
    lams = np.repeat([0.2, 100], 1500)
    learned = fa.learn_dictionary(
        np.vstack([signals, other]), 50, fa.Lasso(lams), 3, atoms, batch_size=700
    )
    assert recovered(atoms, learned) == 1


@pytest.mark.parametrize("better", ["dct", "random"])
def test_the_default_start_follows_the_data(better):
    rng = np.random.default_rng(0)
    if better == "dct":
        signals = ndimage.gaussian_filter(rng.standard_normal((2000, 8, 8)), (0, 0.7, 0.7))
    else:
        signals = planted(64, 100, 2000, 8, noise=0.3)[0]
    default, *named = (
        fa.learn_dictionary(signals.reshape(-1, 64), 128, n_iter=2, init=init)
        for init in ("auto", better, "dct" if better == "random" else "random")
    )
    np.testing.assert_array_equal(default.atoms, named[0].atoms)
    assert default.errors[-1] < named[1].errors[-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nonnegative_atoms": True, "init": "dct"}, "no negative entry"),
        ({"nonnegative_atoms": True, "signals": 1j * np.eye(6)}, "no meaning for complex"),
        ({"coder": fa.LARS(1), "signals": 1j * np.eye(6)}, "LARS does not take complex"),
        ({"init": 1j * np.eye(4, 6)}, "init must hold real numbers"),
    ],
)
def test_refuses_what_has_no_meaning(change, message):
    with pytest.raises(fa.InputError, match=message):
        fa.learn_dictionary(**{"signals": np.eye(6), "n_atoms": 4} | change)
