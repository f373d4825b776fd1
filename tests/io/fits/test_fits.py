import gzip

import numpy as np
import pytest
import tifffile
from astropy.io import fits

import fewatoms as fa
from fewatoms.errors import FileError, NotAnImageError
from fewatoms.io import limits, strips
from tests.io.pictures import darker, first_image, noise, rewrite

WCS = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 132.8, "CD1_1": -1e-4, "BUNIT": "Jy"}
NEW = "HISTORY", "CHECKSUM", "DATASUM"


def saved(path, *units, **options):
    fits.HDUList(list(units)).writeto(path, **options)
    return path


def primary(values=None, **cards):
    return fits.PrimaryHDU(values, fits.Header(cards))


def assert_sealed(path):
    with fits.open(path, disable_image_compression=True) as units:
        units.verify("exception")
        marked = [unit for unit in units if "fewatoms" in str(unit.header.get("HISTORY"))]
        assert marked and all(u.verify_checksum() == u.verify_datasum() == 1 for u in marked)


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_only_the_data_the_history_and_the_checksums_change(tmp_path, monkeypatch, dtype, name):
    monkeypatch.setattr(strips, "STRIP_SAMPLES", 200)
    values = (noise((1, 5, 9, 11), top=200) + 20).astype(dtype)
    source = saved(tmp_path / name, primary(values, **WCS), checksum=True)
    target, document = rewrite(source, darker, f"new{name}")
    assert document.images[0].pixels.dtype == dtype and document.images[0].unit == "Jy"
    assert np.array_equal(fits.getdata(target), values - 20)
    old, new = (
        [c.image for c in fits.getheader(p).cards if c.keyword not in NEW] for p in (source, target)
    )
    assert old == new and (target.read_bytes()[:2] == b"\x1f\x8b") == name.endswith(".gz")
    assert_sealed(target)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_scaling_and_blanks_are_kept(tmp_path, kind):
    stored = np.random.default_rng(0).normal(0, 100, (48, 48)).astype(np.int16)
    stored[5, 5:9] = -77
    unit = kind(stored)
    unit.header.update(BSCALE=0.01, BZERO=5.0, BLANK=-77)
    source = saved(tmp_path / "a.fits", primary(), unit)
    assert first_image(source).calibration(0) == (0.01, 5)
    fa.denoise_file(source, tmp_path / "b.fits", noise=1.0)
    before, after = fits.getdata(source), fits.getdata(tmp_path / "b.fits")
    assert np.array_equal(np.isnan(after), np.isnan(before)) and np.isnan(after[5, 5])
    assert np.nanstd(after) < 0.4 and np.nanmean(after) == pytest.approx(5, abs=0.1)


def test_masks_variances_and_tables_are_copied(tmp_path):
    values = noise((9, 11), "f4")
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "PE()", array=[[1.0], [2.0, 3.0]])])
    names = "SCI", "ERR", "DQ", "VAR_POISSON", "SCI", "SKY"
    images = [fits.ImageHDU(values, name=name) for name in names]
    target, document = rewrite(saved(tmp_path / "a.fits", primary(), table, *images), darker)
    with fits.open(target) as units:
        changed = [unit.name for unit in units[2:] if not np.array_equal(unit.data, values)]
        assert changed == ["SCI", "SCI"] and units[1].data["flux"][1].tolist() == [2, 3]
    assert "ERR, DQ, VAR_POISSON, SKY" in document.notes[0]
    assert_sealed(target)


def test_chips_are_denoised_but_not_their_weights(tmp_path):
    images = [fits.ImageHDU(noise((9, 11)), name=name) for name in ("CCD1", "CCD1.WHT", "CCD2")]
    assert len(rewrite(saved(tmp_path / "a.fits", primary(), *images))[1].images) == 2
    assert first_image(saved(tmp_path / "m31.weight.fits", primary(noise((9, 11))))).unsuitable


@pytest.mark.parametrize(
    "method, dtype",
    [
        ("RICE_1", "u2"),
        ("HCOMPRESS_1", "i2"),
        ("GZIP_1", "i4"),
        ("GZIP_2", "f8"),
        ("NOCOMPRESS", "i2"),
    ],
)
def test_tile_compression_is_kept_and_loses_nothing(tmp_path, method, dtype):
    values = (noise((32, 48), top=200) + 20).astype(dtype)
    if values.dtype.kind == "f":
        values[3, 3] = np.nan
    unit = fits.CompImageHDU(values, fits.Header(WCS), "SCI", method, (16, 24), quantize_level=0)
    source = saved(tmp_path / "a.fits.fz", primary(), unit, fits.ImageHDU(values, name="DQ"))
    target, document = rewrite(source, darker, "b.fits.fz")
    with fits.open(source) as old, fits.open(target) as new:
        assert np.array_equal(new[1].data, old[1].data - 20, equal_nan=True)
        assert new[1].compression_type == method.replace("NOCOMPRESS", "GZIP_2")
        assert tuple(new[1].tile_shape) == (16, 24) and WCS.items() <= dict(new[1].header).items()
        assert np.array_equal(new["DQ"].data, values, equal_nan=True)
    assert not any("quantised" in note for note in document.notes)
    assert_sealed(target)


@pytest.mark.parametrize("method", ["RICE_1", "GZIP_1", "HCOMPRESS_1"])
def test_quantised_floats_stay_small_and_keep_zeros_and_blanks(tmp_path, method):
    rng = np.random.default_rng(0)
    unit = fits.CompImageHDU(rng.normal(100, 20, (96, 160)), compression_type=method)
    source = saved(tmp_path / "a.fits.fz", primary(), unit)
    clean = rng.normal(100, 2, (96, 160))
    clean[:8], clean[20, :9], clean[20, 30] = 0, 0, np.nan
    target, document = rewrite(source, lambda _: clean, "b.fits.fz")
    result = fits.getdata(target)
    assert np.array_equal(result == 0, clean == 0) and np.isnan(result).sum() == 1
    assert np.nanmax(abs(result - clean)) < 0.06 and "quantised again" in document.notes[0]
    assert target.stat().st_size < 1.3 * source.stat().st_size
    assert_sealed(target)


@pytest.mark.parametrize(
    "shape, types, axes",
    [
        ((1, 5, 9, 11), ["RA---SIN", "DEC--SIN", "FREQ", "STOKES"], "BYX"),
        ((2, 5, 9, 11), ["RA---SIN", "DEC--SIN", "VRAD", "STOKES"], "CBYX"),
        ((9, 11, 5), ["AWAV", "GLON-CAR", "GLAT-CAR"], "YXB"),
        ((9, 11), ["WAVE", "PIXEL"], "YX"),
        ((5, 9, 11), [], "TYX"),
        ((3, 9, 11), [], "BYX"),
    ],
)
def test_the_wcs_names_the_axes(tmp_path, shape, types, axes):
    cards = {f"CTYPE{number}": kind for number, kind in enumerate(types, 1)}
    assert first_image(saved(tmp_path / "a.fits", primary(noise(shape), **cards))).axes == axes


def test_a_bayer_mosaic_keeps_its_colours_apart(tmp_path):
    colours = np.tile([[300, 500], [500, 200]], (32, 33))[:63, :65]
    values = np.random.default_rng(0).normal(colours, 20).astype(np.uint16)
    source = saved(tmp_path / "a.fits", primary(values, BAYERPAT="RGGB"))
    for name, read in ("b.fits", fits.getdata), ("b.tif", tifffile.imread):
        fa.denoise_file(source, tmp_path / name)
        assert np.std(read(tmp_path / name) - colours) < 8


def test_cards_that_break_the_standard_go_back_as_they_were(tmp_path):
    source = saved(tmp_path / "a.fits", primary(noise((9, 11)), SEEING=1, BUNIT="x"))
    data, odd = bytearray(source.read_bytes()), b"seeing  = 1,5 \xb0 no quotes".ljust(80)
    data[data.index(b"SEEING") : data.index(b"SEEING") + 80] = odd
    source.write_bytes(data.replace(b"'x       '", b"'unclosed ")[: 2880 + 99])  # and no padding
    assert odd in rewrite(source)[0].read_bytes()


def test_a_wrong_datasum_is_refused_and_an_edited_header_noted(tmp_path):
    source = saved(tmp_path / "a.fits", primary(noise((9, 11)), OBJECT="M31"), checksum=True)
    data = source.read_bytes()
    source.write_bytes(data.replace(b"M31", b"M33"))
    assert "edited" in rewrite(source)[1].notes[0]
    source.write_bytes(data[:2890] + bytes(8) + data[2898:])
    with pytest.raises(FileError, match="DATASUM"):
        first_image(source)


def test_a_checksum_is_checked_without_a_datasum_too(tmp_path):
    unit = primary(noise((9, 11)))
    unit.add_checksum(override_datasum=True)
    source = saved(tmp_path / "a.fits", unit)
    assert not rewrite(source)[1].notes
    source.write_bytes(source.read_bytes()[:2890] + bytes(8) + source.read_bytes()[2898:])
    assert "damaged" in rewrite(source)[1].notes[0]


def test_what_is_no_image_or_too_large(tmp_path, monkeypatch):
    with pytest.raises(NotAnImageError, match="spectrum"):
        first_image(saved(tmp_path / "a.fits", primary(noise((1, 50)))))
    source = saved(tmp_path / "b.fits", primary(), fits.CompImageHDU(noise((9, 11))))
    with fits.open(source, "update", disable_image_compression=True) as units:
        units[1].header.update(ZNAXIS1=10**5, ZNAXIS2=10**5)
    with pytest.raises(FileError, match="limit"):
        first_image(source)
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(FileError, match="unpack it first"):
        first_image(saved(tmp_path / "c.fits.gz", primary(noise((200, 200)))))


def test_a_file_that_does_not_change_gets_no_history(tmp_path):
    source = saved(tmp_path / "a.fits", primary(noise((9, 11))))
    fa.denoise_file(source, tmp_path / "b.fits.gz", strength=0)
    assert gzip.decompress((tmp_path / "b.fits.gz").read_bytes()) == source.read_bytes()
