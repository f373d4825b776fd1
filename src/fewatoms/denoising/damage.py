"""Fits the stages that repair what is not Gaussian noise: holes, impulses and JPEG's blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fewatoms.denoising import deblocking
from fewatoms.denoising.holes import FillHoles, filled
from fewatoms.denoising.inpainting import Annealing, Inpaint, RemoveImpulses, first_guess
from fewatoms.image import JpegCoding
from fewatoms.noise import NoiseModel
from fewatoms.noise.impulses import Impulses, find_impulses
from fewatoms.noise.neighbours import box_sum
from fewatoms.tile import Stage, Tile

Build = Callable[[NoiseModel, Sequence[Tile]], Stage]

_INPAINTING_PASSES = 16
_FIRST_SIGMA, _LAST_SIGMA = 0.2, 0.04
"""Of annealing, as shares of the picture's range."""


def fit(
    samples: Sequence[Tile],
    *,
    estimate: Callable[[Sequence[Tile]], NoiseModel],
    build: Build,
    impulses: str = "auto",
    jpeg: JpegCoding | None = None,
    inpaint: bool = False,
    strength: float = 1.0,
) -> tuple[Stage | None, NoiseModel, list[str]]:
    """The whole stage for an image with these windows, its own noise, and what else was found.

    `build` makes the stage for a noise model, from windows without holes. A stage of None means
    that there is nothing to do. With `inpaint` the stage only fills the pixels that are not valid.
    """
    if inpaint:
        noise = estimate(samples)
        whole = [filled(sample) for sample in samples]
        return Inpaint(_annealing(whole, noise, build, _INPAINTING_PASSES)), noise, []

    # JPEG smears an impulse over its block, so a lone pixel in such a file is part of the picture.
    if found := find_impulses(samples, kind="none" if jpeg and impulses == "auto" else impulses):
        masked = [found.masked(sample) for sample in samples]
        noise = estimate(list(map(_imputed, masked, samples)))
        return _without_impulses(found, masked, noise, build), noise, [found.describe()]

    noise = estimate(samples)
    whole = [filled(sample) for sample in samples]
    if jpeg and (step := deblocking.typical_step(jpeg.tables[0])) > deblocking.FINEST_STEP:
        stage = build(deblocking.with_quantisation(noise, jpeg), whole)
        stage = deblocking.KeepConsistent.around(stage, jpeg, noise, strength)
        return FillHoles(stage), noise, [f"JPEG artefacts (steps of about {step:.0f})"]
    return FillHoles(build(noise, whole)) if noise.sigma > 0 else None, noise, []


def _imputed(masked: Tile, sample: Tile) -> Tile:
    """The sample with plausible noisy values for its impulses, since a smooth fill would make the
    noise look weak and correlated. Each takes a local mean, and a near pixel's noise."""
    sound, rng = masked.valid, np.random.default_rng(0)
    data = np.where(sound, masked.pixels, 0)
    counts = box_sum(sound.view(np.uint8), 2)
    means = np.where(counts > 0, box_sum(data, 2) / counts.clip(min=1), filled(masked).pixels)
    z, y, x, c = np.nonzero(~sound)
    noise, waiting = np.zeros(len(z)), np.arange(len(z))
    for _ in range(16):
        rows, columns = (
            (at[waiting] + rng.integers(-3, 4, len(waiting))).clip(0, size - 1)
            for at, size in zip((y, x), sound.shape[1:3], strict=True)
        )
        donors = z[waiting], rows, columns, c[waiting]
        noise[waiting] = (data[donors] - means[donors]) * sound[donors]
        waiting = waiting[~sound[donors]]
    data[z, y, x, c] = means[z, y, x, c] + noise * rng.choice([-1, 1], len(z))
    return replace(sample, pixels=data)


def _annealing(
    samples: Sequence[Tile], noise: NoiseModel, build: Build, passes: int, revise: bool = False
) -> Annealing:
    values = np.concatenate([sample.pixels.ravel()[::7] for sample in samples])
    span = float(np.ptp(np.percentile(values, [0.5, 99.5])) or np.ptp(values)) or 1.0
    last = float(np.hypot(_LAST_SIGMA * span, noise.sigma))
    first = max(_FIRST_SIGMA * span, 1.5 * last)
    sigmas = np.geomspace(first, last, passes + 1)[1:]
    stage = build(NoiseModel.white(last, samples[0].pixels.shape[-1]), samples)
    tolerances = np.hypot(1.5 * sigmas, 2 * noise.sigma).tolist() if revise else ()
    return Annealing(stage, tuple((sigmas / last).tolist()), tuple(tolerances))


def _passes(impulses: Impulses, noise: NoiseModel) -> int:
    """Each costs as much as denoising, which a few hot pixels are not worth."""
    if impulses.are_guessed:
        return 6
    passes = int(np.searchsorted([0.002, 0.02, 0.1, 0.2, 0.4, 0.5, 0.6], impulses.density))
    return passes if noise.sigma > 0 else passes + 1


def _without_impulses(
    impulses: Impulses, masked: Sequence[Tile], noise: NoiseModel, build: Build
) -> Stage:
    whole = [replace(tile, pixels=first_guess(tile), valid=None) for tile in masked]
    inner = build(noise, whole) if noise.sigma > 0 else None
    passes = _passes(impulses, noise)
    annealing = _annealing(whole, noise, build, passes, impulses.are_guessed) if passes else None
    return RemoveImpulses(impulses, annealing, inner)
