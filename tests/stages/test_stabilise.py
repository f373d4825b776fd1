import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

import fewatoms as fa
from fewatoms.base.tile import Halo, Tile, grown, within
from fewatoms.methods.protocol import Scene
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.levels import LevelMap, ToneCurve
from fewatoms.noise.simulation import add_noise, blur_kernel, gaussian_field
from fewatoms.stages import pyramid
from tests.scenes import noise_stage, noisy, rms, scene

BLOTCHES = NoiseModel.filtered(8, blur_kernel(2))
UNEVEN = replace(
    BLOTCHES,
    tone_curve=ToneCurve(np.array([0.6, 1.4]), 50, 200, 8),
    level_map=LevelMap(np.array([[0.7, 1], [1, 1.4]]), 451, 67),
)


def denoise(image, *arguments, **options):
    return fa.denoise(image, *arguments, threads=1, **options)


def tile_of(image):
    return Tile.whole(np.atleast_3d(image)[None])


class Halve:
    """A method that works on tensors too."""

    spans_slices = learns = False
    halo = Halo(0)

    def fit(self, samples, scene, threads):
        return self

    def stage(self, scene):
        return self

    def __call__(self, tile):
        return tile.pixels[tile.core] / 2


@pytest.mark.parametrize("sigma", [5, 15, 50])
def test_white_noise_needs_no_sigma(sigma):
    clean = scene(160, 160)
    image = noisy(clean, sigma)
    assert fa.psnr(clean, denoise(image), 255) > fa.psnr(clean, denoise(image, sigma), 255) - 0.15


@pytest.mark.parametrize("method", ["unrolled", "ksvd"])
def test_blurred_noise_and_jpeg_noise_get_twice_as_quiet(method):
    clean, file = scene(160, 160), io.BytesIO()
    Image.fromarray(noisy(clean).round().astype(np.uint8)).save(file, "JPEG", quality=75)
    blurred = add_noise(clean, NoiseModel.filtered(10, blur_kernel(0.7)))
    for image in blurred, np.asarray(Image.open(file)):
        assert rms(denoise(image, method=method) - clean) < rms(image - clean) / 2


def test_clean_pictures_stay_as_they_are():
    page, words = (
        Image.new("L", (256, 256), 250),
        "Few atoms describe a patch; noise needs many. " * 2,
    )
    lines = "\n".join(words[start:] for start in range(0, 46, 2))
    ImageDraw.Draw(page).text((2, 0), lines, 20, ImageFont.load_default(11), spacing=1)
    drawing = Image.new("RGB", (512, 512), "white")
    for radius in range(10, 360, 14):
        ImageDraw.Draw(drawing).circle((256, 256), radius, outline=(radius % 256, 0, 90), width=3)
    for picture in page, drawing.reduce(2), scene(192, 192, 3).round().astype(np.uint8):
        assert fa.psnr(np.asarray(picture), denoise(np.asarray(picture))) > 42


def test_a_dark_patch_keeps_its_mean_under_shot_noise():
    clean = np.tile(np.linspace(512, 4000, 256), (256, 1))
    clean[64:192, :96] = 520
    image = add_noise(clean, NoiseModel.poisson_gaussian(4, 5, black=512)).round().astype(np.uint16)
    patch = denoise(image)[72:184, 8:88]
    assert patch.mean() == pytest.approx(520, abs=0.5)
    assert patch.std() < 2


@pytest.mark.parametrize(
    ("noise", "kind", "truth", "tolerance"),
    [
        (NoiseModel.poisson_gaussian(), "auto", 1, 0.02),
        (NoiseModel.poisson_gaussian(), "poisson", 1, 0.02),
        (NoiseModel.rician(10), "rician", 20, 1),
        (NoiseModel.speckle(1), "speckle", 100, 2),
        (NoiseModel.speckle(4.4), "speckle", 100, 2),
    ],
)
def test_flat_fields_keep_their_true_value(noise, kind, truth, tolerance):
    image = add_noise(np.full((256, 256), truth), noise)
    for given in kind, noise:
        result = denoise(image, given)
        assert result.mean() == pytest.approx(truth, abs=tolerance)
        assert result.std() < image.std() / 3


def test_shadows_lifted_by_clipping_come_back_down():
    clean = scene(192, 192)
    clean[:, :64] = 8
    result = denoise(noisy(clean, 25).round().clip(0, 255).astype(np.uint8))
    assert result[:, :56].mean() == pytest.approx(8, abs=1.5)


def test_untagged_padding_is_untouched_and_unseen():
    image = noisy(scene(192, 256)).round().astype(np.int16)
    image[:, :154] = -2000
    assert fa.estimate_noise(image).sigma == pytest.approx(10, rel=0.05)
    assert (denoise(image)[:, :154] == -2000).all()


def test_white_noise_adds_nothing_to_the_method(float32):
    tile = tile_of(noisy(scene(), 10).astype(np.float32))
    stage = noise_stage(fa.Unrolled(), NoiseModel.white(10), tile)
    alone = fa.Unrolled().stage(Scene(GaussianNoise.white(10), 255))
    assert stage.halo == alone.halo
    np.testing.assert_allclose(stage(tile), alone(tile), atol=0.01)


@pytest.mark.parametrize("method", [fa.Unrolled(), fa.KSVD(n_iter=0)])
def test_a_tile_equals_its_part_of_the_whole(method):
    whole = tile_of(add_noise(scene(451, 67), UNEVEN))
    stage = pickle.loads(pickle.dumps(noise_stage(method, UNEVEN, whole)))
    core = slice(0, 1), slice(200, 243), slice(8, 67)
    seen = grown(core, stage.halo, whole.pixels.shape)
    part = Tile(whole.pixels[seen], within(core, seen), tuple(s.start for s in seen))
    assert seen[1].start > 0
    assert rms(stage(part) - stage(whole)[core]) < 0.02 * UNEVEN.sigma


def test_tensors_take_the_same_path():
    tile = replace(tile_of(add_noise(scene(451, 67, 3), UNEVEN)), level=np.full((1, 451, 67), 1.5))
    stage = noise_stage(Halve(), UNEVEN, tile)
    tensors = replace(
        tile, pixels=torch.from_numpy(tile.pixels), level=torch.from_numpy(tile.level)
    )
    np.testing.assert_allclose(stage(tensors).numpy(), stage(tile), atol=1e-3)


@pytest.mark.parametrize("method", [fa.Unrolled(), fa.KSVD(n_iter=0)])
def test_the_pyramid_removes_blotches(method):
    noise = NoiseModel.filtered(1, blur_kernel(1.3)).gaussian
    setting = Scene(GaussianNoise(noise.autocovariance * np.eye(3)), 25)
    clean = 6.0 * (np.indices((160, 160, 3))[1] > 70)
    tile = tile_of((clean + gaussian_field(setting.noise, (160, 160))).astype(np.float32))
    method = method.fit([tile], setting, 1)
    alone = method.stage(setting)
    layered = pyramid.around(alone, method, setting)
    assert rms(layered(tile)[0] - clean) < 0.85 * rms(alone(tile)[0] - clean)


def test_halved_noise_is_that_of_cell_means():
    for radius in (0, 1, 2):
        noise = NoiseModel.filtered(1, np.ones((radius + 1, 1))).gaussian
        means = np.kron(np.kron(np.eye(3), [0.5, 0.5]), np.kron(np.eye(3), [0.5, 0.5]))
        expected = means @ noise.patch_covariance(6) @ means.T
        np.testing.assert_allclose(
            pyramid.halved_noise(noise).patch_covariance(3), expected, atol=1e-12
        )


def test_a_huge_range_costs_no_precision():
    clean = scene(96, 224) + 1.9e9 * (np.arange(224) > 111)
    image = noisy(clean, 10).round().astype(np.int32)
    for result in denoise(image, 10), denoise(image):
        assert max(rms((result - clean)[:, side]) for side in np.s_[:72, -72:]) < 2
        assert np.abs(result - clean).max() < 70


def test_chroma_strength_acts_on_colour_alone():
    clean = scene(96, 96, 3)
    image = noisy(clean)
    usual, spared = (denoise(image, 10, chroma_strength=c) - clean for c in (1, 0))
    assert rms(np.diff(spared)) > 4 * rms(np.diff(usual))
    assert rms(spared.mean(2)) < rms((image - clean).mean(2)) / 2


def test_a_model_for_other_channels_is_refused():
    with pytest.raises(fa.FewatomsError, match="3 channels"):
        noise_stage(Halve(), NoiseModel.white(1, 3), tile_of(scene()))
