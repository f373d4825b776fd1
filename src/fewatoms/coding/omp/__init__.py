"""Orthogonal matching pursuit. `coder` has the settings, and `cpu` picks one of four routes.

lockstep (with `rough` and `lanes`): plain OMP on many signals and up to a few thousand atoms.
kernel (with `pursuit` and `options`): any real signal alone, with masks and the other rules.
joint: sets of signals, and complex ones.
stepwise (with `screening`): operators, very many atoms, and tensors, by array operations.
"""
