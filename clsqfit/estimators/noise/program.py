"""A loss made of straight pieces, minimised under the constraints as a linear program by HiGHS.

With the least-squares factor F, z = centre + scale·F·w meets the equalities for any w, and the
columns X·F are orthonormal, so that the solver's tolerances mean the same in any units. Both losses
and every inequality are sums of terms

    max(low·t, high·t),   where t = b − a·w;

an inequality a·w ≥ b has low = 0 and high = ∞. HiGHS is given the dual program: maximise b·d, with
Σ d·a = the cost of w and low ≤ d ≤ high. It has only as many rows as there are coefficients, and a
term is added to it as a column. Its own multipliers are w.
"""

import math
from abc import abstractmethod
from contextlib import suppress
from typing import NamedTuple

import highspy
import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import EPS, Bools, Floats
from clsqfit.estimators.base import Estimate, NoiseModel, Setup
from clsqfit.estimators.design import Design, Part
from clsqfit.estimators.least_squares import solved
from clsqfit.solver.failures import Conflict, NotConverged
from clsqfit.solver.linear import solve_on
from clsqfit.solver.mesh import Mesh
from clsqfit.solver.problem import Problem
from clsqfit.solver.relations import Relations
from clsqfit.solver.solve import solve
from clsqfit.solver.triangle import Triangle, row_norms

TOLERANCE = 1e-10  # of the scale; the least that HiGHS takes
_MOST_ROUNDS = 200
_RESCALE = 1e-3  # If the residuals turn out smaller than the scale by this, it is solved again.
# The pull on the curve that shows which inequalities bind, as a share of the residuals. It is
# small, so that what the program leaves unbalanced moves the curve by no more than rounding.
_PROBE = 1e-3


class Vertex(NamedTuple):
    """The answer to a program."""

    z: Floats
    pull: Floats  # Σ d·x over the data's rows, which is minus the gradient of the loss in z


class Frame(NamedTuple):
    """z = centre + scale·factor·w, where each entry of w is within `reach` of `anchor`'s."""

    setup: Setup
    problem: Problem
    factor: Floats
    centre: Floats
    scale: float
    anchor: Floats | None = None  # a z
    reach: float = math.inf  # in the units of y

    def coordinates(self, z: Floats) -> Floats:
        """scale·w of the nearest z that meets the equalities."""
        data = self.problem.data
        return (data.design @ self.factor).T @ (data.design @ (z - self.centre)) / data.rows

    def gain(self, part: Part) -> Floats | float:
        """What turns a weighted residual into the loss's, in units that keep its typical size."""
        data = self.problem.data
        return loss_weights(part) / (
            1.0 if part.rows.is_sigma else (data.weight / data.rows) ** 0.5
        )


def loss_weights(part: Part) -> Floats | float:
    """The loss is linear in a residual, so it takes a weight whole, and not by its root."""
    return 1.0 if part.rows.is_sigma or part.rows.weighting is None else part.sqrt_weights


def loss_residuals(part: Part, z: Floats) -> Floats:
    """(y − f)/sigma, or weight·(y − f)."""
    return part.residuals(z) * loss_weights(part)


class Program:
    """One program, which starts with the frame's inequalities and is given the data's terms."""

    def __init__(self, frame: Frame, has_level: bool = False) -> None:
        """With `has_level`, w has one more entry, which alone has a cost."""
        self.frame, self.size = frame, frame.factor.shape[1]
        self.highs = highspy.Highs()  # type: ignore[no-untyped-call]
        options: dict[str, bool | str | float] = {
            "output_flag": False,
            "presolve": "off",
            "solver": "simplex",
        }
        options |= {f"{kind}_feasibility_tolerance": TOLERANCE for kind in ("primal", "dual")}
        for name, value in options.items():
            self.highs.setOptionValue(name, value)
        cost = np.append(np.zeros(self.size), np.ones(int(has_level)))
        self.highs.addRows(len(cost), cost, cost, 0, np.zeros(len(cost), np.int32), [], [])
        self.width = len(cost)
        self.terms: list[tuple[int, Floats]] = []  # of the data: the first column, and the rows
        self.bounds = Relations.joined([], len(frame.centre))
        self.meshes: list[Mesh] = []
        self._add_bounds(frame.problem.inequalities)
        for interval in frame.problem.intervals:
            self.meshes.append(Mesh(interval, len(self.bounds.values)))
            self._add_bounds(interval.on_grid)
        if frame.anchor is not None:
            sides, at = np.eye(self.size), frame.coordinates(frame.anchor)
            ends = np.concatenate([at - frame.reach, -at - frame.reach]) / frame.scale
            self._add(np.vstack([sides, -sides]), ends, 0.0, math.inf)

    def add_terms(self, rows: Floats, y: Floats, low: float, high: float) -> None:
        """For t = y − rows·z, less the level if there is one."""
        frame = self.frame
        self.terms.append((self.highs.getNumCol(), rows))
        normals = np.column_stack([rows @ frame.factor, np.ones((len(y), self.width - self.size))])
        self._add(normals, (y - rows @ frame.centre) / frame.scale, low, high)

    def solve(self) -> Vertex:
        """It adds points to each interval until its inequality holds between them too."""
        frame = self.frame
        for _ in range(_MOST_ROUNDS):
            self.highs.run()
            self._raise_unless_solved()
            solution = self.highs.getSolution()
            w = -np.array(solution.row_dual[: self.size])
            z, count = frame.centre + frame.scale * (frame.factor @ w), len(self.bounds.values)
            rows, values = self.bounds.rows, self.bounds.values
            allowed = 10 * TOLERANCE * frame.scale * row_norms(rows @ frame.factor)
            allowed += 64 * EPS * (np.abs(rows) @ np.abs(z) + np.abs(values))
            slack = rows @ z - values
            for mesh in self.meshes:
                if len(cells := mesh.doubtful(slack, allowed)):
                    self._add_bounds(mesh.split(cells, slack, len(self.bounds.values)))
            if len(self.bounds.values) == count:
                d = np.array(solution.col_value)
                pulls = [d[first : first + len(rows)] @ rows for first, rows in self.terms]
                return Vertex(z, np.sum(pulls, axis=0))
        raise NotConverged("a constraint over an interval could not be met everywhere")

    def _raise_unless_solved(self) -> None:
        status, kinds = self.highs.getModelStatus(), highspy.HighsModelStatus
        if status not in (kinds.kOptimal, kinds.kUnbounded):
            self.highs.clearSolver()  # Nearly equal columns can spoil the basis that it kept.
            self.highs.run()
            status = self.highs.getModelStatus()
        if status in (kinds.kUnbounded, kinds.kUnboundedOrInfeasible):
            raise Conflict
        if status != kinds.kOptimal:
            words = self.highs.modelStatusToString(status).lower()
            raise NotConverged(f"the linear program could not be solved: {words}")

    def _add_bounds(self, more: Relations) -> None:
        frame = self.frame
        self.bounds = Relations.joined([self.bounds, more], len(frame.centre))
        normals = more.rows @ frame.factor
        lengths = row_norms(normals)
        # A row that the equalities fix has a normal that is only rounding, and is already met.
        real = lengths > more.noise_along(frame.factor)
        rounding = 16 * EPS * (np.abs(more.rows) @ np.abs(frame.centre) + np.abs(more.values))
        ends = (more.values - more.rows @ frame.centre - rounding)[real] / lengths[real]
        self._add(normals[real] / lengths[real, None], ends / frame.scale, 0.0, math.inf)

    def _add(self, normals: Floats, ends: Floats, low: float, high: float) -> None:
        count, width = normals.shape
        starts = np.arange(count, dtype=np.int32) * width
        places = np.tile(np.arange(width, dtype=np.int32), count)
        limits = np.full(count, low), np.full(count, high)
        self.highs.addCols(count, -ends, *limits, normals.size, starts, places, normals.ravel())


class LinearProgram(NoiseModel):
    """Each kind says which terms its loss has, and adds them as they are needed."""

    @abstractmethod
    def vertex(self, frame: Frame) -> Vertex: ...

    @abstractmethod
    def loss(self, design: Design, marks: Bools | None, z: Floats) -> float:
        """Of the marked rows, on the scale of the length of their residuals."""

    def misfit(self, setup: Setup, z: Floats) -> float:
        return self.loss(setup.design, setup.training, z) ** 2

    def fit(self, setup: Setup) -> Estimate:
        problem = setup.problem()
        nearest, data = solved(setup, problem), setup.data
        factor = solve_on(problem, problem.null_space)[1] * math.sqrt(data.rows)
        z, found = nearest.solution.z, Vertex(nearest.solution.z, np.zeros(len(factor)))
        rounding = problem.rounding(z) / math.sqrt(data.rows)
        frame = Frame(setup, problem, factor, z, math.sqrt(data.sse(z) / data.rows))
        while factor.size and frame.scale > rounding / 64:
            found = self.vertex(frame)
            # One wild row can make the scale so large that the others are lost in the tolerance.
            typical = max(self._median_size(frame, found.z), rounding / TOLERANCE / 1e3)
            if typical > _RESCALE * frame.scale:
                break
            frame = frame._replace(centre=found.z, scale=typical)

        def within(share: float) -> Floats:
            start = setup.start
            assert start is not None
            step = frame.coordinates(found.z) - frame.coordinates(start)
            with suppress(Conflict):
                near = frame._replace(anchor=start, reach=share * float(np.abs(step).max()))
                return self.vertex(near).z
            return start + share * (found.z - start)

        solution = replace(nearest.solution, z=found.z)
        # Least squares on these rows has the same gradient at the vertex, and so the same
        # multipliers. Its solver checks the inequalities, and says where they bind.
        lean = np.linalg.lstsq((data.design / problem.sizes).T, found.pull / problem.sizes)[0]

        def pulled(size: float) -> Problem:
            target = data.design @ found.z + size * lean
            return replace(problem, data=Triangle.of(data.design, data.ones, target, data.rows))

        if problem.has_inequalities:
            solution = solve(pulled(_PROBE * frame.scale))
        is_weighted = setup.design.rows.sample.weighting is not None
        unit = (data.weight / data.rows) ** 0.5
        gain = unit if is_weighted and not setup.design.rows.sample.is_sigma else 1.0
        return Estimate(
            setup,
            pulled(gain / 2),
            solution,
            noise=self,
            misfit=self.misfit,
            within=within,
        )

    def _median_size(self, frame: Frame, z: Floats) -> float:
        sizes = frame.setup.design.map(lambda part: np.median(np.abs(part.residuals(z))))
        return float(max(sizes))
