"""`fa.denoise` on every kind of array."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import fewatoms as fa
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.tiling.tiles import Denoised, cuts, local_threads
from fewatoms.errors import InputError
from fewatoms.image import read_all
from tests.scenes import noisy, noisy_bytes, rms, scene

each_method = pytest.mark.parametrize("method", ["unrolled", "ksvd"])


@each_method
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("uint8", 1, 0),
        ("uint16", 200, 5000),
        (">u2", 200, 5000),
        ("int16", 10, -2000),
        ("int32", 3, 2e9),
        ("int64", 1e3, -1e12),
        ("float16", 1 / 255, 0),
        ("float32", 1e-20, 0),
        ("float32", 1e30, 0),
        ("float64", 1e-6, 1e4),
    ],
)
def test_dtype_and_units_are_kept(method, dtype, scale, offset):
    clean = scene()
    stored = (noisy(clean) * scale + offset + 0.5 * ("f" not in dtype)).astype(dtype)
    before = stored.copy()
    result = fa.denoise(stored, 10 * scale, method)
    assert result.dtype == stored.dtype
    assert rms((result.astype(float) - offset) / scale - clean) < 3
    assert np.array_equal(stored, before)


@each_method
def test_a_full_range_step_never_wraps(method):
    step = np.tile(np.repeat([0.0, 255.0], 32), (64, 1))
    result = fa.denoise(noisy(step, 20).round().clip(0, 255).astype(np.uint8), 20, method)
    assert result[:, :30].max() < 50
    assert result[:, 34:].min() > 205


@each_method
@pytest.mark.parametrize("noise", [None, 5.0])
@pytest.mark.parametrize("value", [0.0, 0.1, -7e8])
def test_a_constant_comes_back_exactly(method, noise, value):
    constant = np.full((40, 50), value)
    assert np.array_equal(fa.denoise(constant, noise, method), constant)


@each_method
def test_tiny_noise_under_bright_stars(method):
    sky = np.zeros((64, 64))
    sky[10::17, 7::19] = 1e4
    result = fa.denoise(noisy(sky, 1e-4), 1e-4, method)
    assert rms(result - sky) < 1e-4


@each_method
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (8, 30), (7, 7), (33, 41), (5, 9, 3)])
def test_small_and_odd_shapes(method, shape):
    result = fa.denoise(noisy(np.full(shape, 100.0)), 10, method)
    assert result.shape == shape
    assert result.size == 1 or rms(result - 100) < 7


@each_method
def test_nodata_is_the_same_however_it_is_marked(method):
    clean = scene()
    wedge = np.add.outer(np.arange(96), np.arange(112)) < 70
    image = noisy(clean, 5)
    results = [
        fa.denoise(np.where(wedge, 0, image), 5, method, nodata=0),
        fa.denoise(np.where(wedge, -9999, image), 5, method, valid=~wedge),
        fa.denoise(np.where(wedge, np.nan, image), 5, method),
        fa.denoise(np.ma.array(np.where(wedge, 1e9, image), mask=wedge), 5, method).data,
    ]
    for result, marker in zip(results, (0, -9999, np.nan, 1e9), strict=True):
        assert np.array_equal(result[~wedge], results[0][~wedge])
        assert np.array_equal(result[wedge], np.full(wedge.sum(), marker), equal_nan=True)
    rim = ~wedge & (np.add.outer(np.arange(96), np.arange(112)) < 73)
    assert rms((results[0] - clean)[rim]) < 3


def test_no_valid_pixel_becomes_nodata():
    image = noisy(np.zeros((64, 64)), 3).round().astype(np.int16)
    result = fa.denoise(image, 3, nodata=0)
    assert np.array_equal(result == 0, image == 0)


def test_untagged_padding_is_untouched_and_not_measured():
    image = noisy(scene(160, 160), 8).round().astype(np.int16)
    image[:, :96] = -2000
    assert fa.estimate_noise(image).sigma == pytest.approx(8, rel=0.1)
    result = fa.denoise(image)
    assert (result[:, :96] == -2000).all()
    assert rms((result - scene(160, 160))[:, 96:]) < 3


@pytest.mark.parametrize(("method", "limit"), [("ksvd", 1e-3), ("unrolled", 0.02)])
def test_tiles_leave_no_seam(method, limit):
    image = as_image(noisy(scene(300, 317)))
    pipeline = plan(image, fa.Denoiser(method=method, noise=10.0))[1]
    tiled, whole = (
        read_all(Denoised(image, pipeline, local_threads(2), tile_side=side)) for side in (64, 512)
    )
    assert [len(parts) for parts in cuts(pipeline, 512)] == [1, 1]
    assert rms(tiled - whole) < limit * 10


@each_method
def test_threads_do_not_change_the_result(method):
    image = noisy_bytes(200, 220)
    results = [fa.denoise(image, method=method, threads=count) for count in (1, 2)]
    assert np.array_equal(*results)


@each_method
def test_tiny_frames_share_a_tile_and_are_still_denoised_alone(method, float32):
    frames = noisy(scene(96, 40)).reshape(4, 24, 40)
    frames[1], frames[2, :9] = np.nan, np.nan
    denoiser = fa.fit(frames, 10.0, method, axes="TYX", keep_faint=True, frames="separate")
    pipeline = plan(as_image(frames, axes="TYX"), denoiser)[1]
    assert [len(parts) for parts in cuts(pipeline)] == [1, 1, 1]
    alone = [denoiser(frame) for frame in frames]
    assert np.allclose(denoiser(frames, axes="TYX"), alone, atol=0.01, equal_nan=True)


def test_reading_in_strips_repeats_no_tile():
    image = as_image(noisy(scene(200, 90)))
    pipeline = plan(image, fa.Denoiser(noise=10.0))[1]
    result, places = Denoised(image, pipeline, local_threads(2), tile_side=64), []
    result.watchers.append(lambda place, before, after: places.append(place))
    strips = [result[y : y + 7, :] for y in range(0, 200, 7)]
    assert len(places) == np.prod([len(parts) for parts in cuts(pipeline, 64)])
    whole = read_all(Denoised(image, pipeline, local_threads(1), tile_side=64))
    assert np.array_equal(np.vstack(strips), whole)


def test_working_memory_does_not_grow_with_the_image():
    def beyond_the_result(repeats):
        image = np.tile(noisy_bytes(256, 256), (repeats, repeats))
        tracemalloc.start()
        fa.denoise(image, 10, fa.KSVD(stride=4, n_iter=0), threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - image.nbytes

    beyond_the_result(1)
    assert beyond_the_result(10) < 1.1 * beyond_the_result(5)


def test_every_plane_keeps_its_place():
    means = 100.0 * np.arange(24).reshape(2, 3, 4, 1, 1)
    result = fa.denoise(noisy(means + np.zeros((32, 40)), 5), 5, axes="TZCYX")
    assert abs(result - means).mean((3, 4)).max() < 1.5


def test_channel_axis_may_come_first():
    image = noisy_bytes(48, 56, 3)
    first = fa.denoise(np.moveaxis(image, -1, 0), 10, channel_axis=0)
    assert np.array_equal(np.moveaxis(first, 0, -1), fa.denoise(image, 10))


def test_a_class_map_passes_through():
    labels = np.kron(np.random.default_rng(0).integers(0, 9, (12, 12)), np.ones((8, 8), int))
    assert np.array_equal(fa.denoise(labels), labels)


@pytest.mark.parametrize("options", [{"strength": 0}, {"noise": 0}])
def test_no_noise_or_no_strength_returns_a_copy(options):
    image = noisy(scene())
    result = fa.denoise(image, **options)
    assert np.array_equal(result, image)
    assert not np.shares_memory(result, image)


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.zeros((9, 9, 4)), {}, "channel_axis"),
        (np.zeros(()), {}, "shape"),
        (np.zeros((0, 9)), {}, "shape"),
        (np.zeros((9, 9), complex), {}, "complex"),
        (np.zeros((9, 9)), {"noise": -1}, "noise"),
        (np.zeros((9, 9)), {"noise": float("nan")}, "noise"),
        (np.zeros((9, 9)), {"method": "bm3d"}, "method"),
        (np.zeros((9, 9)), {"valid": np.ones((9, 8), bool)}, "mask"),
        (np.zeros((9, 9)), {"valid": np.ones((9, 9))}, "boolean"),
        (np.zeros((9, 9)), {"axes": "ZYX"}, "axes"),
        (np.zeros((9, 9)), {"threads": 0}, "threads"),
        (np.zeros((9, 9)), {"looks": 4}, "speckle"),
    ],
)
def test_bad_input_names_the_cause(array, options, cause):
    with pytest.raises(InputError, match=cause):
        fa.denoise(array, **options)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("noisy.png", "denoise_file"),
        (Image.fromarray(noisy_bytes(32, 32, 3)).quantize(), "palette"),
        (noisy(scene()) * 1e200, "scale them down"),
    ],
)
def test_what_is_no_usable_array_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        fa.denoise(given)


@each_method
@pytest.mark.parametrize("noise", [None, 10])
@pytest.mark.parametrize("channels", ["aaa", "a00", "a0a", "ab0", "0aa"])
def test_blank_and_repeated_colour_channels(channels, noise, method):
    planes = {"a": noisy_bytes(), "b": noisy_bytes(seed=2)[::-1], "0": 0 * noisy_bytes()}
    alone = {name: fa.denoise(planes[name], noise, method) for name in set(channels)}
    result = fa.denoise(np.dstack([planes[name] for name in channels]), noise, method)
    assert np.array_equal(result, np.dstack([alone[name] for name in channels]))


def test_a_blank_channel_is_no_padding():
    image = noisy_bytes(96, 112, 3) * np.uint8([1, 1, 0])
    assert fa.estimate_noise(image).sigma > 7


def test_a_sigma_beyond_the_dtype_gives_no_nan():
    image = noisy(scene()).astype(np.float32)
    assert np.array_equal(fa.denoise(image, 1e-60), image)
    with pytest.raises(InputError, match="too large"):
        fa.denoise(image, 1e60)
