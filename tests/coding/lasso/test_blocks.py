"""The group lasso, l1/l2 over signals, the complex lasso, and the shortlist for many atoms."""

from functools import partial

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.coding.lasso import shortlist
from tests.coding import reference_blocks as reference

CODERS = {
    "ISTA": partial(fa.ISTA, tol=1e-10),
    "FISTA": partial(fa.FISTA, tol=1e-10),
    "FISTA on arrays": partial(fa.FISTA, tol=1e-10, record=True),
    "Lasso": fa.Lasso,
}
GROUPS = np.random.default_rng(0).permutation(np.arange(50) ** 2 // 300)  # of 1 to 18 atoms
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 50)
CASES = {
    "groups": ("f", False, {"groups": GROUPS}),
    "together": ("f", True, {"weights": WEIGHTS}),
    "complex": ("c", False, {}),
    "nonnegative": ("f", True, {"groups": np.arange(50) // 5, "nonnegative": True, "l2": 0.1}),
    "all": ("c", True, {"groups": GROUPS, "weights": WEIGHTS[GROUPS] * (GROUPS < 8), "l2": 0.1}),
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=CODERS)
def coder(request):
    return CODERS[request.param]


@pytest.mark.parametrize("single", [True, False], ids=["single", "double"])
@pytest.mark.parametrize("case", CASES)
def test_matches_the_reference(coder, case, single):
    kind, shares, options = CASES[case]
    dtype = f"{kind}{(4 if kind == 'f' else 8) * (1 if single else 2)}"
    signals, atoms, labels = reference.problem(dtype, count=6)
    settings, together = coder(0.4, **options), labels if shares else None
    codes = fa.encode(signals, atoms, settings, together=together)
    assert codes.dtype == dtype and codes.converged.all() and codes.values.all()
    expected = reference.lasso(signals, atoms, settings, together)
    np.testing.assert_allclose(codes.toarray(), expected, atol=2e-3 if single else 5e-5)


@pytest.mark.parametrize("seed", range(16))
def test_optimality_conditions(coder, seed):
    rng = np.random.default_rng(seed)
    is_complex, grouped, shares, masked = (seed >> bit & 1 for bit in range(4))
    shape = rng.integers(1, 40), rng.integers(1, 90), rng.integers(1, 9)
    signals, atoms, labels = reference.problem(complex if is_complex else float, *shape, seed)
    groups = rng.integers(12, size=len(atoms)) if grouped else None
    settings = coder(
        rng.uniform(0.2, 0.6, 3)[labels],
        weights=rng.uniform(0.5, 2, (3, 90))[labels][:, groups if grouped else range(len(atoms))],
        groups=groups,
        l2=rng.choice([0, 0.2]),
        nonnegative=seed % 3 == 0 and not is_complex,
    )
    options = {"together": labels if shares else None}
    options["valid"] = rng.random(signals.shape) < 0.8 if masked else None
    codes = fa.encode(signals, atoms, settings, **options)
    assert reference.violation(signals, atoms, codes.toarray(), settings, **options) < 1e-4


@pytest.mark.parametrize("case", CASES)
def test_both_routes_take_the_same_steps_and_ista_never_rises(case):
    kind, shares, options = CASES[case]
    signals, atoms, labels = reference.problem(float if kind == "f" else complex)
    start = reference.draw(np.random.default_rng(0), (12, 50), signals.dtype)
    code = partial(fa.encode, signals, atoms, together=labels if shares else None, start=start)
    for method in fa.FISTA, fa.ISTA:
        settings = partial(method, 0.3, max_iter=30, tol=0, **options)
        recorded = code(settings(record=True))
        np.testing.assert_allclose(code(settings()).toarray(), recorded.toarray(), atol=1e-12)
    assert (np.diff(recorded.history.sum(axis=0)) < 0).all()


def test_the_objective_with_groups_is_the_documented_one():
    signals, atoms, _ = reference.problem(complex)
    names, sizes = np.array(list("ihgfedcba"))[GROUPS], np.bincount(GROUPS)
    coder = fa.FISTA(0.2, groups=names, weights=np.sqrt(sizes[::-1]), record=True)
    codes = fa.encode(signals, atoms, coder)
    errors = np.linalg.norm(signals - codes.reconstruct(atoms), axis=1) ** 2
    lengths = [np.linalg.norm(codes.toarray()[:, g == GROUPS], axis=1) for g in range(9)]
    expected = 0.5 * errors + 0.2 * np.sqrt(sizes) @ lengths
    np.testing.assert_allclose(coder.objective(errors, codes), expected)
    np.testing.assert_allclose(codes.history[:, -1], expected)


@pytest.mark.parametrize("scale", [1e-25, 1e-9, 1e12])
def test_scale_and_awkward_atoms(coder, scale):
    signals, atoms, labels = reference.problem("c8", count=6)
    signals[0], crowded = 0, np.vstack([np.zeros((2, 20)), atoms, 1j * atoms[:9]])
    expected = reference.lasso(signals, atoms, coder(0.4), labels) @ atoms
    codes = fa.encode(np.float32(scale) * signals, crowded, coder(0.4 * scale), together=labels)
    np.testing.assert_allclose(codes.reconstruct(crowded) / scale, expected, atol=2e-3)
    assert codes.counts[0] == 0 and codes.indices.min() >= 2
    assert fa.encode(signals, atoms, coder(1e200), together=labels).nnz == 0
    assert fa.encode(signals[:0], atoms, coder(1, groups=GROUPS), together=[]).shape == (0, 50)


@pytest.mark.parametrize("seed", range(8))
def test_a_shortlist_reaches_the_minimum(seed):
    rng = np.random.default_rng(seed)
    signals, atoms, labels = reference.problem(complex if seed % 2 else float, 30, 1200, 5, seed)
    weights = rng.uniform(0.5, 2, 1200) * (np.arange(1200) > 1) if seed > 3 else None
    coder = fa.FISTA(0.3, weights=weights, l2=0.05 * (seed % 3), nonnegative=seed == 2, tol=1e-9)
    options = [{}, {"together": labels}, {"valid": rng.random((5, 30)) < 0.8}][seed % 3]
    start = fa.encode(signals, atoms, fa.OMP(3)) if seed in (1, 2, 6) else None
    codes = fa.encode(signals, atoms, coder, start=start, **options)
    assert codes.converged.all()
    assert reference.violation(signals, atoms, codes.toarray(), coder, **options) < 1e-6


def test_a_shortlist_survives_a_wrong_step_and_a_dense_answer(monkeypatch):
    signals, atoms, _ = reference.problem("f4", 30, 1200, 5)
    signals[0] = 0
    monkeypatch.setattr(shortlist, "_MARGIN", 0.1)
    for coder in fa.FISTA(0.3, tol=1e-6), fa.FISTA(0.01, l2=1, tol=1e-6):
        codes = fa.encode(signals, atoms, coder)
        assert reference.violation(signals, atoms, codes.toarray(), coder) < 1e-3
    assert codes.counts.max() > 600
    assert fa.encode(signals, atoms, fa.FISTA(0.3, max_iter=7)).converged.tolist() == [
        1,
        0,
        0,
        0,
        0,
    ]
