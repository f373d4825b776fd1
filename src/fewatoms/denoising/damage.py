"""Fits the stages that repair what is not Gaussian noise: holes, impulses and JPEG's blocks."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fewatoms.base.parallel import map_threads
from fewatoms.base.tile import Stage, Tile
from fewatoms.image import JpegCoding
from fewatoms.methods.unrolled import Unrolled
from fewatoms.noise import NoiseModel
from fewatoms.noise.impulses.detection import Impulses, data_of, find_impulses
from fewatoms.noise.impulses.statistics import roughness
from fewatoms.stages import stabilise
from fewatoms.stages.holes import FillHoles, filled
from fewatoms.stages.inpainting import Annealing, Inpaint, RemoveImpulses, first_guess, thinned
from fewatoms.stages.jpeg import FINEST_STEP, KeepConsistent, typical_step, with_quantisation

Estimate = Callable[[Sequence[Tile]], NoiseModel]
Build = Callable[[NoiseModel, Sequence[Tile]], Stage]

_INPAINTING_PASSES = 16
_REVISING_PASSES = 6
_PASS_DENSITIES = 0.002, 0.02, 0.1, 0.2, 0.4, 0.5, 0.6
"""Impulses get one pass for each of these that they exceed. A pass costs as much as denoising."""
_SIGMAS, _REVISING_SIGMAS = (0.2, 0.04), (0.45, 0.06)
"""Where annealing starts and ends, as shares of the picture's range. It starts higher where the
first passes must also wipe out impulses that are not yet marked."""


def fit(
    samples: Sequence[Tile],
    *,
    estimate: Estimate,
    build: Build,
    impulses: str = "auto",
    jpeg: JpegCoding | None = None,
    inpaint: bool = False,
    strength: float = 1.0,
    threads: int | None = None,
) -> tuple[Stage | None, NoiseModel, list[str]]:
    """The whole stage for an image with these windows, its own noise, and what else was found.

    `build` makes the stage for a noise model, from windows whose holes are filled. A stage of
    None means that there is nothing to do. With `inpaint` it only fills what is not valid.
    """
    if inpaint:
        noise = estimate(samples)
        # With the mask kept, atoms are not learned from the holes that they are meant to close.
        masked = [replace(filled(sample), valid=sample.valid) for sample in samples]
        annealing = _annealing(masked, noise.sigma, build, _INPAINTING_PASSES)
        return Inpaint(annealing, float(np.mean([t.pixels.mean() for t in masked]))), noise, []

    # JPEG smears an impulse over its block, so a lone pixel in such a file is part of the picture.
    if found := find_impulses(samples, kind="none" if jpeg and impulses == "auto" else impulses):
        return *_remove_impulses(found, samples, estimate, build, threads), [found.describe()]

    noise = estimate(samples)
    whole = [filled(sample) for sample in samples]
    if jpeg and (step := typical_step(jpeg.tables[0])) > FINEST_STEP:
        stage = build(with_quantisation(noise, jpeg), whole)
        stage = KeepConsistent.around(stage, jpeg, noise, strength)
        return FillHoles(stage), noise, [f"JPEG artefacts (steps of about {step:.0f})"]
    return FillHoles(build(noise, whole)) if noise.sigma > 0 else None, noise, []


def _annealing(
    samples: Sequence[Tile], sigma: float, build: Build, passes: int, revise: bool = False
) -> Annealing:
    values = np.concatenate([sample.pixels.ravel()[::7] for sample in samples])
    span = float(np.ptp(np.percentile(values, [0.5, 99.5])) or np.ptp(values)) or 1.0
    high, low = _REVISING_SIGMAS if revise else _SIGMAS
    last = float(np.hypot(low * span, sigma))
    sigmas = np.geomspace(max(high * span, 1.5 * last), last, passes + 1)[1:]
    stage = build(NoiseModel.white(last, samples[0].pixels.shape[-1]), samples)
    tolerances = np.hypot(sigmas, 2 * sigma).tolist() if revise else ()
    return Annealing(stage, tuple((sigmas / last).tolist()), tuple(tolerances))


def _build_unrolled(noise: NoiseModel, samples: Sequence[Tile]) -> Stage:
    return stabilise.fit(Unrolled(), noise, samples)[1]


def _noise_between(
    repaired: Sequence[Tile], samples: Sequence[Tile], density: float, estimate: Estimate
) -> NoiseModel:
    """The noise of the sound pixels. The repaired ones have none, so they are given their share."""
    pairs = list(zip(repaired, samples, strict=True))
    diluted = estimate([replace(sample, pixels=tile.pixels) for tile, sample in pairs])
    if density < _PASS_DENSITIES[1] or diluted.sigma == 0:
        return diluted
    rng, noisy = np.random.default_rng(0).spawn(1)[0], []
    for tile, sample in pairs:
        pixels, missing = tile.pixels.copy(), ~data_of(tile)
        pixels[missing] += rng.normal(0, diluted.std(pixels[missing]) / np.sqrt(1 - density))
        noisy.append(replace(sample, pixels=pixels))
    return estimate(noisy)


def _remove_impulses(
    impulses: Impulses,
    samples: Sequence[Tile],
    estimate: Estimate,
    build: Build,
    threads: int | None,
) -> tuple[Stage, NoiseModel]:
    revise = impulses.are_guessed
    passes = _REVISING_PASSES if revise else bisect(_PASS_DENSITIES, impulses.density)
    masked = [impulses.masked(sample) for sample in samples]
    repaired = [replace(tile, pixels=first_guess(tile)) for tile in masked]
    if passes:
        # The noise is the image's, whatever the method, so a fixed one repairs the sample.
        rough = float(np.median([roughness(tile.pixels, data_of(tile))[0] for tile in masked]))
        annealing = _annealing(repaired, rough, _build_unrolled, (passes + 1) // 2, revise)
        pairs = zip(masked, map(data_of, samples), strict=True)
        repaired = list(map_threads(lambda pair: annealing(*pair), pairs, threads))
    noise = _noise_between(repaired, samples, impulses.density, estimate)
    whole = [replace(tile, valid=None) for tile in repaired]
    inner = build(noise, [thinned(t, impulses) for t in whole]) if noise.sigma > 0 else None
    passes += inner is None
    final = _annealing(whole, noise.sigma, build, passes, revise) if passes else None
    return RemoveImpulses(impulses, final, inner), noise
