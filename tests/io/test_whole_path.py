"""Each writer, fed by the denoiser's own lazy pixels."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr

import fewatoms as fa
from tests.io.pictures import error, noise, scene
from tests.io.tiff.test_tiff import write_ome

FILES = {
    "rgba.png": (4, "u2", imagecodecs.imwrite, imagecodecs.imread),
    "rgba.tif": (
        4,
        "u1",
        lambda path, a: tifffile.imwrite(path, a, compression="lzw"),
        tifffile.imread,
    ),
    "half.tif": (
        3,
        "f2",
        lambda path, a: tifffile.imwrite(path, a, photometric="rgb"),
        tifffile.imread,
    ),
    "a.npy": (1, ">f8", np.save, np.load),
    "a.zarr": (
        3,
        "i2",
        lambda path, a: zarr.create_array(path, data=a),
        lambda path: zarr.open_array(path)[:],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_noise_goes_and_strength_0_changes_nothing(tmp_path, name):
    samples, dtype, write, read = FILES[name]
    clean = scene(samples=samples)
    noisy = np.random.default_rng(0).normal(clean, 6).round().astype(dtype)
    write(tmp_path / name, noisy)
    fa.denoise_file(tmp_path / name, tmp_path / f"same.{name}", strength=0, threads=1)
    assert np.array_equal(read(tmp_path / f"same.{name}"), noisy)
    fa.denoise_file(tmp_path / name, tmp_path / f"new.{name}", noise=6.0, threads=1)
    new = read(tmp_path / f"new.{name}")
    assert new.dtype == noisy.dtype
    if samples == 4:
        assert np.array_equal(new[..., 3], noisy[..., 3])
        new, noisy, clean = new[..., :3], noisy[..., :3], clean[..., :3]
    assert error(new, clean) < error(noisy, clean) / 2


@pytest.mark.parametrize("array", [noise((9, 11)) > 99, noise((9, 11), "f4") * 1j])
def test_masks_and_complex_numbers_pass_through(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    fa.denoise_file(tmp_path / "a.npy", tmp_path / "b.npy")
    assert (tmp_path / "b.npy").read_bytes() == (tmp_path / "a.npy").read_bytes()


def test_ome_xml_gets_the_final_name_and_not_the_temporary_one(tmp_path):
    write_ome(tmp_path / "a.tif", noise((2, 9, 11)), ["a.tif"] * 2)
    fa.denoise_file(tmp_path / "a.tif", tmp_path / "b.tif", strength=0)
    assert tifffile.tiffcomment(tmp_path / "b.tif").count('FileName="b.tif"') == 2
