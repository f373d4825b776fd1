"""Orthogonal matching pursuit, with its CPU and GPU kernels."""
