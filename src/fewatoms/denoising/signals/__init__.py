"""Denoising a signal with one axis: its noise, its windows, and the choice among their lengths."""
