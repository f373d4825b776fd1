"""Where an unfinished training stands, on disk."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from fewatoms.base.archive import loaded_arrays, save_arrays
from fewatoms.base.arrays import to_numpy
from fewatoms.errors import FileError
from fewatoms.training.optimiser import Optimiser
from fewatoms.training.settings import Training
from fewatoms.weights import Shape, Weights

_KIND = "training checkpoint"


def fingerprint(
    images: Iterable[np.ndarray], start: Weights | Shape, settings: Training, seed: int
) -> str:
    """Of all that a training's result follows from, but for how it is computed."""
    digest = hashlib.sha256(repr((start, replace(settings, compile=None), seed)).encode())
    given = (each.to_arrays() for each in (start, settings.guide) if isinstance(each, Weights))
    for array in chain(images, *(arrays.values() for arrays in given)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    job: str
    """The fingerprint of the images, the settings and the starting weights."""
    optimiser: Optimiser

    def save(self, seconds: float) -> None:
        """An update that was cut off halfway is not saved: the last file stands."""
        if not self.optimiser.is_between_steps:
            return
        arrays = {name: to_numpy(tensor) for name, tensor in self.optimiser.state().items()}
        steps = int(self.optimiser.count)
        save_arrays(
            self.path, _KIND, arrays | {"job": self.job, "steps": steps, "seconds": seconds}
        )

    def resume(self) -> tuple[int, float]:
        """Overwrite the state with the saved one, if any. Gives the steps and seconds done."""
        if not self.path.exists():
            return 0, 0.0
        with loaded_arrays(self.path, _KIND) as arrays:
            state = self.optimiser.state()
            fits = all(arrays[name].shape == tensor.shape for name, tensor in state.items())
            if str(arrays["job"]) not in ("", self.job) or not fits:
                raise FileError("it is for other images or settings: delete it to start again")
            for name, tensor in state.items():
                tensor.copy_(torch.from_numpy(arrays[name]))
            self.optimiser.count.fill_(steps := int(arrays["steps"]))
            return steps, float(arrays["seconds"])
