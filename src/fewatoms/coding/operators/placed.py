"""A few of a convolution's atoms: filters at chosen places, added and read where they lie."""

from collections.abc import Callable

import numpy as np

from fewatoms.coding.dictionary import Matrix
from fewatoms.kernels.groups import loader
from fewatoms.kernels.no_refcount import kernel
from fewatoms.kernels.panel import short_loop
from fewatoms.kernels.vector import aligned_zeros, fma, store, total

_RUN = 8  # wider vectors would mostly be padding, and straddle two cache lines
_load_run = loader(_RUN)


class Placed(Matrix):
    """Works on a canvas with a margin, on which no filter wraps and each is some runs of taps."""

    def __init__(self, filters: np.ndarray, shape: tuple[int, ...], indices: np.ndarray) -> None:
        self.dtype, self.is_complex = filters.dtype, filters.dtype.kind == "c"
        self.n_atoms, self.n_features, self.shape = len(indices), int(np.prod(shape)), shape
        count, *size, length = filters.shape
        size.append(length + -length % _RUN)
        self.margins = [(0, side - 1) for side in size]
        self.canvas = tuple(np.add(shape, size) - 1)
        cells = np.arange(np.prod(self.canvas), dtype=np.uint32).reshape(self.canvas)
        which, places = np.divmod(indices, self.n_features)
        corners = cells[tuple(map(slice, shape))].ravel()[places]
        runs = cells[tuple(map(slice, size))][..., ::_RUN].flatten()
        self.places = which.astype(np.uint32), corners, runs
        parts = aligned_zeros((2, count, *size), filters.real.dtype)
        parts[..., :length] = filters.real, filters.imag
        self.parts = parts.reshape(2, count, -1, _RUN)

    def synthesise(self, codes: np.ndarray) -> np.ndarray:
        return np.stack([self._product(self._synthesise, code, 1) for code in codes])

    def correlate(self, signals: np.ndarray) -> np.ndarray:
        return np.stack([self._product(self._correlate, signal, -1) for signal in signals])

    def _product(self, real: Callable[..., np.ndarray], row: np.ndarray, sign: int) -> np.ndarray:
        """A product with the filters, or with their conjugates if `sign` is -1."""
        if not self.is_complex:
            return real(row, self.parts[0])
        first, second = (real(row.real, part) + 1j * real(row.imag, part) for part in self.parts)
        return first + sign * 1j * second

    def _synthesise(self, code: np.ndarray, filters: np.ndarray) -> np.ndarray:
        canvas = np.zeros(self.canvas, filters.dtype)
        _add(
            canvas.ravel(),
            filters,
            *self.places,
            np.ascontiguousarray(code),
            np.flatnonzero(code != 0),
        )
        for side in self.shape:  # the margins wrap around, an axis at a time
            for top in range(side, len(canvas), side):
                canvas[: min(len(canvas) - top, side)] += canvas[top : top + side]
            canvas = np.moveaxis(canvas[:side], 0, -1)
        return canvas.ravel()

    def _correlate(self, signal: np.ndarray, filters: np.ndarray) -> np.ndarray:
        canvas = np.pad(signal.reshape(self.shape), self.margins, "wrap")
        correlations = np.empty(self.n_atoms, filters.dtype)
        _read(canvas.ravel(), filters, *self.places, correlations)
        return correlations


@kernel
def _add(
    canvas: np.ndarray,
    filters: np.ndarray,
    which: np.ndarray,
    corners: np.ndarray,
    runs: np.ndarray,
    code: np.ndarray,
    used: np.ndarray,
) -> None:
    for i in range(len(used)):
        atom = np.uintp(used[i])
        kind, corner, value = which[atom], corners[atom], code[atom]
        for run in range(len(runs)):
            short_loop()
            place, taps = corner + runs[run], _load_run(filters, (kind, run))
            store(canvas, place, fma(value, taps, _load_run(canvas, place)))


@kernel
def _read(
    canvas: np.ndarray,
    filters: np.ndarray,
    which: np.ndarray,
    corners: np.ndarray,
    runs: np.ndarray,
    correlations: np.ndarray,
) -> None:
    for atom in range(len(correlations)):
        kind, corner = which[atom], corners[atom]
        sums = _load_run(canvas, corner) * _load_run(filters, kind)
        for run in range(1, len(runs)):
            short_loop()
            sums = fma(_load_run(canvas, corner + runs[run]), _load_run(filters, (kind, run)), sums)
        correlations[atom] = total(sums)
