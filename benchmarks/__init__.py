"""Benchmarks. Importing this first gives every BLAS in the process its best kernel."""

import os
import sys
from pathlib import Path

THREADS = 2

# SPAMS bundles an OpenBLAS that does not know recent CPUs and would fall back to a slow kernel.
_flags = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
if "avx2" in _flags:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in _flags else "Haswell"
os.environ.pop("OPENBLAS_L2_SIZE", None)
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_name] = str(THREADS)
