"""Least squares: minimise ‖W½(Xz − y)‖² + λ‖Dz‖² under the constraints.

The rows' triangle holds all that is needed. Under `radius`, λ is the least strength for which
‖Dz‖ is within the radius.
"""

from collections.abc import Callable

from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.estimators.base import Estimate, Estimator, Setup
from clsqfit.model.linear import LinearModel
from clsqfit.solver.inequalities import best_z
from clsqfit.solver.norm_bound import NormBound
from clsqfit.solver.path import RegularizationPath
from clsqfit.solver.problem import Problem
from clsqfit.solver.solve import solve

_FEWEST_FOR_PATH = 3  # The path's SVD costs about as much as two solves.


class LeastSquares(Estimator):
    """The estimator that the others repeat."""

    revisits_rows = False

    def fit(self, setup: Setup) -> Estimate:
        return solved(setup, setup.problem())

    def nonlinearity(self, model: LinearModel) -> str | None:
        reasons = {
            "an inequality": any(each.link.sense for each in model.imposed),
            "radius": model.definition.spec.penalty == "radius",
            "components": model.definition.has_components,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def sweep(self, setup: Setup, count: int) -> Callable[[float], Floats]:
        problem = setup.problem()
        if setup.model.definition.spec.penalty == "radius":
            bound = NormBound(problem)
            return lambda radius: bound.at(bound.strength_for(radius))
        if problem.has_inequalities:
            return lambda strength: best_z(replace(problem, strength=strength))
        if count >= _FEWEST_FOR_PATH:
            return RegularizationPath(problem).at
        return lambda strength: solve(replace(problem, strength=strength)).z


def solved(setup: Setup, problem: Problem) -> Estimate:
    """The setup's problem, or one with other weights, solved at the setup's hyperparameter."""
    strength = setup.hyperparameter
    if setup.model.definition.spec.penalty == "radius":
        strength = NormBound(problem).strength_for(setup.hyperparameter)
    problem = replace(problem, strength=strength)
    return Estimate(setup, problem, solve(problem))
