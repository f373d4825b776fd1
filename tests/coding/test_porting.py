"""What docs/porting.md gives for a call has the peer's answer."""

import numpy as np
import pytest
from sklearn import linear_model as models
from sklearn.decomposition import sparse_encode

import fewatoms as fa
from tests.coding import reference_lasso as reference

X, D = reference.problem()
RNG = np.random.default_rng(0)
VALID, WEIGHTS = RNG.random(X.shape) < 0.8, RNG.uniform(0.5, 2, (8, 50))
SHARES = VALID.mean(axis=1)
STARTS, LABELS, GROUPS = np.int32([0, 4]), np.arange(8) // 4, RNG.permutation(50).astype("i4") % 9
START = np.zeros((50, 8), order="F")
FLAT = {"W0": START, "loss": "square", "lambda1": 0.2, "max_it": 5000, "tol": 1e-14}
RECURSIVE = {"order_recursive": True}


@pytest.mark.parametrize(
    ("name", "theirs", "coder", "ours"),
    [
        ("omp", {"L": 5, "eps": 0.1}, fa.OMP(5, 0.1**0.5, **RECURSIVE), {}),
        ("somp", {"list_groups": STARTS, "L": 5}, fa.OMP(5, **RECURSIVE), {"together": LABELS}),
        (
            "lasso",
            {"lambda1": 0.1, "lambda2": 0.3, "pos": True},
            fa.Lasso(0.1, l2=0.3, nonnegative=True),
            {},
        ),
        ("lasso", {"lambda1": 0.1, "mode": 1}, fa.LARS(max_error=0.1**0.5), {}),
        ("lassoWeighted", {"W": WEIGHTS.T, "lambda1": 0.1}, fa.Lasso(0.1, weights=WEIGHTS), {}),
        ("lassoMask", {"B": VALID.T, "lambda1": 0.1}, fa.Lasso(0.1 * SHARES), {"valid": VALID}),
        (
            "l1L2BCD",
            {"alpha0": START, "list_groups": STARTS, "lambda1": 0.2, "itermax": 5000, "tol": 1e-14},
            fa.Lasso(0.2),
            {"together": LABELS},
        ),
        ("fistaFlat", FLAT | {"regul": "elastic-net", "lambda2": 0.3}, fa.Lasso(0.2, l2=0.3), {}),
        (
            "fistaFlat",
            FLAT | {"regul": "group-lasso-l2", "groups": GROUPS + 1},
            fa.Lasso(0.2, groups=GROUPS),
            {},
        ),
        ("fistaFlat", FLAT | {"regul": "l1l2"}, fa.Lasso(0.2), {"together": np.zeros(8)}),
    ],
)
def test_spams(name, theirs, coder, ours):
    signals = X * ours.get("valid", 1)
    expected = getattr(pytest.importorskip("spams"), name)(signals.T, D.T, **theirs)
    expected = expected if isinstance(expected, np.ndarray) else expected.toarray()
    np.testing.assert_allclose(fa.encode(X, D, coder, **ours).toarray(), expected.T, atol=1e-5)


def fitted(kind, *arguments, **settings):
    return lambda: kind(*arguments, fit_intercept=False, **settings).fit(D.T, X.T).coef_


@pytest.mark.parametrize(
    ("theirs", "coder", "ours"),
    [
        (lambda: sparse_encode(X, D, algorithm="omp", n_nonzero_coefs=4), fa.OMP(4), {}),
        (
            lambda: sparse_encode(X, D, algorithm="lars", n_nonzero_coefs=3),
            fa.LARS(n_nonzero=3),
            {},
        ),
        (
            lambda: sparse_encode(X, D, alpha=0.1, positive=True),
            fa.Lasso(0.1, nonnegative=True),
            {},
        ),
        (fitted(models.OrthogonalMatchingPursuit, tol=0.1), fa.OMP(max_error=0.1**0.5), {}),
        (fitted(models.LassoLars, 0.005), fa.Lasso(0.005 * 20), {}),
        (fitted(models.ElasticNet, 0.02, l1_ratio=0.25, tol=1e-12), fa.Lasso(0.1, l2=0.3), {}),
        (fitted(models.MultiTaskLasso, 0.02, tol=1e-12), fa.Lasso(0.4), {"together": np.zeros(8)}),
    ],
)
def test_scikit_learn(theirs, coder, ours):
    np.testing.assert_allclose(fa.encode(X, D, coder, **ours).toarray(), theirs(), atol=1e-5)
