"""Each row's residual, and whether it is too large to be chance.

A weighted residual r has the variance σ²·(1 − h), where the leverage is h = ‖Fᵀ·x‖² for the row's
weighted columns x. Its studentized value is r / (σ·√(1 − h)), with σ estimated from the other rows.
A row is an outlier if that passes Bonferroni's bound: Student's t at `outlier_alpha` / n.
Where the scatter is uneven, σ is that at the row itself.
"""

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.estimators import refit
from clsqfit.estimators.base import Estimate
from clsqfit.estimators.design import Part
from clsqfit.inference.cells import MOST_SORTED
from clsqfit.inference.covariance import NO_FREEDOM, Covariance, Scatter, covariance_of, scatter_of
from clsqfit.inference.screening import Pools, Sample, gatherer_for, pools_of
from clsqfit.language.tree import X
from clsqfit.numerics.leverage import leverages
from clsqfit.numerics.student import critical_value
from clsqfit.result.residuals import Residuals
from clsqfit.result.schema import Outlier, ScatterShape, defined
from clsqfit.solver.failures import Unsolvable
from clsqfit.solver.triangle import row_norms

_LISTED = 100
_FEW = 8  # Copying out more than one row in so many costs more than the leverages of them all.
ON_THE_CURVE = 1e-9  # With 1 − h below this the curve must pass through the row, so it is no test.
_ROUNDING = 1e3 * EPS  # of the terms' sizes: a smaller residual is no outlier, even on exact data


class Extremes(NamedTuple):
    """What one pass finds of the largest residuals, and gathers for the tests of them all."""

    largest: float  # unweighted
    outlier_count: int | None  # None if the rows are too few to judge
    outliers: list[Outlier]  # the first of them
    sample: Sample
    pools: Pools | None  # if the rows have an order
    largest_error: float  # the greatest √h, if there are several inputs


class Diagnostics(NamedTuple):
    """The residuals of one fit."""

    estimate: Estimate
    z: Floats
    covariance: Covariance
    scatter: Scatter
    alpha: float  # the chance that clean rows are said to have an outlier
    shape: ScatterShape | None = None  # which multiplies the scatter

    def pulls(self, residuals: Floats) -> Floats:
        """ψ(r), which under least squares is r."""
        loss = self.estimate.loss
        return residuals * loss.weight(residuals) if loss else residuals

    def residuals(self) -> Iterator[Residuals]:
        bound = self.bound()
        return self.estimate.setup.design.map(lambda part: self.judged(part, bound))

    def extremes(self) -> Extremes:
        design, bound = self.estimate.setup.design, self.bound()
        gatherer, has_several = gatherer_for(design.rows), len(design.model.basis.inputs) > 1
        is_exact = has_several or design.rows.count <= _FEW * MOST_SORTED

        def screen(part: Part) -> tuple[float, float, Residuals | None, Sample, Pools | None]:
            heights, picks = self.z @ part.columns, gatherer.picks(part.rows)
            residuals = part.matrix[-1] - heights
            unexplained = self.unexplained(part) if is_exact else None
            if unexplained is None:
                sampled = 1 - leverages(part.columns[:, picks].T, self.covariance.factor)
            else:
                sampled = unexplained[picks]
            sizes = np.abs(residuals)
            is_doubtful = self._may_hold_outlier(part, sizes, unexplained, bound)
            return (
                float((sizes if part.rows.weighting is None else sizes / part.sqrt_weights).max()),
                math.sqrt(1 - unexplained.min()) if has_several and unexplained is not None else 0,
                self.judged(part, bound) if is_doubtful else None,
                gatherer.sample(part, picks, residuals, heights, sampled),
                gatherer.pools(part.rows, self.pulls(residuals)) if gatherer.cells else None,
            )

        largest, largest_error, count, listed = 0.0, 0.0, 0, list[Outlier]()
        pieces, pools = list[Sample](), None
        for size, error, judged, sample, more in design.map(screen):
            largest, largest_error = max(largest, size), max(largest_error, error)
            pieces.append(sample)
            pools = _added(pools, more) if pools and more else more
            if judged:
                flagged = np.flatnonzero(judged.outlier)
                count += len(flagged)
                listed += [_outlier(judged, row) for row in flagged[: _LISTED - len(listed)]]
        if len(pieces) > 1:
            sample = _joined(*pieces)
        if design.rows.order and not pools:
            pools = pools_of(sample.order, self.pulls(sample.residuals))
        outlier_count = None if math.isnan(bound) else count
        return Extremes(largest, outlier_count, listed, sample, pools, largest_error)

    def rejudged(self, seen: Extremes) -> Extremes:
        """What was seen, with the outliers by this scatter. It takes a pass."""
        bound = self.bound()

        def doubtful(part: Part) -> Residuals | None:
            is_doubtful = self._may_hold_outlier(part, np.abs(part.residuals(self.z)), None, bound)
            return self.judged(part, bound) if is_doubtful else None

        _, count, listed = listed_outliers(filter(None, self.estimate.setup.design.map(doubtful)))
        return seen._replace(outlier_count=None if math.isnan(bound) else count, outliers=listed)

    def loose(self) -> "Diagnostics | None":
        """Those of the fit without the constraints, if there are any and the rows determine one."""
        setup = self.estimate.setup
        if not (setup.is_constrained and "profile" in self.estimate.allows):
            return None
        try:
            every = frozenset(range(len(setup.model.definition.constraints)))
            return diagnostics_of(refit(setup, dropped=every))
        except Unsolvable:
            return None

    def _may_hold_outlier(
        self, part: Part, sizes: Floats, unexplained: Floats | None, bound: float
    ) -> bool:
        """It tests |r| / √(1 − h), which is cheaper than the studentized value."""
        scatter, shape = self.scatter, self.shape
        limit = 0.995 * scatter.sd * bound  # The margin is far more than rounding.
        if scatter.is_mean_square:
            limit = 0.995 * scatter.sd * internal_bound(bound, scatter.dof)
        if unexplained is None:
            # Among many rows h is tiny. A bound on it clears nearly all of them, at less cost.
            highest = np.maximum(part.columns.max(axis=1), -part.columns.min(axis=1))
            most = float(highest @ row_norms(self.covariance.factor)) ** 2
            least = math.sqrt(1 - most) * (min(shape.heights) if shape else 1) if most < 1 else 0
            if not len(near := np.flatnonzero(sizes > limit * least)):
                return False
            if _FEW * len(near) < len(sizes):
                part, sizes = part.take(near), sizes[near]
            unexplained = self.unexplained(part)
        if shape:
            fit = self.z @ part.columns / part.sqrt_weights
            sizes = sizes / shape.at(part.rows.inputs.get(X), fit)
        return bool(np.count_nonzero(sizes**2 > limit**2 * unexplained))

    def largest_error(self, factor: Floats) -> float:
        """‖x·F‖ at any unweighted row x, for another F. It takes a pass."""

        def largest(part: Part) -> float:
            return float((row_norms(part.columns.T @ factor) / part.sqrt_weights).max())

        return max(self.estimate.setup.design.map(largest))

    def bound(self) -> float:
        """NaN unless the other rows leave at least one degree of freedom to judge a row by."""
        setup = self.estimate.setup
        if self.scatter.dof < 1 - NO_FREEDOM or self.covariance.dof <= NO_FREEDOM:
            return math.nan
        return critical_value(self.scatter.dof, self.alpha / setup.design.rows.count)

    def unexplained(self, part: Part) -> Floats:
        """1 − h."""
        return 1 - leverages(part.columns.T, self.covariance.factor)

    @np.errstate(all="ignore")
    def judged(self, part: Part, bound: float) -> Residuals:
        rows, scatter, loss = part.rows, self.scatter, self.estimate.loss
        residuals, unexplained = part.residuals(self.z), self.unexplained(part)
        fit = self.z @ part.columns / part.sqrt_weights
        studentized = residuals / np.sqrt(np.where(unexplained > ON_THE_CURVE, unexplained, np.nan))
        if self.shape:
            studentized /= self.shape.at(rows.inputs.get(X), fit)
        if scatter.is_mean_square:
            others = np.maximum(scatter.sd**2 * (scatter.dof + 1) - studentized**2, 0)
            studentized /= np.sqrt(others / scatter.dof)
        else:
            studentized /= scatter.sd
        outlier = np.abs(studentized) > bound
        if outlier.any():
            sizes = np.abs(self.z) @ np.abs(part.columns) / part.sqrt_weights
            outlier &= np.abs(residuals) > _ROUNDING * sizes.max() * part.sqrt_weights
        lines = rows.lines
        return Residuals(
            np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines,
            rows.inputs.get(X),
            rows.y,
            fit,
            None if rows.weighting is None else 1 / part.sqrt_weights,
            studentized,
            outlier,
            loss.weight(residuals) if loss else None,
        )


def diagnostics_of(estimate: Estimate) -> Diagnostics:
    """For a refit, whose coefficients need no refinement."""
    z, setup, covariance = estimate.solution.z, estimate.setup, covariance_of(estimate)
    scatter = scatter_of(estimate, covariance, setup.data.sse(z))
    return Diagnostics(estimate, z, covariance, scatter, setup.model.definition.spec.outlier_alpha)


def listed_outliers(parts: Iterator[Residuals]) -> tuple[float, int, list[Outlier]]:
    """The largest residual, the count of outliers, and the first of them."""
    largest, count, listed = 0.0, 0, list[Outlier]()
    for part in parts:
        flagged = np.flatnonzero(part.outlier)
        largest, count = max(largest, float(np.abs(part.residual).max())), count + len(flagged)
        listed += [_outlier(part, row) for row in flagged[: _LISTED - len(listed)]]
    return largest, count, listed


def _added(first: Pools, second: Pools) -> Pools:
    return Pools(*map(operator.add, first, second))


def _joined(*samples: Sample) -> Sample:
    return Sample(*map(np.concatenate, zip(*samples, strict=True)))


def internal_bound(bound: Any, dof: Any) -> Any:
    """A bound on a residual over the scatter of the other rows, as one over the scatter of all."""
    return np.sqrt((dof + 1) / (1 + dof / bound**2))


def _outlier(part: Residuals, row: int) -> Outlier:
    return Outlier(
        int(part.line[row]),
        None if part.x is None else float(part.x[row]),
        float(part.y[row]),
        float(part.y[row] - part.fit[row]),
        defined(part.studentized[row]),
    )
