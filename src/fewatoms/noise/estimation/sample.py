"""The windows that noise is estimated from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewatoms.base.devices import Device
from fewatoms.base.tile import Tile


@dataclass(frozen=True, eq=False)
class Sample:
    planes: np.ndarray
    """(N, Y, X, C), with any holes filled smoothly."""
    valid: np.ndarray | None
    """(N, Y, X)"""
    origins: np.ndarray
    """(N, 2): where each plane starts in the image."""
    device: Device | None = None
    """Measures its cells."""

    @classmethod
    def of(cls, windows: Sequence[Tile], device: Device | None = None) -> Self | None:
        """From single slices of one size. None if they hold no data."""
        masks = [None if tile.valid is None else tile.valid[0].all(-1) for tile in windows]
        kept = [(t, m) for t, m in zip(windows, masks, strict=True) if m is None or m.any()]
        if not kept:
            return None
        planes = np.concatenate([t.pixels for t, _ in kept]) if len(kept) > 1 else kept[0][0].pixels
        valid = None
        if any(mask is not None for _, mask in kept):
            valid = np.stack(
                [np.ones(planes.shape[1:3], bool) if m is None else m for _, m in kept]
            )
        return cls(planes, valid, np.array([tile.origin[1:] for tile, _ in kept]), device)

    @property
    def channels(self) -> int:
        return self.planes.shape[3]

    @property
    def data(self) -> np.ndarray:
        """`valid`, spelled out where it is None."""
        return np.ones(self.planes.shape[:3], bool) if self.valid is None else self.valid

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, planes=function(self.planes))
