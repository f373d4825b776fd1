"""What the CPU kernels are built from: the compiler's settings, vectors and a matrix product."""
