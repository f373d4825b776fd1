"""The least time that a path could take: its multiply-adds, at the speed of a matrix product."""

import math
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import numpy as np

from benchmarks.common import timed
from fewatoms import OMP
from fewatoms.kernels.narrow import DOTS
from fewatoms.methods.ksvd.whitening import Whitening
from fewatoms.methods.unrolled.stage import UnrolledStage
from fewatoms.noise.estimation import cells, network


@cache
def product_rate():
    """Multiply-adds a second in NumPy's float32 product, on the benchmarks' threads."""
    square = np.ones((2048, 2048), np.float32)
    return len(square) ** 3 / timed(lambda: square @ square, 5)[0]


def _unrolled(result, stage, tile):
    """In float32's: an instruction multiplies four times as many bytes, or twice as many shorts."""
    channels, side, atoms, steps, _ = shape = stage.weights.shape
    of_shorts = steps * atoms * side**2 * channels / 2
    counts = shape.multiply_adds - of_shorts, of_shorts
    sizes = (np.dtype(dot.inputs).itemsize for dot in DOTS)
    return np.dot(counts, list(sizes)) / 4 * math.prod(result.shape[:3])


def _pursuit(codes, coder, batch, dictionary):
    """Correlations with every atom, and their update by all the earlier atoms at each step."""
    steps = codes.counts.astype(float)
    return dictionary.n_atoms * np.sum(dictionary.n_features + steps * (steps + 1) / 2)


def _whitening(result, whitening, rows):
    return 0 if whitening.forward is None else len(rows) * whitening.forward.size


def _spectra(found, *arguments):
    """Each cell's Fourier transform, as products of half its side, and the sums over its bins."""
    side = 2 * cells.STEP
    return math.prod(found.power.shape[:4]) * side**2 * (3 * side + 2 * found.power.shape[4]) // 4


def _network(_, weights, features, *context):
    """The layers that see each cell."""
    layers = ("cell", "first", "near", "own", "update", "guess")
    return features.active.size * sum(w.size for n, w in weights.items() if n.startswith(layers))


_COUNTED = [
    (UnrolledStage, "__call__", _unrolled),
    (OMP, "code", _pursuit),
    (Whitening, "whiten", _whitening),
    (Whitening, "colour", _whitening),
    (cells, "measure", _spectra),
    (network, "judge", _network),
]


def arithmetic_seconds(path):
    """Runs the path and counts. The methods' halos and all elementwise work count for nothing."""
    counts = []

    def counting(function, count):
        def counted(*arguments):
            result = function(*arguments)
            counts.append(count(result, *arguments))
            return result

        return counted

    with ExitStack() as stack:
        for owner, name, count in _COUNTED:
            stack.enter_context(patch.object(owner, name, counting(getattr(owner, name), count)))
        path()
    return sum(counts) / product_rate()
