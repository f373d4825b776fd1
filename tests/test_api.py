"""The public functions' keywords, and xarray's arrays."""

import inspect
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
import rasterio
import xarray

import fewatoms as fa
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.settings import Settings
from tests.scenes import noisy, scene

FOR_ARRAYS = [fa.denoise, fa.fit, fa.tune, fa.estimate_noise, fa.inpaint]
OVERRIDING = [fa.denoise_file, fa.Denoiser.__call__]
VOLUME = np.random.default_rng(0).normal(100, 10, (4, 32, 40)).astype(np.float32)


@pytest.mark.parametrize("function", FOR_ARRAYS + OVERRIDING)
def test_every_setting_is_spelled_out_with_its_default(function):
    parameters = inspect.signature(function).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values())
    for field in fields(Settings):
        allowed = [None] if function in OVERRIDING else [None, field.default]
        assert defaults[field.name] in allowed, field.name
    assert (as_image.__kwdefaults__ | {"device": None, "threads": None}).items() <= defaults.items()


@pytest.mark.parametrize("function", FOR_ARRAYS + OVERRIDING)
def test_every_keyword_arrives(function, tmp_path):
    np.save(tmp_path / "a.npy", VOLUME)
    arguments = {
        fa.inpaint: (VOLUME, VOLUME > 130),
        fa.denoise_file: (tmp_path / "a.npy",),
        fa.Denoiser.__call__: (fa.Denoiser(), VOLUME),
    }.get(function, (VOLUME,))
    wrong = {field.name: -1 for field in fields(Settings) if field.name != "keep_faint"}
    wrong |= {"channel_axis": 7, "axes": "YX", "valid": np.ones(3, bool), "spacing": (1, 0, 1)}
    for name, value in (wrong | {"device": "abacus", "threads": 0}).items():
        with pytest.raises(fa.FewatomsError):
            function(*arguments, **{name: value})


def test_a_file_takes_nodata_and_spacing_as_an_array_does(tmp_path):
    values = VOLUME.copy()
    values[:, 3, 4:9] = 90
    np.save(tmp_path / "a.npy", values)
    options = {"nodata": 90, "spacing": (8, 1, 1), "keep_faint": False, "device": "cpu"}
    (outcome,) = fa.denoise_file(tmp_path / "a.npy", **options)
    assert isinstance(outcome, fa.Outcome)
    result = np.load(outcome.targets[0])
    assert np.array_equal(result, fa.denoise(values, **options)) and (result[:, 3, 4:9] == 90).all()


def test_nodata_adds_to_a_files_own(tmp_path):
    values = VOLUME[:1].copy()
    values[0, 3, 4:9], values[0, 20, 4:9] = 90, 110
    place = {"transform": rasterio.Affine.scale(10), "dtype": "float32", "nodata": 110}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 40, 32, 1, **place) as file:
        file.write(values)
    fa.denoise_file(tmp_path / "a.tif", tmp_path / "b.tif", nodata=90, noise=10.0)
    with rasterio.open(tmp_path / "b.tif") as file:
        assert np.array_equal(file.read() == values, np.isin(values, (90, 110)))


def test_a_script_without_a_main_guard_runs_once_with_worker_processes(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(4):
        np.save(tmp_path / "in" / f"{number}.npy", VOLUME[number])
    (tmp_path / "script.py").write_text(
        "import fewatoms as fa, fewatoms.batch.running as running\n"
        "running._MANY_FILES, running.map_threads = 4, None\n"
        "print(*(each.status for each in fa.denoise_file('in', 'out', threads=2)))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.stdout.split(), done.stderr) == ([b"done"] * 4, b"")


@pytest.mark.parametrize(
    "dims, axes",
    [
        (("time", "lat", "lon"), "TYX"),
        (("x", "y", "z"), "XYZ"),
        (("band", "p", "q"), "BYX"),
        (("p", "q", "channel"), "YXC"),
        (("member", "y", "x"), "TYX"),
        (("time", "depth", "x"), "TYX"),
        (("p", "q", "c_"), "ZYX"),
    ],
)
def test_dimension_names_give_the_axes(dims, axes):
    assert as_image(xarray.DataArray(VOLUME, dims=dims)).axes == axes
    assert as_image(xarray.DataArray(VOLUME, dims=dims), axes="QYX").axes == "QYX"


def test_a_data_array_comes_back_with_its_labels():
    values = noisy(scene(32, 40)).astype(np.float32)
    values[2, 3] = 77
    coordinates = {"y": np.arange(32) * 2.0, "station": "A"}
    array = xarray.DataArray(values, coordinates, ("y", "x"), "heat", {"_FillValue": 77})
    expected = array.copy(data=fa.denoise(values, nodata=77))
    assert fa.denoise(array).identical(expected) and expected[2, 3] == 77
    lazy = fa.denoise(array.chunk({"y": 16}))
    assert lazy.chunks and lazy.compute().identical(expected)
    assert fa.estimate_noise(array).sigma == fa.estimate_noise(values, nodata=77).sigma
    with pytest.raises(fa.InputError, match="Dataset"):
        fa.denoise(array.to_dataset())


def test_masks_are_matched_by_name():
    array = xarray.DataArray(VOLUME[:2, :, :32], dims=("time", "y", "x"))
    right = xarray.DataArray(np.arange(32) >= 8, dims="x")
    result = fa.denoise(array, 10.0, valid=right)
    assert ((result != array) == right).all()
    hole = xarray.DataArray(np.eye(32, k=3, dtype=bool), dims=("x", "y"))
    assert ((fa.inpaint(array, hole) != array) == hole).all()
    for wrong in right[:5], right.rename(x="other"):
        with pytest.raises(fa.InputError, match="mask"):
            fa.denoise(array, valid=wrong)


def test_coordinates_give_the_voxel_size():
    def image(z, unit):
        plane = {
            n: (n, np.arange(size) * -0.5, {"units": "µm"}) for n, size in [("y", 32), ("x", 40)]
        }
        return as_image(xarray.DataArray(VOLUME, {"z": ("z", z, {"units": unit})} | plane))

    even = image([0, 2000, 4000, 6000], "nm")
    assert even.spacing == (2, 0.5, 0.5) and even.aligned_slices
    uneven = image([1000, 850, 500, 200], "hPa")
    assert uneven.spacing is None and not uneven.aligned_slices
