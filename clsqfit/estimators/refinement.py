"""The reported coefficients a = T·z, refined where rounding may have cost them digits.

A first-order estimate says how far QR in doubles can have moved each coefficient. Past the target,
the optimality conditions are evaluated in double-double arithmetic, in another pass over the rows,
and `solver.refine` corrects z until they hold.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.estimators.base import Estimate, Setup
from clsqfit.model.basis import Basis
from clsqfit.numerics.doubledouble import DoubleDouble
from clsqfit.numerics.sliced import Sliced
from clsqfit.rows.rows import RowBlock
from clsqfit.solver.diagonal import penalty_pull
from clsqfit.solver.refine import Imbalance, Sensitivity, refine, sensitivity_of
from clsqfit.solver.relations import Relations
from clsqfit.solver.solve import multipliers
from clsqfit.solver.triangle import row_norms
from clsqfit.threads import ordered_map

_TARGET = 1e-13  # the relative error that is good enough
# Sines and exponentials are known only to double precision. Refinement must promise this many
# times less error than their rounding leaves anyway.
_WORTHWHILE = 20
_ROUNDING = 64 * EPS  # of a sum's terms: what is left when they should cancel exactly
# A fit that misses the target by less than this factor is refined with `Sliced` products, which
# gain 2²⁸. The margin covers outlying rows, and roots of weights that differ by up to _EVEN.
_MILD = 1e5
_EVEN = 10
# The columns' own rounding differs from row to row, and so averages out over many distinct rows. A
# fit that misses the target by less than this factor can then keep its columns in plain doubles.
_SLIGHT = 100
_MANY_ROWS = _SLIGHT**2
# These two bear only on speed.
_SMALL_CELLS = 2**14
_PART_CELLS = 2**19


class Coefficients(NamedTuple):
    """An estimate's final numbers."""

    z: Floats
    reported: Floats  # a
    sse: float
    multipliers: Floats | None = None  # of the constraints, if refinement has found them


def unit_errors(basis: Basis, factor: Floats) -> Floats:
    """The reported coefficients' standard errors at unit scale; exactly zero if one is pinned."""
    transform = basis.transform
    if not len(transform.mixed) and transform.point is None:
        return np.asarray(transform.reported(row_norms(factor)))
    errors = row_norms(transform.reported(factor))
    if len(transform.mixed):
        errors[errors <= _ROUNDING * transform.absolute().reported(row_norms(factor))] = 0
    return errors


def refined(estimate: Estimate, errors: Floats) -> Coefficients:
    """`errors` are the `unit_errors`."""
    setup, problem, z = estimate.setup, estimate.problem, estimate.solution.z
    basis = setup.model.basis
    found = Coefficients(z, basis.transform.reported(z), setup.data.sse(z))
    settled = [] if errors.all() else _snap(found.reported, estimate, errors == 0)
    # Weights, contact points and directions that were themselves iterated set the accuracy.
    is_iterate = problem.data is not setup.data or problem.intervals or basis.formula
    if is_iterate or setup.held or problem.span is not None:
        return found

    sensitivity = sensitivity_of(problem, estimate.solution, found.sse)
    sizes = np.abs(found.reported)
    sizes[settled] = np.inf
    if not needs_refining(basis, sensitivity, z, sizes, errors, found.sse):
        return found

    def is_enough(step: Floats, share: float) -> bool:
        doubt = share * basis.transform.absolute().reported(np.abs(step))
        return bool((doubt <= _TARGET * sizes / 1000).all())

    def is_within(factor: float) -> bool:
        slack = factor * sizes, errors, factor**2 * found.sse
        return not needs_refining(basis, sensitivity, z, *slack)

    condition = float(np.linalg.norm(sensitivity.leverage))
    is_mild = setup.data.rows * basis.size > _SMALL_CELLS and is_within(_MILD)
    is_slight = is_mild and (
        not basis.computed_inputs or (_has_distinct_rows(setup) and is_within(_SLIGHT))
    )
    imbalance = _Conditions(estimate, is_mild, is_slight).imbalance
    better, sse, forces = refine(problem, estimate.solution, imbalance, is_enough, condition)
    reported = basis.precise_transform.reported(better).rounded()
    reported[settled] = found.reported[settled]
    is_finite = np.isfinite(reported).all() and math.isfinite(sse)
    return Coefficients(better.rounded(), reported, sse, forces) if is_finite else found


def needs_refining(
    basis: Basis, sensitivity: Sensitivity, z: Floats, sizes: Floats, errors: Floats, sse: Any
) -> Any:
    """Whether coefficients of these `sizes`, or the sum of squares, may miss the target.

    For many fits at once, each array has a first axis for them, and so has the answer.
    """
    absolute = basis.transform.absolute()

    def rounding(columns: Floats) -> Floats:
        """What rounding in those columns does to each coefficient, and last to the residuals."""
        push, direct = sensitivity.push(columns)
        carried = absolute.reported((np.abs(z) * columns).T)
        return np.asarray(EPS * np.concatenate([errors.T * push + carried, [direct / 10]]))

    error = rounding(np.ones(basis.size))
    wrong = error > _TARGET * np.concatenate([sizes.T, [np.sqrt(sse)]])
    if wrong.any():
        wrong &= error > _WORTHWHILE * rounding(basis.rounded)
    return wrong.any(axis=0)


def _has_distinct_rows(setup: Setup) -> bool:
    """Whether there are many, and no input that is computed with repeats in their sample."""
    rows, inputs = setup.design.rows, setup.model.basis.computed_inputs
    samples = (np.sort(rows.sample.inputs[node]) for node in inputs)
    return rows.count >= _MANY_ROWS and all(np.diff(each).all() for each in samples)


def _snap(reported: Floats, estimate: Estimate, pinned: np.ndarray) -> list[int]:
    """Make a coefficient that y(0) = 5 pins exactly 5, and not 5.000000000000001.

    It changes `reported` in place, and returns the positions that it has set.
    """
    model, solution, snapped = estimate.setup.model, estimate.solution, []
    reach = np.abs(solution.z) @ model.sizes / model.sizes
    noise = _ROUNDING * model.basis.transform.absolute().reported(reach)
    stated = np.concatenate([[0.0], estimate.problem.equalities.values, solution.active.values])
    stated = np.concatenate([stated, -stated])
    for position in np.flatnonzero(pinned).tolist():
        gaps = np.abs(stated - reported[position])
        if gaps.min() <= noise[position]:
            reported[position] = stated[gaps.argmin()] + 0.0
            snapped.append(position)
    return snapped


class _Conditions:
    """The optimality conditions of one fit, evaluated in double-double arithmetic."""

    def __init__(self, estimate: Estimate, is_mild: bool, is_slight: bool) -> None:
        self.is_mild, self.is_slight = is_mild, is_slight
        self.design, self.model = estimate.setup.design, estimate.setup.model
        self.problem, self.solution = estimate.problem, estimate.solution
        parts = [self.problem.equalities, self.solution.active]
        self.binding = Relations.joined(parts, self.model.basis.size)
        self.reactions = DoubleDouble(-multipliers(self.problem, self.solution) / 2)

    def imbalance(self, z: DoubleDouble) -> Imbalance:
        step = max(2048, _PART_CELLS // len(z))
        sums = list(ordered_map(lambda rows: self._sums(rows, z), self.design.runs(step)))
        pull = sum((each for _, each in sums[1:]), sums[0][1])
        force, violation = pull - self._shrinkage(z), np.empty(0)
        if len(self.binding.values):
            rows = self.model.precise_rows[self.binding.owners]
            force = force + self.reactions @ rows
            mending = force.rounded() @ self.solution.null_space.inverse
            self.reactions = self.reactions - mending
            force = force - DoubleDouble(mending) @ rows
            violation = -(rows @ z - self.binding.values).rounded()
        sse = math.fsum(each for each, _ in sums)
        return Imbalance(
            sse, pull.rounded(), force.rounded(), violation, -2 * self.reactions.rounded()
        )

    def _sums(self, rows: RowBlock, z: DoubleDouble) -> tuple[float, DoubleDouble]:
        """rᵀWr and XᵀWr over these rows."""
        basis, roots = self.model.basis, rows.sqrt_weights
        is_even = roots is None or roots.max() <= _EVEN * roots.min()
        design = basis.design if self.is_slight and is_even else basis.precise_design
        columns: Any = design(rows.inputs, len(rows.y))
        sliced = Sliced.of(columns) if self.is_mild and is_even else None
        residuals = weighted = (sliced.times(-z) if sliced else columns @ -z) + rows.y
        if (given := rows.weighting) is not None:
            weighted = residuals / given / given if rows.is_sigma else residuals * given
        pull = sliced.transpose_times(weighted) if sliced else weighted @ columns
        return float((residuals.hi * weighted.hi).sum()), pull

    def _shrinkage(self, z: DoubleDouble) -> DoubleDouble | float:
        """λDᵀDz."""
        problem, transform = self.problem, self.model.basis.precise_transform
        if problem.penalty is None or not problem.strength:
            return 0.0
        if self.model.curvature is not None:
            pull: DoubleDouble = penalty_pull(problem.penalty, z)
        else:
            rows = self.model.shrinkage(problem.data)
            pull = transform.working_rows(penalty_pull(rows, transform.reported(z)))
        return pull * problem.strength
