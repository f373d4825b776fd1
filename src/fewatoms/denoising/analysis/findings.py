"""What the first pass found out about an image."""

import dataclasses
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.devices import Device
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.fill import Fill
from fewatoms.denoising.layout import Layout, dtype_of
from fewatoms.denoising.series.relations import Bands, Series
from fewatoms.errors import InputError
from fewatoms.image import Image, JpegCoding
from fewatoms.noise import NoiseModel
from fewatoms.noise.estimation.field import NoiseField
from fewatoms.noise.impulses.detection import Impulses
from fewatoms.noise.mosaic.pattern import Pattern
from fewatoms.noise.quantisation import typical_step, with_quantisation


class Problem(NamedTuple):
    """What a method is fitted to: noise, and windows of it whose holes are filled and marked."""

    noise: NoiseModel
    samples: list[Tile]
    field: NoiseField | None = None


class Mosaic(NamedTuple):
    """A grey image that was taken through a colour filter."""

    pattern: Pattern
    ceilings: np.ndarray
    """Where each colour clips, or infinity."""
    spreads: np.ndarray
    """A factor on the noise of each colour."""


@dataclass(frozen=True, eq=False)
class Group:
    """Channels that are denoised together."""

    frame: int
    """Its index on the C axis."""
    channels: tuple[int, ...]
    samples: list[Tile]
    """Windows of these channels, as they were read."""
    is_picture: bool = False
    """Grey or RGB, and not bands."""
    copies: tuple[int, ...] = ()
    """Channels that repeat the first."""
    mosaic: Mosaic | None = None
    tint: np.ndarray | None = None
    """If it is denoised as grey, and its samples are: each channel over their mean."""
    noise: NoiseModel = dataclasses.field(default_factory=lambda: NoiseModel.white(0))
    field: NoiseField | None = None
    """Where the noise was estimated and may be uneven: how it varies from cell to cell."""
    levels: tuple[float, float] | None = None
    """The usual range of the field's level."""
    trust: float = 1.0
    """The share of the removal that is carried out, if it did not all look like noise."""
    lift: float = 0.0
    """Added to the stabilised result, to keep the mean where the law fits only roughly."""
    doubt: str | None = None
    """Why the estimate may be wrong, and what to try."""
    repaired: list[Tile] = dataclasses.field(default_factory=list)
    """The samples with their holes and impulses filled."""
    fills: tuple[Fill, ...] = ()
    """Areas of one value. Those that are holes are not valid in the samples."""
    impulses: Impulses | None = None
    keeps_points: bool = False
    """Whether isolated points are data."""
    has_outliers: bool = False
    """Whether some of those might be hot pixels. They are not valid in the samples."""
    jpeg: JpegCoding | None = None
    """How it was compressed, if that left artefacts."""
    bands: Bands | None = None
    """How its channels are mixed, if they are many bands."""
    series: Series | None = None
    """How its frames are mixed, if they are."""

    @property
    def is_damaged(self) -> bool:
        return bool(self.noise.sigma or self.impulses or self.jpeg)

    @property
    def marked(self) -> list[Tile]:
        """The repaired samples, with their holes still marked."""
        pairs = zip(self.repaired, self.samples, strict=True)
        return [replace(tile, valid=sample.valid) for tile, sample in pairs]

    @property
    def problem(self) -> Problem | None:
        """None if there is nothing to remove."""
        if self.bands:
            maps = list(map(self.bands.scales.summed, self.marked))
            return Problem(NoiseModel.from_gaussian(self.bands.shape), maps)
        noise = with_quantisation(self.noise, self.jpeg) if self.jpeg else self.noise
        if noise.sigma == 0:
            return None
        field = self.field
        if field and self.jpeg:
            field = replace(field, added=1 - (self.noise.sigma / noise.sigma) ** 2)
        thinned = list(map(self.impulses.thinned, self.marked)) if self.impulses else None
        return Problem(noise, thinned or self.marked, field)

    @property
    def notes(self) -> list[str]:
        notes = [f"fill at {fill.value:g} left as it is" for fill in self.fills if fill.was_seen]
        if self.has_outliers:
            notes.append("isolated outliers kept as data (--impulses hot repairs them)")
        return self._damage + notes + ([self.series.describe()] if self.series else [])

    @property
    def _damage(self) -> list[str]:
        if self.mosaic:
            return [f"{self.mosaic.pattern.name} mosaic"]
        if self.bands:
            return [f"{len(self.channels)} bands mixed"]
        if self.jpeg:
            return [f"JPEG artefacts (steps of about {typical_step(self.jpeg.tables[0]):.0f})"]
        return [self.impulses.describe()] if self.impulses else []


@dataclass(frozen=True, eq=False)
class Findings:
    image: Image
    nodata: tuple[tuple[float, float], ...] = ()
    """Ranges of stored values that are declared not to be data."""
    groups: tuple[Group, ...] = ()
    """Channels that are in no group pass through."""
    notes: tuple[str, ...] = ()
    device: Device | None = None
    """Takes the heavy parts of the first pass."""

    @classmethod
    def declared(cls, image: Image) -> Self:
        """Only what the image says of itself."""
        if (dtype := dtype_of(image.pixels)).kind not in "iuf" and not image.unsuitable:
            raise InputError(f"pixels must be integers or real numbers, not {dtype}")
        return cls(image, image.nodata_ranges)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=self.notes + notes)

    @property
    def layout(self) -> Layout:
        return Layout.of(self.image)

    @property
    def plane(self) -> tuple[int, int]:
        return self.layout.size("Y"), self.layout.size("X")

    @property
    def pixel_count(self) -> int:
        """In one channel, through all slices and frames."""
        layout = self.layout
        return math.prod(layout.shape) // (layout.size(layout.channel_axis) * layout.size("C"))

    @property
    def depth(self) -> int:
        """How many slices may be mixed."""
        return self.layout.size("Z") if self.image.aligned_slices else 1

    @property
    def slice_ratio(self) -> float:
        """The distance between slices, in pixels."""
        z, y, x = self.image.spacing or (1, 1, 1)
        return 2 * z / (y + x)

    @property
    def limits(self) -> tuple[float, float] | None:
        """Where the noise was clipped, if anywhere."""
        dtype = dtype_of(self.image.pixels)
        if self.image.limits or dtype.kind == "f":
            return self.image.limits
        return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)

    def wanted(self, axis: str) -> tuple[int, ...]:
        """The entries of a channel axis that are not set aside."""
        kept = self.image.kept if axis == self.image.kept_axis else ()
        return tuple(index for index in range(self.layout.size(axis)) if index not in kept)

    def numbers(self, group: Group) -> list[int]:
        """The group's channels, counted from 0 through all of the image's."""
        return [self.layout.channel_number(group.frame, channel) for channel in group.channels]

    @property
    def doubts(self) -> tuple[str, ...]:
        """Each names its channels, counted from 1, unless it is about all of them."""
        found = []
        for doubt in dict.fromkeys(group.doubt for group in self.groups if group.doubt):
            groups = [group for group in self.groups if group.doubt == doubt]
            numbers = ", ".join(str(n + 1) for group in groups for n in self.numbers(group))
            found.append(f"channel {numbers}: {doubt}" if len(groups) < len(self.groups) else doubt)
        return tuple(found)

    def describe(self) -> str:
        """One line."""
        noises = sorted((group.noise for group in self.groups), key=lambda noise: noise.sigma)
        found = [noise.describe(abs(self.image.scale), self.image.unit) for noise in noises[-1:]]
        if len(noises) > 1 and noises[-1].sigma > 0:
            found[0] += f" in the noisiest of {len(noises)} groups of channels"
        notes = [note for group in self.groups for note in group.notes]
        return "; ".join(dict.fromkeys([*found, *notes, *self.notes]))
