import logging
import traceback

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import convert_color_space

from fewatoms.errors import FileError, NotAnImageError
from fewatoms.io.dicom import Dicom
from tests.io.dicom_files import item, noisy, write_dicom, write_report, write_series


def rewritten(sources, change=lambda pixels: pixels):
    targets = [source.with_name(f"{source.name}.out") for source in sources]
    with Dicom(sources) as document:
        document.write(targets, [change(image.pixels) for image in document.images])
    return [pydicom.dcmread(target) for target in targets]


def image_of(*sources):
    (image,) = Dicom(sources).images
    return image


def jpeg_2000(pixels):
    return imagecodecs.jpeg2k_encode(pixels, 0, codecformat="j2k", bitspersample=12)


def lossless_jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels.view("u2") & 4095, lossless=True, bitspersample=12)


ENCODERS = {
    uid.ImplicitVRLittleEndian: None,
    uid.ExplicitVRLittleEndian: None,
    uid.ExplicitVRBigEndian: None,
    uid.DeflatedExplicitVRLittleEndian: None,
    uid.RLELossless: None,
    uid.JPEGLosslessSV1: lossless_jpeg,
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    uid.JPEG2000Lossless: jpeg_2000,
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}


@pytest.mark.parametrize("dtype, mean", [(np.int16, 0), (np.uint16, 1000)])
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_every_lossless_encoding_is_read_and_written_exactly(tmp_path, syntax, dtype, mean):
    pixels = noisy((2, 24, 20), mean, dtype=dtype)
    streams = ENCODERS[syntax] and [ENCODERS[syntax](frame) for frame in pixels]
    source = write_dicom(tmp_path / "a", pixels, syntax, streams, BitsStored=12)
    image = image_of(source)
    assert image.axes == "TYX" and image.pixels.dtype == dtype
    assert image.limits == ((-2048, 2047) if mean == 0 else (0, 4095))
    np.testing.assert_array_equal(image.pixels, pixels)
    (result,) = rewritten([source], lambda pixels: pixels + 1)
    np.testing.assert_array_equal(result.pixel_array, pixels + 1)
    plain = uid.ExplicitVRLittleEndian
    assert result.file_meta.TransferSyntaxUID == (plain if syntax.is_compressed else syntax)


def test_twelve_bit_jpeg_stays_marked_as_lossy(tmp_path):
    pixels = noisy(dtype=np.uint16)
    stream = imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12)
    source = write_dicom(tmp_path / "a", pixels, uid.JPEGExtended12Bit, [stream], BitsStored=12)
    (result,) = rewritten([source])
    assert abs(result.pixel_array.astype(int) - pixels).max() <= 2
    assert result.LossyImageCompression == "01"


def test_colour_jpeg_is_written_as_the_rgb_that_its_tag_states(tmp_path):
    pixels = noisy((24, 20, 3), [200, 100, 30], 2, np.uint8)
    stream = imagecodecs.jpeg8_encode(pixels, 95, subsampling="422")
    colour = dict(SamplesPerPixel=3, PhotometricInterpretation="YBR_FULL_422")
    source = write_dicom(tmp_path / "a", pixels, uid.JPEGBaseline8Bit, [stream], **colour)
    (result,) = rewritten([source])
    assert result.PhotometricInterpretation == "RGB"
    np.testing.assert_allclose(result.pixel_array.mean((0, 1)), [200, 100, 30], atol=1.5)


@pytest.mark.parametrize("planar", [0, 1])
@pytest.mark.parametrize("space, axes", [("RGB", "YXS"), ("YBR_FULL", "YXB")])
def test_plain_colour_keeps_its_bytes(tmp_path, space, axes, planar):
    pixels = convert_color_space(noisy((24, 20, 3), [200, 100, 30], 5, np.uint8), "RGB", space)
    colour = dict(SamplesPerPixel=3, PhotometricInterpretation=space, PlanarConfiguration=planar)
    source = write_dicom(tmp_path / "a", pixels, **colour)
    assert image_of(source).axes == axes
    (result,) = rewritten([source])
    assert result.PixelData == pydicom.dcmread(source).PixelData
    assert (result.PhotometricInterpretation, result.PlanarConfiguration) == (space, planar)


def test_a_series_is_sorted_by_position_and_each_slice_goes_back_to_its_file(tmp_path):
    volume = noisy((5, 24, 20))
    sources = write_series(tmp_path, volume, RescaleSlope=2, RescaleIntercept=-1024)
    order = [3, 0, 4, 1, 2]
    shuffled = [sources[number] for number in order]
    image = image_of(*shuffled)
    assert (image.axes, image.spacing, image.aligned_slices) == ("ZYX", (1, 0.5, 0.6), True)
    assert (image.scale, image.unit, image.scientific) == (2, "HU", True)
    np.testing.assert_array_equal(image.pixels, volume)
    np.testing.assert_array_equal([r.pixel_array for r in rewritten(shuffled)], volume[order])


def test_the_result_is_a_derived_series_of_the_same_study(tmp_path):
    extra = dict(LargestImagePixelValue=5, SmallestPixelValueInSeries=5, SeriesDescription="x" * 64)
    sources = write_series(tmp_path, noisy((3, 24, 20)), **extra)
    results = rewritten(sources, lambda pixels: pixels // 2)
    (series,) = {result.SeriesInstanceUID for result in results}
    assert series != "1.2.3.2" and len({result.SOPInstanceUID for result in results}) == 3
    for source, result in zip(map(pydicom.dcmread, sources), results, strict=True):
        assert result.file_meta.MediaStorageSOPInstanceUID == result.SOPInstanceUID
        assert result.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert result.ImageType == ["DERIVED", "PRIMARY", "AXIAL"]
        assert result.LargestImagePixelValue == result.pixel_array.max()
        assert result.SmallestPixelValueInSeries == min(r.pixel_array.min() for r in results)
        assert len(result.SeriesDescription) == 64 and "denoised" in result.SeriesDescription
        changed = {element.keyword for element in source if result[element.tag] != element}
        assert changed == {"SOPInstanceUID", "SeriesInstanceUID", "ImageType", "PixelData", *extra}


@pytest.mark.parametrize(
    "positions, attributes",
    [
        ([(0, 0, z) for z in (0, 1, 2, 4)], {}),
        ([(0, 0.3 * z, z) for z in range(4)], {}),
        (None, {"GantryDetectorTilt": 15}),
        (None, {"PixelSpacing": None}),
        (None, {"TemporalPositionIdentifier": lambda number: number + 1}),
    ],
    ids=["uneven", "shifted", "tilted", "unscaled", "taken at other times"],
)
def test_slices_that_make_no_regular_grid_are_not_mixed(tmp_path, positions, attributes):
    image = image_of(*write_series(tmp_path, noisy((4, 24, 20)), positions, **attributes))
    assert image.axes == "ZYX" and not image.aligned_slices


def test_oblique_slices_with_rounded_positions_are_aligned(tmp_path):
    positions = [np.round([0, -0.6 * z, 0.8 * z], 2) for z in 0.625 * np.arange(6)]
    oblique = [1, 0, 0, 0, 0.8, 0.6]
    sources = write_series(tmp_path, noisy((6, 24, 20)), positions, ImageOrientationPatient=oblique)
    image = image_of(*sources)
    assert image.aligned_slices and image.spacing[0] == pytest.approx(0.625, abs=0.01)


def test_time_points_make_separate_volumes(tmp_path):
    planes = noisy((6, 24, 20))
    positions = [(0, 0, number // 2) for number in range(6)]
    sources = write_series(tmp_path, planes, positions, InstanceNumber=lambda number: number)
    image = image_of(*sorted(sources))
    assert image.axes == "TZYX" and image.aligned_slices
    np.testing.assert_array_equal(image.pixels, [planes[::2], planes[1::2]])
    assert image_of(*sources[:5]).axes == "TYX"


def test_echoes_and_localisers_are_images_of_their_own(tmp_path):
    planes = noisy((6, 24, 20))
    positions = [(0, 0, number // 2) for number in range(6)]
    sources = write_series(tmp_path, planes, positions, EchoTime=lambda number: 10 + number % 2)
    side = write_dicom(tmp_path / "s", noisy((8, 9)), ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    first, second, localiser = Dicom([*sources, side]).images
    np.testing.assert_array_equal([first.pixels, second.pixels], [planes[::2], planes[1::2]])
    assert localiser.axes == "YX"
    np.testing.assert_array_equal([r.pixel_array for r in rewritten([*sources, side])[:6]], planes)


def test_slices_with_their_own_slopes_are_denoised_in_physical_units(tmp_path):
    volume, slopes = noisy((3, 24, 20), 30000), [0.013, 1.7, 250.1]
    volume[:, :2] = -5
    extra = dict(Modality="PT", RescaleSlope=slopes.__getitem__, PixelPaddingValue=-5)
    sources = write_series(tmp_path, volume, **extra)
    image = image_of(*sources)
    np.testing.assert_allclose(image.pixels, volume * np.reshape(slopes, (3, 1, 1)), rtol=1e-6)
    np.testing.assert_array_equal(image.valid, volume != -5)
    np.testing.assert_array_equal([r.pixel_array for r in rewritten(sources)], volume)
    doubled = [result.pixel_array for result in rewritten(sources, lambda pixels: 2 * pixels)]
    np.testing.assert_array_equal(doubled, np.where(volume == -5, -5, 32767))


def test_an_enhanced_file_is_sorted_and_marked_frame_by_frame(tmp_path):
    volume, order = noisy((3, 24, 20)), [2, 0, 1]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.7, 0.7])],
        PixelValueTransformationSequence=[item(RescaleSlope=3, RescaleIntercept=0)],
        CTImageFrameTypeSequence=[item(FrameType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"])],
    )
    own = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 2 * z])]) for z in order]
    groups = dict(SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own)
    source = write_dicom(tmp_path / "a", volume[order], **groups)
    image = image_of(source)
    assert (image.axes, image.spacing, image.scale) == ("ZYX", (2, 0.7, 0.7), 3)
    np.testing.assert_array_equal(image.pixels, volume)
    (result,) = rewritten([source])
    np.testing.assert_array_equal(result.pixel_array, volume[order])
    assert result.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence[0].FrameType[0] == (
        "DERIVED"
    )
    derivation = result.PerFrameFunctionalGroupsSequence[2].DerivationImageSequence[0]
    assert derivation.SourceImageSequence[0].ReferencedFrameNumber == 3


def test_the_pulse_sequence_of_enhanced_mr_stays_where_converters_look(tmp_path):
    enhanced = dict(SOPClassUID=uid.EnhancedMRImageStorage, PulseSequenceName="T1TFE")
    (result,) = rewritten([write_dicom(tmp_path / "a", noisy(), **enhanced)])
    assert result.PulseSequenceName == "T1TFE"


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_ge_names_the_part_of_the_complex_signal_in_a_private_tag(tmp_path, syntax):
    paths = []
    for part in range(4):
        tags = dict(Modality="MR", Manufacturer="GE MEDICAL SYSTEMS")
        dataset = pydicom.dcmread(write_dicom(tmp_path / str(part), noisy(), syntax, **tags))
        dataset.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", part)
        dataset.save_as(tmp_path / str(part))
        paths.append(tmp_path / str(part))
    assert [bool(image.unsuitable) for image in Dicom(paths).images] == [False, True, False, False]


@pytest.mark.parametrize("matrix", [False, True])
def test_frames_are_sorted_by_their_diffusion_direction(tmp_path, matrix):
    order = [(0, 0), (1, 0), (1, 1), (0, 1)]

    def group(direction, z):
        vector = item(DiffusionGradientOrientation=[direction, 1 - direction, 0])
        weighting = item(DiffusionGradientDirectionSequence=[vector])
        if matrix:
            weighting = item(DiffusionBMatrixSequence=[item(DiffusionBValueXX=1e3 * direction)])
        place = item(ImagePositionPatient=[0, 0, z])
        return item(PlanePositionSequence=[place], MRDiffusionSequence=[weighting])

    pixels = np.stack([np.full((8, 8), 10 * d + z, np.int16) for d, z in order])
    groups = [group(*each) for each in order]
    image = image_of(write_dicom(tmp_path / "a", pixels, PerFrameFunctionalGroupsSequence=groups))
    assert image.axes == "TZYX" and image.pixels[..., 0, 0].tolist() == [[0, 1], [10, 11]]


@pytest.mark.parametrize("reversible", [False, True])
def test_irreversible_jpeg_2000_is_marked_as_lossy(tmp_path, reversible):
    pixels = noisy(dtype=np.uint16)
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=reversible)
    (result,) = rewritten([write_dicom(tmp_path / "a", pixels, uid.JPEG2000, [stream])])
    assert result.get("LossyImageCompression") == (None if reversible else "01")


def test_the_rescale_gives_physical_values(tmp_path):
    image = image_of(write_dicom(tmp_path / "a", noisy(), RescaleSlope=-2, RescaleIntercept=7))
    assert image.calibration(0) == (-2, 7)


def test_padding_is_a_range_of_stored_values_whatever_its_sign(tmp_path):
    path = write_dicom(
        tmp_path / "a", noisy(), RescaleIntercept=-1024, PixelPaddingRangeLimit=-3000
    )
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "US", 63536)
    dataset.save_as(path)
    assert image_of(path).nodata == (-3000, -2000)


def test_monochrome1_is_not_inverted(tmp_path):
    source = write_dicom(tmp_path / "a", noisy(), PhotometricInterpretation="MONOCHROME1")
    (result,) = rewritten([source])
    assert result.PhotometricInterpretation == "MONOCHROME1"
    np.testing.assert_array_equal(result.pixel_array, noisy())


def test_an_overlay_in_the_unused_bits_is_neither_denoised_nor_lost(tmp_path):
    pixels = noisy(dtype=np.uint16)
    overlay = (np.eye(24, 20) * 4096).astype(np.uint16)
    path = write_dicom(tmp_path / "a", pixels | overlay, BitsStored=12)
    dataset = pydicom.dcmread(path)
    dataset.add_new(0x60000102, "US", 12)
    dataset.save_as(path)
    np.testing.assert_array_equal(image_of(path).pixels, pixels)
    (result,) = rewritten([path], lambda pixels: pixels + 1)
    assert result.PixelData == (pixels + 1 | overlay).astype("<u2").tobytes()


def palette(colours):
    tables = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, values in zip(("Red", "Green", "Blue"), np.transpose(colours), strict=True):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tables[f"{name}PaletteColorLookupTableData"] = (257 * values).astype("<u2").tobytes()
    return tables


def test_only_the_grey_echoes_of_an_ultrasound_are_data(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (256, 3))
    region = item(RegionSpatialFormat=1, RegionLocationMinX0=2, RegionLocationMinY0=4)
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = 17, 30
    pixels = noisy(mean=100, dtype=np.uint8)
    pixels[10, 10] = 240
    assert image_of(write_dicom(tmp_path / "a", pixels, **palette(colours))).unsuitable
    colours[:200] = np.arange(200)[:, None]
    path = write_dicom(
        tmp_path / "a", pixels, SequenceOfUltrasoundRegions=[region], **palette(colours)
    )
    image, expected = image_of(path), np.zeros((24, 20), bool)
    expected[4:, 2:18] = True
    expected[10, 10] = False
    assert image.limits == (0, 199) and not image.unsuitable
    np.testing.assert_array_equal(image.valid, expected)


@pytest.mark.parametrize(
    "attributes, reason",
    [
        ({"SOPClassUID": uid.RTDoseStorage}, "dose"),
        ({"SOPClassUID": uid.SegmentationStorage}, "segmentation"),
        ({"SOPClassUID": uid.ParametricMapStorage}, "parametric"),
        ({"Modality": "MR", "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "parametric"),
        ({"Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}, "phase"),
    ],
)
def test_what_is_not_an_image_with_noise_is_copied(tmp_path, attributes, reason):
    source = write_dicom(tmp_path / "a", noisy(), **attributes)
    assert reason in image_of(source).unsuitable
    rewritten([source])
    assert (tmp_path / "a.out").read_bytes() == source.read_bytes()


def test_a_report_is_not_an_image(tmp_path):
    with pytest.raises(NotAnImageError):
        Dicom([write_report(tmp_path / "a")])


def test_a_data_set_without_preamble_becomes_a_proper_file(tmp_path):
    dataset = pydicom.Dataset(dict(pydicom.dcmread(write_dicom(tmp_path / "a", noisy())).items()))
    dataset.save_as(tmp_path / "bare", implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(rewritten([tmp_path / "bare"])[0].pixel_array, noisy())


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless])
@pytest.mark.parametrize("length", [140, 300, 500, -200])
def test_a_truncated_slice_is_named(tmp_path, syntax, length):
    streams = [jpeg_2000(noisy())] if syntax.is_compressed else None
    good, bad = (write_dicom(tmp_path / name, noisy(), syntax, streams) for name in "ab")
    bad.write_bytes(bad.read_bytes()[:length])
    with pytest.raises(FileError, match=r"^b, .*truncated"):
        Dicom([good, bad])


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_a_stream_that_is_cut_short_or_of_another_size_is_refused(tmp_path, syntax):
    whole = ENCODERS[syntax](noisy())
    for stream in (whole[: len(whole) * 2 // 3], ENCODERS[syntax](noisy((40, 40)))):
        with pytest.raises(FileError, match="damaged"):
            image_of(write_dicom(tmp_path / "a", noisy(), syntax, [stream]))


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    with pytest.raises(FileError, match="limit"):
        image_of(write_dicom(tmp_path / "a", noisy(), Rows=65535, Columns=65535))


def test_values_from_a_header_reach_no_warning_log_or_error(tmp_path, caplog, recwarn):
    path = write_dicom(tmp_path / "a", noisy(), NumberOfFrames=123456, EchoNumbers=654321)
    sound = path.read_bytes()
    caplog.set_level(logging.DEBUG)
    path.write_bytes(sound.replace(b"123456", b"Secret"))
    with pytest.raises(FileError) as caught:
        Dicom([path])
    path.write_bytes(sound.replace(b"123456", b"1     ").replace(b"654321", b"Secret"))
    document = Dicom([path])
    document.write([tmp_path / "b"], [document.images[0].pixels])
    said = [*traceback.format_exception(caught.value), caplog.text, *map(str, recwarn)]
    assert "Secret" not in "".join([*said, *document.notes])
