"""How an iteration ended. Kernels compile these in, so they must stay in the kernels' folder."""

RUNNING, CLOSE, STALLED = range(3)
"""Out of steps, within the tolerance, or moving by no more than rounding."""
