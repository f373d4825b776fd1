"""Files that releases wrote keep opening. Never write those in `saved` again: add a folder."""

from pathlib import Path

import pytest

import fewatoms as fa
from tests.scenes import noisy, rms, scene

V1 = Path(__file__).parent / "saved" / "v1"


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
