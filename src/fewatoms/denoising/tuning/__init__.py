"""Choosing settings from the noisy image alone."""
