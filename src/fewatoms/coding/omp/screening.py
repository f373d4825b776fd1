"""The atom most correlated with a residual, exactly, at the speed of 8-bit products.

Rounding both sides to 8 bits moves a correlation by no more than a bound that follows from the
lengths of the rounding errors. Only the few atoms that stay in the running are computed in full.
"""

from typing import NamedTuple

import numpy as np

from fewatoms.base.parallel import map_threads
from fewatoms.coding.dictionary import Dictionary
from fewatoms.kernels.narrow import BLOCK_ROWS, DOTS, packed, product
from fewatoms.kernels.no_refcount import helper, kernel
from fewatoms.kernels.vector import aligned_empty, bits, fma, lanes, load, lowest_bit

_BLOCK = 48  # atoms
_MIDDLE = 128  # is added to the residuals, as the instructions take one unsigned side
_WAITING = 256  # atoms for each residual, before they are computed in full
_FLOAT_ROUNDING = 1e-4


class Screen(NamedTuple):
    """The unit atoms in 8 bits."""

    blocks: np.ndarray
    slacks: np.ndarray
    """For each atom, the length of its rounding error."""


class _Race(NamedTuple):
    """An entry or a row for each residual."""

    floors: np.ndarray
    """Some atom is known to reach this."""
    sizes: np.ndarray
    leaders: np.ndarray
    """The best atom of those computed in full, whose correlation has that size."""
    counts: np.ndarray
    waiting: np.ndarray
    ceilings: np.ndarray
    """The most that each waiting atom can reach."""


def screen(dictionary: Dictionary, threads: int = 1) -> Screen:
    n_features, scales = dictionary.n_features, dictionary.scales

    def pack(top: int) -> tuple[np.ndarray, np.ndarray]:
        atoms = dictionary.atoms[top : top + _BLOCK] * scales[top : top + _BLOCK, None]
        matrix = np.zeros((n_features + -n_features % 4, _BLOCK), np.float32)
        matrix[:n_features, : len(atoms)] = atoms.T
        block = packed(DOTS.of_bytes, matrix, -_MIDDLE * matrix.sum(axis=0), _MIDDLE)
        scale = block.view(np.float32)[-2, :, 0]
        matrix -= block[:-2].swapaxes(1, 2).reshape(matrix.shape) * scale
        return block, np.sqrt(np.einsum("ij,ij->j", matrix, matrix)) + _FLOAT_ROUNDING

    blocks, slacks = zip(*map_threads(pack, range(0, len(scales), _BLOCK), threads), strict=True)
    out = aligned_empty((len(blocks), *blocks[0].shape), blocks[0].dtype)
    return Screen(np.stack(blocks, out=out), np.stack(slacks))


def strongest(residuals: np.ndarray, dictionary: Dictionary) -> tuple[np.ndarray, np.ndarray]:
    """For each residual, that atom, and the size of its correlation at length 1."""
    (count, n_features), atoms = residuals.shape, dictionary.derived(screen)
    _, words, _, per_word = atoms.blocks.shape
    units = abs(residuals).max(axis=1, keepdims=True).clip(min=1e-30) / 127
    scaled = residuals / units
    rounded = np.rint(scaled)
    inputs = np.full(
        (count + -count % BLOCK_ROWS, (words - 2) * per_word), _MIDDLE, DOTS.of_bytes.inputs
    )
    inputs[:count, :n_features] = rounded + _MIDDLE
    lengths, errors = (np.sqrt(np.vecdot(a, a)) for a in (rounded, scaled - rounded))
    race = _Race(
        floors=np.zeros(count),
        sizes=np.zeros(count),
        leaders=np.zeros(count, np.intp),
        counts=np.zeros(count, np.intp),
        waiting=np.empty((count, _WAITING), np.uint32),
        ceilings=np.empty((count, _WAITING)),
    )
    rough = (
        inputs,
        np.arange(words - 2, dtype=np.int32),
        aligned_empty((len(inputs), _BLOCK), np.float32),
    )
    _run(rough, atoms, lengths, errors, (scaled, dictionary.atoms, dictionary.scales), race)
    return race.leaders, race.sizes * units[:, 0]


@kernel
def _run(
    rough: tuple[np.ndarray, np.ndarray, np.ndarray],
    atoms: Screen,
    lengths: np.ndarray,
    errors: np.ndarray,
    exact: tuple[np.ndarray, np.ndarray, np.ndarray],
    race: _Race,
) -> None:
    inputs, offsets, out = rough
    for block in range(len(atoms.blocks)):
        product(inputs, 0, len(lengths), offsets, atoms.blocks, block, out)
        for row in range(len(lengths)):
            length, error = lengths[row], errors[row]
            for j in range(0, _BLOCK, lanes(out)):
                reach = fma(load(atoms.slacks, (block, j)), length, abs(load(out, (row, j))))
                likely = bits(reach > race.floors[row] - error)
                while likely:
                    place = j + lowest_bit(likely)
                    likely &= likely - 1
                    size, doubt = abs(out[row, place]), atoms.slacks[block, place] * length + error
                    race.floors[row] = max(race.floors[row], size - doubt)
                    race.waiting[row, race.counts[row]] = block * _BLOCK + place
                    race.ceilings[row, race.counts[row]] = size + doubt
                    race.counts[row] += 1
                    if race.counts[row] == _WAITING:
                        _settle(race, row, exact)
    for row in range(len(lengths)):
        _settle(race, row, exact)


@helper
def _settle(race: _Race, row: int, exact: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
    """Compute the waiting atoms that are still in the running."""
    residuals, atoms, scales = exact
    for i in range(race.counts[row]):
        atom = race.waiting[row, i]
        if race.ceilings[row, i] >= race.floors[row] and atom < len(atoms):
            correlation = scales[atom] * np.float32(0)
            for j in range(atoms.shape[1]):
                correlation += residuals[np.uintp(row), j] * atoms[atom, j]
            size = abs(correlation * scales[atom])
            if size > race.sizes[row]:
                race.sizes[row], race.leaders[row] = size, atom
                race.floors[row] = max(race.floors[row], size)
    race.counts[row] = 0
