"""Tiles, the two methods, the stages around them, and the `Denoiser` that joins them."""
