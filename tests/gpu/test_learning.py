"""Dictionary learning on a device."""

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import Device
from fewatoms.coding import LearnedDictionary
from fewatoms.coding.learning import gpu
from tests.coding import reference
from tests.coding.reference import planted, unit


@pytest.fixture(params=["one program", "shared"])
def either_sweep(request, monkeypatch):
    monkeypatch.setattr(gpu, "_BLOCK_BYTES", 32 * 32 * 8)
    if request.param == "shared":
        monkeypatch.setattr(gpu, "_SHARED_FROM", 1)
        monkeypatch.setattr(gpu, "_PARTS", 2)


def problem(count=100):
    signals, atoms, _ = planted(10, 4, count, 2, noise=0.05)
    return signals, unit(atoms + 0.05 * np.random.default_rng(1).standard_normal(atoms.shape))


@pytest.mark.usefixtures("either_sweep")
@pytest.mark.parametrize(
    ("rule", "coder"), [("approximate", fa.OMP(2)), ("fixed codes", fa.FISTA(0.05))]
)
def test_a_sweep_is_the_textbooks(on, put, rule, coder):
    signals, start = problem()
    codes = fa.encode(signals, start, coder, **on).toarray()
    expected, codes = reference.update_atoms(signals, start, codes, rule)
    learned = fa.learn_dictionary(put(signals), coder=coder, n_iter=1, init=put(start), **on)
    assert learned.atoms.device == put(signals).device
    np.testing.assert_allclose(to_numpy(learned.atoms), expected, atol=1e-12)
    rms = np.sqrt(np.mean((signals - codes @ expected) ** 2))
    np.testing.assert_allclose(learned.rms_errors, [rms])


def test_the_exact_update_is_the_leading_singular_pair(on):
    signals, start = problem()
    expected, _ = reference.update_atoms(
        signals, start, reference.omp(signals, start, fa.OMP(2)), "exact"
    )
    learned = fa.learn_dictionary(
        signals.astype("f4"), 4, fa.OMP(2), 1, start, update="exact", **on
    )
    np.testing.assert_allclose(learned.atoms, expected, atol=1e-5)


@pytest.mark.usefixtures("either_sweep")
def test_masks_and_batches_as_on_the_cpu(on, monkeypatch):
    monkeypatch.setattr(Device, "scratch_bytes", 2**11)  # the signals stay on the host
    signals, start = problem(110)
    valid = np.random.default_rng(0).random(signals.shape) < 0.8
    options = dict(coder=fa.OMP(2), n_iter=1, init=start, valid=valid, batch_size=60)
    found, expected = (fa.learn_dictionary(signals, **options, **where) for where in (on, {}))
    for name in "atoms", "errors", "rms_errors", "weights":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-10)


def test_weak_atoms_are_renewed_as_on_the_cpu(on, put, tmp_path):
    signals, start = problem()
    start[1], start[2] = start[0], 0
    seen = []
    found = fa.learn_dictionary(put(signals), 4, fa.OMP(1), 3, start, callback=seen.append, **on)
    expected = fa.learn_dictionary(signals, 4, fa.OMP(1), 3, start)
    np.testing.assert_allclose(np.asarray(found), expected.atoms, atol=1e-10)
    np.testing.assert_allclose(np.linalg.norm(expected.atoms, axis=1), 1)
    assert [type(each.atoms) for each in seen] == [type(found.atoms)] * 3

    found.save(tmp_path / "atoms.npz")
    np.testing.assert_array_equal(LearnedDictionary.load(tmp_path / "atoms.npz"), np.asarray(found))
    assert fa.encode(put(signals), found, fa.OMP(1), **on).nnz == len(signals)


def test_signals_that_need_no_atoms_leave_the_start(on, put):
    _, start = problem()
    learned = fa.learn_dictionary(put(np.zeros((9, 10))), 4, fa.OMP(2), 1, start, **on)
    np.testing.assert_allclose(np.asarray(learned), start)
