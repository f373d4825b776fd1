"""The unrolled method and its fast preset, beside BM3D, a DnCNN shape and non-local means."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, as_bytes, images, mean_score, read, score, timed
from benchmarks.speed import bm3dcpu
from fewatoms.base.tile import Tile
from fewatoms.kernels.dot import Dots
from fewatoms.methods.protocol import Scene
from fewatoms.noise import GaussianNoise
from fewatoms.noise.simulation import blur_kernel, gaussian_field
from fewatoms.weights import shipped
from tests.methods import reference_unrolled
from tests.scenes import rms

SIGMAS = 15, 25, 50
PUBLISHED = {"set12": (29.97, 30.94), "bsd68": (28.57, 29.48), "cbsd68": (30.71, 31.69)}
"""BM3D's and DRUNet's PSNR at sigma 25."""

BM3DCPU = [(36, 38, 8, 9), (36, 38, 6, 7), (36, 38, 6, 9), (37, 38, 5, 9), (37, 38, 4, 9)]
BM3DCPU += [(35, 36, 3, 12), (35, 36, 2, 16)]
"""Each stage's sigma, the step between blocks and the search's range: tuned on set12 at 25."""

denoise = partial(fa.denoise, threads=THREADS)
on_one_thread = partial(fa.denoise, threads=1)
cpu_timed = partial(timed, clock=time.process_time)


def in_float32():
    return patch("fewatoms.methods.unrolled.stage.DOTS", Dots())


def against_reference(data):
    """The kernels against the float64 forward pass of the tests."""
    yield "301 x 317", "noise", "float32, rms sigma", "8 and 16 bits", "in tiles of 64"
    photos = {"grey": read(data / "set12/09.png")[..., None], "colour": images(data, "cbsd68")[0]}
    blurred = fa.NoiseModel.filtered(25, blur_kernel(1.0)).gaussian.autocovariance
    for name, photo in photos.items():
        channels = photo.shape[2]
        coloured = GaussianNoise(blurred * (0.5 + 0.5 * np.eye(channels)))
        for kind, noise in ("white", GaussianNoise.white(25, channels)), ("coloured", coloured):
            noisy = np.float32(photo[:301, :317] + gaussian_field(noise, (301, 317)))[None]
            exact = reference_unrolled.denoise(
                noisy[0], shipped(channels), noise.patch_covariance(6)
            )
            stage, tiled = fa.Unrolled().stage(Scene(noise, 255)), np.empty_like(noisy)
            for y, x in 64 * np.array(list(np.ndindex(5, 5))):
                core = np.s_[0:1, y : min(y + 64, 301), x : min(x + 64, 317)]
                tiled[core] = stage(Tile(noisy, core))
            with in_float32():
                unrounded = stage(Tile.whole(noisy))
            results = unrounded, stage(Tile.whole(noisy)), tiled
            yield name, kind, *(f"{rms(result - exact) / 25:.4f}" for result in results)


def narrow_arithmetic(data):
    yield "told sigma", "weights", "sigma", "float32, dB", "8 and 16 bits, dB", "difference"
    sets = {"7 of set12": images(data, "set12")[:7], "4 of cbsd68": images(data, "cbsd68")[:4]}
    for (name, cleans), fast, sigma in product(sets.items(), (False, True), (0.05, 25)):
        way = partial(denoise, noise=sigma, method=fa.Unrolled(fast))
        with in_float32():
            exact = mean_score(cleans, sigma, way)
        found, weights = mean_score(cleans, sigma, way), "fast" if fast else "default"
        yield name, weights, sigma, f"{exact:.3f}", f"{found:.3f}", f"{found - exact:+.3f}"


def _told(data, name, sigma):
    return f"{mean_score(images(data, name), sigma, partial(denoise, noise=sigma)):.2f}"


def psnr(data):
    """White noise of known sigma."""
    yield "dB at sigma 25", "default", "published for BM3D", "published for DRUNet"
    for name, published in PUBLISHED.items():
        yield name, _told(data, name, 25), *published


def study_psnr(data):
    yield "dB", "sigma 15", "sigma 50"
    for name in PUBLISHED:
        yield name, _told(data, name, 15), _told(data, name, 50)


def low_sigma(data):
    yield "sigma 25", "weights", "told 25, dB", "told 21.25, dB", "loss"
    sets = {"set12": images(data, "set12"), "8 of cbsd68": images(data, "cbsd68")[:8]}
    for (name, cleans), fast in product(sets.items(), (False, True)):
        ways = (partial(denoise, noise=told, method=fa.Unrolled(fast)) for told in (25, 21.25))
        exact, low = (mean_score(cleans, 25, way) for way in ways)
        weights = "fast" if fast else "default"
        yield name, weights, f"{exact:.2f}", f"{low:.2f}", f"{exact - low:.2f}"


def non_local_means(noisy, sigma):
    from skimage.restoration import denoise_nl_means

    colour = noisy.ndim == 3
    size = 3 if colour and sigma <= 25 else 5 if colour or sigma <= 25 else 7
    h = (0.55 if colour else 0.6 if sigma <= 25 else 0.5) * sigma
    return denoise_nl_means(noisy, size, 7, h, sigma=sigma, channel_axis=-1 if colour else None)


def fast_preset(data):
    yield "set", "sigma", "fast, dB", "fast with no sigma", "non-local means"
    for name, cleans in (
        ("set12", images(data, "set12")),
        ("8 of cbsd68", images(data, "cbsd68")[:8]),
    ):
        for sigma in SIGMAS:
            fast = partial(denoise, method=fa.Unrolled(fast=True))
            ways = partial(fast, noise=sigma), fast, partial(non_local_means, sigma=sigma)
            yield name, sigma, *(f"{mean_score(cleans, sigma, way):.2f}" for way in ways)


def scenes(data):
    """Five kinds of 256 x 256 image, with a range of 1."""
    import pydicom

    rng, page = np.random.default_rng(0), Image.new("L", (256, 256), 255)
    for top in range(8, 128, 16):
        words = "".join(rng.choice(list("abcdefghilmnoprstu    "), 40))
        ImageDraw.Draw(page).text((8, top), words, 0, ImageFont.load_default(13))
    y, x = np.mgrid[:256, :256]
    places = zip(rng.uniform(0, 128, 60), rng.uniform(0, 256, 60), rng.random(60) ** 4, strict=True)
    stars = sum(peak * np.exp(-((y - i) ** 2 + (x - j) ** 2) / 3) for i, j, peak in places)
    ct = pydicom.dcmread(sorted((data / "files/dicom_series/ct_head_ge").iterdir())[6]).pixel_array
    found = {
        "photo": read(data / "set12/01.png"),
        "colour photo": images(data, "cbsd68")[1][:256, :256],
        "text": np.asarray(page),
        "CT": ct[128:384, :256].clip(min=-1024),
        "stars": stars,
    }
    return {name: (a - np.float64(a.min())) / np.ptp(np.float64(a)) for name, a in found.items()}


def range_of_noise(data):
    """Each image has a flat margin of 96 rows, whose inner part gives the shift of a flat mean."""
    shares = 1e-4, 1e-3, 1e-2, 0.1, 0.5
    yield "dB gained at sigma / range", *shares, "worst flat shift, sigma"
    for name, scene in scenes(data).items():
        clean = np.concatenate([scene, np.full_like(scene[:96], np.median(scene))])
        gains, shifts = [], []
        for sigma in shares:
            noisy = add_noise(clean, sigma)
            result = denoise(noisy, sigma, "unrolled")
            gains.append(20 * np.log10(rms((noisy - clean)[:256]) / rms((result - clean)[:256])))
            shifts.append(abs((result - noisy)[272:].mean()) / sigma)
        yield name, *(f"{gain:+.2f}" for gain in gains), f"{max(shifts):.3f}"


def dncnn_seconds(noisy):
    import torch

    torch.set_num_threads(1)
    layers = []
    for inputs, outputs in pairwise([1, *[64] * 16, 1]):
        layers += [torch.nn.Conv2d(inputs, outputs, 3, padding=1), torch.nn.ReLU(inplace=True)]
    network = torch.nn.Sequential(*layers[:-1]).to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return cpu_timed(lambda: network(torch.from_numpy(noisy)[None, None]))[0]


def with_bm3dcpu(noisy, settings):
    *sigmas, step, reach = settings
    stages = [{"sigma": sigma, "block_step": step, "bm_range": reach} for sigma in sigmas]
    return bm3dcpu.denoised(noisy, stages, repeats=2)


WAYS = {
    "default": {},
    "default, told sigma": {"noise": 25},
    "fast": {"method": fa.Unrolled(fast=True)},
    "fast, told sigma": {"noise": 25, "method": fa.Unrolled(fast=True)},
}


def speed_512(data):
    """On one thread. The peers are told sigma, and bm3dcpu's settings were tuned on set12. The
    DnCNN shape is 17 layers of 64 with random weights, in eager PyTorch."""
    import bm3d

    clean, profile = read(data / "set12/08.png"), bm3d.BM3DProfile()
    profile.num_threads, noisy = 1, add_noise(clean, 25)
    runs = {name: cpu_timed(partial(on_one_thread, noisy, **way), 7) for name, way in WAYS.items()}
    runs["ksvd, told sigma"] = cpu_timed(lambda: on_one_thread(noisy, 25, "ksvd"))
    for name, settings in ("quick", BM3DCPU[4]), ("best", BM3DCPU[-1]):
        (seconds,), (result,) = with_bm3dcpu([noisy], settings)
        runs[f"bm3dcpu, {name}"] = seconds, result
    runs["bm3d.bm3d"] = cpu_timed(lambda: bm3d.bm3d(noisy, 25, profile), 1)
    runs["non-local means"] = cpu_timed(lambda: non_local_means(noisy, 25), 1)
    runs["DnCNN-shaped"] = dncnn_seconds(noisy), None
    yield "512 x 512 grey, sigma 25", "CPU s", "dB"
    for name, (seconds, result) in runs.items():
        yield name, f"{seconds:.3f}", "" if result is None else f"{score(clean, result):.2f}"


def speed_against_bm3dcpu(data):
    """On one core. Between two of the peer's settings, the log of its time is interpolated."""
    cleans = images(data, "set12")[7:11]
    noisy = [add_noise(clean, 25, seed) for seed, clean in enumerate(cleans)]

    def means(seconds, results):
        return np.mean(seconds), np.mean(list(map(score, cleans, results)))

    yield "4 of set12, 512 x 512, sigma 25", "CPU s", "dB", "times quicker than bm3dcpu"
    peer = [means(*with_bm3dcpu(noisy, settings)) for settings in BM3DCPU]
    for (*_, step, reach), (seconds, quality) in zip(BM3DCPU, peer, strict=True):
        yield f"bm3dcpu, step {step}, range {reach}", f"{seconds:.3f}", f"{quality:.2f}", ""
    times, qualities = np.transpose(peer)
    for name, way in WAYS.items():
        runs = [cpu_timed(partial(on_one_thread, each, **way)) for each in noisy]
        seconds, quality = means(*zip(*runs, strict=True))
        ratio = np.exp(np.interp(quality, qualities, np.log(times))) / seconds
        where = "at its best" if quality > qualities[-1] else "at the same dB"
        yield name, f"{seconds:.3f}", f"{quality:.2f}", f"{ratio:.1f} {where}"


def speed_first_run(data):
    """With no compiled kernels. Python's own bytecode is there, as after `pip install`."""
    yield "`fewatoms denoise`, 512 x 512 PNG", "s"
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "noisy.png")
        Image.fromarray(as_bytes(add_noise(read(data / "set12/08.png"), 25))).save(source)
        command = [sys.executable, "-m", "fewatoms", "denoise", source, "--force"]
        python = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

        def run(cache):
            env = os.environ | python | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            subprocess.run(command, env=env, check=True, capture_output=True)

        run("other")
        for name, repeats in ("the first run", 1), ("later runs", 3):
            yield name, f"{timed(partial(run, 'kernels'), repeats)[0]:.2f}"


_LARGE_RUN = """
import re, sys, time
from pathlib import Path
import numpy as np
import fewatoms as fa

tile, method = np.load(sys.argv[1]), fa.Unrolled(fast=sys.argv[2] == "True")
fa.denoise(tile, method=method)
noisy = np.tile(tile, (10, 13, 1))[:3000, :4000]
start = time.perf_counter()
fa.denoise(noisy, method=method, threads=int(sys.argv[3]))
seconds = time.perf_counter() - start
print(seconds, int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1e3)
"""


def speed_12_megapixels(data):
    with tempfile.TemporaryDirectory() as folder:
        path, noisy = Path(folder, "tile.npy"), add_noise(images(data, "cbsd68")[0][:320, :320], 15)
        np.save(path, as_bytes(noisy))
        command = [sys.executable, "-c", _LARGE_RUN, path]
        (default, memory), (fast, fast_memory) = (
            map(float, subprocess.check_output([*command, str(preset), str(THREADS)]).split())
            for preset in (False, True)
        )
    yield "12 MP colour, no options", "s", "peak MB"
    yield "default", f"{default:.1f}", f"{memory:.0f}"
    yield "fast", f"{fast:.1f}", f"{fast_memory:.0f}"


TABLES = [
    against_reference,
    narrow_arithmetic,
    psnr,
    low_sigma,
    range_of_noise,
    fast_preset,
    speed_512,
    speed_against_bm3dcpu,
    speed_first_run,
    speed_12_megapixels,
    study_psnr,
]
