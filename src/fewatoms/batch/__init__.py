"""Denoising files: finding them, one file's task, resuming, and the workers."""
