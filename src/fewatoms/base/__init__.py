"""What every other folder builds on. It knows nothing of noise, coders or file formats."""
