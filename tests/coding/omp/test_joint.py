"""OMP for signals that are together, complex ones, with own settings, and on very many atoms."""

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.coding.omp import cpu, screening
from tests.coding import reference as plain
from tests.coding import reference_blocks as reference
from tests.coding.reference import planted, unit

DTYPES = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
RULES = pytest.mark.parametrize("recursive", [False, True], ids=["plain", "recursive"])
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["kernels", "stepwise"])
def route(request, monkeypatch):
    if request.param == "stepwise":
        monkeypatch.setattr(cpu, "MOST_ATOMS_FOR_GRAM", 0)


def errors(signals, codes, atoms):
    return np.linalg.norm(signals - codes.toarray() @ atoms, axis=1)


@DTYPES
@RULES
@pytest.mark.parametrize("kind", ["alone", "together", "masked"])
@pytest.mark.parametrize("limits", [(7, None), (None, 0.6), (4, 0.6)])
def test_matches_the_reference(route, dtype, recursive, kind, limits):
    signals, atoms, labels = reference.problem(dtype, 23, 150, 30)
    rng = np.random.default_rng(1)
    atoms *= rng.uniform(0.5, 2, (len(atoms), 1))
    options = {"together": None if kind == "alone" else labels, "valid": None}
    if kind == "masked":
        options["valid"] = rng.random(signals.shape) < 0.9
    coder = fa.OMP(*limits, order_recursive=recursive)
    codes = fa.encode(signals, atoms, coder, **options)
    assert codes.dtype == dtype
    expected = reference.omp(signals, atoms, coder, **options)
    np.testing.assert_allclose(codes.toarray(), expected, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(6))
def test_a_set_shares_its_atoms_and_fits_them_best(route, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(8, 40), rng.integers(8, 300), rng.integers(1, 400)
    signals, atoms, labels = reference.problem([float, complex][seed % 2], *shape, seed)
    codes = fa.encode(signals, atoms, fa.OMP(6), together=labels.astype(str))
    used = codes.toarray() != 0
    assert (codes.counts == 6).all()
    assert all((used[rows] == used[rows[0]]).all() for rows in reference.sets(labels, 0))
    assert abs((signals - codes.reconstruct(atoms)) @ atoms.conj().T)[used].max() < 1e-12


def test_sharing_finds_atoms_that_single_signals_miss():
    rng = np.random.default_rng(0)
    atoms = unit(rng.standard_normal((100, 24)))
    signals = rng.standard_normal((40, 9)) @ atoms[:9]
    alone, shared = (fa.encode(signals, atoms, fa.OMP(9), together=t) for t in (None, np.zeros(40)))
    assert set(shared.indices) == set(range(9)) and (alone.indices >= 9).mean() > 0.2


@RULES
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_awkward_sets(route, dtype, recursive):
    _, atoms, _ = reference.problem(dtype, 64, 100)
    signals = np.array([[1, 2, 3], [0, 0, 0], [3, -1, 1e-2]]) @ atoms[5:8]
    crowded = np.vstack([np.zeros((1, 64)), atoms, atoms])
    coder, labels = fa.OMP(70, order_recursive=recursive), [0, 0, 0]
    for scale in 1e-25, 1e-9, 1, 1e12:
        codes = fa.encode((scale * signals).astype(dtype), crowded, coder, together=labels)
        assert codes.counts.tolist() == [3, 0, 3] and set(codes.indices % 100) == {6, 7, 8}
    assert fa.encode(signals.astype(dtype), 0 * atoms, coder, together=labels).nnz == 0
    assert fa.encode(signals[:0].astype(dtype), atoms, coder, together=[]).shape == (0, 100)


@RULES
def test_each_signal_meets_its_bound_among_nearly_parallel_atoms(route, recursive):
    signals, atoms = plain.spectra()
    coder = fa.OMP(max_error=2e-4, order_recursive=recursive)
    codes = fa.encode(signals, atoms, coder, together=np.arange(12) // 3)
    exact = fa.encode(signals.astype(float), atoms, coder, together=np.arange(12) // 3)
    assert exact.converged.all() and codes.converged.mean() > 0.7
    assert errors(signals, codes, atoms.astype(float))[codes.converged].max() < 2.5e-4


def test_real_and_complex_mix():
    signals, atoms, _ = reference.problem(complex)
    for x, d in (signals, atoms.real), (signals.real, atoms):
        codes = fa.encode(x, fa.Dictionary(d), fa.OMP(4))
        np.testing.assert_allclose(codes.toarray(), reference.omp(x, d, fa.OMP(4)), atol=1e-12)
        np.testing.assert_allclose(codes.reconstruct(d), codes.toarray() @ d, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_each_signal_has_its_own_stops(route, dtype):
    signals, atoms, _ = reference.problem(dtype, count=40)
    rng = np.random.default_rng(0)
    counts, bounds = rng.integers(0, 9, 40), rng.uniform(0.2, 2, 40)
    for coder in fa.OMP(counts), fa.OMP(max_error=bounds), fa.OMP(list(counts), bounds[:, None]):
        expected = reference.omp(signals, atoms, coder)
        np.testing.assert_allclose(fa.encode(signals, atoms, coder).toarray(), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 9000), (50, 8500), (201, 8200)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_screening_loses_nothing(shape, dtype):
    """Heavy tails make 8 bits coarse, and near-copies make close races."""
    rng, (n_features, n_atoms) = np.random.default_rng(0), shape
    atoms = rng.standard_t(2, (n_atoms, n_features))
    atoms[:600] = atoms[0] + 1e-2 * rng.standard_normal((600, n_features))
    atoms[700] = 0
    residuals = np.vstack([rng.standard_t(2, (37, n_features)), atoms[:3], atoms[-1], atoms[700]])
    dictionary = fa.Dictionary(atoms, dtype)
    found, sizes = screening.strongest(residuals.astype(dtype), dictionary)
    exact, close = abs(residuals @ atoms.T * dictionary.scales), 20 * np.finfo(dtype).eps
    np.testing.assert_allclose(exact[np.arange(42), found], exact.max(axis=1), rtol=close)
    np.testing.assert_allclose(sizes, exact.max(axis=1), rtol=close)


def test_very_many_atoms_give_the_textbooks_codes():
    signals, atoms, _ = planted(40, 8300, 50, noise=0.3)
    codes = fa.encode(signals, atoms, fa.OMP(6))
    np.testing.assert_allclose(
        codes.toarray()[:9], plain.omp(signals[:9], atoms, fa.OMP(6)), atol=1e-12
    )
