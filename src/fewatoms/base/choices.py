"""The names that settings accept. They stand apart so that `--help` needs no heavy import."""

from typing import Literal, get_args

MethodName = Literal["auto", "unrolled", "ksvd"]
NoiseKind = Literal["auto", "white", "gaussian", "poisson", "rician", "speckle", "ultrasound"]
SpeckleScale = Literal["intensity", "amplitude", "db"]
Impulses = Literal["auto", "none", "hot", "random"]
Frames = Literal["auto", "together", "separate"]
Faint = Literal["spots", "stars", "lesions"]
Stripes = Literal["none", "rows", "columns", "both"]

METHOD_NAMES = get_args(MethodName)
NOISE_KINDS = get_args(NoiseKind)
SPECKLE_SCALES = get_args(SpeckleScale)
IMPULSES = get_args(Impulses)
FRAMES = get_args(Frames)
FAINT = get_args(Faint)
STRIPES = get_args(Stripes)
TRAINING_NOISES = ("white", "mixed", "camera", "all", "exact")
RECIPES = ("grey", "colour", "grey-fast", "colour-fast", "grey-best", "colour-best")
STARTS = ("dct", "random", "kmeans")
UPDATES = ("approximate", "exact")
KSVD_CODERS = ("omp", "lars", "ista", "fista")
