"""The best fit of a formula: search a sample for the valleys, then follow the best on all rows."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import Bools, Floats
from clsqfit.errors import ClsqfitError, Place
from clsqfit.estimators.base import Estimate, Estimator, Rival, Setup
from clsqfit.estimators.design import Design
from clsqfit.estimators.explain import Explained
from clsqfit.estimators.nonlinear import knowledge
from clsqfit.estimators.nonlinear.apex import with_corners_placed
from clsqfit.estimators.nonlinear.doubts import is_faint
from clsqfit.estimators.nonlinear.failures import constrains_curve, worded
from clsqfit.estimators.nonlinear.gauss_newton import (
    Stuck,
    descend,
    objective,
    point_of,
    tangent_setup,
)
from clsqfit.estimators.nonlinear.plainest import Preferences, is_same_curve, plainest
from clsqfit.estimators.nonlinear.sample import sample_of
from clsqfit.estimators.nonlinear.search import distinct, search
from clsqfit.estimators.nonlinear.separable import POLE_HANDICAP, Separable, Trials
from clsqfit.estimators.nonlinear.starts import draw
from clsqfit.model.definition import ModelDefinition
from clsqfit.model.linear import LinearModel, compile_model
from clsqfit.model.tangent import TangentModel, Tangents
from clsqfit.rows.rows import Rows
from clsqfit.solver.failures import Conflict, NotConverged, Unsolvable
from clsqfit.solver.triangle import row_norms

_MOST_FOLLOWED = 6  # valleys, on all the rows
_SCATTERED = 16
_AXES = 3
_BRIEF = 30  # passes. A descent that is going well takes about ten.
_FORCED = 1e-3  # of y's sum of squares. A curve that moves by less, 3%, stays near its tangent.
_GROWTH = 10  # times as many rows, where a sample shows some part of the curve only faintly
_FOLD_STEPS = 20
# Another minimum fits about as well if its sum of squares is higher by less than this many
# residual variances, which is the 95% limit for one parameter. A sample ranks them more roughly.
_AS_WELL = 4.0
_AS_WELL_ON_A_SAMPLE = 12.0
_APART = 3.0  # standard errors by which some parameter must differ for it to be another answer
_TIE = 1e-6  # of the sum of squares: a minimum that is as low as a failure takes its place


class _Valleys(NamedTuple):
    """What the search found, and what it was looking at."""

    tangents: Tangents
    problem: Separable
    trials: Trials
    preferences: Preferences
    pinned: dict[str, float]  # parameters that a constraint gives a value

    def point(self, theta: Floats) -> Floats:
        """Every parameter of the formula, with the linear ones at their best for the sample."""
        formula = self.problem.formula
        values = [*theta, *self.problem.fit(theta[None]).linear[0]]
        names = (each.name for each in (*formula.nonlinear, *formula.linear))
        known = self.pinned | dict(zip(names, values, strict=True))
        return np.array([known[each.name] for each in self.tangents.formula.parameters])

    def theta(self, point: Floats) -> Floats:
        places = [self.tangents.formula.parameters.index(p) for p in self.problem.formula.nonlinear]
        return point[places]


class _Outcome(NamedTuple):
    """Where one valley led."""

    level: float  # the sum of squares there, in a form that compares with the sample's
    result: Estimate | Unsolvable


class _SearchedDesign(Design):
    """The tangent at the deepest valley, which remembers the others."""

    def __init__(
        self, model: LinearModel, rows: Rows, many_passes: bool, valleys: _Valleys
    ) -> None:
        super().__init__(model, rows, many_passes)
        self.valleys = valleys


class Nonlinear(Estimator):
    """Repeats another estimator on the formula's tangents."""

    has_fixed_columns = False

    def __init__(self, inner: Estimator) -> None:
        self.inner, self.cv_loss = inner, inner.cv_loss

    def nonlinearity(self, model: LinearModel) -> str:
        return "a formula's parameters"

    def design(self, definition: ModelDefinition, rows: Rows) -> Design:
        formula = definition.layout.formula
        assert formula is not None
        rows = self.inner.starting_rows(definition, rows)
        tangents = Tangents(compile_model(definition, rows), formula)
        bounds = knowledge.bounds(tangents)
        pinned = {each: low for each, (low, high) in bounds.items() if low == high}
        start = knowledge.start(tangents)
        seen = self.inner.search_rows(rows)
        problem = Separable(formula.holding(pinned), sample_of(tangents, seen, None), bounds)
        trials = search(problem, start)
        while len(trials.sse) and problem.sample.can_grow and is_faint(problem, trials.take([0])):
            sample = sample_of(tangents, seen, None, _GROWTH * problem.sample.magnification)
            problem = replace(problem, sample=sample)
            trials = search(problem, start)
        if not len(trials.sse):
            raise ClsqfitError(
                "the formula is not finite in every row for any values that were tried",
                "Give values that it can take with --start, or leave rows out with --where.",
                Place(rows.location),
            )
        preferences = Preferences(knowledge.relations(tangents), start, definition.layout.positives)
        by_name = {each.name: value for each, value in pinned.items()}
        best = problem.fit(plainest(problem, trials.theta[0], preferences)[None])
        trials = Trials.joined([best._replace(sse=trials.sse[:1]), trials.take(slice(1, None))])
        valleys = _Valleys(tangents, problem, trials, preferences, by_name)

        # The sample's columns are of the right size, and spare a pass over all the rows.
        basis = tangents.basis(valleys.point(trials.theta[0]))
        model = tangents.model(basis, problem.sample.triangle(basis), frozenset())
        return _SearchedDesign(model, rows, self.inner.revisits_rows, valleys)

    def fit(self, setup: Setup) -> Estimate:
        """A refit of a finished fit stays in its valley. Any other weighs them all again."""
        design, model = setup.design, setup.model
        if isinstance(design, _SearchedDesign):
            seen = self.inner.search_rows(design.rows)
            return self._best(setup, _for_rows(design.valleys, seen, setup.training))
        assert isinstance(model, TangentModel)
        return descend(setup, self.inner, model.tangents, point_of(setup))

    def _best(self, setup: Setup, valleys: _Valleys) -> Estimate:
        problem, sample = valleys.problem, valleys.problem.sample
        margin = (_AS_WELL if sample.is_whole else _AS_WELL_ON_A_SAMPLE) / len(sample.y)
        if setup.training is not None and sample.is_whole:
            margin = 0.0  # Nobody hears of a fold's rivals.
        outcomes: list[_Outcome] = []
        for sse, theta in islice(_different(valleys), _MOST_FOLLOWED):
            # Constraints only raise a valley's floor, so one that starts higher cannot win.
            if any(sse > each.level * (1 + margin) + problem.floor for each in outcomes):
                break
            plain = plainest(problem, theta, valleys.preferences)
            outcomes.append(self._challenge(setup, valleys, sse, plain, outcomes))
        lowest = min(outcomes, key=lambda each: each.level)
        starts: Iterable[tuple[float, Floats]] = ()
        if setup.is_constrained and isinstance(lowest.result, Unsolvable):
            # The constraints may call for a curve that lies in none of the rows' own valleys.
            if constrains_curve(setup) or not isinstance(lowest.result, Conflict):
                starts = _scattered(valleys)
        elif setup.is_constrained and setup.training is None:
            starts = _around(valleys, lowest)
        for sse, theta in starts:
            outcomes.append(self._challenge(setup, valleys, sse, theta, outcomes))
        lowest = min(outcomes, key=lambda each: each.level)
        if isinstance(lowest.result, Unsolvable):
            raise worded(lowest.result, setup, problem)
        found = [each.result for each in outcomes if isinstance(each.result, Estimate)]
        best, *others = sorted(found, key=lambda each: _cost(each, valleys))
        if (forced := lowest.level - valleys.trials.sse[0]) > _TIE * lowest.level:
            best = with_corners_placed(best, self.inner, valleys.tangents, forced)
        return replace(best, rivals=list(_rivals(best, others, valleys)))

    def _challenge(
        self, setup: Setup, valleys: _Valleys, sse: float, theta: Floats, known: list[_Outcome]
    ) -> _Outcome:
        """Once there is a fit, another start gets only a few passes to come down to its level."""
        if levels := [each.level for each in known if isinstance(each.result, Estimate)]:
            brief = self._outcome(setup, valleys, sse, theta, _BRIEF)
            if isinstance(brief.result, NotConverged):
                return brief._replace(level=math.inf)
            if isinstance(brief.result, Estimate) or brief.level >= min(levels):
                return brief
        return self._outcome(setup, valleys, sse, theta, math.inf)

    def _outcome(
        self, setup: Setup, valleys: _Valleys, sse: float, theta: Floats, passes: float
    ) -> _Outcome:
        """`sse` is the valley's own, on the sample and without the constraints."""
        problem = valleys.problem
        try:
            estimate = self._followed(setup, valleys, theta, passes)
        except Stuck as failure:
            level = failure.sse if setup.is_constrained and problem.sample.is_whole else sse
            return _Outcome(level * (1 + _TIE) + problem.floor, failure)
        except Unsolvable as failure:
            # A valley that could not be followed must not hand the win to a higher one, unless
            # it was the constraints that ruled it out.
            is_out = setup.is_constrained and not isinstance(failure, NotConverged)
            return _Outcome(math.inf if is_out else sse * (1 + _TIE) + problem.floor, failure)
        if not setup.is_constrained:
            return _Outcome(sse, estimate)
        if problem.sample.is_whole and not (estimate.loss or estimate.misfit):
            return _Outcome(_cost(estimate, valleys), estimate)
        return _Outcome(problem.fit(valleys.theta(point_of(estimate.setup))[None]).sse[0], estimate)

    def _followed(self, setup: Setup, valleys: _Valleys, theta: Floats, passes: float) -> Estimate:
        tangents, problem = valleys.tangents, valleys.problem
        for _ in range(2):  # On the way down, a phase may have passed π or two peaks each other.
            point = valleys.point(theta)
            is_made = setup.training is None and np.array_equal(point, point_of(setup))
            try:
                here = setup if is_made else tangent_setup(setup, tangents, point)
            except ClsqfitError as error:  # Some row outside the sample is outside the domain.
                raise Explained(error.cause, error.remedy) from None
            estimate = descend(here, self.inner, tangents, point, most_passes=passes)
            reached = valleys.theta(point_of(estimate.setup))
            theta = (
                plainest(problem, reached, valleys.preferences)
                if setup.training is None
                else reached
            )
            if np.array_equal(theta, reached):
                break
        return estimate


def _for_rows(valleys: _Valleys, rows: Rows, training: Bools | None) -> _Valleys:
    """A fold ranks the valleys by its own rows, or the held-out ones would have chosen for it."""
    if training is None or not valleys.problem.formula.nonlinear:
        return valleys
    sample = sample_of(valleys.tangents, rows, training, valleys.problem.sample.magnification)
    problem = replace(valleys.problem, sample=sample)
    near = valleys.trials.theta[valleys.trials.sse <= 1.5 * valleys.trials.sse[0] + problem.floor]
    return valleys._replace(
        problem=problem, trials=distinct(problem, problem.descend(near, _FOLD_STEPS))
    )


def _different(valleys: _Valleys) -> Iterator[tuple[float, Floats]]:
    """The valleys in order, each curve once."""
    problem, trials = valleys.problem, valleys.trials
    residuals = problem.residuals(trials.theta)
    for place, (theta, sse) in enumerate(zip(trials.theta, trials.sse.tolist(), strict=True)):
        if not is_same_curve(problem, residuals[:place], residuals[place]).any():
            yield sse, theta


def _has_pole(estimate: Estimate, valleys: _Valleys) -> bool:
    theta = valleys.theta(point_of(estimate.setup))[None]
    return bool(valleys.problem.has_pole(theta, valleys.problem.fit(theta).linear)[0])


def _cost(estimate: Estimate, valleys: _Valleys) -> float:
    """What minima are ranked by. Robust fits each have a scale of their own, and compare by it."""
    setup = estimate.setup
    if estimate.loss:
        value = setup.data.rows * estimate.loss.scale**2
    else:
        value = objective(estimate, setup, estimate.solution.z)
    return value * (POLE_HANDICAP if _has_pole(estimate, valleys) else 1.0)


def _scattered(valleys: _Valleys) -> Iterator[tuple[float, Floats]]:
    """Starts of every sort, good and bad."""
    problem = valleys.problem
    if problem.formula.nonlinear:
        theta = draw(problem, _SCATTERED, np.random.RandomState(0), problem.sample.y, {})
        yield from _finite(problem, theta)


def _around(valleys: _Valleys, lowest: _Outcome) -> Iterator[tuple[float, Floats]]:
    """Starts all round the deepest valley, as high up its sides as the constraints have forced.

    Where they move the curve far, there may be several ways to meet them, such as to widen a peak
    or to shift it. Any better way lies below that height.
    """
    problem, best = valleys.problem, valleys.trials.take([0])
    rise, y = lowest.level - best.sse[0], problem.sample.y
    spread = np.sum(np.square((y - y.mean()) * problem.sample.sqrt_weights))
    if problem.formula.nonlinear and rise > _FORCED * spread:
        axes = problem.axes(best.theta)[:_AXES] * math.sqrt(rise)
        theta = problem.clipped(best.theta + np.vstack([axes, -axes]))
        yield from _finite(problem, theta)


def _finite(problem: Separable, theta: Floats) -> Iterator[tuple[float, Floats]]:
    sums = problem.fit(theta).sse.tolist()
    return ((sse, each) for sse, each in zip(sums, theta, strict=True) if sse < math.inf)


def _rivals(best: Estimate, others: list[Estimate], valleys: _Valleys) -> Iterator[Rival]:
    """The other minima that fit about as well with other values."""
    basis, least = best.setup.model.basis, _cost(best, valleys)
    variance = least / max(1, best.setup.data.rows - best.solution.factor.shape[1])
    errors = math.sqrt(variance) * row_norms(basis.transform.reported(best.solution.factor))
    seen = [basis.transform.reported(best.solution.z)]
    for other in others:
        values = other.setup.model.basis.transform.reported(other.solution.z)
        slack = _APART * errors + 1e-6 * np.abs(values)
        is_new = all((np.abs(values - each) > slack).any() for each in seen)
        if is_new and _cost(other, valleys) <= least + _AS_WELL * variance:
            seen.append(values)
            yield Rival(values, other.setup.data.sse(other.solution.z))
