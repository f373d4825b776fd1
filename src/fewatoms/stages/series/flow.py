"""Where each pixel of one frame lies in another.

OpenCV's dense inverse search (Kroeger et al., 2016) finds a free flow. That also follows the noise,
so wherever the camera's own motion explains the frames as well, it is used instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from fewatoms.base.parallel import SharedSetting

_GUIDE_BLUR = 1.0
_CORNERS, _MOST_SLOPES = 400, 20_000
_COMPARED = 13
"""The side of the squares in which two flows are compared."""
_PREFERENCE = 1.7
"""A free flow must leave this many times less than the camera's."""


@SharedSetting
@contextmanager
def serial_opencv() -> Iterator[None]:
    """Tiles are the unit of parallel work, and the flow would depend on the count of threads."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    result = cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
    return result.reshape(plane.shape)


def boxed(plane: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(plane, (side, side), borderType=cv2.BORDER_REFLECT).reshape(plane.shape)


def resized(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if height < len(plane) else cv2.INTER_LINEAR
    result = cv2.resize(plane, (width, height), interpolation=interpolation)
    return result.reshape(height, width, *plane.shape[2:])


def warped(plane: np.ndarray, places: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """(Y, X) or (Y, X, C) at these places."""
    if plane.ndim == 3 and plane.shape[2] > 4:  # the most that OpenCV interpolates at once
        parts = (plane[..., start : start + 4] for start in range(0, plane.shape[2], 4))
        return np.concatenate([warped(part, places, method) for part in parts], 2)
    unused: Any = None
    moved = cv2.remap(plane, places, unused, method, borderMode=cv2.BORDER_REFLECT)
    return moved.reshape(*places.shape[:2], *plane.shape[2:])


def sharply_warped(plane: np.ndarray, places: np.ndarray) -> np.ndarray:
    return warped(plane, places, cv2.INTER_LANCZOS4)


def shuffled(plane: np.ndarray, places: np.ndarray) -> np.ndarray:
    """By whole pixels, which leaves the noise as it is."""
    return warped(plane, places, cv2.INTER_NEAREST)


def inside(places: np.ndarray) -> np.ndarray:
    height, width = places.shape[:2]
    return cv2.inRange(places, np.array([-0.5, -0.5]), np.array([width - 0.5, height - 0.5])) > 0


@lru_cache(maxsize=2)
def grid(height: int, width: int) -> np.ndarray:
    """(Y, X, 2): each pixel's own place, as x and y."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1, dtype=np.float32)


def offset(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far down and across the scene lies in the second plane. 0 if that cannot be told."""
    if min(first.shape) < 16:
        return np.zeros(2)
    taper = np.outer(*(np.hanning(size) ** 0.5 for size in first.shape))
    a, b = (np.fft.rfft2((x - x.mean()) / (x.std() or 1) * taper) for x in (first, second))
    # Halfway to phase correlation, which noise would rule.
    scores = np.fft.irfft2((cross := b * a.conj()) / (abs(cross) ** 0.7 + 1e-12), first.shape)
    peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
    sizes = np.array(first.shape)
    return ((peak + sizes // 2) % sizes - sizes // 2) * (scores.max() > 8 * scores.std())


class Guide:
    """A frame as the flow sees it: grey, with less noise, and free of its exposure."""

    def __init__(self, frame: np.ndarray) -> None:
        self.grey = blurred(frame @ np.ones(frame.shape[2], np.float32), _GUIDE_BLUR)
        low, high = np.quantile(self.grey[::4, ::4], [0.002, 0.998]).tolist()
        stretched = (self.grey - low) * (255 / max(high - low, 1e-6))
        self.bytes = stretched.clip(0, 255).astype(np.uint8)

    @cached_property
    def corners(self) -> np.ndarray:
        """(2, N): rows and columns."""
        found = cv2.goodFeaturesToTrack(self.bytes, _CORNERS, 0.001, 5, blockSize=7)
        return np.zeros((2, 0), int) if found is None else found.reshape(-1, 2).T[::-1].astype(int)

    @cached_property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The steepest pixels, as (2, N) rows and columns, and how the (9, N) terms of a small
        homography and an offset change them."""
        across, down = (cv2.Sobel(self.grey, cv2.CV_32F, *way) / 8 for way in ((1, 0), (0, 1)))
        steepness = (across * across + down * down).ravel()
        count = min(steepness.size // 5, _MOST_SLOPES)
        points = np.unravel_index(np.sort(np.argpartition(-steepness, count)[:count]), down.shape)
        u, v = across[points], down[points]
        y, x = (axis / max(down.shape) - 0.5 for axis in points)
        tilt = u * x + v * y
        terms = np.stack([u, u * x, u * y, v, v * x, v * y, tilt * x, tilt * y, np.ones_like(x)])
        return np.array(points), terms.astype(np.float32)

    def misfit(self, other: np.ndarray) -> np.ndarray:
        """Around each pixel, and mostly free of a change in brightness."""
        step = other - self.grey
        return boxed(step * step, _COMPARED) - 0.9 * boxed(step, _COMPARED) ** 2


def _search(guide: Guide, other: np.ndarray, small: bool = False) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setPatchStride(4 if small else 3)
    search.setGradientDescentIterations(12)
    if small:
        search.setCoarsestScale(search.getFinestScale())
        search.setVariationalRefinementIterations(2)
    unused: Any = None
    return search.calc(guide.bytes, other, unused)


def free_flow(guide: Guide, other: Guide) -> np.ndarray:
    """(Y, X, 2): how far each pixel has moved in the other frame, as x and y."""
    return _search(guide, other.bytes)


def refined(guide: Guide, other: Guide, places: np.ndarray) -> np.ndarray:
    """Places that are right to a pixel or two."""
    return places + _search(guide, warped(other.bytes, places), small=True)


def _by_camera(guide: Guide, other: Guide, places: np.ndarray) -> np.ndarray:
    """The places under the homography that most corners follow, polished by Gauss-Newton."""
    own, corners = grid(*places.shape[:2]), tuple(guide.corners)
    if len(corners[0]) < 8:
        return own
    matrix, _ = cv2.findHomography(own[corners], places[corners], cv2.RANSAC, 0.7, maxIters=200)
    if matrix is None:
        return own
    places, (points, terms) = cv2.perspectiveTransform(own, matrix), guide.slopes

    def moves(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        y, x = (axis.astype(np.float32) / max(own.shape[:2]) - 0.5 for axis in (y, x))
        tilt = z[6] * x + z[7] * y
        across, down = (z[1] + tilt) * x + (z[0] + z[2] * y), (z[5] + tilt) * y + (z[3] + z[4] * x)
        return np.stack([across, down], -1)

    start, wanted, z = places[*points], guide.grey[*points], np.zeros(9, np.float32)
    for _ in range(3):
        errors = warped(other.grey, (start + moves(z, *points))[None], cv2.INTER_CUBIC)[0] - wanted
        errors -= np.median(errors)
        weighted = terms / (1 + (errors / (4 * np.median(abs(errors)) + 1e-9)) ** 2) ** 2
        z -= np.linalg.lstsq(weighted @ terms.T, weighted @ errors)[0]
    return places + moves(z, np.arange(own.shape[0])[:, None], np.arange(own.shape[1]))


def best_places(guide: Guide, other: Guide, candidates: list[np.ndarray]) -> np.ndarray:
    """For each pixel, the camera's or one of these. The camera's are fitted to the best of them."""

    def misfit(places: np.ndarray) -> np.ndarray:
        return guide.misfit(warped(other.grey, places))

    free, least = candidates[0], misfit(candidates[0])
    for places in candidates[1:]:
        better = (found := misfit(places)) < least
        free, least = np.where(better[..., None], places, free), np.minimum(found, least)
    rigid = _by_camera(guide, other, free)
    by_camera, still = misfit(rigid), guide.misfit(other.grey)
    if np.mean(still[::4, ::4] < by_camera[::4, ::4]) > 0.5:
        rigid, by_camera = grid(*still.shape).copy(), still
    result = np.array(rigid)
    cv2.copyTo(free, (_PREFERENCE * least < by_camera).view(np.uint8), result)
    return result
