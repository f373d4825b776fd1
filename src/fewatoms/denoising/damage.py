"""Fits the stages that repair what is not Gaussian noise: holes, impulses and JPEG's blocks."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fewatoms.denoising.holes import FillHoles, filled
from fewatoms.image import JpegCoding
from fewatoms.tile import Stage, Tile

if TYPE_CHECKING:
    from fewatoms.noise import NoiseModel


def fit(
    samples: Sequence[Tile],
    *,
    estimate: Callable[[Sequence[Tile]], "NoiseModel"],
    build: Callable[["NoiseModel", Sequence[Tile]], Stage],
    impulses: str = "auto",
    limits: tuple[float, float] | None = None,
    jpeg: JpegCoding | None = None,
    inpaint: bool = False,
) -> tuple[Stage | None, "NoiseModel", list[str]]:
    noise = estimate(samples)
    if not noise.sigma > 0:
        return None, noise, []
    return FillHoles(build(noise, [filled(sample) for sample in samples])), noise, []
