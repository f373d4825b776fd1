"""One window of a series: its noise, its atoms, and the frames that gain from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.series.levels import corrections
from fewatoms.noise.series.scales import Scales, at_level
from fewatoms.stages.series.atoms import Coefficients, learned, risks, risks_with
from fewatoms.stages.series.courses import denoised_courses
from fewatoms.stages.series.events import Events

_LEAST_GAIN = 0.8, 1.8
"""In dB of foreseen gain: where a frame begins to be mixed, and where it is no longer also denoised
alone."""
_MOST_GAIN = 1.08
"""On a map's contrast. More would bring back the noise that a faint map has kept."""
_DETAILED = 0.1
"""The risk from which a frame has enough detail to gain from a handicap's other ways."""
_CROWDING = 1.0
"""In dB, with an atom for each frame: mixtures of pictures are less sparse than is foreseen."""

MapDenoiser = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes (count, Z, Y, X, C) images and the level of their noise, (Z, Y, X) or one each."""


class Window(NamedTuple):
    sizes: np.ndarray
    """(T,): the level of each frame's noise."""
    spread: np.ndarray
    """(Z, Y, X): a factor on it."""
    correction: tuple[np.ndarray, np.ndarray] | None
    """The factors that measuring has put into these two."""
    members: np.ndarray
    """The frames that the atoms run along."""
    atoms: np.ndarray
    shares: np.ndarray
    """(T,): from 0 for a frame that is better denoised alone, to 1."""
    risks: np.ndarray
    """(2, T): the foreseen errors, alone and in the end."""


def _separable(level: np.ndarray | None, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Any other scaling would change the frames' signals differently, and so raise their rank."""
    if level is None:
        return np.ones(shape[0], np.float32), np.ones(shape[1:4], np.float32)
    variance = level[..., 0] ** 2
    frames = variance.mean((1, 2, 3))
    return np.sqrt(frames), np.sqrt(np.tensordot(1 / frames, variance, 1) / len(frames))


def _means(x: np.ndarray) -> np.ndarray:
    """(T, C)"""
    rows = x.reshape(len(x), -1, x.shape[4])
    return np.full(rows.shape[1], 1 / rows.shape[1], np.float32) @ rows


def _standard(x: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames without their means and with equal noise, and those means."""
    rows, means = x.reshape(len(x), -1, x.shape[4]), _means(x)
    return ((rows - means[:, None]) / sizes[:, None, None]).reshape(x.shape), means


@dataclass(frozen=True, eq=False)
class Learner:
    noise: GaussianNoise
    measures: bool = False
    """Whether the noise's level is an estimate, which the frames may correct."""
    handicap: float = 0.0
    """In dB: what a frame that is denoised alone gains in ways that the maps do not."""
    fixed: float = 0.0
    """The variance of noise that is the same in every frame, over that of the rest."""
    keeps_sizes: bool = False
    """Whether each map gets back the contrast that denoising took, as a measurement needs."""

    @cached_property
    def _scales(self) -> Scales:
        return Scales(self.noise)

    @cached_property
    def _events(self) -> Events:
        return Events(self.noise)

    def examine(self, x: np.ndarray, level: np.ndarray | None) -> Window:
        (sizes, spread), correction = _separable(level, x.shape), None
        details = self._scales.details(x - _means(x)[:, None, None, None])
        if self.measures:
            correction = corrections([*islice(at_level(details, sizes, spread), 2)], *x.shape[2:4])
            sizes, spread = sizes * correction[0], spread * correction[1]
        values, ends = Coefficients.of([*at_level(details, sizes, spread)])

        def attempt(members: np.ndarray) -> Window:
            own = values if len(members) == len(x) else values[members]
            atoms, (least, full) = learned(Coefficients(own, ends), 1 / sizes[members]), _LEAST_GAIN
            others, (alone, mixed) = np.delete(range(len(x)), members), np.empty((2, len(x)))
            alone[others] = mixed[others] = risks(values[others])
            alone[members], mixed[members] = risks_with(own, atoms)
            gains = 10 * np.log10(alone / mixed) - self.handicap * (alone / _DETAILED).clip(max=1)
            gains -= _CROWDING * (atoms.shape[1] - 1) / len(atoms)
            shares = ((gains - least) / (full - least)).clip(0, 1).astype(np.float32)
            both = np.stack([alone, alone + shares * (mixed - alone)])
            return Window(
                sizes, spread, correction, members, atoms.astype(np.float32), shares, both
            )

        window = attempt(np.arange(len(x)))
        # A frame that gains nothing may be a quiet one that helps, or a stranger that hinders.
        if 2 <= len(rest := np.flatnonzero(window.shares)) < len(x):
            without = attempt(rest)
            if without.risks[1, rest].sum() < 1.05 * window.risks[1, rest].sum():
                return without
        return window

    def denoised(
        self,
        x: np.ndarray,
        window: Window,
        maps: MapDenoiser,
        events: MapDenoiser,
        seen: np.ndarray | None = None,
    ) -> np.ndarray:
        """The members among the frames x.

        `seen` is the share of the frames that show each pixel. The others hold the mean of those.
        """
        sizes, spread, atoms = window.sizes[window.members], window.spread, window.atoms
        white, means = _standard(x[window.members], sizes)
        rows, shape = white.reshape(len(white), -1), white.shape[1:]
        found, own = self._own_parts(rows, shape, window, events)
        rows[found] -= own

        shared = self.fixed + (0 if seen is None else (1 / seen - 1) / len(atoms))
        level = spread * np.sqrt(1 + atoms.sum(0)[:, None, None, None] ** 2 * shared)
        measured = atoms.T @ rows
        codes = maps(measured.reshape(-1, *shape), level)
        codes = _standard(codes, np.ones(len(codes), np.float32))[0].reshape(len(codes), -1)
        if self.keeps_sizes:
            sizes_now = np.einsum("kn,kn->k", codes, codes) + 1e-9
            codes *= (np.einsum("kn,kn->k", codes, measured) / sizes_now).clip(1, _MOST_GAIN)[
                :, None
            ]
        # Clean maps say better where each atom is, and so what its course is.
        exact = codes.astype(np.float64)
        inverse = np.linalg.inv(exact @ exact.T + np.eye(len(codes)))
        change = ((rows - atoms @ measured) @ codes.T) @ inverse
        noisy = inverse @ exact * np.broadcast_to(spread[..., None], shape).ravel()
        courses = denoised_courses(atoms + change, np.linalg.norm(noisy, axis=1) + 1e-12)

        result = courses.astype(np.float32) @ codes
        result[found] += own
        error = float(sizes.min() * np.sqrt(np.mean(spread**2) / spread.size))
        means = denoised_courses(means, np.array([error], np.float32))
        result = result.reshape(len(rows), -1, shape[3]) * sizes[:, None, None] + means[:, None]
        return result.reshape(white.shape)

    def _own_parts(
        self, rows: np.ndarray, shape: tuple[int, ...], window: Window, events: MapDenoiser
    ) -> tuple[list[int], np.ndarray]:
        """The frames that hold more than the atoms explain, and that, denoised.

        It is taken out before the maps are made, so that none of it reaches the other frames.
        """
        atoms, spread = window.atoms, window.spread
        left = rows - atoms @ (atoms.T @ rows)
        if not (found := self._events.frames(left.reshape(-1, *shape) / spread[..., None], atoms)):
            return found, left[:0]
        if 2 * len(found) > len(atoms) - atoms.shape[1] > 4:
            # Too few frames are left to tell the rest by.
            found = np.flatnonzero((atoms**2).sum(1) < 0.8).tolist()
            own, variances = left[found], 1 - (atoms[found] ** 2).sum(1)
        else:
            shared = atoms[found] @ atoms[found].T
            inverse = np.linalg.inv(np.eye(len(found), dtype=np.float32) - shared)
            own, variances = inverse @ left[found], inverse.diagonal()
        sigmas = np.sqrt(variances)[:, None]
        own = events((own / sigmas).reshape(-1, *shape), spread)
        return found, sigmas * own.reshape(len(found), -1)
