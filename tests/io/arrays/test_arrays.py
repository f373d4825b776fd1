"""NumPy and Zarr files, and streaming."""

import tracemalloc

import mrcfile
import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits

from fewatoms.errors import InputError, NotAnImageError
from fewatoms.image import read_all
from fewatoms.io import lazy, open_document, strips, write_document
from tests.io.pictures import first_image, noise, rewrite


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", ["YX", "YXS", "ZYX", "XYZ", "YXT", "TCZYX"])
def test_npy_keeps_its_header(tmp_path, monkeypatch, order, axes):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 2000)
    monkeypatch.setattr(lazy, "_SHORT_RUN", 16)
    shape = [{"Y": 300, "X": 21}.get(axis, 3) for axis in axes]
    array = np.asarray(noise(shape, ">i2"), order=order)
    np.save(tmp_path / "a.npy", array)
    target, document = rewrite(tmp_path / "a.npy", axes=axes)
    assert np.array_equal(np.load(target), ~array)
    assert target.read_bytes()[:128] == (tmp_path / "a.npy").read_bytes()[:128]
    window = tuple(slice(1, size - 1) for size in shape)
    assert np.array_equal(document.images[0].pixels[window], array[window])


def test_a_guess_at_the_axes_is_named_and_a_last_axis_of_4_asks(tmp_path):
    np.save(tmp_path / "a.npy", noise((5, 9, 11)))
    assert "ZYX" in open_document([tmp_path / "a.npy"]).notes[0]
    np.save(tmp_path / "a.npy", noise((9, 11, 4)))
    with pytest.raises(InputError, match="--axes"):
        open_document([tmp_path / "a.npy"])
    assert first_image(tmp_path / "a.npy", "YXB").axes == "YXB"


@pytest.mark.parametrize("axes", ["YX", "YYX", "ABC", "Y1X"])
def test_axes_that_do_not_fit_are_refused(tmp_path, axes):
    np.save(tmp_path / "a.npy", noise((5, 9, 11)))
    with pytest.raises(InputError, match="axes"):
        open_document([tmp_path / "a.npy"], axes=axes)


@pytest.mark.parametrize("array", [np.arange(9), np.empty((0, 4)), np.array([[None, {}]])])
def test_other_arrays_are_not_images(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(NotAnImageError):
        open_document([tmp_path / "a.npy"])


@pytest.mark.parametrize(
    "options", [{"zarr_format": 2}, {"zarr_format": 3}, {"shards": (2, 16, 16)}]
)
def test_zarr_keeps_its_chunks_codecs_and_attributes(tmp_path, options):
    array = noise((5, 37, 45), "u2")
    attributes = {"stain": "DAPI"}
    old = zarr.create_array(
        tmp_path / "a.zarr", data=array, chunks=(1, 8, 8), attributes=attributes, **options
    )
    new = zarr.open_array(rewrite(tmp_path / "a.zarr")[0])
    assert np.array_equal(new[:], ~array) and np.array_equal(old[:], array)
    assert new.metadata == old.metadata


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, version):
    units = {"c": None, "z": "nanometer", "y": "micrometer", "x": "micrometer"}
    scales = {"0": [1, 2000, 0.5, 0.5], "1": [1, 2000, 1, 1]}
    pyramid = {
        "axes": [{"name": name} | ({"unit": unit} if unit else {}) for name, unit in units.items()],
        "datasets": [
            {"path": path, "coordinateTransformations": [{"type": "scale", "scale": scale}]}
            for path, scale in scales.items()
        ],
    }
    ome = {"multiscales": [pyramid], "omero": {"channels": [{"label": "DAPI"}]}}
    attributes = ome if version == 2 else {"ome": ome}
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=version, attributes=attributes)
    arrays = {"0": noise((2, 3, 16, 16)), "1": noise((2, 3, 8, 8)), "labels/cells/0": noise((8, 8))}
    for path, array in (arrays | {"times": np.arange(3)}).items():
        group.create_array(path, data=array)
    target, document = rewrite(tmp_path / "a.zarr")
    first = document.images[0]
    assert (first.axes, first.spacing, document.notes) == ("CZYX", (2, 0.5, 0.5), [])
    new = zarr.open_group(target)
    assert new.attrs.asdict() == attributes and list(new["times"][:]) == [0, 1, 2]
    for path, array in arrays.items():
        assert np.array_equal(new[path][:], array if "labels" in path else ~array)


def test_xarrays_names_and_missing_value_are_used(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr")
    names, attributes = ("time", "y", "x"), {"_FillValue": -1}
    group.create_array(
        "a", data=noise((3, 9, 9), "i2"), dimension_names=names, attributes=attributes
    )
    group.create_array("lat", data=noise((9, 9), "f4"), dimension_names=names[1:])
    group["a"].attrs["coordinates"] = "lat"
    (image,) = open_document([tmp_path / "a.zarr"]).images
    assert (image.axes, image.nodata) == ("TYX", (-1, -1))


@pytest.mark.parametrize(
    ("shape", "axes", "chunks"),
    [
        ((100, 70, 3), "YXS", (16, 16, 3)),
        ((2, 40, 3, 50, 30), "TZCYX", None),
        ((50, 30, 9), "XYZ", (8, 8, 2)),
        ((70, 3, 10, 12), "TCYX", (2, 1, 5, 12)),
    ],
)
def test_strips_cover_an_image_once_in_whole_chunks(monkeypatch, shape, axes, chunks):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 8000)
    visits = np.zeros(shape, int)
    for window in strips.strips(shape, axes, chunks):
        visits[window] += 1
        assert visits[window].size <= 8000
        assert all(part.start % step == 0 for part, step in zip(window, chunks or (), strict=False))
    assert (visits == 1).all()


WRITERS = {
    "a.npy": np.save,
    "plain.tif": tifffile.imwrite,
    "tiled.tif": lambda path, a: tifffile.imwrite(path, a, tile=(64, 64), compression="zstd"),
    "a.zarr": lambda path, a: zarr.create_array(path, data=a, chunks=(128, 512)),
    "a.mrc": mrcfile.write,
    "a.fits": fits.writeto,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("suffix", [None, ".tif", ".npy"])
def test_memory_does_not_grow_with_the_image(tmp_path, monkeypatch, name, suffix):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 1 << 16)
    monkeypatch.setattr(lazy, "_LEAST_CACHE_BYTES", 0)
    monkeypatch.setattr(lazy, "_COPY_BYTES", 1 << 16)
    monkeypatch.setattr("fewatoms.io.fits.cards._PIECE", 1 << 16)
    array, source = noise((4096, 512), "f4"), tmp_path / name
    WRITERS[name](source, array)
    target = tmp_path / f"new{suffix or source.suffix}"
    with open_document([source]) as document:
        tracemalloc.start()
        write_document(document, [target], [document.images[0].pixels])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < array.nbytes / 3
    with open_document([target]) as document:
        assert np.array_equal(read_all(document.images[0].pixels), array)


def ome_zarr(path, axes, shape, **attributes):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", data=noise(shape), fill_value=0, attributes=attributes)
    level = {"path": "0", "coordinateTransformations": [{"scale": [2.0] * len(shape)}]}
    whole = [{"scale": [*range(len(shape), 0, -1)]}]
    pyramid = {"axes": axes, "datasets": [level], "coordinateTransformations": whole}
    group.attrs["multiscales"] = [pyramid]
    return path


def test_the_fill_value_of_an_ome_zarr_is_data_whatever_names_its_axes(tmp_path):
    path = ome_zarr(tmp_path / "a.zarr", ["y", "x"], (9, 11), _ARRAY_DIMENSIONS=["y", "x"])
    assert first_image(path).nodata is first_image(path / "0").nodata is None


def test_the_type_of_an_ome_axis_counts_before_its_name(tmp_path):
    types = {"z": "time", "dye": "channel", "u": "space", "v": "space", "w": "space"}
    axes = [{"name": name, "type": kind} for name, kind in types.items()]
    image = first_image(ome_zarr(tmp_path / "a.zarr", axes, (2, 2, 3, 9, 11)))
    assert (image.axes, image.spacing) == ("TCZYX", (6, 4, 2))


def test_geozarr_is_read_with_its_scale_and_offset(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.attrs["multiscales"] = {"layout": [{"asset": "0"}]}
    packing = {"scale_factor": 1e-4, "add_offset": -0.1}
    group.create_array("0/b04", data=noise((9, 11)), dimension_names=["y", "x"], attributes=packing)
    assert first_image(tmp_path / "a.zarr").calibration(0) == (1e-4, -0.1)
