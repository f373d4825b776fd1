"""Images of several bands. A few are denoised alone or as colours; many, as components."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewatoms.base.arrays import Array, dots, like, namespace
from fewatoms.base.bases import OPPONENTS
from fewatoms.base.tile import Halo, Stage, Tile
from fewatoms.denoising.settings import Settings
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel
from fewatoms.noise.gaussian import GaussianNoise

MANY_BANDS = 20
"""From here on, the other bands predict a band's signal well enough to expose its noise."""
MANY_BANDS_OF_KNOWN_NOISE = 6
_REFINEMENTS = 6
_BATCH = 1024


def _spectra(samples: Sequence[Tile]) -> Iterator[np.ndarray]:
    """The pixels that are data in all bands, one a row, in batches that fit the cache."""
    for tile in samples:
        rows = tile.pixels[... if tile.valid is None else tile.valid.all(-1)]
        rows = rows.reshape(-1, rows.shape[-1])
        yield from (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))


def _moments(samples: Sequence[Tile]) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of spectra, their mean and their covariance."""
    batches = list(_spectra(samples))
    count = sum(map(len, batches))
    mean = np.sum([rows.sum(0, np.float64) for rows in batches], 0) / count
    centred = (rows - mean for rows in batches)
    return count, mean, np.asarray(sum(rows.T @ rows for rows in centred)) / (count - 1)


def _whole_spectra(tile: Tile, channels: tuple[int, ...]) -> int:
    """How many pixels are data in all these bands."""
    if tile.valid is None:
        return tile.pixels[..., 0].size
    return int(np.count_nonzero(tile.valid.take(channels, -1).all(-1)))


def _suits_components(count: int, settings: Settings) -> bool:
    """Components need additive noise, whose size is known or can be found in each band."""
    if isinstance(settings.noise, str):
        additive = settings.noise in ("auto", "white", "gaussian")
        return additive and settings.flat is None and count >= MANY_BANDS
    if settings.noise_models:
        return count > 3 and settings.noise_models[0].channels == count
    return count >= MANY_BANDS_OF_KNOWN_NOISE


def grouped(
    channels: tuple[int, ...],
    samples: Sequence[Tile],
    settings: Settings,
    components: bool,
    first: int,
) -> list[tuple[int, ...]]:
    """All the bands as one group, or else groups of one and of three. Dead bands are left out.

    `first` is the number of band 0 among all the image's channels.
    """
    alive = np.any([(t.pixels != t.pixels[0, 0, 0]).any((0, 1, 2)) for t in samples], axis=0)
    rest = tuple(channel for channel in channels if alive[channel])
    count = len(rest)
    if (
        components
        and _suits_components(count, settings)
        and sum(_whole_spectra(tile, rest) for tile in samples) > 10 * count
    ):
        return [rest]
    models = settings.noise_models
    method = settings.chosen_method
    has_both_weights = isinstance(method, Unrolled) and method.weights is None
    groups: list[tuple[int, ...]] = []
    while rest:
        if len(models) > 1 or (models and models[0].channels == count):
            size = settings.model_at(first + rest[0]).channels
        else:
            size = (
                3 if has_both_weights and len(rest) >= 3 and _like_colours(samples, rest[:3]) else 1
            )
        groups.append(rest[:size])
        rest = rest[size:]
    return groups


def _like_colours(samples: Sequence[Tile], three: tuple[int, ...]) -> bool:
    """Whether the bands show the same edges at a similar contrast. If not, joining them harms."""
    steps = []
    for tile in samples:
        pixels = tile.pixels[..., three].astype(np.float64)
        if tile.valid is not None:
            pixels[~tile.valid[..., three]] = np.nan
        # Means of 4 x 4 pixels show the edges without most of the noise.
        depth, rows, columns = (len(pixels), *(size // 4 for size in pixels.shape[1:3]))
        blocks = pixels[:, : 4 * rows, : 4 * columns].reshape(depth, rows, 4, columns, 4, 3)
        steps.append(np.diff(blocks.mean((2, 4)), axis=2).reshape(-1, 3))
    edges = np.concatenate(steps)
    edges = edges[~np.isnan(edges).any(1)]
    products = edges.T @ edges
    contrasts = np.sqrt(products.diagonal())
    alike = (products > 0.8 * np.outer(contrasts, contrasts)).all()
    return bool(alike and contrasts.max() < 3 * contrasts.min())


def _components(
    covariance: np.ndarray, sigmas: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The whitened spectra's powers and directions, strongest first, and how many hold signal."""
    powers, directions = np.linalg.eigh(covariance / np.outer(sigmas, sigmas))
    # Noise alone gives powers up to the Marchenko-Pastur edge.
    above_noise = np.count_nonzero(powers > (1 + np.sqrt(len(powers) / count)) ** 2)
    return powers[::-1], directions[:, ::-1].T, int(above_noise)


def regressed_noise(samples: Sequence[Tile]) -> NoiseModel:
    """Each band's noise: what is left of it after a least-squares fit to all the others."""
    count, _, covariance = _moments(samples)
    bands = len(covariance)
    ridge = np.diag(1e-12 * covariance.diagonal() + np.finfo(np.float32).tiny)
    left = variances = 1 / np.linalg.inv(covariance + ridge).diagonal() * count / (count - bands)
    # The fit also brings in the other bands' noise, by as much as the band weighs in the signal.
    for _ in range(_REFINEMENTS):
        powers, directions, rank = _components(covariance, np.sqrt(variances), count)
        rank = min(rank, bands // 2)
        weight = (1 - 1 / powers[:rank]) @ directions[:rank] ** 2
        variances = left * (1 - weight).clip(min=0.05)
    return NoiseModel.from_gaussian(GaussianNoise(np.diag(variances)[None, None]))


@dataclass(frozen=True, eq=False)
class Spectral:
    """Whitens each spectrum, denoises its principal components, and drops the rest."""

    mean: np.ndarray
    sigmas: np.ndarray
    basis: np.ndarray
    """(components, bands), orthonormal rows."""
    stages: list[Stage]
    """One for each three components."""

    @property
    def components(self) -> int:
        return len(self.basis)

    @property
    def halo(self) -> Halo:
        return Halo(*map(max, zip(*(stage.halo for stage in self.stages), strict=True)))

    def whitened(self, pixels: Array) -> Array:
        white = pixels - like(self.mean, pixels)
        white /= like(self.sigmas, pixels)
        return white

    def __call__(self, tile: Tile) -> Array:
        xp, white = namespace(tile.pixels), self.whitened(tile.pixels)
        basis = like(self.basis, white)
        components = white @ basis.T
        parts = (components[..., start : start + 3] for start in range(0, len(basis), 3))
        denoised = [
            stage(replace(tile, pixels=part))
            for stage, part in zip(self.stages, parts, strict=True)
        ]
        # A rare material is not among the components: keep what is too large to be noise.
        rest = white[tile.core]
        rest -= components[tile.core] @ basis
        dropped = len(self.mean) - len(basis)
        bound = max(1.5 * dropped, dropped + 6 * (2 * dropped) ** 0.5, 1)
        rest *= 1 - (bound / xp.clip(dots(rest, rest)[..., None], bound, None)) ** 2
        result = xp.concatenate(denoised, axis=-1) @ basis
        result += rest
        result *= like(self.sigmas, result)
        result += like(self.mean, result)
        return result


def fit(
    samples: Sequence[Tile], noise: NoiseModel, build: Callable[[NoiseModel, Sequence[Tile]], Stage]
) -> Spectral:
    count, mean, covariance = _moments(samples)
    bands, sigmas = len(mean), np.sqrt(noise.gaussian.covariance.diagonal())
    _, directions, above_noise = _components(covariance, sigmas, count)
    groups = int(np.clip(-(-above_noise // 3), 1, bands // 3))
    leading = directions[: 3 * groups].reshape(groups, 3, bands)
    # The strongest of each three plays luma, which is what a colour method takes as its guide.
    basis = (OPPONENTS.T @ leading).reshape(-1, bands)
    spectral = Spectral(mean, sigmas, basis, [])
    whitened = [spectral.whitened(tile.pixels) for tile in samples]
    for three in np.split(basis, groups):
        tiles = [
            replace(t, pixels=w @ like(three.T, w)) for t, w in zip(samples, whitened, strict=True)
        ]
        spectral.stages.append(build(NoiseModel.white(1.0, 3), tiles))
    return spectral
