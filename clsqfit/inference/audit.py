"""What each constraint costs: whether it binds, its multiplier, and the fit without it.

A constraint's tension is the distance between its two sides in the fit without it, in that fit's
standard errors. It is how strongly the data dispute the constraint.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Floats
from clsqfit.estimators import refit
from clsqfit.estimators.base import Estimate
from clsqfit.inference.allowance import allowance_of
from clsqfit.inference.residuals import diagnostics_of
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.tree import X, variables
from clsqfit.model.constraints import Constraint, Imposed
from clsqfit.model.quantities import Quantities, derivative_order
from clsqfit.model.terms import positions_named
from clsqfit.result.schema import ConstraintResult, Mark, defined
from clsqfit.solver.failures import Unsolvable
from clsqfit.solver.solve import multipliers
from clsqfit.solver.triangle import row_norms

_SAME_X = 1e-14  # of the interval's size and place: the hair by which a grid avoids a corner


def without(estimate: Estimate, dropped: Iterable[int]) -> Estimate | None:
    """The fit without the constraints at these positions, if the rest determine one."""
    try:
        return refit(estimate.setup, dropped=frozenset(dropped))
    except Unsolvable:
        return None


class Audit(Struct, frozen=True, eq=False, dict=True):
    """The constraints of one fit."""

    estimate: Estimate
    refined_multipliers: Floats | None
    has_allowance: bool  # whether the fit's errors are serial or uneven

    def results(self) -> list[ConstraintResult]:
        model = self.estimate.setup.model
        links: list[list[Imposed]] = [[] for _ in model.definition.constraints]
        for each in model.imposed:
            links[each.constraint].append(each)
        return list(map(self._result, model.definition.constraints, links))

    @cached_property
    def _quantities(self) -> Quantities:
        model, rows = self.estimate.setup.model, self.estimate.setup.design.rows
        return Quantities(model.basis, rows.range_of(X) if rows.x else None)

    @cached_property
    def _binding(self) -> dict[int, float]:
        """The multiplier of each row that binds, by its owner."""
        problem, solution = self.estimate.problem, self.estimate.solution
        owners = np.concatenate([problem.equalities.owners, solution.active.owners])
        found = self.refined_multipliers
        found = multipliers(problem, solution) if found is None else found
        return dict(zip(owners.tolist(), found.tolist(), strict=True))

    def _result(self, constraint: Constraint, links: list[Imposed]) -> ConstraintResult:
        marks = list(dict.fromkeys(self._marks(constraint)))
        if constraint.everywhere:
            touches, stretches = self._contacts(constraint, links)
            return ConstraintResult(
                constraint.text, bool(touches), touches=touches, stretches=stretches, marks=marks
            )
        if any(len(each.relations.values) > 1 for each in links):
            held = self._at_bound(links)
            return ConstraintResult(constraint.text, bool(held), at_bound=held)

        def slack(each: Imposed) -> float:
            return float(
                each.relations.rows[0] @ self.estimate.solution.z - each.relations.values[0]
            )

        # Of a chain such as 0 <= gain <= 1, report the link that is nearest its bound.
        binding = [each for each in links if each.relations.owners[0] in self._binding]
        link = binding[0] if binding else min(links, key=slack)
        multiplier = (link.link.sense or 1) * self._binding.get(link.relations.owners[0], 0.0) + 0.0
        loose = without(self.estimate, [link.constraint]) if binding else self.estimate
        left, tension = self._dispute(link, loose) if loose else (None, None)
        return ConstraintResult(
            constraint.text, bool(binding), multiplier, left, tension, marks=marks
        )

    def _dispute(self, imposed: Imposed, loose: Estimate) -> tuple[float, float | None]:
        """The relation's left side in the fit without it, and its tension."""
        # A formula's rows are those of its tangent at that fit.
        model = loose.setup.model
        relation = next(each.relations for each in model.imposed if each.link is imposed.link)
        z, factor = loose.solution.z, self._root(loose)
        side = Quantities(model.basis, model.x_range).rows(imposed.link.left)
        left = float(side.rows[0] @ z + side.offset[0])
        error = float(row_norms(relation.rows @ factor)[0])
        # Where other constraints imply this one, its standard error is only rounding.
        if not error > 64 * np.linalg.norm(relation.noise @ np.abs(factor)):
            return left, None
        return left, defined(abs(relation.rows[0] @ z - relation.values[0]) / error)

    def _root(self, loose: Estimate) -> Floats:
        """The factor of the covariance of a fit without some constraint, with its scale."""
        if loose.noise:
            from clsqfit.inference.fitted import infer  # which itself imports this module

            own = infer(loose, loose.setup.model.definition.spec, None, None)
            return own.uncertainty.factor * own.scatter.scale
        fit = diagnostics_of(loose)
        factor = fit.covariance.factor
        if self.has_allowance and (allowance := allowance_of(fit, factor, fit.extremes())):
            factor = factor @ allowance.mix
        return factor * fit.scatter.scale

    def _contacts(
        self, constraint: Constraint, links: list[Imposed]
    ) -> tuple[list[float], list[tuple[float, float]]]:
        """The points, and the stretches, at which a relation over an interval binds."""
        low, high = self._quantities.interval(constraint.tree, constraint.ends)
        if any(not each.link.sense for each in links):
            return [low, high], [(low, high)]
        breaks = np.array(self._quantities.breaks(constraint.links[0].difference, low, high, False))

        def tidy(x: float) -> float:
            nearest = float(breaks[np.abs(breaks - x).argmin()])
            return nearest if abs(nearest - x) <= _SAME_X * (abs(x) + high - low) else x

        owners = [each.relations.owners[0] for each in links]
        contacts = [each for each in self.estimate.solution.contacts if each.owner in owners]
        stretches = sorted((tidy(a), tidy(b)) for each in contacts for a, b in each.stretches)
        points = {tidy(x) for each in contacts for x in each.points}
        return sorted(points.union(*stretches)), stretches

    def _at_bound(self, links: list[Imposed]) -> list[str]:
        """The coefficients that a bound on several of them, such as a >= 0, holds."""
        coefficients, held = self.estimate.setup.model.basis.coefficients, set[int]()
        for each in links:
            names = (quantity for _, quantity in each.link.difference.parts if not quantity.args)
            members = max((positions_named(coefficients, name) for name in names), key=len)
            rows = zip(members, each.relations.owners.tolist(), strict=False)
            held.update(member for member, owner in rows if owner in self._binding)
        return [coefficients[i].name for i in sorted(held)]

    def _marks(self, constraint: Constraint) -> Iterator[Mark]:
        """Where a plot should draw the constraint."""
        quantities = self._quantities
        for link in constraint.links:
            form, bound = link.difference, None
            if len(form.parts) == 1 and not variables([form.offset, form.parts[0][0]]):
                bound = defined(-evaluate(form.offset, {}) / evaluate(form.parts[0][0], {}) + 0.0)
            for _, quantity in form.parts:
                order = derivative_order(quantity)
                if quantity.is_call("integral"):
                    yield Mark("integral", 0, *quantities.interval(quantity, quantity.args[1:]))
                elif order is not None and (point := quantities.point(quantity)) is not None:
                    if not variables([point]):
                        yield Mark("point", order, float(evaluate(point, {})), None, bound)
                    elif point == X:
                        ends = quantities.interval(constraint.tree, constraint.ends)
                        yield Mark("interval", order, *ends, bound)
