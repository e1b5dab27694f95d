"""The uncertainty of a fit under inequalities, which `result.region` turns into intervals.

An inequality that binds in these rows might not in others, so it fixes nothing. The covariance is
that of the fit without the inequalities, and they come back in as the walls of a region.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.estimators.base import Estimate
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.tree import X, variables
from clsqfit.model.quantities import derivative_order
from clsqfit.numerics.student import critical_value
from clsqfit.result.region import WIDEST, Region
from clsqfit.result.schema import Limit
from clsqfit.solver.failures import Undetermined, Unsolvable
from clsqfit.solver.least_distance import LeastDistance
from clsqfit.solver.linear import solve_on
from clsqfit.solver.relations import Interval, Relations
from clsqfit.solver.triangle import row_norms

_RAREST = 1e-6  # An inequality is kept if an interval that misses this seldom could reach it.
_MANY_WALLS = 200  # Beyond this, the work of a profile grows with their number.
_MET = 1e-9  # standard errors by which the region's centre may miss an inequality


def free_factor(estimate: Estimate) -> Floats | None:
    """F without the inequalities; None if only they determine the fit."""
    problem = replace(estimate.problem, data=estimate.setup.data)
    try:
        return solve_on(problem, problem.null_space)[1]
    except Undetermined:
        return None


def region_of(estimate: Estimate, z: Floats, root: Floats, dof: float) -> Region | None:
    """`root` is L. There is no region if every inequality is too far away to matter."""
    problem, is_wide = estimate.problem, root.shape[1] > WIDEST
    on_intervals = [estimate.solution.active, *map(_walls_along, problem.intervals)]
    walls = Relations.joined([problem.inequalities, *([] if is_wide else on_intervals)], len(z))
    normals = walls.rows @ root
    # A row that the equalities fix has a normal that is only rounding.
    is_real = row_norms(normals) > walls.noise_along(root)
    walls, normals = walls.select(is_real), normals[is_real]
    lengths = row_norms(normals)
    slack = np.maximum(walls.rows @ z - walls.values, 0) / lengths
    pull, step = np.zeros((2, root.shape[1]))
    if len(estimate.solution.active.values) and len(slack) and not is_wide:
        with suppress(Unsolvable):
            pull, step = _nearest(estimate, z, root, normals / lengths[:, None], slack)
    near = walls.select(slack + normals @ step / lengths < critical_value(dof, _RAREST))
    if not (len(near.values) or is_wide):
        return None
    return Region(z + root @ step, pull, near.rows, near.values, list(_limits(estimate)))


def _walls_along(interval: Interval) -> Relations:
    """Its grid; of a long one, every other point and the ends of its pieces.

    A curve can dip between the points, which moves an end outwards by up to 1% of an error.
    """
    if len(pieces := interval.pieces) <= _MANY_WALLS:
        return interval.on_grid
    is_end = np.diff(pieces, prepend=-1).astype(bool) | np.diff(pieces, append=-1).astype(bool)
    return interval.on_grid.select(is_end | (np.arange(len(pieces)) % 2 == 0))


def _nearest(
    estimate: Estimate, z: Floats, root: Floats, normals: Floats, slack: Floats
) -> tuple[Floats, Floats]:
    """The feasible point nearest the free fit, as steps in v from that fit and from z.

    It is z itself, unless the errors allow for more than the sum of squares did.
    """
    problem = estimate.problem
    away = z - solve_on(problem, problem.null_space)[0]
    lengths = row_norms(root)
    lengths[lengths == 0] = 1
    here = np.linalg.lstsq(root / lengths[:, None], away / lengths)[0]
    search, tolerance = LeastDistance(len(here)), np.full(len(slack), _MET)
    search.extend(normals, normals @ here - slack, 0 * slack)
    search.solve(tolerance, 1e3 * tolerance)
    return search.w, search.w - here


def _limits(estimate: Estimate) -> Iterator[Limit]:
    """The inequalities that hold the curve, or a derivative, to a number over an interval."""
    for each in estimate.setup.model.imposed:
        form = each.link.difference
        if each.interval is None or len(form.parts) != 1:
            continue
        (weight, quantity), grid = form.parts[0], each.interval.grid
        order = derivative_order(quantity)
        if (
            order is not None
            and quantity.args in ((), (X,))
            and not variables([weight, form.offset])
        ):
            factor = float(evaluate(weight, {}))
            bound = 0.0 - float(evaluate(form.offset, {})) / factor
            yield Limit(order, float(grid[0]), float(grid[-1]), bound, factor * each.link.sense > 0)
