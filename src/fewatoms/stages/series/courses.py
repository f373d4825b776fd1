"""Denoising along the series itself: an atom's course is mostly smooth, with a few jumps."""

import numpy as np

_LEVELS = 5
_THRESHOLD = 2.5


def _haar(x: np.ndarray, levels: int) -> list[np.ndarray]:
    """Undecimated and periodic, along the first axis. The last entry holds the means."""
    parts = []
    for level in range(levels):
        later = np.roll(x, -(2**level), 0)
        parts.append((x - later) / 2**0.5)
        x = (x + later) / 2**0.5
    return [*parts, x]


def _from_haar(parts: list[np.ndarray]) -> np.ndarray:
    *details, x = parts
    for level, detail in reversed(list(enumerate(details))):
        x = (x + detail + np.roll(x - detail, 2**level, 0)) / 8**0.5
    return x


def denoised_courses(courses: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Of (T, count) with white noise of these sizes: thresholding guides a Wiener filter."""
    levels = min(_LEVELS, len(courses).bit_length() - 3)
    if levels < 1:
        return courses
    *details, means = _haar(np.concatenate([courses, courses[::-1]]) / sigmas, levels)
    guide = _haar(_from_haar([*(d * (abs(d) > _THRESHOLD) for d in details), means]), levels)
    shrunk = [d * (g * g / (g * g + 0.5)) for d, g in zip(details, guide, strict=False)]
    return _from_haar([*shrunk, means])[: len(courses)] * sigmas
