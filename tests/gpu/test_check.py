"""The rows of `make gpu-check`, in miniature."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

import pytest
import torch

import fewatoms as fa
from fewatoms.base.devices import Device, chosen
from fewatoms.weights import Shape

CAN_COMPILE = shutil.which("g++") and Path(sysconfig.get_path("include"), "Python.h").exists()


@pytest.fixture
def check():
    with mock.patch.dict(os.environ):  # importing it sets variables
        from benchmarks import gpu

    return gpu


def test_a_coder_is_timed_and_checked(check, on):
    assert check.omp(chosen(on["device"]), (32, 16), 3, 50, repeats=1).verdict == check.RIGHT


def test_a_result_that_differs_from_the_cpus_is_wrong(check, on):
    device, clean = chosen(on["device"]), check.photo(32, 32).mean(2)

    def verdict(on_device):
        def denoiser(noisy, device=None):
            sigma = on_device if device else 25.0
            return fa.denoise(noisy, sigma, fa.Unrolled(fast=True), device=device, threads=1)

        return check.denoising(device, denoiser, clean, repeats=1).verdict

    assert verdict(25.0) == check.RIGHT and verdict(5.0) == check.WRONG


def test_the_first_pass_is_timed_and_checked(check, on):
    assert check.first_pass(chosen(on["device"]), check.photo(64, 64), 1).verdict == check.RIGHT


@pytest.mark.skipif(not CAN_COMPILE, reason="PyTorch needs g++ and the headers of Python")
def test_compiled_training_is_timed_and_checked(check):
    """Without a card, this is the one test that runs the compiler."""
    device = Device("cuda:0" if torch.cuda.is_available() else "cpu")
    assert check.training(device, Shape(1, 4, 16, 2, 8), 20, 4, 16).verdict == check.RIGHT


def test_a_check_that_fails_is_a_row_and_the_others_still_run(check):
    checks = {"broken": lambda _: 1 / 0, "sound": lambda _: check.Row("1 ms", "", "", check.RIGHT)}
    assert not check.write_table(None, checks, file := io.StringIO())
    assert file.getvalue().splitlines()[2:] == [
        "| broken |  |  | ZeroDivisionError | FAILED |",
        "| sound | 1 ms |  |  | right |",
    ]
    assert check.write_table(None, {"sound": checks["sound"]}, file)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a card")
def test_without_a_card_it_says_so_in_one_line(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu", tmp_path / "table.md"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and not any(tmp_path.iterdir())
