"""Unrolled ISTA: a fixed number of steps with learned dictionaries and learned thresholds."""

from fewatoms.denoising.unrolled.method import Unrolled

__all__ = ["Unrolled"]
