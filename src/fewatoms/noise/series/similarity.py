"""What a run of frames, (T, Y, X, C), shows of how they and their noise are related."""

import numpy as np

from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.series.regression import Regression
from fewatoms.noise.series.scales import Scales, binned, finest

_FAR = 4
_SHARED = 0.75
"""The changes to the next frame over those to a far one, below which noise lingers."""
_FEWEST_FOR_RANK, _EQUAL = 6, 1.3
_UNLIKE = 0.45
_LEAST_STRUCTURE = 0.15
_FEWEST_CELLS, _EVEN, _LEAST_FIXED = 9, 1.6, 0.2


def _in_cells(x: np.ndarray) -> np.ndarray:
    """(T, cells): the energy of the finest detail, in cells of 16 x 16 pixels or a whole frame."""
    energy = finest(x.astype(np.float64)) ** 2
    for _ in range(3):
        energy = binned(energy) / 4 if min(energy.shape[1:3]) > 1 else energy
    return energy.mean(3).reshape(len(x), -1)


def repeats(frames: np.ndarray) -> bool:
    """Whether a frame is a copy of the one before, as in an animation that was slowed down."""
    busy = frames[1:, :, 1:] != frames[1:, :, :-1]
    same = (frames[1:] == frames[:-1])[:, :, 1:] & busy
    return bool((same.sum((1, 2, 3)) > 0.8 * busy.sum((1, 2, 3))).any())


def noise_lingers(frames: np.ndarray) -> bool:
    """Whether neighbours share their noise, as after a running mean. A scene changes unevenly."""
    if (far := min(_FAR, len(frames) - 1)) < 2:
        return False
    near, apart = (_in_cells(frames[lag:] - frames[:-lag]).mean(0) for lag in (1, far))
    is_even = apart.any() and np.quantile(near[apart > 0] / apart[apart > 0], 0.8) < _SHARED
    return bool(is_even) and not _has_few_courses(frames)


def _has_few_courses(frames: np.ndarray) -> bool:
    """Whether a third as many courses as frames leave nothing, or only each frame's own noise."""
    details = finest(frames.astype(np.float64)).reshape(len(frames), -1)
    count, size = details.shape
    if count < _FEWEST_FOR_RANK or size < 10 * count:
        return False
    products, sizes = details @ details.T, np.sqrt(Regression.of(details).variances) + 1e-150
    both = np.linalg.eigvalsh([products, products / np.outer(sizes, sizes)])
    lowest = both[:, 0] / (1 - (count / size) ** 0.5) ** 2  # Marchenko and Pastur's lower edge
    return bool((both[:, 2 * count // 3 - 1] < _EQUAL * lowest + 1e-9 * both[:, -1]).any())


def noise_is_unlike(frames: np.ndarray) -> bool:
    """Whether the frames' flattest parts differ in their detail by much of the noise."""
    own, steps = _in_cells(frames), _in_cells(np.diff(frames, axis=0)) / 2
    if not (live := own.all(0) & steps.any(0)).any():
        return bool(own.any())
    usual = own[:, live].mean(0)
    flat = np.flatnonzero(live)[usual <= np.quantile(usual, 0.5)]
    energies, noise = own[:, flat].mean(1), np.median(steps[:, flat].mean(1))
    # Noise also adds to a texture's energy, or takes from it, by chance.
    chance = 6 * np.sqrt(4 * noise * np.median(energies) / (64 * len(flat)))
    return bool(np.ptp(energies) > _UNLIKE * noise + chance)


def fixed_pattern(frames: np.ndarray, single: GaussianNoise) -> float:
    """The variance of noise that is the same in every frame, over that of the noise that changes.

    A specimen stays the same too. So only what a single frame shows as white noise counts, and only
    if it is as strong everywhere.
    """
    changing = _in_cells(np.diff(frames, axis=0)).mean(0) / 2
    steady = _in_cells(frames.mean(0, keepdims=True))[0] - changing / len(frames)
    if single.radius or np.count_nonzero(live := changing > 0) < _FEWEST_CELLS:
        return 0.0
    (low, usual), noise = np.quantile(steady[live], [0.1, 0.5]), np.median(changing[live])
    fixed = min(usual, single.sigma**2 - noise)
    return float(fixed / noise) if usual < _EVEN * low and fixed > _LEAST_FIXED * noise else 0.0


def changing_share(first: np.ndarray, second: np.ndarray, noise: GaussianNoise) -> float:
    """The share of this noise that is in the finest differences of these frames."""
    changing, held = (
        np.median(np.mean(Scales(noise).details(x[:, None], count=1)[0] ** 2, (1, 2, 3, 4, 5)))
        for x in ((first - second) / 2**0.5, first)
    )
    return float(changing / np.clip(held, 1e-12, 1))  # the model may claim more than there is


def shared_structure(first: np.ndarray, second: np.ndarray, noise: GaussianNoise) -> float:
    """The share of their structure that these frames have in common, in the usual pair.

    It is 1 if they show no structure beyond the noise.
    """
    scales = Scales(noise)
    a, b = (
        np.concatenate([part.reshape(len(x), -1) for part in scales.details(x[:, None])[1:3]], 1)
        for x in (first, second)
    )
    # Edges count alike, or a frame around unrelated pages would decide.
    weights = 1 / (1 + (a * a + b * b) / 32)
    shared = np.mean(weights * a * b, 1)
    structure = np.mean(weights * (a * a + b * b), 1) / 2 - 0.9
    return float(
        np.median((shared + _LEAST_STRUCTURE) / (structure.clip(min=0) + _LEAST_STRUCTURE))
    )
