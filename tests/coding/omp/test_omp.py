import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.linear_model import orthogonal_mp

import fewatoms as fa
from fewatoms.coding.learning.starts import dct_atoms
from tests.coding import reference
from tests.coding.reference import planted, unit

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
VARIANTS = pytest.mark.parametrize(
    "variant",
    [
        {},
        {"order_recursive": True},
        {"nonnegative": True},
        {"nonnegative": True, "order_recursive": True},
    ],
    ids=lambda variant: "+".join(variant) or "plain",
)


def errors(signals, codes, atoms):
    return np.linalg.norm(signals - codes.toarray().astype(np.float64) @ atoms, axis=1)


@PRECISIONS
@VARIANTS
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("limits", [(7, None), (None, 0.4), (4, 0.4)])
def test_matches_the_reference(dtype, variant, masked, limits):
    signals, atoms, _ = planted(n_features=23, n_atoms=150, n_signals=53, noise=0.3)
    rng = np.random.default_rng(1)
    atoms *= rng.uniform(0.5, 2, (len(atoms), 1))
    valid = rng.random(signals.shape) < 0.8 if masked else None
    coder = fa.OMP(*limits, **variant)
    given = signals if valid is None else np.where(valid, signals, np.nan)
    codes = fa.encode(given.astype(dtype), atoms, coder, valid=valid)
    assert codes.dtype == dtype
    expected = reference.omp(signals, atoms, coder, valid)
    np.testing.assert_allclose(codes.toarray(), expected, atol=1000 * np.finfo(dtype).eps)


def test_matches_scikit_learn():
    signals, atoms, _ = planted(64, 256, n_nonzero=8, noise=0.2)
    for coder, setting in [
        (fa.OMP(10), {"n_nonzero_coefs": 10}),
        (fa.OMP(None, 0.6), {"tol": 0.36}),
    ]:
        expected = orthogonal_mp(atoms.T, signals.T, **setting).T
        np.testing.assert_allclose(fa.encode(signals, atoms, coder).toarray(), expected, atol=1e-10)


@VARIANTS
@pytest.mark.parametrize("seed", range(3))
def test_the_residual_is_orthogonal_to_the_chosen_atoms(variant, seed):
    signals, atoms, _ = planted(30, 90, noise=1, seed=seed)
    codes = fa.encode(signals, atoms, fa.OMP(12, **variant))
    correlations = (signals - codes.reconstruct(atoms)) @ atoms.T
    assert (codes.counts == 12).all()
    assert abs(correlations[codes.rows, codes.indices]).max() < 1e-12


def test_unlimited_nonnegative_codes_solve_nonnegative_least_squares():
    rng = np.random.default_rng(0)
    atoms, signals = rng.random((70, 25)), rng.random((40, 25))
    codes = fa.encode(signals, atoms, fa.OMP(70, nonnegative=True))
    assert codes.values.min() > 0
    expected = [nnls(atoms.T, signal)[1] for signal in signals]
    np.testing.assert_allclose(errors(signals, codes, atoms), expected, atol=1e-10)


@PRECISIONS
@VARIANTS
def test_the_lengths_of_atoms_do_not_matter(dtype, variant):
    signals, atoms, _ = planted(noise=0.3)
    scaled = atoms * np.geomspace(0.1, 10, len(atoms))[:, None]
    coder = fa.OMP(5, **variant)
    results = [fa.encode(signals.astype(dtype), d, coder).reconstruct(d) for d in (atoms, scaled)]
    np.testing.assert_allclose(*results, atol=1e-5)


@PRECISIONS
@VARIANTS
@pytest.mark.parametrize("n_nonzero", [3, 10])
def test_the_scale_of_signals_does_not_matter(dtype, variant, n_nonzero):
    _, atoms, codes = planted(64, 128)
    for scale in 10.0 ** np.arange(-9, 10, 3):
        signals = (scale * abs(codes) @ atoms).astype(dtype)
        found = fa.encode(signals, atoms, fa.OMP(n_nonzero, **variant)).toarray()
        np.testing.assert_array_equal(found != 0, codes != 0)


@VARIANTS
@pytest.mark.parametrize("offset", [0, 1000])
def test_the_error_bound_holds_far_below_the_signals_length(variant, offset):
    """With the offset, the bound's square is below the rounding of the signal's in float32."""
    atoms = dct_atoms((8, 8), 256)
    atoms = np.vstack([atoms, -atoms])
    signals = (offset + np.random.default_rng(0).standard_normal((200, 64))).astype(np.float32)
    codes = fa.encode(signals, atoms, fa.OMP(max_error=3, **variant))
    reached = errors(signals, codes, atoms)
    assert codes.converged.all()
    assert reached.min() > 2.4 and reached.max() < 3.002


def test_says_which_signals_missed_the_bound():
    signals, atoms, _ = planted(noise=0.1)
    signals[0] = 0.001
    codes = fa.encode(signals, atoms, fa.OMP(2, max_error=0.3))
    np.testing.assert_array_equal(codes.converged, errors(signals, codes, atoms) <= 0.3)
    assert codes.counts[0] == 0 and 0 < codes.converged.mean() < 1


@PRECISIONS
def test_a_bound_of_zero_is_met_up_to_rounding(dtype):
    signals, atoms, _ = planted(noise=1)
    codes = fa.encode(signals.astype(dtype), atoms, fa.OMP(max_error=0))
    assert codes.converged.all()
    assert errors(signals, codes, atoms).max() < 100 * np.finfo(dtype).eps


@PRECISIONS
@VARIANTS
def test_stops_at_the_rank(dtype, variant):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((100, 6)) @ rng.standard_normal((6, 30))
    signals = rng.standard_normal((200, 30))
    codes = fa.encode(signals.astype(dtype), atoms, fa.OMP(25, **variant))
    assert codes.counts.max() == 6
    projection = signals @ np.linalg.pinv(atoms) @ atoms
    np.testing.assert_allclose(
        errors(signals, codes, atoms), np.linalg.norm(signals - projection, axis=1), rtol=1e-5
    )


@PRECISIONS
@VARIANTS
def test_more_atoms_never_fit_worse_in_a_coherent_dictionary(dtype, variant):
    bumps = np.exp(-100 * (np.linspace(0, 1, 60) - np.linspace(0, 1, 200)[:, None]) ** 2)
    signals = (1 + np.random.default_rng(0).standard_normal((200, 60))).astype(dtype)
    few, many = (fa.encode(signals, bumps, fa.OMP(n, **variant)) for n in (5, 60))
    assert (errors(signals, many, bumps) < 1.001 * errors(signals, few, bumps)).all()
    assert not variant.get("nonnegative") or many.values.min() > 0


def test_a_near_tie_goes_to_the_larger_correlation():
    signals = np.ones((300, 300), np.float32) + 4e-7 * np.eye(300, dtype=np.float32)
    codes = fa.encode(signals, np.eye(300), fa.OMP(1))
    np.testing.assert_array_equal(codes.indices, np.arange(300))


def test_a_few_signals_are_coded_alike_without_the_gram_matrix():
    signals, atoms, _ = planted(80, 2000, n_signals=7, noise=0.3)
    prepared = fa.encode(signals, fa.Dictionary(atoms), fa.OMP(6))
    np.testing.assert_allclose(fa.encode(signals, atoms, fa.OMP(6)).values, prepared.values)


def test_a_large_gram_matrix_is_the_same_on_any_number_of_threads():
    signals, atoms, _ = planted(150, 1500, n_signals=1000, noise=0.3)
    one, two = (fa.encode(signals, atoms, fa.OMP(6), threads=n).toarray() for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one[:20], reference.omp(signals[:20], atoms, fa.OMP(6)), atol=1e-12)


def test_codes_over_more_atoms_than_a_gram_matrix_could_hold():
    atoms = unit(np.random.default_rng(0).standard_normal((200_000, 16), np.float32))
    codes = fa.encode(3 * atoms[-2:], fa.Dictionary(atoms), fa.OMP(2))
    np.testing.assert_array_equal(codes.indices, [199_998, 199_999])


def test_missing_entries_are_filled_in():
    signals, atoms, _ = planted(64, 128)
    valid = np.random.default_rng(0).random(signals.shape) < 0.7
    valid[0] = False
    codes = fa.encode(signals, atoms, fa.OMP(6), valid=valid)
    assert codes.counts[0] == 0
    np.testing.assert_allclose(codes.reconstruct(atoms)[1:], signals[1:], atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "n_nonzero, max_error or both"),
        ({"n_nonzero": 0}, "n_nonzero"),
        ({"n_nonzero": 2.5}, "n_nonzero"),
        ({"max_error": -1}, "max_error"),
        ({"max_error": np.nan}, "max_error"),
    ],
)
def test_refuses_bad_settings(settings, message):
    with pytest.raises(fa.FewatomsError, match=message):
        fa.OMP(**settings)
