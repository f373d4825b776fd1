"""`proximal.solve` for dense atoms on the CPU: lays a problem out for the kernel in `descent`."""

from typing import Any

import numpy as np

from fewatoms.coding import checks
from fewatoms.coding.coder import LastResult
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.lasso import descent, products
from fewatoms.coding.lasso.products import Padded
from fewatoms.coding.lasso.proximal import Problem, Schedule, Solution
from fewatoms.kernels.vector import LANES

_POWER_STEPS = 8


def solve(problem: Problem, start: np.ndarray | None, schedule: Schedule) -> Solution:
    dictionary, penalties = problem.atoms, problem.penalties
    assert isinstance(dictionary, Dictionary)
    groups = None if problem.blocks is None else problem.blocks.groups
    shuffled = groups is not None and (np.diff(groups.labels) < 0).any()
    if groups is not None and shuffled:
        kept, key = dictionary.derived(_last_order), groups.order.tobytes()
        if (ordered := kept.get(key)) is None:
            kept.clear()
            kept[key] = ordered = Dictionary(dictionary.atoms[groups.order])
        dictionary, start = ordered, None if start is None else start.take(groups.order, 1)
        penalties = penalties.take(groups.order, 1) if penalties.shape[1] > 1 else penalties
    whole = problem.valid is None
    padded = dictionary.derived(products.padded if whole else products.padded_without_gram)
    n_features, width = padded.transposed.shape
    most = width * n_features // (width - n_features) if width > n_features else width
    solution = _run(
        problem,
        checks.parts(problem.signals) @ padded.transposed,
        penalties,
        start,
        (padded, padded.gram[None], np.array([problem.lipschitz])),
        (dictionary.n_atoms, most if whole else -1),
        schedule,
    )
    if groups is not None and shuffled:
        return solution._replace(codes=solution.codes.take(np.argsort(groups.order), 1))
    return solution


def solve_listed(
    problem: Problem, lists: np.ndarray, start: np.ndarray, schedule: Schedule, margin: float
) -> tuple[Solution, np.ndarray]:
    """With a list of atoms for each set, which the penalties and the codes are for. And the fits.

    Each list has its own L: `margin` times an estimate by power iteration.
    """
    (count, size), signals = lists.shape, problem.signals
    atoms = problem.atoms.fetch(lists)
    seen = atoms if problem.valid is None else atoms * problem.valid[:, None]
    adjoint = seen.conj().swapaxes(1, 2)
    grams = seen @ adjoint
    correlations = (signals.reshape(count, -1, signals.shape[1]) @ adjoint).reshape(-1, size)
    lipschitzes = margin * _largest_eigenvalues(grams) + problem.l2
    nothing = np.empty((0, 0), signals.real.dtype)
    no_atoms = Padded(nothing, nothing, nothing, np.empty(0, np.int32))
    solution = _run(
        problem,
        products.pad(checks.parts(correlations)),
        problem.penalties,
        start,
        (no_atoms, products.pad(checks.parts(grams)), np.where(lipschitzes > 0, lipschitzes, 1)),
        (size, 2 * size),
        schedule,
    )
    return solution, (solution.codes.reshape(count, -1, size) @ seen).reshape(signals.shape)


def _largest_eigenvalues(grams: np.ndarray) -> np.ndarray:
    vectors = np.random.default_rng(0).standard_normal((1, grams.shape[1], 1))
    for _ in range(_POWER_STEPS):
        vectors = checks.in_double(grams @ vectors.astype(grams.dtype))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors /= lengths.clip(min=1e-300)
    return lengths.ravel()


def _run(
    problem: Problem,
    correlations: np.ndarray,
    penalties: np.ndarray,
    start: np.ndarray | None,
    atoms: tuple[Padded, np.ndarray, np.ndarray],
    sizes: tuple[int, int],
    schedule: Schedule,
) -> Solution:
    (n_atoms, most_for_gram), (count, width), real = sizes, correlations.shape, correlations.dtype
    signals, valid, blocks, together = problem.signals, problem.valid, problem.blocks, 1
    parts, runs = signals.itemsize // real.itemsize, None
    if blocks is not None:
        starts = np.empty(0, np.intp) if blocks.groups is None else parts * blocks.groups.starts
        together, runs = blocks.together, descent.Runs(blocks.together, parts == 2, starts)
    if parts == 2:
        valid = None if valid is None else valid.repeat(2, 1)
        penalties = penalties.repeat(2, 1) if penalties.shape[1] > 1 else penalties
    inputs = descent.Inputs(
        checks.parts(signals),
        correlations,
        np.ascontiguousarray(penalties),
        np.empty((0, 0), bool) if valid is None else valid,
        np.empty((0, 0), real) if start is None else checks.parts(start),
    )
    settings = descent.Settings(
        parts * n_atoms, most_for_gram, problem.l2, bool(problem.nonnegative), *schedule
    )
    workspace = _kept.of if together == 1 else _workspace
    work, lists = workspace(together, max(atoms[0].atoms.shape[1], width), real)
    if runs is not None:
        work[descent.LENGTHS] = 1  # the padding is in no group
    codes, outcomes = np.empty((count, n_atoms), signals.dtype), np.empty(count, np.int8)
    out = checks.parts(codes), outcomes
    return Solution(
        codes, outcomes, descent.descend(inputs, *atoms, settings, runs, work, lists, out)
    )


def _workspace(together: int, width: int, dtype: np.dtype) -> tuple[np.ndarray, tuple[Any, ...]]:
    work = products.scratch(descent.SET_ROWS + together * descent.SIGNAL_ROWS, width + LANES, dtype)
    supports = np.empty((together, width), np.int32)
    return work, (supports, np.empty(together, np.intp), np.empty(width, dtype))


_kept = LastResult(_workspace)


def _last_order(_: Dictionary) -> dict[bytes, Dictionary]:
    return {}
