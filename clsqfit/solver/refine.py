"""Iterative refinement, for the digits that QR in doubles leaves wrong.

The caller computes, in double-double arithmetic, how far a point is from the optimality
conditions. The factorisation already made turns that into a correction; each one gains about as
many digits as the first solve had.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.numerics.doubledouble import DoubleDouble
from clsqfit.solver.diagonal import penalty_norms
from clsqfit.solver.problem import Problem, Solution
from clsqfit.solver.triangle import row_norms

_MOST_STEPS = 10  # two are usual; ten suffice even if each gains under two digits


class Imbalance(NamedTuple):
    """What is left of the optimality conditions at z."""

    sse: float
    data_pull: Floats  # XᵀW(y − Xz)
    force: Floats  # that, less λDᵀDz and the constraints' reactions
    violation: Floats  # b − Az
    multipliers: Floats


class Sensitivity(NamedTuple):
    """First-order estimates of what rounding does to linear functions of the solution.

    For many fits at once, each field has a first axis for them.
    """

    parts: Floats  # the length of each column, times its coefficient
    leverage: Floats  # that length, times the coefficient's standard error at unit scale
    residual: Any  # the length of the residuals

    def push(self, columns: Floats) -> tuple[Any, Any]:
        """The effect of a relative error of 1 in each column for which `columns` holds 1.

        The first number, times a function's standard error at unit scale, bounds the change in that
        function. The second bounds the change in the length of the residuals.
        """
        direct = self.parts @ columns
        return direct + self.residual * np.sqrt(self.leverage**2 @ columns), direct


def sensitivity_of(problem: Problem, solution: Solution, sse: float) -> Sensitivity:
    norms, residual = problem.data.norms, math.sqrt(sse)
    if problem.penalty is not None and problem.strength:
        norms = np.hypot(norms, math.sqrt(problem.strength) * penalty_norms(problem.penalty))
        shrinkage = math.sqrt(problem.strength) * np.linalg.norm(problem.penalty @ solution.z)
        residual = math.hypot(residual, shrinkage)
    leverage = norms * row_norms(solution.factor)
    return Sensitivity(norms * np.abs(solution.z), leverage, residual)


def refine(
    problem: Problem,
    solution: Solution,
    imbalance: Callable[[DoubleDouble], Imbalance],
    is_settled: Callable[[Floats, float], bool],
    condition: float,
) -> tuple[DoubleDouble, float, Floats]:
    """The refined z, its sum of squares and its multipliers.

    `is_settled` is given the last correction and the share of it that may still be wrong.
    """
    z, factor, last_size = DoubleDouble(solution.z), solution.factor, math.inf
    # The share of the error that a step leaves: that of the seminormal equations, with a margin.
    contraction = min(1.0, 100 * EPS * condition**2)
    for _ in range(_MOST_STEPS):
        left = imbalance(z)
        # First restore the equalities, then make the best move that keeps them.
        restoring = solution.null_space.inverse @ left.violation
        resistance = problem.gradient(restoring, 0.0)
        scaled = (left.force - resistance) @ factor
        step = restoring + factor @ scaled
        size = float(np.linalg.norm(problem.data.design @ restoring) + np.linalg.norm(scaled))
        if not size < last_size:  # only rounding is left, or the steps diverge
            return z, left.sse, left.multipliers
        z, last_size = z + step, size
        change = float(np.sum((problem.data.design @ step) ** 2) - 2 * left.data_pull @ step)
        sse = max(0.0, left.sse + change)
        if is_settled(step, contraction):
            break
    return z, sse, left.multipliers - 2 * problem.gradient(step, 0.0) @ solution.null_space.inverse
