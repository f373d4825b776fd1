import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

import fewatoms as fa
from tests.scenes import noisy, noisy_bytes, rms, scene


def pixels(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize("method", ["auto", "ksvd"])
def test_the_command_equals_the_function(run, method):
    said = run("denoise", "noisy.png", "--method", method).stdout
    assert said.startswith("noisy.png -> noisy.denoised.png: sigma ")
    assert np.array_equal(
        pixels("noisy.denoised.png"), fa.denoise(pixels("noisy.png"), method=method)
    )
    assert {path.name for path in Path().iterdir()} == {"noisy.png", "noisy.denoised.png"}


def test_flags_reach_ksvd(run):
    flags = "--patch-size 6 --stride 2 --atoms 64 --iterations 2 --sparsity 3 --init kmeans"
    run("denoise", "noisy.png", "-o", "out.png", "--update", "exact", *flags.split())
    method = fa.KSVD(6, 2, 64, n_iter=2, n_nonzero=3, init="kmeans", update="exact")
    assert np.array_equal(pixels("out.png"), fa.denoise(pixels("noisy.png"), method=method))


def test_sixteen_bits_stay_sixteen_bits(run):
    tifffile.imwrite("deep.tif", (noisy(scene(64, 64, 3)) * 250).astype(np.uint16))
    run("denoise", "deep.tif", "-o", "out.tif", "--sigma", 2500)
    result = tifffile.imread("out.tif")
    assert result.dtype == np.uint16
    assert rms(result / 250 - scene(64, 64, 3)) < 3


def test_nothing_is_overwritten_unasked(run):
    Path("out.png").write_bytes(b"precious")
    original = Path("noisy.png").read_bytes()
    assert "--force" in run("denoise", "noisy.png", "-o", "out.png", status=1).stderr
    assert Path("out.png").read_bytes() == b"precious"
    run("denoise", "noisy.png", "-o", "noisy.png", "--force", status=1)
    run("denoise", "noisy.png", "--report", "noisy.png", "--force", status=1)
    run("denoise", "noisy.png", "--crop", "0,0,8,8", "-o", "noisy.png", "--force", status=1)
    run("learn", "noisy.png", "-o", "noisy.png", "--force", status=1)
    assert Path("noisy.png").read_bytes() == original
    run("denoise", "noisy.png", "-o", "out.png", "--force")
    assert pixels("out.png").shape == (96, 112, 3)


def test_a_batch_goes_on_past_a_bad_file_and_resumes(run):
    Path("in/夜 景").mkdir(parents=True)
    for number in range(5):
        Image.fromarray(noisy_bytes(40, 40, seed=number)).save(f"in/夜 景/{number}.png")
    Path("in/cut.png").write_bytes(Path("noisy.png").read_bytes()[:999])
    Path("in/notes.txt").write_text("not an image")
    first = run("denoise", "in", "-o", "out", status=1)
    problems = [line for line in first.stderr.splitlines() if "Compiling" not in line]
    assert ["cut.png" in problems[0], "notes.txt: skipped" in problems[1]] == [True, True]
    assert len(problems) == 2
    assert len(list(Path("out/夜 景").glob("*.png"))) == 5
    Path("in/cut.png").unlink()
    assert run("denoise", "in", "-o", "out").stdout.count("done earlier") == 5
    assert run("denoise", "in", "-o", "out", "--strength", 2, status=1).stderr.count("--force") == 5


def test_a_named_file_that_is_no_image_fails(run):
    Path("notes.txt").write_text("not an image")
    run("denoise", "notes.txt", status=1)
    assert "no such file" in run("denoise", "absent.png", status=1).stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--sigma -1",
        "--sigma nan",
        "--sigma 1,5",
        "--method bm3d",
        "--method unrolled --atoms 9",
        "--fast --method ksvd",
        "--noise pink",
        "--looks 4",
        "--crop 1,2,3",
        "--bands 0",
        "--bands x",
        "--patch-size 1",
    ],
)
def test_wrong_usage_exits_with_2(run, flags):
    run("denoise", "noisy.png", *flags.split(), status=2)
    assert not Path("noisy.denoised.png").exists()


def test_a_crop_equals_the_full_run_there(run):
    Image.fromarray(noisy_bytes(260, 300)).save("big.png")
    run("denoise", "big.png")
    run("denoise", "big.png", "--crop", "101,37,90,150")
    assert np.array_equal(
        pixels("big.denoised.crop.png"), pixels("big.denoised.png")[37:187, 101:191]
    )
    assert "inside" in run("denoise", "noisy.png", "--crop", "100,0,50,50", status=1).stderr


def test_residual_and_json(run):
    record = json.loads(run("denoise", "noisy.png", "--residual", "r.npy", "--json").stdout)
    assert record["status"] == "done"
    assert record["noise"][0]["sigma"] == pytest.approx(10, rel=0.1)
    assert np.array_equal(pixels(record["targets"][0]) + np.load("r.npy"), pixels("noisy.png"))


def test_the_residual_has_each_band_in_its_own_units(run):
    stored = np.random.default_rng(0).normal(500, 20, (2, 48, 48)).astype(np.uint16)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10), "dtype": "uint16"}
    with rasterio.open("a.tif", "w", "GTiff", 48, 48, 2, **place) as file:
        file.write(stored)
        file.scales = 0.5, 4
    run("denoise", "a.tif", "--residual", "r.npy")
    with rasterio.open("a.denoised.tif") as file:
        change = stored - np.float32(file.read())
    assert change.any() and np.array_equal(np.load("r.npy"), change * np.c_[[0.5, 4]][..., None])


def test_other_bands_are_untouched(run):
    run("denoise", "noisy.png", "--bands", "1,3")
    changed = (pixels("noisy.png") != pixels("noisy.denoised.png")).any((0, 1))
    assert changed.tolist() == [True, False, True]
    assert "no band 4" in run("denoise", "noisy.png", "-f", "--bands", "2-4", status=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="no such file name")
def test_a_name_cannot_drive_the_terminal(run):
    Path("noisy.png").rename("a\x1b[2J\n.png")
    assert run("denoise", "a\x1b[2J\n.png").stdout.startswith(r"a\x1b[2J\n.png -> ")


def test_denoise_file(run):
    (outcome,) = fa.denoise_file("noisy.png", "out.png", noise=10.0)
    assert outcome.noise[0]["sigma"] == 10
    assert np.array_equal(pixels("out.png"), fa.denoise(pixels("noisy.png"), 10))
    with pytest.raises(fa.FewatomsError, match="exists"):
        fa.denoise_file("noisy.png", "out.png")


def test_denoise_file_takes_the_options_of_denoise(run):
    image, valid = np.moveaxis(pixels("noisy.png"), -1, 0), scene() > 100
    np.save("a.npy", image)
    fa.Denoiser(strength=0.8).save("model.npz")
    options = {"channel_axis": 0, "valid": valid, "keep_faint": False}
    fa.denoise_file("a.npy", "b.npy", model="model.npz", **options)
    assert np.array_equal(np.load("b.npy"), fa.load("model.npz")(image, **options))
    assert np.array_equal(np.load("b.npy"), fa.denoise(image, strength=0.8, **options))


def test_a_mask_adds_to_the_files_own(run):
    alpha, valid = scene(seed=1) > 100, scene() > 100
    image = np.dstack([pixels("noisy.png"), alpha * np.uint8(255)])
    Image.fromarray(image).save("a.png")
    fa.denoise_file("a.png", "b.png", noise=10, valid=valid[..., None])
    changed = (pixels("b.png") != image).any(-1)
    assert not changed[~(alpha & valid)].any() and changed[alpha & valid].mean() > 0.9


def test_help_loads_no_heavy_library():
    program = """if True:
        import sys
        from fewatoms.cli import COMMANDS, main
        for command in [[], *([name] for name in COMMANDS)]:
            main([*command, "--help"], standalone_mode=False)
        sys.exit(str({"numba", "numpy", "torch"} & set(sys.modules) or "none"))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.strip() == "none"


def test_a_crop_does_not_hide_an_input_that_failed(run):
    result = run("denoise", "absent.png", "noisy.png", "--crop", "0,0,16,16", "--fast", status=1)
    assert "absent.png" in result.stderr
    assert pixels("noisy.denoised.crop.png").shape == (16, 16, 3)


def test_each_line_says_what_was_removed_or_that_nothing_was(run):
    record = json.loads(run("denoise", "noisy.png", "--json").stdout)
    before, after = (np.asarray(Image.open(f"noisy{m}.png"), float) for m in ("", ".denoised"))
    assert record["removed"] == pytest.approx(np.sqrt(np.mean((before - after) ** 2)), rel=0.02)
    assert record["changed"] and "removed" in record["message"] and not record["doubts"]

    np.save("ramp.npy", np.add.outer(np.arange(99), np.arange(120)).astype(np.uint16))
    output = run("denoise", "ramp.npy").output
    assert "unchanged" in output and "--sigma" in output
    assert Path("ramp.denoised.npy").read_bytes() == Path("ramp.npy").read_bytes()
