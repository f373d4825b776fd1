"""The search in 16 bits must choose the atoms that floats choose."""

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.coding.learning.starts import dct_atoms
from fewatoms.coding.omp import lockstep
from tests.coding import reference
from tests.coding.reference import planted, unit

pytestmark = pytest.mark.skipif(not lockstep.HAS_FRACTIONS, reason="no 16-bit products")
PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture
def encode(monkeypatch):
    """Codes in lockstep, however many rivals there are."""
    monkeypatch.setattr(lockstep, "_ROW_BYTES_PER_RIVAL", 1e-6)
    monkeypatch.setattr("fewatoms.coding.omp.cpu.pursue", None)
    monkeypatch.setattr(fa.OMP, "_cut_short", lambda *_: ())
    return lambda signals, atoms, coder: fa.encode(signals, fa.Dictionary(atoms), coder)


@PRECISIONS
@pytest.mark.parametrize("limits", [(7, None), (None, 0.4), (4, 0.4)])
@pytest.mark.parametrize("shape", [(23, 150, 53), (64, 256, 32), (131, 140, 9), (9, 65, 20)])
def test_matches_the_reference(encode, dtype, limits, shape):
    signals, atoms, _ = planted(*shape, noise=0.3)
    atoms *= np.random.default_rng(1).uniform(0.5, 2, (len(atoms), 1))
    coder = fa.OMP(*limits)
    codes, expected = (
        encode(signals.astype(dtype), atoms, coder),
        reference.omp(signals, atoms, coder),
    )
    np.testing.assert_allclose(codes.toarray(), expected, atol=1000 * np.finfo(dtype).eps)
    if coder.max_error:
        errors = np.linalg.norm(signals - expected @ atoms, axis=1)
        np.testing.assert_array_equal(codes.converged, errors <= coder.max_error)


@pytest.mark.parametrize("kind", ["offset", "parallel", "large code", "rounds one way"])
def test_matches_the_reference_where_16_bits_are_too_few(encode, kind):
    rng = np.random.default_rng(0)
    atoms, signals = unit(rng.standard_normal((100, 64))), rng.standard_normal((40, 64))
    if kind == "offset":
        atoms[0], signals = 1, signals + 300
    elif kind == "parallel":
        atoms = atoms[0] + 0.02 * atoms
    elif kind == "large code":
        atoms = np.repeat(atoms[:3], 30, axis=0) + 0.03 * atoms[10:]
        signals = atoms[:40] - atoms[1:41] + 1e-3 * signals
    else:  # each entry lies just off the middle between two shorts
        atoms = unit((4095.5 + 0.02 * rng.standard_normal((100, 64))) * np.sign(atoms))
        signals = atoms[:40] + (1 + 1e-6) * atoms[40:80]
    coder = fa.OMP(2 if kind == "rounds one way" else 6)
    codes = encode(signals, atoms, coder)
    np.testing.assert_allclose(codes.toarray(), reference.omp(signals, atoms, coder), atol=1e-8)


def test_a_near_tie_goes_to_the_larger_correlation(encode):
    signals = np.ones((300, 300), np.float32) + 4e-7 * np.eye(300, dtype=np.float32)
    np.testing.assert_array_equal(encode(signals, np.eye(300), fa.OMP(1)).indices, np.arange(300))


@PRECISIONS
def test_each_signal_has_its_own_scale_and_stops(encode, dtype):
    _, atoms, planted_codes = planted(64, 128, n_signals=45)
    scales = np.geomspace(1e-35, 1e14, 45)
    scales[7] = 0
    limits, signals = np.arange(45) % 6, (scales[:, None] * planted_codes @ atoms).astype(dtype)
    bounds = np.where(np.arange(45) % 9 == 4, 100 * scales, 0)
    codes = encode(signals, atoms, fa.OMP(limits, bounds))
    np.testing.assert_array_equal(codes.counts, limits.clip(max=3) * (bounds < scales))
    assert planted_codes[codes.rows, codes.indices].all()
    np.testing.assert_array_equal(codes.converged, (limits >= 3) | (bounds >= scales))


@PRECISIONS
def test_stops_at_the_rank_among_zero_and_duplicate_atoms(encode, dtype):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((100, 6)) @ rng.standard_normal((6, 30))
    atoms[:5], atoms[5:10] = 0, atoms[10:15]
    signals = rng.standard_normal((50, 30))
    codes = encode(signals.astype(dtype), atoms, fa.OMP(25))
    assert (codes.counts == 6).all() and codes.indices.min() >= 5
    projection = signals @ np.linalg.pinv(atoms) @ atoms
    np.testing.assert_allclose(codes.reconstruct(atoms), projection, atol=1e-4)


def test_leaves_signals_with_too_many_rivals_to_the_floats(monkeypatch):
    signals, atoms = np.random.default_rng(0).standard_normal((120, 64)), dct_atoms((8, 8), 256)
    signals[50:] += 1e4
    done, code = [], lockstep.code
    monkeypatch.setattr(lockstep, "code", lambda *given: done.append(code(*given)) or done[0])
    codes = fa.encode(signals, fa.Dictionary(atoms), fa.OMP(4))
    assert done == [48]
    np.testing.assert_allclose(codes.toarray(), reference.omp(signals, atoms, fa.OMP(4)), atol=1e-8)


def test_leaves_long_codes_that_hold_up_their_group_to_the_floats(monkeypatch):
    rng = np.random.default_rng(0)
    signals, atoms = rng.standard_normal((48, 100)), unit(rng.standard_normal((120, 100)))
    coder = fa.OMP(np.where(np.arange(48) == 20, 90, 2))
    done, code = [], lockstep.code
    monkeypatch.setattr(lockstep, "code", lambda *given: done.append(code(*given)) or done[0])
    codes = fa.encode(signals, fa.Dictionary(atoms), coder)
    assert done == [16]
    np.testing.assert_array_equal(codes.counts, coder.n_nonzero)
