"""What `fewatoms train` gains on one kind of image, scored on images that it never saw."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, mean_score

SIGMA, STEPS = 25, 250


def page(seed):
    """Lines of random words, dark on light."""
    rng = np.random.default_rng(seed)
    image, font = Image.new("L", (256, 256), 215), ImageFont.load_default(12 + seed % 3)
    for top in range(0, 256, 17):
        words = "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz     "), 60))
        ImageDraw.Draw(image).text((-rng.integers(10), top), words, 40, font)
    return np.float32(image)


def fine_tuning(data):
    """20 pages to train on, and 4 others to test on with the noise estimated."""
    yield f"text, sigma {SIGMA}: trained on", "shipped, dB", "trained, dB"
    tests = [page(seed) for seed in range(100, 104)]
    shipped = mean_score(tests, SIGMA, fa.denoise)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, kind in enumerate(["clean", "first", "second"]):
            (folder / kind).mkdir()
            for seed in range(20):
                image = add_noise(page(seed), SIGMA * (kind != "clean"), [number, seed])
                tifffile.imwrite(folder / kind / f"{seed}.tif", image)
        for label, arguments in {
            "clean images": ["clean", "--noise", "white", "--sigma", "15", "35"],
            "pairs of noisy shots": ["first", "--pairs", "second"],
        }.items():
            options = f"-o model.npz --force --steps {STEPS} --threads {THREADS}".split()
            command = [sys.executable, "-m", "fewatoms", "train"]
            subprocess.run(
                command + arguments + options, cwd=folder, check=True, capture_output=True
            )
            trained = mean_score(tests, SIGMA, fa.load(folder / "model.npz"))
            yield label, f"{shipped:.2f}", f"{trained:.2f}"


TABLES = [fine_tuning]
