"""The learned numbers of the unrolled denoiser, and the constants that define it."""

from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from fewatoms.base.archive import PathLike, loaded_arrays, save_arrays
from fewatoms.base.arrays import Array, namespace
from fewatoms.errors import InputError

MEAN_RADIUS = 15
"""The model sees an image less its local mean: a box of this radius, applied twice."""
LOWEST_LEVEL = 1e-6
"""Thresholds and activities are relative to the noise's level, which therefore cannot be 0."""

_KIND = "set of weights"
_VARIANCE_FLOOR = 1e-4


def dilation(step: int) -> int:
    """How far apart the patches are that this step's 3 x 3 mix looks at."""
    return 2 ** (step % 4)


def atom_noise(analysis: Array, covariance: Array) -> tuple[Array, Array]:
    """The noise's standard deviation on each atom, and its log ratio to that of white noise.

    Atoms are the columns of `analysis`, and the patch covariance has a mean diagonal of 1.
    """
    variance = ((covariance @ analysis) * analysis).sum(-2).clip(min=0) + _VARIANCE_FLOOR
    white = (analysis**2).sum(-2) + _VARIANCE_FLOOR
    return variance**0.5, 0.5 * namespace(variance).log(variance / white)


def in_cells(deviation: Array, offset: Array, spectrum: Array, gains: Array) -> tuple[Array, Array]:
    """A step's noise on each atom and offset on each feature, for (cells, atoms) variance gains."""
    return deviation * gains**0.5, offset + namespace(gains).log(gains) @ (spectrum / 2)


class Shape(NamedTuple):
    """The size of a model."""

    channels: int
    side: int
    atoms: int
    steps: int
    width: int
    """Features that the threshold network keeps for each patch."""

    def check(self) -> None:
        whole = all(isinstance(size, Integral) and size >= 1 for size in self)
        if not whole or self.channels not in (1, 3) or self.side not in range(2, 17, 2):
            raise InputError(
                "a model has 1 or 3 channels, an even side of at most 16 and whole sizes above 0, "
                f"unlike {self}"
            )

    def arrays(self) -> dict[str, tuple[int, ...]]:
        """The shape of each of its arrays."""
        channels, side, atoms, steps, width = self
        return {
            "analysis": (steps, side, side, channels, atoms),
            "synthesis": (steps, atoms, side, side, channels),
            "squeeze": (steps, atoms, width),
            "mix": (steps, 3, 3, width, width),
            "expand": (steps, width, atoms),
            "spectrum": (steps, atoms, width),
            "mix_bias": (steps, width),
            "threshold_bias": (steps, atoms),
        }

    @property
    def multiply_adds(self) -> int:
        """For each pixel, as the model is defined. There is one patch to four pixels."""
        patch = self.side**2 * self.channels
        return self.steps * (2 * self.atoms * (patch + self.width) + 9 * self.width**2) // 4


@dataclass(frozen=True, eq=False, repr=False)
class Weights:
    """Read-only float32 arrays with the shapes of `Shape.arrays`. Axis 0 counts steps."""

    analysis: np.ndarray
    synthesis: np.ndarray
    squeeze: np.ndarray
    mix: np.ndarray
    expand: np.ndarray
    spectrum: np.ndarray
    mix_bias: np.ndarray
    threshold_bias: np.ndarray

    def __post_init__(self) -> None:
        for field in fields(self):
            array = np.asarray(getattr(self, field.name))
            if array.dtype.kind != "f" or not (abs(array) <= np.finfo(np.float16).max).all():
                raise InputError(f"the weights' {field.name} must be finite floats of modest size")
            array = array.astype(np.float32)
            array.flags.writeable = False
            object.__setattr__(self, field.name, array)
        if self.analysis.ndim != 5 or self.mix_bias.ndim != 2:
            raise InputError("the weights' analysis must have 5 axes, and their mix_bias 2")
        self.shape.check()
        for name, shape in self.shape.arrays().items():
            if (found := getattr(self, name).shape) != shape:
                raise InputError(f"the weights' {name} has shape {found}, but should have {shape}")

    def __repr__(self) -> str:
        return f"Weights({self.shape})"

    @property
    def shape(self) -> Shape:
        steps, side, _, channels, atoms = self.analysis.shape
        return Shape(channels, side, atoms, steps, self.mix_bias.shape[1])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def save(self, path: PathLike) -> None:
        """Write them in half precision, like the shipped ones."""
        halved = {name: array.astype(np.float16) for name, array in self.to_arrays().items()}
        save_arrays(path, _KIND, halved)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with loaded_arrays(path, _KIND) as arrays:
            return cls(**arrays)


@cache
def shipped(channels: int, fast: bool = False) -> Weights:
    """The weights in the package. They are CC BY-SA 4.0: see NOTICE beside them."""
    if channels not in (1, 3):
        raise InputError(f"the shipped weights are for 1 or 3 channels, not {channels}")
    name = ("grey" if channels == 1 else "colour") + ("-fast" if fast else "")
    return Weights.load(Path(__file__).with_name("models") / f"{name}.npz")
