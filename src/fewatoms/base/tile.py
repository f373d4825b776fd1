"""A window of an image in the one layout that the mathematics uses, and what acts on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.regions import relative, whole

ALIGNMENT = 8
"""Tiles start at multiples of this in Y and X, which anchors every grid to the image."""

Box = tuple[slice, slice, slice]


class Halo(NamedTuple):
    """How far beyond a pixel a stage looks."""

    plane: int
    depth: int = 0

    def plus(self, other: "Halo") -> "Halo":
        return Halo(aligned(self.plane) + aligned(other.plane), self.depth + other.depth)


def aligned(length: int) -> int:
    return -(-length // ALIGNMENT) * ALIGNMENT


def grown(window: Box, halo: Halo, shape: tuple[int, ...]) -> Box:
    """`window` with the halo around it, cut at `shape`."""
    margins = halo.depth, aligned(halo.plane), aligned(halo.plane)
    z, y, x = (
        slice(max(part.start - margin, 0), min(part.stop + margin, size))
        for part, margin, size in zip(window, margins, shape, strict=False)
    )
    return z, y, x


def within(window: Box, outer: Box) -> Box:
    """`relative`, for the three axes of a tile."""
    z, y, x = relative(window, outer)
    return z, y, x


class Spectra(NamedTuple):
    """How the noise's spectrum departs from its mean, in square cells."""

    gains: Array
    """(Z, rows, columns, C * bins): factors on the power along each colour axis in each bin."""
    corner: tuple[int, int, int]
    """Where the first cell starts in the image. The outer cells go on for ever."""
    side: int
    """At least 16."""
    power: Array
    """(C, bins): the mean spectrum."""
    axes: Array
    """(C, C): the colour axes, as rows."""


@dataclass(frozen=True, eq=False)
class Tile:
    """Where less than a stage's halo surrounds the core, the image ends there."""

    pixels: Array
    """(Z, Y, X, C) floats. Stages do not write to them."""
    core: Box
    """The part whose result is wanted; the rest is halo."""
    origin: tuple[int, int, int] = (0, 0, 0)
    """Where pixels[0, 0, 0] lies in the image."""
    valid: Array | None = None
    """(Z, Y, X, C), True where a pixel is data; None if all are."""
    level: Array | None = None
    """(Z, Y, X), above 0: multiplies the noise's standard deviation."""
    spectra: Spectra | None = None
    """A method that cannot follow them uses the mean spectrum."""
    slices: int = 1
    """Where Z holds the frames of a series, one after another: how many slices each has."""

    @classmethod
    def whole(cls, pixels: Array, origin: tuple[int, int, int] = (0, 0, 0)) -> "Tile":
        z, y, x = whole(pixels.shape[:3])
        return cls(pixels, (z, y, x), origin)

    def widened(self, halo: Halo) -> "Tile":
        """The same pixels with a larger core: for a stage that looks around in another's result."""
        return replace(self, core=grown(self.core, halo, self.pixels.shape))

    def strip(self, rows: slice) -> "Tile":
        """The same pixels, with only these rows of the core as the core."""
        z, y, x = self.core
        return replace(self, core=(z, slice(y.start + rows.start, y.start + rows.stop), x))

    def trimmed(self, halo: Halo) -> "Tile":
        """The same core with no more than this halo around it."""
        kept = grown(self.core, halo, self.pixels.shape)
        z, y, x = (start + part.start for start, part in zip(self.origin, kept, strict=True))
        valid, level = (None if a is None else a[kept] for a in (self.valid, self.level))
        pixels, core = self.pixels[kept], within(self.core, kept)
        return replace(self, pixels=pixels, core=core, origin=(z, y, x), valid=valid, level=level)


def data_of(tile: Tile) -> Array:
    """`tile.valid`, spelled out where it is None."""
    xp = namespace(tile.pixels)
    return xp.ones_like(tile.pixels, dtype=bool) if tile.valid is None else tile.valid


class Stage(Protocol):
    """A picklable, thread-safe step of denoising. Stages wrap one another around a method."""

    @property
    def halo(self) -> Halo: ...

    def __call__(self, tile: Tile) -> Array:
        """The denoised core, in the library, dtype and units of the tile's pixels."""


class Unchanged:
    """The stage that does nothing."""

    halo = Halo(0)

    def __call__(self, tile: Tile) -> Array:
        return tile.pixels[tile.core]
