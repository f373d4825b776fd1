"""Choosing a device, and the kernels' fitness for a card."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import fewatoms as fa
from fewatoms.base.devices import Device, chosen
from fewatoms.cli import main
from fewatoms.errors import DeviceError
from tests.coding.reference import planted
from tests.scenes import noisy, scene

CALLS = {
    "denoise": lambda **on: fa.denoise(scene(), strength=0, **on),
    "fit": lambda **on: fa.fit(scene(), **on),
    "inpaint": lambda **on: fa.inpaint(scene(), scene() > 150, **on),
    "denoise_file": lambda **on: fa.denoise_file("absent.png", **on),
    "encode": lambda **on: fa.encode(np.eye(3), np.eye(3), fa.OMP(1), **on),
    "learn_dictionary": lambda **on: fa.learn_dictionary(np.eye(3), 3, **on),
}


def python(*arguments):
    environment = {name: v for name, v in os.environ.items() if name != "TRITON_INTERPRET"}
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def cards(monkeypatch):
    """Pretends that PyTorch is built for CUDA, or is not, and finds so many cards."""

    def pretend(count, built=True):
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: count - 1)

    return pretend


@pytest.mark.parametrize("name", CALLS)
def test_a_missing_gpu_says_what_to_install(cards, monkeypatch, name):
    cards(0, built=False)
    with pytest.raises(DeviceError, match="CUDA build of PyTorch"):
        CALLS[name](device="cuda")
    cards(0)
    with pytest.raises(DeviceError, match="NVIDIA's driver"):
        CALLS[name](device="cuda")
    cards(1)
    for module in "triton", "torch":
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=rf"needs {module}: run pip install"):
            CALLS[name](device="cuda")


def test_names(cards):
    cards(2)
    assert chosen("cuda") == Device("cuda:1") and chosen(torch.device("cuda", 0)) == Device(
        "cuda:0"
    )
    assert chosen(None) is chosen("cpu") is chosen(None, torch.ones(1)) is None
    with pytest.raises(DeviceError, match="the last GPU is cuda:1"):
        chosen("cuda:2")
    for name in "gpu", "cuda:", "mps", 0:
        with pytest.raises(ValueError, match="cpu, cuda or cuda:N"):
            chosen(name)


@pytest.mark.parametrize("command", ["denoise", "learn"])
def test_commands_stop_before_they_write(cards, tmp_path, command):
    cards(0)
    np.save(source := tmp_path / "in.npy", noisy(scene()))
    arguments = [command, str(source), "-o", str(tmp_path / "out.npz"), "--device", "cuda"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1 and result.output.count("finds no GPU") == 1
    assert list(tmp_path.iterdir()) == [source]


def test_tf32_is_off_while_working_and_then_restored(on):
    matmul = torch.backends.cuda.matmul
    torch.set_float32_matmul_precision("high")
    try:
        with chosen(on["device"]).working():
            assert matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert torch.get_float32_matmul_precision() == "high" and matmul.allow_tf32
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


def test_precision_settings_that_were_inherited_still_follow():
    code = """
import torch
from fewatoms.base.devices import _true_float32
backends = torch.backends
backends.fp32_precision = "tf32"
with _true_float32():
    print(backends.cuda.matmul.fp32_precision)
print(backends.cuda.matmul.fp32_precision)
backends.fp32_precision = "ieee"
print(backends.cuda.matmul.fp32_precision, backends.cudnn.fp32_precision)
"""
    assert python("-c", code).split() == ["ieee", "tf32", "ieee", "ieee"]


@pytest.mark.parametrize("compiler", [None, "absent-cc", "/bin/false"])
def test_a_missing_c_compiler_is_one_line(on, monkeypatch, tmp_path, compiler):
    from triton.runtime.build import compile_module_from_src

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", compiler) if compiler else monkeypatch.delenv("CC", raising=False)
    with pytest.raises(DeviceError, match="needs a C compiler"), chosen(on["device"]).working():
        compile_module_from_src("int nothing;", "nothing")
    with pytest.raises(RuntimeError, match="another"), chosen(on["device"]).working():
        raise RuntimeError("another")


def test_running_out_of_memory_is_one_line(on):
    with pytest.raises(DeviceError, match="too little free memory"), chosen(on["device"]).working():
        raise torch.OutOfMemoryError


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint16])
def test_cpu_tensors_get_the_cpus_kernels(dtype):
    image = torch.tensor(noisy(scene(32, 32))).to(dtype)
    values = image.numpy() if dtype == torch.uint16 else image.float().numpy()
    found, expected = fa.denoise(image, 10.0), torch.tensor(fa.denoise(values, 10.0)).to(dtype)
    assert found.dtype == dtype and torch.equal(found.float(), expected.float())


def test_cpu_tensors_get_every_coder():
    signals, atoms, _ = planted()
    found = fa.encode(torch.tensor(signals), torch.tensor(atoms), fa.LARS(0.1)).toarray()
    assert torch.equal(found, torch.tensor(fa.encode(signals, atoms, fa.LARS(0.1)).toarray()))
    assert torch.is_tensor(fa.learn_dictionary(torch.tensor(signals), 5, n_iter=1).atoms)


def test_the_cpu_path_does_not_import_pytorch():
    names = "[getattr(fa, name) for name in fa.__all__]"
    call = "fa.denoise(np.eye(9), 0.1, 'ksvd', device='cpu')"
    code = f"import sys, numpy as np, fewatoms as fa; {names}; {call}; print(*sys.modules)"
    assert not {"torch", "triton"} & set(python("-c", code).split())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: np.asarray(x),
        lambda x: np.ones(3) * x,
        lambda x: x + np.ones(3),
        lambda x: x + torch.arange(3) * 2,
        lambda x: x + x.cpu(),
    ],
)
def test_these_tests_notice_host_and_device_being_mixed(put, mistake):
    with pytest.raises((AssertionError, TypeError)):
        mistake(put(np.ones(3)))


def test_every_kernel_compiles_for_an_h100_within_its_registers():
    kernels = list(map(json.loads, python("-m", "tests.gpu.compile_kernels", "90").splitlines()))
    names = {
        "pursue",
        "sweep",
        "take_turn",
        "gather",
        "scatter",
        "analyse",
        "synthesise",
        "average",
    }
    assert {kernel["kernel"] for kernel in kernels} == names
    for kernel in kernels:
        # The largest basis takes half of all registers, and leaves a few values on the stack.
        assert kernel["stack"] <= (512 if "32 atoms" in kernel["case"] else 0), kernel
        assert kernel["shared"] <= 99 * 1024, kernel  # what the smallest recent cards have
