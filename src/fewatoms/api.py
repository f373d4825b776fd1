"""The functions that `import fewatoms as fa` offers for images."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewatoms.base import devices
from fewatoms.base.archive import PathLike
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.denoiser import Denoiser, run
from fewatoms.denoising.fit import learn
from fewatoms.denoising.inpaint import inpainting
from fewatoms.denoising.inputs import as_image, with_holes
from fewatoms.errors import FileError, InputError
from fewatoms.noise import NoiseModel

if TYPE_CHECKING:
    from fewatoms.batch.task import Outcome
    from fewatoms.denoising.tuning.search import Tuning


def denoise(noisy: Any, noise: Any = None, method: Any = "auto", **options: Any) -> Any:
    """The image with its noise removed, in the same shape, dtype and units.

    noisy: a NumPy, masked or Dask array, or a tensor. The same kind comes back.
    noise: estimated if left out. Else the standard deviation of white noise, a `NoiseModel`, or
        the kind to estimate: "white", "gaussian", "poisson", "rician" or "speckle".
    method: "auto", "unrolled", "ksvd", or an `Unrolled` or `KSVD` with its own settings.
    strength: multiplies the noise's standard deviation; 0 returns the input. `Denoiser` lists
        the rest: sigma, flat, looks, speckle_scale, chroma_strength, impulses and keep_faint.
    channel_axis: by default a last axis of 3 is colour. None means no channels.
    axes: names every axis instead, such as "TZCYX". Without it, three axes are a volume.
    valid: True where a pixel is data. The others, NaN and the value `nodata` stay as they are.
    spacing: a volume's voxel size along Z, Y and X.
    device: "cpu", "cuda" or "cuda:N". By default, where the input is.
    threads: by default, every core.
    """
    return Denoiser()(noisy, noise=noise, method=method, **options)


def fit(
    noisy: Any,
    noise: Any = None,
    method: Any = "auto",
    *,
    keep_noise: bool = False,
    device: str | None = None,
    threads: int | None = None,
    **options: Any,
) -> Denoiser:
    """A `Denoiser` with what the method learns from this image. It takes `denoise`'s options.

    It estimates the noise of each new image, unless `noise` gave it or `keep_noise` is set.
    """
    denoiser, layout = Denoiser().with_options(noise=noise, method=method, **options)
    return learn([as_image(noisy, **layout)], denoiser, keep_noise, threads, device)


def tune(
    noisy: Any,
    noise: Any = None,
    method: Any = "auto",
    *,
    threads: int | None = None,
    rng: Any = 0,
    **options: Any,
) -> "Tuning":
    """The best `.denoiser` for this image, and the `.scores` of all that were tried.

    It takes `denoise`'s options, and searches among the settings that they leave open.
    """
    from fewatoms.denoising.tuning import search

    denoiser, layout = Denoiser().with_options(noise=noise, method=method, **options)
    return search.tune(as_image(noisy, **layout), denoiser, threads, rng=rng)


def load(path: PathLike) -> Denoiser:
    """The denoiser that `Denoiser.save`, `fewatoms learn`, `tune` or `train` wrote."""
    return Denoiser.load(path)


def estimate_noise(
    noisy: Any, noise: str = "auto", *, threads: int | None = None, **options: Any
) -> NoiseModel:
    """The noise of a grey or colour image, or of a cube of many bands, with `denoise`'s options."""
    denoiser, layout = Denoiser().with_options(noise=noise, **options)
    groups = analyse(as_image(noisy, **layout), denoiser, threads, whole_colour=True).groups
    if len(groups) > 1:
        raise InputError("these channels have a noise model each: estimate them one by one")
    return groups[0].noise if groups else NoiseModel.white(0.0)


def inpaint(
    image: Any,
    missing: Any,
    noise: Any = None,
    method: Any = "auto",
    *,
    device: str | None = None,
    threads: int | None = None,
    **options: Any,
) -> Any:
    """The image with the pixels where `missing` is True filled from the sparse model.

    So is whatever else is not data, such as NaN and masked entries. The rest stays as it is.
    """
    denoiser, layout = Denoiser().with_options(noise=noise, method=method, **options)
    damaged = with_holes(as_image(image, **layout), missing)
    return run(damaged, inpainting(damaged, denoiser, threads, device), threads)


def denoise_file(
    source: PathLike,
    target: PathLike | None = None,
    *,
    model: Denoiser | PathLike | None = None,
    bands: Sequence[int] | None = None,
    **options: Any,
) -> list["Outcome"]:
    """Denoise a file, or a folder of them, into the same format with the same metadata.

    It takes `denoise`'s settings, `axes`, `valid`, `device` and `threads`, and `channel_axis` for
    files that do not name their axes. Noise is in physical units.
    target: by default NAME.denoised.EXT. An existing file is replaced only with `force=True`.
    model: a `Denoiser` to use, or its file. Settings given here override its own.
    bands: the bands to denoise, counted from 1.

    If a file fails, the others are still done, and then `FileError` is raised.
    """
    from fewatoms.batch.finding import plan_jobs
    from fewatoms.batch.task import FileTask

    base = model if isinstance(model, Denoiser) else load(model) if model else Denoiser()
    denoiser, rest = base.with_options(**options)
    task = FileTask(denoiser, bands=None if bands is None else tuple(bands), **rest)
    devices.chosen(task.device)  # a missing GPU is one error, and not one for each file
    outcomes = list(map(task, plan_jobs([Path(source)], target)))
    if failed := [outcome for outcome in outcomes if outcome.is_failure([Path(source)])]:
        raise FileError("\n".join(f"{each.sources[0]}: {each.message}" for each in failed))
    return outcomes
