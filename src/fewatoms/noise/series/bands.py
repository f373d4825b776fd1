"""The noise of each band of a cube."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise.estimation.estimate import estimate
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.series.regression import Regression
from fewatoms.noise.series.scales import Scales, binned

_TELLING = 0.3
"""The most weight in the signal at which the other bands tell a band's noise well."""
_NOISE_LIKE = 1.4
"""The most power at the coarser scale, over the finest one's, of what is only noise."""
_SHAPE_PIXELS, _OWN_PIXELS = 2**17, 2**15


def _details(samples: Sequence[Tile], noise: GaussianNoise) -> list[np.ndarray]:
    """(bands, N) at each of the two finest scales. Where a band has no data, all are 0."""
    scales, found = Scales(noise), []
    for tile in samples:
        bands = np.ascontiguousarray(np.moveaxis(tile.pixels, 3, 0))[..., None]
        whole = None if tile.valid is None else tile.valid.all(3, keepdims=True).astype(np.uint8)
        for part in scales.details(bands, count=2)[:2]:
            if whole is not None:
                whole = binned(whole) // 4
                part = part * whole
            found.append(part.reshape(len(part), -1))
    return [np.concatenate(found[scale::2], 1, dtype=np.float64) for scale in (0, 1)]


def mixed_planes(samples: Sequence[Tile], mixes: np.ndarray, pixels: int) -> list[Tile]:
    """Each of these mixtures of the bands, in enough of the windows."""
    _, height, width, _ = samples[0].pixels.shape
    side = max(int((pixels / len(mixes)) ** 0.5), 64)
    y, x = (slice(max(n - side, 0) // 2, (n + side) // 2) for n in (height, width))
    count = max(pixels // (len(mixes) * min(height, side) * min(width, side)), 1)
    planes = []
    for tile in samples[:: -(-len(samples) // count)]:
        z = slice(len(tile.pixels) // 2, len(tile.pixels) // 2 + 1)
        valid = None if tile.valid is None else tile.valid[z, y, x].all(3, keepdims=True)
        mixed = tile.pixels[z, y, x] @ mixes.T
        planes += [replace(Tile.whole(mixed[..., [k]]), valid=valid) for k in range(len(mixes))]
    return planes


def noise_of_bands(
    samples: Sequence[Tile], white: bool, threads: int | None
) -> tuple[np.ndarray, GaussianNoise]:
    """Each band's sigma, and the spectrum that they share, at sigma 1.

    The samples' holes are filled smoothly, and still marked.
    """

    def noise_in(mixes: np.ndarray, pixels: int) -> GaussianNoise:
        planes, kind = mixed_planes(samples, mixes, pixels), "white" if white else "gaussian"
        return estimate(planes, (1, 1), kind=kind, threads=threads).model.gaussian

    shape = GaussianNoise.white(1.0)
    fine, coarse = _details(samples, shape)
    fit = Regression.of(fine)
    mixes = fit.fits / np.sqrt(fit.left)[:, None]
    if (found := noise_in(mixes[:: len(mixes) // 32 + 1], _SHAPE_PIXELS)).sigma and found.radius:
        shape = found.scaled(1 / found.sigma)
        fine, coarse = _details(samples, shape)
        fit = Regression.of(fine)
    sigmas = np.sqrt(fit.variances)
    # What a band alone holds is left by the fit too. The estimator for images tells it apart.
    count = max(int(coarse.any(0).sum()), 1)
    coarser = np.sum((fit.fits @ coarse) ** 2, 1) / count
    if count > 2 * len(sigmas):
        coarser = Regression.of(coarse).left
    for band in np.flatnonzero((coarser > _NOISE_LIKE * fit.left) | (fit.weights > _TELLING)):
        left = noise_in(fit.fits[[band]], _OWN_PIXELS).sigma * np.sqrt(1 - fit.weights[band])
        alone = noise_in(np.eye(len(sigmas))[[band]], _OWN_PIXELS).sigma
        sigmas[band] = max(min(sigmas[band], left, alone or np.inf), 1e-3 * sigmas[band])
    return sigmas, shape
