"""The solver's entry point, and the multipliers and covariance of a solution."""

import numpy as np

from clsqfit.arrays import Bools, Floats
from clsqfit.numerics.leverage import leverages
from clsqfit.solver.compress import solve_compressed
from clsqfit.solver.inequalities import solve_with_inequalities
from clsqfit.solver.linear import solve_on
from clsqfit.solver.null_space import NullSpace, eliminate
from clsqfit.solver.problem import Problem, Solution
from clsqfit.solver.relations import Relations
from clsqfit.solver.triangle import row_norms
from clsqfit.threads import plain_blas

_MANY_SPARE = 50


def solve(problem: Problem) -> Solution:
    """The solution, or an `Unsolvable` that says why there is none."""
    if problem.has_inequalities:
        with plain_blas(len(problem.sizes)):
            return solve_with_inequalities(problem)
    with plain_blas(len(problem.sizes)):
        found = solve_compressed(problem)
    z, factor = found or solve_on(problem, problem.null_space)
    return Solution(z, factor, problem.null_space, problem.inequalities, problem.strength)


def multipliers(problem: Problem, solution: Solution) -> Floats:
    """μ with gradient + Aᵀμ = 0, for the equalities and then the active inequalities."""
    return -2 * (problem.gradient(solution.z, problem.data.target) @ solution.null_space.inverse)


def covariance_factor(problem: Problem, solution: Solution) -> Floats:
    """F for the problem's data, given what binds in the solution, a touch counting once."""
    binding = solution.binding(problem.equalities)
    spares = [contact.is_spare for contact in solution.contacts]
    is_spare = np.concatenate(
        [np.zeros(len(binding.values) - sum(map(len, spares)), bool), *spares]
    )
    return solve_on(problem, _held_by(problem, binding, is_spare))[1]


def _held_by(problem: Problem, binding: Relations, is_spare: Bools) -> NullSpace:
    """Elimination takes the rows one by one. Many spare ones are better checked all at once."""
    if is_spare.sum() > _MANY_SPARE:
        space = eliminate(binding.select(~is_spare), problem.sizes, problem.span, lenient=True)
        assert space.directions is not None
        spare = binding.select(is_spare)
        if (row_norms(spare.rows @ space.directions) <= spare.noise_along(space.directions)).all():
            return space
    return eliminate(binding, problem.sizes, problem.span, lenient=True)


def effective_parameters(problem: Problem, factor: Floats) -> float:
    """The trace of the hat matrix."""
    if not problem.strength:
        return len(factor.T)
    return float(leverages(problem.data.design, factor).sum())
