"""Whether a grey image is a colour filter mosaic, and of which pattern.

A mosaic's colours ride on a few frequencies that the pattern fixes. Other regular pictures, such
as halftones and fabrics, have strong frequencies of their own, and stripes have only one direction.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.mosaic.pattern import BAYER, QUAD_BAYER, X_TRANS, Pattern, squares

_SIDE, _PERIODS = 24, 12
"""Both are multiples of every period, so each carrier is one bin of a square's spectrum."""
_FEWEST_SQUARES, _MOST_SQUARES = 4, 96
_FOUR_COLOURS = Pattern.of("0123")
_ABOVE_CHANCE = 1.5, 12.0
"""A peak is a + b / sqrt(squares) times the power around it."""
_LOWEST_FREQUENCY = 2
"""In bins. Below it, every picture's spectrum is one peak."""
_LEAST_AREA = 0.2
_EXPLAINED = 0.8
"""The share of the peaks' power that the pattern must account for."""


@cache
def _candidates() -> list[Pattern]:
    """Every way in which a known pattern can begin. Bayer's two come first."""
    found: dict[bytes, Pattern] = {}
    for pattern in BAYER, QUAD_BAYER, X_TRANS:
        for top, left in product(range(pattern.period), repeat=2):
            colours = pattern.colours(top, left, pattern.period, pattern.period)
            alike = colours.reshape(-1, 1) == colours.ravel()
            found.setdefault(alike.tobytes(), Pattern.of(colours))
    return list(found.values())


@cache
def _carriers(pattern: Pattern) -> np.ndarray:
    """(colours, bins): the spectrum of each colour's sites."""
    colours = pattern.colours(0, 0, _SIDE, _SIDE)
    return np.array([np.fft.fft2(colours == c).ravel() for c in range(len(pattern.shares))])


@cache
def _waves() -> np.ndarray:
    """The tapered Fourier transform. For so short a side, a product is quicker than the FFT."""
    return np.fft.fft(np.diag(np.hanning(_SIDE + 1)[:-1]), axis=0).astype(np.complex64)


def _around(power: np.ndarray) -> np.ndarray:
    """For each bin, the higher of the means of two opposite bins, down or across.

    A peak must pass both, since straight edges leave ridges along the axes.
    """
    pairs = (np.roll(power, 2, axis) + np.roll(power, -2, axis) for axis in (0, 1))
    return np.maximum(*pairs) / 2


def recognised(tiles: Sequence[Tile]) -> Pattern | None:
    """The pattern that these grey windows were taken through, if any."""
    values = squares(tiles, _SIDE, _PERIODS, most=_MOST_SQUARES)
    values = values[np.ptp(values, axis=(1, 2)) > 0]
    if len(values) < _FEWEST_SQUARES:
        return None
    values = values - values.mean((1, 2), keepdims=True)
    # Each square counts alike, however bright its detail is.
    values = (values / abs(values).max((1, 2), keepdims=True)).astype(np.complex64)
    spectra = _waves() @ (values.reshape(-1, _SIDE) @ _waves().T).reshape(values.shape)
    powers = spectra.real**2 + spectra.imag**2
    means = powers.mean((1, 2), keepdims=True) + 1e-30
    power = np.mean(powers / means, 0)
    frequency = abs(np.fft.fftfreq(_SIDE, 1 / _SIDE))
    radius = np.hypot(frequency[:, None], frequency)
    high = radius >= 2 * _LOWEST_FREQUENCY
    chance = np.maximum(_around(power), power[high].mean())
    chance *= _ABOVE_CHANCE[0] + _ABOVE_CHANCE[1] / len(values) ** 0.5
    peaks = (radius >= _LOWEST_FREQUENCY) & (power > chance)
    if not peaks.any():
        return None
    spectra /= np.sqrt(means)
    summit = np.max([np.roll(power, step, (0, 1)) for step in product((-1, 0, 1), repeat=2)], 0)
    peaks &= power == summit
    widespread = peaks.copy()  # and not only in the bars of a test chart
    widespread[peaks] = np.mean(abs(spectra[:, peaks]) ** 2 > chance[peaks], 0) > _LEAST_AREA
    mirrored = widespread & widespread[-np.arange(_SIDE)]
    if not (mirrored[1:].any() and mirrored[:, 1:].any()):
        return None

    def explained(pattern: Pattern, bins: np.ndarray = peaks) -> float:
        """The power in these bins that some colour in each square accounts for."""
        _, sizes, directions = np.linalg.svd(_carriers(pattern)[:, bins.ravel()], False)
        parts = spectra[:, bins] @ directions[sizes > 1].conj().T
        return float(np.sum(abs(parts) ** 2) / len(parts))

    best = max(_candidates(), key=explained)
    carriers = high & (abs(_carriers(_FOUR_COLOURS)[0]) > 1).reshape(high.shape)
    if best.period == 2 or explained(_FOUR_COLOURS) > explained(best):
        best = max(_candidates()[:2], key=lambda pattern: explained(pattern, carriers))
        fourth = power[carriers].sum() - explained(best, carriers)
        best = _FOUR_COLOURS if fourth > chance[carriers].max() else best
    return best if explained(best) > _EXPLAINED * power[peaks].sum() else None
