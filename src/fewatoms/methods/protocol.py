"""What the pipeline asks of a denoising method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from fewatoms.base.devices import Device
from fewatoms.base.tile import Stage, Tile
from fewatoms.noise.gaussian import GaussianNoise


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
    device: Device | None = None
    """Where to learn. A stage runs wherever its tile is."""


class Method(Protocol):
    """Frozen settings, which after `fit` also hold what was learned."""

    name: ClassVar[str]
    tile_side: ClassVar[int]
    """The side of the largest tile worth giving it."""

    def fit(self, samples: Sequence[Tile], scene: Scene, threads: int | None) -> Self:
        """The method with what it learns from these windows. If fitted already, unchanged."""

    def stage(self, scene: Scene) -> Stage: ...


class StoredMethod(Method, Protocol):
    """A method that a user can choose, and a saved denoiser can hold."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Everything that `from_arrays` needs, for an .npz without pickles."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...
