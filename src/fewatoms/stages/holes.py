"""Pixels that are not data get harmless values, since the methods know no masks."""

from dataclasses import dataclass, replace

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.stages.resampling import doubled

FILL_REACH = Halo(8)
"""The fill looks further only from deep inside a hole, where it hardly affects any data."""

# A cell of the pyramid needs no help from a coarser one once this share of it is data.
_ENOUGH = 0.25


def _halved(x: Array, odd: int) -> Array:
    """Axis 1 blurred and halved, with zeros beyond its ends; then axes 1 and 2 are swapped."""
    length = x.shape[1]
    cells = (length + odd + 1) // 2
    shape = (x.shape[0], 2 * cells + 2, *x.shape[2:])
    padded = namespace(x).zeros(shape, dtype=x.dtype, device=x.device)
    padded[:, 1 + odd : 1 + odd + length] = x
    inner, outer = padded[:, 1:-1:2] + padded[:, 2::2], padded[:, :-2:2] + padded[:, 3::2]
    return (0.375 * inner + 0.125 * outer).swapaxes(1, 2)


def _spread(sums: Array, weights: Array, top: int, left: int) -> Array:
    """sums / weights, helped by ever wider means where the weights are low (push-pull)."""
    height, width = sums.shape[1:3]
    if weights.min() >= _ENOUGH:
        return sums / weights
    if max(height, width) <= 2:
        total = weights.sum(axis=(1, 2), keepdims=True)
        means = sums.sum(axis=(1, 2), keepdims=True) / total.clip(min=1e-30)
        wider = namespace(sums).where(total > 0, means, sums.sum() / weights.sum())
    else:
        coarse_sums, coarse_weights = (
            _halved(_halved(x, top % 2), left % 2) for x in (sums, weights)
        )
        coarse = _spread(coarse_sums, coarse_weights, top // 2, left // 2)
        wider = doubled(coarse)[:, top % 2 :, left % 2 :][:, :height, :width]
    return wider + (sums - weights * wider) / weights.clip(min=_ENOUGH)


def filled(tile: Tile) -> Tile:
    """The tile with each hole set to a mean of the nearest data, and no mask."""
    if tile.valid is None or tile.valid.all() or not tile.valid.any():
        return replace(tile, valid=None)
    xp = namespace(tile.pixels)
    data = xp.where(tile.valid, tile.pixels, 0)
    weights = like(xp.broadcast_to(tile.valid, data.shape) * 1, data)
    smooth = _spread(data, weights, *tile.origin[1:])
    return replace(tile, pixels=xp.where(tile.valid, data, smooth), valid=None)


@dataclass(frozen=True)
class FillHoles:
    """Continues the data smoothly into its holes, so that `inner` sees no edge there.

    They stay marked, since they hold no noise.
    """

    inner: Stage

    @property
    def halo(self) -> Halo:
        return self.inner.halo.plus(FILL_REACH)

    def __call__(self, tile: Tile) -> Array:
        if tile.valid is not None and not tile.valid[tile.core].any():
            return tile.pixels[tile.core]
        return self.inner(replace(filled(tile), valid=tile.valid).trimmed(self.inner.halo))
