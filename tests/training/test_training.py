import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import fewatoms as fa
from fewatoms.errors import FileError, InputError
from fewatoms.image import Image
from fewatoms.training import Paused, Training, examples, optimiser, train
from fewatoms.training.crops import Crops, planes_of, split
from fewatoms.training.simulation.draws import Draws
from fewatoms.weights import Shape, shipped
from tests.scenes import noisy, rms, scene

TINY = Shape(1, 4, 16, 2, 8)
QUICK = Training(steps=40, crop=24, rate=0.02)


def scenes(channels=None):
    return [scene(64, 64, channels, seed) for seed in range(4)]


def assert_same(a, b):
    for name, array in a.to_arrays().items():
        np.testing.assert_array_equal(array, getattr(b, name))


def test_training_from_nothing_gains_on_other_images():
    settings, clean = replace(QUICK, noise="white", sigma=(8, 12)), scene(seed=9)
    runs = [train(scenes(), replace(settings, steps=steps), start=TINY) for steps in (1, 40)]
    errors = [rms(replace(run.denoiser, noise=10)(noisy(clean)) - clean) for run in runs]
    assert runs[1].after > runs[1].before + 2 and errors[1] < 0.8 * errors[0]


def test_pairs_teach_as_clean_images_do_and_the_score_is_true():
    first, second = (
        [noisy(s, seed=10 * i + shot) for i, s in enumerate(scenes())] for shot in (0, 1)
    )
    result = train(first, QUICK, second_shots=second, start=TINY)
    gain = 20 * np.log10(10 / rms(result.denoiser(first[-1]) - scenes()[-1]))
    assert result.after > result.before + 2 and abs(result.after - gain) < 2


@pytest.mark.parametrize("noise", ["mixed", "camera", "all", "exact"])
@pytest.mark.parametrize("channels", [1, 3])
def test_augmented_training_works_under_each_noise(channels, noise):
    settings = replace(QUICK, steps=15, crop=22, noise=noise, augment=True)
    result = train(scenes(3), settings, start=Shape(channels, 4, 16 * channels, 2, 8))
    assert result.after > result.before


def test_a_guide_teaches_as_the_clean_images_do():
    settings = replace(QUICK, noise="white", sigma=(8, 12))
    plain = train(scenes(), settings, start=TINY)
    guided = train(scenes(), replace(settings, guide=shipped(1)), start=TINY)
    assert guided.after != plain.after and guided.after > plain.after - 0.5
    with pytest.raises(InputError, match="as many channels"):
        train(scenes(), replace(settings, guide=shipped(3)), start=TINY)


def test_a_general_colour_model_also_learns_from_grey_images():
    images, start = scenes(3) + scenes(), Shape(3, 4, 48, 2, 8)
    result = train(images, replace(QUICK, steps=15, augment=True), start=start)
    assert result.after > result.before


def test_units_do_not_matter():
    settings = replace(QUICK, steps=3)
    plain = train(scenes(), settings, start=TINY)
    counts = train([(200 * s - 30000).astype(np.int16) for s in scenes()], settings, start=TINY)
    assert counts.after == pytest.approx(plain.after, abs=0.05)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    settings, path, seen = replace(QUICK, steps=8), tmp_path / "state", []

    def interrupt(progress):
        if progress.steps == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(scenes(), settings, start=TINY, checkpoint=path, callback=interrupt)
    with pytest.raises(FileError, match="other images or settings"):
        train(scenes()[::-1], settings, start=TINY, checkpoint=path)
    resumed = train(scenes(), settings, start=TINY, checkpoint=path, callback=seen.append)
    assert [progress.steps for progress in seen] == [6, 7, 8] and not path.exists()
    assert_same(resumed.weights, train(scenes(), settings, start=TINY).weights)


def test_a_run_in_many_parts_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "_POOL_ON_CPU", (12, 2**21))  # it pauses in pools and between
    settings = replace(QUICK, steps=7, noise="all", guide=shipped(1, fast=True))

    def pause(progress):
        if progress.steps in (2, 3):
            raise Paused

    for _ in range(2):
        with pytest.raises(Paused):
            train(scenes(), settings, start=TINY, checkpoint=tmp_path / "state", callback=pause)
    resumed = train(scenes(), settings, start=TINY, checkpoint=tmp_path / "state", callback=pause)
    assert resumed.after > resumed.before
    assert_same(resumed.weights, train(scenes(), settings, start=TINY).weights)


def test_an_update_that_is_cut_off_halfway_is_not_saved(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(optimiser, "_orthogonalised", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(scenes(), QUICK, start=TINY, checkpoint=tmp_path / "state")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_checkpoint_that_a_release_wrote_goes_on(tmp_path, version):
    path = shutil.copy(Path(__file__).parents[1] / f"saved/{version}/training.checkpoint", tmp_path)
    boards = [np.kron(np.random.default_rng(s).random((12, 12)), np.ones((4, 4))) for s in range(4)]
    settings = Training(steps=150, crop=16, batch=2, noise="white", sigma=(0.05, 0.15))
    saved, seen = dict(np.load(path)), []
    with pytest.raises(FileError, match="other images or settings"):
        train(boards, settings, start=TINY, checkpoint=path)
    result = train(
        boards, settings, start=Shape(1, 4, 8, 2, 4), checkpoint=path, callback=seen.append
    )
    assert [each.steps for each in seen] == list(range(141, 151))
    for name, array in result.weights.to_arrays().items():
        np.testing.assert_allclose(array, saved[f"weights.{name}"], atol=3e-3)


@pytest.mark.parametrize("dtype", ["u2", ">i2", "i8", "f8"])
def test_crops_are_squares_of_their_planes_in_all_eight_turns(dtype):
    offset = 30000 if np.dtype(dtype).itemsize == 2 else 10**12
    planes = [np.arange(180).reshape(6, 10, 3), 200 + np.arange(40).reshape(8, 5, 1)]
    crops = Crops([(p + offset).astype(dtype) for p in planes], torch.device("cpu"), [offset] * 2)
    index, squares = crops.cut(Draws.seeded(0, 200, torch.device("cpu")), 4, turned=True)
    turns = set()
    for number, square in zip(index, squares.permute(0, 2, 3, 1).numpy(), strict=True):
        ((top, left, _),) = np.argwhere(planes[number] == square.min())
        part = planes[number][top : top + 4, left : left + 4]
        views = [np.rot90(each, k) for each in (part, part[::-1]) for k in range(4)]
        turns.add([(view == square).all() for view in views].index(True))
    assert len(turns) == 8 and set(index) == {0, 1}


def test_crops_are_reduced_only_as_far_as_their_plane_allows():
    planes = [np.tile(np.arange(side, dtype=float), (side, 1))[..., None] for side in (20, 40)]
    draws = Draws.seeded(0, 100, torch.device("cpu"))
    index, squares = Crops(planes, draws.device).cut(draws, 16, (1, 0.8, 0.5))
    slopes = ((squares[:, 0, 0, 12] - squares[:, 0, 0, 4]) / 8).numpy().round(2)
    assert set(slopes[index == 0]) == {1, 1.25} and set(slopes[index == 1]) == {1, 1.25, 2}


def test_a_run_that_does_harm_keeps_the_starting_weights():
    result = train(scenes(), replace(QUICK, steps=2, rate=5.0), start=shipped(1, fast=True))
    assert not result.after > result.before
    assert result.weights is shipped(1, fast=True)


def test_missing_data_is_avoided():
    images = scenes()
    for image in images:
        image[:20] = np.nan
    result = train(images, replace(QUICK, steps=5), start=TINY)
    assert result.after > result.before
    with pytest.raises(InputError, match="missing data"):
        train(images, replace(QUICK, crop=48), start=TINY)


def test_held_out_pixels_are_not_trained_on():
    (training,), (held_out,) = split([np.arange(100.0).reshape(100, 1, 1)], crop=24)
    assert training.max() < held_out.min() and len(held_out) == 24


def test_planes_come_in_physical_units_without_alpha_or_nodata():
    stack = np.arange(2 * 4 * 5 * 4, dtype=np.uint16).reshape(2, 4, 5, 4)
    planes = list(planes_of(Image(stack, "TYXS", kept=(3,))))
    np.testing.assert_array_equal(planes, stack[..., :3], strict=True)
    bands = list(planes_of(Image(stack[0], "BYX", nodata=(0, 0), scale=0.5)))
    assert len(bands) == 4 and np.isnan(bands[0][0, 0, 0])
    np.testing.assert_array_equal(bands[1][..., 0], stack[0, 1] / 2)


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        ([], {}, "empty"),
        ([np.zeros((64, 64, 2))], {}, "shape"),
        ([scene(10, 64)], {}, "smaller than the crop"),
        ([np.ones((64, 64))], {}, "flat"),
        (scenes(), {"start": shipped(3)}, "grey images"),
        (scenes(), {"start": Shape(1, 5, 8, 1, 1)}, "even side"),
        (scenes(), {"second_shots": scenes()[:2]}, "one second shot"),
        (scenes(), {"second_shots": scenes()}, "are the same"),
        (scenes(), {"device": "abacus"}, "abacus"),
    ],
)
def test_bad_input_is_named(images, options, cause):
    with pytest.raises(InputError, match=cause):
        train(images, QUICK, **{"start": TINY} | options)


@pytest.mark.parametrize(
    "change", [{"crop": 33}, {"rate": 0}, {"sigma": 3}, {"sigma": (0, 1)}, {"noise": "pink"}]
)
def test_bad_settings_are_named(change):
    with pytest.raises(InputError, match=next(iter(change))):
        Training(**change)


def test_the_result_is_a_denoiser_that_saves(tmp_path):
    result = train(scenes(), replace(QUICK, minutes=1e-9), start=TINY)
    result.denoiser.save(tmp_path / "model.npz")
    assert result.steps == 1
    assert_same(fa.load(tmp_path / "model.npz").method.weights, result.weights)
