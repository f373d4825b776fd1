"""Which windows suit a signal: every length is tried, with cosines and with learned atoms.

Added noise splits the signal into two copies whose noises are independent (Oliveira, Lei and
Tibshirani's coupled bootstrap). Each model learns from and denoises one copy, and the mix that best
predicts the other is kept. Doing nothing is among the choices.
"""

import numpy as np
from scipy.optimize import nnls

from fewatoms.base.parallel import map_threads
from fewatoms.denoising.signals.windows import Noisy, WindowModel
from fewatoms.methods.ksvd import KSVD

_LENGTHS = 4, 8, 16, 32, 64, 128, 256, 512
_PASSES = 3
_ADDED = 0.5  # of the noise's standard deviation
_SAMPLE_PIECES, _SAMPLE_PIECE = 8, 4096
_FEWEST_TRIED, _MOST_TRIALS = 4096, 8  # samples over all trials
_LEAST_SHARE = 0.02


def noise_in(signal: Noisy, method: KSVD, threads: int | None) -> np.ndarray:
    """The estimate of the noise in each sample."""
    total, rng = len(signal.values), np.random.default_rng(method.rng)
    lengths = (
        [method.patch_size]
        if method.patch_size
        else [n for n in _LENGTHS if n <= max(total // 4, 4)]
    )
    passes, seed = _PASSES if method.n_iter is None else method.n_iter, rng.integers(2**32)
    starts = [WindowModel.cosines(length, method.n_atoms) for length in lengths if length <= total]
    choices = [(start, n_iter) for start in starts for n_iter in sorted({0, passes})]

    def model(choice: tuple[WindowModel, int], noisy: Noisy) -> WindowModel:
        start, n_iter = choice
        return start.learned(noisy, n_iter, np.random.default_rng(seed)) if n_iter else start

    sample, found, wanted = _sample(signal), [], []
    for _ in range(min(-(-_FEWEST_TRIED // total), _MOST_TRIALS)):
        added = rng.standard_normal(len(sample.values)) * np.sqrt(sample.variances) * sample.valid
        copy = Noisy(
            sample.values + _ADDED * added, sample.valid, sample.variances * (1 + _ADDED**2)
        )

        def attempt(choice: tuple[WindowModel, int], copy: Noisy = copy) -> np.ndarray:
            return model(choice, copy).noise_in(copy)

        found.append(np.stack([0 * added, *map_threads(attempt, choices, threads)], axis=1))
        wanted.append((_ADDED + 1 / _ADDED) * added)  # one copy less the other
    shares = _shares(np.concatenate(found), np.concatenate(wanted))[1:]
    kept = np.flatnonzero(shares)
    models = list(map_threads(lambda i: model(choices[i], signal), kept, threads))
    parts = (
        share * each.noise_in(signal, threads)
        for share, each in zip(shares[kept], models, strict=True)
    )
    return sum(parts, np.zeros(total))


def _sample(signal: Noisy) -> Noisy:
    """All of a short signal, and pieces of a long one's data, with a gap after each."""
    if len(signal.values) <= _SAMPLE_PIECES * _SAMPLE_PIECE:
        return signal
    known = np.flatnonzero(signal.valid)
    starts = known[np.arange(_SAMPLE_PIECES) * len(known) // _SAMPLE_PIECES]
    ends = np.minimum(starts + _SAMPLE_PIECE, np.append(starts[1:], len(signal.values)))
    pieces = (
        signal.part(a, b).part(0, b - a + _LENGTHS[-1]) for a, b in zip(starts, ends, strict=True)
    )
    return Noisy(*map(np.concatenate, zip(*pieces, strict=True)))


def _shares(columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The weights, of sum 1 and none negative or tiny, with which the columns come closest."""
    heavy = 100 * np.linalg.norm(wanted) + 1
    shares = nnls(np.vstack([columns, np.full(columns.shape[1], heavy)]), np.append(wanted, heavy))[
        0
    ]
    shares[shares < _LEAST_SHARE] = 0
    return shares / shares.sum()
