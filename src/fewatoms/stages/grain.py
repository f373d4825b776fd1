"""Gives a fixed part of what was removed back, wherever it lies.

A feature that does not stand out from the noise is erased with it, and no test can find it again.
A linear filter keeps every such feature alike, and the noise that it lets through stays Gaussian.
"""

from dataclasses import dataclass

from fewatoms.base.arrays import Array
from fewatoms.base.tile import Halo, Stage, Tile, grown, within
from fewatoms.stages.resampling import blurred, inset, with_margin

Grain = tuple[tuple[float, tuple[int, ...]], ...]
"""Shares of the removed part, each with the spacings that it is blurred by. They sum to 1, so that
whatever is wide keeps all of its contrast."""

FOR_LESIONS: Grain = (0.35, ()), (0.65, (1, 1, 1, 2, 2))
"""The scan's own texture at a third of its size."""
FOR_STARS: Grain = (0.75, (1, 1)), (0.25, (1, 1, 1, 2, 2))


@dataclass(frozen=True, eq=False)
class LeaveGrain:
    inner: Stage
    grain: Grain

    @property
    def _reach(self) -> Halo:
        return Halo(max(sum(spacings) for _, spacings in self.grain))

    @property
    def halo(self) -> Halo:
        return self.inner.halo.plus(self._reach)

    def __call__(self, tile: Tile) -> Array:
        wider, reach = grown(tile.core, self._reach, tile.pixels.shape), self._reach.plane
        result = self.inner(tile.widened(self._reach).trimmed(self.inner.halo))
        core = within(tile.core, wider)
        removed = with_margin(tile.pixels[wider] - result, core, reach)
        return result[core] + sum(
            share * blurred(inset(removed, reach - sum(spacings)), spacings)
            for share, spacings in self.grain
        )
