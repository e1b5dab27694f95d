"""Linear equalities and inequalities among the p coefficients, as the rows of a matrix."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Bools, Floats, Ints
from clsqfit.numerics.quadrature import NODES


class Relations(NamedTuple):
    """m relations rows·z = values, or rows·z ≥ values. `rows` and `noise` are m × p."""

    rows: Floats
    values: Floats
    noise: Floats  # a bound on the rounding error of each entry of `rows`
    owners: Ints  # for each row, the caller's number for the constraint that it came from

    @classmethod
    def joined(cls, parts: Sequence["Relations"], width: int) -> "Relations":
        if not parts:
            empty = np.empty((0, width))
            return cls(empty, np.empty(0), empty, np.empty(0, np.intp))
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    def noise_along(self, directions: Floats) -> Floats:
        """A bound on the length of the error in each row of rows·directions, times 4 for safety."""
        errors = self.noise + EPS * np.abs(self.rows)
        return np.asarray(4 * (errors @ np.sqrt(np.einsum("ij,ij->i", directions, directions))))

    def select(self, which: Ints | Bools) -> "Relations":
        return Relations(*(field[which] for field in self))  # type: ignore[arg-type]


class Interval(NamedTuple):
    """An inequality that must hold at every x of an interval."""

    at: Callable[[Floats], Relations]  # one row for each x
    grid: Floats  # increasing, and fine enough to show every wiggle of the rows
    pieces: Ints  # for each grid point, a number that changes wherever the rows have a corner
    on_grid: Relations  # at(grid)
    degree: int | None = None  # 2 or 3, if the rows are such polynomials on each piece

    @property
    def whole_pieces(self) -> Ints:
        """(degree + 1) × m: the places in the grid of the points of each polynomial."""
        assert self.degree
        firsts = np.flatnonzero(self.pieces[: -self.degree] == self.pieces[self.degree :])
        return firsts + np.arange(self.degree + 1)[:, None]

    def fine(self) -> "Interval":
        """With the nodes of a quadrature rule on each polynomial, as any other piece has."""
        if not self.degree:
            return self
        firsts, *inner, lasts = self.whole_pieces
        lows, highs, middles = self.grid[firsts, None], self.grid[lasts, None], np.ravel(inner)
        nodes = lows + (highs - lows) * (1 + np.polynomial.legendre.leggauss(NODES)[0]) / 2
        grid = np.append(np.delete(self.grid, middles), nodes)
        pieces = np.append(np.delete(self.pieces, middles), np.repeat(self.pieces[firsts], NODES))
        order = np.lexsort((grid, pieces))
        return Interval(self.at, grid[order], pieces[order], self.at(grid[order]))
