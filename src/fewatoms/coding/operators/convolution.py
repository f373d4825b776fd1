"""Every shift of a few filters, as a dictionary."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator

from fewatoms.base.arrays import to_numpy
from fewatoms.base.checks import whole_number
from fewatoms.coding import checks
from fewatoms.coding.dictionary import Dictionary, Matrix
from fewatoms.coding.operators.operator import Operator
from fewatoms.coding.operators.placed import Placed
from fewatoms.errors import InputError

_CACHE_VALUES = 2**17
_TAPS_PER_FFT = 48  # so many multiply-adds take about as long as an FFT does for each value


class Convolution(LinearOperator):
    """Atoms that are every circular shift of each filter, for convolutional sparse coding.

    A code is one map of the signal's `shape` for each filter, flattened, and z @ D is the sum of
    each filter convolved with its map. A coefficient's place is that of its filter's first entry.

    filters: (n_filters, *size), or one filter, with as many axes as `shape`.
    shape: of a signal, such as (512, 512), or its length.
    """

    def __init__(self, filters: Any, shape: int | Sequence[int]) -> None:
        self.signal_shape = shape = tuple(np.ravel(shape).tolist())
        for side in shape:
            whole_number("a side of shape", side)
        filters = to_numpy(filters)
        filters = filters[None] if filters.ndim == len(shape) else filters
        if not (shape and filters.ndim == len(shape) + 1 and filters.size):
            raise InputError(
                f"filters must be (n_filters, *size) for signals of shape {shape}, not"
                f" {filters.shape}"
            )
        if np.greater(filters.shape[1:], shape).any():
            raise InputError(
                f"filters of size {filters.shape[1:]} do not fit in signals of shape {shape}:"
                " the first axis counts the filters"
            )
        rows = checks.number_rows("filters", filters.reshape(len(filters), -1))
        rows = checks.finite_rows("filters", rows, checks.working_dtype(rows))
        self.filters = rows.reshape(filters.shape).copy()
        self.code_shape = (len(filters), *shape)
        """What a code can be reshaped to."""
        super().__init__(rows.dtype, (math.prod(self.code_shape), math.prod(shape)))
        self._atoms = Dictionary(self)

    def _matmat(self, columns: np.ndarray) -> np.ndarray:
        atoms = Dictionary.of(self._atoms, np.result_type(self.dtype, columns.dtype))
        return atoms.correlate(columns.T.conj().astype(atoms.dtype)).T.conj()

    def _rmatmat(self, columns: np.ndarray) -> np.ndarray:
        atoms = Dictionary.of(self._atoms, np.result_type(self.dtype, columns.dtype))
        return atoms.synthesise(columns.T.conj().astype(atoms.dtype)).T.conj()

    def _rmatvec(self, vector: np.ndarray) -> np.ndarray:
        return self._rmatmat(vector.reshape(-1, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return Convolution, (self.filters, self.signal_shape)


class Shifts(Operator):
    """The products of a `Convolution`, by FFT."""

    def _adopt(self, atoms: Convolution, dtype: Any) -> Convolution:
        self._set_sizes(atoms.shape, atoms.filters, dtype)
        with np.errstate(over="ignore"):
            self.filters = checks.finite_rows("filters", atoms.filters, self.dtype)
        self.shape, taps = atoms.signal_shape, self.filters[0].size
        self.most_listed = int(self.n_atoms * min(1 / 4, _TAPS_PER_FFT / taps))
        return atoms

    def _forward(self, maps: np.ndarray) -> np.ndarray:
        return (fft.fftn if self.is_complex else fft.rfftn)(maps, self.shape)

    def _back(self, spectra: np.ndarray) -> np.ndarray:
        return (fft.ifftn if self.is_complex else fft.irfftn)(spectra, self.shape, overwrite_x=True)

    def _few_filters(self, count: int) -> list[slice]:
        step = max(_CACHE_VALUES // (max(count, 1) * self.n_features), 1)
        return [slice(top, top + step) for top in range(0, len(self.filters), step)]

    def synthesise(self, codes: np.ndarray) -> np.ndarray:
        maps, spectra = codes.reshape(len(codes), *self.source.code_shape), self.derived(_spectra)
        total = np.zeros((len(codes), *spectra.shape[1:]), spectra.dtype)
        for few in self._few_filters(len(codes)):
            total += (self._forward(maps[:, few]) * spectra[few]).sum(axis=1)
        return self._back(total).reshape(len(codes), self.n_features)

    def correlate(self, signals: np.ndarray) -> np.ndarray:
        spectra = self.derived(_spectra)
        spectrum = self._forward(signals.reshape(len(signals), 1, *self.shape))
        maps = np.empty((len(signals), *self.source.code_shape), signals.dtype)
        for few in self._few_filters(len(signals)):
            maps[:, few] = self._back(spectrum * spectra[few].conj())
        return maps.reshape(len(signals), self.n_atoms)

    def subset(self, indices: np.ndarray) -> Matrix:
        return Placed(self.filters, self.shape, indices)

    def fetch(self, indices: np.ndarray) -> np.ndarray:
        atoms = np.zeros((len(indices), *self.shape), self.dtype)
        for atom, index in zip(atoms, indices, strict=True):
            which, *corner = np.unravel_index(index, self.source.code_shape)
            spans = zip(corner, self.filters.shape[1:], self.shape, strict=True)
            places = np.ix_(*((first + np.arange(size)) % side for first, size, side in spans))
            atom[places] = self.filters[which]
        return atoms.reshape(len(indices), self.n_features)

    def _energies(self, valid: np.ndarray) -> np.ndarray:
        squares = checks.squared(checks.in_double(self.filters))
        return Shifts(Convolution(squares, self.shape)).correlate(valid.astype(float)).clip(min=0)

    @property
    def longest(self) -> float:
        return float(_filter_lengths(self).max())

    @property
    def norms(self) -> np.ndarray:
        return _filter_lengths(self).repeat(self.n_features)

    @property
    def eigenvalue_range(self) -> tuple[float, float]:
        largest = self.derived(_peak_power)
        return largest, largest * (1 + 1e-6)


def _filter_lengths(shifts: Shifts) -> np.ndarray:
    return np.linalg.norm(checks.in_double(shifts.filters).reshape(len(shifts.filters), -1), axis=1)


def _spectra(shifts: Shifts) -> np.ndarray:
    return shifts._forward(shifts.filters)


def _peak_power(shifts: Shifts) -> float:
    """The Gram matrix's eigenvalues are the filters' total power at each frequency."""
    powers = (np.square(abs(each), dtype=float) for each in shifts.derived(_spectra))
    return float(np.max(sum(powers)))
