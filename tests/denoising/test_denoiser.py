"""Fitting, saving and loading."""

import numpy as np
import pytest

import fewatoms as fa
from fewatoms.errors import FileError
from tests.scenes import noisy, rms, scene


@pytest.fixture(scope="module")
def image():
    return noisy(scene(200, 216))


@pytest.fixture(scope="module")
def saved(image, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "denoiser.npz"
    fa.fit(image, method="ksvd", keep_noise=True, strength=0.9).save(path)
    return path


def test_fit_then_apply_equals_denoise(image):
    assert np.array_equal(fa.fit(image, 10, "ksvd")(image), fa.denoise(image, 10, "ksvd"))


def test_a_loaded_denoiser_gives_the_same_result(image, saved):
    assert np.allclose(fa.load(saved)(image), fa.denoise(image, method="ksvd", strength=0.9))


def test_noise_is_estimated_anew_unless_kept(image, saved):
    louder = noisy(scene(), 30)
    assert rms(fa.fit(image, method="ksvd")(louder) - scene()) < 8
    assert rms(fa.load(saved)(louder) - scene()) > 12


@pytest.mark.parametrize(("method", "limit"), [("ksvd", 1e-3), ("unrolled", 0.2)])
def test_a_crop_equals_that_part_of_the_full_run(image, method, limit):
    denoiser = fa.fit(image, method=method, keep_noise=True)
    crop, inner = np.s_[16:192, 32:208], np.s_[56:-56, 56:-56]
    assert rms((denoiser(image[crop]) - denoiser(image)[crop])[inner]) < limit


def test_each_channel_keeps_its_own_noise(tmp_path):
    stack = np.stack([noisy(scene(), 3), noisy(scene(), 20)])
    fa.fit(stack, axes="CYX", keep_noise=True).save(tmp_path / "two.npz")
    sigmas = [model.sigma for model in fa.load(tmp_path / "two.npz").noise]
    assert sigmas == pytest.approx([3, 20], rel=0.15)


def test_the_file_holds_no_pickle(saved):
    with np.load(saved, allow_pickle=False) as arrays:
        assert arrays["format_version"] == 2
        assert all(arrays[name].dtype != object for name in arrays)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "newer"),
        ({"format_kind": "noise model"}, "holds a noise model"),
        ({"settings": "{"}, "damaged"),
        ({"method.atoms": np.full((4, 64), np.nan)}, "not finite"),
        ({"method.atoms": np.ones((4, 63))}, "atoms"),
        ({"settings": np.array([print], object)}, "damaged"),
    ],
)
def test_a_changed_file_is_refused(saved, tmp_path, change, cause):
    with np.load(saved) as arrays:
        np.savez(tmp_path / "changed.npz", **(dict(arrays) | change))
    with pytest.raises(FileError, match=cause):
        fa.load(tmp_path / "changed.npz")


def test_a_cut_or_missing_file_is_refused(saved, tmp_path):
    with pytest.raises(FileError, match="No such file"):
        fa.load(tmp_path / "cut.npz")
    for length in (0, 10, 1000, saved.stat().st_size - 5):
        (tmp_path / "cut.npz").write_bytes(saved.read_bytes()[:length])
        with pytest.raises(FileError, match="damaged"):
            fa.load(tmp_path / "cut.npz")


@pytest.mark.parametrize("offset", ["text", np.empty(0)])
def test_a_noise_law_that_is_not_numbers_is_refused(tmp_path, offset):
    fa.NoiseModel.poisson_gaussian().save(tmp_path / "noise.npz")
    with np.load(tmp_path / "noise.npz") as arrays:
        np.savez(tmp_path / "changed.npz", **(dict(arrays) | {"transform.offset": offset}))
    with pytest.raises(FileError, match="must hold numbers"):
        fa.NoiseModel.load(tmp_path / "changed.npz")
