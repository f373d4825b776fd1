"""Where ultrasound's echoes fade out, they leave ragged patches of pure black. Wide ones stay.

Smoothing right up to such a patch would lift its rim, and give it a sharp edge that looks like a
cyst's. So the result goes over into a slight blur of the scan there.
"""

from dataclasses import dataclass

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.neighbours import over_square
from fewatoms.base.tile import Box, Halo, Stage, Tile
from fewatoms.stages.resampling import blurred, with_margin

_WIDE, _SLIGHT = (1, 1, 2, 2, 4, 4), (1, 1, 2, 2)
_RIM = 0.04
"""Where this share of the pixels nearby lies on a soft rim, only the blur is left."""


def nearby(x: Array, core: Box, spacings: tuple[int, ...] = _WIDE) -> Array:
    """The mean around each pixel of the core."""
    return blurred(with_margin(astype(x, "float32"), core, sum(spacings)), spacings)


def soft_rim(hole: Array, tissue: Array, is_dark: Array, core: Box) -> Array:
    """Above 0 where most of a hole's rim is dark. The edge of a sector is a cut, and mostly lit."""
    rim = tissue & over_square(namespace(hole).logical_or, hole, 1, False)
    return nearby(astype(rim & is_dark, "float32") - astype(rim & ~is_dark, "float32"), core)


@dataclass(frozen=True, eq=False)
class FadeOut:
    inner: Stage
    black: float
    dark: float

    @property
    def halo(self) -> Halo:
        plane, depth = self.inner.halo
        return Halo(max(plane, sum(_WIDE) + 1), depth)

    def __call__(self, tile: Tile) -> Array:
        result, pixels, valid = self.inner(tile), tile.pixels, tile.valid
        if valid is None:
            return result
        share = (soft_rim(~valid, valid, pixels < self.dark, tile.core) / _RIM).clip(0, 1)
        scan = nearby(namespace(pixels).where(valid, pixels, self.black), tile.core, _SLIGHT)
        return result + like(share * (scan - result), result)
