"""Sparse matrices, linear operators and convolutions, against the atoms that they stand for."""

import pickle

import numpy as np
import pytest
import torch
from scipy import signal, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fewatoms as fa
from tests.coding import reference_blocks as reference

pytestmark = pytest.mark.filterwarnings("error")


def shifts(filters, shape):
    padded = np.pad(filters, [(0, 0), *((0, n) for n in np.subtract(shape, filters.shape[1:]))])
    axes = range(len(shape))
    return np.array([np.roll(f, at, axes).ravel() for f in padded for at in np.ndindex(shape)])


def make(kind, dtype):
    """An operator, and its atoms."""
    rng = np.random.default_rng(0)
    if isinstance(kind, tuple):
        filters = reference.draw(rng, (2, *(min(side, 3) for side in kind)), dtype) / 3
        return fa.Convolution(filters, kind), shifts(filters, kind)
    atoms = reference.draw(rng, (50, 20), dtype) * (rng.random((50, 20)) < 0.4) / 3
    if kind == "tall":
        return aslinearoperator(atoms.T), atoms.T
    return (sparse.coo_matrix if kind == "sparse" else aslinearoperator)(atoms), atoms


KINDS = pytest.mark.parametrize(
    "kind", ["sparse", "wide", "tall", (21,), (5, 6), (3, 2, 5)], ids=str
)
DTYPES = pytest.mark.parametrize("types", ["f8 f8", "f8 f4", "c16 c8", "f8 c16", "c16 f8"])


@KINDS
@DTYPES
def test_codes_are_those_of_the_dense_atoms(kind, types):
    (operator, atoms), rng = make(kind, types.split()[0]), np.random.default_rng(1)
    signals = reference.draw(rng, (4, atoms.shape[1]), types.split()[1]).astype(types.split()[1])
    valid, close = rng.random(signals.shape) < 0.9, 2000 * np.finfo(signals.dtype).eps
    steps = {"max_iter": 12, "tol": 0, "lipschitz": np.linalg.norm(atoms, 2) ** 2}
    for coder, options in [
        (fa.OMP(4), {}),
        (fa.OMP(3, 2.0, order_recursive=True), {"valid": valid, "together": [0, 1, 0, 2]}),
        (fa.ISTA(0.3, **steps), {"valid": valid}),
        (fa.FISTA(0.3, groups=np.arange(len(atoms)) // 3, **steps), {"together": [0, 1, 0, 2]}),
    ]:
        codes, expected = (fa.encode(signals, d, coder, **options) for d in (operator, atoms))
        assert codes.dtype == expected.dtype
        np.testing.assert_allclose(codes.toarray(), expected.toarray(), atol=close)
        np.testing.assert_allclose(codes.reconstruct(operator), codes.toarray() @ atoms, atol=close)
        assert fa.encode(signals[:0], operator, coder).shape == (0, len(atoms))


@KINDS
@pytest.mark.parametrize("dtype", [float, complex])
def test_fista_is_optimal_with_its_own_step(kind, dtype):
    operator, atoms = make(kind, dtype)
    signals, coder = (
        reference.draw(np.random.default_rng(1), (2, atoms.shape[1]), dtype),
        fa.FISTA(0.3, tol=1e-8),
    )
    dictionary = pickle.loads(pickle.dumps(fa.Dictionary(operator)))
    assert (
        reference.violation(signals, atoms, fa.encode(signals, dictionary, coder).toarray(), coder)
        < 1e-5
    )
    with pytest.raises(fa.InputError, match="too small"):
        fa.encode(
            signals, dictionary, fa.FISTA(0.3, lipschitz=0.99 * np.linalg.norm(atoms, 2) ** 2)
        )


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    "squares",
    [np.ones(9), np.linspace(0, 1, 50_000), np.append(np.full(50_000, 0.97), 1), np.arange(3) / 2],
    ids=["orthogonal", "no gap", "one stands out", "few"],
)
def test_the_step_is_safe_and_hardly_short(squares, scale):
    atoms = fa.Dictionary(sparse.diags_array(scale * np.sqrt(squares)), np.float32)
    assert 1 <= atoms.largest_eigenvalue / scale**2 < 1.06


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("size", "shape"), [((4,), (9,)), ((3, 11), (4, 11)), ((2, 3, 2), (4, 3, 2))]
)
def test_a_convolution_and_any_subset_have_the_products_of_their_atoms(size, shape, dtype):
    rng = np.random.default_rng(0)
    filters = reference.draw(rng, (3, *size), dtype)
    operator, atoms = fa.Convolution(filters, shape), shifts(filters, shape)
    codes, signals = (reference.draw(rng, (2, n), dtype) for n in atoms.shape)
    np.testing.assert_allclose(codes @ operator, codes @ atoms, atol=1e-12)
    np.testing.assert_allclose(operator @ signals[0], atoms @ signals[0], atol=1e-12)
    np.testing.assert_allclose(operator.H @ codes.T, atoms.conj().T @ codes.T, atol=1e-12)
    assert fa.Dictionary(operator).largest_eigenvalue == pytest.approx(
        np.linalg.norm(atoms, 2) ** 2, 1e-5
    )
    listed = np.flatnonzero(rng.random(len(atoms)) < 0.5)
    subset = fa.Dictionary(operator).subset(listed)
    np.testing.assert_allclose(
        subset.synthesise(codes[:, listed]), codes[:, listed] @ atoms[listed], atol=1e-12
    )
    np.testing.assert_allclose(
        subset.correlate(signals), signals @ atoms[listed].conj().T, atol=1e-12
    )


def test_a_code_is_a_map_to_convolve_with_each_filter():
    filters = np.random.default_rng(0).standard_normal((2, 3, 4))
    operator, maps = fa.Convolution(filters, (20, 30)), np.zeros((2, 20, 30))
    maps[0, 2, 5], maps[1, 12, 20] = 3, -2
    image = sum(signal.convolve2d(m, f)[:20, :30] for m, f in zip(maps, filters, strict=True))
    codes = fa.encode(torch.tensor(image), operator, fa.OMP(5), valid=np.ones((20, 30), bool))
    np.testing.assert_allclose(codes.toarray().reshape(operator.code_shape), maps, atol=1e-12)
    np.testing.assert_allclose(codes.reconstruct(operator).reshape(20, 30), image, atol=1e-12)


@pytest.mark.parametrize("case", ["convolution", "complex and masked", "sparse and together"])
def test_a_shortlist_reaches_the_minimum(case):
    rng, dtype = np.random.default_rng(0), complex if "complex" in case else float
    operator, options = fa.Convolution(reference.draw(rng, (9, 3, 3), dtype) / 3, (30, 31)), {}
    if "sparse" in case:
        operator = sparse.random_array(operator.shape, density=0.005, rng=rng, format="csr")
        options = {"together": [0, 0]}
    planted = reference.draw(rng, (2, 8370), dtype) * (rng.random(8370) < 0.01)
    signals, valid = planted @ operator, rng.random((2, 930)) < (0.8 if "masked" in case else 1)
    codes = fa.encode(signals, operator, fa.FISTA(0.2, tol=1e-7), valid=valid, **options).toarray()
    pulls = (operator @ (valid * (signals - codes @ operator)).conj().T).T.conj()
    axis = {"axis": 0} if options else {"axis": ()}
    strengths, sizes = (np.sqrt((abs(a) ** 2).sum(**axis)) for a in (pulls, codes))
    assert strengths.max() < 0.2 + 1e-5
    assert abs(pulls * sizes - 0.2 * codes).max() < 1e-5


def test_an_operator_gets_only_vectors_of_its_own_kind():
    def real_vector(x):
        assert x.ndim == 1 and np.isrealobj(x)
        x *= 2  # and may write to them
        return x

    operator, signals = (
        LinearOperator((6, 6), real_vector, real_vector, dtype=float),
        4j * np.eye(6),
    )
    np.testing.assert_allclose(
        fa.encode(signals, operator, fa.FISTA(4, tol=1e-9)).toarray(), 1j * np.eye(6)
    )


def test_matches_pylops():
    pylops = pytest.importorskip("pylops")
    rng = np.random.default_rng(0)
    kept = np.sort(rng.choice(128, 48, replace=False))
    sensing = pylops.Restriction(128, kept, dtype=complex) @ pylops.signalprocessing.FFT(128)
    samples = sensing @ (rng.standard_normal(128) * (rng.random(128) < 0.05))
    expected = pylops.optimization.sparsity.fista(sensing, samples, niter=2000, eps=0.02, tol=0)[0]
    codes = fa.encode(samples, sensing.T, fa.FISTA(0.01, tol=1e-10))
    np.testing.assert_allclose(codes.toarray()[0], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_matches_sporco():
    solver = pytest.importorskip("sporco.admm.cbpdn").ConvBPDN
    rng = np.random.default_rng(0)
    filters, image = rng.standard_normal((3, 4, 4)) / 4, rng.standard_normal((12, 16))
    options = solver.Options(
        {"MaxMainIter": 2000, "RelStopTol": 1e-8, "rho": 1, "AutoRho": {"Enabled": False}}
    )
    expected = solver(filters.transpose(1, 2, 0), image, 0.5, options, dimK=0).solve().squeeze()
    codes = fa.encode(image, fa.Convolution(filters, image.shape), fa.FISTA(0.5, tol=1e-10))
    np.testing.assert_allclose(
        codes.toarray().reshape(3, 12, 16), expected.transpose(2, 0, 1), atol=1e-5
    )


def square(size=4, **products):
    return LinearOperator((size, size), **{"matvec": np.copy, "dtype": float} | products)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fa.Dictionary(square()), "needs rmatvec"),
        (lambda: fa.Dictionary(square(matvec=np.fft.fft, rmatvec=np.fft.ifft)), "not the adjoint"),
        (lambda: fa.Dictionary(square(rmatvec=lambda x: np.nan * x)), "atoms must be finite"),
        (lambda: fa.Dictionary(sparse.csr_array([[np.inf]])), "atoms must be finite"),
        (lambda: fa.Dictionary(sparse.csr_array((0, 4))), "atoms must be from 1"),
        (lambda: fa.encode(np.ones(10**5), square(10**5, rmatvec=np.copy), fa.OMP(1)), "too large"),
        (lambda: fa.learn_dictionary(np.eye(4), init=square()), "init must be dense"),
        (lambda: fa.LARS(1).path(np.ones(4), sparse.eye_array(4)), "LARS needs dense atoms"),
        (lambda: fa.Convolution(np.ones((8, 8, 64)), (32, 32)), "first axis counts the filters"),
        (lambda: fa.Convolution(np.ones(3), (32, 32)), "filters must be .n_filters"),
        (lambda: fa.Convolution([np.nan], 32), "filters must be finite"),
        (lambda: fa.Convolution([1], 0), "a side of shape"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(fa.InputError, match=message):
        call()
