"""The second pass: a pipeline applied tile by tile, on threads, a cluster or a GPU."""
