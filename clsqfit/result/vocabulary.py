"""The words of values and checks, and their reduction to the few that the evaluator knows.

A named value is replaced by its definition, a date by its number of days, and a column of the
file by the expression that turns x or y back into it.
"""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from clsqfit.language.arithmetic import checked
from clsqfit.language.calculus import minus
from clsqfit.language.parser import parse
from clsqfit.language.source import Source
from clsqfit.language.tree import Node, X, is_variable, number, rewrite, walk
from clsqfit.limits import NESTING
from clsqfit.model.quantities import derivative_order, is_quantity, part_name
from clsqfit.model.terms import find_positions
from clsqfit.result.record import Findings
from clsqfit.result.units import convertible, units_of
from clsqfit.rows.clock import Clock
from clsqfit.statistics import STATISTICS

# Each search, with the sign that makes what it seeks the highest point.
SEARCHES = {"max": 1, "min": -1, "argmax": 1, "argmin": -1, "root": 0}
_WRAPPERS = ("baseline", "std_error")
_CALLS = ("y", "integral", "sum", "argmax", "argmin", "root", *_WRAPPERS)


def is_search(node: Node) -> bool:
    """With two arguments or more, max and min are the ordinary functions."""
    is_ordinary = node.name in ("max", "min") and len(node.args) != 1
    return node.op == "call" and node.name in SEARCHES and not is_ordinary


def is_leaf(node: Node) -> bool:
    """Whether the node's value comes from the fit, and not from arithmetic on its arguments."""
    is_wrapper = node.op == "call" and node.name in _WRAPPERS
    return is_quantity(node) or is_search(node) or is_wrapper or node.op == "on"


@lru_cache(maxsize=1024)
def varies(tree: Node) -> bool:
    """Whether the tree has a value for each x, as y' has and max(y') has not."""

    def is_number(node: Node) -> bool:
        return node.op == "on" or is_search(node) or node.is_call("integral")

    return any(
        node == X or (derivative_order(node) is not None and not node.args)
        for node in walk(tree, is_number)
    )


def raised(curve: Node) -> Node:
    """The next derivative of the curve or of a part, at the same point."""
    primes, part = "'" * ((derivative_order(curve) or 0) + 1), part_name(curve)
    return replace(curve, name=f"part{primes}({part})" if part else f"y{primes}")


def well_formed(tree: Node, has_baseline: bool) -> Node:
    """The tree with standard names for its functions, or an error if no fit could evaluate it."""

    def inside(leaf: Node) -> Node:
        args = leaf.args
        if leaf.op == "on":
            if args[1].op != "list" or len(args[1].args) != 2:
                raise leaf.error("this needs the two ends of an interval", "Write on [0, 2].")
            if varies(args[0]):
                raise leaf.error(
                    "'on' cannot apply here", "Put it last, or after max(y) or root(y)."
                )
        elif is_search(leaf) or (leaf.name in _WRAPPERS and leaf.op == "call"):
            if len(args) != 1:
                remedy = (
                    "Write root(y) on [0, 2]." if is_search(leaf) else f"Write {leaf.name}(gain)."
                )
                raise leaf.error(f"{leaf.name}() takes one argument", remedy)
            if leaf.name == "baseline" and not has_baseline:
                raise leaf.error("there is no baseline", "Give a saved fit with --baseline.")
            if leaf.name == "baseline" and any(n.is_call("baseline") for n in walk(args[0])):
                raise leaf.error("a baseline has no baseline of its own", "Use baseline() once.")
            if leaf.name == "root":
                args = (_as_difference(args[0]),)
            if is_search(leaf) and args[0].op == "on":  # max(y on [0, 2]) is max(y) on [0, 2].
                inner, ends = args[0].args
                return inside(replace(args[0], args=(replace(leaf, args=(inner,)), ends)))
        return replace(leaf, args=tuple(map(argument, args)))

    def argument(arg: Node) -> Node:
        if arg.op in ("keyword", "list"):
            return replace(arg, args=tuple(map(argument, arg.args)))
        return well_formed(arg, has_baseline)

    return rewrite(checked(tree, is_leaf, _CALLS), is_leaf, inside)


def _as_difference(equation: Node) -> Node:
    """root(y = 5) is root(y - 5)."""
    if equation.op == "keyword":
        return minus(Node("name", name=equation.name, span=equation.span), equation.args[0])
    is_equation = equation.op == "compare" and equation.name == "="
    return minus(*equation.args) if is_equation else equation


@lru_cache(maxsize=256)
def defined_as(name: str, text: str) -> Node:
    return parse(Source(text, name))


@lru_cache(maxsize=8)
def _reductions(words: object) -> dict[tuple[Node, str, str], Node]:
    """What has been reduced for fits whose words have these meanings, as those of a batch do."""
    return {}


class Vocabulary(NamedTuple):
    """What the words of an expression mean in one fit."""

    record: Findings
    definitions: Mapping[str, Node]  # of the named values
    baseline: Findings | None = None
    date_format: str | None = None  # if it is not the fit's own

    @classmethod
    def of(cls, record: Findings, baseline: Findings | None = None) -> "Vocabulary":
        """With the values that the fit already has."""
        trees = {
            each.name: defined_as(each.name, each.text)
            for each in record.values
            if each.name != each.text
        }
        return cls(record, trees, baseline)

    def reduced(self, tree: Node, within: str = "") -> Node:
        """The tree in standard words, and well formed."""
        record, data = self.record, self.record.data
        words = (
            *(record.curve.basis.coefficients, *self.definitions.items()),
            *(data.x, data.y, data.x_label, data.y_label, data.origin),
            self.date_format or record.spec.get("date_format"),
        )
        known = {} if self.baseline else _reductions(words)
        if (key := (tree, tree.typed, within)) not in known:
            known[key] = well_formed(self.standard(tree, [within]), has_baseline=True)
        return known[key]

    def standard(self, tree: Node, within: Iterable[str] = ()) -> Node:
        """The tree as the evaluator takes it. `within` are the values that are being defined."""
        data, within = self.record.data, tuple(within)
        clock = Clock.since(data.origin, self.date_format or self.record.spec.get("date_format"))

        def change(node: Node) -> Node:
            if node.op == "text":
                return clock.day_of(node)
            if node.is_call("baseline") and self.baseline and len(node.args) == 1:
                earlier = self._replace(
                    record=self.baseline, baseline=None, date_format=clock.date_format
                )
                earlier = earlier._replace(
                    definitions={**Vocabulary.of(self.baseline).definitions, **self.definitions}
                )
                return replace(node, args=(earlier.standard(node.args[0], within),))
            if node.op == "name" and node.name in self.definitions:
                if node.name in within:
                    raise node.error(f"{node.name} is defined by itself", "Break the circle.")
                NESTING.enforce(4 * len(within), "this chain of values", node.place)
                return self.standard(self.definitions[node.name], (*within, node.name))
            args = tuple(self.standard(self._in_x(node, arg), within) for arg in node.args)
            return self._in_fitted_units(replace(node, args=args))

        def is_word(node: Node) -> bool:
            return is_variable(node) or node.op in ("text", "call")

        return rewrite(tree, is_word, change)

    def _in_x(self, call: Node, arg: Node) -> Node:
        """y(ohms=10000) is y(log(10000)), where x is log(ohms)."""
        data = self.record.data
        is_curve = derivative_order(call) is not None or self._is_response(call)
        if arg.op == "keyword" and is_curve and data.x:
            if arg.name == data.x_label:
                return arg.args[0]
            if (units := units_of(data.x)) and arg.name == units.name:
                return _applied(units.forward, arg.args[0])
        return arg

    def _in_fitted_units(self, node: Node) -> Node:
        """A column's name stands for x or y, turned back into that column's units."""
        record, is_call = self.record, node.op == "call"
        if node.name in ("x", "y", *STATISTICS) or (
            not is_call and find_positions(record.curve.basis.coefficients, node)
        ):
            return node
        if self._is_response(node):
            curve = replace(node, op="call" if is_call else "name", name="y")
            units = convertible(record.data.y)
            return _applied(units.backward, curve) if units and units.backward else curve
        if not is_call and node.name == record.data.x_label:
            return X
        units = convertible(record.data.x)
        if not is_call and units and units.backward and node.name == units.name:
            return units.backward
        return number(math.e, node.span) if node.is_name("e") else node

    def _is_response(self, node: Node) -> bool:
        units = convertible(self.record.data.y)
        is_function = node.op == "call" and (node.name in _CALLS or node.name in SEARCHES)
        return node.name == (units.name if units else self.record.data.y_label) and not is_function


def _applied(function: Node, argument: Node) -> Node:
    return rewrite(function, X.__eq__, lambda _: argument)
