from pathlib import Path

import numpy as np
import pytest
import tifffile

import fewatoms as fa
from fewatoms.weights import Shape
from tests.scenes import noisy, rms, scene

QUICK = "--steps", 20, "--crop", 24, "--rate", 0.02, "--threads", 1
TINY = "--from-nothing", "1,4,16,2,8"


def write_counts(folder, shot=None):
    """16-bit images whose content would vanish in 8 bits."""
    Path(folder).mkdir()
    for seed in range(3):
        image = scene(64, 64, seed=seed)
        image = image if shot is None else noisy(image, seed=10 * seed + shot)
        tifffile.imwrite(f"{folder}/{seed}.tif", (25600 + image).astype(np.uint16))


def test_a_trained_model_denoises_and_trains_further(run):
    write_counts("clean")
    write_counts("shots", 0)
    output = run("train", "clean", "-o", "a.npz", *QUICK, *TINY, "--sigma", 8, 12).output
    assert "after 20 steps" in output and "50%" in output and not Path("a.npz.checkpoint").exists()
    run("denoise", "shots/2.tif", "-o", "out.tif", "--model", "a.npz")
    assert rms(tifffile.imread("out.tif") - 25600.0 - scene(64, 64, seed=2)) < 6
    assert "exists" in run("train", "clean", "-o", "a.npz", *QUICK, status=1).output
    run("train", "clean", "-o", "b.npz", *QUICK, "--model", "a.npz")
    assert fa.load("b.npz").method.weights.shape == Shape(1, 4, 16, 2, 8)


def test_pairs_are_matched_by_name(run):
    write_counts("first", 0)
    write_counts("second", 1)
    assert (
        "no gain"
        not in run("train", "first", "--pairs", "second", "-o", "a.npz", *QUICK, *TINY).output
    )
    Path("second/1.tif").rename("second/7.tif")
    output = run("train", "first", "--pairs", "second", "-o", "b.npz", status=1).output
    assert "1.tif has no partner" in output


def test_the_small_shipped_model_can_be_the_start(run):
    run("train", "noisy.png", "-o", "a.npz", "--fast", "--steps", 1, "--crop", 24, "--threads", 1)
    assert fa.load("a.npz").method.weights.shape.channels == 3


@pytest.mark.parametrize(
    "flags",
    [
        ("--fast", *TINY),
        ("--steps", 1, "--minutes", 1),
        ("--crop", 33),
        ("--from-nothing", "1,2"),
        ("--pairs", "x", "--augment"),
    ],
)
def test_wrong_usage(run, flags):
    run("train", "noisy.png", "-o", "a.npz", *flags, status=2)


def test_images_smaller_than_the_crop_are_skipped(run):
    assert (
        "skipped: smaller"
        in run("train", "noisy.png", "-o", "a.npz", "--crop", 128, status=1).output
    )
