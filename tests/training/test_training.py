from dataclasses import replace

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.errors import FileError, InputError
from fewatoms.image import Image
from fewatoms.training import Training, train
from fewatoms.training.crops import planes_of, split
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


@pytest.mark.parametrize("noise", ["mixed", "camera", "all"])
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
