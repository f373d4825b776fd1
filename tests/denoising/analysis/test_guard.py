"""An estimate that takes a picture for noise is caught, and a right one is left alone."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import fewatoms as fa
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.analysis.guard import checked
from fewatoms.image import Image
from tests.scenes import noisy, photo, rms

Y, X = np.indices((256, 256))


def grain(seed=0, shape=X.shape):
    field = gaussian_filter(noisy(np.zeros(shape), seed=seed), 0.9, axes=(-2, -1))
    return field / field.std()


def believing(pixels, noise, axes="YX"):
    """The guard's verdict, had this been taken for the noise."""
    model = fa.estimate_noise(noise, "gaussian", flat=(0, 0, *noise.shape[::-1]))
    findings = analyse(Image(pixels, axes, is_array=True), fa.Denoiser(noise=model), 1)
    return checked(findings.groups[0], findings, finds_law=True)


def believed(group):
    return group.trust * (group.noise.sigma > 0)


@pytest.mark.parametrize("seed", range(3))
def test_real_noise_is_trusted(seed):
    group = believing(photo(256) + 12 * grain(seed), 12 * grain(seed))
    assert (group.trust, group.doubt) == (1, None)


@pytest.mark.parametrize(
    ("texture", "sign"),
    [(np.exp(0.45 * grain()), "lopsided"), (np.tanh(3 * grain()), "two tones")],
)
def test_a_texture_taken_for_noise_is_mostly_kept(texture, sign):
    group = believing(100 + 20 * texture, 24 * texture)
    assert believed(group) < 0.5
    assert sign in group.doubt and "--sigma" in group.doubt


def test_what_all_frames_hold_is_mostly_kept():
    frames = noisy(np.stack([100 + 20 * grain()] * 4), 3)
    assert believed(believing(frames, 20 * grain(), "TYX")) < 0.3
    assert believed(believing(100 + 20 * grain(shape=(4, 256, 256)), 20 * grain(), "TYX")) == 1
    assert believed(believing(np.stack([frames[0]] * 2), 20 * grain(), "TYX")) == 1


@pytest.mark.parametrize("side", [20, 48, 96])
def test_a_thumbnail_of_a_texture_is_kept(side):
    clean = 120 + 25 * grain(shape=(2 * side, 2 * side))[::2, ::2]
    assert rms(fa.denoise(noisy(clean, 2)) - clean) < 2.5


def test_a_frame_that_is_mostly_noise_is_no_thumbnail():
    clean, noise = photo(128) / 8, noisy(np.zeros((128, 128)), 30)
    image = clean + noise + 0.25 * np.roll(noise, 1, 1)  # as a scanning microscope smears it
    assert rms(fa.denoise(image) - clean) < 0.2 * rms(image - clean)


def test_the_mean_is_kept_when_each_photon_has_its_own_gain():
    rng = np.random.default_rng(0)
    image = (3 + 6 * rng.gamma(rng.poisson(photo() / 80))).astype(np.float32)
    assert fa.denoise(image).mean() == pytest.approx(image.mean(), rel=0.015)


def test_a_given_noise_is_never_doubted():
    findings = analyse(Image(100 + 20 * grain()[:40, :40], "YX"), fa.Denoiser(noise=20.0), 1)
    assert findings.doubts == () and findings.groups[0].trust == 1


def test_a_doubt_about_some_channels_names_them():
    bands = np.stack([noisy(photo(256), 10), 100 + 20 * np.sin(X / 9) * np.cos(Y / 7)])
    (doubt,) = analyse(Image(bands, "BYX"), fa.Denoiser(), 1).doubts
    assert doubt.startswith("channel 2: no noise")


@pytest.mark.parametrize(("across", "down"), [(1.5, 1.2), (0.9, 0), (-0.5, 1.3)])
def test_a_hologram_keeps_its_fringes(across, down):
    real, imaginary = (gaussian_filter(noisy(0.0 * X, 4, seed=seed), 2.5) for seed in (1, 2))
    clean = 1000 * abs(np.exp(1j * (across * X + down * Y)) + real + 1j * imaginary) ** 2
    image = np.random.default_rng(0).poisson(clean).astype(np.uint16)
    assert rms(fa.denoise(image) - clean) < 1.05 * rms(image - clean)


def test_one_striped_patch_does_not_spare_the_noise():
    shirt = (abs(X - 128) < 56) & (abs(Y - 128) < 56)
    image = photo(256) + 50 * shirt * np.sin(1.2 * X + 0.5 * Y) + 8 * grain()
    assert believed(believing(image, 8 * grain())) == 1
