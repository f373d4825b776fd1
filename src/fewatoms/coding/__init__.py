"""Sparse coding and dictionary learning. Signals and atoms are rows."""

from fewatoms.coding.coder import Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.encoding import encode
from fewatoms.coding.ista import FISTA, ISTA
from fewatoms.coding.lars import LARS
from fewatoms.coding.lasso import Lasso
from fewatoms.coding.learned import LearnedDictionary
from fewatoms.coding.learning import learn_dictionary
from fewatoms.coding.omp import OMP
from fewatoms.coding.proximal import soft_threshold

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
