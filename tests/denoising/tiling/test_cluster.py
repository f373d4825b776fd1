"""Dask arrays, and a real cluster of worker processes on loopback."""

import os
import signal

import dask.array
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from PIL import Image

import fewatoms as fa
from fewatoms.cli import main
from fewatoms.denoising.build import plan
from fewatoms.denoising.inputs import as_image
from fewatoms.denoising.tiling.cluster import cluster_scheduler
from fewatoms.denoising.tiling.tiles import Denoised
from fewatoms.image import read_all
from tests.scenes import noisy, noisy_bytes
from tests.series import still


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster.scheduler_address


def test_a_dask_array_gives_a_lazy_one(monkeypatch):
    monkeypatch.setattr(fa.Unrolled, "tile_side", 160)
    image, valid = noisy_bytes(200, 230, 3), np.tri(200, 230, 100, bool)
    result = fa.denoise(dask.array.from_array(image, (64, 100, 3)), valid=valid)
    assert isinstance(result, dask.array.Array)
    assert result.npartitions > 1
    assert np.array_equal(result.compute(), fa.denoise(image, valid=valid))


@pytest.mark.parametrize("count", [1, 3], ids=["tiles", "files"])
def test_the_cluster_writes_the_local_result(address, count, tmp_path, monkeypatch):
    if count == 1:  # the files of a batch are cut up by the workers
        monkeypatch.setattr(fa.Unrolled, "tile_side", 160)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    images = [noisy_bytes(200, 200, seed=seed) for seed in range(count)]
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"in/{number}.png")
    run = CliRunner().invoke(main, ["denoise", "in", "-o", "out", "--scheduler", address])
    assert run.exit_code == 0, run.output
    for number, image in enumerate(images):
        assert np.array_equal(Image.open(f"out/{number}.png"), fa.denoise(image))


def test_the_cluster_mixes_frames_as_threads_do(address):
    stack = noisy(still(6, 100, 200))
    pipeline = plan(image := as_image(stack, axes="TYX"), fa.Denoiser())[1]
    with cluster_scheduler(address) as scheduler:
        result = read_all(Denoised(image, pipeline, scheduler))
    assert np.array_equal(result, fa.denoise(stack, axes="TYX"))
    assert result.std(0).mean() < 1


def test_a_worker_killed_midway_loses_nothing(address):
    stack = np.stack([noisy_bytes(128, 128, seed=seed) for seed in range(24)])
    image = as_image(stack, axes="TYX")
    with Client(address, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

    def kill(place, before, after):
        if place[0].start == 4:
            os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

    with cluster_scheduler(address) as scheduler:
        result = Denoised(
            image, plan(image, fa.Denoiser(noise=10.0, frames="separate"))[1], scheduler
        )
        result.watchers.append(kill)
        assert np.array_equal(
            read_all(result), fa.denoise(stack, 10, axes="TYX", frames="separate")
        )
    assert not victims
