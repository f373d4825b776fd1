"""Sparse coding and dictionary learning. Signals and atoms are rows."""

from fewatoms.coding.coder import Coder
from fewatoms.coding.codes import Codes
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.encoding import encode
from fewatoms.coding.omp import OMP

__all__ = [
    "OMP",
    "Coder",
    "Codes",
    "Dictionary",
    "encode",
]
