"""The functions that `import fewatoms as fa` offers for images.

Each spells out its keywords, for `help()` and editors, and hands them on as `locals()`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewatoms.base import devices
from fewatoms.base.archive import PathLike
from fewatoms.base.choices import (
    Faint,
    Frames,
    Impulses,
    MethodName,
    NoiseKind,
    SpeckleScale,
    Stripes,
)
from fewatoms.base.devices import DeviceName
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.denoiser import Denoiser, Noise, run
from fewatoms.denoising.fit import learn
from fewatoms.denoising.inpaint import inpainting
from fewatoms.denoising.inputs import ArrayT, Mask, Region, labelled_like, with_holes
from fewatoms.errors import FileError, InputError
from fewatoms.image import ChannelAxis, Pixels, Spacing
from fewatoms.methods.protocol import Method
from fewatoms.noise import NoiseModel

if TYPE_CHECKING:
    from fewatoms.batch.task import Outcome
    from fewatoms.denoising.tuning.search import Tuning


def denoise(
    noisy: ArrayT,
    noise: Noise | None = None,
    method: MethodName | Method = "auto",
    *,
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale = "intensity",
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    impulses: Impulses = "auto",
    stripes: Stripes = "none",
    keep_faint: bool | Faint | None = None,
    frames: Frames = "auto",
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> ArrayT:
    """The image with its noise removed, in the same shape, dtype and units.

    noisy: a NumPy, masked, Dask or xarray array, or a tensor. The same kind comes back. With
        one axis, it is a signal, and is denoised with atoms that are learned from it.
    noise: estimated if left out. Else the standard deviation of white noise, an array of each
        pixel's, a `NoiseModel`, or the kind to estimate: "white", "gaussian", "poisson", "rician",
        "speckle" or "ultrasound".
    method: "auto", "unrolled", "ksvd", or an `Unrolled` or `KSVD` with its own settings.
    sigma: sets the noise's size, and keeps its estimated shape.
    flat: (x, y, width, height) of a region that holds only noise, which is measured there.
    looks, speckle_scale: for speckle, the number of looks and what the pixels hold.
    strength: below 1, the share of the noise that is removed, so 0 returns the input. Above 1, it
        multiplies the noise's standard deviation.
    chroma_strength: multiplies the noise's standard deviation for colour differences.
    impulses: which outlying pixels to repair. "auto" keeps isolated ones, and "hot" does not.
    stripes: "rows", "columns" or "both" removes their offsets and gains, and what is fixed in
        place across frames.
    keep_faint: whether to restore faint features. By default, only for scientific files. "spots",
        "stars" or "lesions" also says which.
    frames: "auto" mixes the frames of a series as far as they are alike, "together" skips the
        test of that, and "separate" mixes nothing.
    channel_axis: by default a last axis of 3 is colour. None means no channels.
    axes: names every axis instead, such as "TZCYX". Without it, three axes are a volume.
    valid: True where a pixel is data. The others, NaN and the value `nodata` stay as they are.
    spacing: a volume's voxel size along Z, Y and X.
    device: "cpu", "cuda" or "cuda:N". By default, where the input is.
    threads: by default, every core.
    """
    return Denoiser()(noisy, **{name: v for name, v in locals().items() if name != "noisy"})


def merge(
    shots: ArrayT | Sequence[ArrayT],
    reference: int = 0,
    *,
    noise: Noise | None = None,
    method: MethodName | Method = "auto",
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale = "intensity",
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    impulses: Impulses = "auto",
    stripes: Stripes = "none",
    keep_faint: bool | Faint | None = None,
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> ArrayT:
    """One clean image from a hand-held burst, or from repeated exposures of one scene.

    shots: a list of arrays of one shape and dtype, or an array with them on its first axis.
    reference: the shot whose view is kept. What moved stays where that shot shows it.

    See `denoise` for the options. `axes`, `channel_axis` and `valid` describe one shot.
    """
    options = locals()
    from fewatoms.denoising.series.merge import merged

    return merged(shots, reference, options)


def fit(
    noisy: Pixels,
    noise: Noise | None = None,
    method: MethodName | Method = "auto",
    *,
    keep_noise: bool = False,
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale = "intensity",
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    impulses: Impulses = "auto",
    stripes: Stripes = "none",
    keep_faint: bool | Faint | None = None,
    frames: Frames = "auto",
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> Denoiser:
    """A `Denoiser` with what the method learns from this image. See `denoise` for the options.

    It estimates the noise of each new image, unless `noise` gave it or `keep_noise` is set.
    """
    denoiser, image = Denoiser().for_array(noisy, locals())
    return learn([image], denoiser, keep_noise, threads, device)


def tune(
    noisy: Pixels,
    noise: Noise | None = None,
    method: MethodName | Method = "auto",
    *,
    rng: int | np.random.Generator | None = 0,
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale = "intensity",
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    impulses: Impulses = "auto",
    stripes: Stripes = "none",
    keep_faint: bool | Faint | None = None,
    frames: Frames = "auto",
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> "Tuning":
    """The best `.denoiser` for this image, and the `.scores` of all that were tried.

    It searches among the settings that the options leave open: see `denoise` for these.
    """
    from fewatoms.denoising.tuning import search

    denoiser, image = Denoiser().for_array(noisy, locals())
    return search.tune(image, denoiser, threads, rng=rng, device=device)


def load(path: PathLike) -> Denoiser:
    """The denoiser that `Denoiser.save`, `fewatoms learn`, `tune` or `train` wrote."""
    return Denoiser.load(path)


def estimate_noise(
    noisy: Pixels,
    noise: NoiseKind = "auto",
    *,
    method: MethodName | Method = "auto",
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale = "intensity",
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    impulses: Impulses = "auto",
    stripes: Stripes = "none",
    keep_faint: bool | Faint | None = None,
    frames: Frames = "auto",
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> NoiseModel:
    """The noise that `denoise` finds with these options, in a grey or colour image or a cube.

    On any device, it is measured by the CPU, from a sample.
    """
    denoiser, image = Denoiser().for_array(noisy, locals())
    devices.chosen(device)
    groups = analyse(image, denoiser, threads, whole_colour=True).groups
    if len(groups) > 1:
        raise InputError("these channels have a noise model each: estimate them one by one")
    return groups[0].noise if groups else NoiseModel.white(0.0)


def inpaint(
    image: ArrayT,
    missing: Mask | None,
    noise: Noise | None = None,
    method: MethodName | Method = "auto",
    *,
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale = "intensity",
    strength: float = 1.0,
    chroma_strength: float = 1.0,
    impulses: Impulses = "auto",
    stripes: Stripes = "none",
    keep_faint: bool | Faint | None = None,
    frames: Frames = "auto",
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> ArrayT:
    """The image with the pixels where `missing` is True filled from the sparse model.

    So is whatever else is not data, such as NaN and masked entries. The rest stays as it is.
    See `denoise` for the options.
    """
    denoiser, whole = Denoiser().for_array(image, locals())
    damaged = with_holes(whole, missing, image)
    result = run(damaged, inpainting(damaged, denoiser, threads, device), threads)
    return labelled_like(image, result)


def denoise_file(
    source: PathLike,
    target: PathLike | None = None,
    *,
    model: Denoiser | PathLike | None = None,
    bands: Sequence[int] | None = None,
    force: bool = False,
    quality: int | None = None,
    noise: Noise | None = None,
    method: MethodName | Method | None = None,
    sigma: float | None = None,
    flat: Region | None = None,
    looks: float | None = None,
    speckle_scale: SpeckleScale | None = None,
    strength: float | None = None,
    chroma_strength: float | None = None,
    impulses: Impulses | None = None,
    stripes: Stripes | None = None,
    keep_faint: bool | Faint | None = None,
    frames: Frames | None = None,
    channel_axis: ChannelAxis = "auto",
    axes: str | None = None,
    valid: Mask | None = None,
    nodata: float | None = None,
    spacing: Spacing | None = None,
    device: DeviceName | None = None,
    threads: int | None = None,
) -> list["Outcome"]:
    """Denoise a file, or a folder of them, into the same format with the same metadata.

    target: by default NAME.denoised.EXT. An existing file is replaced only with `force`.
    model: a `Denoiser` to use, or its file. Settings given here override its own.
    bands: the bands to denoise, counted from 1.
    quality: of JPEG, WebP and HEIC, from 1 to 100. By default it follows the source.
    channel_axis: for files that do not name their axes.
    nodata: a stored value that means no data, besides any that the file declares.
    spacing: overrides a volume's voxel size.

    See `denoise` for the other options. Noise is in physical units. If a file fails, the others
    are still done, and then `FileError` is raised.
    """
    from fewatoms.batch.finding import plan_jobs
    from fewatoms.batch.running import run_jobs
    from fewatoms.batch.task import FileTask

    base = model if isinstance(model, Denoiser) else load(model) if model else Denoiser()
    task = FileTask(
        base.with_options(**locals())[0],
        axes=axes,
        bands=None if bands is None else tuple(bands),
        force=force,
        device=device,
        threads=threads,
        channel_axis=channel_axis,
        valid=valid,
        nodata=nodata,
        spacing=spacing,
        quality=quality,
    )
    devices.chosen(device)  # a missing GPU is one error, and not one for each file
    outcomes = list(run_jobs(task, plan_jobs([Path(source)], target)))
    if failed := [outcome for outcome in outcomes if outcome.is_failure([Path(source)])]:
        raise FileError("\n".join(f"{each.sources[0]}: {each.message}" for each in failed))
    return outcomes
