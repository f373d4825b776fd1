import io

import mrcfile
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import skew

import fewatoms as fa
from fewatoms.errors import FileError
from fewatoms.image import read_all
from fewatoms.io import strips
from tests import peers, phantoms
from tests.io.pictures import darker, first_image, noise, rewrite


def saved(path, values, prepare=lambda file: None):
    with mrcfile.new(path, values, "gzip" if path.suffix == ".gz" else None) as file:
        file.voxel_size = (1.0, 2.0, 3.0)
        prepare(file)
    return path


@pytest.mark.parametrize("name", ["a.mrc", "a.map.gz"])
@pytest.mark.parametrize("dtype", ["i1", "<i2", "<u2", "<f2", "<f4", ">f4"])
def test_only_the_data_its_statistics_and_one_label_change(tmp_path, monkeypatch, dtype, name):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 200)

    def prepare(file):
        file.header.origin, file.header.exttyp = (4, 5, 6), b"CCP4"
        file.set_extended_header(np.frombuffer(b"symmetry", "V8"))

    values = (noise((5, 9, 11), top=20) + 20).astype(dtype)
    target, _ = rewrite(saved(tmp_path / name, values, prepare), darker, f"new{name}")
    assert mrcfile.validate(target, io.StringIO())  # which checks the statistics too
    with mrcfile.open(tmp_path / name) as old, mrcfile.open(target) as new:
        assert np.array_equal(new.data, values - 20) and new.data.dtype == values.dtype
        assert type(new) is type(old) and new.extended_header.tobytes() == b"symmetry"
        fields = [f for f in old.header.dtype.names if np.any(old.header[f] != new.header[f])]
        assert set(fields) - {"rms"} == {"dmin", "dmax", "dmean", "nlabl", "label"}
        assert new.get_labels()[-1].strip() == "fewatoms: denoised"


def test_the_voxel_size_follows_the_axis_order(tmp_path):
    def turn(file):
        file.header.mapc, file.header.mapr, file.header.maps = 3, 1, 2

    plain, turned = (
        saved(tmp_path / n, noise((4, 4, 4), "f4"), f) for n, f in [("a", id), ("b", turn)]
    )
    assert first_image(plain).spacing == pytest.approx([3e-4, 2e-4, 1e-4])
    assert first_image(turned).spacing == pytest.approx([2e-4, 1e-4, 3e-4])


@pytest.mark.parametrize(
    "name, shape, stack, axes",
    [
        ("a.mrc", (9, 11), False, "YX"),
        ("a.mrc", (3, 9, 11), False, "ZYX"),
        ("a.st", (3, 9, 11), True, "TYX"),
        ("a.rec", (3, 9, 11), True, "ZYX"),
        ("a.mrc", (2, 3, 9, 11), False, "TZYX"),
    ],
)
def test_volumes_and_stacks(tmp_path, name, shape, stack, axes):
    path = saved(tmp_path / name, noise(shape, "f4"), lambda f: stack and f.set_image_stack())
    assert first_image(path).axes == axes


def test_particles_are_never_mixed(tmp_path):
    particles = np.random.default_rng(0).normal(0, 1, (6, 40, 40)).astype(np.float32)
    results = []
    for name, values in ("a.mrcs", particles), ("b.mrcs", particles[[0, 3, 1, 5, 2, 4]]):
        (outcome,) = fa.denoise_file(saved(tmp_path / name, values), noise=1.0)
        results.append(mrcfile.read(outcome.targets[0])[0])
    assert results[0].std() < 0.5 and np.allclose(*results, atol=1e-3)


def test_an_old_file_of_unsigned_bytes_with_no_signature(tmp_path):
    values = noise((9, 11))

    def age(file):
        file.header.map, file.header.machst = b"", 0
        file.header.dmin, file.header.dmax = values.min(), values.max()

    image = first_image(saved(tmp_path / "a.mrc", values.view(np.int8), age))
    assert np.array_equal(read_all(image.pixels), values)


@pytest.mark.parametrize(
    "field, value, cause",
    [
        ("nx", 10**6, "limit"),
        ("nz", 9, "truncated"),
        ("mode", 101, "mode"),
        ("nsymbt", -8, "negative"),
    ],
)
def test_a_bad_header_is_refused(tmp_path, field, value, cause):
    path = saved(
        tmp_path / "a.mrc", noise((3, 9, 11), "f4"), lambda f: setattr(f.header, field, value)
    )
    with pytest.raises(FileError, match=cause):
        first_image(path)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tomogram_gets_no_specks_and_keeps_its_skew(tmp_path, sign):
    noisy, truth = (128 + sign * (each - 128.0) for each in phantoms.tomogram(0, (24, 80, 80), 0.3))
    mrcfile.write(tmp_path / "a.rec", np.float32(noisy))
    (outcome,) = fa.denoise_file(tmp_path / "a.rec")
    result = mrcfile.read(outcome.targets[0])
    assert outcome.noise[0]["kind"] == "gaussian"
    assert peers.specks(result, noisy.std()) == 0
    assert np.sign(skew(result, None)) == np.sign(skew(noisy, None)) == -sign
    assert np.std(result - truth) < 0.3 * np.std(noisy - truth)


@pytest.mark.parametrize("sigma", [0, 1])
def test_a_refined_map_keeps_its_density_and_an_unfiltered_one_loses_its_noise(tmp_path, sigma):
    rng = np.random.default_rng(0)
    density = gaussian_filter(1.0 * rng.poisson(0.1, (8, 160, 160)), 1.2)
    density /= density.std()
    noisy = np.float32(rng.normal(density, sigma))
    mrcfile.write(tmp_path / "a.map", noisy)
    (outcome,) = fa.denoise_file(tmp_path / "a.map")
    assert np.std(mrcfile.read(outcome.targets[0]) - density) < max(0.05, 0.7 * sigma)
    assert bool(outcome.doubts) == (not sigma)
