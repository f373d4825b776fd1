"""OMP with the residuals and one product a step, on NumPy arrays or tensors.

It needs no Gram matrix, so it serves operators, very many atoms, and what no kernel takes.
"""

from typing import TYPE_CHECKING, Any

from fewatoms.base.arrays import Array, astype, is_tensor, like, namespace
from fewatoms.coding.checks import in_double, squared
from fewatoms.coding.coder import Batch
from fewatoms.coding.codes import Codes, offsets
from fewatoms.coding.omp import screening
from fewatoms.coding.omp.pursuit import NOISE, Stops

if TYPE_CHECKING:
    from fewatoms.coding.omp.coder import OMP

_STEPS_BETWEEN_CHECKS = 8  # on a device, where reading a value waits for all queued work
_BATCH_VALUES = 2**24
_FEWEST_SCREENED = 256


def batch_size(dictionary: Any, limit: int) -> int:
    values = dictionary.n_atoms + min(limit, 64) * dictionary.n_features
    return min(max(_BATCH_VALUES // values, 1), 128)


def screens(coder: "OMP", dictionary: Any) -> bool:
    """Whether plain signals find their atoms by 8-bit products, which must repay their set-up."""
    if dictionary.is_operator or dictionary.is_complex or is_tensor(dictionary.atoms):
        return False
    products = coder.limit(dictionary) * dictionary.n_signals
    return products >= _FEWEST_SCREENED and not (coder.order_recursive or coder.nonnegative)


class _Scores:
    """Finds the best atom for each set of residuals."""

    def __init__(self, coder: "OMP", batch: Batch, dictionary: Any, stops: Stops) -> None:
        self.dictionary, self.size, self.least = dictionary, batch.together, stops.dependent
        self.xp, self.weights = namespace(batch.signals), None
        self.floor = (NOISE * float(self.xp.finfo(batch.signals.dtype).eps)) ** 2
        self.screens = batch.valid is None and self.size == 1 and screens(coder, dictionary)
        if batch.valid is not None:
            self.weights = dictionary.energies(batch.valid, dictionary.scales)
        elif coder.order_recursive:
            self.weights = self.xp.ones_like(batch.signals[:, :1].real) * (dictionary.scales > 0)

    def best(self, residuals: Array, rows: Array) -> tuple[Array, Array]:
        """For each of these rows: its set's atom, and whether that would gain anything."""
        if self.screens:
            atoms, sizes = screening.strongest(residuals[rows], self.dictionary)
            return atoms, sizes**2 > self.floor
        xp, scores = self.xp, self._squares(residuals[rows])
        if self.weights is not None:
            weights = self.weights[rows]
            usable = (scores > self.floor) & (weights > self.least)
            scores = xp.where(usable, scores / (weights.clip(min=0) + self.least), 0)
        if self.size > 1:
            scores = scores.reshape(-1, self.size, scores.shape[1]).sum(1)
        sets = xp.arange(len(rows), device=rows.device) // self.size
        atoms = scores.argmax(1)[sets]
        return atoms, scores[sets, atoms] > self.floor

    def take_out(self, directions: Array, rows: Array) -> None:
        assert self.weights is not None
        self.weights[rows] -= self._squares(directions[rows])

    def _squares(self, rows: Array) -> Array:
        correlations = self.dictionary.correlate(rows)
        correlations *= self.dictionary.scales
        return squared(correlations)


def code(coder: "OMP", batch: Batch, dictionary: Any, stops: Stops) -> Codes:
    xp, size, (count, n_features) = namespace(batch.signals), batch.together, batch.signals.shape
    # Each set is scaled to about length 1, without rounding, so that no square is out of range.
    energies = squared(in_double(batch.signals)).sum(1)
    rows = xp.arange(count, device=energies.device)
    lengths = energies.reshape(-1, size).sum(1)[rows // size] ** 0.5
    lengths = xp.where(lengths > xp.finfo(batch.signals.dtype).tiny, lengths, 1)
    units = lengths / xp.frexp(lengths)[0] / 2
    bounds = xp.maximum(energies * stops.exact, like(stops.bounds, energies))
    limits, reached = like(stops.limits, rows), energies <= bounds
    real_units = like(units, dictionary.scales)[:, None]
    residuals = batch.signals / real_units

    scores = _Scores(coder, batch, dictionary, stops)
    basis = xp.zeros((count, 0, n_features), dtype=residuals.dtype, device=residuals.device)
    atoms, alive, limit = xp.zeros_like(rows), rows >= 0, coder.limit(dictionary)
    support, gains, columns = [], [], []
    for k in range(limit):
        alive = alive & (k < limits) & (~reached).reshape(-1, size).any(1)[rows // size]
        if k % (_STEPS_BETWEEN_CHECKS if is_tensor(rows) else 1) == 0:
            (live,) = xp.where(alive)
            if not len(live):
                break
        if k == basis.shape[1]:  # a bound may allow far more atoms than it takes
            room = (count, min(max(k, 32), limit - k), n_features)
            basis = xp.concatenate(
                [basis, xp.zeros(room, dtype=basis.dtype, device=basis.device)], 1
            )
        atoms, found = 1 * atoms, xp.zeros_like(alive)  # a copy, as `support` keeps the last
        atoms[live], found[live] = scores.best(residuals, live)
        direction = dictionary.fetch(atoms) * dictionary.scales[atoms][:, None]
        direction = direction if batch.valid is None else direction * batch.valid
        column: Array = 0
        for _ in range(2):  # the second pass removes what rounding left of the first
            overlaps = (basis[:, :k] @ direction.conj()[..., None])[..., 0].conj()
            direction = direction - (overlaps[:, None] @ basis[:, :k])[:, 0]
            column, length = column + overlaps, xp.linalg.vecdot(direction, direction).real
            if not is_tensor(length) and (length[live] > 0.5).all():
                break
        # Under their own masks, the signals of a set may differ in what an atom adds.
        adds = alive & found & (length > stops.dependent)
        alive = adds.reshape(-1, size).any(1)[rows // size]
        inverse = xp.where(adds, 1 / xp.where(adds, length, 1) ** 0.5, 0)[:, None]
        basis[:, k] = direction = direction * inverse
        gain = xp.linalg.vecdot(direction, residuals)[:, None]
        residuals = residuals - gain * direction
        if coder.order_recursive:
            scores.take_out(direction, live)
        reached = reached | (xp.linalg.vecdot(residuals, residuals).real * units**2 <= bounds)
        support.append(atoms)
        gains.append(gain)
        columns.append((column, inverse))

    indices = xp.stack([*support, atoms], 1)[:, :-1]
    values = xp.concatenate([residuals[:, :0], *gains], 1)
    for k, (column, inverse) in reversed(list(enumerate(columns))):
        values[:, k : k + 1] *= inverse
        values[:, :k] -= values[:, k : k + 1] * column
    values, used = values * real_units * dictionary.scales[indices], values != 0
    indices = astype(indices[used], "int32")
    return Codes(offsets(used.sum(1)), indices, values[used], dictionary.n_atoms, reached)
