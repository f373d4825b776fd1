"""K-SVD dictionary learning, with its CPU and GPU kernels."""
