"""Odd combinations of options, and slips of the hand."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from fewatoms.cli.console import say
from fewatoms.cli.options import band_list
from tests.io.dicom_files import write_series
from tests.io.raw_files import BAYER, write_dng
from tests.scenes import noisy, scene


def test_a_trailing_slash_names_a_folder(run):
    run("denoise", "noisy.png", "-o", "new/")
    run("denoise", "noisy.png", "-o", "crops/", "--crop", "0,0,8,8")
    assert Path("new/noisy.png").is_file() and Path("crops/noisy.denoised.crop.png").is_file()


def test_no_folder_is_made_under_a_file_name(run):
    assert "need a folder" in run("denoise", ".", "-o", "all.nii.gz", status=1).stderr
    assert not Path("all.nii.gz").exists()


def test_a_forgotten_command_is_suggested(run):
    assert "fewatoms denoise 'noisy.png'" in run("noisy.png", status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        "denoise noisy.png --noise noise.npz -o noise.npz",
        "denoise noisy.png --model model.npz -o model.npz",
        "denoise noisy.png --init model.npz --report model.npz",
        "learn noisy.png --noise noise.npz -o noise.npz",
        "tune noisy.png --model model.npz -o model.npz",
        "inspect noisy.png --noise noise.npz -o noise.npz",
    ],
)
def test_a_saved_model_in_use_is_not_replaced(run, command):
    run("inspect", "noisy.png", "-o", "noise.npz")
    run("learn", "noisy.png", "-o", "model.npz", "--iterations", 0)
    assert "also an input" in run(*command.split(), "--force", status=1).stderr


@pytest.mark.parametrize("command", ["inspect", "tune"])
def test_a_slice_of_the_series_is_not_replaced(run, command):
    Path("ct").mkdir()
    first, *_ = write_series(Path("ct"), np.stack([noisy(scene(24, 24))] * 2).astype(np.int16))
    assert "also an input" in run(command, "ct", "-o", first, "--force", status=1).stderr


def test_a_missing_extra_is_told_once_for_a_series(run, monkeypatch):
    Path("ct").mkdir()
    write_series(Path("ct"), np.ones((3, 24, 24), np.int16))
    for name in [name for name in sys.modules if name.startswith("fewatoms.io.dicom")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    assert run("denoise", "ct", status=1).stderr.count("pip install") == 1


def test_a_residual_that_cannot_be_written_is_named(run):
    said = run("denoise", "noisy.png", "--residual", "noisy.png/r.npy", status=1).stderr
    assert "r.npy cannot be written" in said


def test_a_report_is_not_left_out_in_silence(run):
    run("denoise", ".", "-o", "out")
    assert "--force" in run("denoise", ".", "-o", "out", "--report", "r.html", status=1).stderr


@pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", [bool, np.complex64])
def test_what_passes_through_has_an_empty_residual(run, dtype):
    tifffile.imwrite("mask.tif", (scene() > 120).astype(dtype))
    run("denoise", "mask.tif", "--residual", "r.npy", "--report", "r.html")
    assert np.array_equal(np.load("r.npy"), np.zeros(scene().shape))


def test_the_crop_of_a_raw_is_one_of_the_developed_picture(run):
    write_dng("a.dng", (8 * noisy(scene(64, 80))).astype(np.uint16), BAYER, orientation=6)
    run("denoise", "a.dng", "-o", "a.denoised.tif")
    run("denoise", "a.dng", "--crop", "5,50,20,25")
    whole = tifffile.imread("a.denoised.tif")
    assert np.array_equal(tifffile.imread("a.denoised.crop.tif"), whole[50:75, 5:25])
    assert Image.open("a.denoised.crop.tif").info["icc_profile"]


@pytest.mark.parametrize("axes", ["CYX", "BYX"])
def test_a_band_gets_its_own_kept_noise(run, axes):
    bands = [noisy(scene(seed=1), 3), np.full((96, 112), 7.0), noisy(scene()[:, ::-1], 20, 2)]
    np.save("a.npy", np.stack(bands))
    run("learn", "a.npy", "--axes", axes, "--method", "unrolled", "--keep-noise", "-o", "m.npz")
    run("denoise", "a.npy", "--axes", axes, "--model", "m.npz", "--bands", 3)
    run("denoise", "a.npy", "--axes", axes, "--bands", 3, "-o", "fresh.npy")
    assert np.allclose(np.load("a.denoised.npy"), np.load("fresh.npy"), atol=0.01)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--crop 8x8", "x,y,width,height"),
        ("--bands red", "1,3-5"),
        ("--flat 0,0,2,2", "4 x 4"),
        ("--chroma-strength 1e30", "at most 1000"),
        ("--atoms 10000000", "16384"),
    ],
)
def test_a_wrong_value_is_told_the_right_form(run, flags, said):
    assert said in run("denoise", "noisy.png", *flags.split(), status=2).stderr


def test_a_name_that_the_stream_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    say("é夜.png")
    assert written.getvalue().strip() == b"\xe9\\u591c.png"


def test_a_coarse_jpeg_of_one_band_or_of_grey_as_rgb(run):
    Image.open("noisy.png").save("colour.jpg", quality=20)
    run("denoise", "colour.jpg", "--bands", 1)
    grey = Image.open("noisy.png").convert("L")
    for mode in ("L", "RGB"):
        grey.convert(mode).save(f"{mode}.jpg", quality=20)
        run("denoise", f"{mode}.jpg", "-o", f"{mode}.npy")
    assert np.array_equal(np.load("RGB.npy"), np.dstack([np.load("L.npy")] * 3))


@pytest.mark.parametrize("slip", ["--sigma 1e300", "--bands 1-9-2", "--bands 1,,2", "--bands 3-1"])
def test_wrong_values_are_wrong_usage(run, slip):
    run("denoise", "noisy.png", *slip.split(), status=2)


@pytest.mark.parametrize("text", [" 1 - 2, 4", "4,1\u20132", "1,2,2,4 "])
def test_bands_as_people_type_them(text):
    assert band_list(text) == (1, 2, 4)


def test_no_summary_of_a_command_is_cut_short(run):
    assert "..." not in run("--help").output.partition("Commands:")[2]


def test_help_groups_the_options(run):
    text = run("denoise", "--help").output
    places = [text.index(word) for word in ("Output:", "--crop", "Method:", "--fast", "K-SVD")]
    assert places == sorted(places)


def test_a_result_in_which_nothing_changed_is_not_marked_as_denoised(run):
    (source,) = write_series(Path("in"), np.zeros((1, 16, 16), np.int16))
    run("denoise", source, "-o", "out.dcm")
    assert Path("out.dcm").read_bytes() == source.read_bytes()
