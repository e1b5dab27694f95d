"""The values and checks of all the members of a stack at once.

The evaluator works on arrays that have an entry for each x. Here they have one for each member
instead. That serves expressions of coefficients, statistics and the curve at given points. A member
whose value is undefined, or whose check does not clearly pass, is left to be judged by itself.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import field

from clsqfit.arrays import Bools, Floats
from clsqfit.language.arithmetic import COMPARISONS
from clsqfit.language.tree import Node, is_variable, walk
from clsqfit.model.quantities import derivative_order
from clsqfit.model.terms import find_positions
from clsqfit.result.checks import subject_of
from clsqfit.result.derived import Dual, Evaluator, statistic
from clsqfit.result.record import Findings
from clsqfit.result.vocabulary import Vocabulary, defined_as, is_leaf, varies
from clsqfit.stack.rows import NotShared
from clsqfit.statistics import STATISTICS

_CLEAR = 1e-9  # of the terms' sizes: far more than the rounding that a check allows for


class Figures(NamedTuple):
    """What expressions may ask of S members that have the same terms."""

    members: list[Findings]
    z: Floats  # S × p
    roots: Floats  # S × p × k: the covariance of z is this times its transpose
    estimates: Floats
    std_errors: Floats
    extents: Floats | None  # S × 2


class Derived(NamedTuple):
    """A row for each member, and a column for each value or check."""

    values: Floats
    errors: Floats
    extrapolated: Bools
    has_values: Bools  # for each member, whether the three above hold
    subjects: Floats  # what each check is about
    has_passed: Bools  # for each member, whether it surely passes them all


def derived_of(figures: Figures, checks: tuple[Node, ...]) -> Derived:
    first, count = figures.members[0], len(figures.members)
    vocabulary = Vocabulary.of(first)
    values, errors = np.full((2, count, len(first.values)), np.nan)
    extrapolated = np.zeros(values.shape, bool)
    subjects, has_passed = np.zeros((count, len(checks))), np.ones(count, bool)
    try:
        for i, each in enumerate(first.values):
            across = _Across(first, figures=figures)
            found = across.at(vocabulary.reduced(defined_as(each.name, each.text), each.name))
            spread = (found.gradient[:, None] @ figures.roots)[:, 0]
            values[:, i], errors[:, i] = found.value, np.linalg.norm(spread, axis=1)
            extrapolated[:, i] = across.extrapolated()
    except NotShared:
        pass
    has_values = np.isfinite(values + errors).all(axis=1)
    try:
        across = _Across(first, figures=figures)
        for i, tree in enumerate(checks):
            comparisons = list(_comparisons(vocabulary.reduced(tree)))
            subjects[:, i] = across.at(comparisons[0].args[subject_of(comparisons[0])]).value
            for comparison in comparisons:
                has_passed &= across.clearly_holds(comparison)
    except NotShared:
        has_passed[:] = False
    return Derived(values, errors, extrapolated, has_values, subjects, has_passed)


def _comparisons(test: Node) -> Iterator[Node]:
    """Those that must all hold."""
    if test.op == "and":
        yield from (each for arg in test.args for each in _comparisons(arg))
    elif test.op == "compare" and sum(node.op == "compare" for node in walk(test)) == 1:
        yield test
    else:
        raise NotShared


class _Across(Evaluator, frozen=True, kw_only=True):
    """Its `record` is the first member, and lends the others its terms."""

    figures: Figures
    points: list[Floats] = field(default_factory=list)  # at which the curve has been read

    def clearly_holds(self, comparison: Node) -> Bools:
        holds = np.ones(len(self.figures.z), bool)
        sides = pairwise(map(self.at, comparison.args))
        for sign, (left, right) in zip(comparison.name.split(), sides, strict=True):
            gap = left.value - right.value
            slopes = np.abs(left.gradient) + np.abs(right.gradient)
            noise = _CLEAR * np.vecdot(slopes, np.abs(self.figures.z))
            holds &= COMPARISONS[sign](gap, 0) & (np.abs(gap) >= noise)
        # A check fails if any part of it is undefined, even one that the rest would hide.
        for part in walk(comparison, is_leaf):
            holds &= np.isfinite(self.at(part).value)
        return holds

    def extrapolated(self) -> Bools | bool:
        if (extents := self.figures.extents) is None or not self.points:
            return False
        x = np.concatenate(self.points)
        return np.asarray((x.min() < extents[:, 0]) | (x.max() > extents[:, 1]))

    def _evaluated(self, node: Node, x: Floats) -> Dual:
        figures, basis = self.figures, self.record.curve.basis
        name = node.args[0] if node.is_call("std_error") else node
        is_name = is_variable(name) and derivative_order(name) is None
        named = find_positions(basis.coefficients, name) if is_name else []
        if len(named) == 1 and name is not node:
            return self._exact(figures.std_errors[:, named[0]])
        if len(named) == 1:
            return Dual(figures.estimates[:, named[0]], self._coefficient(node).gradient)
        if node.op == "name" and node.name in STATISTICS and not named:
            return self._exact(np.array([statistic(each, node.name) for each in figures.members]))
        is_fixed = not (varies(node) or any(is_leaf(n) for arg in node.args for n in walk(arg)))
        if derivative_order(node) is None or not is_fixed or basis.formula:
            raise NotShared
        rows = self._curve(node, x).gradient
        return Dual(figures.z @ rows[0], rows)

    def _remark_on(self, x: Floats) -> None:
        self.points.append(x)
