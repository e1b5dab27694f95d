"""The points at which an inequality over an interval is imposed, and where it binds.

The slack s(x) = g(x)·z − h(x) is known at the points. Second differences estimate its curvature,
and a cell between two points is split for as long as that leaves room for a dip below zero inside
it. When no cell is split, the inequality holds between the points too.
"""

import numpy as np

from clsqfit.arrays import EPS, Bools, Floats, Ints
from clsqfit.solver.problem import Contact
from clsqfit.solver.relations import Interval, Relations

# A cell is split in 16, since a round costs far more than a row does.
_SPLIT = np.arange(1, 16) / 16
# The widest that one touch can be, as a share of its interval or piece. The points that hold a
# touch lie as far apart as the square root of the slack's relative rounding error.
TOUCH_WIDTH = 5e-3


class Mesh:
    """The increasing points `x` of one interval, with the smooth piece and the row of each."""

    def __init__(self, interval: Interval, first_row: int) -> None:
        self.interval, self._first_row = interval, first_row
        self.x = interval.grid
        self.pieces = interval.pieces
        self.rows = first_row + np.arange(len(self.x))  # each point's place among all the rows

    def doubtful(self, slack: Floats, tolerance: Floats) -> Ints:
        """The cells that may hide a violation."""
        slack, width = slack[self.rows], np.diff(self.x)
        # A cell is left alone if it spans a corner, or is too narrow to split in doubles.
        smooth = (np.diff(self.pieces) == 0) & (width > 64 * EPS * np.abs(self.x[1:]))
        slope = np.divide(np.diff(slack), width, out=np.zeros(len(width)), where=smooth)
        bend = np.zeros(len(slack))
        both = smooth[1:] & smooth[:-1]
        np.divide(np.diff(slope), width[1:] + width[:-1], out=bend[1:-1], where=both)
        # `dip` is how far below the cell's lower end a parabola through both ends would go, if it
        # had twice the curvature seen at either.
        sag = 2 * np.maximum(np.maximum(bend[1:], bend[:-1]), 0) * width * width
        rise = np.abs(np.diff(slack))
        dip = np.divide((sag - rise) ** 2, 4 * sag, out=np.zeros(len(sag)), where=sag > rise)
        lowest = np.maximum(np.minimum(slack[1:], slack[:-1]), 0) - dip
        return np.flatnonzero(smooth & (lowest < -tolerance[self.rows[1:]]))

    def split(self, cells: Ints, slack: Floats, first_row: int) -> Relations:
        """Add points inside the cells, and return their rows."""
        points = self._inside(cells, slack).ravel()
        places = np.repeat(cells + 1, len(points) // len(cells))
        self.x = np.insert(self.x, places, points)
        self.pieces = np.insert(self.pieces, places, self.pieces[places])
        self.rows = np.insert(self.rows, places, first_row + np.arange(len(points)))
        return self.interval.at(points)

    def _inside(self, cells: Ints, slack: Floats) -> Floats:
        """The new points of each cell, in a row."""
        return self.x[cells, None] + np.outer(np.diff(self.x)[cells], _SPLIT)

    def contact(self, force: Floats, tight: Bools, held: Bools) -> Contact:
        """Where the bound binds.

        For every row, `force` is its multiplier, `tight` says that it has no slack, and `held`
        says that if so, it is the inequalities that keep it there.
        """
        force, tight, held = force[self.rows], tight[self.rows], held[self.rows]
        # Points are one contact if they are near, and the curve stays on its bound between them.
        near = TOUCH_WIDTH * (self.x[-1] - self.x[0])
        run = np.cumsum(~tight & (force == 0))
        # A stretch is a run of whole pieces that lie on the bound.
        starts = np.flatnonzero(np.diff(self.pieces, prepend=-1))
        ends = np.append(starts[1:], len(self.x)) - 1
        flat = np.logical_and.reduceat(tight, starts)
        stretches, covered = [], np.zeros(len(self.x), bool)
        edges = np.flatnonzero(np.diff(flat, prepend=False, append=False))
        for first, last in zip(starts[edges[::2]], ends[edges[1::2] - 1], strict=True):
            inside = (self.x >= self.x[first] - near) & (self.x <= self.x[last] + near)
            inside &= run == run[first]
            if held[first : last + 1].any() or force[inside].any():
                stretches.append((float(self.x[first]), float(self.x[last])))
                covered |= inside
        touching = (force > 0) & ~covered
        x, pull = self.x[touching], force[touching]
        apart = np.diff(x, prepend=-np.inf) > near
        groups = np.flatnonzero(apart | (np.diff(run[touching], prepend=-1) > 0))
        # The points of one touch act as a single point at the centre of their forces.
        offsets = x - np.repeat(x[groups], np.diff(groups, append=len(x)))
        points = x[groups] + np.add.reduceat(offsets * pull, groups) / np.add.reduceat(pull, groups)
        interval, along = self.interval, np.zeros(len(self.interval.grid), bool)
        for low, high in stretches:
            along |= (interval.grid >= low) & (interval.grid <= high)
        along[1:] &= np.diff(interval.grid) > 0  # Where two pieces meet, one row will do.
        parts = [interval.on_grid.select(along), *([interval.at(points)] if len(points) else [])]
        relations = Relations.joined(parts, interval.on_grid.rows.shape[1])
        is_spare = np.append(_are_spare(interval.pieces, along)[along], np.zeros(len(points), bool))
        owner = int(interval.on_grid.owners[0])
        return Contact(owner, points.tolist(), stretches, relations, is_spare)


class Cubics(Mesh):
    """A mesh on each piece of which the slack is a cubic at most, so that its minimum is known."""

    def doubtful(self, slack: Floats, tolerance: Floats) -> Ints:
        x, lowest = self._vertices(slack)
        cells: Ints = np.searchsorted(self.x, x).clip(1, len(self.x) - 1) - 1
        # As in any mesh, the dip counts from the cell's ends, which the solver answers for.
        ends = np.minimum(slack[self.rows[cells]], slack[self.rows[cells + 1]])
        has_room: Bools = np.minimum(x - self.x[cells], self.x[cells + 1] - x) > 4 * EPS * np.abs(x)
        return cells[has_room & (lowest - np.minimum(ends, 0) < -tolerance[self.rows[cells]])]

    def _inside(self, cells: Ints, slack: Floats) -> Floats:
        x = self._vertices(slack)[0]
        return x[np.searchsorted(x, self.x[cells], side="right")]

    def _vertices(self, slack: Floats) -> tuple[Floats, Floats]:
        """The x and the slack of each minimum that lies inside its piece."""
        places = self.interval.whole_pieces
        x, values = self.interval.grid[places], slack[self._first_row + places]
        # Divided differences give the piece as a polynomial in the distance from its second point.
        first = np.diff(values, axis=0) / np.diff(x, axis=0)
        second = np.diff(first, axis=0) / (x[2:] - x[:-2])
        third = (second[-1] - second[0]) / (x[-1] - x[0])
        before, after = x[1] - x[0], x[2] - x[1]
        slope = first[0] + (second[0] - third * after) * before
        bend = second[0] + third * (before - after)
        with np.errstate(all="ignore"):  # The two forms of the root each avoid a cancellation.
            root = np.sqrt(bend * bend - 3 * slope * third)
            shift = np.where(bend > 0, -slope / (bend + root), (root - bend) / (3 * third))
            lowest = values[1] + shift * (slope + shift * (bend + shift * third))
        inside = (x[0] < x[1] + shift) & (x[1] + shift < x[-1])
        return (x[1] + shift)[inside], lowest[inside]


def _are_spare(pieces: Ints, along: Bools) -> Bools:
    """Within a stretch each piece of a spline adds one unknown, and its middle point fixes that."""
    starts = np.flatnonzero(np.diff(pieces, prepend=-1))
    counts = np.diff(starts, append=len(pieces))
    is_held = np.pad(along[starts + counts // 2], 1)
    is_spare = np.repeat(is_held[:-2] & is_held[2:], counts)
    is_spare[starts + counts // 2] = False
    return is_spare
