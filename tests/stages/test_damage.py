import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image as Pillow
from scipy.fft import dctn
from scipy.ndimage import binary_dilation, median_filter

import fewatoms as fa
from fewatoms.base.tile import Halo, Tile
from fewatoms.denoising.analysis.sampling import read_tile
from fewatoms.denoising.build import plan
from fewatoms.denoising.inpaint import inpainting
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.layout import Layout
from fewatoms.image import Image, JpegCoding
from fewatoms.stages.holes import filled
from fewatoms.stages.jpeg import KeepConsistent
from tests.scenes import hit, noisy, rms, scene, tile

METHODS = pytest.mark.parametrize("method", ["unrolled", "ksvd"])


def peppered(image, density):
    return hit(image, density)[0]


def compressed(image, quality):
    file = io.BytesIO()
    Pillow.fromarray(image.round().clip(0, 255).astype(np.uint8)).save(
        file, "JPEG", quality=quality
    )
    decoded = Pillow.open(file)
    tables = np.reshape(list(decoded.quantization.values()), (-1, 8, 8))
    if image.ndim == 2:
        return Image(np.asarray(decoded), "YX", jpeg=JpegCoding(tables))
    return Image(np.asarray(decoded), "YXS", jpeg=JpegCoding(tables[[0, 1, 1]], (2, 2)))


def wedge(shape):
    y, x = np.indices(shape)
    return x + 2 * y < 110


@METHODS
def test_every_kind_of_nodata_gives_the_same_pixels_and_no_rim(method):
    clean = scene() + 1000
    image, hole = noisy(clean), wedge(clean.shape)
    results = []
    for nodata in (0, -9999, np.nan):
        result = fa.denoise(np.where(hole, nodata, image), 10, method, nodata=nodata)
        assert np.array_equal(result[hole], np.full(hole.sum(), nodata), equal_nan=True)
        results.append(result[~hole])
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])
    rim = binary_dilation(hole, iterations=3) & ~hole
    assert abs(np.mean((result - clean)[rim])) < 1.5
    assert rms((result - clean)[rim]) < 3


@pytest.mark.parametrize("shape", [(1, 1, 50, 1), (2, 37, 61, 3), (1, 7, 7, 1)])
def test_a_constant_is_filled_with_itself(shape):
    valid = np.random.default_rng(0).random(shape) < 0.3
    valid[1:] = False
    holed = replace(Tile.whole(5.0 * valid, (0, 8, 24)), valid=valid)
    assert np.allclose(filled(holed).pixels, 5)


@METHODS
@pytest.mark.parametrize("channels", [None, 3])
def test_salt_and_pepper_costs_little_more_than_the_noise(method, channels):
    clean = scene(channels=channels)
    image = noisy(clean)
    plain, repaired = (fa.denoise(x, method=method) for x in (image, peppered(image, 0.3)))
    assert rms(repaired - clean) < 1.35 * rms(plain - clean)


def test_the_noise_is_measured_between_the_impulses():
    assert fa.estimate_noise(peppered(noisy(scene()), 0.3)).sigma == pytest.approx(10, rel=0.07)


def test_without_noise_only_the_impulses_change():
    clean = scene()
    image = peppered(clean, 0.2)
    result = fa.denoise(image, noise=0)
    assert np.array_equal(result[image == clean], clean[image == clean])
    assert rms(result - clean) < rms(median_filter(image, 3) - clean) / 3
    assert np.array_equal(fa.denoise(image, noise=0, impulses="none"), image)


def test_hot_pixels_go_while_holes_stay():
    clean = 8 * scene(160, 160)
    image, hole = noisy(clean, 20).round().astype(np.uint16), wedge(clean.shape)
    image[70::23, 9::31] = 65535
    result = fa.denoise(image, valid=~hole, impulses="hot")
    assert np.array_equal(result[hole], image[hole])
    assert abs(result - clean)[~hole].max() < 120


def test_random_impulses_go_on_request():
    clean, rng = scene(), np.random.default_rng(3)
    image = np.where(rng.random(clean.shape) < 0.2, 255 * rng.random(clean.shape), noisy(clean, 5))
    assert rms(fa.denoise(image, impulses="random") - clean) < 0.6 * rms(
        median_filter(image, 3) - clean
    )


@METHODS
@pytest.mark.parametrize("channels", [None, 3])
def test_inpainting_continues_stripes_across_a_scratch(method, channels):
    y, x = np.mgrid[:64, :64]
    clean = 120 + 60 * np.sin((x + y / 2) / 1.5)
    clean = clean if channels is None else clean[..., None] * [0.8, 1, 1.1]
    missing = (y % 24 > 20) & (x > 8) & (x < 56)
    image = clean.copy()
    image[missing] = 255
    result = fa.inpaint(image, missing, method=method)
    assert np.array_equal(result[~missing], clean[~missing])
    assert rms((result - clean)[missing]) < 6


def test_inpainting_a_constant_and_nothing():
    image = np.full((20, 20), 7, np.uint8)
    missing = np.eye(20, dtype=bool)
    assert np.array_equal(fa.inpaint(image * ~missing, missing), image)
    assert np.array_equal(fa.inpaint(scene(), np.zeros((96, 112), bool)), scene())


@pytest.mark.parametrize("channels", [None, 3])
def test_a_heavily_compressed_jpeg_is_deblocked(channels):
    clean = scene(91, 107, channels)
    image = compressed(clean, 10)
    assert fa.psnr(clean, fa.denoise(image), 255) > fa.psnr(clean, image.pixels, 255) + 1.1


@pytest.mark.parametrize("quality", [75, 95])
def test_a_noisy_jpeg_is_still_denoised(quality):
    clean = scene()
    image = compressed(noisy(clean), quality)
    assert rms(fa.denoise(image) - clean) < rms(image.pixels - clean) / 2.5


@pytest.mark.parametrize("quality", [85, 95])
def test_a_clean_fine_jpeg_barely_changes(quality):
    image = compressed(scene(channels=3), quality)
    assert fa.psnr(image.pixels, fa.denoise(image)) > 45


class Blank:
    halo = Halo(0)

    def __call__(self, tile):
        return 0 * tile.pixels[tile.core]


def test_no_coefficient_leaves_its_quantisation_interval():
    image = compressed(scene(), 30)
    stage = KeepConsistent.around(Blank(), image.jpeg, fa.NoiseModel.white(0), 1)
    change = stage(tile(image.pixels)).squeeze() - image.pixels
    moved = dctn(change.reshape(12, 8, 14, 8).swapaxes(1, 2), norm="ortho", axes=(2, 3))
    assert (abs(moved) <= image.jpeg.tables[0] / 2).all()
    assert (abs(moved[..., 0, 0]) > image.jpeg.tables[0, 0, 0] / 4).all()


class Blur:
    """A stand-in method that takes tensors too, and its own stage."""

    halo, spans_slices, learns, any_channels = Halo(0), False, False, True
    margin = 1.0

    def fit(self, *_):
        return self

    stage = fit

    def __call__(self, tile):
        return (0.9 * tile.pixels + 0.1)[tile.core]


def damaged(kind, method, monkeypatch):
    """A stage and the tile that it was fitted to."""
    monkeypatch.setattr(fa.Denoiser, "chosen_method", method)
    clean, settings = scene(150, 200, 3), fa.Denoiser(noise=10.0)
    if kind == "jpeg":
        image, settings = compressed(clean, 15), fa.Denoiser()
    elif kind in ("auto", "random"):
        image, settings = as_image(peppered(noisy(clean), 0.15)), replace(settings, impulses=kind)
    else:
        image = as_image(noisy(clean), valid=~wedge(clean.shape[:2]))
    pipeline = inpainting(image, settings, 1) if kind == "fill" else plan(image, settings, 1)[1]
    whole = read_tile(image, Layout.of(image).slices(), ())
    return pipeline.branches[0].stage, replace(whole, pixels=whole.pixels.astype(np.float32))


@pytest.mark.parametrize("kind", ["holes", "auto", "jpeg"])
def test_a_part_equals_that_part_of_the_whole(kind, monkeypatch):
    stage, whole = damaged(kind, fa.Unrolled(), monkeypatch)
    core = slice(0, 1), slice(8, 72), slice(88, 136)
    part = stage(replace(whole, core=core).trimmed(stage.halo))
    assert rms(part - stage(whole)[core]) < 0.2


@pytest.mark.parametrize("kind", ["holes", "fill", "auto", "random", "jpeg"])
def test_tensors_give_what_arrays_do(kind, monkeypatch):
    torch = pytest.importorskip("torch")
    stage, whole = damaged(kind, Blur(), monkeypatch)
    valid = None if whole.valid is None else torch.tensor(whole.valid)
    result = stage(replace(whole, pixels=torch.tensor(whole.pixels), valid=valid))
    assert result.dtype == torch.float32
    assert rms(result.numpy() - stage(whole)) < 0.01


def test_inpainting_fills_masked_entries_with_the_missing_ones():
    clean = scene(48, 48)
    hidden, missing = np.zeros((2, *clean.shape), bool)
    hidden[10, 5:30], missing[5:30, 20] = True, True
    holes = hidden | missing
    image = np.ma.MaskedArray(np.where(holes, 0, clean), hidden)
    expected = fa.inpaint(image.data, holes, threads=1)
    assert abs(expected - clean).max() < 20
    assert np.array_equal(fa.inpaint(image, missing, threads=1), expected)
    assert np.array_equal(fa.inpaint(image.data, missing, valid=~hidden, threads=1), expected)
