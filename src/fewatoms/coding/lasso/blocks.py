"""Which coefficients the penalty takes together, for NumPy arrays and tensors alike."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, is_tensor, namespace
from fewatoms.base.devices import beside
from fewatoms.coding.checks import squared


class Groups(NamedTuple):
    labels: Array
    """Each atom's group, from 0."""
    order: Array
    starts: Array
    """Group g has the atoms order[starts[g]:starts[g + 1]]."""

    @classmethod
    def of(cls, labels: np.ndarray, model: Array) -> "Groups":
        starts = np.append(0, np.cumsum(np.bincount(labels)))
        return cls(*(beside(a, model) for a in (labels, np.argsort(labels, kind="stable"), starts)))

    def sums(self, values: Array) -> Array:
        """Each entry's group's sum."""
        ordered = values[:, self.order]
        if is_tensor(values):
            reduce = namespace(values).segment_reduce
            return reduce(ordered.T, "sum", offsets=self.starts, unsafe=True).T[:, self.labels]
        return np.add.reduceat(ordered, self.starts[:-1], axis=1)[:, self.labels]


@dataclass(frozen=True, eq=False)
class Blocks:
    """The penalty is a sum of the blocks' lengths.

    A block is the coefficients of one atom, or of one group, in all the signals of a set, with both
    parts of complex ones.
    """

    together: int = 1
    """So many rows in a run are a set."""
    groups: Groups | None = None

    def lengths(self, values: Array) -> Array:
        """For each entry, the length of its block."""
        if self.together == 1 and self.groups is None:
            return abs(values)
        squares = self.shared(squared(values))
        return (squares if self.groups is None else self.groups.sums(squares)) ** 0.5

    def shared(self, values: Array) -> Array:
        """For each row, the sum of its set's rows."""
        if self.together == 1:
            return values
        sums = values.reshape(len(values) // self.together, self.together, *values.shape[1:]).sum(1)
        return sums[namespace(values).arange(len(values), device=values.device) // self.together]
