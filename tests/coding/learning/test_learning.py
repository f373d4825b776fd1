import tracemalloc

import numpy as np
import pytest
from scipy.fft import dct

import fewatoms as fa
from fewatoms.coding import LearnedDictionary
from fewatoms.coding.learning.starts import dct_atoms
from tests.coding import reference
from tests.coding.reference import planted, unit

OMP = fa.OMP(3)
STARTS = pytest.mark.parametrize("init", ["dct", "random", "kmeans"])
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def problem():
    """1,500 signals of 3 atoms out of 50, at 20 dB."""
    return planted(n_signals=1500, noise=0.1)[:2]


def recovered(atoms, learned):
    return np.mean(abs(atoms @ learned.atoms.T).max(axis=1) > 0.99)


def disturbed(atoms):
    return unit(atoms + 0.05 * np.random.default_rng(1).standard_normal(atoms.shape))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rule", "coder"), [("exact", OMP), ("approximate", OMP), ("fixed codes", fa.LARS(0.1))]
)
def test_one_iteration_matches_the_reference(rule, coder, dtype):
    signals, atoms, _ = planted(70, 30, 600, noise=0.3)
    signals, start = signals.astype(dtype), disturbed(atoms).astype(dtype)
    codes = fa.encode(signals, start, coder).toarray()
    expected, codes = reference.update_atoms(signals, start, codes, rule)
    update = "exact" if rule == "exact" else "approximate"
    learned = fa.learn_dictionary(signals, coder=coder, n_iter=1, init=start, update=update)
    assert learned.atoms.dtype == dtype
    np.testing.assert_allclose(learned.atoms, expected, atol=100 * np.finfo(dtype).eps)

    squares = np.square(signals - codes @ expected)
    penalty = 0 if coder is OMP else coder.lam * abs(codes).sum()
    assert learned.errors == pytest.approx([(0.5 * squares.sum() + penalty) / 600], rel=1e-5)
    assert learned.rms_errors == pytest.approx([np.sqrt(squares.mean())], rel=1e-5)


def test_the_exact_update_separates_close_singular_values():
    signals = np.random.default_rng(0).standard_normal((500, 12))
    learned = fa.learn_dictionary(signals, 1, fa.OMP(1), 1, np.ones(12), update="exact")
    assert abs(learned.atoms[0] @ np.linalg.svd(signals)[2][0]) == pytest.approx(1, abs=1e-10)


@STARTS
@pytest.mark.parametrize("update", ["approximate", "exact"])
@pytest.mark.parametrize("seed", range(3))
def test_recovers_a_planted_dictionary(init, update, seed):
    signals, atoms, _ = planted(n_signals=1500, noise=0.1, seed=seed)
    learned = fa.learn_dictionary(signals, 50, OMP, 30, init, update=update)
    assert recovered(atoms, learned) >= 0.9
    assert len(set(fa.encode(signals, learned, OMP).indices)) == 50
    np.testing.assert_allclose(np.linalg.norm(learned.atoms, axis=1), 1)


@pytest.mark.parametrize("kind", [fa.ISTA, fa.FISTA, fa.LARS, fa.Lasso])
def test_the_joint_objective_falls_with_an_l1_coder(problem, kind):
    errors = fa.learn_dictionary(problem[0][:300], 50, kind(0.2), 8).errors
    assert (np.diff(errors) < 0).all()


def test_an_l1_coder_recovers_a_planted_dictionary(problem):
    signals, atoms = problem
    assert recovered(atoms, fa.learn_dictionary(signals, 50, fa.Lasso(0.2), 60)) >= 0.9


def test_under_an_error_bound_the_objective_is_the_number_of_atoms(problem):
    signals, atoms = problem
    coder = fa.OMP(max_error=0.25)
    learned = fa.learn_dictionary(signals, coder=coder, n_iter=5, init=disturbed(atoms))
    assert learned.errors[0] == fa.encode(signals, disturbed(atoms), coder).counts.mean()
    assert learned.errors[-1] < 3 < learned.errors[0]


def test_nonnegative_codes_recover_signs_too():
    _, atoms, codes = planted(n_signals=1500)
    learned = fa.learn_dictionary(abs(codes) @ atoms, 50, fa.OMP(3, nonnegative=True), 40, "random")
    assert np.mean((atoms @ learned.atoms.T).max(axis=1) > 0.99) >= 0.9


@pytest.mark.parametrize("coder", [OMP, fa.FISTA(0.1)], ids=["OMP", "FISTA"])
def test_learns_from_signals_with_missing_entries(coder):
    signals, atoms, _ = planted(30, 40, 1500, noise=0.1)
    valid = np.random.default_rng(0).random(signals.shape) < 0.7
    valid[0] = False
    signals[~valid] = np.nan
    learned = fa.learn_dictionary(signals, 40, coder, 30, "kmeans", valid=valid)
    assert recovered(atoms, learned) >= 0.9
    assert coder.greedy or (np.diff(learned.errors) < 1e-4 * learned.errors[0]).all()


def test_replaces_zero_unused_and_duplicate_atoms(problem):
    signals, atoms = (np.pad(array, ((0, 0), (0, 1))) for array in problem)
    start = atoms.copy()
    start[0], start[1], start[2], start[3] = 0, np.eye(21)[-1], atoms[10], -atoms[11] + 0.001
    learned = fa.learn_dictionary(signals, coder=OMP, n_iter=1, init=start)
    assert abs(learned.atoms @ learned.atoms.T - np.eye(50)).max() < 0.99
    assert len(set(fa.encode(signals, learned, OMP).indices)) == 50


def test_signals_that_are_all_nearly_parallel_still_give_different_atoms(problem):
    learned = fa.learn_dictionary(problem[0] + 100, 51, fa.OMP(4), 30, "random")
    assert abs(learned.atoms @ learned.atoms.T - np.eye(51)).max() < 0.99
    assert learned.rms_errors[-1] < 0.25 * problem[0].std()


@STARTS
@pytest.mark.parametrize("coder", [OMP, fa.LARS(0.1)], ids=["OMP", "LARS"])
@pytest.mark.parametrize("shape", [(1, 9), (5, 9), (300, 1), (300, 2)])
@pytest.mark.parametrize("kind", ["zero", "equal", "random"])
def test_degenerate_signals_give_unit_atoms(init, coder, shape, kind):
    signals = np.random.default_rng(0).standard_normal(shape, np.float32)
    signals = {"zero": 0 * signals, "equal": np.ones_like(signals), "random": signals}[kind]
    learned = fa.learn_dictionary(signals, 12, coder, 2, init)
    np.testing.assert_allclose(np.linalg.norm(learned.atoms, axis=1), 1, rtol=1e-5)
    assert np.isfinite(learned.errors).all()


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_scale_of_signals_does_not_matter(problem, scale):
    signals = problem[0].astype(np.float32)
    one, other = (fa.learn_dictionary(s * signals, 50, OMP, 3).atoms for s in (1, scale))
    np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("init", ["dct", "random"])
@pytest.mark.parametrize("coder", [OMP, fa.OMP(max_error=0.3), fa.Lasso(0.2)], ids=repr)
def test_five_iterations_and_five_more_are_ten(problem, init, coder):
    signals = problem[0].astype(np.float32)
    ten, five = (fa.learn_dictionary(signals, 50, coder, n, init) for n in (10, 5))
    from_atoms, resumed = (
        fa.learn_dictionary(signals, 50, coder, 5, s) for s in (five.atoms, five)
    )
    np.testing.assert_array_equal(from_atoms.atoms, ten.atoms)
    np.testing.assert_array_equal(resumed.atoms, ten.atoms)
    np.testing.assert_array_equal(resumed.errors, ten.errors)


def test_mini_batches_resume_exactly_from_a_file(problem, tmp_path):
    def learn(n_iter, init):
        return fa.learn_dictionary(problem[0], 50, OMP, n_iter, init, batch_size=200)

    learn(5, "dct").save(tmp_path / "atoms.npz")
    ten = learn(10, "dct")
    for saved in (tmp_path / "atoms.npz", str(tmp_path / "atoms.npz")):
        resumed = learn(5, saved)
        np.testing.assert_array_equal(resumed.atoms, ten.atoms)
        np.testing.assert_array_equal(resumed.rms_errors, ten.rms_errors)


def test_refuses_a_damaged_file(problem, tmp_path):
    path = tmp_path / "atoms.npz"
    fa.learn_dictionary(problem[0], 50, OMP, 1).save(path)
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {"weights": np.ones(3)})
    with pytest.raises(fa.FewatomsError, match="damaged"):
        LearnedDictionary.load(path)


@pytest.mark.parametrize("batch_size", [100, 500])
def test_mini_batches_recover_atoms_from_sorted_signals(batch_size):
    signals, atoms, codes = planted(n_signals=3000, noise=0.1)
    signals = signals[np.argsort(abs(codes).argmax(axis=1))]
    assert recovered(atoms, fa.learn_dictionary(signals, 50, OMP, 15, batch_size=batch_size)) >= 0.9


def test_a_memory_map_is_never_held_whole(tmp_path):
    signals, atoms, _ = planted(64, 40, 4000, noise=0.1)
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (600_000, 64))
    mapped.reshape(-1, 4000, 64)[:] = signals
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    fa.learn_dictionary(mapped[:100], 40, OMP, 1)  # loads the kernels
    tracemalloc.start()
    learned = fa.learn_dictionary(mapped, 40, OMP, 1, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 4
    assert learned.n_seen == len(mapped) and recovered(atoms, learned) >= 0.9


@STARTS
def test_only_the_seed_changes_the_result(init):
    signals = np.random.default_rng(0).standard_normal((30_000, 20), np.float32)
    assert not OMP.is_quick(len(signals), fa.Dictionary(signals[:50]))
    original = signals.copy()
    expected = fa.learn_dictionary(signals, 50, OMP, 2, init, threads=1).atoms
    np.testing.assert_array_equal(signals, original)
    for given in (signals, np.asfortranarray(signals).astype(">f4")):
        learned = fa.learn_dictionary(given, 50, OMP, 2, init, threads=2)
        np.testing.assert_array_equal(learned.atoms, expected)
    assert (fa.learn_dictionary(signals, 50, OMP, 2, init, rng=1).atoms != expected).any()


def test_stops_when_asked(problem, capsys):
    def learn(**options):
        return fa.learn_dictionary(problem[0], 50, OMP, 25, **options)

    seen = []
    full = learn(callback=seen.append, progress=True)
    assert "Learning atoms" in capsys.readouterr().err
    assert [state.n_iter for state in seen] == list(range(1, 26))
    stopped = learn(callback=lambda state: state.n_iter == 3)
    np.testing.assert_array_equal(stopped.atoms, seen[2].atoms)
    assert learn(stop_error=full.rms_errors[4]).n_iter == 5
    changes = abs(np.diff(full.errors)) / full.errors[:-1]
    assert learn(tol=0.02).n_iter == 2 + np.flatnonzero(changes < 0.02)[0]


def test_kmeans_starts_at_the_centres_of_clusters():
    signals, atoms, _ = planted(20, 10, 1000, n_nonzero=1, noise=0.2)
    assert recovered(atoms, fa.learn_dictionary(signals, 10, OMP, 0, "kmeans")) == 1


@pytest.mark.parametrize(
    ("length", "signal_shape", "shape"),
    [(64, None, (8, 8)), (20, None, (20,)), (64, 64, (64,)), (48, (3, 4, 4), (3, 4, 4))],
)
def test_the_shape_of_the_dct(length, signal_shape, shape):
    start = fa.learn_dictionary(
        np.ones((2, length)), 100, None, 0, "dct", signal_shape=signal_shape
    )
    np.testing.assert_array_equal(start.atoms, dct_atoms(shape, 100))


@pytest.mark.parametrize("shape", [(20,), (8, 8), (3, 8, 8), (8, 8, 3), (4, 4, 4), (1, 5, 7)])
@pytest.mark.parametrize("n_atoms", [1, 50, 64, 256, 257])
def test_the_dct_has_as_full_a_rank_as_it_can(shape, n_atoms):
    atoms = dct_atoms(shape, n_atoms)
    assert atoms.shape == (n_atoms, np.prod(shape))
    assert np.linalg.matrix_rank(atoms) == min(atoms.shape)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1)
    np.testing.assert_allclose(atoms[1:].mean(axis=1), 0, atol=1e-12)


def test_the_dct_is_the_usual_one():
    np.testing.assert_allclose(dct_atoms((8,), 8), dct(np.eye(8), norm="ortho").T, atol=1e-12)
    cosines = np.cos(np.outer(np.arange(16), np.arange(8)) * np.pi / 16)
    cosines[1:] -= cosines[1:].mean(axis=1, keepdims=True)
    np.testing.assert_allclose(dct_atoms((8, 8), 256), unit(np.kron(cosines, cosines)), atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signals": np.ones((0, 6))}, "at least one signal"),
        ({"signals": np.full((9, 6), np.nan)}, "signals must be finite"),
        ({"init": "pca"}, "init must be one of"),
        ({"init": np.ones((5, 6))}, "n_atoms is 4, but init has 5"),
        ({"init": np.ones((4, 7))}, "atoms have 7"),
        ({"init": np.full((4, 6), np.inf)}, "init must be finite"),
        ({"init": "missing.npz"}, "cannot load"),
        ({"update": "svd"}, "update must be one of"),
        ({"signal_shape": (2, 2)}, "signal_shape"),
        ({"n_atoms": 0}, "n_atoms"),
        ({"n_iter": -1}, "n_iter"),
        ({"batch_size": 0}, "batch_size"),
        ({"tol": -1}, "tol"),
        ({"coder": fa.LARS(np.ones(5))}, "lam has settings for 5 signals, not 9"),
    ],
)
def test_refuses_bad_arguments(change, message):
    with pytest.raises(fa.FewatomsError, match=message):
        fa.learn_dictionary(**{"signals": np.ones((9, 6)), "n_atoms": 4} | change)
