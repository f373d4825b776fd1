import numpy as np
import pytest
import tifffile
from PIL import Image

import fewatoms as fa
from fewatoms.base.tile import Tile
from fewatoms.denoising.analysis import outliers
from fewatoms.denoising.analysis.analyse import analyse
from fewatoms.denoising.inputs import as_image
from fewatoms.noise.impulses.fixed import find_fixed
from tests.scenes import hit, noisy, rms, scene

CLEAN = scene(128, 128)
DOTS = np.zeros(CLEAN.shape, bool)
DOTS[7::19, 9::23] = True
HEIGHTS = np.where(DOTS, np.random.default_rng(0).uniform(300, 3000, CLEAN.shape), 0)


def denoise(image, *arguments, **options):
    return fa.denoise(image, *arguments, threads=1, **options)


def notes(image, **layout):
    return analyse(as_image(image, **layout), fa.Denoiser(), 1).describe()


def through_png(pixels, folder):
    Image.fromarray(pixels).save(folder / "in.png")
    fa.denoise_file(folder / "in.png", folder / "out.png", threads=1)
    return np.asarray(Image.open(folder / "out.png"))


def test_peaks_in_a_scientific_file_stay_and_are_reported(tmp_path):
    counts = np.random.default_rng(0).poisson(CLEAN + HEIGHTS).astype(np.int32)
    tifffile.imwrite(tmp_path / "in.tif", counts)
    (outcome,) = fa.denoise_file(tmp_path / "in.tif", tmp_path / "out.tif", threads=1)
    result = tifffile.imread(tmp_path / "out.tif")
    assert result[DOTS] == pytest.approx(counts[DOTS], rel=0.02)
    assert rms((result - CLEAN)[~DOTS]) < 4
    assert "--impulses hot" in outcome.message


@pytest.mark.parametrize("ground", [CLEAN, 0 * CLEAN + 5], ids=["a scene", "a dark frame"])
@pytest.mark.parametrize("channels", [1, 3])
def test_isolated_outliers_go_only_on_request(ground, channels):
    image = noisy(np.dstack([ground + HEIGHTS] * channels), 4)
    assert denoise(image, 4)[DOTS] == pytest.approx(image[DOTS], rel=0.01)
    assert abs(denoise(image, 4, impulses="hot") - ground[..., None]).max() < 20


@pytest.mark.parametrize("kind", ["gaussian", "counts", "speckle"])
def test_noise_alone_is_not_reported(kind):
    rng, light = np.random.default_rng(0), (scene(256, 256) / 60) ** 6
    draw = {"gaussian": noisy, "counts": rng.poisson, "speckle": rng.exponential}[kind]
    assert "outliers" not in notes(draw(light))


def test_a_photo_loses_its_hot_pixels(tmp_path):
    clean = scene(128, 128, 3) / 2
    pixels = noisy(clean, 4).round().astype(np.uint8)
    pixels[DOTS, 1] = 255
    assert abs(through_png(pixels, tmp_path) - clean).max() < 30


@pytest.mark.parametrize("colours", [[(0, 0, 255)], [(255, 0, 0), (0, 0, 255)], [(0, 0, 0)]])
def test_a_plot_keeps_its_points(colours, tmp_path):
    plot, rng = np.full((128, 128, 3), 170, np.uint8), np.random.default_rng(0)
    plot[-8:] = np.arange(128)[:, None] + 60  # a colour bar: too many values for a class map
    for colour in colours:
        plot[*rng.integers(0, 118, (2, 200))] = colour
    assert np.array_equal(through_png(plot, tmp_path), plot)


@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize(("density", "sigma"), [(0.01, 3), (0.05, 10), (0.3, 10)])
def test_salt_and_pepper_under_noise_is_repaired(density, sigma, clipped):
    image = noisy(hit(CLEAN, density)[0], sigma)
    image = image.clip(0, 255).round() if clipped else image
    plain = denoise(noisy(CLEAN, sigma))
    assert rms(denoise(image) - CLEAN) < 1.3 * rms(plain - CLEAN)


def test_impulses_that_noise_pushed_far_out_are_repaired_too():
    image = noisy(hit(CLEAN, 0.05)[0], 10)
    image[30, 30], image[90, 90] = -50, 305
    assert abs(denoise(image) - CLEAN)[[30, 90], [30, 90]].max() < 10


def test_heavy_tails_are_not_salt_and_pepper():
    assert "salt" not in notes(CLEAN + 3 * np.random.default_rng(0).standard_t(2, CLEAN.shape))


def frames(scenes):
    return noisy(np.stack(scenes), 4)


PANNING = [scene(128, 256)[:, 20 * t :][:, :128] for t in range(6)]


@pytest.mark.parametrize("strip", [2**21, 2**13])
def test_points_that_stay_while_the_scene_moves_are_faults(strip, monkeypatch):
    monkeypatch.setattr(outliers, "_STRIP_VALUES", strip)
    movie = frames(PANNING) + HEIGHTS
    movie[2, 60, 60] = 2000
    result = denoise(movie, 4, axes="TYX")
    assert abs(result - PANNING)[:, DOTS].max() < 15
    assert result[2, 60, 60] == pytest.approx(2000)
    assert "stuck across frames" in notes(movie, axes="TYX")


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_points_with_no_noise_are_faults(axes):
    stack = np.where(DOTS, HEIGHTS + 200, frames([CLEAN] * 4))
    assert abs(denoise(stack, 4, axes=axes) - CLEAN)[:, DOTS].max() < 15


@pytest.mark.parametrize(
    ("stack", "axes"),
    [
        (frames([CLEAN + HEIGHTS] * 5), "TYX"),
        (frames([(CLEAN + HEIGHTS) * 0.7**t + 9 * t for t in range(3)]), "TYX"),
        (frames(PANNING) + HEIGHTS, "ZYX"),
    ],
    ids=["a still scene", "a fading one", "wires through a volume"],
)
def test_other_lasting_points_are_data(stack, axes):
    assert denoise(stack, 4, axes=axes)[:, DOTS] == pytest.approx(stack[:, DOTS], rel=0.02)


def test_a_spike_that_only_the_median_of_the_frames_has_is_not_stuck():
    rng = np.random.default_rng(0)
    frames = rng.normal(100, 1, (5, 64, 64, 1))
    for t, frame in enumerate(frames):
        frame[8 * t : 8 * t + 16, :16] += 60  # the scene changes
    frames[0, 40] = frames[1, :, 40] = frames[2, range(64), range(64)] = 220  # three lines meet
    frames[:, 20, 50] += 120
    assert find_fixed(Tile.whole(frames), of_one_sensor=True).T.tolist() == [[20, 50, 0]]
