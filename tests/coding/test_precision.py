"""Very coherent atoms, for which float32 or a few thousand steps are not enough."""

import numpy as np
import pytest

import fewatoms as fa
from tests.coding.reference import planted, spectra

SIGNALS, ATOMS = spectra()
PRECISE = SIGNALS.astype(np.float64)


def errors(codes, valid=True):
    return np.linalg.norm(valid * (PRECISE - codes.toarray().astype(float) @ ATOMS), axis=1)


def objective(codes, lam, valid=True):
    return 0.5 * errors(codes, valid) ** 2 + lam * abs(codes.toarray()).sum(axis=1, dtype=float)


@pytest.mark.parametrize("valid", [None, np.arange(80) % 5 > 0])
@pytest.mark.parametrize(
    "coder", [fa.OMP(14), fa.OMP(max_error=2e-4), fa.OMP(14, nonnegative=True)], ids=repr
)
def test_omp_goes_as_far_in_float32(coder, valid):
    single, double = (fa.encode(x, ATOMS, coder, valid=valid) for x in (SIGNALS, PRECISE))
    assert single.dtype == np.float32
    seen = True if valid is None else valid
    assert (errors(single, seen) <= (1.2 * errors(double, seen)).clip(coder.max_error)).all()


@pytest.mark.parametrize(
    "coder", [fa.OMP(8), fa.OMP(8, order_recursive=True), fa.LARS(0)], ids=repr
)
def test_the_rounding_of_the_atoms_is_not_fitted(coder):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((40, 4)) @ rng.standard_normal((4, 20))
    codes = fa.encode(rng.standard_normal((300, 20), np.float32), atoms, coder)
    assert codes.counts.max() == 4


@pytest.mark.parametrize("coder", [fa.FISTA(1e-26), fa.LARS(1e-26)], ids=repr)
def test_atoms_whose_products_vanish_are_refused(coder):
    with pytest.raises(fa.InputError, match="scale them up"):
        fa.encode(SIGNALS, ATOMS * 1e-25, coder)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_start_that_overflows_does_no_harm():
    signals, start = SIGNALS[:2] * 1e-25, np.full((2, len(ATOMS)), 1e15)
    codes = fa.encode(signals, ATOMS, fa.FISTA(1e-26), start=start)
    exact = fa.encode(signals, ATOMS, fa.LARS(1e-26))
    np.testing.assert_allclose(codes.reconstruct(ATOMS), exact.reconstruct(ATOMS), rtol=1e-3)


def test_omp_sees_past_a_large_offset():
    signals, atoms, _ = planted(noise=0)
    atoms = np.vstack([atoms, np.ones(atoms.shape[1])])
    codes = fa.encode((signals + 3e4).astype(np.float32), atoms, fa.OMP(max_error=0.15))
    assert codes.converged.all()
    assert np.linalg.norm(signals + 3e4 - codes.toarray() @ atoms, axis=1).max() < 0.16


@pytest.mark.parametrize("coder", [fa.LARS, fa.Lasso])
@pytest.mark.parametrize("lam", [0.3, 0.01])
def test_the_homotopy_finds_the_same_atoms_in_float32(coder, lam):
    single, double = (fa.encode(x, ATOMS, coder(lam)).toarray() for x in (SIGNALS, PRECISE))
    np.testing.assert_allclose(single, double, atol=2e-3)


@pytest.mark.parametrize("record", [False, True])
def test_a_step_lost_in_rounding_is_not_convergence(record):
    coder = fa.FISTA(1e-5, max_iter=3000, record=record)
    single, double = (fa.encode(x[:3], ATOMS, coder) for x in (SIGNALS, PRECISE))
    assert single.converged.tolist() == double.converged.tolist() == [False] * 3


@pytest.mark.parametrize("coder", [fa.ISTA, fa.FISTA])
@pytest.mark.parametrize("valid", [None, np.arange(80) % 5 > 0])
def test_the_iterations_converge_by_default(coder, valid):
    seen = np.ones(80, bool) if valid is None else valid
    best = fa.encode(PRECISE[:, seen], ATOMS[:, seen], fa.LARS(1e-5))
    codes = fa.encode(SIGNALS, ATOMS, coder(1e-5), valid=valid)
    assert codes.converged.all()
    np.testing.assert_allclose(objective(codes, 1e-5, seen), objective(best, 1e-5, seen), 1e-4)
