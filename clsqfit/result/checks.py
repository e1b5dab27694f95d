"""Checks: comparisons over a fit's statistics, coefficients and curve.

A check is evaluated on arrays, with a column for each x and a row for each coefficient that a name
stands for. It passes if it is true throughout, and if nothing in it is undefined.

A check that names the residual has a column for each row of the data instead. There `y` is the
row's own measurement, and `fit` is the curve.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from clsqfit.arrays import EPS, Floats
from clsqfit.language.arithmetic import COMPARISONS, operation
from clsqfit.language.functions import FUNCTIONS
from clsqfit.language.tree import Node, X, fold, is_variable, number, rewrite, walk
from clsqfit.model.quantities import derivative_order, is_row_test
from clsqfit.model.scan import scan, sharpened
from clsqfit.model.terms import find_positions
from clsqfit.result.derived import Evaluator, std_errors
from clsqfit.result.record import Findings
from clsqfit.result.residuals import Residuals, ResidualSource
from clsqfit.result.schema import CheckResult, Data, defined
from clsqfit.result.units import row_columns
from clsqfit.result.vocabulary import Vocabulary, is_leaf, is_search, varies, well_formed

_LISTED_LINES = 100
_INTERVAL_SLACK = 1e-8  # of the curve's rise and fall: what a constraint over an interval is met to


class _Comparison(NamedTuple):
    """What one comparison, which may be a chain, found."""

    holds: bool
    value: float  # of its subject, where it comes nearest to failing or fails by most
    margin: float  # by how much it holds there
    gaps: list[tuple[Any, Any]]  # left − right for each link, and the noise in that


class _Value(NamedTuple):
    """The value of a part of a check, and what was met on the way to it."""

    value: Any
    noise: Any = 0.0  # sides closer than this are equal, so y(0) == 0 can pass
    comparisons: tuple[_Comparison, ...] = ()
    is_defined: bool = True


def mentions(checks: Iterable[Node], name: str) -> bool:
    """Whether some check uses this name of the fit itself, and not of its baseline."""
    outside_baseline = (n for tree in checks for n in walk(tree, lambda n: n.is_call("baseline")))
    return any(node.is_name(name) for node in outside_baseline)


def validate(checks: Iterable[Node], values: Iterable[Node], has_baseline: bool) -> None:
    """Refuse what no fit could make sense of, before any is made."""

    def arithmetic(tree: Node) -> Node:
        # A column's name may be called as y is, which only the fit can tell from a mistyped name.
        plain = rewrite(tree, _names_a_point, lambda call: replace(call, name="y"))
        return well_formed(plain, has_baseline)

    for named in values:
        arithmetic(named.args[0])
    for tree in checks:
        if arithmetic(_without_interval(tree)).op not in ("compare", "and", "or", "not"):
            raise tree.error("a check is a comparison", "Write one such as r2 >= 0.98.")


@np.errstate(all="ignore")
def run_check(
    tree: Node,
    record: Findings,
    baseline: Findings | None,
    date_format: str | None,
    residuals: ResidualSource,
) -> CheckResult:
    """The verdict on one check, with the value that decides it; None if that is undefined."""
    vocabulary = Vocabulary.of(record, baseline)._replace(date_format=date_format)
    ends = tree.args[1].args if tree.op == "on" else ()
    ends = tuple(vocabulary.reduced(end) for end in ends)
    evaluator = Evaluator(record, baseline, ends)
    if is_row_test(tree) and not any(
        is_row_test(Node("name", name=each.name)) for each in record.curve.basis.coefficients
    ):
        return _on_each_row(tree, vocabulary, evaluator, residuals)
    checker = _Checker(evaluator, {})
    test = vocabulary.reduced(_without_interval(tree))
    x = _points(checker, tree, test) if varies(test) else np.zeros(1)
    passed, value = _verdict([checker.value(test, x)])
    lines: list[int] = []
    if not passed and mentions([tree], "outliers"):
        lines = [outlier.line for outlier in record.outliers]
    elif not passed and mentions([tree], "skipped"):
        lines = record.rows.skipped_lines
    return CheckResult(tree.typed, passed, value, lines)


def _verdict(parts: list[_Value]) -> tuple[bool, float | None]:
    """Whether a check holds in all these parts, and the value of the comparison that decides."""
    is_defined = all(each.is_defined for each in parts)
    passed = is_defined and all(np.all(each.value) for each in parts)
    alike = zip(*(each.comparisons for each in parts), strict=True)
    worst = (min(same, key=lambda each: (each.holds, each.margin)) for same in alike)
    deciding = sorted(worst, key=lambda each: each.holds != passed)
    return passed, defined(deciding[0].value) if deciding and is_defined else None


def _on_each_row(
    tree: Node, vocabulary: Vocabulary, evaluator: Evaluator, residuals: ResidualSource
) -> CheckResult:
    data = vocabulary.record.data
    names = _subjects(data, next(residuals())).keys()

    def is_subject(node: Node) -> bool:
        return is_variable(node) and node.name in names

    def is_extreme(node: Node) -> bool:
        return is_search(node) and node.name in ("max", "min") and is_row_test(node)

    def each_part(typed: Node) -> Iterable[tuple[Residuals, _Value]]:
        test = rewrite(typed, is_extreme, extreme)
        # The subjects become parameters, which the vocabulary leaves alone.
        test = rewrite(
            test,
            lambda node: is_leaf(node) or node == X,
            lambda node: Node("parameter", name=node.name) if is_subject(node) else node,
        )
        test = well_formed(vocabulary.standard(test), has_baseline=True)
        for rows in residuals():
            if evaluator.ends and rows.x is not None:
                low, high = sorted(end.value[0] for end in evaluator.interval(tree, evaluator.ends))
                inside = (low <= rows.x) & (rows.x <= high)
                rows = Residuals(*(None if each is None else each[inside] for each in rows))  # type: ignore[arg-type]
            if len(rows.y):
                x = np.zeros(1) if rows.x is None else rows.x
                yield rows, _Checker(evaluator, _subjects(data, rows)).value(test, x)

    def extreme(call: Node) -> Node:
        pick = np.max if call.name == "max" else np.min
        return number(pick([pick(found.value) for _, found in each_part(call.args[0])] or np.nan))

    parts, lines, count = [], list[int](), 0
    for rows, found in each_part(_without_interval(tree)):
        if np.ndim(found.value) == 1 and len(found.value) == len(rows.y):
            failing = rows.line[found.value == 0]
            lines, count = (
                lines + failing[: _LISTED_LINES - len(lines)].tolist(),
                count + len(failing),
            )
        summaries = tuple(each._replace(gaps=[]) for each in found.comparisons)
        parts.append(found._replace(value=np.all(found.value), noise=0.0, comparisons=summaries))
    passed, value = _verdict(parts) if parts else (False, None)
    return CheckResult(tree.typed, passed, value, lines, count)


def _subjects(data: Data, rows: Residuals) -> dict[str, Floats]:
    """What a check may say of these rows, by name."""
    own = {data.x_label or "x": rows.x, data.y_label: rows.y}
    own |= {f"{data.y_label}_residual": rows.residual} | row_columns(data, rows)
    usual = {"x": rows.x, "y": rows.y, "fit": rows.fit, "residual": rows.residual}
    usual |= {"sigma": rows.sigma, "studentized": rows.studentized}
    return {name: values for name, values in (own | usual).items() if values is not None}


def _without_interval(tree: Node) -> Node:
    return tree.args[0] if tree.op == "on" else tree


def _names_a_point(node: Node) -> bool:
    """Whether it is like celsius(ohms=10000)."""
    is_call = node.op == "call" and not is_leaf(node) and node.name not in FUNCTIONS
    return is_call and bool(node.args) and node.args[0].op == "keyword"


def _points(checker: "_Checker", tree: Node, test: Node) -> Floats:
    """The x at which to judge a check: a scan, and wherever a comparison turns or changes sides."""
    evaluator = checker.evaluator
    ends = [float(end.value[0]) for end in evaluator.interval(tree, evaluator.ends)]
    if not np.isfinite(ends).all():
        return np.full(1, np.nan)
    found = scan(evaluator.clues(test), min(ends), max(ends), tree.place)

    def gaps(x: Floats) -> Floats:
        """Of shape (2, links, len(x)): each link's gap, and then the noise in it."""
        links = (link for each in checker.value(test, x).comparisons for link in each.gaps)
        rows = [np.reshape(np.broadcast_arrays(*link, x)[:2], (2, -1, len(x))) for link in links]
        return np.concatenate([np.empty((2, 0, len(x))), *rows], axis=1)

    # At a break a slope may be infinite or have two values, and sin(x)/x has none at 0. The points
    # to each side speak for such a break.
    skipped = found.breaks if ends[0] != ends[1] else np.empty(0)
    if len(skipped) and not any(map(derivative_order, walk(test))):
        skipped = skipped[np.isnan(gaps(skipped)[0]).any(axis=0)]
    x = np.setdiff1d(found.points(), skipped)
    values, noise = gaps(x)
    x = sharpened(x, values, lambda x: gaps(x)[0], np.median(noise, axis=1))
    return np.setdiff1d(x, skipped)


def _compare(node: Node, sides: list[_Value]) -> tuple[Any, _Comparison]:
    """Where the comparison holds, and its summary."""
    gaps = [(a.value - b.value, a.noise + b.noise) for a, b in pairwise(sides)]
    holds, margin = np.True_, np.inf
    for sign, (gap, noise) in zip(node.name.split(), gaps, strict=True):
        holds = holds & COMPARISONS[sign](np.where(np.abs(gap) <= noise, 0, gap), 0)
        margin = np.minimum(margin, {">": gap, "<": -gap}.get(sign[0], -np.abs(gap)))
    values = np.broadcast_to(sides[subject_of(node)].value, np.shape(margin))
    value = float(values.flat[np.argmin(margin)])
    return 1.0 * holds, _Comparison(bool(holds.all()), value, float(np.min(margin)), gaps)


def subject_of(comparison: Node) -> int:
    """The middle of 0.9 <= gain <= 1.1; otherwise the first side that is no number."""
    sides = comparison.args
    middle_first = sorted(range(len(sides)), key=lambda i: i != 1 or len(sides) < 3)
    return next((i for i in middle_first if any(map(_is_subject, walk(sides[i])))), 0)


def _is_subject(node: Node) -> bool:
    return is_leaf(node) or node.op == "parameter"


def _interval_slack(x: Floats, values: Floats, is_derivative: bool) -> Floats:
    """By how much these values may miss a bound. Adding a constant to y does not change it.

    A typical size is taken over most of the interval's length, so that a pole does not excuse
    what happens far from it. Each value's own size is added, for the sake of narrow peaks.
    """
    even = np.sort(np.interp(np.linspace(x[0], x[-1], 101), x, values))
    level = 0.0 if is_derivative else even[50]
    typical = np.abs(even[[2, -3]] - level).sum()
    return np.asarray(_INTERVAL_SLACK * (typical + np.abs(values - level)))


class _Checker(NamedTuple):
    """Gives the names in a check their meaning in one fit."""

    evaluator: Evaluator
    columns: Mapping[str, Floats]  # of some rows, in a check of each

    def value(self, tree: Node, x: Floats) -> _Value:
        def combine(node: Node, args: list[_Value]) -> _Value:
            if len({len(arg.value) for arg in args if np.ndim(arg.value) == 2} - {1}) > 1:
                raise node.error(
                    "these names stand for different numbers of coefficients",
                    "Give each its own check.",
                )
            own = self._own_value(node, args, x)
            return own._replace(
                comparisons=tuple(c for each in (*args, own) for c in each.comparisons),
                is_defined=all(each.is_defined for each in (*args, own))
                and bool(np.isfinite(own.value).all()),
            )

        return fold(tree, combine, is_leaf)

    def _own_value(self, node: Node, args: list[_Value], x: Floats) -> _Value:
        if node.op == "compare":
            holds, comparison = _compare(node, args)
            return _Value(holds, comparisons=(comparison,))
        if node.op == "parameter":
            return _Value(self.columns[node.name])
        if node == X:
            return _Value(x)
        if node.is_call("baseline") and (baseline := self.evaluator.baseline):
            return _Checker(Evaluator(baseline, ends=self.evaluator.ends), {}).value(
                node.args[0], x
            )
        if is_leaf(node):
            return self._quantity(node, x)
        linear = node.op in ("+", "neg") or node.is_call("abs")
        noise = sum(arg.noise for arg in args) if linear else 0.0
        return _Value(operation(node)(*(arg.value for arg in args)), noise)

    def _quantity(self, node: Node, x: Floats) -> _Value:
        record = self.evaluator.record
        name = node.args[0] if node.is_call("std_error") else node
        # A name may stand for several coefficients, each of which must pass.
        is_name = is_variable(name) and derivative_order(name) is None
        if is_name and (positions := find_positions(record.curve.basis.coefficients, name)):
            values = record.curve.coefficients[positions]
            if name is not node:
                values = std_errors(record, positions)
            return _Value(values[:, None], 4 * EPS * np.abs(values[:, None]))
        if not varies(node):
            values, noise = self.evaluator.with_noise(node, x[:1])
            return _Value(values[0], noise[0])
        values, noise = self.evaluator.with_noise(node, x)
        if self.columns:
            return _Value(values, noise)
        return _Value(values, noise + _interval_slack(x, values, bool(derivative_order(node))))
