"""What each constraint costs: whether it binds, its multiplier, and the fit without it."""

from collections.abc import Callable, Iterator, Set

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.fitting.estimate import Estimate
from clsqfit.fitting.model import Model
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.tree import X, variables
from clsqfit.model.constraints import Constraint, Imposed
from clsqfit.model.quantities import Quantities, derivative_order
from clsqfit.model.terms import positions_named
from clsqfit.result.record import ConstraintResult, Mark, defined
from clsqfit.solver.solve import multipliers
from clsqfit.solver.triangle import column_norms

# The fit without some constraints: its z and the scaled root of its covariance, if it has any.
Refit = Callable[[Set[int]], tuple[Floats, Floats] | None]


class Audit:
    def __init__(self, model: Model, fit: Estimate, refit: Refit, refined: Floats | None) -> None:
        """`refined` are the multipliers, if refinement has found them."""
        self.model, self.fit, self.refit = model, fit, refit
        self.quantities = Quantities(model.basis, model.x_range)
        self.owners = np.concatenate([fit.problem.equalities.owners, fit.solution.active.owners])
        self.multipliers = multipliers(fit.problem, fit.solution) if refined is None else refined

    def results(self) -> list[ConstraintResult]:
        links: list[dict[int, Imposed]] = [{} for _ in self.model.constraints]
        for owner, each in enumerate(self.model.blueprint.imposed):
            links[each.constraint][owner] = each
        return [self._result(position, own) for position, own in enumerate(links)]

    def _result(self, position: int, links: dict[int, Imposed]) -> ConstraintResult:
        constraint = self.model.constraints[position]
        binding = [owner for owner in links if owner in self.owners]
        marks = list(dict.fromkeys(self._marks(constraint)))
        if constraint.everywhere:
            touches, stretches = self._contacts(constraint, links)
            return ConstraintResult(
                constraint.text, bool(touches), touches=touches, stretches=stretches, marks=marks
            )
        if any(len(each.relations.values) > 1 for each in links.values()):
            return ConstraintResult(constraint.text, bool(binding), at_bound=self._at_bound(links))
        # With nothing binding, the link nearest its bound speaks for a chain.
        z = self.fit.solution.z
        slacks = {
            i: float(each.relations.rows[0] @ z - each.relations.values[0])
            for i, each in links.items()
        }
        owner = binding[0] if binding else min(slacks, key=slacks.__getitem__)
        link, relations = links[owner].link, links[owner].relations
        multiplier = (link.sense or 1) * float(self.multipliers[self.owners == owner].sum()) + 0.0
        left = tension = None
        if (loose := self.refit({position} if binding else set())) is not None:
            z, root = loose
            side = self.quantities.rows(link.left)
            left = float(side.rows[0] @ z + side.offset[0])
            error = float(column_norms((relations.rows @ root).T)[0])
            if error > 64 * np.linalg.norm(relations.noise @ np.abs(root)):
                tension = defined(abs(relations.rows[0] @ z - relations.values[0]) / error)
        return ConstraintResult(
            constraint.text, bool(binding), multiplier, left, tension, marks=marks
        )

    def _contacts(
        self, constraint: Constraint, links: dict[int, Imposed]
    ) -> tuple[list[float], list[tuple[float, float]]]:
        low, high = self.quantities.interval(constraint.tree, constraint.ends)
        if any(not each.link.sense for each in links.values()):
            return [low, high], [(low, high)]
        breaks = np.array(self.quantities.breaks(constraint.links[0].difference, low, high, False))

        def tidy(x: float) -> float:
            """Points were placed a hair inside each end and to each side of each corner."""
            nearest = float(breaks[np.abs(breaks - x).argmin()])
            return nearest if abs(nearest - x) <= 1e-14 * (abs(x) + high - low) else x

        contacts = [each for each in self.fit.solution.contacts if each.owner in links]
        stretches = sorted((tidy(a), tidy(b)) for each in contacts for a, b in each.stretches)
        points = {tidy(x) for each in contacts for x in each.points}
        return sorted(points.union(*stretches)), stretches

    def _at_bound(self, links: dict[int, Imposed]) -> list[str]:
        coefficients, names = self.model.basis.coefficients, set[int]()
        active = {row.tobytes() for row in self.fit.solution.active.rows}
        for _, link, relations, _, _ in links.values():
            groups = (
                positions_named(coefficients, q) for _, q in link.difference.parts if not q.args
            )
            members = max(groups, key=len)
            rows = zip(members, relations.rows, strict=False)
            names.update(i for i, row in rows if not link.sense or row.tobytes() in active)
        return [coefficients[i].name for i in sorted(names)]

    def _marks(self, constraint: Constraint) -> Iterator[Mark]:
        for link in constraint.links:
            form, bound = link.difference, None
            if len(form.parts) == 1 and not variables([form.offset, form.parts[0][0]]):
                with np.errstate(all="ignore"):
                    bound = defined(
                        -evaluate(form.offset, {}) / evaluate(form.parts[0][0], {}) + 0.0
                    )
            for _, quantity in form.parts:
                order = derivative_order(quantity)
                if quantity.is_call("integral"):
                    yield Mark(
                        "integral", 0, *self.quantities.interval(quantity, quantity.args[1:])
                    )
                elif order is not None and (point := self.quantities.point(quantity)) is not None:
                    if not variables([point]):
                        yield Mark("point", order, float(evaluate(point, {})), None, bound)
                    elif point == X:
                        ends = self.quantities.interval(constraint.tree, constraint.ends)
                        yield Mark("interval", order, *ends, bound)
