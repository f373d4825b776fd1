"""The denoisers on a device give what they give on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image as Picture

import fewatoms as fa
from fewatoms.base.arrays import to_numpy
from fewatoms.base.devices import Device
from fewatoms.base.tile import Tile
from fewatoms.coding.learning.gpu import DeviceLearner
from fewatoms.denoising.analysis import sampling
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.tiling.tiles import cuts
from fewatoms.methods.protocol import Scene
from fewatoms.methods.unrolled import gpu
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.estimation import cells, network
from fewatoms.noise.levels import LevelMap, ToneCurve
from fewatoms.noise.simulation import add_noise, blur_kernel
from fewatoms.stages.inpainting import Annealing
from fewatoms.weights import Shape, Weights
from tests import phantoms
from tests.scenes import hit, mosaic, noisy, noisy_bytes, rms, scene
from tests.series import moved, still

pytestmark = pytest.mark.usefixtures("float32")

FEW_ATOMS = fa.KSVD(patch_size=4, n_atoms=25, n_nonzero=3, gain=1.2, n_iter=0)
BLURRED = NoiseModel.filtered(10.0, blur_kernel(1.2))


@pytest.fixture
def unfused(monkeypatch):
    """For tests of the stages around a method, which the interpreter would make slow."""
    monkeypatch.setattr(gpu, "_WIDEST", 0)


def decibels_apart(found, expected, clean):
    return abs(20 * np.log10(rms(to_numpy(found) - clean) / rms(expected - clean)))


@pytest.mark.parametrize("channels", [None, 3])
@pytest.mark.parametrize("contrast", [1, 3000], ids=["usual", "high range"])
def test_half_precision_costs_the_unrolled_model_nothing(on, put, channels, contrast):
    clean = contrast * scene(37, 42, channels)
    clean[9, 30] *= 2
    image = noisy(clean).astype(np.float32)
    found, expected = fa.denoise(put(image), 10.0, **on), fa.denoise(image, 10.0, threads=1)
    assert found.device == put(image).device and found.dtype == torch.float32
    assert decibels_apart(found, expected, clean) < 0.005
    assert rms(to_numpy(found) - expected) < 0.05


@pytest.mark.parametrize("shape", [Shape(1, 2, 5, 2, 3), Shape(3, 4, 70, 4, 20)], ids=str)
@pytest.mark.parametrize("size", [(1, 1, 1), (2, 21, 10)], ids=str)
def test_unrolled_weights_of_any_shape_with_levels(put, shape, size):
    rng = np.random.default_rng(0)
    weights = Weights(**{name: rng.normal(0, 0.1, s) for name, s in shape.arrays().items()})
    pixels = 3 * rng.standard_normal((*size, shape.channels), np.float32)
    tile = replace(Tile.whole(pixels), level=rng.uniform(0.5, 2, size).astype(np.float32))
    lags = BLURRED.gaussian.autocovariance * np.eye(shape.channels)
    stage = fa.Unrolled(weights=weights).stage(Scene(GaussianNoise(lags / 50), 10.0))
    found = stage(replace(tile, pixels=put(pixels), level=put(tile.level)))
    np.testing.assert_allclose(to_numpy(found), stage(tile), atol=3e-3)


@pytest.mark.parametrize(
    ("channels", "noise", "method"),
    [
        (None, NoiseModel.white(10.0), fa.KSVD(n_iter=0)),
        (3, NoiseModel.white(10.0), replace(FEW_ATOMS, patch_size=5, n_atoms=80, stride=2)),
        (None, BLURRED, FEW_ATOMS),
        (None, NoiseModel.white(10.0), replace(FEW_ATOMS, gain=None, weighted=False, blend=30)),
        (None, NoiseModel.white(10.0), replace(FEW_ATOMS, n_nonzero=None, coder="fista")),
    ],
)
def test_ksvd_with_fixed_atoms(on, channels, noise, method):
    clean = scene(30, 35, channels)
    image = add_noise(clean, noise)
    found, expected = (fa.denoise(image, noise, method, **where) for where in (on, {}))
    assert decibels_apart(found, expected, clean) < 0.005 and rms(found - expected) < 0.02


def test_ksvd_learns_on_the_device(on, monkeypatch):
    steps, step = [], DeviceLearner.step
    monkeypatch.setattr(DeviceLearner, "step", lambda *a, **k: steps.append(1) or step(*a, **k))
    image, method = noisy(scene(32, 32)), replace(FEW_ATOMS, n_atoms=6, n_iter=1, n_patches=80)
    found, expected = (fa.fit(image, 6.0, method, **where).method for where in (on, {}))
    assert steps
    np.testing.assert_allclose(found.atoms, expected.atoms, atol=1e-4)


def test_tiles_and_batches_follow_the_memory_and_change_nothing(on, monkeypatch):
    image, denoiser = noisy(scene(72, 80)), fa.Denoiser(noise=10.0, method=FEW_ATOMS)

    def tiles():
        pipeline = plan(as_image(image), denoiser, device=on["device"])[1]
        return np.prod([len(parts) for parts in cuts(pipeline)])

    whole = denoiser(image, **on)
    assert tiles() == 1
    monkeypatch.setattr(Device, "free_bytes", lambda _: 2**24)
    monkeypatch.setattr(Device, "scratch_bytes", 2**15)
    assert tiles() == 2
    np.testing.assert_allclose(denoiser(image, device=on["device"], threads=2), whole, atol=1e-4)


def speckled(image, values, share):
    return hit(image, share, values, seed=0)[0]


def holed(image):
    image = image.copy()
    image[5:20, 9:22] = np.nan
    return image


CLEAN = scene(48, 56)
UNEVEN = replace(
    NoiseModel.white(10.0),
    tone_curve=ToneCurve(np.array([0.7, 1.0, 1.3]), 40.0, 220.0, 10.0),
    level_map=LevelMap(np.array([[0.8, 1.0], [1.0, 1.2]]), 48, 56),
)
MODELS = {
    "correlated": BLURRED,
    "shot": NoiseModel.poisson_gaussian(2.0, 3.0),
    "rician": NoiseModel.rician(20.0),
    "speckle": NoiseModel.speckle(4.0),
    "uneven": UNEVEN,
}
DOTTED = noisy(CLEAN, 3) + speckled(0 * CLEAN, np.arange(100.0, 900), 0.01)
PIPELINES = {
    **{name: (add_noise(CLEAN, model), {"noise": model}) for name, model in MODELS.items()},
    "estimated": (noisy(scene(48, 56, 3), 40).clip(0, 255).astype(np.uint8), {}),
    "given levels": (noisy(CLEAN), {"noise": np.linspace(5, 15, 56) * np.ones((48, 1))}),
    "half strength": (noisy(scene(48, 56, 3)), {"strength": 0.5, "chroma_strength": 2.0}),
    "rough": (noisy(noisy(CLEAN, 300 * np.tri(48, 56), 5), 1), {"noise": 1.0}),
    "radar": (CLEAN * np.random.default_rng(0).gamma(1, 1, CLEAN.shape), {}),
    "lone photons": (np.random.default_rng(0).poisson(CLEAN / 400) * 1.0, {}),
    "streaks": (scene(128, 128) + phantoms.ct_noise(0, 128, 20.0), {}),
    "enlarged": (np.kron(noisy(scene(40, 40)), np.ones((2, 2))), {}),
    "holes": (holed(noisy(CLEAN)), {"noise": 10.0, "valid": CLEAN < 150}),
    "stuck pixels": (speckled(noisy(CLEAN, 5), [0.0, 255.0], 0.05), {"noise": 5.0}),
    "points": (DOTTED, {}),
    "hot pixels": (DOTTED, {"impulses": "hot"}),
    "stuck across frames": (
        np.stack([np.where(DOTTED > 300, 999, noisy(CLEAN, 3, t)) for t in range(3)]),
        {"noise": 3.0, "axes": "TYX"},
    ),
    "fill": (np.where(np.arange(56) < 20, 0, noisy(CLEAN - 100).round()), {"noise": 10.0}),
    "impulses": (speckled(noisy(CLEAN, 5), np.arange(256.0), 0.1), {"impulses": "random"}),
    "mosaic": (noisy(mosaic(scene(48, 56, 3)), 3) + 300 * (DOTTED > 800), {}),
    "faint": (noisy(CLEAN), {"noise": 10.0, "keep_faint": True}),
    "stars": (noisy(CLEAN), {"noise": 10.0, "keep_faint": "stars"}),
    "lesions": (noisy(CLEAN), {"noise": 10.0, "keep_faint": "lesions"}),
    "stripes": (noisy(CLEAN) + noisy(np.zeros(56), 10, 1), {"noise": 10.0, "stripes": "both"}),
    "ultrasound": (
        phantoms.ultrasound(0, 64, sector=True)[0][..., None] * np.ones(3),
        {"noise": "ultrasound"},
    ),
    "volume": (noisy(np.stack([scene(16, 18)] * 8)), {"noise": 10.0}),
    "bands": (noisy(scene(40, 40, 9)), {"channel_axis": -1}),
    "frames": (noisy(still(5, 40, 40)), {"axes": "TYX"}),
    "frames of volumes": (
        noisy(np.stack([still(6, 16, 18)] * 3)),
        {"valid": np.tri(16, 18, 9, bool)},
    ),
    "one channel of unlike frames": (
        noisy(np.array([[still(6, 24, 24, seed=seed) for seed in (0, t)] for t in range(3)])),
        {"noise": 10.0, "axes": "TCZYX"},
    ),
    "shake": (noisy(moved([(0, 0), (2, 1), (-1, 3)] * 9, 32)), {"noise": 10.0, "axes": "TYX"}),
    "motion": (noisy(moved([(0, 0.6 * t) for t in range(3)], 48, 0.03)), {"axes": "TYX"}),
    "tiny": (noisy(scene(3, 2)), {"noise": 10.0, "method": FEW_ATOMS}),
    "ksvd volume": (noisy(np.stack([scene(9, 9)] * 5)), {"noise": 10.0, "method": FEW_ATOMS}),
}


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("name", PIPELINES)
def test_every_stage_runs_on_tensors(on, put, name):
    image, options = PIPELINES[name]
    found = to_numpy(fa.denoise(put(image), **options, **on)).astype(float)
    expected = fa.denoise(image, **options, threads=1)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(image))
    assert rms(np.nan_to_num(found - expected)) < 0.005 * rms(np.nan_to_num(found - image))


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("share", [0, 0.2], ids=["plain", "salted"])
def test_the_heavy_parts_of_the_first_pass_run_on_the_device(on, monkeypatch, share):
    monkeypatch.setattr(sampling, "SAMPLE_PIXELS", 2**14)  # four windows
    monkeypatch.setattr(sampling, "WINDOW_SIDE", 64)
    image = as_image(holed(speckled(noisy(scene(150, 170), 5), [0.0, 255.0], share)))
    (expected,), seen = plan(image, fa.Denoiser(), 1)[0].groups, set()

    def watch(owner, name, array_of):
        def watched(*arguments, function=getattr(owner, name), **options):  # noqa: B008
            seen.add((name, type(array_of(*arguments))))
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    watch(cells, "measure", lambda pixels, *_: pixels)
    watch(network, "judge", lambda _, features, __: features.cells)
    watch(Annealing, "__call__", lambda _, tile, __: tile.pixels)
    (found,) = plan(image, fa.Denoiser(), **on)[0].groups
    assert len(seen) == (3 if share else 2) and {kind for _, kind in seen} == {torch.Tensor}
    assert found.noise.sigma == pytest.approx(expected.noise.sigma, rel=1e-3)
    for ours, cpus in zip(found.repaired, expected.repaired, strict=True):
        assert ours.origin == cpus.origin and np.median(abs(ours.pixels - cpus.pixels)) < 0.01


@pytest.mark.usefixtures("unfused")
def test_merging(on, put):
    shots = noisy(moved([(0, 0), (1.5, -2), (-1, 0.7)], 48))
    found = fa.merge(put(shots), **on)
    assert found.device == put(shots).device
    assert rms(to_numpy(found) - fa.merge(shots, threads=1)) < 0.05


@pytest.mark.usefixtures("unfused")
def test_tuning(on, put):
    image = noisy(CLEAN)
    found, expected = fa.tune(put(image), 10.0, **on), fa.tune(image, 10.0, threads=1)
    assert rms(found.denoiser(image) - expected.denoiser(image)) < 0.05


def test_a_vector_has_no_gpu_form_and_says_so(on):
    with pytest.raises(fa.InputError, match="a GPU"):
        fa.denoise(noisy(CLEAN[0]), **on)


@pytest.mark.usefixtures("unfused")
def test_inpainting(on, put):
    image, missing = scene(24, 24), np.random.default_rng(0).random((24, 24)) < 0.3
    found = fa.inpaint(put(image), put(missing), 1.0, **on)
    assert rms(to_numpy(found) - fa.inpaint(image, missing, 1.0, threads=1)) < 0.01


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("dtype", ["u1", "u2", ">i2", "u4", "i8", "f2"])
def test_stored_values_come_back_in_their_own_type(on, dtype):
    image = noisy_bytes(24, 26, 2).astype(dtype)
    image[:4] = 0
    options = dict(noise=10.0, nodata=0, channel_axis=-1)
    found, expected = fa.denoise(image, **options, **on), fa.denoise(image, **options)
    assert found.dtype == image.dtype and not found[:4].any()
    assert np.mean(found != expected) < 0.01


@pytest.mark.usefixtures("unfused")
def test_files(on, tmp_path):
    Picture.fromarray(noisy_bytes(40, 48, 3)).save(source := tmp_path / "in.jpg", quality=30)
    for name, where in {"device.npy": on, "cpu.npy": {}}.items():
        fa.denoise_file(source, tmp_path / name, **where)
    assert np.mean(np.load(tmp_path / "device.npy") != np.load(tmp_path / "cpu.npy")) < 0.01
