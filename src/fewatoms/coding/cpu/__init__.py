"""Numba kernels of the coders and of dictionary learning."""
