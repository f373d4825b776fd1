"""The settings of the unrolled method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fewatoms.base.tile import Stage, Tile
from fewatoms.errors import InputError
from fewatoms.methods.protocol import Scene
from fewatoms.methods.unrolled.stage import UnrolledStage
from fewatoms.methods.unrolled.texture import ROUGH, SpareTexture
from fewatoms.weights import Weights, shipped


@dataclass(frozen=True)
class Unrolled:
    """A fixed number of learned ISTA steps on the dual of min 0.5 |y - x|^2 + |t Ax|_1.

    Each step has its own dictionaries A and B, and a small network sets the thresholds t:
    z <- clip(z + Ax, -t, t), then x <- y - Bz.
    """

    fast: bool = False
    """Use the small shipped weights: several times quicker, and less good."""
    weights: Weights | None = None
    """In place of the shipped ones. `fewatoms.training` makes them."""

    name: ClassVar[str] = "unrolled"
    tile_side: ClassVar[int] = 1024
    shares_tiles: ClassVar[bool] = True
    learns: ClassVar[bool] = False
    margin: ClassVar[float] = 1.0
    spans_slices: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.fast, bool):
            raise InputError(f"fast must be True or False, not {self.fast!r}")
        if not isinstance(self.weights, Weights | None):
            raise InputError(f"weights must be fewatoms.weights.Weights, not {self.weights!r}")
        if self.fast and self.weights is not None:
            raise InputError("fast chooses among the shipped weights: give it or weights, not both")

    @property
    def any_channels(self) -> bool:
        return self.weights is None

    @property
    def joins_bands(self) -> bool:
        return self.weights is None

    @property
    def errors(self) -> None:
        return None

    @property
    def tuned(self) -> dict[str, Any]:
        return {}

    def tuning_grid(self, flat_grey: bool) -> dict[str, Sequence[Any]]:
        return {}

    def atom_pictures(self, channels: int) -> np.ndarray:
        """Those of the last step."""
        return (self.weights or shipped(channels, self.fast)).synthesis[-1]

    def fit(self, samples: Sequence[Tile], scene: Scene, threads: int | None) -> Self:
        return self

    def stage(self, scene: Scene) -> Stage:
        channels = scene.noise.channels
        weights = self.weights or shipped(channels, self.fast)
        if weights.shape.channels != channels:
            raise InputError(
                f"these weights are for {weights.shape.channels} channel(s), "
                f"and the image has {channels}"
            )
        stage, sigma = UnrolledStage(weights, scene.noise), scene.noise.sigma
        can_be_rough = scene.data_range > 5 * ROUGH * sigma > 0
        return SpareTexture(stage, sigma) if can_be_rough else stage

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"fast": np.array(self.fast)} if self.weights is None else self.weights.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(bool(arrays["fast"])) if "fast" in arrays else cls(weights=Weights(**arrays))
