"""Denoises a colour filter mosaic as one picture.

A site holds the detail that all colours share, plus a colour difference that varies more slowly.
So a quick draft of the colours is made at half the size. The mosaic less its colour differences
is then a grey picture with white noise, which the method denoises at full size. Last, the colours
are denoised again, now that the detail no longer aliases into them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Self

import numpy as np

from fewatoms.base.arrays import Array, namespace
from fewatoms.base.neighbours import box_sum
from fewatoms.base.tile import ALIGNMENT, Halo, Stage, Tile
from fewatoms.methods.protocol import Method, Scene
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.mosaic.pattern import Pattern, covariances, site_covariance, squares
from fewatoms.stages.mosaic.sites import CENTRE, filtered, site_weights
from fewatoms.stages.resampling import sharply_doubled, sharply_halved, smoothed
from fewatoms.stages.stabilise import Standardiser

_ALONG_EDGES = (1, 8), (8, 1)
_GUIDE_NOISE = 0.03
_CONTRAST_POWER, _CONTRAST_RANGE = 0.8, (0.6, 1.5)
"""A colour's contrast in the whole picture holds only in part at each edge."""
_LAST_ON_COLOUR, _LAST_ON_DETAIL = 0.9, 0.3
"""How far the last pass replaces the earlier ones. Their errors differ, so a blend beats either."""
_MARGIN = Halo(ALIGNMENT)
_NOISE_RADIUS, _IMPULSE_SIDE = 4, 48


@cache
def _guide_weights(pattern: Pattern) -> np.ndarray:
    """For edges across and for edges down: the grey value at a site, and how ill the edge fits."""

    def design(colours: np.ndarray) -> list[np.ndarray]:
        filters, noise = [], _GUIDE_NOISE * np.eye(colours.size)
        for stretch in _ALONG_EDGES:
            shared, own = covariances(colours, stretch)
            precision = np.linalg.inv(site_covariance(colours, stretch) + noise)
            with_grey = (shared + noise + own * pattern.shares[colours.ravel()])[CENTRE]
            filters += [precision @ with_grey, precision[CENTRE] / precision[CENTRE, CENTRE] ** 0.5]
        return filters

    return site_weights(pattern, design)


def _guide(tile: Tile, pattern: Pattern) -> Array:
    """(Z, Y, X): the mean of the colours at each site, interpolated along edges."""
    across, misfit_across, down, misfit_down = filtered(tile, _guide_weights(pattern))
    first, second = (
        box_sum(box_sum((misfit * misfit)[..., None], 1), 1)[..., 0] + 1e-6
        for misfit in (misfit_across, misfit_down)
    )
    return down + (across - down) / (1 + (first / second).clip(max=1e6) ** 2)


def _resampled(planes: Array, resample: Callable[[Array], Array]) -> Array:
    """Of (colours, Z, Y, X)."""
    result = resample(planes.reshape(-1, *planes.shape[2:]))
    return result.reshape(*planes.shape[:2], *result.shape[1:])


@dataclass(frozen=True, eq=False)
class _Sites:
    """A tile's sites, and pictures of them as (colours, Z, Y, X)."""

    tile: Tile
    pattern: Pattern

    @cached_property
    def _masks(self) -> Array:
        return self.pattern.spread(np.eye(len(self.pattern.shares)), self.tile)[:, None]

    @cached_property
    def _density(self) -> Array:
        return _resampled(self._masks, sharply_halved)

    def mosaic(self, picture: Array) -> Array:
        return (picture * self._masks).sum(0)

    def grey(self, picture: Array) -> Array:
        return sum(float(share) * x for share, x in zip(self.pattern.shares, picture, strict=True))

    def missed(self, mosaic: Array) -> Array:
        """At half the size: what the tile holds beyond this mosaic, colour by colour."""
        rest = self.tile.pixels[..., 0] - mosaic
        sums, density = _resampled(rest * self._masks, sharply_halved), self._density
        lacking = (float(self.pattern.shares.min()) / 3 - density).clip(min=0)
        if lacking.any():  # a cell with hardly a site of some colour takes after its neighbours
            around = _resampled(density, smoothed).clip(min=0.01)
            sums = sums + lacking * _resampled(sums, smoothed) / around
        return sums / (density + lacking)

    def seen_with(self, grey: Array) -> Array:
        """The colours at half the size. The grey picture keeps the detail from aliasing."""
        return _resampled(grey[None], sharply_halved) + self.missed(grey)

    def doubled(self, picture: Array) -> Array:
        _, height, width, _ = self.tile.pixels.shape
        return _resampled(picture, sharply_doubled)[..., :height, :width]

    def denoised(self, half: Array, stage: Stage, wanted: Tile) -> Array:
        """A picture at half the size, with the part that covers the core of `wanted` denoised."""
        xp, (z, top, left), level = namespace(half), self.tile.origin, self.tile.level
        y, x = (slice(part.start // 2, (part.stop + 1) // 2) for part in wanted.core[1:])
        core, result = (wanted.core[0], y, x), half + 0
        level = None if level is None else level[:, ::2, ::2]
        for triple in _triples(len(half)):
            pixels = xp.stack([half[colour] for colour in triple], -1)
            done = stage(Tile(pixels, core, (z, top // 2, left // 2), level=level))
            for place, colour in enumerate(triple):
                result[colour][core] = done[..., place]
        return result


def _triples(colours: int) -> list[tuple[int, int, int]]:
    """The colour model takes three at a time."""
    return [(0, middle, colours - 1) for middle in range(1, colours - 1)]


@cache
def _noise_at_half_size(pattern: Pattern, guided: bool) -> np.ndarray:
    """(colour of the site, lag down, lag across, colours, colours) for noise of variance 1."""
    period = math.lcm(pattern.period, 2)
    places = list(product(range(_IMPULSE_SIDE // 2, _IMPULSE_SIDE // 2 + period), repeat=2))
    impulses = np.zeros((len(places), _IMPULSE_SIDE, _IMPULSE_SIDE, 1))
    impulses[np.arange(len(places)), *np.transpose(places)] = 1
    sites = _Sites(Tile.whole(impulses), pattern)
    grey = filtered(sites.tile, _guide_weights(pattern))[::2].mean(0) * guided
    spectra = np.fft.rfft2(sites.seen_with(grey))
    colours = sites.pattern.colours(0, 0, _IMPULSE_SIDE, _IMPULSE_SIDE)[*np.transpose(places)]
    masks = np.eye(len(pattern.shares))[colours] * 4 / period**2
    products = np.einsum("aiyx,biyx,ic->cyxab", spectra, spectra.conj(), masks)
    lags = np.roll(np.fft.irfft2(products, axes=(1, 2)), (_NOISE_RADIUS,) * 2, (1, 2))
    return lags[:, : 2 * _NOISE_RADIUS + 1, : 2 * _NOISE_RADIUS + 1]


def _contrasts(samples: Sequence[Tile], pattern: Pattern) -> np.ndarray:
    """How strongly each colour follows an edge of the grey picture: much like the white balance."""
    side = max(pattern.period, 4)
    side += -side % pattern.period
    masks = np.eye(len(pattern.shares))[pattern.colours(0, 0, side, side).ravel()]
    quarters = squares(samples, 2 * side, pattern.period).reshape(-1, 2, side, 2, side)
    means = quarters.swapaxes(2, 3).reshape(-1, 4, side * side) @ (masks / masks.sum(0))
    steps = (means - means.mean(1, keepdims=True)).reshape(-1, len(pattern.shares))
    follows = (steps @ pattern.shares) @ steps + 1e-9
    contrasts = (follows / (follows @ pattern.shares)).clip(min=0) ** _CONTRAST_POWER
    return contrasts.clip(*_CONTRAST_RANGE)


@dataclass(frozen=True, eq=False)
class Colours:
    """Takes the colour out of a mosaic whose noise is white, with a sigma near 1."""

    pattern: Pattern
    contrasts: np.ndarray
    """Dividing each colour by its own makes the detail the same in all."""
    sigmas: np.ndarray
    """Each colour's noise after that."""
    ceilings: np.ndarray
    """Where each colour clips."""
    scene: Scene
    chroma_strength: float

    @classmethod
    def of(
        cls,
        pattern: Pattern,
        ceilings: np.ndarray,
        spreads: np.ndarray,
        samples: Sequence[Tile],
        standardise: Standardiser,
        chroma_strength: float,
    ) -> Self:
        """`spreads` are factors on the noise of each colour. The rest is in stored units."""
        contrasts = _contrasts(list(map(standardise, samples)), pattern)
        sigmas = spreads / contrasts
        unit = np.sqrt(sigmas**2 @ pattern.shares)
        tops = standardise.noise.stabilise(ceilings.clip(max=1e30)[:, None])[:, 0]
        tops = ((tops - standardise.centre) / standardise.unit - 0.01).clip(max=1e30)
        return cls(
            pattern, contrasts * unit, sigmas / unit, tops, standardise.scene, chroma_strength
        )

    def stage(self, method: Method, guided: bool) -> Stage:
        """For three colours at half the size."""
        lags = np.tensordot(self.sigmas**2, _noise_at_half_size(self.pattern, guided), 1)
        parts = [lags[..., each, :][..., each] for each in map(list, _triples(len(self.sigmas)))]
        noise = GaussianNoise(np.mean(parts, 0)).scaled(self.chroma_strength)
        return method.stage(replace(self.scene, noise=noise))

    @cached_property
    def _draft(self) -> Stage:
        return self.stage(Unrolled(fast=True), guided=True)

    def separated(self, tile: Tile) -> tuple[_Sites, Array, Array]:
        """The balanced sites, their grey guide, and a draft of the colour differences."""
        pixels = tile.pixels / self.pattern.spread(self.contrasts, tile)[..., None]
        sites = _Sites(replace(tile, pixels=pixels), self.pattern)
        guide = _guide(sites.tile, self.pattern)
        draft = sites.denoised(sites.seen_with(guide), self._draft, tile.widened(Halo(2**16)))
        return sites, guide, sites.doubled(draft - sites.grey(draft))

    def grey(self, tile: Tile) -> Tile:
        """What the method is given."""
        sites, _, differences = self.separated(tile)
        return replace(tile, pixels=sites.tile.pixels - sites.mosaic(differences)[..., None])


@dataclass(frozen=True, eq=False)
class InColour:
    colours: Colours
    detail: Stage
    last: Stage

    @classmethod
    def around(cls, detail: Stage, method: Method, colours: Colours) -> Self:
        """A method that is fitted to grey alone leaves the colours to the shipped weights."""
        last = colours.stage(method if method.joins_bands else Unrolled(), guided=False)
        return cls(colours, detail, last)

    @property
    def halo(self) -> Halo:
        # The last pass sees twice as far, but colour that far off hardly counts.
        return Halo(max(self.detail.halo.plane, self.last.halo.plane)).plus(_MARGIN)

    def __call__(self, tile: Tile) -> Array:
        xp, pattern = namespace(tile.pixels), self.colours.pattern
        if min(tile.pixels.shape[1:3]) < pattern.period:  # some colours may have no site at all
            return tile.pixels[tile.core]
        sites, grey, differences = self.colours.separated(tile)
        offsets, wide = sites.mosaic(differences), tile.widened(_MARGIN)
        without_colour = replace(wide, pixels=sites.tile.pixels - offsets[..., None])
        grey[wide.core] = self.detail(without_colour)[..., 0]

        mosaic, half = grey + offsets, _resampled(grey + differences, sharply_halved)
        change = sites.denoised(half + sites.missed(mosaic), self.last, wide) - half
        # Another chroma strength tells the last pass the wrong noise for the detail.
        on_detail = _LAST_ON_DETAIL * max(1 - 2 * abs(self.colours.chroma_strength - 1), 0)
        change = _LAST_ON_COLOUR * change - (_LAST_ON_COLOUR - on_detail) * sites.grey(change)
        result = mosaic + sites.mosaic(sites.doubled(change))
        result = result * pattern.spread(self.colours.contrasts, tile)

        # An editor knows a blown highlight by its value, and turns it pink if that is any less.
        noisy = tile.pixels[..., 0]
        blown = (noisy >= pattern.spread(self.colours.ceilings, tile)) & (result > noisy - 1)
        return xp.where(blown, noisy, result)[tile.core][..., None]
