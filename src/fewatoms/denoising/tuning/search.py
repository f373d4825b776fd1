"""Choosing a denoiser's settings from the noisy image alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fewatoms.base.devices import DeviceName, chosen
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Stage
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.analysis.findings import Group, Problem
from fewatoms.denoising.build import Builder
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.denoising.tuning.risk import Fold, doubt, folds, risk
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.methods.ksvd import KSVD
from fewatoms.methods.unrolled import Unrolled

STRENGTHS = 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 1.8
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
        return {"method": method.name, "strength": self.denoiser.strength, **method.tuned}


@dataclass(frozen=True)
class Tuning:
    scores: tuple[Score, ...]
    """Of each setting that was tried, the best first."""

    @property
    def denoiser(self) -> Denoiser:
        return self.scores[0].denoiser


def _stage_for(builder: Builder, group: Group, fold: Fold) -> Stage:
    problem = Problem(fold.noise, fold.samples)
    return builder.at_strength(group, problem, builder.settings.chosen_method)[1]


def _starts(denoiser: Denoiser) -> list[Denoiser]:
    methods = (Unrolled(), KSVD()) if denoiser.method == "auto" else (denoiser.chosen_method,)
    return [replace(denoiser, method=method) for method in methods]


def _axes(start: Denoiser, flat_grey: bool) -> dict[str, Sequence[Any]]:
    """The settings that are still open, with their values."""
    axes = start.chosen_method.tuning_grid(flat_grey)
    return axes | {"strength": STRENGTHS} if start.strength == 1 else axes


def _changed(denoiser: Denoiser, name: str, value: Any) -> Denoiser:
    if name == "strength":
        return replace(denoiser, strength=value)
    method: Any = denoiser.chosen_method
    return replace(denoiser, method=replace(method, **{name: value}))


def _descend(start: Denoiser, score: Callable[[Denoiser], Score], flat_grey: bool) -> None:
    """Walk along each setting in turn for as long as the error falls."""
    best = score(start)
    for name, values in _axes(start, flat_grey).items():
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
    device: DeviceName | None = None,
) -> Tuning:
    """Search the settings that `denoiser` leaves at their defaults. `callback` gets each score."""
    # What JPEG lost is no added noise, so only the image's own noise can be scored.
    where = chosen(device, image.pixels)
    findings = analyse(replace(image, jpeg=None), denoiser, threads, where)
    problems = [(group, problem) for group in findings.groups if (problem := group.problem)]
    if not problems:
        raise InputError("found no noise to tune for: give its sigma, or a flat region")
    problems = problems[:: -(-len(problems) // _MOST_GROUPS)]
    flat_grey = findings.depth == 1 and all(len(group.channels) == 1 for group, _ in problems)
    share = _SCORED_PIXELS // len(problems) // (1 if flat_grey else 2)
    # A child stream: test noise drawn from the same seed would otherwise be its own probe.
    rng = np.random.default_rng(rng).spawn(1)[0]
    groups = [(group, folds(each, share, rng)) for group, each in problems]
    margin = max(doubt(problem.noise) for _, problem in problems)
    scores: list[Score] = []
    at_default: dict[str, float] = {}

    def score(candidate: Denoiser) -> Score:
        builder = Builder(findings, candidate, where, threads)
        risks = [risk(each, partial(_stage_for, builder, group), threads) for group, each in groups]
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
