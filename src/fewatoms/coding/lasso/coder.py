"""Lasso: the exact solution, by the fastest route."""

from dataclasses import dataclass

import numpy as np

from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso.ista import FISTA
from fewatoms.coding.lasso.lars import Homotopy

# A path's time grows with its non-zeros squared, and FISTA's with the condition number's root.
_MANY_NON_ZEROS, _WELL_CONDITIONED = 64, 50


@dataclass(frozen=True)
class Lasso(Homotopy):
    """Minimise 0.5 |x - zD|^2 + lam |z|_1 exactly, by the fastest route for the shape.

    With few atoms that is `LARS`. With many, the path is followed on a shortlist of the most
    promising atoms, which grows until no atom outside it would improve the code. Codes with
    many non-zeros, on a well-conditioned problem, go to `FISTA`, run until rounding stops it.
    """

    def code(self, batch: Batch, dictionary: Dictionary) -> Codes:
        overcomplete = dictionary.n_atoms > dictionary.n_features
        if dictionary.n_atoms <= 2 * _MANY_NON_ZEROS or (overcomplete and not self.l2):
            return super().code(batch, dictionary)
        codes, _, outcomes = self._follow(batch.signals, dictionary, _MANY_NON_ZEROS)
        unsolved = np.flatnonzero(outcomes)
        if not len(unsolved):
            return codes
        least_curvature = self.l2 + (0 if overcomplete else dictionary.derived(_least_eigenvalue))
        solve = super().code
        if self.l2 + dictionary.largest_eigenvalue < _WELL_CONDITIONED * least_curvature:
            solve = FISTA(**vars(self), tol=0).code
        return codes.with_rows(unsolved, solve(Batch(batch.signals[unsolved]), dictionary))

    def _shortlist(self, dictionary: Dictionary) -> int:
        return 64 if dictionary.n_atoms > 768 else dictionary.n_atoms


def _least_eigenvalue(dictionary: Dictionary) -> float:
    return float(np.linalg.eigvalsh(dictionary.gram)[0])
