"""Lasso: the exact solution, by the fastest route."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso.ista import FISTA
from fewatoms.coding.lasso.lars import Homotopy

# A path's time grows with its non-zeros squared, and FISTA's with the condition number's root.
_MANY_NON_ZEROS, _WELL_CONDITIONED = 64, 50
_NO_GAP = 1e-12


@dataclass(frozen=True, eq=False)
class Lasso(Homotopy):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 exactly, by the fastest route for the shape.

    With few atoms that is `LARS`. With many, the path is followed on a shortlist of the most
    promising atoms, which grows until no atom outside it would improve the code. Codes with
    many non-zeros, on a well-conditioned problem, go to `FISTA`, run until rounding stops it. So
    do `groups`, signals that are `together` and complex ones, for which there is no such path.
    """

    accepts: ClassVar[frozenset[str]] = frozenset({"valid", "together", "complex"})

    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        if self.has_blocks(batch):
            return self.as_coder(FISTA, tol=_NO_GAP).code(batch, dictionary)
        # Missing entries can leave any dictionary short of rank.
        overcomplete = dictionary.n_atoms > dictionary.n_features or batch.valid is not None
        if dictionary.n_atoms <= 2 * _MANY_NON_ZEROS or (overcomplete and not self.l2):
            return super().code(batch, dictionary)
        codes, _, outcomes = self._follow(batch, dictionary, _MANY_NON_ZEROS)
        unsolved = np.flatnonzero(outcomes)
        if not len(unsolved):
            return codes
        least_curvature = self.l2 + (0 if overcomplete else dictionary.derived(_least_eigenvalue))
        coder = self.for_signals(unsolved)
        solve = super(Lasso, coder).code
        if self.l2 + dictionary.largest_eigenvalue < _WELL_CONDITIONED * least_curvature:
            solve = coder.as_coder(FISTA, tol=0).code
        return codes.with_rows(unsolved, solve(batch.take(unsolved), dictionary))

    def _shortlist(self, dictionary: Dictionary) -> int:
        return 64 if dictionary.n_atoms > 768 else dictionary.n_atoms


def _least_eigenvalue(dictionary: Dictionary) -> float:
    return float(np.linalg.eigvalsh(dictionary.gram)[0])
