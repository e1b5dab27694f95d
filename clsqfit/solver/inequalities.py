"""The fit under inequalities: find which rows bind, solve on those, and verify the answer.

`exchange` finds the binding rows. The fit is then solved afresh with them as equalities, which
gives its covariance and leaves a coefficient exactly on its bound. The z that is returned has been
checked against every row and between the points of every interval, and its cost against the dual
bound. If that fails, or the cost depends on the tolerances, the feasible set may have no interior:
`implied` looks for rows that are really equalities, and the fit is tried again with those.
"""

import math
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import Floats, Ints
from clsqfit.solver.exchange import Crossing, Exchange
from clsqfit.solver.failures import Conflict, NotConverged, Undetermined, Unsolvable
from clsqfit.solver.level import high_level
from clsqfit.solver.linear import solve_on
from clsqfit.solver.null_space import eliminate
from clsqfit.solver.problem import Problem, Solution
from clsqfit.solver.relations import Relations

# The duality gap allowed, as a share of the cost. Where an equality pins the curve to its bound,
# the gap goes as the square root of the violation, which is about 1e-6.
_GAP = 1e-5
# The tolerances save about 1e-12 of the cost as a rule, and 1e-6 where an equality pins the curve
# to its bound at a point. More than this share suggests that it is pinned along a stretch.
_SUSPECT = 1e-4
# A penalty that only breaks ties, as a share of the natural strength. Its root must stand well
# above rounding, and it must move a determined fit by no more than the violations aimed for.
_FAINT = 1e-13
_IDLE = 100 * _FAINT  # of the data's pull: a multiplier that such a penalty alone could explain
_NO_ROWS = np.empty(0, np.intp)


def solve_with_inequalities(problem: Problem) -> Solution:
    """The verified solution of a problem that has inequalities."""
    if (level := high_level(problem)) is not None:
        # Bounds that agree only to the rounding of their level may disagree once it is removed.
        with suppress(Conflict, NotConverged):
            return level.restored(_determined(level.removed(problem)))
    return _determined(problem)


def best_z(problem: Problem) -> Floats:
    """The verified z alone, as for a fold, which spares the second solve on the rows that bind."""
    if high_level(problem) is None:
        with suppress(Unsolvable):
            exchange = Exchange(*_relaxation(problem))
            if exchange.problem is problem:
                exchange.run()
                z = exchange.z
                is_sound = exchange.saving < _SUSPECT and _is_optimal(exchange, z)
                if is_sound and exchange.is_feasible(z, exchange.slack(z)):
                    return z
    return solve_with_inequalities(problem).z


def _determined(problem: Problem) -> Solution:
    """Across a gap in the rows, only the inequalities can determine the curve, by holding it flat.

    A few points to each piece may then bind in too few places to show it, so more are tried.
    """
    try:
        return _solved(problem)
    except Undetermined:
        if not any(each.degree for each in problem.intervals):
            raise
    return _solved(replace(problem, intervals=tuple(each.fine() for each in problem.intervals)))


def _solved(problem: Problem, implied: Ints = _NO_ROWS) -> Solution:
    """`implied` are rows to hold as equalities, by their places in `_starting_rows`."""
    reduced = problem
    if len(implied):
        parts = [problem.equalities, _starting_rows(problem).select(implied)]
        equalities = Relations.joined(parts, len(problem.sizes))
        null_space = eliminate(equalities, problem.sizes, problem.span)
        reduced = replace(problem, equalities=equalities, null_space=null_space)
    exchange, solution = Exchange(*_relaxation(reduced)), None
    try:
        exchange.run()
        solution = _verified(problem, exchange, implied)
        if exchange.saving < _SUSPECT:
            return solution
    except Conflict:
        failure = _without_data(reduced)
    except NotConverged as error:
        failure = error
    from clsqfit.solver.implied import implied_equalities  # which loads SciPy

    found = np.flatnonzero(implied_equalities(exchange)[: len(_starting_rows(problem).values)])
    if len(more := np.union1d(implied, found)) > len(implied):
        try:
            return _solved(problem, more)
        except (Conflict, NotConverged):
            if solution is None:
                raise
    if solution is None:
        raise failure
    return solution


def _without_data(problem: Problem) -> Unsolvable:
    """Look for a conflict again, since data that hardly see some term can make one appear.

    A sure conflict is raised. A failure that implied equalities might explain is returned.
    """
    try:
        Exchange(problem, problem.null_space.particular, problem.free_directions()).run()
    except (Crossing, NotConverged) as failure:
        return failure
    return NotConverged("the constraints can be met, but the rows hardly determine the curve")


def _starting_rows(problem: Problem) -> Relations:
    """The rows with which every `Exchange` for this problem begins, in its order."""
    parts = [problem.inequalities, *(each.on_grid for each in problem.intervals)]
    return Relations.joined(parts, len(problem.sizes))


def _relaxation(problem: Problem) -> tuple[Problem, Floats, Floats]:
    """A problem that has one answer even without the inequalities, that answer, and its factor."""
    try:
        z, factor = solve_on(problem, problem.null_space)
        if factor.shape[1] == len(problem.null_space.bound_along(problem.sizes)):
            return problem, z, factor
    except Undetermined:
        if problem.penalty is not None:
            raise
        problem = replace(problem, penalty=np.diag(problem.sizes))
    problem = replace(problem, strength=_FAINT * problem.natural_strength())
    return problem, *solve_on(problem, problem.null_space)


def _verified(problem: Problem, exchange: Exchange, implied: Ints) -> Solution:
    """The solution on the rows that bind in a finished exchange, and on the `implied` ones."""
    relaxed, rows, data = exchange.problem, exchange.rows, problem.data
    active, force = exchange.distance.active, exchange.forces()
    is_untouched = relaxed is problem and not exchange.distance.w.any() and not len(active)
    if is_untouched and exchange.is_feasible(exchange.z, exchange.slack(exchange.z)):
        nothing = rows.select(active)
        return Solution(exchange.z, exchange.factor, problem.null_space, nothing, problem.strength)
    if relaxed.penalty is not problem.penalty:
        # A row that binds only because ties were broken determines nothing.
        pull = force[active] * exchange.lengths[active]
        data_pull = np.abs(data.design.T) @ np.abs(data.target) / problem.sizes
        active = active[pull > _IDLE * np.linalg.norm(data_pull)]
    binding = rows.select(np.concatenate([implied, active]))
    every = Relations.joined([problem.equalities, binding], len(problem.sizes))
    null_space = eliminate(every, problem.sizes, problem.span, lenient=True)
    z, factor = solve_on(problem, null_space)
    # Nearly dependent rows can make the fresh solve the worse of the two.
    if relaxed.strength == problem.strength:
        is_best = _is_optimal(exchange, z)
    else:
        misfit = math.sqrt(data.sse(z)) - math.sqrt(data.sse(exchange.z))
        is_best = misfit <= problem.rounding(z) and _is_optimal(exchange, exchange.z)
    slack = exchange.slack(z)
    if not (is_best and exchange.is_feasible(z, slack)):
        z, slack = exchange.z, exchange.slack(exchange.z)
        if not exchange.is_feasible(z, slack):
            raise NotConverged("the solution found does not meet the constraints closely enough")
        if not _is_optimal(exchange, z):
            raise NotConverged("the solution found could not be shown to be the best one")
    # Where several constraints are tight along a stretch, which of them carry the force is an
    # accident of the search. All of them bind, unless the equalities alone hold the curve there.
    tight = exchange.tight(slack)
    held = tight & bool(len(binding.values))
    if (directions := problem.null_space.directions) is not None and exchange.meshes:
        held &= np.linalg.norm(rows.rows @ directions, axis=1) > rows.noise_along(directions)
    contacts = tuple(mesh.contact(force, tight, held) for mesh in exchange.meshes)
    return Solution(z, factor, null_space, binding, problem.strength, contacts)


def _is_optimal(exchange: Exchange, z: Floats) -> bool:
    """Whether z costs no more than the dual bound, so that no feasible point is better."""
    problem, move = exchange.problem, z - exchange.start
    cost = float(np.sum((problem.data.design @ move) ** 2))
    if problem.penalty is not None:
        cost += problem.strength * float(np.sum((problem.penalty @ move) ** 2))
    error = problem.rounding(np.abs(z) + np.abs(exchange.start))
    least = cost - _GAP * cost - error * (math.sqrt(cost) + error)
    return any(exchange.distance.dual_bound(afresh) >= least for afresh in (False, True))
