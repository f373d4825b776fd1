"""Estimating an image's noise."""
