"""K-SVD denoising along one axis: code overlapping windows, and average them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewatoms.base.parallel import map_threads
from fewatoms.coding import OMP, Dictionary, encode, learn_dictionary
from fewatoms.coding.learning.starts import dct_atoms
from fewatoms.methods.ksvd.method import CODING_MARGIN, LEARNING_MARGIN

_OVERLAP = 32  # windows that hold each sample
_PIECE = 2**13  # samples at a time
_MOST_EXAMPLES = 8192
_MOST_ATOMS = 48  # in a code
_FLOAT32_RANGE = 1e4  # in sigmas


class Noisy(NamedTuple):
    """A signal in units in which the noise is about 1."""

    values: np.ndarray
    """0 where they are not valid."""
    valid: np.ndarray
    variances: np.ndarray

    def part(self, first: int, end: int) -> "Noisy":
        """What lies beyond the ends is not valid."""
        beyond = max(-first, 0), max(end - len(self.values), 0)
        return Noisy(*(np.pad(each[max(first, 0) : end], beyond) for each in self))


class _Windows(NamedTuple):
    """Rows less their means."""

    rows: np.ndarray
    valid: np.ndarray
    counts: np.ndarray
    """Of valid entries."""
    variances: np.ndarray

    @classmethod
    def of(cls, signal: Noisy, length: int, starts: slice | np.ndarray) -> Self:
        rows, valid, variances = (sliding_window_view(each, length)[starts] for each in signal)
        counts = valid.sum(axis=1)
        rows = (rows - (rows.sum(axis=1) / counts.clip(min=1))[:, None]) * valid
        dtype = np.float32 if abs(rows).max(initial=0) < _FLOAT32_RANGE else np.float64
        return cls(
            rows.astype(dtype), valid, counts, np.vecdot(variances, valid) / counts.clip(min=1)
        )

    def coder(self, margin: float, which: np.ndarray) -> OMP:
        return OMP(min(self.rows.shape[1] // 2, _MOST_ATOMS), self.bounds(margin)[which])

    def bounds(self, margin: float) -> np.ndarray:
        freedom = (self.counts - 1).clip(min=0)
        return np.sqrt(self.variances * (freedom + margin * np.sqrt(2 * freedom)))


@dataclass(frozen=True)
class WindowModel:
    atoms: Dictionary

    @classmethod
    def cosines(cls, length: int, n_atoms: int | None) -> Self:
        return cls(Dictionary(dct_atoms((length,), n_atoms or 2 * length)))

    def learned(self, signal: Noisy, n_iter: int, rng: np.random.Generator) -> Self:
        """With its atoms improved on the signal's windows that are more than noise."""
        length = self.atoms.n_features
        total = len(signal.values) - length + 1
        windows = _Windows.of(signal, length, rng.choice(total, min(total, _MOST_EXAMPLES), False))
        useful = np.linalg.norm(windows.rows, axis=1) > windows.bounds(LEARNING_MARGIN)
        whole = useful & (windows.counts == length)
        masked = 2 * whole.sum() < useful.sum()
        if not (which := useful if masked else whole).any():
            return self
        coder, valid = (
            windows.coder(LEARNING_MARGIN, which),
            windows.valid[which] if masked else None,
        )
        learned = learn_dictionary(
            windows.rows[which], None, coder, n_iter, self.atoms, valid=valid, threads=1
        )
        return type(self)(Dictionary(learned.atoms))

    def noise_in(self, signal: Noisy, threads: int | None = 1) -> np.ndarray:
        """What the codes leave of each sample, averaged over the windows that hold it."""
        length, total = self.atoms.n_features, len(signal.values)
        stride = np.gcd(max(length // _OVERLAP, 1), _PIECE)
        reach = length + -length % stride - stride

        def piece(first: int) -> np.ndarray:
            size = min(_PIECE, total - first)
            part = signal.part(first - reach, first + size + length - 1)
            return self._noise_in(part, stride)[reach : reach + size]

        return np.concatenate(list(map_threads(piece, range(0, total, _PIECE), threads)))

    def _noise_in(self, signal: Noisy, stride: int) -> np.ndarray:
        length = self.atoms.n_features
        windows = _Windows.of(signal, length, slice(None, None, stride))
        residuals, counts = windows.rows.copy(), np.zeros(len(windows.rows))
        whole = windows.counts == length
        for which, valid in (whole, None), (~whole, windows.valid[~whole]):
            coder = windows.coder(CODING_MARGIN, which)
            codes = encode(windows.rows[which], self.atoms, coder, valid=valid, threads=1)
            assert codes.converged is not None
            # What a code leaves when it runs out of atoms is signal.
            left = (residuals[which] - codes.reconstruct(self.atoms)) * codes.converged[:, None]
            residuals[which], counts[which] = left, codes.counts
        # Each atom lets some noise through, and a window's middle is known best.
        trust = windows.counts / (3 + counts) / windows.variances.clip(min=1e-12)
        taper = np.sqrt(np.hanning(length + 2)[1:-1])
        sums, weights = np.zeros((2, len(signal.values)))
        for offset, column in enumerate(residuals.T):
            places = slice(offset, offset + stride * (len(trust) - 1) + 1, stride)
            sums[places] += taper[offset] * trust * column
            weights[places] += taper[offset] * trust
        return sums * signal.valid / weights.clip(min=1e-300)
