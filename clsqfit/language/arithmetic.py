"""Trees as arithmetic: checking that one is, and computing its value on arrays."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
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


def apply(node: Node, args: list[Any]) -> Any:
    """The value of one node, given those of its arguments. Truth is 1 and falsehood 0."""
    match node.op:
        case "number":
            return np.float64(node.number)
        case "+":
            return reduce(operator.add, args)
        case "neg":
            return -args[0]
        case "*":
            return args[0] * args[1]
        case "/":
            return args[0] / args[1]
        case "^":
            return args[0] ** args[1]
        case "call" if node.name in EXTREMES:
            return reduce(EXTREMES[node.name], args)
        case "call":
            return FUNCTIONS[node.name].compute(args[0])
        case "compare":
            links = zip(node.name.split(), pairwise(args), strict=True)
            return 1.0 * reduce(np.logical_and, [COMPARISONS[s](*pair) for s, pair in links], True)
        case "and":
            return 1.0 * reduce(np.logical_and, args, True)
        case "or":
            return 1.0 * reduce(np.logical_or, args, False)
        case "not":
            return 1.0 * np.logical_not(args[0])
        case "if":
            return np.where(*args)
        case "word":
            return node.name
    raise node.error("this is not a number", "Write a number or a formula.")


@lru_cache(maxsize=16_384)
def _steps(root: Node) -> list[tuple[Node, list[int]]]:
    """The nodes in the order of computing, each with the places of its arguments."""
    order = list(walk(root))
    places = {id(node): place for place, node in enumerate(order)}
    return [(node, [places[id(arg)] for arg in node.args]) for node in order]


def evaluate(root: Node, inputs: Mapping[Node, Any]) -> Any:
    """The tree's value, a scalar if it has no variables. What is undefined is NaN or infinite."""
    if is_variable(root):
        return inputs[root]
    values: list[Any] = []
    with np.errstate(all="ignore"):
        for node, places in _steps(root):
            if is_variable(node):
                values.append(inputs[node])
            else:
                values.append(apply(node, [values[place] for place in places]))
    return values[-1]


def constant(root: Node) -> float:
    """The finite number that the tree amounts to."""
    if root.op == "number":
        return root.number
    if variables([root]) or any(node.op == "text" for node in walk(root)):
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
