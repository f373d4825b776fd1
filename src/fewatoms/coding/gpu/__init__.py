"""The coders and the atom updates on a GPU. Importing any of this imports PyTorch and Triton."""
