"""Speed across every path, on a cluster, and of the fastest BM3D."""
