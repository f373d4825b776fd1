"""The tile function: stored values in, stored values out. Every scheduler runs this."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewatoms.base.arrays import Array, is_tensor, like, movable, namespace, to_numpy
from fewatoms.base.devices import Device, beside
from fewatoms.base.parallel import serial_blas
from fewatoms.base.regions import Slices
from fewatoms.base.tile import Halo, Stage, Tile, grown, within
from fewatoms.denoising.layout import Layout, as_floats, channels_of, dtype_of, without_nodata
from fewatoms.denoising.tiling.dither import dithered
from fewatoms.image import Image
from fewatoms.methods.protocol import Method
from fewatoms.noise import NoiseModel


@dataclass(frozen=True, eq=False)
class Group:
    """Channels that are denoised together, and what was found about them."""

    channels: tuple[int, ...]
    stage: Stage | None = None
    """None passes them through."""
    noise: NoiseModel | None = None
    method: Method | None = None
    notes: tuple[str, ...] = ()
    copies: tuple[int, ...] = ()
    """Channels that repeat the first, and get its result wherever they do."""


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A denoiser bound to one image."""

    layout: Layout
    groups: dict[int, list[Group]] = field(default_factory=dict)
    """By index on the C axis."""
    nodata: tuple[tuple[float, float], ...] = ()
    limits: tuple[float, float] = (-np.inf, np.inf)
    notes: tuple[str, ...] = ()
    inpaint: bool = False
    """Write only the pixels that are not data, instead of only those that are."""
    device: Device | None = None

    @cached_property
    def all_groups(self) -> list[Group]:
        return [group for groups in self.groups.values() for group in groups]

    @cached_property
    def halo(self) -> Halo:
        halos = [group.stage.halo for group in self.all_groups if group.stage]
        return Halo(*np.max([Halo(0), *halos], axis=0).tolist())

    def describe(self, image: Image) -> str:
        """One line on what was found."""
        noises = sorted((g.noise for g in self.all_groups if g.noise), key=lambda n: n.sigma)
        found = [noise.describe(image.scale, image.unit) for noise in noises[-1:]]
        if len(noises) > 1 and noises[-1].sigma > 0:
            found[0] += f" in the noisiest of {len(noises)} groups of channels"
        notes = [note for group in self.all_groups for note in group.notes]
        return "; ".join(dict.fromkeys([*found, *notes, *self.notes]))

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
        groups = [g for g in self.groups.get(layout.part(slices, "C").start, ()) if g.stage]
        if groups:
            z, y, x = (part.start for part in window)
            mask = None if valid is None else layout.to_block(valid)
            tile = without_nodata(Tile(as_floats(block), core, (z, y, x), mask), self.nodata)
            with serial_blas():
                for group in groups:
                    self._denoise_into(result, group, channels_of(tile, group.channels))
        return layout.from_block(result)

    def _denoise_into(self, result: Array, group: Group, tile: Tile) -> None:
        assert group.stage is not None
        changed = None if tile.valid is None else tile.valid[tile.core] != self.inpaint
        if self.inpaint if changed is None else not changed.any():
            return
        denoised = group.stage(tile)
        if group.noise and dtype_of(result).kind in "iu":
            denoised = dithered(denoised, group.noise, tile)
        denoised = self._storable(denoised, tile.pixels[tile.core], result)
        result, denoised, written = movable(result), movable(denoised), list(group.channels)
        if changed is not None:
            denoised = namespace(result).where(changed, denoised, result[..., written])
        for copy in group.copies:
            same = result[..., copy] == result[..., written[0]]
            result[..., copy] = namespace(result).where(same, denoised[..., 0], result[..., copy])
        result[..., written if len(written) < result.shape[-1] else slice(None)] = denoised

    def _storable(self, denoised: Array, noisy: Array, stored: Array) -> Array:
        """Rounded and clipped, this once, and never equal to a value that means no data."""
        xp, whole = namespace(stored), dtype_of(stored).kind in "iu"
        denoised = xp.clip(xp.round(denoised) if whole else denoised, *self.limits)
        for low, high in self.nodata:
            nearest = xp.where(noisy > high, high + 1, low - 1) if whole else noisy
            denoised = xp.where((denoised >= low) & (denoised <= high), nearest, denoised)
        return xp.asarray(denoised, dtype=stored.dtype)
