from pathlib import Path

import numpy as np
import pytest
import tifffile

import fewatoms as fa
from fewatoms.base.choices import RECIPES
from fewatoms.training import loop, recipes
from fewatoms.weights import Shape, Weights, shipped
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


def test_a_paused_run_goes_on_to_the_same_model(run):
    command = "train", "noisy.png", "--steps", 3, "--crop", 24, "--threads", 1, *TINY
    for step in 1, 2:
        output = run(*command, "-o", "a.npz", "--pause-after", 1e-9, status=75).output
        assert f"paused at step {step}" in output and not Path("a.npz").exists()
    run(*command, "-o", "a.npz", "--pause-after", 1e-9)
    run(*command, "-o", "b.npz")
    parts, whole = (fa.load(name).method.weights.mix for name in ("a.npz", "b.npz"))
    np.testing.assert_array_equal(parts, whole)


def test_each_shipped_model_has_a_recipe_of_its_shape():
    for name in RECIPES:
        shape = recipes.STAGES[recipes.stages_of(name)[0]].start
        assert shape.channels == (1 if "grey" in name else 3)
        assert "best" in name or shape == shipped(shape.channels, "fast" in name).shape


@pytest.mark.parametrize("colour", ["grey", "colour"])
def test_every_recipe_runs_from_end_to_end(run, monkeypatch, colour):
    monkeypatch.setattr(loop, "_SCORED_CROPS", 2)
    monkeypatch.setattr("fewatoms.training.simulation.drawings.SIDE", 24)
    for name, stage in recipes.STAGES.items():  # one step of a model is quick to compile
        if isinstance(stage.start, Shape):
            small = Shape(stage.start.channels, 6, 48, 1, 16)
            monkeypatch.setitem(recipes.STAGES, name, stage._replace(start=small))
    write_counts("more")
    command = "train", "noisy.png", "more", "--steps", 2, "--batch", 2, "--crop", 16, "--threads", 1
    output = run(
        *command, "--recipe", colour, "-o", "a.npz", "--pause-after", 1e-9, status=75
    ).output
    assert "paused at step 1" in output
    for name in colour, f"{colour}-fast", f"{colour}-best":
        output = run(*command, "--recipe", name, "-o", f"{name}.npz").output
        assert output.count("Stage") == len(recipes.stages_of(name))
        assert ("already" in output) == ("fast" in name)  # the full model's first stage guides it
        (last,) = Path("stages").glob(f"{name}-????????.npz")
        np.testing.assert_array_equal(
            fa.load(f"{name}.npz").method.weights.mix, Weights.load(last).mix
        )
    assert "already" not in run(*command, "--recipe", name, "-o", "b.npz", "--seed", 1).output
    assert not list(Path("stages").glob("*.checkpoint"))


@pytest.mark.parametrize(
    "flags",
    [
        ("--fast", *TINY),
        ("--steps", 1, "--minutes", 1),
        ("--crop", 33),
        ("--from-nothing", "1,2"),
        ("--pairs", "x", "--augment"),
        ("--recipe", "grey", "--rate", 1),
        ("--recipe", "grey", "--fast"),
    ],
)
def test_wrong_usage(run, flags):
    run("train", "noisy.png", "-o", "a.npz", *flags, status=2)


def test_images_smaller_than_the_crop_are_skipped(run):
    assert (
        "skipped: smaller"
        in run("train", "noisy.png", "-o", "a.npz", "--crop", 128, status=1).output
    )
