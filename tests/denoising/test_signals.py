"""`denoise` on arrays with one axis."""

import dask.array
import numpy as np
import pytest
import torch
import xarray

import fewatoms as fa
from fewatoms.denoising.signals import floor, mixture, windows
from tests.signals import heartbeats, speech

TIMES = np.arange(1000)
RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal(1000)
SCATTERED = np.random.default_rng(1).random(1000) < 0.1
WAVE = np.sin(TIMES / 9) * np.cos(TIMES / 70)
QUICK = fa.KSVD(patch_size=32, n_iter=1)
HARD = {
    "a high tone": np.sin(2.5 * TIMES),
    "a chirp": np.sin(TIMES**2 / 700),
    "a random walk": RNG.standard_normal(1000).cumsum(),
    "spikes": RNG.random(1000) * (RNG.random(1000) < 0.02),
    "steps": RNG.standard_normal(50).repeat(20),
    "a short wave": WAVE[:100],
}
pytestmark = pytest.mark.filterwarnings("error")


def gain(clean, noisy, result):
    return 10 * np.log10(np.nanmean((noisy - clean) ** 2) / np.nanmean((result - clean) ** 2))


@pytest.mark.parametrize(("make", "least"), [(heartbeats, 9), (speech, 5)])
def test_removes_noise_that_it_is_not_told_of(make, least):
    rng = np.random.default_rng(1)
    clean = make(3000, rng)
    noisy = clean + clean.std() / 3 * rng.standard_normal(3000)
    assert gain(clean, noisy, fa.denoise(noisy)) > least


def test_learned_atoms_beat_cosines_on_a_shape_that_returns():
    clean = np.tile(NOISE[:-42:-1], 25)[:1000]
    noisy = clean + 0.3 * NOISE
    fixed, learned = (fa.denoise(noisy, 0.3, fa.KSVD(16, n_atoms=64, n_iter=n)) for n in (0, 8))
    assert gain(clean, noisy, learned) > gain(clean, noisy, fixed) + 3


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("share", [0.5, 0.05])
def test_never_worse(name, share):
    clean = HARD[name]
    noisy = clean + share * clean.std() * NOISE[: len(clean)]
    assert gain(clean, noisy, fa.denoise(noisy)) >= 0


@pytest.mark.parametrize("name", HARD)
def test_a_clean_signal_hardly_changes(name):
    clean = HARD[name]
    assert np.std(fa.denoise(clean) - clean) < 0.01 * np.ptp(clean)


@pytest.mark.parametrize("sigma", [1, 0.01])
def test_the_floor_is_the_noise(sigma):
    rng = np.random.default_rng(0)
    noisy = speech(20_000, rng) + 1e4 + sigma * rng.standard_normal(20_000)
    assert floor.varying(noisy, np.ones(20_000, bool)) == pytest.approx(sigma, rel=0.15)
    noisy = np.sin(np.arange(20_000) / 30) + sigma * rng.standard_normal(20_000)
    assert floor.steady(noisy, rng.random(20_000) < 0.75) == pytest.approx(sigma, rel=0.1)


def test_a_random_walk_is_not_taken_for_noise():
    walk, valid = np.random.default_rng(1).standard_normal(2000).cumsum(), np.ones(2000, bool)
    assert floor.steady(walk, valid) < 0.25  # its spectrum levels off at 0.5
    assert floor.steady(walk + np.tile(NOISE, 2), valid) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("length", [100, 200, 500])
@pytest.mark.parametrize("missing", [0, 0.05])
def test_short_walks_and_those_with_gaps_are_not_either(length, missing):
    rng = np.random.default_rng(length)
    walks, valid = rng.standard_normal((40, length)).cumsum(1), rng.random(length) >= missing
    assert np.mean([floor.steady(walk, valid) < 0.25 for walk in walks]) >= 0.9


def test_a_short_signal_with_a_falling_spectrum_is_not_taken_for_a_walk():
    clean, valid = heartbeats(1024, np.random.default_rng(0)), np.ones(1024, bool)
    noises = 0.1 * np.random.default_rng(1).standard_normal((40, 1024))
    assert min(floor.steady(clean + noise, valid) for noise in noises) > 0.085


def test_nor_is_a_wave_that_slows_down():
    times, valid = np.linspace(0, 1, 1024), np.ones(1024, bool)
    clean = np.sqrt(times - times**2) * np.sin(6.6 / (times + 0.05))
    noises = 0.05 * np.random.default_rng(1).standard_normal((20, 1024))
    assert np.median([floor.steady(clean + noise, valid) for noise in noises]) > 0.047


def test_follows_noise_that_changes():
    clean, sigmas = np.sin(np.arange(9000) / 9), np.repeat([0.01, 0.3], 4500)
    noisy = clean + sigmas * np.random.default_rng(1).standard_normal(9000)
    for noise in None, sigmas:
        result = fa.denoise(noisy, noise, QUICK)
        assert all(
            gain(clean[at], noisy[at], result[at]) > 3 for at in np.s_[:3000, 3000:4400, -3000:]
        )


def test_photon_counts():
    clean = 3 + 400 * np.sin(TIMES / 40) ** 8
    counts = 100 + 2.0 * np.random.default_rng(1).poisson(clean)
    sigmas = floor.shot_noise(counts, np.ones(1000, bool))
    assert np.median(sigmas / (2 * np.sqrt(clean))) == pytest.approx(1, abs=0.15)
    for noise in "poisson", fa.NoiseModel.poisson_gaussian(2, black=100):
        result = fa.denoise(counts, noise, QUICK)
        assert gain(100 + 2 * clean, counts, result) > 5
        assert result.mean() == pytest.approx(counts.mean(), rel=0.005)


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [
        ("u1", 128, 80),
        ("i2", -20_000, 300),
        ("u8", 2**40, 1000),
        ("f2", 0, 1),
        (">f4", 0, 1e-30),
        ("f8", 1e300, 1e299),
    ],
)
def test_keeps_dtype_units_and_range(dtype, offset, scale):
    noisy = (offset + scale * (WAVE + 0.15 * NOISE)).astype(dtype)
    noisy.flags.writeable = False
    result = fa.denoise(noisy, method=QUICK)
    assert result.dtype == dtype and noisy.min() <= result.min() <= result.max() <= noisy.max()
    assert gain(WAVE, *((x.astype(float) - offset) / scale for x in (noisy, result))) > 6


def test_what_is_not_data_stays_and_does_not_spread():
    noisy, missing = WAVE + 0.1 * NOISE, SCATTERED | (TIMES // 100 == 4)
    expected = fa.denoise(np.where(missing, np.nan, noisy), method=QUICK)
    assert (np.isnan(expected) == missing).all() and gain(WAVE, noisy, expected) > 6
    marked = np.where(missing, -9999, noisy)
    for result in (
        fa.denoise(marked, method=QUICK, nodata=-9999),
        fa.denoise(marked, method=QUICK, valid=~missing),
        fa.denoise(np.ma.array(marked, mask=missing), method=QUICK).data,
        fa.denoise(xarray.DataArray(marked, attrs={"_FillValue": -9999}), method=QUICK).data,
    ):
        np.testing.assert_array_equal(result, np.where(missing, -9999, expected))
    padded = fa.denoise(np.append(noisy, np.zeros(2000)), method=QUICK)
    assert not padded[1000:].any() and gain(WAVE, noisy, padded[:1000]) > 6


def test_each_kind_of_array_comes_back():
    noisy = WAVE + 0.1 * NOISE
    expected = fa.denoise(noisy, method=QUICK, threads=1)
    for given in torch.tensor(noisy), dask.array.from_array(noisy, 300), xarray.DataArray(noisy):
        result = fa.Denoiser(method=QUICK)(given, threads=2, axes="T")
        assert type(result) is type(given)
        np.testing.assert_array_equal(np.asarray(result), expected)
    np.testing.assert_array_equal(fa.denoise(list(noisy), method=QUICK), expected)


@pytest.mark.parametrize(
    "signal",
    [[3.0], [1, 5, 2], np.zeros(99), np.full(99, np.nan), NOISE > 0, TIMES, 1e9 + WAVE[:20]],
    ids=["one", "three", "zeros", "no data", "bits", "a ramp", "too short to tell"],
)
def test_returns_what_shows_no_noise(signal):
    signal = np.asarray(signal) * 1
    np.testing.assert_array_equal(fa.denoise(signal), signal)
    assert np.isfinite(fa.denoise(signal[:99], 0.1)).sum() == np.isfinite(signal[:99]).sum()


def test_strength_and_ways_to_give_the_noise():
    noisy = WAVE + 0.1 * NOISE
    full = fa.denoise(noisy, 0.1, QUICK)
    for same in {"sigma": 0.1}, {"noise": fa.NoiseModel.white(0.1)}, {"noise": 0.05, "strength": 2}:
        np.testing.assert_allclose(fa.denoise(noisy, method=QUICK, **same), full, atol=1e-5)
    np.testing.assert_allclose(fa.denoise(noisy, 0.1, QUICK, strength=0.5), (noisy + full) / 2)
    for nothing in {"strength": 0}, {"noise": 0}:
        np.testing.assert_array_equal(fa.denoise(noisy, **nothing), noisy)


def test_a_long_signal_has_no_seams(monkeypatch):
    noisy, method = WAVE + 0.1 * NOISE, fa.KSVD(patch_size=100, n_iter=0)
    monkeypatch.setattr(mixture, "_SAMPLE_PIECE", 100)
    whole = fa.denoise(noisy, 0.1, method)
    monkeypatch.setattr(windows, "_PIECE", 128)
    np.testing.assert_allclose(fa.denoise(noisy, 0.1, method), whole, atol=1e-5)
    assert gain(WAVE, noisy, whole) > 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "unrolled"}, "does not take the unrolled method"),
        ({"method": fa.KSVD(coder="lars")}, "does not take KSVD's coder"),
        ({"noise": "rician"}, "does not take noise='rician'"),
        ({"noise": "ultrasound"}, "does not take noise='ultrasound'"),
        ({"noise": fa.NoiseModel.speckle(3)}, "other than white or Poisson"),
        ({"impulses": "hot"}, "does not take impulses='hot'"),
        ({"stripes": "rows"}, "does not take stripes="),
        ({"flat": (0, 0, 8, 8)}, "does not take flat="),
        ({"axes": "YX"}, "does not take axes='YX'"),
        ({"noise": np.ones(7)}, "noise has shape"),
        ({"valid": np.ones(1000)}, "valid must be booleans"),
        ({"threads": 0}, "threads"),
        ({"noisy": 1j * WAVE}, "must hold real numbers"),
        ({"noisy": np.empty(0)}, "must hold real numbers"),
    ],
)
def test_refuses_what_is_for_images(options, message):
    with pytest.raises(fa.InputError, match=message):
        fa.denoise(**{"noisy": WAVE} | options)
