"""Denoising methods. They remove Gaussian noise, and know nothing of files or damage."""
