"""Unrolled ISTA: a fixed number of steps with learned dictionaries and learned thresholds."""

from fewatoms.methods.unrolled.method import Unrolled

__all__ = ["Unrolled"]
