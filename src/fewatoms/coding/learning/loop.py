"""`learn_dictionary`: the start, the order of the batches, and when to stop."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fewatoms.base import devices
from fewatoms.base.checks import non_negative, one_of, whole_number
from fewatoms.base.choices import STARTS, UPDATES
from fewatoms.base.parallel import serial_blas, thread_count
from fewatoms.coding import checks
from fewatoms.coding.coder import Coder
from fewatoms.coding.dictionary import Dictionary
from fewatoms.coding.encoding import check_coder
from fewatoms.coding.learned import LearnedDictionary
from fewatoms.coding.learning.learner import Learner, Rows
from fewatoms.coding.learning.starts import (
    dct_atoms,
    dct_shape,
    drawn_atoms,
    positive_part,
    unit_rows,
)
from fewatoms.coding.omp.coder import OMP
from fewatoms.errors import InputError

_BATCH_BYTES = 2**24
_WARM_UP_STEPS = 30
_WARM_UP_PASSES = 3
_USES_PER_RENEWAL = 64  # of each atom, in the warm-up: renewing sooner is mostly overhead
_TRIAL_SIGNALS = 3, *[8] * 9  # for each atom, in each step of the trial of two starts


def learn_dictionary(
    signals: Any,
    n_atoms: int | None = None,
    coder: Coder | None = None,
    n_iter: int = 20,
    init: Any = "auto",
    *,
    nonnegative_atoms: bool = False,
    update: str = "approximate",
    signal_shape: Sequence[int] | None = None,
    valid: Any = None,
    tol: float = 0.0,
    stop_error: float | None = None,
    batch_size: int | None = None,
    callback: Callable[[LearnedDictionary], bool | None] | None = None,
    progress: bool = False,
    rng: Any = 0,
    device: Any = None,
    threads: int | None = None,
) -> LearnedDictionary:
    """Minimise the coder's objective over the codes and over atoms of length 1.

    Each iteration codes the signals and then updates one atom after another: with OMP together
    with its coefficients (K-SVD), and with an l1 coder for fixed codes.

    signals: one in each row, real or complex, dense or `scipy.sparse`.
    n_atoms: by default as many as `init` has, or 256.
    coder: by default OMP with one atom for every six entries of a signal, up to 10.
    init: "dct", "random" (signals), "auto" (whichever of those suits the signals), "kmeans", atoms,
        a `LearnedDictionary` to resume, or the path of a saved one. From a named start, the first
        iteration opens with updates on small samples.
    nonnegative_atoms: allow no negative entry. With `Lasso(0, nonnegative=True)`, that is NMF.
    update: "exact" takes each atom's leading singular pair; "approximate" is one step towards it.
    signal_shape: the shape that a signal was flattened from, for the DCT.
    valid: True where an entry is data.
    tol: stop when an iteration changes the objective by less than this share of it.
    stop_error: stop when the root mean square of the residual's entries is no larger.
    batch_size: update after this many signals, and hold no more in memory. By default all are
        taken at once, unless there are very many.
    callback: gets the result so far after each iteration, and stops the learning by returning True.
    device: "cpu", "cuda" or "cuda:N"; by default where the signals are. The atoms come back there.
    """
    given, device = signals, devices.chosen(device, signals)
    signals = checks.number_rows("signals", signals, keep_tensor=device is not None, sparse=True)
    if not len(signals):
        raise InputError("signals must hold at least one signal to learn from")
    coder = default_coder(signals.shape[1]) if coder is None else coder
    check_coder(coder, valid=valid)
    coder.check_problem(len(signals), checks.is_complex(signals))
    if nonnegative_atoms and checks.is_complex(signals):
        raise InputError("nonnegative_atoms=True has no meaning for complex signals")
    whole_number("n_iter", n_iter, least=0)
    one_of("update", update, UPDATES)
    non_negative("tol", tol)
    if stop_error is not None:
        non_negative("stop_error", stop_error)
    for name, value in {"n_atoms": n_atoms, "batch_size": batch_size}.items():
        if value is not None:
            whole_number(name, value)
    shape = dct_shape(signals.shape[1], signal_shape)
    valid = checks.mask_for(signals, valid)
    settings = signals, valid, coder, update == "exact", thread_count(threads), nonnegative_atoms
    learner = Learner(*settings)
    if device:
        from fewatoms.coding.learning.gpu import DeviceLearner

        learner = DeviceLearner(*settings, device)
    rng = np.random.default_rng(rng)

    def result() -> LearnedDictionary:
        return replace(learned, atoms=devices.beside(learned.atoms, given))

    with serial_blas():
        learned = _start(learner, init, n_atoms, shape, batch_size, rng)
    batch_size = batch_size or _default_batch_size(learner, len(learned.atoms))
    for iteration in _shown(range(n_iter)) if progress else range(n_iter):
        with serial_blas():
            if iteration == 0 and _is_named(init):
                _warm_up(learner, learned.atoms, batch_size, rng)
            learned = _iterate(learner, learned, batch_size)
        if callback is not None and callback(result()):
            break
        if stop_error is not None and learned.rms_errors[-1] <= stop_error:
            break
        if learned.n_iter > 1 and abs(np.diff(learned.errors[-2:])) < tol * learned.errors[-2]:
            break
    return result()


def default_coder(n_features: int) -> Coder:
    return OMP(n_nonzero=min(max(n_features // 6, 1), 10))


def _is_named(init: Any) -> bool:
    return isinstance(init, str) and not init.endswith(".npz")


def _start(
    learner: Learner,
    init: Any,
    n_atoms: int | None,
    shape: tuple[int, ...],
    batch_size: int | None,
    rng: np.random.Generator,
) -> LearnedDictionary:
    if _is_named(init):
        one_of("init", init, ("auto", *STARTS))
        atoms = _named_atoms(learner, init, n_atoms or 256, shape, batch_size, rng)
    else:
        init = LearnedDictionary.load(init) if isinstance(init, str | os.PathLike) else init
        rows = checks.number_rows if learner.dtype.kind == "c" else checks.real_rows
        given = checks.finite_rows("init", rows("init", init), learner.dtype)
        checks.check_lengths(learner.signals, Dictionary(given))
        if n_atoms not in (None, len(given)):
            raise InputError(f"n_atoms is {n_atoms}, but init has {len(given)} atoms")
        atoms = unit_rows(given)
    if learner.nonnegative_atoms and atoms.min() < 0:
        raise InputError("nonnegative_atoms=True needs an init with no negative entry")
    if isinstance(init, LearnedDictionary):
        return replace(init, atoms=atoms)
    return LearnedDictionary(atoms, np.empty(0), np.empty(0), np.zeros(len(atoms)), 0)


def _named_atoms(
    learner: Learner,
    name: str,
    n_atoms: int,
    shape: tuple[int, ...],
    batch_size: int | None,
    rng: np.random.Generator,
) -> np.ndarray:
    if name == "auto":
        name = _better_start(learner, n_atoms, shape, batch_size, deepcopy(rng))
    if name == "dct":
        return dct_atoms(shape, n_atoms).astype(learner.dtype)
    nonnegative = learner.nonnegative_atoms
    sample = learner.signals_at(_sample(learner, 4 * n_atoms, rng))
    atoms = drawn_atoms(
        positive_part(sample, learner.coder) if nonnegative else sample, n_atoms, rng, nonnegative
    )
    if name == "kmeans":  # of lines, since sign and length mean nothing: K-SVD with one atom each
        clusterer = replace(learner, coder=OMP(1, nonnegative=learner.coder.nonnegative))
        rows = _sample(learner, min(64 * n_atoms, batch_size or 64 * n_atoms), rng)
        for _ in range(10):
            clusterer.step(atoms, np.zeros(n_atoms), rows, split=True)
    return atoms


def _better_start(
    learner: Learner,
    n_atoms: int,
    shape: tuple[int, ...],
    batch_size: int | None,
    rng: np.random.Generator,
) -> str:
    """Signals make a quick start and the DCT a lasting one, so it gets time while it gains."""
    if learner.nonnegative_atoms:
        return "random"
    starts = [_named_atoms(learner, name, n_atoms, shape, None, rng) for name in ("dct", "random")]
    most = batch_size or _default_batch_size(learner, n_atoms) or len(learner.signals)
    behind = np.inf
    for each in _TRIAL_SIGNALS:
        rows = _sample(learner, min(each * n_atoms, most), rng)
        dct, drawn = (learner.step(a, np.zeros(n_atoms), rows, split=False) for a in starts)
        if dct.objective <= drawn.objective:
            return "dct"
        last, behind = behind, dct.objective / (drawn.objective or np.nan)
        if not behind * (behind / last) ** 2 < 1:  # at this pace, two more steps would not do
            break
    return "random"


def _sample(learner: Learner, count: int, rng: np.random.Generator) -> np.ndarray:
    total = len(learner.signals)
    return np.sort(rng.choice(total, min(count, total), replace=False, shuffle=False))


def _default_batch_size(learner: Learner, n_atoms: int) -> int | None:
    fewest = (1 if isinstance(learner.signals, checks.SparseRows) else 64) * n_atoms
    size = max(_BATCH_BYTES // (learner.width * learner.dtype.itemsize), fewest)
    return size if len(learner.signals) > 4 * size else None


def _warm_up(
    learner: Learner, atoms: np.ndarray, batch_size: int | None, rng: np.random.Generator
) -> None:
    """Far from the optimum, a step on a small sample gains as much as one on all the signals."""
    total, n_atoms = len(learner.signals), len(atoms)
    budget, due = _WARM_UP_PASSES * total, 0
    for growth in np.geomspace(1, 4, _WARM_UP_STEPS):
        size = int(growth * min(max(total // 20, 8 * n_atoms), 32 * n_atoms))
        budget -= size
        if size > (batch_size or total) or budget < 0:
            return
        weights, rows = np.zeros(n_atoms), _sample(learner, size, rng)
        fit, _ = learner.improve(atoms, weights, rows)
        due -= int(fit.starts[-1])
        if due <= 0:
            learner.renew(atoms, weights, rows, fit, split=False)
            due = _USES_PER_RENEWAL * n_atoms


def _iterate(
    learner: Learner, before: LearnedDictionary, batch_size: int | None
) -> LearnedDictionary:
    """One pass over the signals. It uses no randomness, so learning can be cut and resumed."""
    total, n_seen = len(learner.signals), before.n_seen
    atoms, weights, sums = before.atoms.copy(), before.weights.copy(), np.zeros(3)
    for rows in _batches(total, batch_size or total):
        # The memory of earlier batches starts short, as their codes soon go stale, and then grows.
        memory = min(n_seen / 16, 128 * len(atoms)) if batch_size else 0
        weights *= memory / (memory + len(rows))
        sums += learner.step(atoms, weights, rows, split=True)
        n_seen += len(rows)
    objective, squared_error, n_entries = sums
    return LearnedDictionary(
        atoms,
        np.append(before.errors, objective / total),
        np.append(before.rms_errors, np.sqrt(squared_error / max(n_entries, 1))),
        weights,
        n_seen,
    )


def _batches(total: int, size: int) -> Iterator[Rows]:
    """Each is runs of rows from all over the array: a fair sample that a disk can read quickly."""
    if total <= size:
        yield range(total)
        return
    run = max(size // 64, 1)
    count = -(-total // (size - size % run))
    for number in range(count):
        rows = (np.arange(number * run, total, count * run)[:, None] + np.arange(run)).ravel()
        yield rows[rows < total]


def _shown(iterations: range) -> Iterable[int]:
    from rich.console import Console
    from rich.progress import track

    return track(iterations, "Learning atoms", console=Console(stderr=True))
