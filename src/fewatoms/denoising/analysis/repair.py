"""Measuring the noise of a sample that has impulses, which must be filled first."""

from dataclasses import replace

import numpy as np

from fewatoms.base.arrays import Array
from fewatoms.base.devices import Device, run_on
from fewatoms.base.parallel import map_threads
from fewatoms.base.tile import Tile, data_of
from fewatoms.denoising.analysis.findings import Findings, Group
from fewatoms.denoising.analysis.measuring import with_noise
from fewatoms.denoising.analysis.reference import reference_denoiser
from fewatoms.denoising.settings import Settings
from fewatoms.noise.impulses.detection import Impulses
from fewatoms.noise.impulses.statistics import roughness
from fewatoms.stages.inpainting import Annealing, Schedule, first_guess, passes_for

_SPARSE = 0.02
"""Filling fewer pixels than this hardly lowers the noise."""


def between_impulses(
    group: Group, findings: Findings, settings: Settings, threads: int | None
) -> Group:
    """The group with its samples repaired, and the noise of their sound pixels."""
    assert group.impulses
    density = group.impulses.density
    repaired = _repaired(group.samples, group.impulses, threads, findings.device)
    pairs = list(zip(repaired, group.samples, strict=True))
    samples = [replace(sample, pixels=tile.pixels) for tile, sample in pairs]
    found = with_noise(replace(group, samples=samples), findings, settings, threads)
    noise = found.noise
    if density >= _SPARSE and noise.sigma > 0:
        # The filled pixels have no noise, so they are given their share.
        rng, samples = np.random.default_rng(0).spawn(1)[0], []
        for tile, sample in pairs:
            pixels, missing = tile.pixels.copy(), ~data_of(tile)
            pixels[missing] += rng.normal(0, noise.std(pixels[missing]) / np.sqrt(1 - density))
            samples.append(replace(sample, pixels=pixels))
        found = with_noise(replace(group, samples=samples), findings, settings, threads)
        found = replace(found, field=None, levels=None)  # tiles get no such share
    return replace(
        found, samples=group.samples, repaired=[replace(tile, valid=None) for tile in repaired]
    )


def _repaired(
    samples: list[Tile], impulses: Impulses, threads: int | None, device: Device | None
) -> list[Tile]:
    """Only the pixels that were sound stay valid."""
    masked = [impulses.masked(sample) for sample in samples]
    guessed = [replace(tile, pixels=first_guess(tile)) for tile in masked]
    if not (passes := passes_for(impulses)):
        return guessed
    sigma = float(np.median([roughness(tile.pixels, data_of(tile))[0] for tile in masked]))
    schedule = Schedule.of(guessed, sigma, (passes + 1) // 2, impulses.are_guessed)
    annealing = schedule.around(reference_denoiser(schedule.noise, guessed))
    data = list(map(data_of, samples))
    if device:
        return _at_once(annealing, masked, data, device)
    return list(map_threads(lambda pair: annealing(*pair), zip(masked, data, strict=True), threads))


def _at_once(
    annealing: Annealing, tiles: list[Tile], data: list[np.ndarray], device: Device
) -> list[Tile]:
    """As the slices of one tile, since a single window would leave a card idle."""

    def annealed(pixels: Array, valid: Array, is_data: Array) -> tuple[Array, Array]:
        tile = annealing(replace(Tile.whole(pixels), valid=valid), is_data)
        return tile.pixels, tile.valid

    given = [tile.pixels for tile in tiles], list(map(data_of, tiles)), data
    found = (np.split(x, len(tiles)) for x in run_on(device, annealed, *map(np.concatenate, given)))
    return [replace(t, pixels=p, valid=v) for t, p, v in zip(tiles, *found, strict=True)]
