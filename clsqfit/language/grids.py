"""Several numbers written at once: [1, 2, 5], 1..8, geomspace(1e-4, 100, 25), linspace(0, 1, 5)."""

from collections.abc import Callable

import numpy as np

from clsqfit.arrays import Floats
from clsqfit.language.arithmetic import constant, whole_number
from clsqfit.language.tree import Node, number
from clsqfit.limits import CANDIDATES

_SPACINGS: dict[str, Callable[[float, float, int], Floats]] = {
    "geomspace": np.geomspace,
    "linspace": np.linspace,
}


def is_grid(node: Node) -> bool:
    return node.op in ("list", "..") or (node.op == "call" and node.name in _SPACINGS)


def grid_values(node: Node) -> list[Node]:
    """The grid's members in order; anything else is its own one member."""
    if not is_grid(node):
        return [node]
    if node.op == "list":
        members: list[Node] = []
        for item in node.args:
            members += grid_values(item)
            CANDIDATES.enforce(len(members), "this list", node.place)
        return members
    return [number(value, node.span) for value in (_steps if node.op == ".." else _spaced)(node)]


def _steps(node: Node) -> list[float]:
    first, last = map(constant, node.args)
    if not (first.is_integer() and last.is_integer() and first <= last):
        raise node.error(
            "a range counts up in whole numbers", "Write 1..8, or linspace(0.1, 0.5, 5)."
        )
    CANDIDATES.enforce(last - first + 1, "this range", node.place)
    return [first + step for step in range(int(last - first) + 1)]


def _spaced(node: Node) -> list[float]:
    if len(node.args) != 3:
        raise node.error(
            f"{node.name}() takes a start, a stop and a count", f"Write {node.name}(0.01, 100, 9)."
        )
    start, stop = constant(node.args[0]), constant(node.args[1])
    count = whole_number(node.args[2], "the count", least=1)
    CANDIDATES.enforce(count, "this grid", node.place)
    if node.name == "geomspace" and min(start, stop) <= 0:
        raise node.error("geomspace() needs ends above zero", "To try 0 too: [0, geomspace(...)].")
    # Fifteen digits turn 0.09999999999999999 back into the 0.1 that was meant.
    return [float(f"{value:.15g}") for value in _SPACINGS[node.name](start, stop, count)]
