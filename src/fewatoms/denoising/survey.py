"""The first pass alone: measuring an image's noise, and learning from several images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from fewatoms.base.tile import Stage, Tile, Unchanged
from fewatoms.denoising.denoiser import Denoiser
from fewatoms.denoising.plan import Planner
from fewatoms.denoising.settings import Settings
from fewatoms.denoising.tiling.pipeline import Pipeline
from fewatoms.errors import InputError
from fewatoms.image import Image
from fewatoms.methods.ksvd import KSVD
from fewatoms.methods.protocol import Scene
from fewatoms.stages import volumes


@dataclass(frozen=True)
class _Recorder:
    """Stands where a method would, and keeps what that method would have learned from."""

    seen: list[tuple[Sequence[Tile], Scene]] = field(default_factory=list)
    name: ClassVar[str] = "none"
    tile_side: ClassVar[int] = 1024

    def fit(self, samples: Sequence[Tile], scene: Scene, threads: int | None) -> Self:
        self.seen.append((samples, scene))
        return self

    def stage(self, scene: Scene) -> Stage:
        return Unchanged()


def measure(image: Image, settings: Settings, threads: int | None = None) -> Pipeline:
    """A pipeline whose groups tell the noise, with no method fitted."""
    settings = replace(settings, strength=1.0)
    return Planner(image, settings, threads, method=_Recorder(), device="cpu").pipeline()


def learn(
    images: Iterable[Image],
    denoiser: Denoiser,
    keep_noise: bool,
    threads: int | None,
    device: str | None = None,
) -> Denoiser:
    """The denoiser with its method fitted to all the images, and perhaps the first one's noise."""
    recorder = _Recorder()
    for image in images:
        pipeline = Planner(image, denoiser, threads, method=recorder, device=device).pipeline()
        if keep_noise:
            models = {
                pipeline.layout.channel_number(frame, group.channels[0]): group.noise
                for frame, groups in pipeline.groups.items()
                for group in groups
                if group.noise
            }
            denoiser, keep_noise = denoiser.with_noise(models), False
    method = denoiser.chosen_method
    if not isinstance(method, KSVD):
        return denoiser
    if not recorder.seen:
        raise InputError("found no noise to learn at: give the sigma that the atoms are meant for")
    scene = recorder.seen[0][1]
    kinds = {(other.noise.channels, other.depth > 1) for _, other in recorder.seen}
    if len(kinds) > 1:
        raise InputError("one dictionary cannot serve grey and colour, or planes and volumes")
    samples = [tile for tiles, _ in recorder.seen for tile in tiles]
    return replace(denoiser, method=volumes.fit(method, samples, scene, threads)[0])
