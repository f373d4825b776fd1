"""Image denoising by sparse coding, and the sparse coders themselves."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `fewatoms --help` does not wait for Numba.
# __init__.pyi lists them again, for editors and type checkers.
_HOMES = {
    "api": "denoise denoise_file estimate_noise fit inpaint load merge tune",
    "batch.task": "Outcome",
    "coding": "Coder Codes Dictionary FISTA ISTA LARS Lasso LearnedDictionary OMP "
    "encode learn_dictionary soft_threshold",
    "coding.operators.convolution": "Convolution",
    "denoising.denoiser": "Denoiser",
    "methods.ksvd": "KSVD",
    "methods.unrolled": "Unrolled",
    "errors": "FewatomsError FileError InputError",
    "metrics": "psnr ssim",
    "noise": "GaussianNoise NoiseModel",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
