import numpy as np
import pytest
import torch
import xarray

import fewatoms as fa
from fewatoms.noise.mosaic.pattern import BAYER, X_TRANS
from tests.scenes import noisy, rms
from tests.series import findings, moved, still


def decibels(shots, clean, reference=0, **options):
    merged = fa.merge(shots, reference, threads=1, **options)
    return 20 * np.log10(rms(fa.denoise(shots[reference], **options) - clean) / rms(merged - clean))


@pytest.mark.parametrize("reference", [0, 3, -1])
def test_a_burst_gains_in_the_references_place(reference):
    clean = moved(np.random.default_rng(0).uniform(-3, 3, (6, 2)), turn=0.004)
    assert decibels(noisy(clean, 15), clean[reference], reference) > 3.3


def test_large_shifts_and_a_stranger():
    clean = moved([(0, 0), (30, -8), (0, 0), (-4, 35), (-22, -20)], 112)
    clean[2] = clean[2, ::-1].T
    assert decibels(list(noisy(clean, 15)), clean[0]) > 2.3


def test_what_moved_stays_where_the_reference_shows_it():
    clean = still(5, 80, 80)
    for shot in range(5):
        clean[shot, 30:44, 3 + 15 * shot : 17 + 15 * shot] = 250
    error = (fa.merge(noisy(clean, 10), 2) - clean[2])[32:42]
    assert abs(error.mean(0)).max() < 12


def test_volumes_and_bands():
    clean = np.stack([still(4, 40, 40, seed=seed) for seed in range(5)], -1)
    for axes in "YXZ", "YXB":
        assert decibels(noisy(clean, 15), clean[0], axes=axes, noise=15.0) > 1.5


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS], ids=["Bayer", "X-Trans"])
def test_mosaics(pattern):
    views = moved([(0, 0), (1.3, -2.1), (-0.7, 3.0), (2.2, 0.9), (-3.0, -1.4)], 96)
    clean = views * np.array([0.5, 1.0, 0.7])[pattern.colours(0, 0, 96, 96)]
    shots = noisy(clean, 10)
    assert decibels(shots, clean[0]) > 2.3
    assert "mosaic; frames mixed" in findings(shots).describe()


def test_the_references_kind_comes_back():
    shots = noisy(still(3, 40, 40), 10).astype(np.uint8)
    expected = fa.merge(shots, 1)
    assert expected.dtype == np.uint8 and expected.shape == (40, 40)
    assert torch.equal(fa.merge(torch.from_numpy(shots), 1), torch.from_numpy(expected))
    labelled = xarray.DataArray(shots, {"time": [4, 5, 6]}, ("time", "y", "x"), attrs={"a": 1})
    assert fa.merge(labelled, 1).identical(labelled[1].copy(data=expected))
    masked = np.ma.masked_greater(shots, 150)
    assert np.array_equal(fa.merge(masked, 1).mask, masked.mask[1])
    assert np.array_equal(fa.merge(shots, 1, strength=0), shots[1])


@pytest.mark.parametrize(
    ("shots", "reference", "message"),
    [
        ([np.ones((9, 9))], 0, "2 to 256 shots"),
        (np.ones((257, 9, 9)), 0, "2 to 256 shots"),
        ([np.ones((9, 9)), np.ones((9, 8))], 0, "shape of number 2"),
        ([np.ones((9, 9)), np.ones((9, 9), "u1")], 0, "dtype of number 2"),
        (np.ones((2, 9, 9)), 2, "reference"),
        (np.ones((2, 9, 9)), 0.5, "reference"),
        (["a.png", "b.png"], 0, "takes an array"),
        (3, 0, "list of arrays"),
    ],
)
def test_bad_shots_are_refused(shots, reference, message):
    with pytest.raises(fa.InputError, match=message):
        fa.merge(shots, reference)
