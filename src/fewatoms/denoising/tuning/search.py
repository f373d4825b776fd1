"""Choosing a denoiser's settings from the noisy image alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Stage, Tile, Unchanged
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.denoising.plan import Planner, Sampled
from fewatoms.denoising.tiling.pipeline import Group
from fewatoms.denoising.tuning.risk import Fold, doubt, folds, risk
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.methods.ksvd import KSVD
from fewatoms.methods.protocol import Method
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel
from fewatoms.noise.impulses.detection import data_of

# Each setting's values in order. The search starts at the default, which None stands for in ksvd.
STRENGTHS = 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 1.8
KSVD_GRID = {
    "patch_size": (4, 6, None, 10, 12),
    "n_atoms": (64, 128, None, 512),
    "n_nonzero": (1, 2, 4, None),
}
_SMALLER_PATCHES = 3, 5, None, 8
"""For colour and volumes, whose patches hold more values."""
_SCORED_PIXELS = 2**18
"""Half as many in colour and in volumes, where each costs more."""
_MOST_GROUPS = 4


class Score(NamedTuple):
    denoiser: Denoiser
    error: float
    """The estimated mean squared error, as a share of the noisy image's. It includes a margin
    where the setting lets more noise through than its method's default does."""

    @property
    def settings(self) -> dict[str, Any]:
        """What tuning chooses. None is the method's own choice."""
        method = self.denoiser.chosen_method
        own = {name: getattr(method, name) for name in KSVD_GRID if isinstance(method, KSVD)}
        return {"method": method.name, "strength": self.denoiser.strength, **own}


@dataclass(frozen=True)
class Tuning:
    scores: tuple[Score, ...]
    """Of each setting that was tried, the best first."""

    @property
    def denoiser(self) -> Denoiser:
        return self.scores[0].denoiser


class _Request(NamedTuple):
    noise: NoiseModel
    samples: Sequence[Tile]
    chroma: float


def _with_holes(tile: Tile, original: Tile) -> Tile:
    """`tile` may have other channels than the original: the components of a spectrum."""
    data = data_of(original).all(axis=3, keepdims=True)
    return replace(tile, valid=np.broadcast_to(data, tile.pixels.shape))


class _Requests(Planner):
    """Fits nothing, and keeps what a method would be fitted to, to try any setting on."""

    def __init__(self, image: Image, settings: Denoiser, threads: int | None) -> None:
        super().__init__(image, settings, threads)
        self.kept: list[_Request] = []
        self._of_group: list[_Request] = []

    def fit_stage(
        self, method: Method, noise: NoiseModel, samples: Sequence[Tile], chroma: float
    ) -> tuple[Method, Stage]:
        self._of_group.append(_Request(noise, samples, chroma))
        return method, Unchanged()

    def fit_group(self, sampled: Sampled) -> Group:
        self._of_group.clear()
        group = super().fit_group(sampled)
        for request in self._of_group:
            # The others only fill impulses.
            if request.noise is group.noise or len(group.channels) > 3:
                pairs = zip(request.samples, sampled.samples, strict=True)
                samples = [_with_holes(tile, original) for tile, original in pairs]
                self.kept.append(request._replace(samples=samples))
        return group


def _stage_for(planner: Planner, chroma: float, fold: Fold) -> Stage:
    return planner.fit_stage(planner.method, fold.noise, fold.samples, chroma)[1]


def _starts(denoiser: Denoiser) -> list[Denoiser]:
    methods = (Unrolled(), KSVD()) if denoiser.method == "auto" else (denoiser.chosen_method,)
    return [replace(denoiser, method=method) for method in methods]


def _axes(start: Denoiser, flat_grey: bool) -> Iterator[tuple[str, Sequence[Any]]]:
    """The settings that are still open, with their values."""
    method = start.method
    if isinstance(method, KSVD) and method.atoms is None and isinstance(method.init, str):
        grid: dict[str, Any] = KSVD_GRID | ({} if flat_grey else {"patch_size": _SMALLER_PATCHES})
        sides = [side for side in grid["patch_size"] if side is None or side >= method.stride]
        fits = {"patch_size": method.patch_shape is None, "n_nonzero": method.coder == "omp"}
        for name, values in (grid | {"patch_size": sides}).items():
            if getattr(method, name) is None and fits.get(name, True):
                yield name, values
    if start.strength == 1:
        yield "strength", STRENGTHS


def _changed(denoiser: Denoiser, name: str, value: Any) -> Denoiser:
    if isinstance(denoiser.method, KSVD) and name != "strength":
        return replace(denoiser, method=replace(denoiser.method, **{name: value}))
    return replace(denoiser, strength=value)


def _descend(start: Denoiser, score: Callable[[Denoiser], Score], flat_grey: bool) -> None:
    """Walk along each setting in turn for as long as the error falls."""
    best = score(start)
    for name, values in _axes(start, flat_grey):
        middle, before = values.index(best.settings[name]), best
        for way in values[middle + 1 :], values[:middle][::-1]:
            for value in way:
                tried = score(_changed(best.denoiser, name, value))
                if tried.error >= best.error:
                    break
                best = tried
            if best is not before:
                break


def tune(
    image: Image,
    denoiser: Denoiser,
    threads: int | None = None,
    callback: Callable[[Score], None] | None = None,
    rng: Any = 0,
) -> Tuning:
    """Search the settings that `denoiser` leaves at their defaults. `callback` gets each score."""
    # What JPEG lost is no added noise, so only the image's own noise can be scored.
    image = replace(image, jpeg=None)
    found = _Requests(image, replace(denoiser, strength=1.0), threads)
    found.pipeline()
    if not found.kept:
        raise InputError("found no noise to tune for: give its sigma, or a flat region")
    requests = found.kept[:: -(-len(found.kept) // _MOST_GROUPS)]
    flat_grey = found.depth == 1 and all(r.samples[0].pixels.shape[3] == 1 for r in requests)
    share = _SCORED_PIXELS // len(requests) // (1 if flat_grey else 2)
    # A child stream: test noise drawn from the same seed would otherwise be its own probe.
    rng = np.random.default_rng(rng).spawn(1)[0]
    groups = [(folds(r.noise, r.samples, share, rng), r.chroma) for r in requests]
    margin = max(doubt(request.noise) for request in requests)
    scores: list[Score] = []
    at_default: dict[str, float] = {}

    def score(candidate: Denoiser) -> Score:
        planner = Planner(image, candidate, threads)
        risks = [
            risk(parts, partial(_stage_for, planner, chroma), threads) for parts, chroma in groups
        ]
        error, let_through = np.mean(risks, axis=0).tolist()
        usual = at_default.setdefault(candidate.chosen_method.name, let_through)
        scores.append(Score(candidate, error + margin * max(let_through - usual, 0)))
        if callback:
            callback(scores[-1])
        return scores[-1]

    with serial_blas():
        for start in _starts(denoiser):
            _descend(start, score, flat_grey)
    return Tuning(tuple(sorted(scores, key=lambda each: each.error)))
