"""All that coding one patch needs, on any device."""

from dataclasses import dataclass

from fewatoms.base.arrays import Array
from fewatoms.coding import Dictionary
from fewatoms.coding.coder import Coder
from fewatoms.methods.ksvd.patches import Patches
from fewatoms.methods.ksvd.whitening import Whitening


@dataclass(frozen=True, eq=False)
class PatchModel:
    whitening: Whitening
    dictionary: Dictionary
    """Whitened atoms of length 1."""
    coder: Coder
    bound: float
    """The length of whitened noise: no estimate lies further than this from its patch."""
    codes_all: bool
    """Whether patches within the bound are coded too."""
    weighted: bool

    def needs_code(self, patches: Patches) -> Array:
        """A map that is False where the means are sure to be within the bound."""
        return self.codes_all | (patches.energies > (self.bound * self.whitening.unit) ** 2)

    def weights(self, counts: Array) -> Array:
        """What estimates from so many atoms count for: each atom lets some noise through."""
        return 3 / (3 + self.weighted * counts)
