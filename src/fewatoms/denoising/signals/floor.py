"""A signal's white noise, as the floor of its spectrogram.

The floor is measured where the neighbours in time are quietest. A cell plays no part in its own
choice, so the measure is not biased low, and it needs only one band or some pauses to be free.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct
from scipy.ndimage import uniform_filter1d

from fewatoms.noise.statistics import beyond

SHORTEST = 32
_FRAMES = 16, 64, 256  # short ones fit between events, and long ones between harmonics
_HOPS = 4  # in a frame
_SHARES = 2.0 ** np.arange(-5, 1)  # of the cells, from the quietest
_FEWEST_CELLS = 24  # independent ones
_STRETCH, _MOST_STRETCHES = 2048, 256
_LONGEST = 2**17
_OUTLIER = 3.0  # times the mean power
_NEARBY = 97
_WALK_BANDS = 12
_WALK_DOUBT = 1.5
"""Other spectra that fall also fit a walk, and then show too little noise."""
_SMOOTHING, _BRIGHTNESS_BINS = 15, 8


class Floor(NamedTuple):
    variance: float
    doubt: float
    """The standard error, as a share."""

    @property
    def upper(self) -> float:
        return self.variance * (1 + 3 * self.doubt)


def steady(signal: np.ndarray, valid: np.ndarray) -> float:
    """The standard deviation, if it is the same throughout."""
    return float(np.median(varying(signal, valid)))


def varying(signal: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The standard deviation at each sample. It is one value, unless stretches clearly differ."""
    signal, places = filled(signal, valid), np.arange(len(signal))
    count = int(np.clip(len(signal) // _STRETCH, 1, _MOST_STRETCHES))
    middles, half = (
        (np.arange(count) + 0.5) * len(signal) / count,
        min(len(signal) / count / 2, _STRETCH),
    )
    parts = [slice(int(middle - half), int(middle + half)) for middle in middles]
    variances, doubts = np.array([_floor(signal[part], valid[part]) for part in parts]).T
    known = np.isfinite(doubts)
    if not known.any():
        return np.zeros(len(signal))
    usual, margins = np.median(variances[known]), np.exp(3 * doubts[known])
    nearest = np.clip(usual, variances[known] / margins, variances[known] * margins)
    uneven = np.mean(nearest != usual) >= 0.25  # a few loud stretches are more likely signal
    levels = variances[known] if uneven else np.minimum(nearest, usual)
    # Signal only adds to the second differences, so they show where the noise must be less.
    bends = np.pad(np.diff(signal, 2) ** 2 / 6, 1, "edge")
    nearby, share = (uniform_filter1d(a * valid, _NEARBY) for a in (bends, 1.0))
    most = _OUTLIER * nearby.clip(min=0) / share.clip(min=1 / _NEARBY) ** 2
    return np.sqrt(np.minimum(np.interp(places, middles[known], levels), most))


def shot_noise(signal: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The standard deviation at each sample, if the variance is a line in the signal's value."""
    signal = filled(signal, valid)
    smooth, frame = smoothed(signal, valid), _FRAMES[0]
    step = max(len(signal) // _LONGEST, 1)
    powers = _powers(signal, frame, step)[:, frame // 4 :].mean(axis=1)
    means, wholes = (_frames(a, frame, step).mean(axis=1) for a in (smooth, valid))
    means, powers = means[wholes == 1], powers[wholes == 1]
    if len(means) < 4 * _BRIGHTNESS_BINS or not (np.ptp(means) and powers.any()):
        return varying(signal, valid)
    expected, terms = np.full(len(means), powers.mean()), np.stack([means, np.ones(len(means))], 1)
    for _ in range(8):  # least squares, weighted for gamma errors and deaf to edges
        weights = 1 / expected.clip(min=0.01 * powers.mean())
        kept = np.minimum(powers * weights, _OUTLIER)
        law = np.linalg.lstsq(terms * weights[:, None], kept)[0]
        expected = terms @ law
    return np.sqrt((law[0] * smooth + law[1]).clip(min=0))


def filled(signal: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """With straight lines across what is missing."""
    if valid.all():
        return signal
    return np.interp(np.arange(len(signal)), np.flatnonzero(valid), signal[valid])


def smoothed(signal: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return uniform_filter1d(filled(signal, valid), _SMOOTHING)


def _floor(signal: np.ndarray, valid: np.ndarray) -> Floor:
    frames = [
        frame for frame in _FRAMES if len(signal) >= max(SHORTEST, frame * frame // 32, 2 * frame)
    ]
    floors = [floor for frame in frames if (floor := _floor_of_frames(signal, valid, frame))]
    floor = min(floors, key=lambda floor: floor.upper, default=Floor(0, np.inf))
    return _under_a_walk(signal[valid], floor)


def _under_a_walk(values: np.ndarray, floor: Floor) -> Floor:
    """A random walk's spectrum levels off too. If one with noise fits it, take only that noise.

    The cosine terms of both are independent, so their powers give the maximum likelihood.
    """
    count = len(values)
    if count < SHORTEST or not np.ptp(values):
        return floor
    powers = dct(values - values[0], norm="ortho")[count // 8 :] ** 2
    walk = np.sin(np.pi / 2 * np.arange(count // 8, count) / count) ** -2
    terms, expected = np.stack([np.ones(len(walk)), walk], axis=1), powers.mean() * walk**0.5
    for _ in range(4):
        solver = np.linalg.pinv(terms / expected[:, None])
        law = solver @ (powers / expected)
        expected = terms @ law.clip(min=0)
    (white, wander), errors = law, np.sqrt(2) * np.linalg.norm(solver, axis=1)
    bands = np.array([band.mean() for band in np.array_split(powers / expected, _WALK_BANDS)])
    fits = np.std(bands) < 2 * np.sqrt(2 * _WALK_BANDS / len(powers))
    # A floor far under the spectrum was found in pauses, which a walk does not have.
    if not fits or wander < 2 * errors[1] or floor.upper < expected[-1] / 2:
        return floor
    white = float(beyond(max(white, 0), 3 * errors[0]))
    return floor._replace(variance=min(_WALK_DOUBT * white, floor.variance))


def _floor_of_frames(signal: np.ndarray, valid: np.ndarray, frame: int) -> Floor | None:
    powers, usable = _powers(signal, frame), _frames(valid, frame).mean(axis=1) > 0.5
    if usable.sum() < 2:
        return None
    powers = powers[usable]
    if not valid.all():  # filling smooths the noise too
        noise = np.random.default_rng(0).standard_normal(len(signal))
        whole, left = (
            _powers(a, frame)[usable].mean(axis=0) for a in (noise, filled(noise, valid))
        )
        powers *= whole / left
    bands = uniform_filter1d(powers, 3, axis=1, mode="mirror")
    lags = [sign * lag * _HOPS // 2 for lag in range(2, 7) for sign in (1, -1)]
    neighbours = sum(np.roll(bands, lag, axis=0) for lag in lags)
    ranked = powers.ravel()[np.argsort(neighbours, axis=None, kind="stable")]
    # Overlapping frames and a tapered window leave about a quarter of the cells independent.
    counts = np.unique(np.clip(_SHARES * len(ranked), 4 * _FEWEST_CELLS, len(ranked)).astype(int))
    floor = None
    for count in counts:
        wider = Floor(_mean_power(ranked[:count]), np.sqrt(5 / count))
        if floor is not None and wider.variance > floor.variance * (1 + 2.5 * floor.doubt):
            break
        floor = wider
    return floor


def _frames(values: np.ndarray, frame: int, step: int = 1) -> np.ndarray:
    return sliding_window_view(values, frame)[:: step * frame // _HOPS]


def _powers(signal: np.ndarray, frame: int, step: int = 1) -> np.ndarray:
    """Frames x bands, each with the mean sigma^2 under white noise. The slowest are left out."""
    window, frames = np.hanning(frame + 1)[:-1], _frames(signal, frame, step)
    # Differences keep a slope or a strong slow wave from leaking into the other bands.
    spectra = np.fft.rfft(np.diff(frames) * window[1:], frame)[:, 2:-1]
    gains = np.fft.rfft(np.diff(np.eye(frame)) * window[1:], frame)[:, 2:-1]
    return abs(spectra) ** 2 / (abs(gains) ** 2).sum(axis=0)


def _mean_power(powers: np.ndarray) -> float:
    """Of exponential values, among which some may be far too large."""
    mean = np.median(powers) / np.log(2)
    for _ in range(3):
        mean = np.minimum(powers, _OUTLIER * mean).mean() / -np.expm1(-_OUTLIER)
    return float(mean)
