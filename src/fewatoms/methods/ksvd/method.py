"""The settings of K-SVD denoising, and what follows from them for a given scene."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fewatoms import coding
from fewatoms.base.archive import settings_from_arrays, settings_to_arrays
from fewatoms.base.checks import non_negative, one_of, whole_number
from fewatoms.base.choices import KSVD_CODERS, STARTS, UPDATES
from fewatoms.base.parallel import serial_blas
from fewatoms.base.tile import Tile
from fewatoms.coding import checks
from fewatoms.coding.learning.starts import dct_atoms
from fewatoms.errors import InputError
from fewatoms.methods.ksvd import shapes
from fewatoms.methods.ksvd.examples import draw_examples, usual_count
from fewatoms.methods.ksvd.model import PatchModel
from fewatoms.methods.ksvd.patches import PatchShape
from fewatoms.methods.ksvd.stage import PatchAveraging
from fewatoms.methods.ksvd.whitening import Whitening, without_means
from fewatoms.methods.protocol import Scene

# How far the default bounds lie above the mean energy of a patch's noise, in its standard
# deviations. Atoms learn less of the noise under a looser bound than the one that codes best.
LEARNING_MARGIN = 2.4
CODING_MARGIN = 1.3
_LAM = 1.9
"""The penalty of the l1 coders at the default gain, in sigmas."""
_FEWEST_PER_ATOM = 6
"""With fewer patches than this to learn from, the atoms learn more noise than picture."""
# What tuning tries, in order. It starts at the default, which None stands for.
TUNING_GRID: dict[str, Sequence[Any]] = {
    "patch_size": (4, 6, None, 10, 12),
    "n_atoms": (64, 128, None, 512),
    "n_nonzero": (1, 2, 4, None),
}
_SMALLER_PATCHES = 3, 5, None, 8
"""For colour and volumes, whose patches hold more values."""
_MOST_SHARED_NOISE = 0.3
"""Patches that span slices take noise that is more correlated than this for signal."""


@dataclass(frozen=True, eq=False)
class KSVD:
    """Learn atoms from the noisy image, code each patch with few of them, and average the patches.

    After Elad and Aharon (2006). A setting left as None is chosen to suit the image.
    """

    patch_size: int | None = None
    """The side of a patch. In a volume, its depth follows from the distance between slices."""
    stride: int = 1
    n_atoms: int | None = None
    n_iter: int | None = None
    """Passes over the training patches; from a named start, the first opens with quick updates on
    small samples. 0 keeps the starting atoms. By default 1, or 0 for a very small image."""
    tol: float | None = None
    """Learning stops once the root mean square residual is this many sigmas or less."""
    n_nonzero: int | None = None
    """The atoms in each code. With `gain` too, a code ends at whichever limit comes first."""
    gain: float | None = None
    """A code ends when the root mean square residual is this many sigmas."""
    init: Any = field(default="dct", repr=False)
    """The start: "dct", "random", "kmeans", a fitted `KSVD`, or atoms as rows."""
    update: str = "approximate"
    coder: str = "omp"
    rng: Any = 0
    _: KW_ONLY
    n_patches: int | None = None
    """The most patches to learn from. Those within the error bound do not count."""
    weighted: bool = True
    """Give patches with fewer atoms more weight in the average."""
    blend: float = 0.0
    """Average in the noisy image with weight blend / sigma, on a scale of 0 to 255."""

    atoms: np.ndarray | None = field(default=None, repr=False)
    """After `fit`: rows of length 1 (or 0) and mean 0, in pixel space, to suit any noise."""
    patch_shape: PatchShape | None = None
    """An atom's slices, rows, columns and channels. `fit` chooses it unless it is given."""
    errors: np.ndarray | None = field(default=None, repr=False)
    """After `fit`: the coder's objective after each iteration, with the noise at sigma 1."""

    name: ClassVar[str] = "ksvd"
    tile_side: ClassVar[int] = 256
    shares_tiles: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    margin: ClassVar[float] = 1.2
    spans_slices: ClassVar[bool] = True

    def __post_init__(self) -> None:
        whole_number("stride", self.stride)
        non_negative("blend", self.blend)
        if not isinstance(self.weighted, bool):
            raise InputError(f"weighted must be True or False, not {self.weighted!r}")
        lowest = {"patch_size": 2, "n_atoms": 1, "n_iter": 0, "n_nonzero": 1, "n_patches": 1}
        for name, least in lowest.items():
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least)
        for name in ("tol", "gain"):
            if getattr(self, name) is not None:
                non_negative(name, getattr(self, name))
        one_of("update", self.update, UPDATES)
        one_of("coder", self.coder, KSVD_CODERS)
        if self.gain is not None and not 0 < self.gain <= 100:
            raise InputError(f"gain must be above 0 and at most 100, not {self.gain}")
        if not isinstance(self.rng, np.random.Generator | None):
            whole_number("rng, unless it is a Generator,", self.rng, least=0)
        if self.n_nonzero is not None and self.coder != "omp":
            raise InputError(f"n_nonzero is for the omp coder: {self.coder} is governed by gain")
        if isinstance(earlier := self.init, KSVD):
            if earlier.atoms is None:
                raise InputError("init is a KSVD that has not been fitted")
            object.__setattr__(self, "init", earlier.atoms)
            object.__setattr__(self, "patch_shape", earlier.patch_shape)
        if isinstance(self.init, str):
            one_of("init", self.init, STARTS)
        else:
            object.__setattr__(self, "init", _atom_rows("init", self.init))
            if self.n_atoms not in (None, len(self.init)):
                raise InputError(f"n_atoms is {self.n_atoms}, but init has {len(self.init)} atoms")
        if self.atoms is not None:
            object.__setattr__(self, "atoms", _atom_rows("atoms", self.atoms))
            shapes.check(self.patch_shape, self.atoms.shape[1], self.patch_size)
        elif self.patch_shape is not None:
            size = None if isinstance(self.init, str) else self.init.shape[1]
            shapes.check(self.patch_shape, size, self.patch_size)

    @property
    def any_channels(self) -> bool:
        return self.patch_shape is None and isinstance(self.init, str)

    @property
    def joins_bands(self) -> bool:
        return False

    @property
    def tuned(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TUNING_GRID}

    def tuning_grid(self, flat_grey: bool) -> dict[str, Sequence[Any]]:
        if self.atoms is not None or not isinstance(self.init, str):
            return {}
        sides = TUNING_GRID["patch_size"] if flat_grey else _SMALLER_PATCHES
        grid = TUNING_GRID | {"patch_size": [n for n in sides if n is None or n >= self.stride]}
        fits = {"patch_size": self.patch_shape is None, "n_nonzero": self.coder == "omp"}
        return {
            n: grid[n] for n, value in self.tuned.items() if value is None and fits.get(n, True)
        }

    def atom_pictures(self, channels: int) -> np.ndarray | None:
        """A volume's are shown at their middle slice."""
        if self.atoms is None or self.patch_shape is None:
            return None
        return self.atoms.reshape(-1, *self.patch_shape)[:, self.patch_shape[0] // 2]

    def fit(self, samples: Sequence[Tile], scene: Scene, threads: int | None = None) -> Self:
        if self.atoms is not None:
            return self
        shape = self._shape_for(scene)
        named = isinstance(self.init, str)
        start = dct_atoms(shape, self.n_atoms or 256) if named else self.init
        rng = np.random.default_rng(self.rng)
        with serial_blas():
            model = self._model(start, shape, scene, LEARNING_MARGIN)
            atoms, errors = model.dictionary.atoms, np.empty(0)
            count = self.n_patches or usual_count(samples, len(atoms))
            examples = draw_examples(samples, shape, model, count, rng, threads)
            if len(examples):
                scarce = len(examples) < _FEWEST_PER_ATOM * len(atoms)
                usual_passes = int(not scarce or (named and self.init != "dct"))
                learned = coding.learn_dictionary(
                    examples,
                    len(atoms),
                    coder=model.coder,
                    n_iter=usual_passes if self.n_iter is None else self.n_iter,
                    init=self.init if named else atoms,
                    signal_shape=shape,
                    update=self.update,
                    stop_error=self.tol,
                    rng=rng,
                    device=scene.device,
                    threads=threads,
                )
                atoms, errors = learned.atoms, np.asarray(learned.errors)
            atoms = _unit_rows(without_means(model.whitening.colour(atoms), shape))
        return replace(self, atoms=atoms, patch_shape=shape, errors=errors)

    def stage(self, scene: Scene) -> PatchAveraging:
        if self.atoms is None or self.patch_shape is None:
            raise InputError("this KSVD has no atoms yet: fit it first")
        depth, side, *_ = shapes.checked_against(self.patch_shape, scene)
        if self.stride > side:
            raise InputError(f"a stride of {self.stride} leaves gaps between patches of {side}")
        with serial_blas():
            model = self._model(self.atoms, self.patch_shape, scene, CODING_MARGIN)
        blend = self.blend * scene.data_range / (255 * scene.noise.sigma) / (depth * side**2)
        return PatchAveraging(model, self.patch_shape, self.stride, blend)

    def to_arrays(self) -> dict[str, np.ndarray]:
        settings = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        # A generator has no place in a file, and none is needed once the atoms are learned.
        return settings_to_arrays(settings | ({} if isinstance(self.rng, Integral) else {"rng": 0}))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**settings_from_arrays(arrays))

    def _shape_for(self, scene: Scene) -> PatchShape:
        if self.patch_shape is not None:
            return shapes.checked_against(self.patch_shape, scene)
        # Slices that differ much are as good as far apart, whatever their file says.
        if (slices := scene.slices) is None or slices.correlation > _MOST_SHARED_NOISE:
            scene = replace(scene, depth=1)
        else:
            apparent = float(slices.roughness[0] / slices.roughness[1:].mean()) ** 0.7
            scene = replace(scene, slice_ratio=max(scene.slice_ratio, apparent))
        if not isinstance(self.init, str):
            return shapes.of_size(self.init.shape[1], self.patch_size, scene)
        return shapes.choose(self.patch_size, scene)

    def _model(
        self, atoms: np.ndarray, shape: PatchShape, scene: Scene, margin: float
    ) -> PatchModel:
        whitening = Whitening.of(scene.noise, shape)
        whitened = whitening.whiten(without_means(atoms, shape).astype(np.float32))
        variances, size = whitening.variances, math.prod(shape)
        usual = math.sqrt(variances.sum() + margin * math.sqrt(2 * variances @ variances))
        bound = usual if self.gain is None else self.gain * math.sqrt(size * variances.mean())
        codes_all = self.n_nonzero is not None and self.gain is None
        coder: coding.Coder
        if self.coder == "omp":
            coder = coding.OMP(self.n_nonzero or size // 2, None if codes_all else bound)
        elif self.coder == "lars":
            coder = coding.LARS(_LAM * bound / usual)
        else:
            iteration = coding.ISTA if self.coder == "ista" else coding.FISTA
            coder = iteration(_LAM * bound / usual, max_iter=200, tol=1e-2)
        dictionary = coding.Dictionary(_unit_rows(whitened))
        return PatchModel(whitening, dictionary, coder, bound, codes_all, self.weighted)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    """At length 1, or 0 where only rounding is left, as of an atom that was all mean."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(norms > 1e-5 * norms.max(), norms, np.inf)).astype(np.float32)


def _atom_rows(name: str, atoms: Any) -> np.ndarray:
    rows = checks.finite_rows(name, checks.real_rows(name, atoms), np.float32).copy()
    if not len(rows):
        raise InputError(f"{name} must hold at least one atom")
    return rows
