import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydicom import dcmread, uid
from scipy.ndimage import binary_dilation

import fewatoms as fa
from tests import peers, phantoms
from tests.io.dicom_files import write_dicom
from tests.scenes import rms


def through_dicom(folder, pixels, options=(), **attributes):
    scan = {"Modality": "US", "SOPClassUID": uid.UltrasoundImageStorage}
    write_dicom(folder / "scan.dcm", pixels, **scan, **attributes)
    (outcome,) = fa.denoise_file(folder / "scan.dcm", threads=1, force=True, **dict(options))
    return dcmread(outcome.targets[0]).pixel_array, outcome


def annotated(scan, ink):
    """The scan with a calliper, a box and text on it, and where they are."""
    picture = Image.new("L", scan.shape[::-1])
    draw = ImageDraw.Draw(picture)
    draw.fontmode = "1"
    draw.line([(70, 90), (80, 90)], 255), draw.line([(75, 85), (75, 95)], 255)
    draw.rectangle([(60, 110), (120, 140)], outline=255)
    draw.text((2, 2), "TIS 0.4", 255), draw.text((85, 70), "3.3 cm", 255)
    drawn = np.asarray(picture) > 0
    return np.where(drawn, np.uint8(ink), scan), drawn


@pytest.mark.parametrize(
    "shape", [{"beam": (0.7, 1.2)}, {"sector": True}, {"beam": (1.5, 3), "looks": 3}]
)
def test_the_header_selects_speckle_and_the_result_beats_any_blur(tmp_path, shape):
    scan, truth, inside = phantoms.ultrasound(0, 192, **shape)
    result, outcome = through_dicom(tmp_path, scan)
    blur = peers.best_blur(scan, truth, inside)
    assert "ultrasound" in outcome.message and not outcome.doubts
    assert rms((result - truth)[inside]) < 10 ** (-1 / 20) * rms((blur - truth)[inside])
    assert peers.sharpness(result, truth, inside) > 1.2 * peers.sharpness(blur, truth, inside)
    assert not result[~inside].any()
    assert result[inside].mean() == pytest.approx(scan[inside].mean(), abs=1.5)


def test_echoes_that_fade_out_leave_no_sharp_islands():
    scan = phantoms.ultrasound(0, 192, beam=(1.5, 3))[0].astype(float)
    y, x = np.indices(scan.shape)
    faded = (scan - 170 * np.exp(-((y - 96) ** 2 + (x - 96) ** 2) / 5000)).clip(0).round()
    result = fa.denoise(faded.astype(np.uint8), "ultrasound").astype(float)
    rim = binary_dilation(result == 0) & (result > 0)
    assert np.mean(faded == 0) > 0.1 and result[rim].mean() < faded[rim].mean() + 2


def test_naming_speckle_changes_nothing_and_a_size_can_be_given(tmp_path):
    scan = phantoms.ultrasound(0, 96)[0]
    plain, named, sized = (
        through_dicom(tmp_path, scan, options)
        for options in ({}, {"noise": "speckle"}, {"sigma": 4})
    )
    np.testing.assert_array_equal(plain[0], named[0])
    assert "sigma 4," in sized[1].message and rms(sized[0] - 1.0 * scan) < rms(
        plain[0] - 1.0 * scan
    )


@pytest.mark.parametrize("ink", [255, 215])
@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.85, 0.6)])
def test_text_callipers_and_doppler_colours_stay(tmp_path, tint, ink):
    scan, truth, inside = phantoms.ultrasound(0, 176, (1.5, 3), 3, sector=True)
    scan, drawn = annotated(scan, ink)
    pixels = np.rint(scan[..., None] * np.array(tint)).astype(np.uint8)
    flow = np.hypot(*(np.indices(scan.shape) - np.c_[[50, 90]][..., None])) < 9
    pixels[flow] = np.random.default_rng(0).integers([0, 0, 120], [30, 90, 256], (flow.sum(), 3))
    result, _ = through_dicom(tmp_path, pixels, SamplesPerPixel=3)
    np.testing.assert_array_equal(result[drawn | flow], pixels[drawn | flow])
    tissue = inside & ~drawn & ~flow
    assert rms((result[..., 0] - truth)[tissue]) < 0.7 * rms((scan - truth)[tissue])
    off_tint = abs(result[tissue] - result[tissue][:, :1] * np.array(tint)).max()
    assert off_tint <= (0 if tint[2] == 1 else 2)


def test_text_survives_in_a_jpeg():
    scan, drawn = annotated(phantoms.ultrasound(0, 176, (1.5, 3), 3, sector=True)[0], 255)
    Image.fromarray(scan).save(file := io.BytesIO(), "JPEG", quality=90)
    pixels = np.asarray(Image.open(file))
    result = fa.denoise(pixels, "ultrasound")
    assert np.mean(result[drawn] == pixels[drawn]) > 0.98
    assert rms(result - 1.0 * pixels) > 3


def test_a_palette_whose_low_bits_flag_graphics(tmp_path):
    levels, truth, _ = phantoms.ultrasound(0, 96)
    pixels = (levels // 4).astype(np.uint16) * 1024
    pixels[40, 10:80] += 32
    indices, palette = np.arange(2**16), {}
    for colour in "Red", "Green", "Blue":
        entries = np.where(indices % 1024, 60000 * (colour == "Green"), indices)
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [0, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = entries.astype("<u2").tobytes()
    result, _ = through_dicom(
        tmp_path, pixels, PhotometricInterpretation="PALETTE COLOR", **palette
    )
    np.testing.assert_array_equal(result % 1024, pixels % 1024)
    np.testing.assert_array_equal(result[40, 10:80], pixels[40, 10:80])
    assert rms(result / 256 - truth) < 0.5 * rms(levels - truth)


@pytest.mark.parametrize("frames", ["auto", "together"])
def test_a_colour_loop_loses_the_speckle_that_its_frames_share(frames):
    scan, truth, _ = phantoms.ultrasound(0, 96)
    loop = np.random.default_rng(0).normal(scan, 2, (4, 96, 96)).clip(0, 255).astype(np.uint8)
    result = fa.denoise(loop[..., None].repeat(3, 3), "ultrasound", axes="TYXS", frames=frames)
    assert np.ptp(result, axis=3).max() == 0
    assert frames == "together" or rms(result[..., 0] - truth) < 0.5 * rms(scan - truth)


def test_a_saved_model_and_ksvd_serve_too(tmp_path):
    scan, truth, _ = phantoms.ultrasound(0, 96, (0.7, 1.2))
    fa.estimate_noise(scan, "ultrasound").save(tmp_path / "noise.npz")
    saved = fa.denoise(scan, fa.NoiseModel.load(tmp_path / "noise.npz"))
    np.testing.assert_array_equal(saved, fa.denoise(scan, "ultrasound"))
    assert rms(fa.denoise(scan, "ultrasound", "ksvd") - truth) < 0.7 * rms(scan - truth)


@pytest.mark.parametrize("size", [(1, 40), (9, 9), (176, 176)])
def test_a_screen_with_no_tissue_is_unchanged(size):
    page = annotated(np.zeros((176, 176), np.uint8), 200)[0][: size[0], : size[1]]
    np.testing.assert_array_equal(fa.denoise(page, "ultrasound"), page)
