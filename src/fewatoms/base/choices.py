"""The names that settings accept. They stand apart so that `--help` needs no heavy import."""

METHOD_NAMES = ("auto", "unrolled", "ksvd")
NOISE_KINDS = ("auto", "white", "gaussian", "poisson", "rician", "speckle")
SPECKLE_SCALES = ("intensity", "amplitude", "db")
IMPULSES = ("auto", "none", "random")
TRAINING_NOISES = ("white", "mixed", "camera", "all")
STARTS = ("dct", "random", "kmeans")
UPDATES = ("approximate", "exact")
KSVD_CODERS = ("omp", "lars", "ista", "fista")
