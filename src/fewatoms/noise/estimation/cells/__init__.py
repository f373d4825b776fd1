"""What each cell of an image shows. The array code defines it, and `kernel` is the CPU's."""

from fewatoms.noise.estimation.cells.features import (
    SHAPE_FEATURES,
    STEP,
    Cells,
    Gauge,
    measure,
    powers,
    shares,
)

__all__ = ["SHAPE_FEATURES", "STEP", "Cells", "Gauge", "measure", "powers", "shares"]
