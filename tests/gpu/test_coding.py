"""The coders on a device, against the references that the CPU's are held to."""

import numpy as np
import pytest
import torch
from scipy import sparse

import fewatoms as fa
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import Device
from fewatoms.coding.learning.starts import dct_atoms
from fewatoms.coding.omp import gpu
from tests.coding import reference, reference_blocks, reference_lasso
from tests.coding.reference import planted

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
# The basis in registers, the basis in memory, and no kernel.
ROUTES = pytest.mark.parametrize(
    "route", [{}, {"max_error": 1e-30}, {"order_recursive": True}], ids=["held", "bounded", "steps"]
)


def dense(codes):
    return to_numpy(codes.toarray())


def errors(signals, codes, atoms):
    return np.linalg.norm(signals - dense(codes).astype(float) @ atoms, axis=1)


@pytest.mark.parametrize("coder", [fa.OMP(14), fa.OMP(14, 2e-4)], ids=repr)
def test_omp_goes_as_far_in_float32(on, put, coder):
    signals, atoms = reference.spectra()
    codes = fa.encode(put(signals), put(atoms), coder, **on)
    expected = errors(signals, fa.encode(signals.astype(float), atoms, coder), atoms)
    assert codes.dtype == torch.float32
    assert (errors(signals, codes, atoms) <= (1.2 * expected).clip(coder.max_error)).all()


def test_a_step_lost_in_rounding_is_not_convergence(on, put):
    signals, atoms = put(np.float32([[1, 1e-5]])), put(np.diag(np.float32([1, 1e-3])))
    codes = fa.encode(signals, atoms, fa.ISTA(1e-9, max_iter=20, tol=1e-6), **on)
    assert codes.dtype == torch.float32 and not codes.converged.any()


@PRECISIONS
@pytest.mark.parametrize(
    "coder",
    [
        fa.OMP(1),
        fa.OMP(7),
        fa.OMP(max_error=0.3),
        fa.OMP(3, 0.3),
        fa.OMP(5, 0.2, order_recursive=True),
    ],
    ids=repr,
)
def test_omp_is_the_textbooks(on, put, dtype, coder):
    signals, atoms, _ = planted(noise=0.1)
    lengths = np.linspace(0.5, 3, len(atoms))
    codes = fa.encode(put(signals.astype(dtype)), put(atoms * lengths[:, None]), coder, **on)
    found = dense(codes)
    assert found.dtype == dtype and codes.values.device == put(signals).device
    expected = reference.omp(signals, atoms, coder)
    np.testing.assert_allclose(found * lengths, expected, atol=200 * np.finfo(dtype).eps)
    if coder.max_error:
        assert len(set(codes.counts.tolist())) > 1
        within = errors(signals, codes, atoms * lengths[:, None]) <= coder.max_error
        np.testing.assert_array_equal(to_numpy(codes.converged), within)


@pytest.mark.parametrize("coder", [fa.OMP(3), fa.OMP(max_error=0.3)], ids=repr)
def test_one_signal_to_a_program_as_on_a_card(on, monkeypatch, coder):
    monkeypatch.setattr(gpu, "_signals_per_program", lambda *_: 1)
    monkeypatch.setattr(gpu, "_WARPS_PER_PROCESSOR", 2)
    signals, atoms, _ = planted(n_signals=5, noise=0.1)
    found = fa.encode(signals, atoms, coder, **on).toarray()
    np.testing.assert_allclose(found, reference.omp(signals, atoms, coder), atol=1e-12)


@pytest.mark.parametrize(
    ("n_features", "n_atoms", "n_nonzero"),
    [(1, 1, 1), (9, 3, 5), (64, 257, 10), (256, 1024, 32), (48, 64, 40), (16, 8200, 4)],
)
def test_omp_takes_any_shape(on, n_features, n_atoms, n_nonzero):
    signals, atoms, _ = planted(n_features, n_atoms, 3, 1, noise=1)
    coder = fa.OMP(n_nonzero)
    codes = fa.encode(signals.astype(np.float32), atoms, coder, **on)
    expected = reference.omp(signals, atoms, coder)
    np.testing.assert_allclose(codes.toarray(), expected, atol=1e-4)


@ROUTES
def test_a_code_ends_when_no_atom_would_improve_it(on, route):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((40, 4)) @ rng.standard_normal((4, 20))
    atoms[0], atoms[2] = 0, atoms[1]
    signals = np.vstack([np.zeros(20), 3 * atoms[5], rng.standard_normal((30, 20))])
    codes = fa.encode(signals.astype(np.float32), atoms, fa.OMP(8, **route), **on)
    assert codes.counts.tolist() == [0, 1] + [4] * 30 and 0 not in codes.indices
    best = np.linalg.norm(signals - signals @ np.linalg.pinv(atoms) @ atoms, axis=1)
    np.testing.assert_allclose(errors(signals, codes, atoms), best, atol=1e-3)


@ROUTES
def test_the_scale_of_signals_does_not_matter(on, route):
    _, atoms, codes = planted(64, 128, 63)
    scales = np.resize(10.0 ** np.arange(-24, 13, 6), (63, 1))
    signals = (scales * codes @ atoms).astype(np.float32)
    found = fa.encode(signals, atoms, fa.OMP(5, **route), **on).toarray()
    np.testing.assert_allclose(found / scales, codes, atol=1e-5)


def test_the_bound_holds_far_below_the_signals_length(on):
    atoms = dct_atoms((4, 4), 36)
    signals = (1000 + np.random.default_rng(0).standard_normal((100, 16))).astype(np.float32)
    codes = fa.encode(signals, atoms, fa.OMP(max_error=2.5), **on)
    reached = errors(signals, codes, atoms)
    assert codes.converged.all() and reached.min() > 1 and reached.max() < 2.502


@pytest.mark.parametrize("coder", [fa.OMP(3), fa.OMP(max_error=0.3)], ids=repr)
def test_omp_ignores_missing_entries(on, put, coder):
    signals, atoms, _ = planted(noise=0.1)
    valid = np.random.default_rng(0).random(signals.shape) < 0.7
    codes = fa.encode(put(np.where(valid, signals, np.nan)), atoms, coder, valid=valid, **on)
    np.testing.assert_allclose(dense(codes), reference.omp(signals, atoms, coder, valid), atol=1e-9)


@pytest.mark.parametrize("coder", [fa.OMP(3, 0.3), fa.FISTA(0.1, record=True)], ids=repr)
def test_batches_change_nothing(on, put, monkeypatch, coder):
    signals, atoms, _ = planted(n_signals=12, noise=0.1)
    whole = fa.encode(signals, atoms, coder, **on)
    monkeypatch.setattr(Device, "scratch_bytes", 2560 if coder.greedy else 11200)
    parts = fa.encode(put(signals), atoms, coder, **on)
    np.testing.assert_allclose(dense(parts), whole.toarray(), atol=1e-12)
    np.testing.assert_array_equal(to_numpy(parts.converged), whole.converged)
    if not coder.greedy:
        np.testing.assert_allclose(to_numpy(parts.history), whole.history)


@pytest.mark.parametrize(
    "coder", [fa.OMP(3), fa.OMP(2, order_recursive=True), fa.ISTA(0.1)], ids=repr
)
def test_no_signals(on, put, coder):
    codes = fa.encode(put(np.empty((0, 20))), planted()[1], coder, **on)
    assert dense(codes).shape == (0, 50)


def test_codes_of_tensors_work_as_others_do(on, put):
    signals, atoms, _ = planted(noise=0.1)
    coder = fa.OMP(3, 0.3)
    codes, expected = fa.encode(put(signals), atoms, coder, **on), fa.encode(signals, atoms, coder)
    np.testing.assert_allclose(codes.tocsr().toarray(), expected.toarray(), atol=1e-12)
    for given in atoms, put(atoms), fa.Dictionary(put(atoms)):
        np.testing.assert_allclose(to_numpy(codes.reconstruct(given)), expected.reconstruct(atoms))


@pytest.mark.parametrize(
    ("coder", "momentum"),
    [(fa.ISTA, (False, False)), (fa.FISTA, (True, True))],
)
def test_proximal_steps_are_the_textbooks(on, put, coder, momentum):
    signals, atoms = reference_lasso.problem()
    codes = fa.encode(put(signals), put(atoms), coder(0.1, max_iter=21, tol=0, lipschitz=9), **on)
    expected = [reference_lasso.iterate(x, atoms, 0.1, 9, 21, *momentum) for x in signals]
    np.testing.assert_allclose(dense(codes), expected, atol=1e-12)


@PRECISIONS
def test_fista_reaches_the_minimum(on, put, dtype):
    signals, atoms = reference_lasso.problem()
    weights = np.linspace(0.5, 2, len(atoms))
    coder = fa.FISTA(0.1, weights=weights, l2=0.05, nonnegative=True, tol=1e-6)
    codes = fa.encode(put(signals.astype(dtype)), atoms, coder, **on)
    expected = [reference_lasso.solve(x, atoms, 0.1 * weights, 0.05, True) for x in signals]
    assert codes.converged.all()
    np.testing.assert_allclose(dense(codes), expected, atol=2e-3)


def test_each_signal_stops_at_the_step_where_it_would_on_the_cpu(on, put):
    signals, atoms = reference_lasso.problem()
    valid = np.random.default_rng(0).random(signals.shape) < 0.8
    start = fa.encode(put(signals), atoms, fa.FISTA(0.3), **on)
    codes = fa.encode(put(signals), atoms, fa.FISTA(0.1), valid=put(valid), start=start, **on)
    expected = fa.encode(signals, atoms, fa.FISTA(0.1, record=True), valid=valid, start=start)
    np.testing.assert_allclose(dense(codes), expected.toarray(), atol=1e-12)


@pytest.mark.parametrize("dtype", ["f8", "c8"])
@pytest.mark.parametrize("shares", [False, True], ids=["alone", "together"])
def test_sets_groups_own_settings_and_complex_values_are_as_on_the_cpu(on, put, dtype, shares):
    signals, atoms, labels = reference_blocks.problem(dtype)
    together, steps = labels if shares else None, {"max_iter": 20, "tol": 0}
    for coder in (
        fa.OMP(labels + 2, np.linspace(0.3, 1, 12)),
        fa.FISTA(0.2 + 0.1 * labels, groups=np.arange(50) % 7, weights=np.arange(7), **steps),
    ):
        codes = fa.encode(put(signals), put(atoms), coder, together=together, **on)
        expected = fa.encode(signals, atoms, coder, together=together)
        np.testing.assert_allclose(dense(codes), expected.toarray(), atol=1e-4)
        np.testing.assert_allclose(
            to_numpy(codes.reconstruct(atoms)), expected.reconstruct(atoms), atol=1e-4
        )


def test_sparse_signals_are_taken_and_operators_refused(on):
    signals, atoms, _ = planted()
    codes = fa.encode(sparse.csr_array(signals), atoms, fa.OMP(3), **on)
    np.testing.assert_allclose(codes.toarray(), reference.omp(signals, atoms, fa.OMP(3)), atol=1e-9)
    for operator in sparse.csr_array(atoms), fa.Convolution(np.ones(3), 20):
        with pytest.raises(ValueError, match="operator as the atoms has no GPU form"):
            fa.encode(signals, operator, fa.FISTA(1), **on)
    with pytest.raises(ValueError, match="complex signals has no GPU form"):
        fa.learn_dictionary(1j * signals, 8, **on)


def test_nonnegative_atoms_are_learned_as_on_the_cpu(on):
    signals, coder = sparse.csr_array(planted()[0].clip(min=0)), fa.OMP(1 + np.arange(60) % 2)
    found, expected = (
        fa.learn_dictionary(signals, 6, coder, 1, nonnegative_atoms=True, **where)
        for where in (on, {})
    )
    np.testing.assert_allclose(found.atoms, expected.atoms, atol=1e-9)


def test_the_host_seldom_waits(on, put, card):
    signals, atoms = map(put, reference_lasso.problem())
    fa.encode(signals, atoms, fa.OMP(10), **on)
    assert card.waits == 3  # two checks of the input, and the number of non-zeros
    fa.encode(signals, atoms, fa.ISTA(0.01, max_iter=320, tol=0), **on)
    assert card.waits < 40


@pytest.mark.parametrize(
    "coder", [fa.LARS(0.1), fa.Lasso(0.1), fa.OMP(2, nonnegative=True)], ids=repr
)
def test_a_coder_with_no_gpu_form_says_so(on, coder):
    signals, atoms, _ = planted()
    with pytest.raises(ValueError, match="no GPU form"):
        fa.encode(signals, atoms, coder, **on)
    with pytest.raises(ValueError, match="no GPU form"):
        fa.learn_dictionary(signals, 8, coder, **on)


@pytest.mark.parametrize(
    ("signals", "atoms", "message"),
    [
        (np.full((2, 4), np.nan), np.eye(4), "signals must be finite"),
        (np.ones((2, 4)), np.full((2, 4), np.inf), "atoms must be finite"),
        (np.full((2, 4), complex(0, np.nan)), np.eye(4), "signals must be finite"),
        (np.ones((2, 2, 4)), np.eye(4), "rows of numbers"),
        (np.ones((2, 5)), np.eye(4), "5 entries"),
        (np.ones((2, 4)), np.ones((0, 4)), "at least one atom"),
    ],
)
def test_bad_tensors_are_refused(on, put, signals, atoms, message):
    with pytest.raises(ValueError, match=message):
        fa.encode(put(signals), put(atoms), fa.OMP(1), **on)


def test_any_layout_and_precision_goes_in(on, put):
    signals, atoms, _ = planted(n_signals=4)
    halves = put(signals.T).T.to(torch.bfloat16).requires_grad_()
    with torch.autocast(halves.device.type):
        found = dense(fa.encode(halves, atoms, fa.OMP(2), **on))
    np.testing.assert_allclose(found, reference.omp(to_numpy(halves), atoms, fa.OMP(2)), atol=1e-5)
    found = fa.encode(signals.astype(">f8")[::-1], atoms, fa.OMP(2), **on).toarray()
    np.testing.assert_allclose(found[::-1], reference.omp(signals, atoms, fa.OMP(2)), atol=1e-12)


def test_unsigned_signals_with_missing_entries(on, put):
    signals, valid = np.uint16([[60000, 7, 3]]), np.array([True, False, True])
    codes = fa.encode(put(signals), np.eye(3), fa.OMP(3), valid=valid, **on)
    assert dense(codes).tolist() == [[60000, 0, 3]]
