"""Removes blotches that are wider than a method's patches, by also denoising at half the size."""

from dataclasses import dataclass, replace

from fewatoms.base.arrays import Array, on_channels
from fewatoms.base.tile import ALIGNMENT, Halo, Stage, Tile, aligned, within
from fewatoms.methods.protocol import Method, Scene
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.stages.resampling import doubled, halved, smoothed

_MOST_HALVINGS = 2
_COARSE_POWER = 1.15
"""Halving is worth it if it leaves this many times the noise that white noise would leave."""
_SMALLEST_SIDE = 16
_MARGIN = Halo(ALIGNMENT)

# The coarse result is the better one where the image is smooth, and the worse one at edges.
_WEIGHT_AT_EDGES = 0.3
_SMOOTH_DETAIL = 0.05


def halved_noise(noise: GaussianNoise) -> GaussianNoise:
    """The noise of the means of 2 x 2 cells."""
    lags = noise.lags(noise.radius + 1 + noise.radius % 2)
    for _ in range(2):
        lags = ((lags[:-2:2] + 2 * lags[1:-1:2] + lags[2::2]) / 4).swapaxes(0, 1)
    return GaussianNoise(lags)


@dataclass(frozen=True, eq=False)
class Pyramid:
    """The fine result, with its low frequencies drawn towards the coarse one."""

    fine: Stage
    coarse: Stage
    coarse_sigma: float

    @property
    def halo(self) -> Halo:
        plane = max(2 * self.coarse.halo.plane, self.fine.halo.plane)
        return Halo(aligned(plane) + _MARGIN.plane, self.fine.halo.depth)

    def __call__(self, tile: Tile) -> Array:
        if min(tile.pixels.shape[1:3]) < _SMALLEST_SIDE:
            return self.fine(tile)
        y, x = (slice(part.start // 2 * 2, part.stop) for part in tile.core[1:])
        wide = replace(tile, core=(tile.core[0], y, x)).widened(_MARGIN)
        fine = self.fine(wide.trimmed(self.fine.halo))
        y, x = (slice(part.start // 2, (part.stop + 1) // 2) for part in wide.core[1:])
        origin = tile.origin[0], tile.origin[1] // 2, tile.origin[2] // 2
        level = None if tile.level is None else halved(tile.level)
        coarse = self.coarse(Tile(halved(tile.pixels), (wide.core[0], y, x), origin, level=level))

        detail, channels = (coarse - smoothed(coarse)) / self.coarse_sigma, coarse.shape[3]
        energy = sum(detail[..., c] ** 2 for c in range(channels)) / channels
        if level is not None:
            energy = energy / level[wide.core[0], y, x] ** 2
        smooth = _SMOOTH_DETAIL / (_SMOOTH_DETAIL + smoothed(energy))
        weight = on_channels(_WEIGHT_AT_EDGES + (1 - _WEIGHT_AT_EDGES) * smooth, channels)
        core = within(tile.core, wide.core)
        return fine[core] + doubled(weight * (coarse - halved(fine)))[core]


def around(fine: Stage, method: Method, scene: Scene, halvings: int = _MOST_HALVINGS) -> Stage:
    """The fitted method's stage for this scene, inside a pyramid if the noise has coarse power."""
    noise = halved_noise(scene.noise)
    if not halvings or 2 * noise.sigma < _COARSE_POWER * scene.noise.sigma:
        return fine
    smaller = replace(scene, noise=noise, slice_ratio=scene.slice_ratio / 2)
    coarse = method.stage(smaller)
    if coarse.halo.depth < fine.halo.depth:
        return fine  # single slices would bring back the blotches that mixing slices removed
    return Pyramid(fine, around(coarse, method, smaller, halvings - 1), noise.sigma)
