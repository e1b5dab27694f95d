"""Profile intervals for the parameters of a formula, as from R's `confint`.

Hold one parameter at θ and fit the others. The objective then exceeds its least by τ(θ)² in units
of the variance, and the interval ends where τ is t. For a linear model τ is a straight line, so the
secant method starts from the textbook's end and needs few steps. Each fit starts on the line
through the last two.

Where the errors allow for more than the textbook's, the unit of variance is that which gives the
parameter its standard error. A robust fit is profiled as the least-squares fit to its
pseudo-values, the curve plus the pulls ψ(r) over the mean of ψ′, which has the same minimum.
Very many rows are profiled as the means of their cells, whose objective has nearly the same shape.
"""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from clsqfit.arrays import Floats
from clsqfit.errors import ClsqfitError
from clsqfit.estimators.base import Held, Setup
from clsqfit.estimators.design import Design, Part
from clsqfit.estimators.least_squares import LeastSquares
from clsqfit.estimators.nonlinear import knowledge
from clsqfit.estimators.nonlinear.gauss_newton import (
    Stuck,
    descend,
    objective,
    point_of,
    tangent_setup,
)
from clsqfit.inference.coarse import coarse_of
from clsqfit.inference.residuals import Diagnostics
from clsqfit.inference.screening import Pools
from clsqfit.language.tree import X
from clsqfit.model.tangent import TangentModel, Tangents
from clsqfit.rows.rows import RowBlock
from clsqfit.rows.store import Store
from clsqfit.solver.failures import Conflict, Unsolvable
from clsqfit.solver.triangle import row_norms

# A last step of the secant method that is this share of the reach leaves about its 1.6th power.
_CLOSE = 1e-3
_SETTLED = 3e-3  # of each reach: after so short a step, the tangent's objective is good enough
_PLAIN_STEPS = 6  # of Gauss and Newton, before the careful descent takes over
_GROWTH = 4.0  # the most by which one step lengthens the reach
_UNBOUNDED = 1e3  # of the textbook's reach: a profile that is still low here has no end
_MOST_STEPS = 30
# If the formula departs from its tangent by less than this share of the move, the textbook's ends
# stand. With many rows, where each step is a long pass, the second share applies.
_STRAIGHT, _NEARLY_STRAIGHT, _MANY_ROWS = 1e-5, 1e-2, 20_000


def profiled(
    fit: Diagnostics, pools: Pools | None, factor: Floats, reach: Floats, ends: Floats
) -> Floats:
    """`ends` (2 × coefficients) with those of the formula's parameters replaced.

    `factor` is the textbook's F, and `reach` is t times each coefficient's standard error. An end
    that the rows do not bound is infinite.
    """
    model = fit.estimate.setup.model
    assert isinstance(model, TangentModel)
    profile, ends, basis = _Profile(fit, pools, model.tangents, factor), ends.copy(), model.basis
    limits = {each.name: pair for each, pair in knowledge.bounds(model.tangents).items()}
    stated = np.abs(fit.estimate.problem.inequalities.values)
    # A family's own coefficients, such as a spline's, are many and say little. They are left.
    named = {each.name for each in model.definition.layout.coefficients if each}
    for position, row in enumerate(basis.transform.reported(factor)):
        name = basis.coefficients[position].name
        if not (reach[position] > 0 and row.any()):
            continue
        move = factor @ row * reach[position] / (row @ row)  # of z, to the textbook's upper end
        if not (name in named or position in model.tangents.positions) or profile.is_straight(move):
            continue
        rise = float(reach[position] ** 2 / (row @ row))
        for side, sign in enumerate((-1, 1)):
            bound = limits.get(name, (-math.inf, math.inf))[side]
            if abs(ends[side, position]) in stated:  # The tangent's interval ended on a bound.
                bound = ends[side, position]
            ends[side, position] = profile.end(position, sign * move, rise, bound)
    return ends


class _Profile(Struct, frozen=True, eq=False, dict=True):
    """The fits of one formula with a parameter held."""

    fit: Diagnostics
    pools: Pools | None
    tangents: Tangents
    factor: Floats

    def is_straight(self, move: Floats) -> bool:
        """Judged on the sample of the rows, so that it costs no pass."""
        setup = self.fit.estimate.setup
        if self.fit.estimate.noise and setup.data.rows <= _MANY_ROWS:
            return False  # Its loss may bend where the formula does not.
        sample, fixed = setup.design.rows.sample, self.tangents.fixed.basis.size
        here, there = (
            self.tangents.basis(point).design(sample.inputs, len(sample.y))
            for point in (self._best, self._best + move[fixed:-1])
        )
        change = here @ move
        departure = there[:, -1] - here[:, -1] - here[:, fixed:] @ move[fixed:]
        weights = 1.0 if sample.sqrt_weights is None else sample.sqrt_weights
        bent, moved = row_norms(np.array([departure, change]) * weights)
        return bool(
            bent <= moved * (_NEARLY_STRAIGHT if setup.data.rows > _MANY_ROWS else _STRAIGHT)
        )

    def end(self, position: int, move: Floats, rise: float, bound: float) -> float:
        """Where the objective has risen by `rise`. Distances are in units of the textbook's."""
        transform = self.fit.estimate.setup.model.basis.transform
        start, unit = (float(transform.reported(each)[position]) for each in (self.fit.z, move))
        trend = move[self.tangents.fixed.basis.size : -1]
        wall = (bound - start) / unit
        inside, outside, is_lost = 0.0, math.inf, False
        last, last_height, point, distance = 0.0, 0.0, self._best, min(1.0, wall)
        for _ in range(_MOST_STEPS):
            if inside >= wall - 1e-9:  # The estimate itself meets a bound only to rounding.
                return bound
            guess = point + (distance - last) * trend
            value = bound if distance == wall else start + distance * unit
            try:
                level, reached = self._lowest(guess, position, value, rise)
            except (Unsolvable, ClsqfitError) as failure:
                # Beyond a constraint or the formula's domain, the interval ends at that edge.
                outside, is_lost = distance, not isinstance(failure, Conflict | ClsqfitError)
                distance = (inside + outside) / 2
                if outside - inside < _CLOSE**2:
                    break
                continue
            height = math.sqrt(max(level - self._least, 0) / rise)
            inside, outside = (distance, outside) if height < 1 else (inside, distance)
            slope = (height - last_height) / (distance - last)
            trend = (reached - point) / (distance - last)
            last, last_height, point, is_lost = distance, height, reached, is_lost and height < 1
            distance += (1 - height) / slope if slope > 0 else math.inf
            if abs(distance - last) <= _CLOSE * last and abs(1 - height) <= 10 * _CLOSE:
                return float(start + min(distance, wall) * unit)
            if inside > _UNBOUNDED:
                return bound
            distance = min(distance, _GROWTH * last, wall)
            if not inside < distance < outside and inside < wall:
                distance = (
                    (inside + outside) / 2 if outside < math.inf else min(_GROWTH * last, wall)
                )
            if distance == last and inside < wall:
                break
        return bound if is_lost or outside == math.inf else float(start + outside * unit)

    def _lowest(
        self, point: Floats, position: int, value: float, rise: float
    ) -> tuple[float, Floats]:
        """The least objective with this coefficient held, and the formula's parameters there."""
        fixed, noise = self.tangents.fixed.basis.size, self.fit.estimate.noise
        setup, held = self._setup, set[int]()
        if position in self.tangents.positions:
            held = {self.tangents.positions.index(position)}
            point[list(held)] = value
        else:  # It multiplies a term of fixed shape.
            setup = replace(setup, held=Held([position], np.array([value])))
        first = setup = tangent_setup(setup, self.tangents, point, held)
        reaches = math.sqrt(rise) * row_norms(self.factor[fixed:-1])
        last, start, inner = math.inf, self.fit.z, noise or LeastSquares()
        try:
            for _ in range(_PLAIN_STEPS):
                estimate = inner.step(replace(setup, start=start))
                z = estimate.solution.z
                reached = point_of(setup) + z[fixed:-1]
                size = np.max(np.abs(z[fixed:-1][reaches > 0] / reaches[reaches > 0]), initial=0)
                if noise:  # Its weights depend on the terms of fixed shape, which must settle too.
                    size = np.linalg.norm(estimate.setup.data.design @ (z - start)) / rise**0.5
                    start = np.concatenate([z[:fixed], start[fixed:]])
                    estimate = replace(estimate, misfit=self.fit.estimate.misfit)
                if size <= _SETTLED:
                    if (level := objective(estimate, setup, z)) < math.inf:
                        return level, reached
                    break
                if size > last:
                    break
                setup, last = tangent_setup(setup, self.tangents, reached, held), size
        except (Unsolvable, ClsqfitError):
            pass  # A whole step went too far, which the descent guards against.
        try:
            estimate = descend(first, inner, self.tangents, point, held)
        except Stuck as failure:  # The others run off to a limit, whose level is what counts.
            if noise or failure.sse > self._least + rise:
                raise
            return failure.sse, point
        return objective(estimate, estimate.setup, estimate.solution.z), point_of(estimate.setup)

    @cached_property
    def _best(self) -> Floats:
        return point_of(self.fit.estimate.setup)

    @cached_property
    def _least(self) -> float:
        return objective(replace(self.fit.estimate, loss=None), self._setup, self.fit.z)

    @cached_property
    def _setup(self) -> Setup:
        """The fit as one by least squares, to as few rows as will serve."""
        estimate, z = self.fit.estimate, self.fit.z
        design, loss, slope = estimate.setup.design, estimate.loss, 1.0
        coarse = None if estimate.noise else coarse_of(self.fit, self.factor, self.pools)
        if not (loss or coarse):
            return estimate.setup
        if loss:
            slopes = design.map(lambda part: float(loss.slope(part.residuals(z)).sum()))
            slope = math.fsum(slopes) / design.rows.count

        def pseudo_values(part: Part) -> RowBlock:
            pulls = coarse.pulls if coarse else self.fit.pulls(part.residuals(z))
            return part.rows._replace(y=(z @ part.columns + pulls / slope) / part.sqrt_weights)

        blocks, rows = Store[RowBlock](), design.rows
        for block in [pseudo_values(coarse.middles)] if coarse else design.map(pseudo_values):
            blocks.append(block, block.y.nbytes * (1 + len(block.inputs)))
        if coarse:
            rows = replace(rows, count=len(coarse.pulls), x=X)
        design = Design(design.model, replace(rows, blocks=blocks))
        return replace(estimate.setup, design=design, data=design.reduce())
