"""The tile function: stored values in, stored values out. Every scheduler runs this."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fewatoms.base.arrays import Array, in_strips, is_tensor, like, movable, namespace, to_numpy
from fewatoms.base.devices import Device, beside
from fewatoms.base.parallel import serial_blas
from fewatoms.base.regions import Slices
from fewatoms.base.tile import Halo, Stage, Tile, grown, within
from fewatoms.denoising.analysis.fill import REACH, Fill, without_fills
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.deviations import level_in
from fewatoms.denoising.layout import Layout, channels_of, dtype_of, floats_of, without_nodata
from fewatoms.denoising.tiling.bounds import Bounds
from fewatoms.denoising.tiling.dither import dithered
from fewatoms.image import FixedPattern
from fewatoms.methods.protocol import Method
from fewatoms.noise import NoiseModel


@dataclass(frozen=True, eq=False)
class Branch:
    """The stages of one group of channels."""

    frame: int
    """Its index on the C axis."""
    channels: tuple[int, ...]
    copies: tuple[int, ...]
    """Channels that repeat the first, and get its result wherever they do."""
    noise: NoiseModel
    stage: Stage
    method: Method
    fills: tuple[Fill, ...]
    bounds: Bounds

    @classmethod
    def of(cls, group: Group, stage: Stage, method: Method) -> Self:
        """Without the group's samples, which no worker needs."""
        place, bounds = (group.frame, group.channels, group.copies), Bounds.of(group.samples)
        return cls(*place, group.noise, stage, method, group.fills, bounds)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A denoiser bound to one image. Channels that have no branch pass through."""

    layout: Layout
    branches: Sequence[Branch] = ()
    nodata: tuple[tuple[float, float], ...] = ()
    limits: tuple[float, float] = (-np.inf, np.inf)
    """Of the values that can be stored."""
    device: Device | None = None
    levels: np.ndarray | None = None
    """The image's, if the caller gave each pixel's noise."""
    pattern: FixedPattern | None = None
    stacks_slices: ClassVar[bool] = True
    """Whether tiny slices may share a tile."""

    @classmethod
    def of(cls, findings: Findings, branches: Sequence[Branch], device: Device | None) -> Self:
        if not branches:
            return cls(findings.layout.stacked(), nodata=findings.nodata, device=device)
        if findings.limits is None:
            high = float(np.finfo(dtype_of(findings.image.pixels)).max)
            low = -high
        else:
            low, high = findings.limits
            # The largest 64-bit integers round up to a float that no longer fits them.
            high = float(np.nextafter(high, 0)) if high >= 2**63 - 1 else high
        return cls(
            findings.layout.stacked(),
            branches,
            findings.nodata,
            (low, high),
            device,
            findings.image.levels,
            findings.image.pattern,
        )

    @cached_property
    def halo(self) -> Halo:
        halos = [branch.stage.halo for branch in self.branches]
        halos += [REACH for branch in self.branches if branch.fills]
        return Halo(*np.max([Halo(0), *halos], axis=0).tolist())

    def written(self, tile: Tile) -> Array | bool:
        """Which of the core's pixels get the result."""
        return tile.valid is None or tile.valid[tile.core]

    def with_halo(self, slices: Slices) -> Slices:
        sizes = tuple(map(self.layout.size, "ZYX"))
        return self.layout.with_window(slices, grown(self.layout.window(slices), self.halo, sizes))

    def __call__(self, slices: Slices, stored: Array, valid: Array | None) -> Array:
        """The result in `slices`, from the image and its mask in `with_halo(slices)`.

        It is of the same kind as `stored`, wherever it was computed.
        """
        move = self.device.put if self.device else to_numpy
        with self.device.working() if self.device else nullcontext():
            result = self._result(slices, move(stored), None if valid is None else move(valid))
            return like(beside(result, stored), stored)

    def _result(self, slices: Slices, stored: Array, valid: Array | None) -> Array:
        layout = self.layout
        window = layout.window(self.with_halo(slices))
        core = within(layout.window(slices), window)
        block = layout.to_block(stored)
        result = block[core].clone() if is_tensor(block) else block[core].copy()
        frame = layout.part(slices, "C").start
        if branches := [branch for branch in self.branches if branch.frame == frame]:
            z, y, x = (part.start for part in window)
            mask = None if valid is None else layout.to_block(valid)
            pixels = floats_of(stored, self.pattern, layout, self.with_halo(slices))
            tile = without_nodata(Tile(pixels, core, (z, y, x), mask), self.nodata)
            with serial_blas():
                for branch in branches:
                    own = channels_of(tile, branch.channels)
                    if self.levels is not None:
                        level = level_in(
                            self.levels, layout, self.with_halo(slices), branch.channels
                        )
                        own = replace(own, level=beside(level, stored))
                    self._denoise_into(result, branch, own)
        return layout.from_block(result)

    def _denoise_into(self, result: Array, branch: Branch, tile: Tile) -> None:
        tile = without_fills(tile, branch.fills)
        changed = self.written(tile)
        for fill in branch.fills:
            if not fill.is_hole and (marks := fill.marks(tile)) is not None:
                changed = changed & ~marks[tile.core]
        if changed is False or (changed is not True and not changed.any()):
            return
        floats = branch.stage(tile)
        denoised = in_strips(
            lambda rows: self._storable(floats[:, rows], branch, tile.strip(rows), result), floats
        )
        result, denoised, written = movable(result), movable(denoised), list(branch.channels)
        if changed is not True:
            denoised = namespace(result).where(changed, denoised, result[..., written])
        for copy in branch.copies:
            same = result[..., copy] == result[..., written[0]]
            result[..., copy] = namespace(result).where(same, denoised[..., 0], result[..., copy])
        result[..., written if len(written) < result.shape[-1] else slice(None)] = denoised

    def _storable(self, denoised: Array, branch: Branch, tile: Tile, stored: Array) -> Array:
        """Rounded and clipped, this once, and never equal to a value that means no data."""
        xp, whole = namespace(stored), dtype_of(stored).kind in "iu"
        noisy = tile.pixels[tile.core]
        denoised = branch.bounds.clipped(denoised.clip(*self.limits), tile)
        if whole:
            denoised = xp.round(dithered(denoised, branch.noise, tile))
        denoised = xp.clip(denoised, *self.limits)
        for low, high in self.nodata:
            nearest = xp.where(noisy > high, high + 1, low - 1) if whole else noisy
            denoised = xp.where((denoised >= low) & (denoised <= high), nearest, denoised)
        return xp.asarray(denoised, dtype=stored.dtype)
