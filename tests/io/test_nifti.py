import gzip

import nibabel
import numpy as np
import pytest

from fewatoms.errors import FileError, NotAnImageError
from fewatoms.io.nifti import Nifti


def noisy(shape, dtype=np.int16):
    return np.random.default_rng(0).normal(100, 10, shape).astype(dtype)


def saved(path, voxels, zooms=(1, 2, 3), kind=nibabel.Nifti1Image, order="<", shear=0.0, intent=0):
    affine = np.diag([*zooms, 1.0])
    affine[1, 2] = shear
    image = kind(voxels, affine, kind.header_class(endianness=order), dtype=voxels.dtype)
    image.header.set_intent(intent)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    image.header.set_slope_inter(0.25, -3)
    image.to_filename(path)
    return path


def rewritten(source, target, change=lambda pixels: pixels):
    with Nifti([source]) as document:
        document.write([target], [change(document.images[0].pixels)])
    return target


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "c8", [("R", "u1"), ("G", "u1"), ("B", "u1")]])
def test_unchanged_voxels_give_the_same_bytes(tmp_path, dtype, kind, order):
    source = saved(tmp_path / "a.nii", noisy((9, 8, 7, 2), dtype), kind=kind, order=order)
    packed = rewritten(source, tmp_path / "b.nii.gz")
    assert gzip.decompress(packed.read_bytes()) == source.read_bytes()
    assert rewritten(packed, tmp_path / "c.nii").read_bytes() == source.read_bytes()


def test_new_voxels_keep_the_slope_and_the_header(tmp_path):
    voxels = noisy((9, 8, 7, 3))
    source = saved(tmp_path / "a.nii.gz", voxels, order=">")
    (image,) = Nifti([source]).images
    assert (image.axes, image.spacing, image.scale) == ("TZYX", (3, 2, 1), 0.25)
    assert image.scientific and image.aligned_slices and not image.unsuitable
    np.testing.assert_array_equal(image.pixels, voxels.T)
    result = nibabel.load(rewritten(source, tmp_path / "b.nii.gz", lambda pixels: pixels + 4))
    np.testing.assert_array_equal(result.get_fdata(), nibabel.load(source).get_fdata() + 1)
    assert result.header == nibabel.load(source).header


@pytest.mark.parametrize(
    "shape, zooms, axes, spacing",
    [
        ((9, 8, 3), (1, 1, 1), "ZYX", (1, 1, 1)),
        ((9, 8, 7), (5, 1, 2), "YXZ", (5, 2, 1)),
        ((9, 8, 1, 5), (1, 1, 1), "TYX", None),
        ((1, 8, 7), (1, 1, 1), "YX", None),
        ((9, 8, 7, 1, 2), (1, 1, 1), "UZYX", (1, 1, 1)),
    ],
)
def test_axes(tmp_path, shape, zooms, axes, spacing):
    source = saved(tmp_path / "a.nii", noisy(shape), zooms)
    (image,) = Nifti([source]).images
    assert (image.axes, image.spacing) == (axes, spacing)
    assert rewritten(source, tmp_path / "b.nii").read_bytes() == source.read_bytes()


def test_sheared_slices_are_not_mixed(tmp_path):
    (image,) = Nifti([saved(tmp_path / "a.nii", noisy((9, 8, 7)), shear=0.9)]).images
    assert not image.aligned_slices


def test_statistical_maps_and_segmentations_pass_through(tmp_path):
    scores = saved(tmp_path / "z.nii", noisy((9, 8, 7), "f4"), intent="z score")
    assert "z score" in Nifti([scores]).images[0].unsuitable
    labels = saved(tmp_path / "l.nii", noisy((9, 8, 7)), intent="label")
    assert "label" in Nifti([labels]).images[0].unsuitable
    with pytest.raises(NotAnImageError):
        Nifti([saved(tmp_path / "s.nii", noisy((500, 1, 1)))])


@pytest.mark.parametrize("length", [350, 360, -1])
def test_a_truncated_file_is_refused(tmp_path, length):
    path = saved(tmp_path / "a.nii", noisy((9, 8, 7)))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(FileError, match="truncated"):
        Nifti([path])


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(FileError, match="limit"):
        Nifti([tmp_path / "a.nii"])


@pytest.mark.parametrize("slope, wanted", [(-0.5, (-0.5, 7)), (0, (1, 0))])
def test_the_slope_and_intercept_give_physical_values(tmp_path, slope, wanted):
    data = bytearray(nibabel.Nifti1Image(noisy((4, 5, 6)), np.eye(4)).to_bytes())
    data[112:120] = np.float32([slope, 7]).tobytes()
    (tmp_path / "a.nii").write_bytes(data)
    assert Nifti([tmp_path / "a.nii"]).images[0].calibration(0) == wanted
