"""The tile function for a series: a tile holds many frames, folded into its Z axis."""

import math
from dataclasses import dataclass, replace
from typing import Self

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.regions import Slices
from fewatoms.base.tile import Box, Halo, Tile, grown
from fewatoms.denoising.analysis.findings import Findings
from fewatoms.denoising.layout import Layout
from fewatoms.denoising.series.relations import Series
from fewatoms.denoising.tiling.pipeline import Branch, Pipeline
from fewatoms.stages.series.stack import EachFrame

_MOST_FRAMES, _FEWEST_FRAMES, _MOVING_FRAMES = 320, 32, 12
_WAITING_VALUES = 2**28
"""A writer takes whole frames, so the results of a run of them wait in memory."""
_TILE_VALUES = 2**23
_MOST_SLICES = 24
_SIDES = 96, 2048


def frames_at_once(layout: Layout, series: Series) -> int:
    """The length of the runs that a series is cut into. It does not depend on the scheduler."""
    count = layout.size(series.axis)
    if series.margin is not None:
        return 1 if series.moves else count
    frame = math.prod(map(layout.size, layout.block_axes))
    most = min(max(_WAITING_VALUES // frame, _FEWEST_FRAMES), _MOST_FRAMES)
    return -(-count // -(-count // (_MOVING_FRAMES if series.moves else most)))


@dataclass(frozen=True)
class _Folded(Layout):
    """One tile's own layout, whose blocks hold each frame's slices in turn."""

    series: str
    frames_held: int
    slices_held: int

    def window(self, slices: Slices) -> Box:
        z, y, x = super().window(slices)
        start = self.part(slices, self.series).start * self.size("Z") + z.start * self.frames_held
        return slice(start, start + self.frames_held * self.slices_held), y, x

    @property
    def _present(self) -> list[int]:
        return [
            self.axes.index(axis) for axis in self.series + self.block_axes if axis in self.axes
        ]

    def to_block(self, frame: Array) -> Array:
        xp, present = namespace(frame), self._present
        frame = xp.moveaxis(frame, present, list(range(len(present))))
        plane = frame.shape[2:4]
        frame = frame.reshape(*frame.shape[:4], -1)
        whole = self.frames_held, self.slices_held, *frame.shape[2:]  # a mask may leave axes out
        return xp.broadcast_to(frame, whole).reshape(-1, *plane, frame.shape[4])

    def from_block(self, block: Array) -> Array:
        present = self._present
        sizes = (self.frames_held, self.slices_held, *block.shape[1:])[: len(present)]
        frames = block.reshape(*sizes, *[1] * (len(self.axes) - len(present)))
        return namespace(block).moveaxis(frames, list(range(len(present))), present)


@dataclass(frozen=True, eq=False)
class SeriesPipeline(Pipeline):
    axis: str = "Z"
    """Of the series. Where the image has no slices, the layout calls it Z."""
    frames: int = 1

    @classmethod
    def around(cls, plain: Pipeline, findings: Findings) -> Pipeline | Self:
        """`plain` itself, if no frames are mixed."""
        if not (mixed := [group.series for group in findings.groups if group.series]):
            return plain
        layout, axis, branches = findings.layout, mixed[0].axis, plain.branches
        frames = max(frames_at_once(layout, series) for series in mixed)
        if "Z" in layout.axes:
            branches = [
                replace(b, stage=EachFrame(b.stage)) if b.stage.halo.depth else b for b in branches
            ]
        else:
            layout, axis = replace(layout, axes=layout.axes.replace(axis, "Z")), "Z"
        rest = plain.nodata, plain.limits, plain.device, plain.levels, plain.pattern
        return cls(layout, branches, *rest, axis, frames)

    def with_halo(self, slices: Slices) -> Slices:
        if self.axis == "Z":
            return super().with_halo(slices)
        layout = Layout(self.layout.axes, self.layout.shape)
        sizes = tuple(map(layout.size, "ZYX"))
        return layout.with_window(
            slices, grown(layout.window(slices), Halo(self.halo.plane), sizes)
        )

    def _result(self, slices: Slices, stored: Array, valid: Array | None) -> Array:
        if self.axis == "Z":
            return super()._result(slices, stored, valid)
        held = (
            part.stop - part.start
            for part in (self.layout.part(slices, a) for a in (self.axis, "Z"))
        )
        folded = _Folded(self.layout.axes, self.layout.shape, self.axis, *held)
        return Pipeline._result(replace(self, layout=folded), slices, stored, valid)

    def _denoise_into(self, result: Array, branch: Branch, tile: Tile) -> None:
        slices = self.layout.slices_held if isinstance(self.layout, _Folded) else 1
        super()._denoise_into(result, branch, replace(tile, slices=slices))

    def tile_counts(self, side: int | None) -> dict[str, int]:
        """Along the axes that are cut into more than single entries."""
        layout, size = self.layout, self.layout.size
        counts = {"Z": -(-size("Z") // _MOST_SLICES)} | {
            self.axis: -(-size(self.axis) // self.frames)
        }
        held = math.prod(-(-size(axis) // count) for axis, count in counts.items())
        held = min(held + 2 * self.halo.depth, size("Z")) if self.axis == "Z" else held
        # Halos in time and in the plane make a small tile of a moving scene wasteful.
        area = _TILE_VALUES * (3 if self.halo.depth else 1) // (held * size(layout.channel_axis))
        area = side**2 if side else min(max(area, _SIDES[0] ** 2), 1024**2)
        counts |= {axis: -(-size(axis) // _SIDES[1]) for axis in "YX"}

        def too_few() -> bool:
            pixels = size("Y") * size("X") / (counts["Y"] * counts["X"])
            idle_core = math.prod(counts.values()) == 1 and not (side or self.halo.depth)
            return pixels > area or (idle_core and pixels >= 2 * _SIDES[0] ** 2)

        while too_few():
            counts[max("YX", key=lambda axis: size(axis) / counts[axis])] += 1
        return counts
