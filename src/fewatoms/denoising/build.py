"""From findings and a method to the pipeline. This is the one list of stages."""

from dataclasses import dataclass, replace
from typing import cast

from fewatoms.base.devices import Device, DeviceName, chosen
from fewatoms.base.memory import reuse_freed_memory
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Stage, Tile, Unchanged
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.analysis.findings import Findings, Group, Problem
from fewatoms.denoising.series.stages import has_plane_maps, mixing
from fewatoms.denoising.series.tiles import SeriesPipeline
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Branch, Pipeline
from fewatoms.image import Image
from fewatoms.methods.protocol import Method, Scene
from fewatoms.noise import NoiseModel
from fewatoms.noise.laws import Echoes, is_lopsided
from fewatoms.stages import grain, pyramid, volumes
from fewatoms.stages.blend import Blend
from fewatoms.stages.fading import FadeOut
from fewatoms.stages.faint import KeepFaint, KeepStars
from fewatoms.stages.holes import FillHoles
from fewatoms.stages.inpainting import RemoveImpulses, Schedule, passes_for
from fewatoms.stages.jpeg import KeepConsistent
from fewatoms.stages.mosaic.hot_sites import RepairSites
from fewatoms.stages.mosaic.stage import Colours, InColour
from fewatoms.stages.points import KeepPoints, Points
from fewatoms.stages.speckle import Symmetrise
from fewatoms.stages.stabilise import Stabilise, Standardiser
from fewatoms.stages.tint import Tinted

_CORRELATED = 0.3
_FAINT = {"x-ray": "lesions", "sky": "stars"}


def plan(
    image: Image, settings: Settings, threads: int | None = None, device: DeviceName | None = None
) -> tuple[Findings, Pipeline]:
    """Both steps of the first pass."""
    reuse_freed_memory()
    where = chosen(device, image.pixels)
    if settings.strength == 0 and not image.unsuitable:
        findings = Findings.declared(image).noting("passed through at strength 0")
    else:
        findings = analyse(image, settings, threads, where)
    return findings, build(findings, settings.chosen_method, settings, where, threads)


def build(
    findings: Findings,
    method: Method,
    settings: Settings,
    device: Device | None = None,
    threads: int | None = None,
) -> Pipeline:
    builder = Builder(findings, settings, device, threads)
    with serial_blas():
        groups = (each for each in findings.groups if each.is_damaged or findings.image.pattern)
        branches = [builder.branch(group, method) for group in groups]
    return SeriesPipeline.around(Pipeline.of(findings, branches, device), findings)


@dataclass(frozen=True)
class Builder:
    """Each step wraps the stage so far, so the lists read from the inside out."""

    findings: Findings
    settings: Settings
    device: Device | None = None
    threads: int | None = None

    @property
    def keeps_faint(self) -> bool:
        keep_faint = self.settings.keep_faint
        return self.findings.image.scientific if keep_faint is None else bool(keep_faint)

    def branch(self, group: Group, method: Method) -> Branch:
        """All the stages of one group of channels."""
        inner = None
        if problem := group.problem:
            method, inner = self.at_strength(group, problem, method, mixes=True)
        if group.impulses:
            annealing = None
            if passes := passes_for(group.impulses) + (inner is None):
                sigma, guessed = group.noise.sigma, group.impulses.are_guessed
                schedule = Schedule.of(group.repaired, sigma, passes, guessed)
                problem = Problem(schedule.noise, group.repaired)
                method, stage = self.noise_stage(group, problem, method)
                annealing = schedule.around(stage)
            return Branch.of(group, RemoveImpulses(group.impulses, annealing, inner), method)
        stage = inner or Unchanged()
        if group.jpeg:
            stage = KeepConsistent.around(stage, group.jpeg, group.noise, self.settings.strength)
        if group.mosaic and self.settings.impulses != "none":
            standardise = Standardiser.of(group.noise, group.repaired)
            stage = RepairSites(stage, group.mosaic.pattern, standardise) if standardise else stage
        stage = FillHoles(stage)
        if isinstance(group.noise.transform, Echoes) and group.fills:
            black = group.fills[0].value
            stage = FadeOut(stage, black, black + 1.5 * group.noise.sigma)
        return Branch.of(group, stage if group.tint is None else Tinted(stage, group.tint), method)

    def at_strength(
        self, group: Group, problem: Problem, method: Method, mixes: bool = False
    ) -> tuple[Method, Stage]:
        """`mixes` says that the stage will see the group's frames or bands, and not one image."""
        if mixes and group.series and not method.learns:  # the frames' slices are all alike
            problem = problem._replace(samples=problem.samples[:: len(problem.samples) // 8 + 1])
        method, stage = self.noise_stage(group, problem, method)
        if mixes and (group.series or group.bands) and isinstance(stage, Stabilise):
            maps: Stage = stage
            if has_plane_maps(group, self.findings, method):
                planes = replace(self.findings.image, aligned_slices=False)
                builder = replace(self, findings=replace(self.findings, image=planes))
                maps = builder.noise_stage(group, problem, method)[1]
            stage = mixing(
                group, problem, self.findings, stage, cast(Stabilise, maps), self.keeps_faint
            )
        if isinstance(stage, Stabilise):
            told = stage.standardise
            stage = replace(stage, inner=Symmetrise.around(stage.inner, told.noise, told.unit))
        share = min(self.settings.strength, 1) * group.trust
        return method, Blend(stage, share) if share < 1 else stage

    def noise_stage(self, group: Group, problem: Problem, method: Method) -> tuple[Method, Stage]:
        """The method fitted to the problem, and the stages that remove its noise."""
        if (standardise := self.standardiser(group, problem)) is None:
            return method, Unchanged()
        scene, colours = self.scene(group, standardise), self.colours(group, problem, standardise)
        needed = method.learns or scene.depth > 1
        samples = examples(problem, standardise, colours) if needed else []
        points = Points.of(standardise.scene.noise, problem.samples, standardise)
        if group.has_outliers:
            samples = [points.aside(sample)[0] for sample in samples]
        scene = volumes.measured(scene, samples)
        method = method.fit(samples, scene, self.threads)
        stage = volumes.stage_of(method, scene)
        stage = pyramid.around(stage, method, scene)
        if colours:
            stage = InColour.around(stage, method, colours)
        if self.keeps_faint:
            stage = self.with_faint(stage, scene, problem.noise)
        if group.keeps_points:
            stage = KeepPoints(stage, points)
        return method, Stabilise(stage, standardise, group.lift)

    def with_faint(self, stage: Stage, scene: Scene, noise: NoiseModel) -> Stage:
        """What is faint depends on the instrument, unless the settings name it."""
        faint, modality = self.settings.keep_faint, self.findings.image.modality
        if not isinstance(faint, str):
            is_ct = not modality and scene.noise.is_back_projected
            faint = "lesions" if is_ct else _FAINT.get(modality, "spots")
        if faint == "lesions":  # restoring only some blobs would make an observer less sure
            return grain.LeaveGrain(stage, grain.FOR_LESIONS)
        if faint == "stars":
            return grain.LeaveGrain(KeepStars(stage, scene.noise), grain.FOR_STARS)
        # Speckle clumps more often than Gaussian noise, and its clumps are no spots.
        return KeepFaint(stage, scene.noise.scaled(1.3 if is_lopsided(noise.transform) else 1))

    def standardiser(self, group: Group, problem: Problem) -> Standardiser | None:
        chroma = self.settings.chroma_strength if group.is_picture else 1.0
        strength = max(self.settings.strength, 1)
        if group.levels and group.noise.gaussian.neighbour_correlation > _CORRELATED:
            strength *= self.settings.chosen_method.margin
        return Standardiser.of(problem.noise, problem.samples, strength, chroma, problem.field)

    def scene(self, group: Group, standardise: Standardiser) -> Scene:
        depth, ratio = 1 if group.mosaic else self.findings.depth, self.findings.slice_ratio
        return replace(standardise.scene, depth=depth, slice_ratio=ratio, device=self.device)

    def colours(self, group: Group, problem: Problem, standardise: Standardiser) -> Colours | None:
        chroma = self.settings.chroma_strength
        return group.mosaic and Colours.of(*group.mosaic, problem.samples, standardise, chroma)


def examples(problem: Problem, standardise: Standardiser, colours: Colours | None) -> list[Tile]:
    """The samples as the method will see them."""
    samples = map(standardise, problem.samples)
    return list(map(colours.grey, samples) if colours else samples)
