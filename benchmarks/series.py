"""Movies, diffusion and functional MRI, video, bursts and cubes. Times are of one CPU thread."""

import time
from itertools import product

import numpy as np
import tifffile
from scipy import ndimage
from threadpoolctl import threadpool_limits

import fewatoms as fa
from benchmarks.common import add_noise, images, read
from benchmarks.inputs import series as scenes


def error(result, truth):
    return float(np.mean(np.square(result - truth, dtype=np.float64)))


def gain(result, rival, truth):
    return 10 * np.log10(error(rival, truth) / error(result, truth))


def clocked(function, *arguments, **options):
    with threadpool_limits(1):
        start = time.process_time()
        return function(*arguments, **options), time.process_time() - start


def denoise(series, axes="TYX", **options):
    """As a scientific file is, unless it is in colour."""
    return fa.denoise(series, axes=axes, threads=1, keep_faint="S" not in axes, **options)


def both(series, axes="TYX"):
    """The default's result, that of frame by frame, and the ratio of their times."""
    denoise(series[:2, :48, :48], axes, frames="together")  # loads the kernels
    (mixed, seconds), (alone, rival) = (
        clocked(denoise, series, axes, frames=frames) for frames in ("auto", "separate")
    )
    return mixed, alone, f"{seconds / rival:.2f}x"


def best_blur(series, truth):
    sizes = product((0, 0.7, 1, 1.5, 2, 3, 4), (0, 0.5, 0.7, 1, 1.5, 2))
    blurs = (ndimage.gaussian_filter(series, (t, s, s)) for t, s in sizes)
    return min(blurs, key=lambda blur: error(blur, truth))


def calcium(data):
    """Poisson counts of ring-shaped cells that spike, on neuropil. The blur's sizes are chosen with
    the truth."""
    yield (
        "300 frames of 96 x 96",
        "dB above the best space-time blur",
        "dB above frame by frame",
        "spikes' height kept",
        "leak into the frame before",
        "time against frame by frame",
    )
    for photons, shake in (1, 0), (3, 0), (10, 0), (3, 2):
        light, counts, _ = scenes.calcium(photons, 300, 96, shake)
        mixed, alone, seconds = both(counts)
        spikes = "", ""
        if not shake:
            # The rise from two frames before, where a cell fires after a quiet frame.
            steps = np.diff(light, axis=0)
            rise = steps[1:] * (steps[1:] > photons / 2) * (steps[:-1] < 0.05 * photons)
            before, after = (
                np.sum((part - light[1:-1]) * rise) / np.sum(steps[1:] * rise)
                for part in (mixed[1:-1], mixed[2:])
            )
            spikes = f"{after:.0%}", f"{before:.0%}"
        name = f"{photons} photons a pixel" + f", shaken by {shake} pixels" * bool(shake)
        gains = (f"{gain(mixed, rival, light):.1f}" for rival in (best_blur(counts, light), alone))
        yield name, *gains, *spikes, seconds


def own_features(data):
    """The share of a feature that its own frame gains, and that the worst other frame does."""
    rng, (y, x) = np.random.default_rng(0), np.ogrid[-40:56, -50:46]
    photo = read(data / "set12/10.png")[200:296, 200:296]
    seasons = np.arange(24)[:, None, None] / 4
    dates = photo * (1 + 0.2 * np.sin(seasons)) + photo.T * 0.3 * np.cos(seasons)
    cloud = 150 * (scenes.smooth_field(rng, photo.shape, 8) - 0.5).clip(0, 1)
    flash = 40 * np.exp(-(y**2 + x**2) / 18)
    yield "noise of sigma 10", "kept", "largest leak"
    for name, clean, own, axes in [
        ("a flash of 4 sigma in one of 4 frames", np.stack([photo] * 4), flash, "TYX"),
        ("in one of 100", np.stack([photo] * 100), flash, "TYX"),
        ("in one of 8 of a video", scenes.video(data, "tennis")[:8, :96, :96, 1], flash, "TYX"),
        (
            "a plume of 3 sigma in one of 30 bands",
            scenes.cube(data)[:180:6, :96, :96] / 10,
            30 * np.exp(-(y**2 + x**2) / 200),
            "BYX",
        ),
        ("a cloud on one of 24 dates", dates, cloud, "BYX"),
    ]:
        noisy = add_noise(clean, 10)
        without = denoise(noisy, axes)
        noisy[2] += own
        shares = ((denoise(noisy, axes) - without) * own).sum((1, 2)) / np.sum(own**2)
        yield name, f"{shares[2]:.0%}", f"{abs(np.delete(shares, 2)).max():.1%}"


def real_movies(data):
    """The even frames are denoised, and the score is their mean squared distance from the odd ones.
    Most of it is the odd frames' own noise. The blur's sizes are chosen by that score."""
    yield "less is better", "noisy", "frame by frame", "best space-time blur", "default"
    for name in "sima", "mouse_cortex_500":
        movie = tifffile.imread(data / f"field/movie/{name}.tif").squeeze().astype(np.float32)
        even, odd = movie[::2], movie[1::2]
        results = even, denoise(even, frames="separate"), best_blur(even, odd), denoise(even)
        yield name, *(f"{error(result, odd):.6g}" for result in results)
        if name == "sima":  # most of its first frame lies 7 pixels aside from its second
            rest = (f"{error(result[1:], odd[1:]):.6g}" for result in results)
            yield f"{name}, without its first frame", *rest


def diffusion(data):
    """The truth is a tensor fit to a real scan, measured anew in 60 directions with Rician noise.
    The peers are DIPY's, with their defaults."""
    from dipy.denoise.localpca import mppca
    from dipy.denoise.patch2self import patch2self

    truth, noisy, b, _ = scenes.diffusion(data)
    head = truth[0] > truth[0].mean()
    denoise(noisy[:4], "TZYX")
    routes = {
        "mppca": lambda: mppca(noisy.T.copy()).T,
        "Patch2Self": lambda: patch2self(noisy.T.copy(), b).T,
        "default": lambda: denoise(noisy, "TZYX"),
        "`--noise rician`": lambda: denoise(noisy, "TZYX", noise="rician"),
    }
    yield ("64 volumes of 8 x 72 x 72", "dB gained in the head", "speed against mppca")
    slowest = 0.0
    for name, route in routes.items():
        result, seconds = clocked(route)
        slowest = slowest or seconds
        yield (
            name,
            f"{gain(result[:, head], noisy[:, head], truth[:, head]):.2f}",
            f"{slowest / seconds:.1f}x",
        )


def anisotropy(data):
    """White matter is where a blurred copy of the scan has an FA above 0.3."""
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    volumes, b, vectors = scenes.real_diffusion(data)
    model, head = TensorModel(gradient_table(b, bvecs=vectors)), volumes[0] > volumes[0].mean()

    def fa_of(scan):
        return model.fit(scan[:, head].T).fa

    white = fa_of(ndimage.gaussian_filter(volumes, (0, 0, 1, 1))) > 0.3
    result = denoise(volumes, "TZYX")
    before, after = (fa_of(scan)[white].mean() for scan in (volumes, result))
    yield "a real scan", "white-matter FA", "denoised", "change", "removed, rms"
    removed = f"{error(result[:, head], volumes[:, head]) ** 0.5:.1f}"
    yield "21 volumes", f"{before:.4f}", f"{after:.4f}", f"{after / before - 1:+.1%}", removed


def functional(data):
    """A block design on a real EPI volume, at a temporal SNR of 70. What two frames lose is mostly
    their difference, so it correlates negatively."""
    import nibabel

    truth, noisy, active, design = scenes.functional(data)
    real = np.asarray(nibabel.load(data / "files/nifti/example4d.nii.gz").dataobj, np.float32).T
    result = denoise(noisy, "TZYX")
    slopes = (np.polyfit(design, scan[:, active].mean(1), 1)[0] for scan in (result, noisy))
    yield ("scan", "correlation of what two time points lose", "dB gained", "1% activation kept")
    removed = np.corrcoef((noisy - result).reshape(len(noisy), -1)).diagonal(1).mean()
    yield (
        "160 simulated volumes",
        f"{removed:.3f}",
        f"{gain(result, noisy, truth):.1f}",
        f"{np.divide(*slopes):.0%}",
    )
    removed = np.corrcoef((real - denoise(real, "TZYX")).reshape(2, -1))[0, 1]
    yield "2 real volumes", f"{removed:.3f}", "", ""


def video(data):
    yield ("sigma 25", "dB above frame by frame", "in the worst frame", "time against it")
    for name in "tennis", "bmx-trees":
        clean = scenes.video(data, name)
        mixed, alone, seconds = both(add_noise(clean, 25), "TYXS")
        gains = list(map(gain, mixed.clip(0, 255), alone.clip(0, 255), clean))
        yield name, f"{np.mean(gains):.2f}", f"{min(gains):.2f}", seconds


def bursts(data):
    """The shots are shifted by up to 4 pixels and turned by up to half a degree, and a patch
    crosses the picture."""
    yield "8 shots, 5 photos of cbsd68", "dB above one denoised shot", "the least"
    photos = [scenes.burst(photo) for photo in images(data, "cbsd68")[::14]]
    for sigma in 10, 25:
        gains = []
        for clean in photos:
            shots = add_noise(clean, sigma)
            results = fa.merge(shots, threads=1), fa.denoise(shots[0], threads=1)
            gains.append(gain(*(result.clip(0, 255) for result in results), clean[0]))
        yield f"sigma {sigma}", f"{np.mean(gains):.2f}", f"{min(gains):.2f}"


def removed_from_cube(data):
    """Noise that is removed should not resemble the scene that is left."""
    clean = scenes.cube(data)
    yield "Jasper Ridge", "largest correlation of a band's removed noise with its detail"
    for sigma in 0, 100:
        noisy = add_noise(clean, sigma)
        result = denoise(noisy, "BYX")
        scene = ndimage.uniform_filter1d(
            result, 9, 0
        )  # other bands' too, so that it holds no noise
        detail = scene - ndimage.gaussian_filter(scene, (0, 3, 3))
        pairs = zip(noisy - result, detail, strict=True)
        found = max(abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) for a, b in pairs)
        yield f"with sigma {sigma} added" if sigma else "as it is", f"{found:.3f}"


TABLES = [
    calcium,
    own_features,
    real_movies,
    diffusion,
    anisotropy,
    functional,
    video,
    bursts,
    removed_from_cube,
]
