"""compare, demo, inspect and learn."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import fewatoms as fa
from tests.scenes import noisy, noisy_bytes, scene


def test_compare(run):
    Image.fromarray(np.asarray(Image.open("noisy.png")) + 5).save("brighter.png")
    assert "PSNR 34.15 dB" in run("compare", "noisy.png", "brighter.png").stdout
    assert json.loads(run("compare", "noisy.png", "noisy.png", "--json").stdout) == {
        "psnr": None,
        "ssim": 1,
    }
    Image.fromarray(noisy_bytes(9, 9)).save("small.png")
    assert "shape" in run("compare", "noisy.png", "small.png", status=1).stderr
    Image.fromarray(noisy_bytes(9, 9).astype(np.uint16) * 257).save("deep.png")
    assert "depth" in run("compare", "small.png", "deep.png", status=1).stderr


def test_ssim_of_a_shifted_constant_is_its_luminance_term():
    a, b = np.full((20, 20), 100.0), np.full((20, 20), 120.0)
    assert fa.ssim(a, b, 255) == pytest.approx((24000 + 2.55**2) / (24400 + 2.55**2))


def test_ssim_falls_with_noise():
    scores = [fa.ssim(scene(), noisy(scene(), sigma), 255) for sigma in (0, 5, 20)]
    assert pytest.approx(scores[0]) == 1
    assert scores[0] > scores[1] > 2 * scores[2] > 0


def test_demo(run):
    before, after = map(float, re.findall(r"([\d.]+) dB", run("demo").stdout))
    assert after > before + 9
    assert Image.open("fewatoms-demo.png").size == (1024, 512)
    run("demo", status=1)


def test_inspect_saves_a_model_that_denoise_takes(run):
    assert "96 x 112 x 3 (YXS), uint8" in run("inspect", "noisy.png", "-o", "noise.npz").stdout
    found = json.loads(run("inspect", "noisy.png", "--json").stdout)["noise"][0]
    assert found["sigma"] == fa.NoiseModel.load("noise.npz").sigma == pytest.approx(10, rel=0.1)
    run("denoise", "noisy.png", "-o", "a.png", "--noise", "noise.npz")
    run("denoise", "noisy.png", "-o", "b.png")
    assert np.array_equal(Image.open("a.png"), Image.open("b.png"))


def test_inspect_finds_what_denoise_does_in_grey_that_is_stored_as_colour(run):
    Image.open("noisy.png").convert("L").convert("RGB").save("grey.png")
    (seen,), (used,) = (
        json.loads(run(command, "grey.png", "--json").stdout)["noise"]
        for command in ("inspect", "denoise")
    )
    assert used.items() <= seen.items()


def test_a_flat_region_gives_the_noise(run):
    image = noisy(np.zeros((96, 192)), 60, seed=5)
    image[:, :64] = noisy(np.zeros((96, 64)), 4)
    np.save("half.npy", image)
    found = json.loads(run("inspect", "half.npy", "--flat", "0,0,64,96", "--json").stdout)
    assert found["noise"][0]["sigma"] == pytest.approx(4, rel=0.1)


def test_learned_atoms_serve_as_a_model_and_as_a_start(run):
    Image.fromarray(noisy_bytes(96, 96, 3, seed=3)).save("other.png")
    run("learn", "noisy.png", "other.png", "-o", "d.npz", "--atoms", 32, "--plot", "atoms.png")
    denoiser = fa.load("d.npz")
    assert len(denoiser.method.atoms) == 32
    assert Image.open("atoms.png").width > 1000
    run("denoise", "noisy.png", "--model", "d.npz")
    assert np.array_equal(
        Image.open("noisy.denoised.png"), denoiser(np.asarray(Image.open("noisy.png")))
    )
    run("learn", "noisy.png", "-o", "e.npz", "--init", "d.npz", "--iterations", 0)
    assert np.allclose(fa.load("e.npz").method.atoms, denoiser.method.atoms, atol=1e-3)
