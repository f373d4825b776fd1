"""A moving scene: each frame is averaged with what matches it in its neighbours, and denoised."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.mosaic.pattern import Pattern
from fewatoms.noise.series.scales import filtered_covariance, mixed, whitener
from fewatoms.stages.series import flow
from fewatoms.stages.series.mosaics import Sites
from fewatoms.stages.series.stack import Stack

_TESTS = (0.0, 5), (1.2, 7), (3.0, 9)
"""A difference is blurred by this much, and its energy taken in squares of this side."""
_CHANCE = 2.8
"""In standard deviations of that energy: how much of it noise may explain."""
_STRICTNESS = 18.0
"""A mismatch weighs this many times as much as noise, since the denoiser cannot remove it."""
_AROUND, _AROUND_SIDE = 0.2, 31
"""Near a plain mismatch, a faint one is likely: this share of its mean in such squares counts."""
_UNMATCHED = 0.025, 0.05
"""Of the usual structure's energy: where a whole frame begins to weigh less, and weighs nothing."""
_SHRINK, _LIGHT = 8, 5
"""Changes of light are found this many times smaller, in squares of this side."""


class _Test(NamedTuple):
    blur: float
    side: int
    whitener: np.ndarray
    variance: float
    limit: float


class _Neighbour(NamedTuple):
    """Another frame, in this one's place."""

    view: np.ndarray
    variance: np.ndarray | float
    inside: np.ndarray


@dataclass(frozen=True, eq=False)
class Merger:
    noise: GaussianNoise
    reach: int = 3
    """The frames on each side that are used."""
    any_order: bool = False
    """Whether frames may be no nearer to their neighbours than to the rest."""

    @cached_property
    def _tests(self) -> list[_Test]:
        tests, channels = [], self.noise.channels
        spectrum = abs(np.fft.fft2(self.noise.lags(32).trace(0, 2, 3)))
        for blur, side in _TESTS:
            kernel = np.pad(np.ones((1, 1)), 10)
            kernel = flow.blurred(kernel, blur) if blur else kernel
            power = spectrum * abs(np.fft.fft2(kernel, spectrum.shape, (0, 1))) ** 2
            area = np.mean(power**2) / np.mean(power) ** 2  # of the pixels that share their noise
            limit = 1 + _CHANCE * (2 * min(area / side**2, 1) / channels) ** 0.5
            variance = float(filtered_covariance(self.noise, kernel).trace()) / channels
            tests.append(_Test(blur, side, whitener(self.noise, kernel), variance, float(limit)))
        return tests

    def _mismatch(self, step: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        """(Y, X): the mean square of what is not noise in a difference."""
        found = np.zeros(step.shape[:2], np.float32)
        for test in self._tests:
            white = mixed(flow.blurred(step, test.blur) if test.blur else step, test.whitener)
            energy = flow.boxed(_mean_square(white), test.side)
            np.maximum(found, (energy - test.limit * variance) * test.variance, out=found)
        return flow.boxed(found, 3) + _AROUND * flow.boxed(
            np.minimum(found, variance), _AROUND_SIDE
        )

    @cached_property
    def _detail_noise(self) -> float:
        kernel = _detail(np.pad(np.ones((1, 1, 1), np.float32), [(15, 15), (15, 15), (0, 0)]))
        return float(filtered_covariance(self.noise, kernel).mean())

    def _trust(
        self, detail: np.ndarray, step: np.ndarray, variance: np.ndarray | float, inside: np.ndarray
    ) -> float:
        """From 1 to 0, as the usual structure fails to match by too little to see in one place.

        Small things that wander each on their own look matched, and would be smeared.
        """
        noise = self._detail_noise * variance
        apart, together = (flow.boxed(x * x, 7) - noise for x in (step, 2 * detail + step))
        plain = (inside & (together > 3 * noise))[::3, ::3]
        if np.count_nonzero(plain) < 10:
            return 1.0
        share = np.median(apart[::3, ::3][plain] / together[::3, ::3][plain])
        return float(np.interp(share, _UNMATCHED, (1, 0)))

    def merged(
        self,
        frames: np.ndarray,
        levels: np.ndarray | None,
        wanted: range,
        sites: Sites | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Of (T, Y, X, C) frames with (T, Y, X) levels: each wanted one, and its new level."""
        split = cache(lambda number: sites.split(frames[number]) if sites else (frames[number],))
        guide = cache(lambda number: flow.Guide(split(number)[0]))
        step = cache(lambda start, end: flow.free_flow(guide(start), guide(end)))
        own = flow.grid(*frames.shape[1:3])

        def neighbours(number: int) -> Iterator[_Neighbour]:
            for way in (-1, 1):
                others = [number + way * distance for distance in range(1, self.reach + 1)]
                places = own
                for other in (each for each in others if 0 <= each < len(frames)):
                    # Small things are lost over long distances, and followed from frame to frame.
                    pair, is_next = (guide(number), guide(other)), other == others[0]
                    places = places + flow.warped(step(other - way, other), places)
                    candidates = [places if is_next else flow.refined(*pair, places)]
                    if self.any_order and not is_next:
                        candidates.append(own + flow.free_flow(*pair))
                    places = flow.best_places(*pair, candidates)
                    grey, *colours = split(other)
                    view = flow.sharply_warped(grey, places)
                    if sites:
                        view += sites.mosaic(flow.warped(colours[0], places))
                    variance = 1.0 if levels is None else flow.warped(levels[other], places) ** 2
                    yield _Neighbour(view, variance, flow.inside(places))

        with flow.serial_opencv():
            for number in wanted:
                yield self._averaged(frames, levels, number, neighbours(number))

    def _averaged(
        self,
        frames: np.ndarray,
        levels: np.ndarray | None,
        number: int,
        neighbours: Iterator[_Neighbour],
    ) -> tuple[np.ndarray, np.ndarray]:
        own = 1.0 if levels is None else levels[number] ** 2
        change = np.zeros_like(frames[number])
        total = np.ones(change.shape[:2], np.float32) / own
        variance, detail = total.copy(), _detail(frames[number])
        for view, theirs, inside in neighbours:
            step = view - frames[number]
            step *= inside[..., None]
            step -= _light(step, inside / (own + theirs))
            if trust := self._trust(detail, _detail(step), own + theirs, inside):
                doubt = 1 + _STRICTNESS * self._mismatch(step, own + theirs) / theirs
                weight = trust * inside / (theirs * doubt * doubt)
                change += weight[..., None] * step
                total += weight
                variance += weight * weight * theirs
        return frames[number] + change / total[..., None], np.sqrt(variance) / total


def _detail(x: np.ndarray) -> np.ndarray:
    """Grey, at the scale where a denoiser leaves most of its error."""
    grey = flow.blurred(x @ np.full(x.shape[2], 1 / x.shape[2], np.float32), 1.2)
    return grey - flow.boxed(grey, 11)


def _mean_square(x: np.ndarray) -> np.ndarray:
    return (x * x) @ np.full(x.shape[2], 1 / x.shape[2], np.float32)


def _light(step: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The smooth part of a difference, without what moved. A frame keeps its own exposure."""
    height, width = step.shape[:2]
    small, weight = (
        flow.resized(x, -(-height // _SHRINK), -(-width // _SHRINK))
        for x in (step, precision.astype(np.float32))
    )
    light = np.median(small, (0, 1)) + np.zeros_like(small)
    for _ in range(2):
        trust = (weight / (1 + 16 * weight * _mean_square(small - light)) ** 2)[..., None] + 1e-12
        sums, total = (flow.boxed(flow.boxed(x, _LIGHT), _LIGHT) for x in (trust * small, trust))
        light = sums / total
    return flow.resized(light, height, width)


@dataclass(frozen=True, eq=False)
class FollowMotion:
    """Its frames are planes."""

    inner: Stage
    merger: Merger
    margin: int = 48
    """How far things may move, in pixels."""
    strength: float = 1.0
    """The tile's noise is this many times smaller than `inner` is to be told."""
    pattern: Pattern | None = None
    """Of the colour filter, if the frames are mosaics."""

    @property
    def halo(self) -> Halo:
        return Halo(max(self.inner.halo.plane, self.margin), self.merger.reach)

    def __call__(self, tile: Tile) -> Array:
        stack, wanted = Stack.of(tile), range(len(tile.pixels))[tile.core[0]]
        frames = stack.pixels[:, 0] * np.float32(self.strength)
        levels = None if stack.level is None else stack.level[:, 0, ..., 0]
        results, sites = [], Sites.of(self.pattern, tile) if self.pattern else None
        for number, (mean, level) in zip(
            wanted, self.merger.merged(frames, levels, wanted, sites), strict=True
        ):
            frame = stack.frame(number, tile.core[1:])
            frame = replace(frame, pixels=mean[None] / self.strength, level=level[None])
            results.append(stack.run(self.inner, frame))
        return stack.folded(np.stack(results))
