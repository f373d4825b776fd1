"""The objective that ISTA, FISTA, LARS and Lasso share."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from fewatoms.base.checks import non_negative
from fewatoms.coding import checks
from fewatoms.coding.coder import Batch, Coder
from fewatoms.coding.codes import Codes
from fewatoms.errors import InputError

_ONE = np.ones((1, 1))


@dataclass(frozen=True, eq=False)
class L1Coder(Coder):
    """Minimise 0.5 |x - zD|^2 + lam sum(weights |z|) + 0.5 l2 |z|^2, with z >= 0 if `nonnegative`.

    With `groups`, or signals that are `together`, each |z| is the length of all the coefficients
    that a group has in a set of signals. Atoms are used at their own length, so a longer atom is a
    cheaper one.
    """

    lam: Any
    """One number, or one for each signal."""
    _: KW_ONLY
    nonnegative: bool = False
    weights: Any = None
    """One for each atom or group, or a row of those for each signal. A weight of 0 is free."""
    l2: float = 0.0
    """The elastic-net term."""
    groups: Any = None
    """A label for each atom. They are kept as 0, 1, 2, ... in their sorted order."""

    per_signal: ClassVar[dict[str, int]] = {"lam": 1, "weights": 2}

    def __post_init__(self) -> None:
        object.__setattr__(self, "lam", checks.setting("lam", self.lam))
        non_negative("l2", self.l2)
        if self.weights is not None:
            rows = checks.frozen("weights", checks.real_rows("weights", self.weights), float)
            object.__setattr__(self, "weights", rows[0] if len(rows) == 1 else rows)
        if self.groups is not None:
            labels = checks.numbered("groups", self.groups, "atom")
            object.__setattr__(self, "groups", checks.frozen("groups", labels, np.intp))

    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        squares = np.bincount(codes.rows, np.square(abs(codes.values), dtype=float), len(codes))
        return 0.5 * (squared_errors + self.l2 * squares) + self.lam * self.weighted_norms(codes)

    def weighted_norms(self, codes: Codes) -> np.ndarray:
        """sum(weights |z|) for each signal."""
        rows, sizes = codes.rows, abs(codes.values).astype(float)
        weights = np.broadcast_to(self.atom_weights(codes.n_atoms), codes.shape)
        if self.groups is not None:  # a group's length is shared among its entries
            labels = rows * codes.n_atoms + self.groups[codes.indices]
            blocks = np.unique_inverse(labels).inverse_indices
            sizes = sizes**2 / np.sqrt(np.bincount(blocks, sizes**2)).clip(min=1e-300)[blocks]
        return np.bincount(rows, weights[rows, codes.indices] * sizes, len(codes))

    def has_blocks(self, batch: Batch) -> bool:
        """Whether the penalty ties coefficients together. The solution's path is then curved."""
        return self.groups is not None or batch.together > 1 or checks.is_complex(batch.signals)

    def as_coder(self, kind: Any, **settings: Any) -> Any:
        """Another coder for the same objective."""
        return kind(**{f.name: getattr(self, f.name) for f in fields(L1Coder)}, **settings)

    @staticmethod
    def check_size(longest: float, float_bytes: int) -> None:
        """Unlike OMP, these coders need the products of the atoms at their own length."""
        if 0 < longest < (least := 1 / checks.LARGEST[float_bytes]):
            raise InputError(
                f"atoms must be longer than {least:g} in float{8 * float_bytes}: scale them up"
            )

    def atom_weights(self, n_atoms: int) -> np.ndarray:
        """Anything from 1 x 1 to signals x atoms."""
        groups = self.groups
        if groups is not None and len(groups) != n_atoms:
            raise InputError(f"groups has {len(groups)} labels for {n_atoms} atoms")
        if self.weights is None:
            return _ONE
        weights = np.atleast_2d(self.weights)
        if weights.shape[1] != n_atoms:
            if groups is not None and weights.shape[1] == groups.max() + 1:
                return weights[:, groups]
            raise InputError(f"weights has {weights.shape[1]} entries for {n_atoms} atoms")
        if groups is not None:
            firsts = np.unique(groups, return_index=True)[1]
            if (weights != weights[:, firsts[groups]]).any():
                raise InputError("weights must be the same for the atoms of a group")
        return weights
