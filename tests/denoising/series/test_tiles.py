"""A series is cut into tiles that do not grow with its length, and that any scheduler can run."""

import pickle
from itertools import product

import dask.array
import numpy as np
import pytest

import fewatoms as fa
from fewatoms.base.regions import size_of
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.series import tiles
from fewatoms.denoising.tiling.tiles import Denoised, cuts, local_threads
from fewatoms.image import Image, read_all
from fewatoms.io.lazy import Derived
from tests.scenes import noisy, rms
from tests.series import denoise, moved, picture, still

FAST = fa.Unrolled(fast=True)


def test_tiles_leave_no_seam():
    frames = noisy(still(6, 150, 140), 10).astype(np.float32)
    image = as_image(frames, axes="TYX")
    pipeline = pickle.loads(pickle.dumps(plan(image, fa.Denoiser(method=FAST))[1]))
    whole, tiled = (
        read_all(Denoised(image, pipeline, local_threads(1), None, n)) for n in (256, 64)
    )
    assert rms(whole - tiled) < 0.02 * 10


@pytest.mark.parametrize("moves", [False, True], ids=["still", "moving"])
def test_dask_and_threads_give_the_same(moves, monkeypatch):
    monkeypatch.setattr(tiles, "_MOST_FRAMES", 4)
    monkeypatch.setattr(tiles, "_MOVING_FRAMES", 3)
    frames = noisy(moved([(1.4 * t * moves, 0) for t in range(7)], 48, 0.03 * moves), 15)
    lazy = fa.denoise(dask.array.from_array(frames, (2, 30, 48)), method=FAST, axes="TYX")
    assert lazy.numblocks[0] == (3 if moves else 2)
    assert np.array_equal(lazy.compute(), denoise(frames, method=FAST))
    assert np.array_equal(lazy.compute(), fa.denoise(frames, method=FAST, axes="TYX", threads=2))


def test_a_longer_series_is_read_in_pieces_of_the_same_size():
    view, largest = picture(256, 256).astype(np.float32), []

    def read(window):
        frames = [noisy(view, 10, seed)[window[1:]] for seed in range(10**6)[window[0]]]
        return np.array(frames, np.float32)

    for count in 3_200, 32_000:
        image = Image(Derived((count, 256, 256), np.dtype("f4"), read), "TYX")
        pipeline = plan(image, fa.Denoiser(noise=10.0))[1]
        largest.append(max(size_of(pipeline.with_halo(t)) for t in product(*cuts(pipeline))))
    assert 100 * 96**2 < largest[0] == largest[1] < 2**24
