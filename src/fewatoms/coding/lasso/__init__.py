"""The l1 coders (ISTA, FISTA, LARS and Lasso), with their kernels."""
