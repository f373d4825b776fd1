"""Odd inputs, threads, forks and interrupts: no crash, no hang and no NaN."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import fewatoms as fa
from fewatoms.base.parallel import serial_blas
from tests.scenes import noisy_bytes

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def odd_case(seed, series=False):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    axes = pick("YX", "YX", "YX", "YXS", "SYX", "ZYX", "TYX", "YXB", "CYX", "XYZ", "TZCYX")
    sizes = {"Y": pick(1, 2, 7, 16, 33, 70), "X": pick(1, 3, 8, 31, 64), "S": 3, "T": 2, "C": 2}
    sizes |= {"B": pick(2, 4, 7, 24), "Z": pick(1, 2, 9)}
    if series:
        axes = pick("TYX", "TYX", "TYXS", "YXT", "TZYX", "CTYX", "QTYX", "BYX", "ZYXB")
        sizes = {"Y": pick(8, 9, 33, 70), "X": pick(8, 32, 41), "T": pick(2, 3, 9, 25)}
        sizes |= {"S": 3, "C": 2, "Q": 2, "B": pick(4, 9, 40), "Z": pick(1, 2, 6)}
    shape = [sizes[axis] for axis in axes]
    y, x = (np.indices(shape)[axes.index(axis)] for axis in "YX")
    if series and "T" in axes:
        x = x + pick(0, 0, 0.5, 3) * np.indices(shape)[axes.index("T")]
    stars = 200.0 * (rng.random(shape) < 0.01)
    clean = pick(0.0 * x, 100 + 50 * np.sin(x / 5 + y / 9), 255.0 * (x % 12 > 5), stars)
    image = pick(
        clean,
        rng.normal(clean, pick(0.01, 3, 40)),
        rng.poisson(clean / pick(1, 100)),
        clean * rng.gamma(1, 1, shape),
        np.where(rng.random(shape) < 0.2, 255 * rng.integers(0, 2, shape), rng.normal(clean, 5)),
    )
    dtype = np.dtype(pick("u1", "i1", "u2", "i2", "i4", "u8", "f2", "f4", "f4", "f8"))
    if dtype.kind == "f":
        scale = 1 if dtype == "f2" else pick(1, 1e-30, 1e30)
        image = (image * scale + pick(0, 0, -500, 1e4)).astype(dtype)
        image[rng.random(shape) < pick(0, 0, 0, 0.01, 0.5)] = pick(
            np.nan, np.inf, np.finfo(dtype).min
        )
    else:
        image = image.clip(max(np.iinfo(dtype).min, -999), min(np.iinfo(dtype).max, 9999)).astype(
            dtype
        )
    positive = ["poisson", "speckle"] * bool((image >= 0).all() and np.median(image) > 0)
    return image, {
        "axes": axes,
        "method": pick("auto", "auto", "ksvd", fa.KSVD(4, 3, 20, n_nonzero=2)),
        "noise": pick(None, None, None, 5.0, 1e-6, 1e6, "white", "rician", *positive),
        "strength": pick(1, 1, 0.1, 5),
        "chroma_strength": pick(1, 1, 0, 3),
        "impulses": pick("auto", "auto", "random"),
        "keep_faint": pick(False, True, "stars", "lesions"),
        "stripes": pick("none", "none", "rows", "both"),
        "valid": pick(None, None, None, rng.random(shape) < pick(0.05, 0.9), x > y),
        "frames": pick("auto", "together"),
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(260))
def test_any_shape_dtype_mask_and_setting(seed):
    image, options = odd_case(seed, series=seed >= 200)
    result = fa.denoise(image, **options)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert np.array_equal(np.isfinite(result), np.isfinite(image))
    if (valid := options["valid"]) is not None:
        assert np.array_equal(result[~valid], image[~valid], equal_nan=True)


def denoise_with(method):
    return fa.denoise(noisy_bytes(190, 200), method=method, threads=2)


METHODS = ["unrolled", "ksvd"] * 2


def test_calls_from_several_threads_agree_and_leave_blas_as_it_was():
    expected = list(map(denoise_with, METHODS))
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(denoise_with, METHODS)), expected)
    assert threadpool_info() == before


def test_the_blas_limit_is_lifted_by_whichever_thread_ends_last():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before, first, last = blas_threads(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__enter__).result()
        with last:
            pool.submit(first.__exit__, None, None, None).result()
            assert 1 in blas_threads()
        assert blas_threads() == before


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_agree():
    expected = list(map(denoise_with, METHODS))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert np.array_equal(pool.map_async(denoise_with, METHODS).get(300), expected)


@posix_only
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_among_the_kernels_leaves_nothing(tmp_path, threads):
    np.save(tmp_path / "big.npy", np.tile(noisy_bytes(256, 256), (8, 8)))
    program = """if True:
        import signal
        from fewatoms.cli import main
        from fewatoms.denoising.tiling.pipeline import Pipeline

        def announced(*arguments, tile=Pipeline.__call__):
            print("tile", flush=True)
            return tile(*arguments)

        Pipeline.__call__ = announced
        signal.signal(signal.SIGINT, signal.default_int_handler)
        main()"""
    command = [sys.executable, "-c", program, "denoise", "big.npy", "--threads", threads]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        for _ in range(3):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=300)[1]
    assert process.returncode == 130
    assert errors.endswith("interrupted\n")
    assert [path.name for path in tmp_path.iterdir()] == ["big.npy"]
