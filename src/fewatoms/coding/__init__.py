"""Sparse coding and dictionary learning. Signals and atoms are rows."""

from fewatoms.coding.coder import Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.encoding import encode
from fewatoms.coding.lasso.coder import Lasso
from fewatoms.coding.lasso.ista import FISTA, ISTA
from fewatoms.coding.lasso.lars import LARS
from fewatoms.coding.lasso.proximal import soft_threshold
from fewatoms.coding.learned import LearnedDictionary
from fewatoms.coding.learning.loop import learn_dictionary
from fewatoms.coding.omp.coder import OMP

__all__ = [
    "FISTA",
    "ISTA",
    "LARS",
    "OMP",
    "Coder",
    "Codes",
    "Dictionary",
    "Lasso",
    "LearnedDictionary",
    "encode",
    "learn_dictionary",
    "soft_threshold",
]
