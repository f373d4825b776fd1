"""Series in files."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image

import fewatoms as fa
from fewatoms.noise.mosaic.pattern import BAYER
from tests.io.raw_files import write_dng
from tests.scenes import noisy, rms
from tests.series import moved, still

CLEAN = still(4, 48, 56)
SHOTS = noisy(CLEAN, 15).round().clip(0, 255).astype(np.uint8)


@pytest.fixture
def shots(run):
    Path("burst").mkdir()
    for number, shot in enumerate(SHOTS):
        Image.fromarray(shot).save(f"burst/{number}.png", dpi=(100 + number,) * 2)
    return sorted(Path("burst").iterdir())


def test_merge_writes_the_reference_with_its_metadata(run, shots):
    assert "frames mixed" in run("merge", *shots, "-o", "out.png", "--reference", 3).output
    with Image.open("out.png") as result:
        assert round(result.info["dpi"][0]) == 102
        assert rms(np.asarray(result) - CLEAN[0]) < 0.7 * rms(fa.denoise(SHOTS[2]) - CLEAN[0])
    run("merge", "burst", "-o", "folder.tif", "--reference", 3)
    assert np.array_equal(tifffile.imread("folder.tif"), Image.open("out.png"))


def test_merge_takes_the_frames_of_one_file(run):
    tifffile.imwrite("stack.tif", SHOTS, photometric="minisblack")
    run("merge", "stack.tif", "-o", "out.tif")
    assert rms(tifffile.imread("out.tif") - CLEAN[0]) < 5.5


def test_a_raw_burst_becomes_one_dng(run):
    gains = np.array([0.5, 1.0, 0.7])[BAYER.colours(0, 0, 96, 96)]
    light = moved([(0, 0), (1.3, -2.1), (-0.7, 3.0), (2.2, 0.9)], 96) * gains
    for number, view in enumerate(light):
        write_dng(
            f"{number}.dng",
            (64 + 8 * np.random.default_rng(number).poisson(view)).astype("u2"),
            BAYER.rows,
        )
    assert "frames mixed" in run("merge", "0.dng", "1.dng", "2.dng", "3.dng", "-o", "m.dng").output
    run("denoise", "0.dng", "-o", "one.dng")
    errors = []
    for name in "m.dng", "one.dng":
        with rawpy.imread(name) as raw:
            errors.append(np.std(raw.raw_image_visible / 16 - 8 * light[0]))
    assert errors[0] < 0.8 * errors[1]


def test_merge_refuses_and_loses_nothing(run, shots):
    before = shots[1].read_bytes()
    assert "input" in run("merge", *shots, "-o", shots[1], "--force", status=1).output
    assert "--force" in run("merge", *shots, "-o", "noisy.png", status=1).output
    assert "alike" in run("merge", shots[0], "noisy.png", "-o", "out.png", status=1).output
    assert "several" in run("merge", "noisy.png", "-o", "out.png", status=1).output
    assert "gone.png" in run("merge", shots[0], "gone.png", "-o", "out.png", status=1).output
    assert "1 to 4" in run("merge", *shots, "-o", "out.png", "--reference", 5, status=2).output
    assert shots[1].read_bytes() == before and not Path("out.png").exists()


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "a.nii.gz"])
def test_a_files_frames_are_mixed_unless_asked_not_to(run, name):
    if name == "a.nii.gz":
        nibabel.save(nibabel.Nifti1Image(SHOTS.T[:, :, None], np.eye(4)), name)
    else:
        first, *rest = map(Image.fromarray, SHOTS)
        first.save(name, save_all=True, append_images=rest, lossless=True)

    def error(*options):
        run("denoise", name, "-o", f"out{name}", "--force", *options)
        if name == "a.nii.gz":
            return rms(nibabel.load(f"out{name}").get_fdata()[:, :, 0, 2].T - CLEAN[2])
        with Image.open(f"out{name}") as result:
            result.seek(2)
            return rms(np.asarray(result.convert("L")) - CLEAN[2])

    assert error() < 0.75 * error("--frames", "separate")
