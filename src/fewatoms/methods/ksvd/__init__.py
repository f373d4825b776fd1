"""Denoising with a dictionary learned from the noisy image itself."""

from fewatoms.methods.ksvd.method import KSVD

__all__ = ["KSVD"]
