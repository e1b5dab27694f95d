"""Held-out errors of fits that are linear in y, from the hat matrix H of one fit to all rows.

The residuals of rows I, had they been left out, are (I − H)ᵢᵢ⁻¹·rᵢ. In the terms of `solver.path`,
I − H = (I − UUᵀ) + U·diag(t·(1 − s²)·g)·Uᵀ with g the gains. Where that is nearly singular the
formula loses its digits, and the fold is handed back to be refitted. Where U is square
(`complete`) the first term is zero, and is left out to keep a near interpolant's digits.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.estimators.design import Design, Part, by_label
from clsqfit.selection.fold_errors import CV_LOSSES, FoldErrors
from clsqfit.selection.folds import ALWAYS_TRAINED
from clsqfit.solver.failures import Undetermined
from clsqfit.solver.left_out import LeftOut
from clsqfit.solver.linear import solve_on
from clsqfit.solver.path import RegularizationPath, Spectrum
from clsqfit.solver.problem import Problem

_TRUSTED = 1e-6  # the least eigenvalue of a block of I − H, relative to what went into it
_STACK_CELLS = 2**18  # Folds go together until they fill about so many.
_ROWS_AT_ONCE = 4096  # which bounds the memory of `LeftOut`


class _Smoother(NamedTuple):
    """I − H and the residuals at several strengths of one spectrum, a row for each."""

    spectrum: Spectrum
    kept: Floats  # the share of each direction that stays in the residuals
    pulls: Floats  # the residuals along each direction

    @classmethod
    def of(cls, spectrum: Spectrum, strengths: Sequence[float]) -> "_Smoother":
        gains = np.array([spectrum.ratio(each) * spectrum.gains(each) for each in strengths])
        return cls(spectrum, gains * (1 - spectrum.values**2), gains * spectrum.pull)

    def residuals(self, first: Floats, left: Floats, complete: bool) -> Floats:
        """`first` are those at the spectrum's own strength, and `left` the same rows of U."""
        if complete:
            return self.pulls @ left.T
        return first + (self.pulls - self.spectrum.pull) @ left.T

    def floors(self, complete: bool) -> Floats:
        return _TRUSTED * (self.kept.max(axis=1) if complete else np.ones(len(self.kept)))


def leave_one_out(
    design: Design, path: RegularizationPath, strengths: Sequence[float], loss: str
) -> tuple[FoldErrors, Ints]:
    """The errors of most rows, and the rows that must be refitted. The strengths share a band."""
    smoother = _Smoother.of(spectrum := path.covering(strengths[0]), strengths)
    complete = spectrum.left.shape == (design.rows.count,) * 2 and path.problem.data.is_whole
    seen = spectrum.values > 0
    to_left = np.divide(
        spectrum.directions, spectrum.values, out=0 * spectrum.directions, where=seen
    )

    def score(part: Part) -> tuple[FoldErrors, Ints]:
        left = spectrum.left[part.rows.span] if complete else part.columns.T @ to_left
        squares = np.square(left).T
        slack = smoother.kept @ squares if complete else 1 - (1 - smoother.kept) @ squares
        trusted = (slack > smoother.floors(complete)[:, None] + 1e-15).all(axis=0)
        residuals = smoother.residuals(part.residuals(spectrum.z), left, complete)
        np.divide(residuals, slack * part.sqrt_weights, out=residuals, where=trusted)
        errors = CV_LOSSES[loss](residuals, part.rows.y)
        return FoldErrors.of(
            errors if trusted.all() else errors[:, trusted]
        ), part.rows.start + np.flatnonzero(~trusted)

    total, doubtful = FoldErrors(len(strengths)), []
    for found, rows in design.map(score):
        total.add(found)
        doubtful.append(rows)
    return total, np.concatenate(doubtful)


def leave_one_out_bounded(design: Design, problem: Problem, loss: str) -> tuple[FoldErrors, Ints]:
    """The same under inequalities, at the problem's own strength."""
    try:
        z, factor = solve_on(problem, problem.null_space)
        is_determined = factor.shape[1] == len(problem.null_space.bound_along(problem.sizes))
    except Undetermined:
        is_determined = False
    if not is_determined:
        return FoldErrors(1), np.arange(design.rows.count)
    left_out = LeftOut(problem, z, factor)

    def score(part: Part) -> Floats:
        rows = np.array_split(part.matrix.T, 1 + len(part.rows.y) // _ROWS_AT_ONCE)
        found = np.concatenate([left_out.residuals(each[:, :-2], each[:, -1]) for each in rows])
        errors = CV_LOSSES[loss](found / part.sqrt_weights, part.rows.y)
        return np.where(np.isnan(found), np.nan, errors)

    errors = np.concatenate(list(design.map(score)))
    return FoldErrors.of(errors[None, ~np.isnan(errors)]), np.flatnonzero(np.isnan(errors))


def leave_folds_out(
    path: RegularizationPath, strengths: Sequence[float], loss: str, labels: Ints
) -> tuple[FoldErrors, Ints]:
    """The same for folds, where the rows are few enough to be held whole."""
    smoother = _Smoother.of(spectrum := path.covering(strengths[0]), strengths)
    data, left = path.problem.data, spectrum.left
    complete = left.shape[0] == left.shape[1]
    residuals = smoother.residuals(data.target - data.design @ spectrum.z, left, complete)
    total, doubtful = FoldErrors(len(strengths)), list[int]()
    for folds, members in _stacks_of_folds(labels, len(strengths) * left.shape[1]):
        held = _held_out(smoother, left[members], residuals[:, members], complete)
        is_trusted = ~np.isnan(held).any(axis=(0, 2))
        doubtful += folds[~is_trusted].tolist()
        roots, target = data.ones[members], data.target[members]
        errors = CV_LOSSES[loss](held / roots, target / roots)
        means = np.vecdot(errors, roots**2) / np.vecdot(roots, roots)
        total.add(FoldErrors.of(means[:, is_trusted]))
    return total, np.array(doubtful, np.intp)


def _stacks_of_folds(labels: Ints, cells_per_row: int) -> Iterator[tuple[Ints, Ints]]:
    """The labels of K folds that have m rows each, and those rows (K × m)."""
    tested = (each for each in by_label(labels) if each[0] != ALWAYS_TRAINED)
    for size, same in groupby(sorted(tested, key=lambda f: len(f[1])), lambda f: len(f[1])):
        while some := list(islice(same, 1 + _STACK_CELLS // (size * cells_per_row + 1))):
            yield np.array([fold for fold, _ in some]), np.array([rows for _, rows in some])


def _held_out(smoother: _Smoother, left: Floats, residuals: Floats, complete: bool) -> Floats:
    """S × K × m, for S strengths, like the `residuals`. `left` has the folds' rows of U."""
    kept, right = smoother.kept[:, None, None], residuals[..., None]
    scaled = left * np.sqrt(kept if complete else 1 - kept)
    turned, (rows, directions) = scaled.swapaxes(2, 3), left.shape[1:]
    floors = smoother.floors(complete) + 1e-15
    # No eigenvalue of a block can be below the least share that is kept.
    floors[smoother.kept.min(axis=1, initial=1) > floors] = 0
    if complete:
        return _solved(scaled @ turned, right, floors)[..., 0]
    if rows <= directions:
        return _solved(np.eye(rows) - scaled @ turned, right, floors)[..., 0]
    # Woodbury's identity swaps a block of many rows for one of few directions.
    inner = _solved(np.eye(directions) - turned @ scaled, turned @ right, floors)
    return np.asarray(residuals + (scaled @ inner)[..., 0])


def _solved(blocks: Floats, right: Floats, floors: Floats) -> Floats:
    """NaN for a block that has an eigenvalue below the floor of its strength."""
    identity, tested = np.eye(blocks.shape[-1]), floors > 0
    try:
        np.linalg.cholesky(blocks[tested] - floors[tested, None, None, None] * identity)
    except np.linalg.LinAlgError:
        is_low = np.linalg.eigvalsh(blocks)[..., 0] <= floors[:, None]
        blocks[is_low], right = identity, np.where(is_low[..., None, None], np.nan, right)
    return np.asarray(np.linalg.solve(blocks, right))
