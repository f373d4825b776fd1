"""Sparse coding as a layer of a network."""

from typing import Any

import torch
from torch import Tensor, nn

from fewatoms.base.checks import one_of, whole_number
from fewatoms.coding import checks
from fewatoms.coding.dictionary import Matrix
from fewatoms.coding.lasso.proximal import Problem, begin, step
from fewatoms.errors import InputError


class SparseCoding(nn.Module):
    """`n_steps` of ISTA or FISTA on 0.5 |x - zD|_2^2 + sum(lam |z|), with trainable D and lam.

    `atoms` is an array or tensor with one atom a row, or a dictionary such as `learn_dictionary`
    returns. `lam` is one number, or one for each atom. Untrained, the layer gives the codes of
    `fa.ISTA(lam, max_iter=n_steps, tol=0)`, or with method="fista" those of
    `fa.FISTA(lam, max_iter=n_steps, tol=0, restart=False)`: restarts are not differentiable.
    """

    def __init__(self, atoms: Any, lam: Any = 0.1, n_steps: int = 10, method: str = "ista") -> None:
        super().__init__()
        whole_number("n_steps", n_steps)
        one_of("method", method, ("ista", "fista"))
        atoms = getattr(atoms, "atoms", atoms)
        if not isinstance(atoms, Tensor):
            rows = checks.real_rows("atoms", atoms)
            atoms = torch.from_numpy(checks.kernel_ready(rows, checks.working_dtype(rows)))
        if atoms.ndim != 2 or not (atoms.is_floating_point() and atoms.isfinite().all()):
            raise InputError("atoms must be a matrix of finite real floats, with one atom a row")
        if not atoms.any():
            raise InputError("atoms must not all be zero")
        lam = torch.as_tensor(lam, dtype=atoms.dtype, device=atoms.device).detach()
        if lam.shape not in ((), atoms.shape[:1]) or not (lam.isfinite() & (lam > 0)).all():
            raise InputError(
                f"lam must be above 0: one number, or one for each of {len(atoms)} atoms"
            )
        self.n_steps, self.method = n_steps, method
        self.atoms = nn.Parameter(atoms.detach().clone())
        # Trained as logarithms, the thresholds stay positive under any optimiser.
        self.log_lam = nn.Parameter(lam.log().expand(len(atoms)).clone())

    @property
    def lam(self) -> Tensor:
        return self.log_lam.exp()

    def forward(self, signals: Tensor) -> Tensor:
        """Codes (..., n_atoms) of signals (..., length), in the signals' dtype."""
        if signals.shape[-1:] != self.atoms.shape[1:] or not signals.is_floating_point():
            raise InputError(
                f"signals must be real floats with a last axis of {self.atoms.shape[1]}, "
                f"not {signals.dtype} of shape {tuple(signals.shape)}"
            )
        # The step follows the dictionary, so the iteration stays stable however that is trained.
        precise = self.atoms.to(torch.promote_types(self.atoms.dtype, torch.float32))
        lipschitz = torch.linalg.matrix_norm(precise, 2) ** 2
        atoms, lam, lipschitz = (x.to(signals.dtype) for x in (self.atoms, self.lam, lipschitz))
        problem = Problem(signals, Matrix(atoms), lam, lipschitz)
        state = begin(problem)
        for _ in range(self.n_steps):
            state = step(problem, state, accelerate=self.method == "fista")
        return state.codes

    def decode(self, codes: Tensor) -> Tensor:
        """The signals that these codes stand for."""
        return codes @ self.atoms.to(codes.dtype)

    def extra_repr(self) -> str:
        n_atoms, length = self.atoms.shape
        return f"{length} -> {n_atoms}, n_steps={self.n_steps}, method={self.method!r}"
