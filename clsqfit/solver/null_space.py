"""Equalities as a change of variables: z = particular + directions·u for any u.

Gauss–Jordan elimination with complete pivoting finds it. Unlike an orthogonal null space, that
leaves a pinned coefficient exact, and lets each entry be judged against its own rounding error:
a row is implied by others when nothing but such error remains of it.
"""

from typing import NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.solver.failures import Conflict
from clsqfit.solver.relations import Relations

_SAFETY = 8.0  # on the error bounds, which are of first order and count one rounding for each step
# An entry within its error bound is cleared only if it is also this small beside the pivot, since
# the bound may be far above the true error.
_NEGLIGIBLE = 1e-13
_AGREEMENT = 1e-12  # how closely two statements of one fact, typed to a dozen digits, must agree


class NullSpace(NamedTuple):
    """The z that meet m equalities: `particular` (p) plus any mix of `directions` (p × n)."""

    particular: Floats
    directions: Floats | None  # None stands for the identity
    inverse: Floats  # p × m: a right inverse of the rows, with zero columns for implied ones

    def along(self, rows: Floats) -> Floats:
        """Linear functions of z, as functions of u."""
        return rows if self.directions is None else rows @ self.directions

    def bound_along(self, bounds: Floats) -> Floats:
        """Bounds on the entries of rows, carried through `along`."""
        return bounds if self.directions is None else bounds @ np.abs(self.directions)

    def lift(self, steps: Floats) -> Floats:
        """Steps in u, as steps in z."""
        return steps if self.directions is None else self.directions @ steps


def eliminate(
    equalities: Relations, sizes: Floats, span: Floats | None = None, lenient: bool = False
) -> NullSpace:
    """The points of span(S) that meet the equalities. `sizes` are the columns' typical sizes.

    An implied row with another value is a `Conflict`, unless `lenient`.
    """
    space = NullSpace(np.zeros(len(sizes)), span, np.empty((len(sizes), 0)))
    if not len(equalities.values):
        return space
    if span is None and (pinned := _pinned(equalities)):
        return pinned
    noise = space.bound_along(equalities.noise + EPS * np.abs(equalities.rows))
    elimination = _Elimination(
        space.along(equalities.rows), equalities.values, noise, space.bound_along(sizes)
    )
    elimination.run(lenient)
    particular, directions, inverse = elimination.parametrisation()
    lifted = space.lift(directions)
    if span is not None:  # a coefficient that the equalities pin must come out as pinned
        lifted[
            np.abs(lifted) <= _SAFETY * len(directions) * EPS * (np.abs(span) @ np.abs(directions))
        ] = 0
    return NullSpace(space.lift(particular), lifted, space.lift(inverse))


def _pinned(equalities: Relations) -> NullSpace | None:
    """If each row gives another coefficient its value, as in every step of a formula's fit."""
    count, width = equalities.rows.shape
    rows, columns = np.nonzero(equalities.rows)
    if rows.tolist() != list(range(count)) or len(set(columns.tolist())) < count:
        return None
    entries = equalities.rows[rows, columns]
    if not (np.abs(entries) > 2 * _SAFETY * equalities.noise[rows, columns]).all():
        return None
    particular, inverse, is_free = np.zeros(width), np.zeros((width, count)), np.ones(width, bool)
    particular[columns], inverse[columns, rows] = equalities.values / entries, 1 / entries
    is_free[columns] = False
    return NullSpace(particular, np.eye(width).compress(is_free, axis=1), inverse)


class _Elimination:
    """The working table of one elimination, with a bound on the error of each entry."""

    def __init__(self, rows: Floats, values: Floats, noise: Floats, sizes: Floats) -> None:
        count, self.width = rows.shape
        self.sizes = sizes
        # Beside [A b] each row records what multiple of each pivot row went into it.
        self.work = np.hstack([rows, values[:, None], np.zeros((count, min(rows.shape)))])
        self.noise = _SAFETY * np.column_stack([noise, _AGREEMENT / _SAFETY * np.abs(values)])
        self.units = (np.abs(rows) / sizes).max(axis=1, initial=np.finfo(float).tiny)
        self.remaining = np.ones(count)  # relative size of what is left; −1 once dealt with
        self.rank = 0
        self.pivot_rows = np.zeros(min(rows.shape), np.intp)
        self.pivot_columns = np.zeros(min(rows.shape), np.intp)

    def run(self, lenient: bool) -> None:
        """Take the rows, largest remainder first. Each gives a pivot, or is implied by others."""
        for _ in range(len(self.work)):
            row = int(self.remaining.argmax())
            self.remaining[row] = -1
            entries = np.abs(self.work[row, : self.width + 1])
            real = entries > self._noise_of(row)
            if real[:-1].any():
                scaled = entries[:-1] / self.sizes
                column = int((scaled * real[:-1]).argmax())
                self.work[row, : self.width][
                    ~real[:-1] & (scaled < _NEGLIGIBLE * scaled[column])
                ] = 0
                self._pivot(row, column)
            elif real[-1] and not lenient:
                raise Conflict
            else:
                self.work[row] = 0

    def _noise_of(self, row: int) -> Floats:
        """The error bounds of a row: its own, and those of the pivot rows mixed into it."""
        pivots, edge = self.pivot_rows[: self.rank], self.width + 1
        mixed = np.abs(self.work[row, edge : edge + self.rank])
        noise: Floats = self.noise[row] + mixed[mixed > 0] @ self.noise[pivots[mixed > 0]]
        # Error in an eliminated entry is error in the multiple of the pivot row taken away.
        leak = noise[self.pivot_columns[: self.rank]]
        noise += leak[leak > 0] @ np.abs(self.work[pivots[leak > 0], :edge])
        return noise

    def _pivot(self, row: int, column: int) -> None:
        """Scale the row to have 1 in this column, and clear the column from all other rows."""
        work, edge = self.work, self.width + 1
        work[row, edge + self.rank] = 1
        work[row] /= work[row, column]
        self.pivot_rows[self.rank], self.pivot_columns[self.rank] = row, column
        self.rank += 1
        others = np.flatnonzero(work[:, column])
        others = others[others != row]
        if not len(others):
            return
        # Only the pivot row's own columns change, and those of a spline's rows are few.
        used = np.flatnonzero(work[row])
        taken = np.outer(work[others, column], work[row, used])
        left = work[others[:, None], used] - taken
        rounding = _SAFETY * EPS * np.abs(taken)
        left[np.abs(left) <= rounding] = 0
        work[others[:, None], used] = left
        is_open = self.remaining[others] >= 0
        waiting = others[is_open]
        stated = used[used < edge]
        self.noise[waiting[:, None], stated] += rounding[is_open, : len(stated)]
        largest = (np.abs(work[waiting, : self.width]) / self.sizes).max(axis=1)
        self.remaining[waiting] = largest / self.units[waiting]

    def parametrisation(self) -> tuple[Floats, Floats, Floats]:
        """The fields of a `NullSpace`. Each column without a pivot gives one direction."""
        rows, columns = self.pivot_rows[: self.rank], self.pivot_columns[: self.rank]
        solved, edge = self.work[rows], self.width + 1
        free = np.delete(np.arange(self.width), columns)
        particular = np.zeros(self.width)
        particular[columns] = solved[:, self.width]
        directions = np.zeros((self.width, len(free)))
        directions[free, np.arange(len(free))] = 1
        directions[columns] = -solved[:, free]
        inverse = np.zeros((self.width, len(self.work)))
        inverse[np.ix_(columns, rows)] = solved[:, edge : edge + self.rank]
        return particular, directions, inverse
