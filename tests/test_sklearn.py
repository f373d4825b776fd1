import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fewatoms as fa
from fewatoms.errors import InputError
from fewatoms.sklearn import KSVDLearning, SparseCoder
from tests.coding import reference_lasso as reference

SIGNALS, ATOMS = reference.problem(20, 30, count=1200)


@pytest.mark.parametrize(
    "estimator",
    [
        KSVDLearning(),
        KSVDLearning(4, fa.Lasso(0.1), n_iter=3),
        SparseCoder(),
        SparseCoder(coder=fa.FISTA(0.1)),
    ],
    ids=["learning", "learning with Lasso", "coder", "coder with FISTA"],
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize("sparse", [False, True])
def test_sparse_coder_is_encode_and_needs_no_fit(sparse):
    coder = SparseCoder(ATOMS, fa.Lasso(0.1), sparse_output=sparse)
    expected, codes = fa.encode(SIGNALS, ATOMS, fa.Lasso(0.1)), coder.transform(SIGNALS)
    np.testing.assert_array_equal(codes.toarray() if sparse else codes, expected.toarray())
    fits = coder.inverse_transform(codes)
    np.testing.assert_allclose(fits, expected.reconstruct(ATOMS), atol=1e-12)
    assert coder.score(SIGNALS) == pytest.approx(-np.mean((SIGNALS - fits) ** 2))
    assert len(coder.fit(SIGNALS).get_feature_names_out()) == len(coder.components_) == 30


def test_ksvd_learning_is_learn_dictionary():
    model = KSVDLearning(30, fa.OMP(3), n_iter=4, init="random", random_state=5).fit(SIGNALS)
    expected = fa.learn_dictionary(SIGNALS, 30, fa.OMP(3), 4, "random", rng=5)
    np.testing.assert_array_equal(model.components_, expected.atoms)
    np.testing.assert_array_equal(model.errors_, expected.errors)


def test_partial_fit_recovers_planted_atoms():
    model = KSVDLearning(30, fa.OMP(3), random_state=np.random.RandomState(0))
    for batch in 15 * np.split(SIGNALS, 6):
        model.partial_fit(batch)
    assert np.mean(abs(ATOMS @ model.components_.T).max(axis=1) > 0.98) >= 0.9


def test_grid_search_reaches_the_coder_in_a_pipeline():
    labels = SIGNALS @ ATOMS[0] > 0
    pipeline = make_pipeline(KSVDLearning(30, fa.Lasso(1), n_iter=3), LogisticRegression())
    search = GridSearchCV(pipeline, {"ksvdlearning__coder__lam": [3, 0.05]}, cv=2)
    search.fit(SIGNALS, labels)
    assert search.best_estimator_[0].coder == fa.Lasso(0.05) and search.best_score_ > 0.8
    assert pipeline[0].coder == fa.Lasso(1)


def test_grid_search_by_reconstruction():
    coder = clone(SparseCoder(fa.Dictionary(ATOMS)))
    search = GridSearchCV(coder, {"coder": [fa.OMP(2)], "coder__n_nonzero": [1, 3]}, cv=2)
    assert search.fit(SIGNALS).best_estimator_.coder == fa.OMP(3)


def test_takes_scikit_learns_name_sparse_input_and_nonnegative_atoms():
    signals, coder = SIGNALS.clip(min=0), fa.Lasso(0.1, nonnegative=True)
    settings = {"coder": coder, "n_iter": 2, "nonnegative_atoms": True}
    model = KSVDLearning(n_components=7, **settings).fit(csr_matrix(signals))
    np.testing.assert_array_equal(
        model.components_, KSVDLearning(7, **settings).fit(signals).components_
    )
    assert model.components_.min() == 0 and model.score(csr_matrix(signals)) == model.score(signals)
    assert len(KSVDLearning(7, n_components=8, n_iter=0).fit(signals).components_) == 8


def test_sparse_coder_takes_an_operator():
    model = SparseCoder(fa.Convolution([1, 2, 1], 20), fa.OMP(20), sparse_output=True)
    signals = np.eye(20)[:3] @ model.atoms
    np.testing.assert_allclose(
        model.inverse_transform(model.fit_transform(signals)), signals, atol=1e-12
    )
    assert model.components_ is model.atoms


def test_misuse_is_explained():
    for unfitted in KSVDLearning(), SparseCoder():
        with pytest.raises(NotFittedError):
            unfitted.transform(SIGNALS)
    with pytest.raises(InputError, match="coder__lam"):
        SparseCoder(ATOMS, fa.OMP(3)).set_params(coder__lam=1)
    with pytest.raises(InputError, match="coder must be"):
        SparseCoder(ATOMS, "omp").fit(SIGNALS)
    with pytest.raises(InputError, match="entries"):
        SparseCoder(ATOMS.T).fit(SIGNALS)
    with pytest.raises(InputError, match="atoms"):
        SparseCoder(ATOMS).inverse_transform(SIGNALS)
