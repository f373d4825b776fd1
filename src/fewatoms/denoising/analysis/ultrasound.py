"""An ultrasound scan's tissue, apart from the text, callipers and colours that are drawn on it."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from fewatoms.base.arrays import Array, astype, like, namespace
from fewatoms.base.neighbours import over_square, ring
from fewatoms.base.tile import Tile, data_of
from fewatoms.denoising.analysis.fill import Fill, without_fills
from fewatoms.denoising.analysis.findings import Group
from fewatoms.denoising.settings import Settings
from fewatoms.image import Image
from fewatoms.noise.laws import Echoes
from fewatoms.noise.statistics import side_by_side
from fewatoms.stages.fading import nearby, soft_rim
from fewatoms.stages.tint import as_grey

_JUMP = 5.0
"""In typical steps between neighbours. The beam blurs all echoes, so that none is this sharp."""
_ENDS = 0.04, 0.9
"""Shares of the range, below which is black and above which is white, even after compression."""
_ENCLOSED = 0.55
"""Black with this much tissue around it is a gap between echoes. Beside a cut, there is half."""
_LEAST_COLOUR = 0.01
"""As a share of the range."""


def as_scanned(settings: Settings, image: Image) -> Settings:
    """With the kind of noise that the header implies."""
    is_open = isinstance(settings.noise, str) and settings.noise in ("auto", "speckle")
    if image.modality == "ultrasound" and is_open and not settings.describes_speckle:
        return replace(settings, noise="ultrasound")
    return settings


def is_asked_for(settings: Settings) -> bool:
    if isinstance(settings.noise, str):
        return settings.noise == "ultrasound"
    return any(isinstance(model.transform, Echoes) for model in settings.noise_models)


def _highest(x: Array, radius: int) -> Array:
    return over_square(namespace(x).maximum, x, radius, -math.inf)


def _lowest(x: Array, radius: int) -> Array:
    return over_square(namespace(x).minimum, x, radius, math.inf)


def _near(marks: Array, radius: int) -> Array:
    return over_square(namespace(marks).logical_or, marks, radius, False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Graphics(Fill):
    """What is no echo. Its `value` is black."""

    white: float
    jump: float
    tint: np.ndarray
    colour: float
    """How far an echo may lie off the tint."""

    def _coloured(self, pixels: Array, grey: Array) -> Array:
        tint = like(self.tint, pixels)
        # A tinted map bends on its way to white.
        allowed = self.colour + float(abs(self.tint - 1).max()) / 2 * grey
        return (abs(pixels - grey * tint) > allowed).any(3)[..., None]

    def _drawn(self, grey: Array, coloured: Array) -> Array:
        """Sharp strokes that are white, stand on black, or keep one value. With their outline."""
        xp = namespace(grey)
        black, white = (self.value + end * (self.white - self.value) for end in _ENDS)
        # The nulls of speckle are sharp too, so they are closed first.
        sharp = (grey - _lowest(_highest(grey, 1), 2) > self.jump) & ~coloured
        equal = [grey == other for other in ring(grey, math.nan)]
        alike = (astype(a & b, "uint8") for a, b in zip(equal, ring(sharp, False), strict=True))
        ground = _highest(_lowest(_highest(grey, 1), 4), 3)
        drawn = sharp & ((grey > white) | (ground < black) | (reduce(add, alike) > 1))
        ink = _highest(xp.where(drawn, grey, -math.inf), 7)  # a stroke goes on over bright tissue
        beside = (grey == ink) | (grey > white) | (grey == self.value)
        return _near(drawn, 1) | (beside & (ink > -math.inf))

    def _is_gap(self, grey: Array, black: Array, tissue: Array) -> Array:
        """Where echoes merely died away: tissue lies around it, and is not cut off at its edge."""
        core = Tile.whole(grey).core
        is_soft = soft_rim(black, tissue, grey < self.value + self.jump, core) > 0
        return is_soft & (nearby(tissue, core) > _ENCLOSED)

    def marks(self, tile: Tile) -> Array | None:
        grey = as_grey(tile).pixels
        coloured, flat = self._coloured(tile.pixels, grey), _highest(grey, 2) == _lowest(grey, 2)
        # In a small black area, the echoes were merely too weak. A large one is fill.
        marks = coloured | self._drawn(grey, coloured) | (_near(flat, 2) & (grey > self.value))
        if (fill := super().marks(tile)) is not None:
            marks |= fill & ~self._is_gap(grey, fill, ~(marks | fill))
        return marks if marks.any() else None


def _tint(pixels: np.ndarray, span: float) -> tuple[np.ndarray, float]:
    """Of (N, C) pixels that are not black, and how far from it they usually lie."""
    grey, least = pixels.mean(1, keepdims=True), _LEAST_COLOUR * span
    is_grey = np.mean(np.ptp(pixels, axis=1) <= 2 * least) > 0.25  # Doppler may cover most
    tint = np.ones(pixels.shape[1]) if is_grey else np.median(pixels / grey, axis=0)
    tint /= tint.mean()
    return tint, least + 4 * float(np.quantile(abs(pixels - grey * tint).max(1), 0.25))


def with_graphics(group: Group, limits: tuple[float, float] | None) -> Group:
    """The group as one grey image, of which only the tissue is data."""
    sample = side_by_side(group.samples)
    grey = as_grey(sample)
    values = np.where(data_of(grey), grey.pixels, np.nan)[..., 0]
    if np.isnan(values).all():
        return group
    # The brightest value may be tissue's own.
    black, top = float(np.nanmin(values)), limits[1] if limits else math.inf
    white = min(black + 1.2 * (float(np.nanmax(values)) - black), top)
    lit = values > black + _ENDS[0] * (white - black)
    steps = (abs(np.diff(np.where(lit, values, np.nan), axis=axis)) for axis in (1, 2))
    step = max(np.median(each[each > 0]) if (each > 0).any() else 0 for each in steps)
    tint, colour = _tint(sample.pixels[lit | ~lit.any()], white - black)
    graphics = Graphics(
        black, True, white=white, jump=_JUMP * float(step), tint=tint, colour=colour
    )
    samples = [as_grey(without_fills(tile, [graphics])) for tile in group.samples]
    return replace(group, samples=samples, fills=(graphics,), tint=tint if len(tint) > 1 else None)
