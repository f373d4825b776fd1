"""The coders and dictionary learning as scikit-learn transformers."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np

from fewatoms.coding import Coder, Codes, Dictionary, LearnedDictionary, encode, learn_dictionary
from fewatoms.coding.checks import check_lengths
from fewatoms.coding.encoding import check_coder
from fewatoms.coding.learning.loop import default_coder
from fewatoms.coding.learning.starts import dct_atoms, dct_shape
from fewatoms.errors import InputError, require

require("sklearn", "sklearn")

from sklearn.base import (  # noqa: E402
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import gen_batches  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

_DTYPES = [np.float64, np.float32]
_BATCH_VALUES = 2**22


def _from_sparse(matrix: Any) -> Codes:
    return Codes(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])


def _real_dictionary(atoms: Any) -> Dictionary:
    dictionary = atoms if isinstance(atoms, Dictionary) else Dictionary(atoms)
    if dictionary.is_complex:
        raise InputError("scikit-learn does not take complex atoms: use fewatoms.encode")
    return dictionary


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    coder: Any
    sparse_output: bool
    threads: int | None

    def transform(self, X: Any) -> Any:
        """The code of each row of X: an array, or with `sparse_output` a `csr_array`."""
        codes = self._encode(X)[1]
        return codes.tocsr() if self.sparse_output else codes.toarray()

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The signals that these dense or sparse codes describe."""
        dictionary, codes = self._dictionary(), check_array(X, accept_sparse="csr", dtype=_DTYPES)
        if codes.shape[1] != dictionary.n_atoms:
            raise InputError(f"X has codes for {codes.shape[1]} atoms, not {dictionary.n_atoms}")
        dictionary = Dictionary.of(dictionary, codes.dtype)
        return (
            dictionary.synthesise(codes)
            if isinstance(codes, np.ndarray)
            else _from_sparse(codes).reconstruct(dictionary)
        )

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared error of X's reconstruction, so that higher is better."""
        signals, codes = self._encode(X)
        dictionary, total = self._dictionary(), 0.0
        for rows in gen_batches(len(codes), max(_BATCH_VALUES // signals.shape[1], 1)):
            fits = codes.take(np.arange(rows.start, rows.stop)).reconstruct(dictionary)
            total += np.square(np.asarray(signals[rows] - fits), dtype=np.float64).sum()
        return -float(total / len(codes) / signals.shape[1])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The coder's settings are nested parameters, such as `coder__lam`."""
        names = [field.name for field in fields(self.coder)] if is_dataclass(self.coder) else []
        nested = {f"coder__{name}": getattr(self.coder, name) for name in names if deep}
        return super().get_params(deep) | nested

    def set_params(self, **params: Any) -> Self:
        nested = [name for name in params if name.startswith("coder__")]
        changes = {name.removeprefix("coder__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if unknown := set(nested) - set(self.get_params()):
            raise InputError(
                f"coder={self.coder!r} has no setting for {', '.join(sorted(unknown))}"
            )
        if changes:
            self.coder = replace(self.coder, **changes)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    @property
    def components_(self) -> Any:
        """The atoms, one in each row."""
        check_is_fitted(self, "dictionary_")
        atoms = self.dictionary_
        return atoms.source if atoms.is_operator else np.asarray(atoms)

    @property
    def _n_features_out(self) -> int:
        return self._dictionary().n_atoms

    def _dictionary(self) -> Dictionary:
        check_is_fitted(self, "dictionary_")
        return self.dictionary_

    def _coder(self, n_features: int) -> Coder:
        return default_coder(n_features) if self.coder is None else self.coder

    def _encode(self, X: Any) -> tuple[np.ndarray, Codes]:
        dictionary = self._dictionary()
        signals = validate_data(self, X, accept_sparse="csr", dtype=_DTYPES, reset=False)
        coder = self._coder(dictionary.n_features)
        return signals, encode(signals, dictionary, coder, threads=self.threads)


class SparseCoder(_Transformer):
    """Sparse codes on fixed atoms. With `atoms` given, it needs no fitting.

    atoms: one in each row, dense, sparse or an operator. By default an overcomplete DCT with four
        atoms for each feature.
    coder: such as `Lasso(lam=0.1)`. By default OMP with an atom for every six features, up to 10.
    """

    def __init__(
        self,
        atoms: Any = None,
        coder: Coder | None = None,
        *,
        sparse_output: bool = False,
        threads: int | None = None,
    ) -> None:
        self.atoms, self.coder = atoms, coder
        self.sparse_output, self.threads = sparse_output, threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings against X, and prepare the atoms."""
        signals, atoms = validate_data(self, X, accept_sparse="csr", dtype=_DTYPES), self.atoms
        n_features = signals.shape[1]
        if atoms is None:
            atoms = dct_atoms(dct_shape(n_features, None), 4 * n_features)
        dictionary = _real_dictionary(atoms)
        check_lengths(signals, dictionary)
        check_coder(self._coder(n_features))
        self.dictionary_ = dictionary
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """The atoms are fixed, so after the first batch this only checks X."""
        if not hasattr(self, "dictionary_"):
            return self.fit(X)
        validate_data(self, X, accept_sparse="csr", dtype=_DTYPES, reset=False)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.atoms is None
        return tags

    def _dictionary(self) -> Dictionary:
        if self.atoms is None or hasattr(self, "dictionary_"):
            return super()._dictionary()
        return _real_dictionary(self.atoms)


class KSVDLearning(_Transformer):
    """Learn atoms, and code with them. The settings are those of `learn_dictionary`.

    `n_components` is scikit-learn's name for `n_atoms`, and overrides it. After fitting,
    `components_` holds the atoms, `errors_` the coder's objective after each iteration, and
    `learned_` the whole `LearnedDictionary`.
    """

    def __init__(
        self,
        n_atoms: int | None = None,
        coder: Coder | None = None,
        *,
        n_components: int | None = None,
        n_iter: int = 20,
        init: Any = "auto",
        nonnegative_atoms: bool = False,
        update: str = "approximate",
        signal_shape: tuple[int, ...] | None = None,
        tol: float = 0.0,
        batch_size: int | None = None,
        sparse_output: bool = False,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.n_atoms, self.coder, self.n_iter, self.init = n_atoms, coder, n_iter, init
        self.n_components, self.nonnegative_atoms = n_components, nonnegative_atoms
        self.update, self.signal_shape, self.tol = update, signal_shape, tol
        self.batch_size, self.sparse_output = batch_size, sparse_output
        self.random_state, self.threads = random_state, threads

    def fit(self, X: Any, y: Any = None) -> Self:
        signals = validate_data(self, X, accept_sparse="csr", dtype=_DTYPES)
        return self._learn(signals, self.init, self.n_iter, self.batch_size)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over this batch. The atoms remember the batches before it."""
        first = not hasattr(self, "learned_")
        signals = validate_data(self, X, accept_sparse="csr", dtype=_DTYPES, reset=first)
        init = self.init if first else self.learned_
        return self._learn(signals, init, 1, self.batch_size or signals.shape[0])

    def _learn(self, signals: np.ndarray, init: Any, n_iter: int, batch_size: int | None) -> Self:
        legacy = isinstance(self.random_state, np.random.RandomState)
        self.learned_: LearnedDictionary = learn_dictionary(
            signals,
            self.n_atoms if self.n_components is None else self.n_components,
            self.coder,
            n_iter,
            init,
            nonnegative_atoms=self.nonnegative_atoms,
            update=self.update,
            signal_shape=self.signal_shape,
            tol=self.tol,
            batch_size=batch_size,
            rng=self.random_state.randint(2**31 - 1) if legacy else self.random_state,
            threads=self.threads,
        )
        self.dictionary_ = Dictionary(self.learned_.atoms)
        self.errors_, self.n_iter_ = self.learned_.errors, self.learned_.n_iter
        return self
