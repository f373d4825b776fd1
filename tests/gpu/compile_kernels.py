"""Compile the kernels for a card that is not there, as the product would launch them.

python -m tests.gpu.compile_kernels [CAPABILITY] prints a line of JSON for each. TRITON_INTERPRET
must not be set.
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import fewatoms as fa
from fewatoms.base.devices import Device
from fewatoms.base.tile import Tile
from fewatoms.coding.coder import Batch
from fewatoms.coding.gpu_dictionary import DeviceDictionary
from fewatoms.coding.learning.gpu import DeviceLearner
from fewatoms.coding.omp import gpu
from fewatoms.coding.omp.coder import FLOAT32, FLOAT64
from fewatoms.methods.protocol import Scene
from fewatoms.methods.unrolled.gpu import denoised
from fewatoms.noise import GaussianNoise
from fewatoms.training.recipes import STAGES
from fewatoms.training.start import initial_weights
from fewatoms.weights import shipped


def compile_instead_of_launching(capability):
    """Returns the dictionary in which the compiled kernels will collect."""
    card = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(card)
    Device.processors, Device.scratch_bytes = 132, 2**28
    Device.working = staticmethod(nullcontext)
    compiled, run = {}, triton.JITFunction.run

    def compile_only(*arguments, warmup, **options):
        kernel = run(*arguments, warmup=True, **options)
        compiled[kernel.hash] = kernel

    triton.JITFunction.run = compile_only
    return compiled


def pursue(n_features, n_atoms, coder, dtype=torch.float32):
    atoms = torch.ones(n_atoms, n_features, dtype=dtype)
    rounding = FLOAT32 if dtype == torch.float32 else FLOAT64
    dictionary = DeviceDictionary(atoms)
    gpu._fused(coder, Batch(atoms[:4]), dictionary, coder.stops(dictionary, rounding))


def update(n_features, count, masked=False, dtype=torch.float32):
    signals = torch.ones(count, n_features, dtype=dtype)
    coder, codes = fa.OMP(1), fa.Codes.from_dense(signals[:, :2])
    updater = DeviceLearner(signals, None, coder, False, 1, masked, Device("cpu"))
    updater._sweep(signals[:2].numpy(), np.zeros(2), codes, signals, signals if masked else None)


def average_patches(channels):
    pixels = 9 * np.random.default_rng(0).standard_normal((1, 12, 12, channels), np.float32)
    scene = Scene(GaussianNoise.white(1.0, channels), 100.0)
    method = fa.KSVD(n_iter=0, coder="ista").fit([Tile.whole(pixels)], scene)
    with np.errstate(all="ignore"):
        method.stage(scene)(Tile.whole(torch.tensor(pixels)))


def unroll(weights):
    channels, side = weights.shape[:2]
    denoised(weights, np.eye(side**2 * channels), torch.ones(1, 8, 8, channels), None)


def untrained(stage):
    return initial_weights(STAGES[stage].start._replace(steps=1), np.random.default_rng(0))


CASES = {
    "OMP 64 x 256, 10 atoms": lambda: pursue(64, 256, fa.OMP(10)),
    "OMP 256 x 1024, 32 atoms": lambda: pursue(256, 1024, fa.OMP(32)),
    "OMP 64 x 256, bounded": lambda: pursue(64, 256, fa.OMP(32, 9.0)),
    "OMP 768 x 4096, bounded": lambda: pursue(768, 4096, fa.OMP(max_error=1.0)),
    "OMP in float64": lambda: pursue(20, 50, fa.OMP(3), torch.float64),
    "OMP in float64, bounded": lambda: pursue(20, 50, fa.OMP(max_error=1.0), torch.float64),
    "update": lambda: update(64, 16),
    "update, masked, in float64": lambda: update(147, 16, True, torch.float64),
    "update, shared": lambda: update(64, 4096),
    "ksvd": lambda: average_patches(3),
    "unrolled, grey": lambda: unroll(shipped(1)),
    "unrolled, colour": lambda: unroll(shipped(3)),
    "unrolled, grey-best": lambda: unroll(untrained("grey-best-1")),
    "unrolled, colour-best": lambda: unroll(untrained("colour-best-1")),
}


def resources(kernel):
    """Per thread, registers and bytes of stack, which is where spills go; and shared memory."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {"registers": registers, "stack": stack, "shared": kernel.metadata.shared}


if __name__ == "__main__":
    compiled = compile_instead_of_launching(int(sys.argv[1]) if sys.argv[1:] else 90)
    for case, launch in CASES.items():
        launch()
        for kernel in compiled.values():
            print(
                json.dumps({"case": case, "kernel": kernel.name, **resources(kernel)}), flush=True
            )
        compiled.clear()
