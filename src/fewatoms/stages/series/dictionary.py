"""A dictionary along the series, learned in each window.

Each pixel's course over time, directions or bands is a mixture of a few atoms. An atom's
coefficients make a map, whose noise is that of one frame, and whose signal is that of them all.
The maps are denoised as images. A frame that would gain nothing is denoised alone there.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from fewatoms.base.arrays import Array
from fewatoms.base.regions import Slices, overlap, relative
from fewatoms.base.tile import ALIGNMENT, Halo, Stage, Tile, aligned
from fewatoms.stages.series.stack import Stack
from fewatoms.stages.series.window import Learner, Window

SMALLEST_SIDE, LARGE_SIDE = 8, 64
_MANY_FRAMES = 48
_FAR_NOISIER = 1.5
_DEPTH, _VOLUME_DEPTH = 4, 24
"""Of a window, if its maps are denoised as planes, and as volumes."""


def side_for(frames: int, slices: int = 1) -> int:
    """A small window shows a fainter local change, and a large one is quicker and has more pixels
    to learn from. A volume's window is several slices deep, and dearer."""
    return LARGE_SIDE // 2 if frames >= _MANY_FRAMES * min(slices, 2) else LARGE_SIDE


def _spans(size: int, side: int) -> list[tuple[slice, np.ndarray]]:
    """Windows of about this side that cover an axis and overlap by a quarter, with weights."""
    shared = side // 4
    count = max(round((size - shared) / (side - shared)), 1)
    side = min(aligned(-(-(size + (count - 1) * shared) // count)), size)
    weights = np.minimum(np.arange(side) + 0.5, side - 0.5 - np.arange(side)).clip(max=shared)
    starts = np.linspace(0, size - side, count).round().astype(int).tolist()
    return [(slice(start, start + side), weights.astype(np.float32)) for start in starts]


def windows(
    tile: Tile, plane: tuple[int, int], side: int, depth: int = 1
) -> Iterator[tuple[Slices, np.ndarray]]:
    """Those that reach the core: (Z, Y, X) in a frame of the tile, and (Y, X) weights.

    They are laid over the whole plane, so that all tilings agree.
    """
    parts = np.array_split(range(tile.slices), -(-tile.slices // depth))
    axes = [
        [
            (part, weights)
            for span, weights in _spans(size, side)
            if overlap((part := slice(span.start - start, span.stop - start),), (core,))
        ]
        for size, start, core in zip(plane, tile.origin[1:], tile.core[1:], strict=True)
    ]
    for z, (y, down), (x, across) in product(parts, *axes):
        yield (slice(int(z[0]), int(z[-1]) + 1), y, x), np.outer(down, across)


@dataclass(frozen=True, eq=False)
class SeriesDictionary:
    """It mixes all the frames of a tile, and its core must hold them all."""

    alone: Stage
    """For a frame."""
    maps: Stage
    events: Stage
    """For what only one frame holds."""
    learner: Learner
    plane: tuple[int, int]
    side: int
    strength: float = 1.0
    """The tile's noise is this many times smaller than the stages are to be told."""
    seen: np.ndarray | None = None
    """(Y, X): where frames were shifted, the share of them that show each of the tile's pixels."""

    @property
    def halo(self) -> Halo:
        sides = (len(_spans(size, self.side)[0][1]) for size in self.plane)
        return Halo(max(*sides, self.alone.halo.plane))

    def __call__(self, tile: Tile) -> Array:
        stack = Stack.of(tile)
        core = slice(0, tile.slices), *tile.core[1:]
        result = np.zeros_like(stack.pixels[:, *core])
        total = np.zeros((*result.shape[1:4], 1), np.float32)
        unmixed: dict[int, list[tuple[Slices, np.ndarray, Window]]] = defaultdict(list)
        maps, events = (partial(self._images, stack, each) for each in (self.maps, self.events))
        depth = _VOLUME_DEPTH if self.maps.halo.depth else _DEPTH
        for box, weights in windows(tile, self.plane, self.side, depth):
            shared = overlap(box, core)
            assert shared is not None
            source, target = relative(shared, box), relative(shared, core)
            x = stack.pixels[:, *box] * np.float32(self.strength)
            window = self.learner.examine(x, None if stack.level is None else stack.level[:, *box])
            total[target] += weights[source[1:]][..., None]
            if window.shares.any():
                seen = None if self.seen is None else self.seen[box[1:]]
                mixed = self.learner.denoised(x, window, maps, events, seen)[:, *source]
                shares = np.multiply.outer(window.shares[window.members], weights[source[1:]])
                result[:, *target][window.members] += mixed * shares[:, None, ..., None]
            for number in np.flatnonzero(window.shares < 1).tolist():
                unmixed[number].append((box, weights, window))
        result /= np.float32(self.strength)
        for number, parts in unmixed.items():
            self._add_alone(result[number], stack, number, parts)
        result /= total
        return stack.folded(result)

    def _images(self, stack: Stack, stage: Stage, x: np.ndarray, level: np.ndarray) -> np.ndarray:
        scale = np.float32(self.strength * np.median(level))
        level = np.broadcast_to(level * (self.strength / scale), x.shape[:4])
        results = []
        # A stage for planes takes many at once.
        for part in np.split(np.arange(len(x)), len(x) if stage.halo.depth else 1):
            tile = Tile.whole(x[part].reshape(-1, *x.shape[2:]) / scale)
            if not np.allclose(own := level[part], 1):
                tile = replace(tile, level=own.reshape(tile.pixels.shape[:3]))
            results.append(stack.run(stage, tile))
        return scale * np.concatenate(results).reshape(x.shape)

    def _add_alone(
        self,
        result: np.ndarray,
        stack: Stack,
        number: int,
        parts: list[tuple[Slices, np.ndarray, Window]],
    ) -> None:
        """In one piece, so that the frame is seen with all its surroundings."""
        need, corrected = np.zeros((2, *stack.pixels.shape[1:4]), np.float32)
        for box, weights, window in parts:
            weights = (1 - window.shares[number]) * weights
            need[box] += weights
            if window.correction:
                frames, pixels = window.correction
                factor = frames[number] * pixels
                # A field knows a frame's level better than the others do, unless it is far off.
                if stack.level is not None and frames[number] < _FAR_NOISIER:
                    factor = factor.clip(max=1)
                corrected[box] += weights * (factor - 1)
        core = stack.tile.core[1:]
        y, x = (
            slice(
                max(min(box[axis].start for box, *_ in parts) // ALIGNMENT * ALIGNMENT, own.start),
                min(max(box[axis].stop for box, *_ in parts), own.stop),
            )
            for axis, own in enumerate(core, 1)
        )
        frame = stack.frame(number, (y, x))
        if corrected.any():
            factor = (1 + corrected / need.clip(min=1e-12)) * (1 + self.learner.fixed) ** 0.5
            frame = replace(frame, level=factor if frame.level is None else factor * frame.level)
        result[:, *relative((y, x), core)] += need[:, y, x, None] * stack.run(self.alone, frame)
