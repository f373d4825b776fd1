"""What the pipeline asks of a denoising method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fewatoms.base.devices import Device
from fewatoms.base.tile import Stage, Tile
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.slices import SliceStatistics


@dataclass(frozen=True, eq=False)
class Scene:
    """What a method is told about the pixels that it will see.

    They are float32, free of holes, centred near 0, and scaled so that sigma is of order 1.
    """

    noise: GaussianNoise
    data_range: float
    """The robust span of the pixels, in the same units."""
    depth: int = 1
    """How many slices of a volume may be mixed: 1 means that each is denoised alone."""
    slice_ratio: float = 1.0
    """The distance between slices, in pixels."""
    slices: SliceStatistics | None = None
    """What a volume's samples show of its slices."""
    device: Device | None = None
    """Where to learn. A stage runs wherever its tile is."""


class Method(Protocol):
    """Frozen settings, which after `fit` also hold what was learned."""

    name: ClassVar[str]
    tile_side: ClassVar[int]
    """The side of the largest tile worth giving it."""
    shares_tiles: ClassVar[bool]
    """Whether spare threads can work on one tile."""
    learns: ClassVar[bool]
    """Whether `fit` learns anything."""
    margin: ClassVar[float]
    """A factor on uneven, correlated noise, whose estimate errs low. 1 if it forgives that."""
    spans_slices: ClassVar[bool]
    """Whether it mixes a volume's slices by itself. If not, it sees planes."""

    @property
    def any_channels(self) -> bool:
        """Whether it takes both grey and colour."""

    @property
    def joins_bands(self) -> bool:
        """Whether it gains from taking three bands that are alike as colour."""

    @property
    def errors(self) -> np.ndarray | None:
        """The learning curve, once there is one."""

    @property
    def tuned(self) -> dict[str, Any]:
        """The values of the fields that tuning can choose. None is the method's own choice."""

    def tuning_grid(self, flat_grey: bool) -> dict[str, Sequence[Any]]:
        """For each of those fields that is still open, the values to try, in order."""

    def atom_pictures(self, channels: int) -> np.ndarray | None:
        """(atoms, Y, X, C), to show."""

    def fit(self, samples: Sequence[Tile], scene: Scene, threads: int | None) -> Self:
        """The method with what it learns from these windows. If fitted already, unchanged."""

    def stage(self, scene: Scene) -> Stage: ...

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Everything that `from_arrays` needs, for an .npz without pickles."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...
