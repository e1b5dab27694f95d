"""The plain members of a stack, each with the `Findings` that a batch reports and checks read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress, repeat
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from clsqfit.arrays import Bools, Floats
from clsqfit.inference.covariance import Covariance
from clsqfit.inference.fitted import Fitted
from clsqfit.inference.goodness import Totals, statistics_from
from clsqfit.language.tree import X
from clsqfit.model.basis import Basis
from clsqfit.reading.table import Table
from clsqfit.report.errors import error_notes
from clsqfit.result.checks import run_check
from clsqfit.result.curve import Curve
from clsqfit.result.record import Record
from clsqfit.result.schema import (
    CheckResult,
    CoefficientResult,
    Data,
    Input,
    OtherMinimum,
    Outlier,
    RowCounts,
    Value,
)
from clsqfit.result.values import values_of
from clsqfit.spec.keys import Spec
from clsqfit.stack.derived import Derived, Figures, derived_of
from clsqfit.stack.linear import Solutions
from clsqfit.stack.rows import Stack
from clsqfit.statistics import Statistics


class Member(Struct, frozen=True, eq=False, dict=True):
    """What all the members have in common is taken from the `pilot`, which was fitted alone."""

    pilot: Fitted
    fits: "Fits"
    index: int  # its place among those
    table: Table
    rows: RowCounts
    statistics: Statistics
    estimates: list[float]
    std_errors: list[float]
    extent: tuple[float, float] | None
    baseline: Record | None
    # These are None where the stack has left the values or the checks to the member itself.
    value_figures: list[tuple[float, float]] | None = None  # each value, with its error
    extrapolated: list[bool] = []  # for each value
    subjects: list[float] | None = None  # of the checks, which all pass

    cv = errors = None
    outlier_count = 0
    outliers: ClassVar[list[Outlier]] = []
    other_minima: ClassVar[list[OtherMinimum]] = []

    @property
    def is_bare(self) -> bool:
        """Whether there is nothing to say of it that is not so of every other in its file."""
        has_tests = self.statistics.lack_of_fit_p is not None or self.asked.absolute_sigma
        has_values = self.value_figures is not None or not self.pilot.values
        is_settled = has_values and (self.subjects is not None or not self.asked.checks)
        return is_settled and not (self.rows.skipped or (has_tests and any(error_notes(self))))

    @cached_property
    def data(self) -> Data:
        y, table = self.fits.stack.y[self.index], self.table
        return replace(self.pilot.data, file=table.location, y_extent=_ends(y), reading=table.notes)

    @cached_property
    def curve(self) -> Curve:
        stack, found, i, spec = self.fits.stack, self.fits.found, self.index, self.asked
        model, roots = self.pilot.estimate.setup.model, stack.sqrt_weights[i, : self.rows.used]
        scale = 1.0 if spec.absolute_sigma else self.statistics.residual_sd
        others = (node for node in model.basis.inputs if node != X)
        return Curve(
            basis=self.fits.basis_at(self.fits.reported[i]),
            z=found.z[i],
            coefficients=self.fits.reported[i],
            factor=found.factor[i],
            scale=scale,
            scatter=scale,
            typical_sigma=1.0 if stack.weighting is None else float(np.median(1 / roots)),
            dof=math.inf if spec.absolute_sigma else self.statistics.dof,
            level=spec.level,
            range=model.definition.x_range or self.extent,
            extent=self.extent,
            inputs=[Input(node.name, *_ends(stack.inputs[node][i])) for node in others],
            inverts_band=True,
        )

    @property
    def asked(self) -> Spec:
        return self.pilot.asked

    @property
    def spec(self) -> dict[str, Any]:
        return self.pilot.spec

    @property
    def coefficients(self) -> list[CoefficientResult]:
        """Without intervals, which no batch shows."""
        figures = zip(self.estimates, self.std_errors, strict=True)
        return [
            CoefficientResult(each.name, each.term, value, error, None, None, None, None)
            for each, (value, error) in zip(self.curve.basis.coefficients, figures, strict=True)
        ]

    @cached_property
    def values(self) -> list[Value]:
        if self.value_figures is not None:
            own = zip(self.pilot.values, self.value_figures, self.extrapolated, strict=True)
            return [Value(v.name, v.text, *pair, None, None, beyond) for v, pair, beyond in own]
        derived = self.pilot.estimate.setup.model.definition.layout.values
        return values_of(self, derived, self.asked.values, self.baseline, with_intervals=False)

    @cached_property
    def checks(self) -> list[CheckResult]:
        """None of them speaks of single rows, so they need no residuals."""
        spec = self.asked
        if self.subjects is not None:
            own = zip(spec.checks, self.subjects, strict=True)
            return [CheckResult(tree.typed, True, subject, []) for tree, subject in own]
        return [
            run_check(tree, self, self.baseline, spec.date_format, partial(iter, ()))
            for tree in spec.checks
        ]


class Fits(NamedTuple):
    """The fits of a stack that are to be reported. Each array has an entry for each member."""

    stack: Stack
    found: Solutions
    basis_at: Callable[[Floats], Basis]  # given a member's reported coefficients
    reported: Floats
    unit_errors: Floats
    lack_of_fit_p: Sequence[float | None]

    def take(self, which: Bools) -> "Fits":
        lack = list(compress(self.lack_of_fit_p, which))
        stack, found = self.stack.take(which), self.found.take(which)
        return Fits(
            stack, found, self.basis_at, self.reported[which], self.unit_errors[which], lack
        )


def members(
    fits: Fits, pilot: Fitted, tables: Sequence[Table], tallies: Sequence[RowCounts]
) -> Iterator[tuple[int, Member]]:
    """Each member, with the position of its table."""
    stack, found, definition = fits.stack, fits.found, pilot.estimate.setup.model.definition
    parameters, is_sigma = found.reach.shape[1], definition.binding.is_sigma
    dofs = stack.counts - float(parameters)
    scales = np.ones(len(dofs)) if pilot.asked.absolute_sigma else np.sqrt(found.sse / dofs)
    errors = fits.unit_errors * scales[:, None]
    # The statistics ask nothing of a covariance but its degrees of freedom.
    covariances = {dof: Covariance(np.empty(0), parameters, dof) for dof in {*dofs.tolist()}}
    statistics = map(
        statistics_from,
        _totals(stack, found),
        map(covariances.__getitem__, dofs.tolist()),
        repeat(is_sigma),
        fits.lack_of_fit_p,
    )
    extents = _each_ends(stack.inputs[X]) if definition.x else [None] * len(dofs)
    own = zip(statistics, fits.reported.tolist(), errors.tolist(), extents, strict=True)
    # Thousands of members wait for their turn, so they keep nothing that only the screen needed.
    fits = fits._replace(found=found._replace(reach=np.empty(0), residuals=np.empty(0)))
    places = stack.members.tolist()
    made = [
        Member(pilot, fits, i, tables[at], tallies[at], *each, pilot.baseline)
        for i, (at, each) in enumerate(zip(places, own, strict=True))
    ]
    if made and (pilot.values or pilot.asked.checks):
        ends = np.array(extents) if definition.x else None
        roots = found.factor * scales[:, None, None]
        figures = Figures([*made], found.z, roots, fits.reported, errors, ends)
        made = list(_with_derived(made, derived_of(figures, pilot.asked.checks)))
    return zip(places, made, strict=True)


def _with_derived(made: list[Member], derived: Derived) -> Iterator[Member]:
    columns = (each.tolist() for each in derived)
    for member, values, errors, beyond, has_values, subjects, has_passed in zip(
        made, *columns, strict=True
    ):
        yield replace(
            member,
            value_figures=list(zip(values, errors, strict=True)) if has_values else None,
            extrapolated=beyond,
            subjects=subjects if has_passed else None,
        )


def _ends(values: Floats) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _each_ends(values: Floats) -> list[Any]:
    return list(zip(values.min(axis=1).tolist(), values.max(axis=1).tolist(), strict=True))


def _totals(stack: Stack, found: Solutions) -> Iterator[Totals]:
    roots, target = stack.sqrt_weights, stack.y * stack.sqrt_weights
    weight, real = np.vecdot(roots, roots), np.where(roots > 0, roots, 1.0)
    deviations = (stack.y - (np.vecdot(target, roots) / weight)[:, None]) * roots
    columns = (
        stack.counts,
        weight,
        2 * np.log(real).sum(axis=1) if stack.weighting is not None else 0 * weight,
        found.sse,
        np.abs(found.residuals / real).max(axis=1),
        np.vecdot(target, target),
        np.vecdot(deviations, deviations),
    )
    return map(Totals, *(each.tolist() for each in columns), _each_ends(stack.y))
