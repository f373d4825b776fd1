"""A small network that tells each cell's noise from its texture.

Noise is what cells have in common. So in each round a cell hears its neighbours, and the cells
that look like it anywhere in the sample. At the end every cell guesses its noise, and then takes
a weighted mean of its own guess, its neighbours' and those of the cells like it. Even noise
therefore gives an even field.

What the whole sample contributes is a few small arrays, its context. With that kept, any tile
gives the same field as the whole image would.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.archive import load_arrays
from fewatoms.base.arrays import Array, astype, dots, like, namespace
from fewatoms.noise.estimation.cells import SHAPE_FEATURES, Cells
from fewatoms.noise.estimation.cells.quiet import QUIET, in_bins
from fewatoms.noise.spectrum import BINS, RING_OF_BIN, RINGS, areas

ARCHIVE_KIND = "noise estimator"
ROUNDS, GROUPS = 3, 6
OTHER_FEATURES = SHAPE_FEATURES + 9
"""A cell's features are these, and then its spectrum and quiet powers along each colour axis."""
IMAGE_FEATURES = 5 + 3 * BINS
MIXTURE = 3 * GROUPS + 6
"""A cell's outputs are these, which weigh the guesses, and then its own guess of the spectrum."""
_FINE = (RING_OF_BIN >= 3) / np.sum(RING_OF_BIN >= 3)
_BINS_OF_RING = np.eye(RINGS)[:, RING_OF_BIN]
_QUIET_IN_BINS = in_bins()
_USUAL_CELLS = 225


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    arrays = load_arrays(Path(__file__).parents[2] / "models" / "estimator.npz", ARCHIVE_KIND)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _logs(cells: Cells) -> tuple[Array, Array]:
    """Each cell's log powers, and each channel's mean of the finer ones."""
    power = cells.power
    total = power[..., :1, 2:] @ like(areas()[2:], power)
    logs = namespace(power).log(power + (1e-7 * total[..., None] + 1e-14))
    return logs, logs @ like(_FINE, logs)


class Ranges(NamedTuple):
    """What the sample's cells span. Features are relative to it, and so free of any units."""

    sizes: np.ndarray
    """The 10th, 50th and 90th percentile of the cells' log power."""
    darkest: float
    span: float
    features: np.ndarray
    """(5 + C BINS): the image's own."""

    @classmethod
    def of(cls, cells: Cells, unit: float, repeats: float = 1) -> Self:
        """There must be an active cell. Each place is seen `repeats` times, as in a stack."""
        kept = Cells(*(part[cells.active > 0] for part in cells))
        logs, fine = _logs(kept)
        count, channels, _ = logs.shape
        sizes = np.sort(fine[:, 0])[[count // 10, count // 2, count - 1 - count // 10]]
        darkest, brightest = np.sort(kept.brightness)[[count // 50, count - 1 - count // 50]]
        detail = unit * float(np.exp(sizes[0] / 2))
        span = float(brightest - darkest) + 2 * detail
        quiet = np.sort(logs[:: count // 1024 + 1], 0)
        quiet = (quiet[len(quiet) // 5] - sizes[0]).clip(-16, 16).ravel() / 3
        few = np.log(min(max(count / repeats, 1) / _USUAL_CELLS, 1)) / 2
        spread = np.diff(sizes).clip(max=10) / 2
        whole = [channels == 3, few, min(np.log(span / detail), 8) / 2 - 1.5, *spread]
        return cls(sizes, float(darkest), span, np.concatenate([whole, quiet], dtype=np.float32))


class Features(NamedTuple):
    """With the axes (images, planes, rows, columns) in front."""

    cells: Array
    fine: Array
    """(..., C): each channel's log power at the finer frequencies."""
    active: Array
    image: Array
    """(images, 5 + C BINS)"""

    @classmethod
    def of(cls, cells: Cells, ranges: Ranges) -> Self:
        xp, (logs, fine) = namespace(cells.power), _logs(cells)
        above = fine[..., :1] - like(ranges.sizes, fine)
        height = astype((cells.brightness[..., None] - ranges.darkest) / ranges.span, "float32")
        height = height.clip(-0.02, 1.3)
        quiet = xp.log(cells.quiet + 1e-14)
        spectra = (xp.concatenate([logs, quiet], axis=-1) - fine[..., :1, None]).clip(-16, 16)
        parts = [
            cells.shape,
            above.clip(-12, 12) / 3,
            2 * xp.tanh(above),
            3 * height - 1.5,
            xp.log(height + 0.03) + 1,
            4 * xp.exp(-8 * (1 - height).clip(min=0)),
            spectra.reshape(*above.shape[:-1], -1) / 2,
        ]
        image = like(ranges.features, fine)
        return cls(
            xp.concatenate(parts, axis=-1)[None], fine[None], cells.active[None], image[None]
        )


@lru_cache(maxsize=64)
def _reach(length: int, radius: int) -> np.ndarray:
    """Weights that fall linearly with distance."""
    places = np.arange(length, dtype=np.float32)
    return (radius + 1 - abs(places[:, None] - places)).clip(min=0)


def near(x: Array, weight: Array, radius: int) -> Array:
    """The weighted mean around each cell of (..., rows, columns, features)."""
    down, across = (like(_reach(length, radius), x) for length in x.shape[-3:-1])

    def summed(values: Array) -> Array:
        rows = down @ values.reshape(*values.shape[:-2], -1)
        return across @ rows.reshape(values.shape)

    return summed(x * weight) * (1 / (summed(weight) + 1e-12))


def _positive(scores: Array) -> Array:
    """exp, with its argument bounded, so that no maximum has to be shared between tiles."""
    xp = namespace(scores)
    return xp.exp(10 * xp.tanh(scores / 10))


def _shares(scores: Array) -> Array:
    weights = _positive(scores)
    return weights / weights.sum(-1)[..., None]


def judge(
    weights: Mapping[str, Array], features: Features, context: list[Array] | None = None
) -> tuple[Array, list[Array]]:
    """The log of the noise's power in each cell, (..., C, BINS), and the context.

    That is taken from these cells, unless it is given. This runs on arrays and on tensors.
    """
    xp, grid = namespace(features.cells), features.active.shape
    channels, active = features.fine.shape[-1], like(features.active[..., None], features.cells)
    means: list[Array] = list(context or ())

    def layer(name: str, x: Array, outputs: int | None = None) -> Array:
        """Grey images use only the leading part of a matrix."""
        matrix = weights[f"{name}.weight"][:outputs, : x.shape[-1]]
        product = x.reshape(-1, x.shape[-1]) @ matrix.T
        product += weights[f"{name}.bias"][:outputs]
        return product.reshape(*x.shape[:-1], -1)

    def flat(x: Array) -> Array:
        return x.reshape(grid[0], -1, x.shape[-1])

    def pooled(turn: int, scores: Array, values: Array) -> Array:
        """(images, GROUPS, features): the mean of each group of cells."""
        if context is None:
            votes = flat(_positive(scores) * active)
            means.append(votes.mT @ flat(values) / (votes.sum(1)[..., None] + 1e-12))
        return means[turn]

    def normalised(x: Array) -> Array:
        return x * (dots(x, x)[..., None] / x.shape[-1] + 1e-3) ** -0.5

    state = layer("cell", features.cells) + layer("image", features.image)[:, None, None, None]
    state = layer("first", state.clip(min=0))
    for turn in range(ROUNDS):
        own = normalised(state)
        groups = pooled(turn, layer(f"speak{turn}", own), own)
        whole = layer(f"whole{turn}", groups.reshape(grid[0], 1, -1))
        keys = layer(f"key{turn}", groups) / own.shape[-1] ** 0.5
        far = _shares(flat(own) @ keys.mT) @ (layer(f"far{turn}", groups) + whole)
        close = layer(f"near{turn}", near(own[..., : own.shape[-1] // 2], active, 1))
        hidden = layer(f"own{turn}", own) + close + far.reshape(close.shape)
        state = state + layer(f"update{turn}", hidden.clip(min=0))

    own = normalised(state)
    # In training, all up to here is in half precision.
    outputs = astype(layer("guess", own, MIXTURE + channels * BINS), "float32")
    copy = astype(layer("copy", own, channels * 3 * RINGS), "float32").reshape(-1, RINGS)
    copy = (copy @ like(_BINS_OF_RING, copy)).reshape(*grid, channels, 3, BINS)
    speak, trust = outputs[..., :GROUPS], outputs[..., GROUPS : GROUPS + 1]
    listen = outputs[..., GROUPS + 1 : MIXTURE - 1].reshape(*grid, 2, GROUPS + 2)
    first = features.fine[..., :1]
    shape = (
        outputs[..., MIXTURE:].reshape(*grid, channels, BINS) + (features.fine - first)[..., None]
    )
    size = outputs[..., MIXTURE - 1 : MIXTURE]
    # Where a ring is plainly noise, the guess can copy what was measured in it or in quiet blocks.
    spectra = astype(features.cells[..., OTHER_FEATURES:], "float32").reshape(-1, BINS + QUIET)
    measured = 2 * spectra[:, :BINS].reshape(shape.shape)
    quiet = (spectra[:, BINS:] @ like(_QUIET_IN_BINS, spectra)).reshape(shape.shape)
    measured = measured + copy[..., 2, :] * (2 * quiet - measured)
    shape = shape + copy[..., 0, :] * (measured + copy[..., 1, :] - size[..., None] - shape)
    guess = xp.concatenate([first + size, shape.reshape(*grid, -1)], axis=-1)
    groups, around = (
        pooled(ROUNDS, speak, guess),
        near(guess, _positive(trust) * (active + 1e-6), 2),
    )

    def mixed(shares: Array, part: slice) -> Array:
        far = (flat(shares[..., 2:]) @ groups[..., part]).reshape(*grid, -1)
        return far + shares[..., :1] * guess[..., part] + shares[..., 1:2] * around[..., part]

    shares = _shares(listen)
    result = mixed(shares[..., 0, :], slice(1)) + mixed(shares[..., 1, :], slice(1, None))
    return result.reshape(*grid, channels, BINS), means
