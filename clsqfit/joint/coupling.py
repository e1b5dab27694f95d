"""The shared values s that minimise the sum of the groups' objectives, by Newton's method.

Each group is fitted by its own estimator, with its shared coefficients held at s. Let M be its
rows, r its residuals and F the factor of its covariance, and let z + Z·δ move the shared
coefficients by δ without breaking a binding constraint. Once the group's own coefficients have
followed, what is left of its residuals is

    (I − MF·(MF)ᵀ)·(r − MZ·δ).

That is the group's message: a few columns that say all that it knows of s. One small least-squares
problem on all the messages gives δ. Constraints on the shared coefficients alone are imposed there.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Bools, Floats
from clsqfit.errors import ClsqfitError
from clsqfit.estimators import refit
from clsqfit.estimators.base import Estimate, Held, Setup
from clsqfit.joint.starts import moved_to
from clsqfit.progress import tracked
from clsqfit.solver.failures import NotConverged, Unsolvable
from clsqfit.solver.null_space import eliminate
from clsqfit.solver.problem import Problem, Solution
from clsqfit.solver.relations import Interval, Relations
from clsqfit.solver.solve import covariance_factor, solve
from clsqfit.solver.triangle import Triangle, column_norms, merge

_ROUNDING = 1000 * EPS  # of what was summed: what is left where terms should cancel
_CONVERGED = 1e-11  # of the residuals' standard deviation, in the change of the fitted values
_UNRESOLVED = 1e-5  # of the residuals' length: a step whose gain the objective can hardly show
_MOST_STEPS = 200
_SHORTEST = 1e-10  # share of a step


class GroupFailure(Unsolvable):
    """The group at this position could not be fitted."""

    def __init__(self, group: int, failure: Unsolvable) -> None:
        super().__init__()
        self.group, self.failure = group, failure


class Message(NamedTuple):
    """One group's part in the problem for δ."""

    data: Triangle
    lengths: Floats  # of the columns MZ, which set the rounding of `data`
    response: Floats  # p × k: how z follows δ
    factor: Floats  # F


class _Moves(NamedTuple):
    """Changes of z, split by whether they touch the shared coefficients."""

    shared: Floats  # p × k: each column raises one of them by 1
    own: Floats  # p × (p − k): these leave them all alone

    def spare(self, relations: Relations) -> Bools:
        """The rows that the group's own coefficients have no part in."""
        part = np.linalg.norm(relations.rows @ self.own, axis=1)
        return np.asarray(part <= relations.noise_along(self.own))

    def balanced(self, relations: Relations) -> tuple[Floats, Floats]:
        """Z for these binding rows, and the mixtures of them that no own coefficient can mend."""
        rows = relations.rows @ self.own * ~self.spare(relations)[:, None]
        scales = np.linalg.norm(rows, axis=1)
        scales = np.where(scales > 0, scales, 1.0)[:, None]
        left, values, right = np.linalg.svd(rows / scales)
        rank = int((values > _ROUNDING).sum())
        upset = left[:, :rank].T @ (relations.rows @ self.shared / scales)
        mending = right[:rank].T @ (upset / values[:rank, None])
        return self.shared - self.own @ mending, (left[:, rank:] / scales).T


def held_at(setups: Sequence[Setup], held: Held) -> list[Estimate]:
    estimates: list[Estimate] = []
    for each in tracked(setups, "Groups", len(setups)):
        try:
            estimates.append(refit(moved_to(each, held), start=None))
        except Unsolvable as failure:
            raise GroupFailure(len(estimates), failure) from None
    return estimates


def converged(
    here: list[Estimate], reweighted: Callable[[list[Estimate]], list[Setup]] | None
) -> list[Estimate]:
    """`reweighted` gives the groups new weights from their residuals, for a robust fit."""
    count, least, share = sum(each.setup.data.rows for each in here), math.inf, 1.0
    rounding = _ROUNDING * math.hypot(*(np.linalg.norm(each.setup.data.target) for each in here))
    for _ in range(_MOST_STEPS):
        drift = 0.0
        if reweighted:
            earlier, here = here, held_at(reweighted(here), _held(here[0]))
            drift = math.sqrt(sum(map(_squared_move, earlier, here)))
        problem, solution = shared_problem(here[0], list(map(message_of, here)))
        size = drift + float(np.linalg.norm(problem.data.design @ solution.z))
        length = math.sqrt(_objective(here))
        is_unresolved = size <= _UNRESOLVED * length + rounding
        is_small = size <= _CONVERGED * length / math.sqrt(count) + rounding / 500
        if is_small or (is_unresolved and size >= least):
            return here
        least = min(least, size)
        # Mending a curved equality among the shared parameters may rightly cost something.
        mending = np.linalg.norm(problem.data.design @ problem.null_space.particular)
        ceiling = math.inf if is_unresolved else (length + 2 * float(mending)) ** 2
        if (stepped := _stepped(here, solution.z, ceiling, min(1.0, 3 * share))) is None:
            # Where a group's binding constraints change, the objective has a corner. Along a single
            # direction that is its minimum, but across several it may be a ridge to slide along.
            if solution.factor.shape[1] <= 1:
                return here
            break
        here, share = stepped
    raise NotConverged("the steps did not settle")


def message_of(estimate: Estimate) -> Message:
    problem, solution, moves = estimate.problem, estimate.solution, _moves(estimate)
    factor = covariance_factor(problem, solution) if solution.contacts else solution.factor
    binding = solution.binding(_stated(problem.equalities))
    follows = moves.balanced(binding)[0] if len(binding.values) else moves.shared

    rows, target = problem.data.design, problem.data.target
    if problem.penalty is not None:
        rows = np.vstack([rows, math.sqrt(problem.strength) * problem.penalty])
        target = np.pad(target, (0, len(problem.penalty)))
    columns, reach = np.column_stack([rows @ follows, target - rows @ solution.z]), rows @ factor
    shares = reach.T @ columns
    left = columns - reach @ shares
    data = Triangle.of(left[:, :-1], np.zeros(len(left)), left[:, -1], len(left))
    lengths = problem.data.norms @ np.abs(follows)
    return Message(data, lengths, follows - factor @ shares[:, :-1], factor)


def shared_problem(first: Estimate, messages: Sequence[Message]) -> tuple[Problem, Solution]:
    """The problem for δ, and its solution. Every group has the constraints of the `first`."""
    data, moves, z = merge(each.data for each in messages), _moves(first), first.solution.z
    lengths = column_norms(np.array([each.lengths for each in messages])) + 1e-150

    def in_delta(relations: Relations) -> Relations:
        rows, values, noise, owners = relations
        noise = noise + EPS * np.abs(rows)
        gaps = values - rows @ z
        gaps[np.abs(gaps) <= 64 * noise @ np.abs(z)] = 0
        return Relations(rows @ moves.shared, gaps, noise @ np.abs(moves.shared), owners)

    def interval_of(each: Interval) -> Interval:
        return each._replace(at=lambda x: in_delta(each.at(x)), on_grid=in_delta(each.on_grid))

    stated, bounds = _stated(first.problem.equalities), first.problem.inequalities
    if len(stated.values):
        mix = moves.balanced(stated)[1]
        noise = np.abs(mix) @ (stated.noise + _ROUNDING * np.abs(stated.rows))
        stated = Relations(mix @ stated.rows, mix @ stated.values, noise, stated.owners[: len(mix)])
    problem = Problem(
        data,
        lengths,
        _ROUNDING * lengths / (data.norms + EPS * lengths),
        in_delta(stated),
        eliminate(in_delta(stated), lengths, lenient=True),
        in_delta(bounds.select(moves.spare(bounds))),
        tuple(interval_of(i) for i in first.problem.intervals if moves.spare(i.on_grid).all()),
    )
    return problem, solve(problem)


def reported(estimate: Estimate) -> Floats:
    values: Floats = estimate.setup.model.basis.transform.reported(estimate.solution.z)
    return values


def _stepped(
    here: list[Estimate], step: Floats, ceiling: float, share: float
) -> tuple[list[Estimate], float] | None:
    """The longest share of the step, tried in thirds, whose objective is below the ceiling."""

    held, setups = _held(here[0]), [each.setup for each in here]
    while share >= _SHORTEST:
        with suppress(Unsolvable, ClsqfitError):  # The step may leave a formula's domain.
            trial = held_at(setups, held._replace(values=held.values + share * step))
            if _objective(trial) < ceiling * (1 - _ROUNDING):
                return trial, share
        share /= 3
    return None


def _held(estimate: Estimate) -> Held:
    assert estimate.setup.held is not None
    return estimate.setup.held


def _stated(equalities: Relations) -> Relations:
    """Those that the user wrote."""
    return equalities.select(equalities.owners >= 0)


def _moves(estimate: Estimate) -> _Moves:
    model, equalities = estimate.setup.model, estimate.problem.equalities
    space = estimate.problem.null_space
    if (equalities.owners >= 0).any():
        space = eliminate(equalities.select(equalities.owners < 0), model.sizes)
    assert space.directions is not None
    # The held rows come first. Each direction is scaled to change the curve by about 1.
    own = space.directions / space.bound_along(model.sizes)
    return _Moves(space.inverse[:, : len(_held(estimate).values)], own)


def _objective(estimates: list[Estimate]) -> float:
    def of(problem: Problem, z: Floats) -> float:
        penalty = 0.0 if problem.penalty is None else float(np.sum(np.square(problem.penalty @ z)))
        return problem.data.sse(z) + problem.strength * penalty

    return math.fsum(of(each.problem, each.solution.z) for each in estimates)


def _squared_move(old: Estimate, new: Estimate) -> float:
    """Of the fitted values, to first order."""
    transform = new.setup.model.basis.transform
    columns = transform.inverse().working_rows(new.setup.data.design)
    return float(np.sum(np.square(columns @ (reported(new) - reported(old))[transform.kept])))
