"""Learning a denoiser from images, to apply it to others."""

from collections.abc import Iterable
from dataclasses import replace

from fewatoms.base.devices import DeviceName, chosen
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.build import Builder, examples
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.methods.protocol import Scene
from fewatoms.stages import volumes


def learn(
    images: Iterable[Image],
    denoiser: Denoiser,
    keep_noise: bool,
    threads: int | None,
    device: DeviceName | None = None,
) -> Denoiser:
    """The denoiser with its method fitted to all the images, and perhaps the first one's noise."""
    method = denoiser.chosen_method
    scenes: list[Scene] = []
    samples: list[Tile] = []
    for image in images:
        where = chosen(device, image.pixels)
        findings = analyse(image, denoiser, threads, where, whole_colour=True)
        builder = Builder(findings, denoiser, where, threads)
        for group in findings.groups if method.learns else ():
            if (problem := group.problem) and (standardise := builder.standardiser(group, problem)):
                scenes.append(builder.scene(group, standardise))
                colours = builder.colours(group, problem, standardise)
                samples += examples(problem, standardise, colours)
        if keep_noise:
            models = {findings.numbers(group)[0]: group.noise for group in findings.groups}
            denoiser, keep_noise = denoiser.with_noise(models), False
    if not method.learns:
        return denoiser
    if not scenes:
        raise InputError("found no noise to learn at: give the sigma that the atoms are meant for")
    if len({(scene.noise.channels, scene.depth > 1) for scene in scenes}) > 1:
        raise InputError("one dictionary cannot serve grey and colour, or planes and volumes")
    with serial_blas():
        method = method.fit(samples, volumes.measured(scenes[0], samples), threads)
    return replace(denoiser, method=method)
