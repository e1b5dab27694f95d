"""Trees as arithmetic: checking that one is, and computing its value on arrays."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from clsqfit.errors import suggestion
from clsqfit.language.functions import ALIASES, EXTREMES, FUNCTIONS
from clsqfit.language.tree import Node, fold, is_variable, variables, walk

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

_MISPLACED = {
    "list": ("a list does not belong here", "Give one value."),
    "..": ("a range does not belong here", "Give one value."),
    "keyword": ("this function takes no named argument", "Remove the name, or compare with ==."),
    "named": ("only a term can have a name", "Remove the name and its colon."),
    "on": ("'on' belongs at the end of a constraint", "Write y' >= 0 on [0, 2]."),
}


def checked(
    root: Node, is_leaf: Callable[[Node], bool] | None = None, others: Iterable[str] = ()
) -> Node:
    """The tree with its functions' names made standard, or an error if it is not arithmetic.

    What `is_leaf` accepts is left alone; `others` are further names to suggest for a typo.
    """

    def check(node: Node, args: list[Node]) -> Node:
        if is_leaf and is_leaf(node):
            return node
        if node.op in _MISPLACED:
            raise node.error(*_MISPLACED[node.op])
        name = _function_name(node, others) if node.op == "call" else node.name
        return replace(node, args=tuple(args), name=name)

    # A misspelt family is the cause of any odd arguments inside it, so name it first.
    for node in reversed(list(walk(root, is_leaf))):
        if node.op == "call" and not (is_leaf and is_leaf(node)):
            _function_name(node, others)
    return fold(root, check, is_leaf)


def _function_name(call: Node, others: Iterable[str]) -> str:
    name = ALIASES.get(call.name, call.name)
    if name in others:
        raise call.error(f"{name}() cannot be part of an expression", "Write it on its own.")
    if name not in FUNCTIONS and name not in EXTREMES:
        known = [*FUNCTIONS, *EXTREMES, *others]
        raise call.error(f"unknown function '{name}'", suggestion(name, known, "functions"))
    if name in FUNCTIONS and len(call.args) != 1:
        raise call.error(f"{name}() takes one argument", f"Write {name}(x).")
    if name in EXTREMES and len(call.args) < 2:
        raise call.error(f"{name}() takes two arguments or more", f"Write {name}(x, 0).")
    return name


def _power(base: Any, exponent: Any) -> Any:
    # Squares and square roots are several times quicker in numpy than any other power.
    if isinstance(base, np.ndarray) and np.ndim(exponent) == 0 and exponent in (1.5, 2.5, 3, 4):
        return base * _power(base, float(exponent) - 1)
    return base**exponent


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *args: reduce(operator.add, args),
    "neg": operator.neg,
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "and": lambda *args: 1.0 * reduce(np.logical_and, args, True),
    "or": lambda *args: 1.0 * reduce(np.logical_or, args, False),
    "not": lambda value: 1.0 * np.logical_not(value),
    "if": np.where,
    "list": lambda *args: args,
}


def operation(node: Node) -> Callable[..., Any]:
    """What gives the node's value from those of its arguments. Truth is 1 and falsehood 0."""
    match node.op:
        case "number":
            return partial(np.float64, node.number)
        case "word":
            return lambda: node.name
        case "call" if node.name in EXTREMES:
            return lambda *args: reduce(EXTREMES[node.name], args)
        case "call":
            return FUNCTIONS[node.name].compute
        case "compare":
            return partial(_chain, [COMPARISONS[sign] for sign in node.name.split()])
        case op if op in _OPERATIONS:
            return _OPERATIONS[op]
    raise node.error("this is not a number", "Write a number or a formula.")


def _chain(tests: list[Callable[[Any, Any], Any]], *sides: Any) -> Any:
    return _OPERATIONS["and"](
        *(test(*pair) for test, pair in zip(tests, pairwise(sides), strict=True))
    )


def _is_looked_up(node: Node) -> bool:
    return is_variable(node) or node.op == "parameter"


@lru_cache(maxsize=16_384)
def compiled(root: Node) -> Callable[[Mapping[Node, Any]], Any]:
    """The tree as a function of its variables. It leaves numpy's warnings to the caller."""
    if _is_looked_up(root):
        return operator.itemgetter(root)
    order = list(walk(root))
    places = {id(node): place for place, node in enumerate(order)}
    start = [None if node.args or _is_looked_up(node) else operation(node)() for node in order]
    lookups = [(place, node) for place, node in enumerate(order) if _is_looked_up(node)]
    # A result takes the place of one that is no longer needed, which frees that one's memory.
    last_use = {id(arg): node for node in order for arg in node.args}
    steps, spare = [], list[int]()
    for node in (node for node in order if node.args):
        sources = [places[id(arg)] for arg in node.args]
        spare += {places[id(arg)] for arg in node.args if arg.args and last_use[id(arg)] is node}
        if spare and node is not root:
            places[id(node)] = spare.pop()
        steps.append((places[id(node)], operation(node), sources))

    def run(inputs: Mapping[Node, Any]) -> Any:
        values = start.copy()
        for place, node in lookups:
            values[place] = inputs[node]
        for place, compute, sources in steps:
            values[place] = compute(*map(values.__getitem__, sources))
        return values[-1]

    return run


@np.errstate(all="ignore")
def evaluate(root: Node, inputs: Mapping[Node, Any]) -> Any:
    """The tree's value, a scalar if it has no variables. What is undefined is NaN or infinite."""
    return compiled(root)(inputs)


def constant(root: Node) -> float:
    """The finite number that the tree amounts to."""
    if root.op == "number":
        return root.number
    if variables([root]) or any(node.op in ("text", "word", "parameter") for node in walk(root)):
        raise root.error("a number belongs here", "Write one, such as 2, 1e-4 or 2*pi.")
    value = float(evaluate(checked(root), {}))
    if not math.isfinite(value):
        raise root.error("this is not a finite number", "Check the formula.")
    return value


def whole_number(root: Node, what: str, least: int = 0) -> int:
    value = constant(root)
    if value < least or not value.is_integer():
        raise root.error(f"{what} cannot be {value:g}", f"Use a whole number, {least} or more.")
    return int(value)


def positive_number(root: Node, what: str) -> float:
    value = constant(root)
    if value <= 0:
        raise root.error(f"{what} cannot be {value:g}", "Use a number above zero.")
    return value
