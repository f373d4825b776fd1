from dataclasses import replace

import numpy as np
import pytest
import torch
from astropy.io import fits
from pydicom import dcmread

import fewatoms as fa
from fewatoms.noise import GaussianNoise, NoiseModel
from fewatoms.noise.simulation import blur_kernel, ramp_kernel
from fewatoms.stages import grain
from fewatoms.stages.faint import KeepStars
from tests import peers, phantoms
from tests.io.dicom_files import write_dicom
from tests.scenes import tile
from tests.stages.test_faint import Blur


def through_dicom(path, pixels, **options):
    write_dicom(path, np.rint(pixels).astype(np.int16))
    (outcome,) = fa.denoise_file(path, threads=1, **options)
    return dcmread(outcome.targets[0]).pixel_array.astype(float)


def test_in_ct_an_observer_does_as_well_and_the_noise_keeps_its_texture(tmp_path):
    absent, discs = phantoms.ct_noise(0, 384) + 40, -30 * phantoms.discs(384, 6)
    before = absent + discs, absent
    after = [through_dicom(tmp_path / f"{n}.dcm", each) for n, each in enumerate(before)]
    found, given = (peers.detectability(*map(peers.squares_of, each)) for each in (after, before))
    assert found > 0.99 * given
    assert np.sum((after[0] - after[1]) * discs) / np.sum(discs**2) > 0.6
    assert 0.3 < after[1].std() / absent.std() < 0.45
    assert peers.noise_texture(after[1]) == pytest.approx(peers.noise_texture(absent), rel=0.15)


def test_without_keep_faint_no_grain_is_left(tmp_path):
    noisy = phantoms.ct_noise(0, 192) + 40
    assert through_dicom(tmp_path / "a.dcm", noisy, keep_faint=False).std() < 0.15 * noisy.std()


def test_ct_with_no_header_is_told_by_its_noise():
    noisy = phantoms.ct_noise(0, 128)
    found, named = (fa.denoise(noisy, keep_faint=faint) for faint in (True, "lesions"))
    np.testing.assert_array_equal(found, named)
    assert NoiseModel.filtered(1, ramp_kernel()).gaussian.is_back_projected
    for kernel in (
        blur_kernel(0.7),
        [[1.0]],
        [[1.0, -1.0]],
    ):  # the last is a tomogram's, with a wedge
        assert not NoiseModel.filtered(1, kernel).gaussian.is_back_projected


@pytest.mark.parametrize(("width", "noise_width"), [(1.0, 0.4), (1.3, 0.6)])
def test_stars_keep_their_flux_and_their_place(tmp_path, width, noise_width):
    field = phantoms.star_field(0, 224, width, noise_width)[0]
    (sky, sigma), places = peers.sky_of(field), peers.empty_places(field, width)
    peaks = np.resize([3, 5], len(places))
    planted = phantoms.stars(field.shape, places, peaks * sigma, width)
    noisy, results = np.float32(field + planted), []
    for number, pixels in enumerate([field, noisy]):
        fits.writeto(tmp_path / f"{number}.fits", pixels)
        (outcome,) = fa.denoise_file(tmp_path / f"{number}.fits", threads=1)
        results.append(fits.getdata(outcome.targets[0]))
    empty, result = results
    kept, true = (peers.fluxes(each, places, width) for each in (result - empty, planted))
    before, after = (peers.centroids(each - sky, places, width) for each in (noisy, result))
    for peak, least in (3, 0.9), (5, 0.97):
        assert least < kept[peaks == peak].sum() / true[peaks == peak].sum() < 1.06
        assert np.median(np.hypot(*(after - before)[peaks == peak].T)) < 0.1
    assert peers.new_detections(field, empty, width) == 0
    assert peers.sky_of(empty)[1] < 0.55 * sigma
    np.testing.assert_array_equal(fa.denoise(noisy, keep_faint="stars", threads=1), result)


@pytest.mark.parametrize("size", [(1, 1), (7, 50), (120, 100)])
def test_tiles_and_tensors_agree_with_the_whole(size):
    stage = grain.LeaveGrain(KeepStars(Blur(), GaussianNoise.white(1)), grain.FOR_STARS)
    whole = tile(phantoms.star_field(0, 120)[0][: size[0], : size[1]] - 100)
    y, x = (slice(n // 16 * 8, min(n // 16 * 8 + 16, n)) for n in size)
    part = replace(whole, core=(slice(0, 1), y, x))
    expected, part = stage(whole)[part.core], part.trimmed(stage.halo)
    result = stage(replace(part, pixels=torch.tensor(part.pixels)))
    np.testing.assert_allclose(result, expected, atol=1e-3)
