"""Impulses, inpainting, JPEG artefacts and tuning."""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import median_filter

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, as_bytes, images, read, real_pairs, score, timed
from fewatoms.denoising.tuning import search
from fewatoms.methods.ksvd.method import TUNING_GRID
from fewatoms.noise import simulation


def _mean(cleans, results):
    return f"{np.mean([score(*pair) for pair in zip(cleans, results, strict=True)]):.2f}"


def _hit(image, density, seed, random=False):
    rng = np.random.default_rng([seed, 1])
    values = rng.uniform(0, 255, image.shape) if random else rng.choice([0, 255], image.shape)
    return np.where(rng.random(image.shape) < density, values, image).astype(np.float32)


def impulses(data):
    """Gaussian noise is added first, unless the row says otherwise."""
    cleans = images(data, "set12")[:7]
    yield "set12 01-07", "input", "median, best of 3, 5 and 7", "fewatoms"
    for name, sigma, density, kind in [
        ("sigma 10, 30% salt and pepper", 10, 0.3, "auto"),
        ("the same, clipped to 8 bits", 10, 0.3, "auto"),
        ("5% salt and pepper, then sigma 10", 10, 0.05, "auto"),
        ("sigma 10, 0.1% hot and dead pixels, on request", 10, 0.001, "hot"),
        ("70% salt and pepper", 0, 0.7, "auto"),
        ("sigma 10, 20% random values, on request", 10, 0.2, "random"),
    ]:
        noisy = [
            _hit(add_noise(clean, sigma, i), density, i, kind == "random")
            for i, clean in enumerate(cleans)
        ]
        if "then" in name:
            noisy = [add_noise(_hit(clean, density, i), sigma, i) for i, clean in enumerate(cleans)]
        if "8 bits" in name:
            noisy = [as_bytes(image) for image in noisy]
        medians = [_mean(cleans, [median_filter(x, size) for x in noisy]) for size in (3, 5, 7)]
        ours = [fa.denoise(image, impulses=kind, threads=THREADS) for image in noisy]
        yield name, _mean(cleans, noisy), max(medians, key=float), _mean(cleans, ours)


def _text(shape):
    page = Image.new("L", shape[::-1])
    for top in range(0, shape[0], 26):
        line = "The quick brown fox jumps over the lazy dog"
        ImageDraw.Draw(page).text((2, top), line, 255, ImageFont.load_default(20))
    return np.asarray(page) > 40


def inpainting(data):
    from skimage.restoration import inpaint_biharmonic

    cleans = images(data, "set12")[:7]
    shape = cleans[0].shape
    yield "set12 01-07, missing", "scikit-image, biharmonic", "fewatoms"
    for name, mask in [
        ("lines of text", _text(shape)),
        ("50% at random", np.random.default_rng(0).random(shape) < 0.5),
    ]:
        holed = [clean * ~mask for clean in cleans]
        theirs = [inpaint_biharmonic(image, mask) for image in holed]
        ours = [fa.inpaint(image, mask, threads=THREADS) for image in holed]
        yield name, _mean(cleans, theirs), _mean(cleans, ours)


def jpeg(data):
    """Saved by Pillow, denoised with no options, and written as JPEG again."""
    grey, colour = images(data, "set12"), images(data, "cbsd68")[::10]
    yield "file to file", "quality", "JPEG", "fewatoms", "gain"
    for (name, cleans), quality in product([("set12", grey), ("7 of cbsd68", colour)], (10, 30)):
        before, after = [], []
        for clean in cleans:
            with tempfile.TemporaryDirectory() as folder:
                source, target = Path(folder, "in.jpg"), Path(folder, "out.jpg")
                Image.fromarray(clean.astype(np.uint8)).save(source, quality=quality)
                fa.denoise_file(source, target, threads=THREADS)
                before.append(score(clean, read(source)))
                after.append(score(clean, read(target)))
        old, new = np.mean(before), np.mean(after)
        yield name, quality, f"{old:.2f}", f"{new:.2f}", f"{new - old:.2f}"


def noisy_jpeg(data):
    """What knowing the tables adds. Results are written as PNG, so that saving costs nothing."""
    yield "5 of cc15, saved at quality", "JPEG", "as an array", "as a file"
    pairs = real_pairs(data, "cc15", 3)
    for quality in 60, 85:
        scores = []
        for noisy, clean in pairs:
            with tempfile.TemporaryDirectory() as folder:
                source, target = Path(folder, "in.jpg"), Path(folder, "out.png")
                Image.fromarray(noisy).save(source, quality=quality)
                fa.denoise_file(source, target, threads=THREADS)
                pixels = read(source).astype(np.uint8)
                results = pixels, fa.denoise(pixels, threads=THREADS), read(target)
                scores.append([score(clean, result) for result in results])
        yield quality, *(f"{mean:.2f}" for mean in np.mean(scores, 0))


def _tuning_cases(data):
    set12 = images(data, "set12")
    blurred = fa.NoiseModel.filtered(15, simulation.blur_kernel(0.7))
    yield "set12 09, white", set12[8], add_noise(set12[8], 20)
    yield "set12 10, blurred", set12[9], simulation.add_noise(set12[9], blurred).astype(np.float32)
    noisy, clean = real_pairs(data, "fmd", 24)[1]
    yield "fmd, one image", clean, noisy


def _regret(name, clean, noisy, method, grid):
    result = fa.tune(noisy, method=method, threads=THREADS)
    default, chosen, *others = (
        score(clean, denoiser(noisy, threads=THREADS))
        for denoiser in [fa.Denoiser(method=method), result.denoiser, *grid(result)]
    )
    best = max(chosen, *others)
    return name, method, *(f"{x:.2f}" for x in (default, chosen, best, best - chosen))


_REGRET_HEADING = "image", "method", "default", "tuned", "best in grid", "behind"


def tune(data):
    """Against every strength of the chosen method, and every other setting that was scored."""

    def grid(result):
        strengths = [replace(result.denoiser, strength=s) for s in search.STRENGTHS]
        return strengths + [each.denoiser for each in result.scores[1:]]

    yield _REGRET_HEADING
    for case, method in product(_tuning_cases(data), ("auto", "ksvd")):
        yield _regret(*case, method, grid)


def study_tune_combinations(data):
    """On crops, against the combinations of ksvd's settings that the search does not visit."""

    def grid(_):
        sides, sizes = TUNING_GRID["patch_size"], TUNING_GRID["n_atoms"]
        for strength, side, size in product(search.STRENGTHS[3:7], sides, sizes):
            yield fa.Denoiser(method=fa.KSVD(side, n_atoms=size), strength=strength)

    yield _REGRET_HEADING
    for name, clean, noisy in _tuning_cases(data):
        yield _regret(name, clean[128:384, 128:384], noisy[128:384, 128:384], "ksvd", grid)


def speed_tune(data):
    yield "1 MP", "denoise, s", "tune, s", "ratio"
    grey = images(data, "set12")[7:11]
    colour = [read(path) for path in sorted((data / "cc15").glob("*_mean.png"))[:4]]
    for name, parts in ("grey", grey), ("colour", colour):
        noisy = add_noise(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])]), 20)
        fa.tune(noisy[:64, :64], threads=THREADS)
        once, _ = timed(lambda noisy=noisy: fa.denoise(noisy, threads=THREADS))
        tuned, _ = timed(lambda noisy=noisy: fa.tune(noisy, threads=THREADS), repeats=1)
        yield name, f"{once:.2f}", f"{tuned:.2f}", f"{tuned / once:.1f}"


TABLES = [impulses, inpainting, jpeg, noisy_jpeg, tune, speed_tune, study_tune_combinations]
