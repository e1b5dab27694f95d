"""The best z under inequalities at points and over intervals, by an exchange method.

Let ẑ be the fit without the inequalities and F (p × n) the factor of its covariance. Then
z = ẑ + F·w costs ‖w‖² more than ẑ, so the answer is the shortest w with G·F·w ≥ h − G·ẑ. G starts
with a grid of rows for each interval. Each round solves that least-distance problem, then adds
rows wherever a `Mesh` finds that the curve may cross its bound between two points.

A row's tolerance is a share of the largest slack on its interval, plus the rounding error of its
own slack. Adding a constant to y and to the bounds changes only the second part.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Bools, Floats
from clsqfit.solver.failures import Conflict, NotConverged, Unsolvable
from clsqfit.solver.least_distance import LeastDistance
from clsqfit.solver.mesh import Cubics, Mesh
from clsqfit.solver.pile import Pile
from clsqfit.solver.problem import Problem
from clsqfit.solver.relations import Relations

# Violations, as (a share of the largest slack, a multiple of the rounding error). The place of a
# touch is known to the square root of _AIM. _ALLOWED is the most that is ever reported: it leaves
# room for a row that depends on the active ones and so inherits their errors.
_AIM = (1e-12, 4)
_ALLOWED = (2e-9, 64)
# Huge coefficients that cancel make the rounding error large. Even so, it excuses no violation
# above this share of the size of y.
_NEVER = 1e-6
# Each round makes a doubtful cell 16 times narrower, or under `Cubics` twice, so at most 52
# exhaust a double. The rest are for touches that move as others are found.
_MOST_ROUNDS = 100
_MOST_RECENTRINGS = 3  # one regains the digits; the others are for drift in later rounds
_MOST_CELLS = 2**25  # entries of G: 256 MB
# Where a curve must cross its bound, as under y ≥ 0, y(2) = 0, y'(2) = 1, it can still meet any
# finite set of points by bending ever harder, until the dip is within the tolerance. The cost then
# goes as a power of the tolerance, and the `saving` is a half or more. If rounding
# stops the search before that, the sign is a w that has grown by _RUNAWAY since the first round.
_CROSSING = 0.25
_RUNAWAY = 1e3


class Crossing(Conflict):
    """A conflict that shows only in the limit: each finite set of points can be met."""


class Slack(NamedTuple):
    """Gz − h for each row, and how far below zero it may be."""

    values: Floats
    aim: Floats
    allowed: Floats

    @property
    def is_allowed(self) -> bool:
        return bool((self.values >= -self.allowed).all())


class Exchange:
    """The state of the method: the rows so far, the meshes, and the current z."""

    def __init__(self, problem: Problem, start: Floats, factor: Floats) -> None:
        self.problem, self.start, self.factor = problem, start, factor
        self._centre = start  # the z at the origin of `distance`
        self._recentred = 0
        self.saving = 0.0  # the share of the cost that the tolerances save, once z is final
        self.distance = LeastDistance(factor.shape[1])
        self.rows = Relations.joined([], len(start))
        self._piles = Pile(len(start)), Pile(len(start))  # which hold those rows and their noise
        self.lengths = np.empty(0)  # of the rows, once each column has unit size
        self.meshes: list[Mesh] = []

    @property
    def z(self) -> Floats:
        return self._centre + self.factor @ self.distance.step

    def run(self) -> None:
        """Find z, or raise `Conflict` or `NotConverged`."""
        self._add(self.problem.inequalities)
        for interval in self.problem.intervals:
            kind = Cubics if interval.degree else Mesh
            self.meshes.append(kind(interval, len(self.rows.values)))
            self._add(interval.on_grid)
        first = None
        try:
            for _ in range(_MOST_ROUNDS):
                if self._round():
                    break
                if first is None:
                    first = _length(self.distance.w) + self.problem.data.spread
            else:
                raise NotConverged("a constraint over an interval could not be met everywhere")
        except Unsolvable:
            if first and _length(self.distance.w) > _RUNAWAY * first:
                raise Crossing from None
            raise
        if self.saving > _CROSSING:
            raise Crossing

    def _round(self) -> bool:
        """Solve on the rows so far, and add those that are missing. Says whether z is final."""
        _, asked, allowed = self.slack(self.z)
        self.distance.solve(asked, allowed)
        z, active, count = self.z, self.distance.active, len(self.rows.values)
        slack = self.slack(z)
        # If ẑ is far larger than z, as when the rows hardly see some term, ẑ + F·w has lost digits.
        # They are regained by measuring from z instead, as in iterative refinement.
        drifted = (np.abs(slack.values) > slack.aim)[active].any() or not slack.is_allowed
        if drifted and self._recentred < _MOST_RECENTRINGS:
            self._centre, self._recentred = z, self._recentred + 1
            self.distance.recentre(-slack.values)
            return False
        for mesh in self.meshes:
            if len(cells := mesh.doubtful(slack.values, slack.aim)):
                self._add(mesh.split(cells, slack.values, len(self.rows.values)))
        if self.rows.rows.size > _MOST_CELLS:
            raise NotConverged("a constraint over an interval needs too many points")
        if len(self.rows.values) > count or (asked > 2 * slack.aim).any():
            return False
        self.saving = self._saving(z, slack)
        return True

    def _saving(self, z: Floats, slack: Slack) -> float:
        """The share of the cost ‖w‖² that the intervals' tolerances save, to first order."""
        cost = float(self.distance.w @ self.distance.w)
        # A cost near the rounding error is mostly saved by any tolerance, which means nothing.
        if not self.meshes or not cost or cost * EPS**0.5 <= self.problem.rounding(z) ** 2:
            return 0.0
        leeway = np.zeros(len(slack.aim))
        for mesh in self.meshes:
            leeway[mesh.rows] = max(slack.aim[mesh.rows].max(), -slack.values[mesh.rows].min())
        return float(2 * self.distance.forces() @ leeway[self.distance.active]) / cost

    def forces(self) -> Floats:
        """The multiplier of each row."""
        force = np.zeros(len(self.rows.values))
        force[self.distance.active] = self.distance.forces()
        return force

    def slack(self, z: Floats) -> Slack:
        values = self.rows.rows @ z - self.rows.values
        largest = np.zeros(len(values))
        for mesh in self.meshes:
            largest[mesh.rows] = np.abs(values[mesh.rows]).max()
        rounding = EPS * (self.lengths * self.magnitude(z) + np.abs(self.rows.values))
        aim, allowed = (share * largest + times * rounding for share, times in (_AIM, _ALLOWED))
        return Slack(values, aim, allowed)

    def magnitude(self, z: Floats) -> float:
        """The size of the numbers that are added up to give the curve, in the units of y.

        A coefficient that is zero still carries the rounding error of its larger neighbours, and a
        curve that is zero carries that of the data.
        """
        return _length(z * self.problem.sizes) + self._typical_y

    def is_feasible(self, z: Floats, slack: Slack) -> bool:
        """Whether z meets every row, and every interval between its points."""
        size = self._typical_y + self._typical(_length(self.problem.data.design @ z))
        # In a curve's far tail the rows all but vanish, so an interval is judged by its longest.
        lengths = self.lengths.copy()
        for mesh in self.meshes:
            lengths[mesh.rows] = lengths[mesh.rows].max()
        limit = _NEVER * (lengths * size + np.abs(self.rows.values))
        if not slack.is_allowed or (self._typical_y and (slack.values < -limit).any()):
            return False
        return not any(len(mesh.doubtful(slack.values, slack.allowed)) for mesh in self.meshes)

    def tight(self, slack: Slack) -> Bools:
        """The rows that have no slack."""
        # A flat curve has no largest slack to measure by, so the spread of y serves as well.
        spread = self._typical(self.problem.data.spread)
        return slack.values <= slack.allowed + _ALLOWED[0] * spread * self.lengths

    @cached_property
    def _typical_y(self) -> float:
        return self._typical(_length(self.problem.data.target))

    def _typical(self, norm: float) -> float:
        """The typical entry of a column of the data that has this norm."""
        return norm / self._unit_norm if self._unit_norm else 0.0

    @cached_property
    def _unit_norm(self) -> float:
        return float((self.problem.data.norms / self.problem.sizes).max())

    def _add(self, more: Relations) -> None:
        self.distance.extend(
            more.rows @ self.factor,
            more.values - more.rows @ self._centre,
            more.noise_along(self.factor),
        )
        self.rows = Relations(
            self._piles[0].add(more.rows),
            np.append(self.rows.values, more.values),
            self._piles[1].add(more.noise),
            np.append(self.rows.owners, more.owners),
        )
        scaled = more.rows / self.problem.sizes
        self.lengths = np.append(self.lengths, np.sqrt(np.einsum("ij,ij->i", scaled, scaled)))


def _length(vector: Floats) -> float:
    return math.sqrt(vector @ vector)
