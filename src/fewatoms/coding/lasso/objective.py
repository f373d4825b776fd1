"""The objective that ISTA, FISTA, LARS and Lasso share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fewatoms.base.checks import non_negative
from fewatoms.coding import checks
from fewatoms.coding.coder import Coder
from fewatoms.coding.codes import Codes
from fewatoms.errors import InputError


@dataclass(frozen=True)
class L1Coder(Coder):
    """Minimise 0.5 |x - zD|^2 + lam sum(weights |z|) + 0.5 l2 |z|^2, with z >= 0 if `nonnegative`.

    Atoms are used at their own length, so a longer atom is a cheaper one.
    """

    lam: float
    _: KW_ONLY
    nonnegative: bool = False
    weights: Any = None
    """One for each atom, kept as a tuple. An atom of weight 0 is free."""
    l2: float = 0.0
    """The elastic-net term."""

    def __post_init__(self) -> None:
        non_negative("lam", self.lam)
        non_negative("l2", self.l2)
        if self.weights is not None:
            rows = checks.finite_rows("weights", checks.real_rows("weights", self.weights), float)
            if len(rows) != 1 or rows.min() < 0:
                raise InputError("weights must be one number of at least 0 for each atom")
            object.__setattr__(self, "weights", tuple(rows[0].tolist()))

    def objective(self, squared_errors: np.ndarray, codes: Codes) -> np.ndarray:
        squares = np.bincount(codes.rows, np.square(codes.values, dtype=float), len(codes))
        return 0.5 * (squared_errors + self.l2 * squares) + self.lam * self.weighted_norms(codes)

    def weighted_norms(self, codes: Codes) -> np.ndarray:
        """sum(weights |z|) for each signal."""
        sizes = self.atom_weights(codes.n_atoms)[codes.indices] * abs(codes.values)
        return np.bincount(codes.rows, sizes, len(codes))

    @staticmethod
    def check_size(longest: float, itemsize: int) -> None:
        """Unlike OMP, these coders need the products of the atoms at their own length."""
        if 0 < longest < (least := 1 / checks.LARGEST[itemsize]):
            raise InputError(
                f"atoms must be longer than {least:g} in float{8 * itemsize}: scale them up"
            )

    def atom_weights(self, n_atoms: int) -> np.ndarray:
        if self.weights is None:
            return np.ones(n_atoms)
        if len(self.weights) != n_atoms:
            raise InputError(f"weights has {len(self.weights)} entries for {n_atoms} atoms")
        return np.array(self.weights)
