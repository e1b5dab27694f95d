"""Many trial values of a formula's nonlinear parameters, fitted side by side on a few rows.

For each of S trials θ, variable projection (Golub and Pereyra) solves for the linear parameters,
which leaves a sum of squares in θ alone. Levenberg–Marquardt steps, with Kaufman's Jacobian, then
move all the trials at once. Arrays are S × m for θ and S × q × n for the q columns on n rows.

This only has to reach each valley's floor roughly, so it uses the normal equations, which are
several times quicker on a stack than QR. The digits come later, from `gauss_newton`.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from clsqfit.arrays import EPS, Bools, Floats
from clsqfit.estimators.nonlinear.sample import Sample
from clsqfit.language.tree import Node
from clsqfit.model.formula import Formula, together

_CELLS = 2**15  # of one column of a stack, so that the arithmetic stays in the cache
RIDGE = 1e-13  # on columns of length 1. It keeps the normal equations solvable.
_FIRST_DAMPING = 1e-2
_SLIGHT_DAMPING = 1e-5
_LEAST_DAMPING = 1e-13
_MOST_DAMPING = 1e6  # A trial that cannot go down even by so short a step has stopped.
_SETTLED = 1e-10  # of the sum of squares: a trial that expects to gain less has arrived
_FLATTEST = 1e-8  # singular value of slopes of length 1 that the normal equations can tell
_HOPE = 100  # steps, at the present gain
# A curve with a pole among the rows must be this many times better than one without. A pole that
# merely chases a stray row gains far less, and a true resonance far more.
POLE_HANDICAP = 2.0


class Trials(NamedTuple):
    """A row for each trial. Outside the formula's domain the sum of squares is infinite."""

    theta: Floats
    linear: Floats
    sse: Floats

    def take(self, which: Any) -> "Trials":
        return Trials(*(each[which] for each in self))

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> "Trials":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _State(NamedTuple):
    theta: Floats
    linear: Floats
    sse: Floats
    residuals: Floats
    columns: Floats  # each of length 1
    gram: Floats


class Separable(Struct, frozen=True, eq=False, dict=True):
    """A formula on a sample of the rows, with bounds on its parameters."""

    formula: Formula
    sample: Sample
    bounds: dict[Node, tuple[float, float]]

    @cached_property
    def floor(self) -> float:
        """A sum of squares below this is rounding."""
        return (
            float(np.sum(np.square(100 * EPS * self.sample.y * self.sample.sqrt_weights))) + 1e-300
        )

    def values(self, theta: Floats, linear: Floats | None = None) -> dict[Node, Floats]:
        """The inputs as rows and the parameters as columns, which broadcast to S × n."""
        values = self.sample.inputs | dict(
            zip(self.formula.nonlinear, theta.T[..., None], strict=True)
        )
        if linear is None:
            return values
        return values | dict(zip(self.formula.linear, linear.T[..., None], strict=True))

    def fit(self, theta: Floats) -> Trials:
        """The best linear parameters for each θ."""
        return Trials.joined([Trials(*self._solve(part)[:3]) for part in self._parts(theta)])

    def residuals(self, theta: Floats) -> Floats:
        """Weighted, and followed by those of any penalty."""
        return np.concatenate([self._solve(part).residuals for part in self._parts(theta)])

    def descend(self, theta: Floats, steps: int, best: float = np.inf) -> Trials:
        """Trials that have no hope of coming near the `best` sum of squares are left early."""
        return Trials.joined([self._descend(part, steps, best) for part in self._parts(theta)])

    def has_pole(self, theta: Floats, linear: Floats) -> Bools:
        found = np.zeros(len(theta), bool)
        for divisor in together(self.formula.divisors)(self.values(theta, linear)):
            found |= (divisor.min(axis=-1) < 0) & (divisor.max(axis=-1) > 0)
        return found

    def is_within_bounds(self, theta: Floats) -> Bools:
        low, high = self._limits[0]
        return np.asarray(((low <= theta) & (theta <= high)).all(axis=1))

    def clipped(self, theta: Floats) -> Floats:
        return np.asarray(np.clip(theta, *self._limits[0]))

    def slopes(self, theta: Floats, linear: Floats, parameters: Sequence[Node]) -> Floats:
        """S × parameters × n: the curve's, less what the terms of fixed shape could do as well."""
        slopes = together(tuple(map(self.formula.slope, parameters)))
        return self.sample.projected(slopes(self.values(theta, linear)), len(theta), saturate=True)

    def axes(self, theta: Floats) -> Floats:
        """The principal steps from one θ that each change the curve by 1, the longest first."""
        jacobian = self._jacobian(self._solve(theta))
        lengths = _lengths(jacobian)[0]
        scaled = np.nan_to_num(jacobian[0].T / lengths)
        _, values, right = np.linalg.svd(scaled, full_matrices=False)
        return np.asarray(right / np.maximum(values, _FLATTEST)[:, None] / lengths)[::-1]

    @cached_property
    def _limits(self) -> list[Floats]:
        """The lower and the upper bounds of θ, and then those of the linear parameters."""
        return [
            np.reshape([self.bounds.get(p, (-np.inf, np.inf)) for p in each], (-1, 2)).T
            for each in (self.formula.nonlinear, self.formula.linear)
        ]

    def _parts(self, theta: Floats) -> list[Floats]:
        step = max(1, _CELLS // len(self.sample.y))
        return [theta[first : first + step] for first in range(0, max(1, len(theta)), step)]

    def _solve(self, theta: Floats) -> _State:
        *terms, rest = self.formula.separated(self.values(theta))
        stack = self.sample.projected([*terms, self.sample.y - rest], len(theta), terms=len(terms))
        columns, target = stack[:, :-1], stack[:, -1]
        lengths = _lengths(columns)
        columns /= lengths[..., None]
        gram = columns @ columns.swapaxes(1, 2) + RIDGE * np.eye(len(terms))
        linear = _solved(gram, columns @ target[..., None])[..., 0] / lengths
        linear = np.clip(linear, *self._limits[1])
        residuals = target - ((linear * lengths)[:, None] @ columns)[:, 0]
        sse = np.einsum("ij,ij->i", residuals, residuals)
        if self.formula.divisors:
            sse[self.has_pole(theta, linear)] *= POLE_HANDICAP
        return _State(theta, linear, np.where(sse < np.inf, sse, np.inf), residuals, columns, gram)

    def _jacobian(self, state: _State) -> Floats:
        """The curve's slopes in θ, less what the linear parameters could do as well."""
        jacobian = self.slopes(state.theta, state.linear, self.formula.nonlinear)
        shares = _solved(state.gram, state.columns @ jacobian.swapaxes(1, 2))
        return np.asarray(jacobian - shares.swapaxes(1, 2) @ state.columns)

    def _descend(self, theta: Floats, steps: int, best: float) -> Trials:
        (low, high), identity = self._limits[0], np.eye(theta.shape[1])
        state = self._solve(theta)
        result, moving = Trials(*(each.copy() for each in state[:3])), np.arange(len(theta))
        damping, units = np.full(len(theta), _FIRST_DAMPING), np.zeros(theta.shape)
        going = state.sse < np.inf
        for _ in range(steps):
            if not going.all():
                state = _State(*(each[going] for each in state))
                moving, damping, units = moving[going], damping[going], units[going]
            if not len(moving):
                break
            jacobian = self._jacobian(state)
            # Units that shrink only slowly keep a fading parameter from leaping away (Moré).
            units = np.maximum(_lengths(jacobian), units / 2)
            jacobian /= units[..., None]
            pull = (jacobian @ state.residuals[..., None])[..., 0]
            is_free = ~np.where(pull > 0, state.theta >= high, state.theta <= low)
            curvature = jacobian @ jacobian.swapaxes(1, 2) * is_free[:, None] * is_free[..., None]
            damped = curvature + damping[:, None, None] * identity
            step = _solved(damped, (pull * is_free)[..., None])[..., 0]
            trial = self._solve(self.clipped(state.theta + step / units))

            expected = np.einsum("ij,ij->i", step, pull + damping[:, None] * step)
            gain = (state.sse - trial.sse) / expected
            # Nielsen's rule, but quicker to trust a good step and to back off from a bad one.
            factor = np.where(gain > 0, np.maximum(0.1, 1 - (2 * gain - 1) ** 3), 8)
            # With less damping, the expected gain could be greater by that factor at most.
            utmost = expected * np.maximum(1, damping / _SLIGHT_DAMPING)
            has_arrived = utmost < _SETTLED * state.sse + self.floor
            damping = np.maximum(damping * factor, _LEAST_DAMPING)
            best = min(best, state.sse.min())
            hope = _HOPE * np.where(damping < 10 * _SLIGHT_DAMPING, expected, utmost)
            is_hopeless = state.sse - hope > 2 * best
            going = ~(has_arrived | is_hopeless) & (damping < _MOST_DAMPING)
            for old, new in zip(state, trial, strict=True):
                old[gain > 0] = new[gain > 0]
            for kept, new in zip(result, state, strict=False):
                kept[moving] = new
        return result


def _lengths(rows: Floats) -> Floats:
    """Along the last axis. A row of zeros gets a length that is safe to divide by."""
    return np.asarray(np.sqrt(np.einsum("ijk,ijk->ij", rows, rows)) + 1e-150)


def _solved(matrices: Floats, right: Floats) -> Floats:
    """A member that is singular or not finite gets NaN, and costs the others nothing."""
    if matrices.shape[1] == 1:
        return right / matrices
    try:
        return np.asarray(np.linalg.solve(matrices, right))
    except np.linalg.LinAlgError:
        is_regular = np.abs(np.linalg.det(matrices))[:, None, None] > 0
        return np.asarray(np.linalg.solve(np.where(is_regular, matrices, np.nan), right))
