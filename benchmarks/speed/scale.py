"""Many bands, and many workers."""

import numpy as np
import tifffile

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, read, timed
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.tiling.cluster import cluster_scheduler
from fewatoms.denoising.tiling.tiles import Denoised
from fewatoms.image import read_all


def cube(data):
    """Jasper Ridge. The classes are model-labelled: four k-means clusters of the original."""
    from sklearn.cluster import KMeans

    path = data / "files/hyperspectral/jasper_ridge_198x100x100.tif"
    clean = np.moveaxis(tifffile.imread(path), 0, -1).astype(np.float32)
    spectra = clean.reshape(-1, clean.shape[-1])
    classes = KMeans(4, n_init=3, random_state=0).fit(spectra)

    def scores(result):
        found = result.reshape(spectra.shape)
        cosines = (found * spectra).sum(1) / np.linalg.norm(found, axis=1)
        angle = np.degrees(np.arccos((cosines / np.linalg.norm(spectra, axis=1)).clip(-1, 1)))
        right = (classes.predict(found) == classes.labels_).mean()
        return f"{fa.psnr(clean, result):.2f}", f"{angle.mean():.2f}", f"{right:.2%}"

    yield "sigma", "result", "PSNR", "angle, degrees", "classes"
    for sigma in (100, 250, 500):
        noisy = add_noise(clean, sigma)
        yield sigma, "noisy", *scores(noisy)
        yield (
            sigma,
            "band by band, told sigma",
            *scores(fa.denoise(noisy, sigma, axes="YXT", frames="separate")),
        )
        yield sigma, "no options", *scores(fa.denoise(noisy, channel_axis=-1))


def speed_dask(data):
    """A local cluster of single-threaded workers, which share the cores with the scheduler and the
    client."""
    from distributed import LocalCluster

    noisy = add_noise(np.tile(read(data / "set12/10.png"), (6, 6)), 25)
    image = as_image(noisy)
    pipeline = plan(image, fa.Denoiser(noise=25.0))[1]
    seconds, local = timed(lambda: fa.denoise(noisy, 25.0, threads=THREADS), 1)
    yield "9.4 MP grey on", "seconds", "against one worker", "equals the local result"
    yield f"{THREADS} local threads", f"{seconds:.2f}", "", ""
    times = []
    for workers in (1, 2):
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
        with (
            LocalCluster(n_workers=workers, **options) as cluster,
            cluster_scheduler(cluster.scheduler_address) as scheduler,
        ):
            seconds, result = timed(lambda: read_all(Denoised(image, pipeline, scheduler)), 2)
        times.append(seconds)
        gain = f"{times[0] / seconds:.2f}x"
        yield f"{workers} worker(s)", f"{seconds:.2f}", gain, np.array_equal(result, local)


TABLES = [cube, speed_dask]
