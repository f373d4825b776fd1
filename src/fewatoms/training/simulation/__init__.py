"""Noisy examples from clean crops, each with what an estimator might say of its noise.

All of it works on many crops at once, on any device, and reads no value back from there.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor

from fewatoms.training.simulation import noises
from fewatoms.training.simulation.draws import Draws
from fewatoms.training.simulation.example import Examples

Kind = Callable[[Draws, Tensor, Tensor | None], Examples]

_COLUMNS = "exact", "white", "mixed", "camera", "all"
ODDS: dict[Kind, tuple[float, ...]] = {
    # The last two are "all" for grey and for colour.
    noises.exact: (1, 0, 0, 0, 0, 0),
    noises.white: (0, 1, 45, 15, 40, 24),
    noises.lopsided: (0, 0, 0, 0, 5, 2),
    noises.correlated: (0, 0, 35, 10, 17, 7),
    noises.uneven: (0, 0, 20, 0, 5, 4),
    noises.streaks: (0, 0, 0, 0, 7, 0),
    noises.photons: (0, 0, 0, 0, 13, 3),
    noises.shadows: (0, 0, 0, 0, 2, 2),
    noises.grain: (0, 0, 0, 0, 2, 2),
    noises.jpeg: (0, 0, 0, 0, 3.2, 20),
    noises.noisy_jpeg: (0, 0, 0, 0, 0.8, 5),
    noises.camera: (0, 0, 0, 75, 5, 31),
}


def simulate(
    draws: Draws, clean: Tensor, mix: str, sigma: Tensor | None = None
) -> Iterator[tuple[slice, Examples]]:
    """A run of the crops for each kind of noise in the mix that `Training.noise` names.

    The noise is of a random size unless given one. A run has its kind's share of the crops, rounded
    up or down by chance, so the same few shapes recur.
    """
    column = _COLUMNS.index(mix) + (mix == "all" and clean.shape[1] == 3)
    sums = np.cumsum([0, *(row[column] for row in ODDS.values())])
    edges = (sums / sums[-1] * draws.count + 0.999 * draws.rng.random()).astype(int).tolist()
    for kind, run in zip(ODDS, map(slice, edges, edges[1:]), strict=False):
        if count := run.stop - run.start:
            size = None if sigma is None else sigma[run]
            yield run, kind(replace(draws, count=count), clean[run], size)
