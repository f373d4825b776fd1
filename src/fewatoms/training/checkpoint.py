"""Where an unfinished training stands, on disk."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewatoms.base.archive import loaded_arrays, save_arrays
from fewatoms.base.arrays import to_numpy
from fewatoms.errors import FileError

_KIND = "training checkpoint"


def fingerprint(settings: object, arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    job: str
    """The fingerprint of the images, the settings and the starting weights."""
    state: dict[str, Tensor]

    def save(self, steps: int, seconds: float) -> None:
        arrays = {name: to_numpy(tensor) for name, tensor in self.state.items()}
        save_arrays(
            self.path, _KIND, arrays | {"job": self.job, "steps": steps, "seconds": seconds}
        )

    def resume(self) -> tuple[int, float]:
        """Overwrite the state with the saved one, if any. Gives the steps and seconds done."""
        if not self.path.exists():
            return 0, 0.0
        with loaded_arrays(self.path, _KIND) as arrays:
            if str(arrays["job"]) != self.job:
                raise FileError("it is for other images or settings: delete it to start again")
            for name, tensor in self.state.items():
                tensor.copy_(torch.from_numpy(arrays[name]))
            return int(arrays["steps"]), float(arrays["seconds"])
