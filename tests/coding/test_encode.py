"""What must hold for every coder."""

import pickle

import numpy as np
import pytest

import fewatoms as fa
from tests.coding.reference import planted, unit

CODERS = {
    "OMP": fa.OMP(4),
    "bounded OMP": fa.OMP(max_error=0.3),
    "recursive OMP": fa.OMP(4, order_recursive=True),
    "nonnegative OMP": fa.OMP(4, nonnegative=True),
    "ISTA": fa.ISTA(0.1),
    "FISTA": fa.FISTA(0.1),
    "LARS": fa.LARS(0.1),
    "Lasso": fa.Lasso(0.1),
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=CODERS)
def coder(request):
    return CODERS[request.param]


def objective(signals, atoms, coder, codes):
    return coder.objective(np.square(signals - codes.reconstruct(atoms)).sum(axis=1), codes)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": lambda a: np.frombuffer(bytearray(b"." + a.tobytes()), a.dtype, -1, 1).reshape(
        a.shape
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layout_does_not_matter_and_the_input_is_unchanged(coder, dtype):
    signals, atoms, _ = (array.astype(dtype) for array in planted(noise=0.1))
    original = signals.copy(), atoms.copy()
    expected = fa.encode(signals, atoms, coder).toarray()
    for arrange in LAYOUTS.values():
        codes = fa.encode(arrange(signals), arrange(atoms), coder)
        np.testing.assert_array_equal(codes.toarray(), expected)
    np.testing.assert_array_equal(signals, original[0])
    np.testing.assert_array_equal(atoms, original[1])


def test_the_signals_set_the_precision(coder):
    signals, atoms, _ = planted(noise=0.1)
    signals, atoms = np.round(8 * signals), atoms.astype(np.float32)
    for given, used in [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i1", "f8"), ("i8", "f8")]:
        expected = fa.encode(signals.astype(used), atoms.astype(used), coder).toarray()
        for dictionary in (atoms, atoms.tolist(), fa.Dictionary(atoms), fa.Dictionary(atoms, "f8")):
            codes = fa.encode(signals.astype(given), dictionary, coder)
            assert codes.dtype == used
            np.testing.assert_array_equal(codes.toarray(), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_degenerate_atoms_and_signals(coder, dtype):
    signals, atoms, _ = planted(noise=0.1)
    signals = signals.astype(dtype)
    signals[0] = 0
    nearly = unit(atoms + 1e-6 * np.random.default_rng(0).standard_normal(atoms.shape))
    crowded = np.vstack([np.zeros((1, 20)), atoms, atoms, nearly])
    codes = fa.encode(signals, crowded, coder)
    assert np.isfinite(codes.values).all() and abs(codes.values).max() < 10
    assert codes.counts[0] == 0 and 0 not in codes.indices
    plain = objective(signals, atoms, coder, fa.encode(signals, atoms, coder))
    np.testing.assert_allclose(objective(signals, crowded, coder, codes), plain, 0.01, 1e-5)
    assert fa.encode(signals, np.zeros((3, 20)), coder).nnz == 0


@pytest.mark.parametrize("n_atoms", [1, 257, 4096])
def test_any_number_of_atoms_and_signals(coder, n_atoms):
    atoms = fa.Dictionary(unit(np.random.default_rng(0).standard_normal((n_atoms, 20), "f4")))
    last = 2 * atoms.atoms[-1]
    for signals, count in [(last, 1), (last[None], 1), ([last] * 3, 3), (atoms.atoms[:0], 0)]:
        codes = fa.encode(signals, atoms, coder)
        assert codes.shape == codes.toarray().shape == codes.tocsr().shape == (count, n_atoms)
        assert (codes.toarray().argmax(axis=1) == n_atoms - 1).all()


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("kind", [fa.ISTA, fa.FISTA, fa.LARS, fa.Lasso])
def test_scaling_the_dictionary_and_lam_alike_keeps_the_objective(kind, scale):
    signals, atoms, _ = planted(noise=0.1)
    reached = [
        objective(signals, s * atoms, kind(0.1 * s), fa.encode(signals, s * atoms, kind(0.1 * s)))
        for s in (1, scale)
    ]
    np.testing.assert_allclose(*reached, rtol=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("name", ["signals", "atoms"])
def test_values_out_of_range_are_named(coder, name, value):
    arrays = dict(zip(["signals", "atoms"], planted(), strict=False))
    arrays[name][-1, 3] = value
    with pytest.raises(ValueError, match=f"^{name} must"):
        fa.encode(**arrays, coder=coder)


def test_threads_do_not_matter(coder):
    signals, atoms, _ = planted(n_signals=100, noise=0.1)
    signals = np.tile(signals.astype(np.float32), (300 if coder.greedy else 30, 1))
    assert not coder.is_quick(len(signals), fa.Dictionary(atoms))
    one, two = (fa.encode(signals, atoms, coder, threads=n).toarray() for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one[-100:], one[:100], atol=1e-3)


def test_a_warm_start_may_be_sparse_or_dense():
    signals, atoms, _ = planted(noise=0.1)
    exact = fa.encode(signals, atoms, fa.LARS(0.1))
    for start in (exact, exact.tocsr(), exact.toarray()):
        codes = fa.encode(signals, atoms, fa.FISTA(0.1, max_iter=1), start=start)
        np.testing.assert_allclose(codes.toarray(), exact.toarray(), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"coder": "omp"}, "coder must be a coder"),
        ({"start": np.zeros((4, 6))}, "OMP does not take start="),
        ({"coder": fa.LARS(0.1), "together": np.ones(4)}, "LARS does not take together="),
        ({"coder": fa.ISTA(0.1), "start": np.zeros((4, 5))}, "start has shape"),
        ({"valid": np.ones((4, 5))}, "valid must be boolean"),
        ({"valid": np.ones((5, 4), bool)}, "valid has shape"),
        ({"atoms": np.ones((5, 6))}, "signals have 5 entries but atoms have 6"),
        ({"atoms": np.ones((0, 5))}, "at least one atom"),
        ({"signals": np.ones((2, 4, 5))}, "signals must be rows"),
        ({"signals": [[1, 2], [3]]}, "signals must be rows"),
        ({"signals": np.ones((4, 5), str)}, "signals must hold numbers"),
        ({"signals": np.ma.ones((4, 5))}, "masked array"),
        ({"threads": 0}, "threads"),
    ],
)
def test_refuses_bad_arguments(change, message):
    arguments = {"signals": np.ones((4, 5)), "atoms": np.ones((6, 5)), "coder": fa.OMP(2)}
    with pytest.raises(fa.FewatomsError, match=message):
        fa.encode(**arguments | change)


def test_codes_agree_in_every_form():
    _, atoms, dense = planted()
    codes = fa.Codes.concatenate([fa.Codes.from_dense(dense[:7]), fa.Codes.from_dense(dense[7:])])
    np.testing.assert_array_equal(codes.toarray(), dense)
    np.testing.assert_array_equal(codes.tocsr().toarray(), dense)
    np.testing.assert_allclose(codes.reconstruct(atoms), dense @ atoms, atol=1e-14)
    codes.tocsr().data[:] = 0
    assert codes.values.all()


def test_a_dictionary_keeps_its_own_copy_and_survives_pickling():
    signals, atoms, _ = planted()
    dictionary = fa.Dictionary(atoms)
    expected = fa.encode(signals, dictionary, fa.OMP(3)).toarray()
    assert dictionary.gram is dictionary.gram
    assert dictionary.largest_eigenvalue == pytest.approx(np.linalg.norm(atoms, 2) ** 2)
    atoms[:] = 0
    copy = pickle.loads(pickle.dumps(dictionary))
    np.testing.assert_array_equal(fa.encode(signals, copy, fa.OMP(3)).toarray(), expected)


def test_codes_are_joined_as_they_come():
    rng = np.random.default_rng(0)
    dense = rng.random((60, 200)) * (rng.random((60, 200)) < np.linspace(-0.2, 1, 60)[:, None] ** 3)
    parts = (fa.Codes.from_dense(dense[top : top + 7]) for top in range(0, 60, 7))
    np.testing.assert_array_equal(fa.Codes.concatenate(parts, 60).toarray(), dense)
