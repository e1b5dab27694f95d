"""A fit that has its rows. What takes another pass or another solve waits until it is read."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Bools, Floats
from clsqfit.estimators.base import Estimate
from clsqfit.estimators.explain import explain
from clsqfit.estimators.refinement import Coefficients, refined, unit_errors
from clsqfit.inference import description
from clsqfit.inference.allowance import asked_of
from clsqfit.inference.audit import Audit, without
from clsqfit.inference.covariance import Covariance, Scatter, covariance_of, scatter_of
from clsqfit.inference.goodness import lack_of_fit, statistics_of
from clsqfit.inference.residuals import Diagnostics, Extremes
from clsqfit.inference.uncertainty import Uncertainty, uncertainty_of
from clsqfit.language.tree import X
from clsqfit.numerics.student import critical_value, p_values
from clsqfit.result.checks import run_check
from clsqfit.result.curve import Curve
from clsqfit.result.record import Record
from clsqfit.result.residuals import Pattern, Residuals
from clsqfit.result.schema import (
    CheckResult,
    CoefficientResult,
    ConstraintResult,
    CrossValidation,
    Data,
    Errors,
    Input,
    OtherMinimum,
    Outlier,
    RowCounts,
    Value,
    defined,
)
from clsqfit.result.values import values_of
from clsqfit.solver.failures import Unsolvable
from clsqfit.spec.keys import Spec
from clsqfit.statistics import Statistics
from clsqfit.threads import blas_for

_PINNED = 1e-14  # of the sum of its terms: a direction that moves a coefficient by less does not


class Fitted(Struct, frozen=True, eq=False, dict=True):
    """It has the attributes of a `Record`, each computed on demand. Make one with `infer`."""

    estimate: Estimate
    covariance: Covariance
    solved: Coefficients
    unit_errors: Floats
    scatter: Scatter
    asked: Spec
    cv: CrossValidation | None
    baseline: Record | None
    is_brief: bool = False  # whether values go without intervals, which may take further fits

    @cached_property
    def record(self) -> Record:
        """Everything, computed now."""
        definition = self.estimate.setup.model.definition
        loose = self._unconstrained if definition.constraints else None
        return Record(
            rows=self.rows,
            coefficients=self.coefficients,
            values=self.values,
            other_minima=self.other_minima,
            constraints=self.constraints,
            regularization=description.regularization(self.estimate),
            statistics=self.statistics,
            cv=self.cv,
            checks=self.checks,
            outlier_count=self.outlier_count,
            outliers=self.outliers,
            robust=definition.spec.robust if self.estimate.loss else None,
            errors=self.errors,
            data=self.data,
            spec=self.spec,
            curve=self.curve,
            unconstrained=loose and self.curve.moved_to(loose.z, loose.reported),
            pattern=self.pattern,
        )

    @property
    def spec(self) -> dict[str, Any]:
        return self.asked.written

    @property
    def rows(self) -> RowCounts:
        rows = self.estimate.setup.design.rows
        return RowCounts(rows.count, rows.skipped, rows.skipped_lines, rows.filtered)

    @cached_property
    def data(self) -> Data:
        return description.data(
            self.estimate.setup.model.definition, self.estimate.setup.design.rows
        )

    @cached_property
    def curve(self) -> Curve:
        return self._plain_curve()

    def _plain_curve(self) -> Curve:
        basis, rows = self.estimate.setup.model.basis, self.estimate.setup.design.rows
        found, allowance, region = self.uncertainty, self.uncertainty.allowance, None
        if found.has_region and self.scatter.scale > 0:
            from clsqfit.inference.feasible import region_of

            root = self.scatter.scale * found.factor
            region = region_of(self.estimate, self.solved.z, root, found.dof)
        return Curve(
            basis=basis,
            z=self.solved.z,
            coefficients=self.solved.reported,
            factor=found.factor,
            scale=defined(self.scatter.scale),
            scatter=defined(allowance.new_sd if allowance else self.scatter.sd),
            typical_sigma=self._typical_sigma(),
            dof=found.dof,
            level=self.asked.level,
            range=rows.range_of(X) if rows.x else None,
            extent=rows.extent(X) if rows.x else None,
            inputs=[Input(node.name, *rows.extent(node)) for node in basis.inputs if node != X],
            scatter_dof=allowance.new_dof if allowance else None,
            shape=allowance.shape if allowance else None,
            region=region,
            neighbours=list(found.neighbours),
            largest_error=self._largest_error() if len(basis.inputs) > 1 else None,
            inverts_band=True,
        )

    @cached_property
    @np.errstate(all="ignore")
    def uncertainty(self) -> Uncertainty:
        with blas_for(self.estimate.setup.model.basis.size):
            return uncertainty_of(self.diagnostics, self.seen, self.solved.reported)

    @cached_property
    def errors(self) -> Errors | None:
        return self._allowed_for()

    def _allowed_for(self) -> Errors | None:
        found = self.uncertainty
        if (allowance := found.allowance) is None:
            return None
        plain, wide = map(self._unit_errors, (found.plain, found.factor))
        factors = wide[plain > 0] / plain[plain > 0] if plain.any() else np.ones(1)
        ratio = None
        if allowance.shape:
            heights = allowance.shape.heights
            ratio = max(heights) / min(heights)
        is_stated = self.estimate.setup.model.definition.spec.errors != ("auto",)
        changes = float(factors.min()), float(factors.max())
        return Errors(allowance.correlation, ratio, changes, is_stated)

    @cached_property
    def std_errors(self) -> Floats:
        """Zero for a coefficient that equalities pin; NaN if only its bound determines it."""
        found = self.uncertainty
        factor = found.factor
        if found.neighbours:
            steps = sum(np.outer(each.shift, each.factor) for each in found.neighbours)
            factor = np.column_stack([factor, steps])
        units = self._unit_errors(factor)
        errors = np.where(units > 0, self.scatter.scale * units, 0.0)
        if len(self.estimate.solution.active.values) and not found.has_region:
            errors[(units == 0) & self._movable()] = np.nan
        return errors

    @cached_property
    @np.errstate(all="ignore")
    def coefficients(self) -> list[CoefficientResult]:
        estimates, errors, dof = self.solved.reported, self.std_errors, self.uncertainty.dof
        p = p_values(dof, np.where(errors > 0, estimates / errors, np.nan))
        loose = self._unconstrained.reported if self._unconstrained else np.nan * estimates
        figures = np.array([errors, *self._interval_ends(), p, loose]).T.tolist()
        terms = self.estimate.setup.model.basis.coefficients
        return [
            CoefficientResult(each.name, each.term, value, *map(defined, rest))
            for each, value, rest in zip(terms, estimates.tolist(), figures, strict=True)
        ]

    def _interval_ends(self) -> Floats:
        estimates, basis, found = self.solved.reported, self.curve.basis, self.uncertainty
        reach = critical_value(found.dof, 1 - self.asked.level) * self.std_errors
        ends = np.array([estimates - reach, estimates + reach])
        if self.curve.region:
            rows = basis.transform.working_rows(np.eye(len(estimates))[moving := reach > 0])
            ends[:, moving] = self.curve.intervals(rows, estimates[moving])[2:]
        # The loss of a linear program has no curvature by which to read a profile.
        if basis.formula and "profile" in self.estimate.allows and not self.estimate.within:
            from clsqfit.inference.profile import profiled

            ends = profiled(self.diagnostics, self.seen.pools, found.plain, reach, ends)
        return ends

    def _unit_errors(self, factor: Floats) -> Floats:
        if factor is self.covariance.factor:
            return self.unit_errors
        return unit_errors(self.estimate.setup.model.basis, factor)

    @cached_property
    @np.errstate(all="ignore")
    def constraints(self) -> list[ConstraintResult]:
        return Audit(self.estimate, self.solved.multipliers, self.errors is not None).results()

    @cached_property
    def values(self) -> list[Value]:
        derived = self.estimate.setup.model.definition.layout.values
        return values_of(self, derived, self.asked.values, self.baseline, not self.is_brief)

    @property
    def other_minima(self) -> list[OtherMinimum]:
        names = [each.name for each in self.estimate.setup.model.basis.coefficients]
        return [
            OtherMinimum(dict(zip(names, each.coefficients.tolist(), strict=True)), each.sse)
            for each in self.estimate.rivals
        ]

    @cached_property
    def statistics(self) -> Statistics:
        seen = self.seen
        lack = lack_of_fit(self.estimate, self.covariance, seen)
        return statistics_of(self.estimate, self.covariance, self.solved.sse, seen.largest, lack)

    @property
    def outlier_count(self) -> int | None:
        return self._extremes.outlier_count

    @property
    def outliers(self) -> list[Outlier]:
        return self._extremes.outliers

    @cached_property
    def checks(self) -> list[CheckResult]:
        spec = self.asked
        return [
            run_check(tree, self, self.baseline, spec.date_format, self.residuals)
            for tree in spec.checks
        ]

    def residuals(self) -> Iterator[Residuals]:
        """Those of every row, a part at a time."""
        return self._judge.residuals()

    def pattern(self) -> Pattern:
        from clsqfit.inference.pattern import pattern_of  # Only a plot needs it.

        return pattern_of(self._judge, self.seen.sample)

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(
            self.estimate, self.solved.z, self.covariance, self.scatter, self.asked.outlier_alpha
        )

    @cached_property
    @np.errstate(all="ignore")
    def seen(self) -> Extremes:
        """The one pass over the residuals that clean rows need."""
        with blas_for(self.estimate.setup.model.basis.size):
            return self.diagnostics.extremes()

    @property
    def _judge(self) -> Diagnostics:
        """The residuals, against the scatter that was found in them."""
        if (allowance := self.uncertainty.allowance) is None:
            return self.diagnostics
        return self.diagnostics._replace(scatter=allowance.scatter, shape=allowance.shape)

    @cached_property
    @np.errstate(all="ignore")
    def _extremes(self) -> Extremes:
        allowance = self.uncertainty.allowance
        is_same = allowance is None or allowance.scatter is self.scatter
        return self.seen if is_same else self._judge.rejudged(self.seen)

    def _typical_sigma(self) -> float:
        rows = self.estimate.setup.design.rows
        if rows.sample.weighting is None:
            return 1.0
        return float(np.median(1 / rows.gather(lambda block: block.sqrt_weights)))

    def _largest_error(self) -> float:
        is_weighted = self.estimate.setup.design.rows.sample.weighting is not None
        if self.uncertainty.factor is self.covariance.factor and not is_weighted:
            return self.seen.largest_error
        return self.diagnostics.largest_error(self.uncertainty.factor)

    @cached_property
    @np.errstate(all="ignore")
    def _unconstrained(self) -> Coefficients | None:
        """The fit with no constraints, if the rows alone determine one."""
        model = self.estimate.setup.model
        if "profile" not in self.estimate.allows:
            return None
        if not model.definition.constraints:
            return self.solved
        loose = without(self.estimate, range(len(model.definition.constraints)))
        return (
            refined(loose, unit_errors(loose.setup.model.basis, loose.solution.factor))
            if loose
            else None
        )

    def _movable(self) -> Bools:
        """The coefficients that the equalities and the subspace alone leave free."""
        basis, null_space = self.estimate.setup.model.basis, self.estimate.problem.null_space
        directions = null_space.along(np.eye(basis.size))
        rounding = _PINNED * basis.transform.absolute().reported(np.abs(directions))
        return np.asarray((np.abs(basis.transform.reported(directions)) > rounding).any(axis=1))


def infer(
    estimate: Estimate, spec: Spec, cv: CrossValidation | None, baseline: Record | None
) -> Fitted:
    """The little that every use of a fit needs: its final coefficients and their covariance."""
    asked_of(estimate)  # Errors that cannot be had are bad input, and are refused now.
    try:
        covariance = covariance_of(estimate)
    except Unsolvable as failure:
        raise explain(failure, estimate.setup) from None
    errors = unit_errors(estimate.setup.model.basis, covariance.factor)
    solved = refined(estimate, errors)
    scatter = scatter_of(estimate, covariance, solved.sse)
    fitted = Fitted(estimate, covariance, solved, errors, scatter, spec, cv, baseline)
    if estimate.noise:
        from clsqfit.inference.noise import under_noise

        return under_noise(fitted)
    return fitted
