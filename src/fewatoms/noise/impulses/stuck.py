"""Impulses of one value: salt, pepper, and pixels stuck at black or white.

What sets them apart from highlights, stars and print is that they fall without regard to the
scene. So they are as common in any kind of surroundings as in any other, and where a value is
much more common than that, it belongs to the picture.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.neighbours import bordered, line_sums, middle_two, over_ring, ring_sums
from fewatoms.noise.impulses.statistics import FEWEST, all_over_a_scene, roughness
from fewatoms.noise.statistics import MEDIAN_SIZE

_DENSEST = 0.85
_SURROUNDINGS = 9, 5, 8, 3, 2


@dataclass(frozen=True, eq=False)
class StuckValue:
    value: float
    contrast: float
    """From the value to the middle of the scene: negative for salt, positive for pepper."""
    genuine: np.ndarray
    """For each kind of surroundings, whether the value is part of the picture there."""
    width: float = 0.0
    """How far noise that came afterwards has moved them off the value."""

    def marks(self, pixels: Array, ordinary: Array) -> Array:
        """`ordinary` is True at data that has none of the stuck values."""
        kinds = _surroundings(pixels, ordinary, self.value, self.contrast)
        return (pixels == self.value) & (like(self.genuine, pixels)[kinds] == 0)


def _surroundings(pixels: Array, ordinary: Array, value: float, contrast: float) -> Array:
    """Sorts pixels by their neighbours alone: how many have the value, how far the others are
    from it, whether they rise towards the middle as the wings of a star do, and whether they
    form a line of about that value."""
    xp = namespace(pixels)
    same_near, same_far = ring_sums(astype(pixels == value, "uint8"))
    count_near, count_far = ring_sums(astype(ordinary, "uint8"))
    depth = (pixels - value) / contrast
    near, far = ring_sums(xp.where(ordinary, depth, 0))
    near, far = near / count_near.clip(min=1), far / count_far.clip(min=1)
    distance = sum(astype(near > 2.0**-k, "uint8") for k in range(-1, 6))
    wings = sum(astype(near < share * far, "uint8") for share in (0.93, 0.75))
    line = (
        xp.maximum(*line_sums(astype((depth < 0.15) & (ordinary | (depth == 0)), "uint8"), 4)) >= 6
    )
    kind = (astype(same_near * 5 + same_far // 4, "int32") * 8 + distance) * 3 + wings
    # Lines are few, and would show no excess if they were split into so many kinds.
    return xp.where(line, astype(distance, "int32") * 6 + 1, 2 * kind)


def _ordinary_data(pixels: Array, valid: Array, values: Sequence[float]) -> Array:
    for value in values:
        valid = valid & (pixels != value)
    return valid


def _snapped(pixels: Array, widths: Mapping[float, float]) -> Array:
    """With all that lies within a value's width set to that value.

    Above the salt and below the pepper there is no scene to spare, so there it is twice the width.
    """
    for value, width in widths.items():
        if width:
            middle = value + (width if value == max(widths) else -width) / 2
            pixels = namespace(pixels).where(abs(pixels - middle) <= 1.5 * width, value, pixels)
    return pixels


def stuck_marks(stuck: Sequence[StuckValue], pixels: Array, valid: Array) -> Array:
    pixels = _snapped(pixels, {each.value: each.width for each in stuck})
    ordinary = _ordinary_data(pixels, valid, [each.value for each in stuck])
    return reduce(namespace(pixels).logical_or, (each.marks(pixels, ordinary) for each in stuck))


def _top_cluster(values: np.ndarray, start: float) -> tuple[float, float]:
    """The centre and the standard deviation of the highest values, by sigma clipping.

    Only the lower half gives the deviation, since the upper half may be saturated. It
    grows from `start`, and so stops before it takes in the picture's own peaks.
    """
    values = np.sort(values)
    centre, sigma = float(values[-1 - len(values) // 50]), start
    for _ in range(8):
        near = values[values >= centre - 3 * max(sigma, start)]
        centre = float(near[len(near) // 2])
        below = near[near < centre]
        sigma = (centre - float(below[len(below) // 2])) / MEDIAN_SIZE if len(below) else 0.0
    return centre, sigma if 4 * len(below) > len(near) else 0.0


def _noisy_pair(pixels: np.ndarray, heights: np.ndarray) -> dict[float, float]:
    """Salt and pepper with noise on top: the two values that peaks gather at, and how widely."""
    sizes = np.sort(abs(heights.ravel()[:: heights.size // 2**12 | 1]))
    tall, usual = sizes[-1 - len(sizes) // 1000], sizes[len(sizes) // 3]
    if tall < 8 * usual:
        return {}
    found = {}
    for sign in 1, -1:
        values, grounds = sign * pixels, sign * (pixels - heights)
        peaks = values - grounds > max(tall / 3, 6 * usual)
        if np.count_nonzero(peaks) < 5 * FEWEST:
            return {}
        centre, sigma = _top_cluster(values[peaks], float(max(usual, tall / 100)))
        # A tail of the noise only grows denser inwards. Impulses leave a valley there.
        depths = centre - values[grounds < min(centre - 5 * sigma, np.median(grounds[peaks]))]
        valley = np.count_nonzero(abs(depths - 2.5 * sigma) < sigma / 2)
        if not sigma or np.count_nonzero(depths < sigma) <= 4 * valley + FEWEST:
            return {}
        found[sign * centre] = 3.5 * sigma
    narrow, wide = sorted(found.values())
    return dict.fromkeys(found, narrow) if wide < 3 * narrow else {}


def _commonest_peak(pixels: np.ndarray, height: np.ndarray) -> list[float]:
    """The value that many of the highest peaks share, if there is one."""
    rough = np.sort(height.ravel()[::17])
    highest = np.flatnonzero(height >= max(rough[-min(16, len(rough))], np.finfo("f4").tiny))
    if len(highest) < FEWEST:
        return []
    values, which = np.unique(pixels.ravel()[highest], return_inverse=True)
    heights = height.ravel()[highest]
    for power in (4, 0):  # a few that stand far above the rest, or else many
        weights = np.bincount(which, (heights / heights.max()) ** power)
        best = weights.argmax()
        if weights[best] > 0.2 * weights.sum() and (which == best).sum() >= FEWEST:
            return [float(values[best])]
    return []


class _Finding(NamedTuple):
    density: float
    contrast: float
    certain: bool
    """False where they might be stars."""


def _examine(
    pixels: np.ndarray, valid: np.ndarray, value: float, suspects: Sequence[float]
) -> _Finding | None:
    """What is known of impulses of this value; None if it is a clipped tail, or forms strokes."""
    ordinary = _ordinary_data(pixels, valid, suspects)
    depth = (pixels - value) * ordinary  # several times quicker than selecting
    contrast = float(depth.sum(dtype=np.float64)) / max(int(np.count_nonzero(ordinary)), 1)
    if contrast == 0:
        return None
    depth /= contrast
    sigma = roughness(depth, ordinary)[0]
    count = over_ring(np.add, ordinary.view(np.uint8), 0)
    ground, squares = (over_ring(np.add, x, 0) / count.clip(min=1) for x in (depth, depth**2))
    distance = ground / np.sqrt(np.maximum(squares - ground**2, sigma**2 + 1e-12))
    hit = valid & (pixels == value)
    alone = over_ring(np.add, hit.view(np.uint8), 0) == 0
    judged = valid & (count >= 2)

    # The value shows what it is only where the neighbours suggest something quite different.
    for least in (3, 5, 8, 16):
        exposed = judged & (distance > least)
        sites = exposed & alone
        dots = sites & hit
        if (hits := np.count_nonzero(dots)) < FEWEST:
            return None
        density = hits / np.count_nonzero(sites)
        others = sites & ordinary
        clipped_tail = hits < 2 * np.count_nonzero(others & (depth < 0.4 * ground))
        if clipped_tail or hit.mean(where=exposed) > 3 * density:
            continue
        # Stars are light, on a dark sky, and some of them are fainter than others.
        fainter = np.count_nonzero(others & (depth < 0.8 * ground) & (distance > 20))
        sky = value + contrast * float(np.median(ground[dots]))
        certain = contrast > 0 or (sky > value / 4 > 0 and fainter < hits / 8)
        certain = certain or all_over_a_scene(-depth, ordinary, dots, sites, sigma)
        return _Finding(float(density), contrast, bool(certain))
    return None


def _genuine(kinds: np.ndarray, hit: np.ndarray, density: float) -> np.ndarray:
    """The kinds of surroundings in which there are too many hits for chance."""
    sites, hits = (
        np.bincount(part, minlength=np.prod(_SURROUNDINGS)).reshape(_SURROUNDINGS)
        for part in (kinds, kinds[hit])
    )
    chance = sites * min(2 * density, (1 + density) / 2) + 4 * np.sqrt(sites * density)
    chance[:2, 0, :, 0, 0] += 2.5  # two rare impulses that touch are two hits, but one coincidence
    return ((hits >= np.maximum(chance, 2)) | (sites == 0)).ravel()


def find_stuck(pixels: np.ndarray, valid: np.ndarray) -> list[StuckValue]:
    if min(pixels.shape[1:3]) < 3:
        return []
    enclosed = over_ring(np.logical_and, valid, False) & valid
    first, second = middle_two(bordered(pixels, 1), 1)
    heights = np.where(enclosed, pixels - (first + second) / 2, 0)
    if len(noisy := _confirmed(pixels, valid, _noisy_pair(pixels, heights))) == 2:
        return noisy
    suspects = sorted({*_commonest_peak(pixels, heights), *_commonest_peak(pixels, -heights)})
    return _confirmed(pixels, valid, dict.fromkeys(suspects, 0.0))


def _confirmed(
    pixels: np.ndarray, valid: np.ndarray, widths: dict[float, float]
) -> list[StuckValue]:
    pixels, suspects = _snapped(pixels, widths), list(widths)
    found = {v: finding for v in suspects if (finding := _examine(pixels, valid, v, suspects))}
    if len(found) == 1 < len(suspects):
        found = {v: finding for v in found if (finding := _examine(pixels, valid, v, [v]))}
    findings = found.values()
    if not any(f.certain for f in findings) or sum(f.density for f in findings) > _DENSEST:
        return []
    ordinary = _ordinary_data(pixels, valid, list(found))
    result = []
    for value, (density, contrast, _) in found.items():
        kinds = _surroundings(pixels, ordinary, value, contrast)[valid]
        genuine = _genuine(kinds, pixels[valid] == value, density)
        result.append(StuckValue(value, contrast, genuine, widths[value]))
    return result
