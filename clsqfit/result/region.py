"""The curves that meet the inequalities and fit nearly as well as the best one.

Write z = centre + L·v, where L·Lᵀ is the covariance without the inequalities. In units of the
variance, the sum of squares then exceeds its least by ‖v‖² + 2·pull·v. The profile interval of a
quantity is its range over the feasible z for which that is at most t². It is never wider than the
estimate ± t standard errors.
"""

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Floats
from clsqfit.result.schema import Limit
from clsqfit.solver.triangle import row_norms

# The work grows as the fourth power of the free coefficients. With more than this, an interval is
# the estimate ± t standard errors, cut short by any bound on that very quantity.
WIDEST = 50
_PARALLEL = 1 - 1e-12  # the cosine between a quantity and a bound on it, to rounding
_ON_THE_BOUND = 1e-6  # of the reach: well above the error of the interior-point method


class Region(Struct, frozen=True):
    """The inequalities rows·z ≥ values that are near enough to matter. `rows` is m × p."""

    centre: Floats  # the feasible z that fits best
    pull: Floats
    rows: Floats
    values: Floats
    limits: list[Limit]  # which also hold between the points of `rows`

    def furthest(self, rows: Floats, root: Floats, t: float) -> Floats:
        """For each of the rows, the z at which rows·z is greatest. `root` is L."""
        return np.asarray(
            self.centre + self._steps(rows, t * root, self.pull / t)[0] @ (t * root.T)
        )

    def highest(self, rows: Floats, root: Floats, t: float) -> Floats:
        """The greatest value of each of rows·z."""
        steps, bounds = self._steps(rows, reach := t * root, self.pull / t)
        along = rows @ reach
        found = rows @ self.centre + np.sum(along * steps, axis=1)
        is_bound = np.abs(found - bounds) <= _ON_THE_BOUND * row_norms(along)
        return np.where(is_bound, bounds, found)

    def _steps(self, rows: Floats, reach: Floats, pull: Floats) -> tuple[Floats, Floats]:
        """v/t for each row, and the number in the inequality that opposes it most directly."""
        directions, normals = _unit(rows @ reach), self.rows @ reach
        if not len(normals):
            return directions, np.full(len(rows), np.nan)
        slack = np.maximum(self.rows @ self.centre - self.values, 0) / row_norms(normals)
        normals = _unit(normals)
        cosines = directions @ normals.T
        facing = cosines.argmin(axis=1)
        if reach.shape[1] > WIDEST:
            room = np.where(cosines.min(axis=1) < -_PARALLEL, np.minimum(slack[facing], 1), 1)
            return directions * room[:, None], 0.0 - self.values[facing]
        from clsqfit.solver.extremes import furthest  # Few fits need it.

        some = directions.any(axis=1)
        directions[some] = furthest(directions[some], normals, slack, pull)
        return directions, 0.0 - self.values[facing]


def _unit(rows: Floats) -> Floats:
    """A row that is zero, or not finite, comes out as zero."""
    lengths = row_norms(rows)[:, None]
    return np.divide(
        rows, lengths, out=np.zeros_like(rows), where=(lengths > 0) & (lengths < np.inf)
    )
