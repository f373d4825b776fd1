"""Volumes: MRI with added noise, against bm4d and against slice by slice."""

from functools import partial

import numpy as np

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, score, timed


def anatomy(data, name="someones_anatomy.nii.gz"):
    """(Z, Y, X) on a scale of 0 to 255."""
    import nibabel

    volume = np.asarray(nibabel.load(data / "files/nifti" / name).dataobj, np.float32).T.clip(0)
    return np.ascontiguousarray(volume * 255 / volume.max())


def denoise(noisy, sigma, method, axes, **options):
    return fa.denoise(
        noisy, float(sigma), method, axes=axes, threads=THREADS, frames="separate", **options
    )


def _routes(sigma):
    import bm4d

    ours = partial(denoise, sigma=sigma)
    return {
        "bm4d": partial(bm4d.bm4d, sigma_psd=sigma),
        "default": partial(ours, method="auto", axes="ZYX"),
        "default, keep_faint": partial(ours, method="auto", axes="ZYX", keep_faint=True),
        "default, slice by slice": partial(ours, method="auto", axes="TYX"),
        "ksvd": partial(ours, method="ksvd", axes="ZYX"),
        "ksvd, slice by slice": partial(ours, method="ksvd", axes="TYX"),
    }


def against_bm4d(data):
    """An MRI volume from NiBabel, scaled to 0 to 255, with white noise of known sigma."""
    clean = anatomy(data)
    noisy = add_noise(clean, 15)
    yield "57 x 67 x 56 MRI, sigma 15", "dB", "s"
    for name, route in _routes(15).items():
        seconds, result = timed(partial(route, noisy), repeats=1 if name == "bm4d" else 3)
        yield name, f"{score(clean, result):.2f}", f"{seconds:.2f}"


def study_volumes(data):
    yield "MRI", "sigma", *_routes(1)
    for name in "someones_anatomy.nii.gz", "anatomical.nii":
        clean = anatomy(data, name)
        for sigma in 8, 15, 25:
            noisy = add_noise(clean, sigma)
            scores = (score(clean, route(noisy)) for route in _routes(sigma).values())
            yield name.partition(".")[0], sigma, *(f"{value:.2f}" for value in scores)


def thick_slices(data):
    """Thick slices are means of adjacent thin ones, with noise of sigma 15 added."""
    thin = anatomy(data)
    yield "dB above slice by slice, by thickness in pixels", "default", "ksvd"
    for ratio in 1, 2, 3, 5:
        clean = thin[: len(thin) // ratio * ratio].reshape(-1, ratio, *thin.shape[1:]).mean(axis=1)
        run = partial(denoise, add_noise(clean, 15), 15)
        gains = (
            score(clean, run(method, "ZYX", spacing=(ratio, 1, 1)))
            - score(clean, run(method, "TYX"))
            for method in ("auto", "ksvd")
        )
        yield ratio, *(f"{gain:+.2f}" for gain in gains)


TABLES = [against_bm4d, thick_slices, study_volumes]
