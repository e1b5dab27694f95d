"""A smooth loss, minimised by repeating least squares, as in Fisher's method of scoring.

At the coefficients z a model of the noise gives working rows, whose sum of squares has the loss's
gradient there, and its expected curvature. Their constrained fit is the next z. The step is
shortened until the loss falls, and near the end Anderson's acceleration extrapolates it.

At the minimum the working rows are what inference sees: their weighted residuals are Pearson's, and
their covariance is the inverse of Fisher's information.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import EPS, Bools, Floats
from clsqfit.estimators.base import Estimate, NoiseModel, Setup
from clsqfit.estimators.design import Design, Part
from clsqfit.estimators.least_squares import solved
from clsqfit.estimators.noise.working import Answer, WorkingDesign, marked, on_design, plain_of
from clsqfit.numerics.anderson import Anderson
from clsqfit.solver.failures import NotConverged
from clsqfit.solver.solve import solve
from clsqfit.solver.triangle import Triangle

_MOST_STEPS = 500
# Sizes of a step, in residual standard deviations. A step of 1 moves no coefficient by more than
# one standard error.
_CONVERGED = 1e-9
_CONVERGED_IN_A_FOLD = 1e-5  # whose error only has to rank the candidates
_STALLED = 1e-5  # The points at which an interval's bound is met shift, so steps may stop at this.
_NEAR = 1.0  # From here on, steps are extrapolated.
_UNRESOLVED = 1e-6  # of the residuals' length: a step whose gain the loss cannot show
_MANY, _LEFT = 50_000, 5e-9  # rows; and the share of that length that may be left to gain on them
_SHORT = 3e-3  # of that length. Stopping after such a step leaves a fold's error about 5 digits.
_PATIENCE = 3  # steps that fail to shrink
_SHORTENINGS = 25  # each to a third, which leaves a step that is only rounding


class Scoring(NoiseModel):
    """Each kind gives the working rows of a part, and the loss of each row."""

    def __init__(self) -> None:
        self._last: tuple[Floats, WorkingDesign] | None = None

    @abstractmethod
    def working(self, design: Design, part: Part, z: Floats) -> Part:
        """`part` is one of the `design`'s, which is plain."""

    def losses(self, working: WorkingDesign, part: Part, z: Floats) -> Floats:
        """For each row of a plain part, −2·log(likelihood), less that of a perfect fit."""
        return np.square(working.changed(part).residuals(z))

    def working_design(self, design: Design, z: Floats) -> WorkingDesign:
        """The last one is remembered, since a step starts where the one before was tested."""
        plain, last = plain_of(design), self._last
        if last is None or last[1].plain is not plain or not np.array_equal(last[0], z):
            last = self._last = z, WorkingDesign(plain, lambda part: self.working(plain, part, z))
        return last[1]

    def row_by_row(
        self, design: WorkingDesign, function: Callable[[tuple[Part, Part]], Answer]
    ) -> Iterator[Answer]:
        """The function of each plain part, with working rows by which each row can be judged."""
        return design.plain.map(lambda part: function((part, design.changed(part))))

    def total(self, design: Design, marks: Bools | None, z: Floats) -> float:
        """The loss of the marked rows."""
        working = self.working_design(design, z)
        sums = working.plain.map(lambda p: marked(self.losses(working, p, z), p, marks).sum())
        return float(np.nan_to_num(sum(sums), nan=math.inf, posinf=math.inf))

    def misfit(self, setup: Setup, z: Floats) -> float:
        return self.total(setup.design, setup.training, z)

    def held_out_loss(self, design: Design, held_out: Bools, z: Floats) -> float:
        return self.total(design, held_out, z) / int(held_out.sum())

    def step(self, setup: Setup) -> Estimate:
        assert setup.start is not None
        return self._step_on(setup, self.working_design(setup.design, setup.start))

    def _step_on(self, setup: Setup, design: WorkingDesign) -> Estimate:
        working = on_design(setup, design)
        return replace(solved(working, working.problem()), noise=self, misfit=self.misfit)

    def settled(self, estimate: Estimate) -> Estimate:
        # A triangle apart from the setup's marks the weights as iterated, which ends refinement.
        problem = replace(estimate.problem, data=copy(estimate.setup.data))
        return replace(estimate, problem=problem)

    def fit(self, setup: Setup) -> Estimate:
        return self._descended(setup, solved(setup, setup.problem()).solution.z)

    def sweep(self, setup: Setup, count: int) -> Callable[[float], Floats]:
        """Each fit starts from the one before."""
        own = copy(self)  # Folds run on threads, and must not share what is remembered.
        last: Floats | None = None

        def at(value: float) -> Floats:
            nonlocal last
            here = replace(setup, hyperparameter=value)
            last = (own.fit(here) if last is None else own._descended(here, last)).solution.z
            return last

        return at

    def _descended(self, setup: Setup, z: Floats) -> Estimate:
        """From a z that meets the constraints."""
        tolerance = _CONVERGED if setup.training is None else _CONVERGED_IN_A_FOLD
        history, least, idle = Anderson(), math.inf, 0
        for _ in range(_MOST_STEPS):
            estimate = self.step(replace(setup, start=z))
            data, whole = estimate.setup.data, estimate.solution.z
            size, length = float(np.linalg.norm(data.design @ (whole - z))), data.sse(whole) ** 0.5
            sd, rounding = length / math.sqrt(data.rows), 16 * EPS * float(data.norms @ np.abs(z))
            is_unresolved = size <= _UNRESOLVED * length + 100 * rounding
            # A pass over many rows is spared where its step would be too small to matter.
            is_last = data.rows > _MANY and is_unresolved and size * size <= _LEFT * length * least
            # The error of a fold of many rows hardly feels what a short step would leave to do.
            is_last |= data.rows > _MANY and setup.training is not None and size <= _SHORT * length
            idle, least = (0, size) if size < 0.9 * least else (idle + 1, least)
            has_stalled = idle >= _PATIENCE and size <= _STALLED * sd + 100 * rounding
            if size <= tolerance * sd + rounding or has_stalled or is_last:
                return self.settled(estimate)
            if size > _NEAR * sd:
                history = Anderson()
            leap = history.next(whole, setup.data.norms * (whole - z))
            level = math.inf if is_unresolved else _cost(estimate, z)
            # Rows that are outside the model's domain have no loss, so the first steps are whole.
            trials = _trials(estimate, z, leap)
            z = next((each for each in trials if _cost(estimate, each) < level), whole)
        raise NotConverged(f"the fit with {self.name} did not settle in {_MOST_STEPS} steps")


def _trials(estimate: Estimate, z: Floats, leap: Floats) -> Iterator[Floats]:
    """Where to go from z, the boldest first."""
    problem, whole = estimate.problem, estimate.solution.z
    if leap is not whole and problem.has_inequalities:
        rows = problem.data.design
        if problem.penalty is not None:
            rows = np.vstack([rows, math.sqrt(problem.strength) * problem.penalty])
        nearest = Triangle.of(rows, 0 * rows[:, 0], rows @ leap, len(rows))
        yield solve(replace(problem, data=nearest, strength=0.0)).z
    elif leap is not whole:
        yield leap
    yield whole
    for power in range(1, _SHORTENINGS):
        yield z + (whole - z) / 3**power


def _cost(estimate: Estimate, z: Floats) -> float:
    problem = estimate.problem
    assert estimate.misfit is not None
    penalty = 0.0 if problem.penalty is None else float(np.sum(np.square(problem.penalty @ z)))
    return estimate.misfit(estimate.setup, z) + problem.strength * penalty
