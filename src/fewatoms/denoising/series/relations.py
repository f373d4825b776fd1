"""How the frames or the bands of a group belong together."""

from typing import NamedTuple

from fewatoms.noise import GaussianNoise
from fewatoms.noise.series.clipping import ClippedBands
from fewatoms.stages.series.bands import BandScales


class Series(NamedTuple):
    """Frames that are mixed."""

    axis: str
    moves: bool
    """Whether the motion is followed. If not, a dictionary is learned along the axis."""
    measures: bool
    """Whether the frames may correct the noise's level."""
    fixed: float = 0.0
    """The variance of a fixed pattern of noise, over that of the noise that changes."""
    margin: int | None = None
    """Of shots that are merged, and so all used for one of them: how far they may lie apart."""

    def describe(self) -> str:
        how = ", following their motion" if self.moves else ""
        return f"frames mixed{how}" + ("; a fixed pattern taken for noise" if self.fixed else "")


class Bands(NamedTuple):
    """Bands that are mixed."""

    scales: BandScales
    shape: GaussianNoise
    """The spectrum that their noise shares, at sigma 1."""
    measures: bool
    clipped: ClippedBands | None = None
