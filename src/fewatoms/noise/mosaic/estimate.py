"""The noise of a mosaic. A sensor's is white, with a variance that is linear in the signal.

In small squares, the combinations of sites that pictures excite least hold mostly noise. The next
combinations show how much texture there is, and a regression takes its share out of the first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.model import NoiseModel
from fewatoms.noise.mosaic.pattern import Pattern, site_covariance, squares
from fewatoms.noise.statistics import ROUNDING

_SIDES = 12, 6, 4
"""A square is the first of these, rounded up to whole periods, that fits in the image."""
_MOST_LEVELS, _ROUGHNESS_CUTS = 10, np.array([0.04, 0.1, 0.2, 0.35, 0.55, 0.75])
_USUAL_LEAK, _MOST_LEAK, _TEXTURE_DOUBT = 0.25, 0.8, 0.3
"""The share of the second quarter's texture that is in the first, and how far that varies."""
_LAW_DOUBT = 0.05
_SMOOTH, _ROUGH = 1.4, 2.2
"""In multiples of the noise: the variance in the second quarter of such squares."""
_BY_CHANCE = 3.0
"""How much better a law that grows can fit even noise."""
_LEAST_GROWTH = 1.2
"""Noise whose variance grows by less than this over the picture's range is taken as even."""
_PILE_WIDTH, _FEWEST_CLIPPED = 0.005, 16
_CHANCE = 0.25
"""In log variance: differences between the colours' noise that texture alone can cause."""


class Law(NamedTuple):
    """variance = gain * (value - black) + floor"""

    gain: float
    floor: float
    black: float

    def variance(self, values: np.ndarray) -> np.ndarray:
        return self.gain * np.maximum(values - self.black, 0) + self.floor


def ceiling(values: np.ndarray, black: float) -> float:
    """The least value of the sites that are clipped, or infinity if none pile up at the top."""
    if values.size <= _FEWEST_CLIPPED:
        return np.inf
    rank = values.size - max(_FEWEST_CLIPPED, values.size // 50_000)  # hot sites may lie above
    top = float(np.partition(values, rank, axis=None)[rank])
    width = _PILE_WIDTH * (top - black)
    pile = values[values >= top - width]
    below = np.count_nonzero(values >= top - 2 * width) - pile.size
    return float(pile.min()) if pile.size > 4 * below + 2 * _FEWEST_CLIPPED else np.inf


@cache
def _projections(pattern: Pattern, side: int) -> list[np.ndarray]:
    """Onto the quarter of the combinations that pictures excite least, the next, and the third."""
    vectors = np.linalg.eigh(site_covariance(pattern.colours(0, 0, side, side)))[1]
    return [part @ part.T for part in np.array_split(vectors, 4, axis=1)[:3]]


def _energy(values: np.ndarray, projection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each square: the variance in these combinations, and the level of the sites in them."""
    rank = projection.trace()
    return np.sum((values @ projection) ** 2, 1) / rank, values @ projection.diagonal() / rank


def _groups(level: np.ndarray, roughness: np.ndarray) -> Iterator[np.ndarray]:
    """Squares that are alike in both. The roughest are left out."""
    for alike in np.array_split(np.argsort(level), min(len(level) // 64 + 1, _MOST_LEVELS)):
        ends = np.ceil(len(alike) * _ROUGHNESS_CUTS).astype(int)
        yield from filter(len, np.split(alike[np.argsort(roughness[alike])], ends)[:-1])


def _fitted(
    values: np.ndarray, projections: Sequence[np.ndarray], grows: bool
) -> tuple[Law, float]:
    """For values above black. The second result is the misfit."""
    from scipy.optimize import least_squares

    first, second, (roughness, level) = (_energy(values, each) for each in projections)
    # White noise is independent between the quarters, so grouping by the third biases neither.
    groups, columns = list(_groups(level, roughness)), np.column_stack([*first, *second])
    least, level, next_least, next_level = np.transpose([columns[g].mean(0) for g in groups])
    by_chance = 2 / projections[0].trace() / np.array(list(map(len, groups)))
    doubt = np.sqrt(by_chance + (_TEXTURE_DOUBT * (1 - least / next_least).clip(0.1, 1)) ** 2)
    unit, span = float(np.quantile(least, 0.25)), float(np.mean(abs(level))) or 1.0

    def law(parameters: np.ndarray) -> Law:
        gain, floor = unit * np.exp(parameters[:2])
        return Law(float(grows * gain / span), float(floor), 0.0)

    def misfit(parameters: np.ndarray) -> np.ndarray:
        noise, leak = law(parameters), parameters[2]
        texture = next_least - noise.variance(next_level)
        expected = np.maximum(noise.variance(level) + leak * texture, 1e-9 * unit)
        errors = np.append(np.log(least / expected) / doubt, leak / _USUAL_LEAK)
        # Any group may hold odd texture, but none can be much quieter than the noise.
        too_high = np.log(noise.variance(level) / least + 1e-9) / np.sqrt(by_chance + _LAW_DOUBT**2)
        return np.append(errors / (1 + errors**2 / 4) ** 0.25, (too_high - 1).clip(min=0))

    bounds = [-20, -20, 0], [10, 10, _MOST_LEAK]
    fit = least_squares(misfit, [-0.7, -1.5, 0.1], bounds=bounds)
    return law(fit.x), fit.cost


def _confirmed(values: np.ndarray, projections: Sequence[np.ndarray], law: Law) -> Law:
    """The law, made less as far as the smoothest squares do not bear it out.

    Noise puts a floor under them. If they stay above it, the law is a guess from texture, and if
    they go on far below it, it is texture.
    """
    second, third = (_energy(values, each) for each in projections[1:])
    ratios = second[0] / law.variance(second[1])
    below, share = ratios[ratios < 1 / _SMOOTH**2], 1.0
    if 3 * len(below) > np.count_nonzero(ratios < _SMOOTH):
        share = float(np.quantile(below, 0.1)) + 1e-9
    smoothest = np.argsort(third[0] / law.variance(third[1]))[: len(values) // 200 + 12]
    excess = np.median(ratios[smoothest]) / share
    share *= float(np.interp(excess, [_SMOOTH, _ROUGH], [1, 0]) ** 2)
    return Law(law.gain * share, law.floor * share, law.black)


def _spreads(
    values: np.ndarray, colours: np.ndarray, projections: Sequence[np.ndarray], law: Law
) -> np.ndarray:
    """Each colour's noise over the law's. They differ where the white balance has been applied."""
    masks = np.eye(colours.max() + 1)[colours.ravel()]
    means = values @ (masks / masks.sum(0))
    (texture, level), third = (_energy(values, each) for each in projections[1:])
    roughness = third[0] / law.variance(third[1])
    flat = roughness <= np.quantile(roughness, 0.4)
    expected = law.variance(means[flat])
    weights = 1 / expected.mean(1)
    seen = weights @ (values[flat] @ projections[0]) ** 2 @ masks
    mixing = masks.T @ projections[0] ** 2 @ masks * (weights @ expected)
    logs = np.log(np.linalg.lstsq(mixing, seen)[0].clip(0.2, 5))
    logs -= np.average(logs, weights=mixing.sum(0))
    chance = _CHANCE * max(np.mean(texture[flat] / law.variance(level[flat])), 1) ** 4
    chance += 3 / np.sqrt(flat.sum())
    return np.exp(logs / 2 * np.clip(3 * (np.ptp(logs) / chance - 1), 0, 1))


def estimate(
    tiles: Sequence[Tile],
    pattern: Pattern,
    *,
    black: float | None = None,
    ceilings: np.ndarray | float = np.inf,
    profile: tuple[float, float] | None = None,
    grows: bool = True,
) -> tuple[NoiseModel, np.ndarray]:
    """The noise in these windows of a mosaic, and a factor on it for each colour.

    `ceilings` are where the colours clip. `profile` is the gain and the variance at black, as the
    file states them. `grows` is whether the noise may grow with the signal.
    """
    nothing = NoiseModel.white(0), np.ones(len(pattern.shares))
    for least in _SIDES:
        side = -(-least // pattern.period) * pattern.period
        if len(values := squares(tiles, side, pattern.period).reshape(-1, side * side)):
            break
    colours, projections = pattern.colours(0, 0, side, side), _projections(pattern, side)
    clipped = values >= np.broadcast_to(ceilings, pattern.shares.shape)[colours.ravel()]
    # What repeats exactly is padding or clipped, and says nothing of the noise elsewhere.
    cells = values.reshape(-1, side // pattern.period, pattern.period * side)
    repeats = (cells == cells[:, :1]).all((1, 2)) & (side > pattern.period)
    values = values[~clipped.any(1) & ~repeats & (np.ptp(values, axis=1) > 0)]
    if not len(values):
        return nothing
    masks = np.eye(len(pattern.shares))[colours.ravel()]
    means = values @ (masks / masks.sum(0))
    low, high = np.quantile(means, [0.001, 0.999])
    # Noise that is cut off at black keeps about this share of its variance: a third, if half is.
    kept = (1 - 4 / 3 * np.mean(values == values.min(), 1, keepdims=True)).clip(min=1 / 3)
    zero, flat = float(low) if black is None else black, means @ masks.T
    centred = flat - zero + (values - flat) / np.sqrt(kept)
    law, misfit = _fitted(centred, projections, grows)
    if grows and black is None:  # it need not be a sensor's linear counts
        even, even_misfit = _fitted(centred, projections, grows=False)
        law = even if even_misfit < misfit + _BY_CHANCE else law
    # A file that states its black level holds the sensor's own counts.
    spreads = _spreads(centred, colours, projections, law) if black is None else nothing[1]
    seen, law = (each._replace(black=zero) for each in (law, _confirmed(centred, projections, law)))
    # A picture only adds to its noise, so a profile far above what is seen is out of date.
    stated = profile and grows and Law(*profile, zero)
    if stated and np.median(seen.variance(means) / stated.variance(means)) > 0.5:
        law, spreads = stated, nothing[1]

    sigma = float(np.sqrt(np.mean(law.variance(means) @ pattern.shares)))
    whole = np.array_equal(values, np.round(values))
    if sigma <= (ROUNDING if whole else 1e-6 * float(abs(values).max())):
        return nothing
    if law.variance(high) < _LEAST_GROWTH * law.variance(low):
        return NoiseModel.white(sigma), spreads
    model = NoiseModel.poisson_gaussian(law.gain, law.floor**0.5, zero)
    return replace(model, sigma=sigma), spreads
