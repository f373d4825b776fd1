"""Files that releases wrote keep opening. Never write those in `saved` again: add a folder."""

import json
from pathlib import Path

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.weights import Weights
from tests.scenes import noisy, rms, scene

SAVED = Path(__file__).parent / "saved"
V1, V2 = SAVED / "v1", SAVED / "v2"
KINDS = {
    "denoiser": fa.Denoiser,
    "noise model": fa.NoiseModel,
    "learned dictionary": fa.LearnedDictionary,
    "set of weights": Weights,
}


def saved_again(path, folder):
    old = dict(np.load(path))
    KINDS[str(old["format_kind"])].load(path).save(folder / path.name)
    return old, dict(np.load(folder / path.name))


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v*/*.npz")), ids=lambda p: "/".join(p.parts[-2:])
)
def test_nothing_is_lost_and_a_new_format_has_a_new_version(path, tmp_path):
    old, new = map(entries, saved_again(path, tmp_path))
    is_current = old.pop("format_version") == new.pop("format_version")
    assert set(old) == set(new) if is_current else set(old) <= set(new)
    for name, value in old.items():
        assert np.array_equal(new[name], value), name


def entries(arrays):
    """With each setting as an entry of its own."""
    texts = {name: arrays.pop(name) for name in list(arrays) if name.endswith("settings")}
    parsed = {name: json.loads(str(text)) for name, text in texts.items()}
    return arrays | {f"{name}.{key}": v for name in parsed for key, v in parsed[name].items()}


def test_each_kind_has_a_file_of_the_current_version(tmp_path):
    pairs = [saved_again(path, tmp_path) for path in SAVED.glob("v*/*.npz")]
    current = (old for old, new in pairs if old["format_version"] == new["format_version"])
    assert {str(arrays["format_kind"]) for arrays in current} == set(KINDS)


def test_a_ksvd_denoiser():
    denoiser = fa.load(V1 / "ksvd.npz")
    assert denoiser.method.atoms.shape == (24, 16)
    assert len(denoiser.method.errors) == 2
    assert (denoiser.noise.sigma, denoiser.strength) == (10, 0.9)
    assert rms(denoiser(noisy(scene(96, 96))) - scene(96, 96)) == pytest.approx(4.85, rel=0.05)


def test_a_denoiser_with_weights():
    denoiser = fa.load(V1 / "unrolled.npz")
    assert denoiser.method.weights.synthesis.shape == (5, 48, 6, 6, 1)
    assert rms(denoiser(noisy(scene(96, 96))) - scene(96, 96)) == pytest.approx(1.71, rel=0.05)


def test_a_noise_model():
    assert fa.NoiseModel.load(V1 / "noise.npz").std(110) == pytest.approx((2 * 100 + 3**2) ** 0.5)


def test_a_dictionary():
    learned = fa.LearnedDictionary.load(V1 / "dictionary.npz")
    assert learned.atoms.shape == (8, 6)
    assert learned.errors == pytest.approx([0.45026234, 0.44463238, 0.43364465])


def test_noise_models_mean_what_they_meant():
    speckle, toned, uneven, rician = fa.load(V1 / "channels.npz").noise
    assert speckle.std([60, 180]) == pytest.approx([14.302, 42.906], abs=1e-3)
    assert toned.std([60, 120, 180]) == pytest.approx([5.958, 14.376, 3.818], abs=1e-3)
    assert "varies 2.9x across the image" in uneven.describe() and uneven.margin == 1.15
    assert rician.std(60) == pytest.approx(7.964, abs=1e-3)
    assert not speckle.transform.keeps_mean


def test_speckle_has_its_bias_undone_unless_the_file_says_otherwise():
    amplitudes = 100 * np.random.default_rng(0).gamma(4.4, 1 / 4.4, (96, 96)) ** 0.5
    old, new = (fa.denoise(amplitudes, fa.NoiseModel.load(v / "speckle.npz")) for v in (V1, V2))
    assert old.mean() == pytest.approx(100, rel=0.01)
    assert new.mean() == pytest.approx(amplitudes.mean(), rel=0.01)


def test_settings_that_version_1_lacks_take_their_defaults():
    old, new = (fa.load(folder / "channels.npz") for folder in (V1, V2))
    assert (old.frames, old.stripes, old.keep_faint) == ("auto", "none", True)
    assert (new.frames, new.stripes, new.keep_faint) == ("separate", "rows", "lesions")


@pytest.mark.parametrize(("folder", "count"), [(V1, 4), (V2, 2)])
def test_a_denoiser_with_a_model_for_each_channel(folder, count):
    stack = np.stack([noisy(scene(96, 96), 8)] * count)
    result = fa.load(folder / "channels.npz")(stack, axes="CYX")
    assert all(rms(each - scene(96, 96)) < 6 for each in result)


def test_weights():
    method = fa.Unrolled(weights=Weights.load(V1 / "weights.npz"))
    assert rms(fa.denoise(noisy(scene(96, 96)), 10, method) - scene(96, 96)) < 9
