"""Of the parameters that give one and the same curve, those that a person would write down.

A width's sign, a whole turn of a phase and the order of like terms all leave the curve as it is.
Such changes are tried on θ, the linear parameters are solved for again, and a change counts only
if the residuals stay the same. So no algebra is needed, and no formula is a special case.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.estimators.nonlinear.separable import Separable
from clsqfit.language.arithmetic import evaluate
from clsqfit.language.calculus import derivative
from clsqfit.language.tree import ZERO, Node, variables
from clsqfit.model.formula import parameters_in

_MOST_FLIPPED = 3  # signs that are changed together
_MOST_CHANGES = 200
# Residuals are the same if they differ by no more than these shares of y and of themselves, which
# is what the search's normal equations can tell.
_OF_Y, _OF_RESIDUALS = 1e-7, 1e-4


class Preferences(NamedTuple):
    """What decides between parameters that give the same curve, strongest first."""

    relations: Sequence[Node]  # how far each constraint among parameters is from holding
    start: Mapping[Node, float]
    positives: Sequence[Node]


def plainest(problem: Separable, theta: Floats, preferences: Preferences) -> Floats:
    if not len(theta):
        return theta
    if preferences.relations:  # Two negative widths that must be equal cannot turn one at a time.
        theta = plainest(problem, theta, preferences._replace(relations=()))
    residuals = problem.residuals(theta[None])[0]
    for _ in range(_MOST_CHANGES):
        options = np.array([theta, *_changes(problem, theta)])
        both = np.vstack([_wrapped(problem, options, preferences.start), options])
        options = np.array(list(dict.fromkeys(map(tuple, both.tolist()))))
        options = options[problem.is_within_bounds(options)]
        options = options[is_same_curve(problem, problem.residuals(options), residuals)]
        if not len(options):
            break
        best = options[np.lexsort(_keys(problem, options, preferences)[::-1])[0]]
        if np.array_equal(best, theta):
            break
        theta = best
    return theta


def is_same_curve(problem: Separable, residuals: Floats, others: Floats) -> np.ndarray:
    y = problem.sample.y * problem.sample.sqrt_weights
    slack = _OF_Y * np.linalg.norm(y) + _OF_RESIDUALS * np.linalg.norm(others, axis=-1)
    return np.asarray(np.linalg.norm(residuals - others, axis=-1) <= slack)


def _changes(problem: Separable, theta: Floats) -> Iterator[Floats]:
    places = {each: i for i, each in enumerate(problem.formula.nonlinear)}
    groups = [[places[each] for each in group] for group in problem.formula.groups]
    periods = _periods(problem, theta[None])
    for group in groups:
        turns = [(0, 0.0), *((i, periods[i][0] / 2) for i in group if i in periods)]
        flips = (c for k in range(_MOST_FLIPPED + 1) for c in combinations(group, k))
        for flipped, (phase, turn) in product(flips, turns):
            changed = theta.copy()
            changed[list(flipped)] *= -1
            changed[phase] += turn
            yield changed
    # Two parameters of one summand may change places, and so may those of two like summands.
    swaps = [([a], [b]) for group in groups for a, b in combinations(group, 2)]
    for first, second in combinations(groups, 2):
        swaps.append(([i for i in first if i not in second], [i for i in second if i not in first]))
    for first, second in (each for each in swaps if len(each[0]) == len(each[1])):
        changed = theta.copy()
        changed[first + second] = theta[second + first]
        yield changed


def _periods(problem: Separable, theta: Floats) -> dict[int, Floats]:
    """For each parameter that only shifts a wave, the change in it that makes one whole turn."""
    values, periods = problem.values(theta), {}
    for angle, (place, each) in product(
        problem.formula.angles, enumerate(problem.formula.nonlinear)
    ):
        rate = derivative(angle, by=each)
        if rate != ZERO and not variables([rate]) and each not in parameters_in(rate):
            periods[place] = np.ravel(math.tau / np.abs(evaluate(rate, values)) + 0 * theta[:, :1])
    return periods


def _wrapped(problem: Separable, theta: Floats, start: Mapping[Node, float]) -> Floats:
    """With each phase within half a turn of its start, or of the middle of its bounds, or of 0."""
    theta = theta.copy()
    for place, period in _periods(problem, theta).items():
        each = problem.formula.nonlinear[place]
        low, high = problem.bounds.get(each, (-math.inf, math.inf))
        middle = np.clip(start.get(each, 0.0), np.minimum(low + period / 2, high), None)
        middle = np.minimum(middle, np.maximum(high - period / 2, low))
        theta[:, place] -= period * np.ceil((theta[:, place] - middle) / period - 0.5)
    return theta


def _keys(problem: Separable, theta: Floats, preferences: Preferences) -> Floats:
    """A row for each thing that should be small, the most important first."""
    linear, zero = problem.fit(theta).linear, np.zeros(len(theta))
    values = {
        p: each[:, 0] for p, each in problem.values(theta, linear).items() if p.op == "parameter"
    }

    def known(trees: Sequence[Node]) -> list[Floats]:
        return [evaluate(t, values) + zero for t in trees if values.keys() >= {*parameters_in(t)}]

    def rounded(sizes: Floats) -> Floats:
        """So that what differs only by rounding is a tie."""
        return np.asarray(np.round(sizes / (np.abs(sizes).max() + 1e-300), 6))

    starts = [(values[p], value) for p, value in preferences.start.items() if p in values]
    distances = (np.abs(now - then) / (np.abs(now) + abs(then) + 1e-300) for now, then in starts)
    phases = list(_periods(problem, theta))
    others = np.delete(theta, phases, axis=1)
    return np.array(
        [
            *map(rounded, known(preferences.relations)),
            rounded(sum(distances, zero)),
            sum((each < 0 for each in known(preferences.positives)), zero),
            (others < 0).sum(axis=1),
            (linear < 0).sum(axis=1),
            *others.T,
            *np.abs(theta[:, phases].T),
        ]
    )
