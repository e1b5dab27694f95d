"""Constraints, from what the user wrote to rows over a basis.

Each comparison becomes R·z = b or R·z ≥ b, with a row of R for each coefficient that it names or
each x at which it is imposed. Over an interval those x come from the scan, and the solver adds more
wherever an inequality may fail between them.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.errors import ClsqfitError
from clsqfit.language.arithmetic import constant
from clsqfit.language.linear import LinearForm
from clsqfit.language.tree import Node, walk
from clsqfit.model.degree import piecewise_degree
from clsqfit.model.quantities import (
    Linear,
    Quantities,
    derivative_order,
    form_of,
    is_quantity,
    varies_with_x,
)
from clsqfit.model.scan import Scan, nudge
from clsqfit.model.singular import singularities
from clsqfit.solver.relations import Interval, Relations

_SENSES = {"=": 0, ">=": 1, "<=": -1}
_JUMP = 1e-7  # of the rows' size: far over the rounding of rows that are continuous
_MANY_PIECES = 50  # With fewer, a fine grid costs little, and saves the solver a round.
_CACHED_CELLS = 2**17

_RowsAt = Callable[[Floats], Linear]


class Link(NamedTuple):
    """One comparison of a chain: `left` − `right` is zero, or has the sign of `sense`."""

    left: LinearForm
    difference: LinearForm
    sense: int


class Constraint(NamedTuple):
    """One constraint as read, before there is a basis to impose it on."""

    tree: Node
    links: tuple[Link, ...]
    everywhere: bool  # whether it holds over an interval
    ends: tuple[Node, ...]  # that interval's, if they were given

    @property
    def text(self) -> str:
        return self.tree.typed


class Imposed(NamedTuple):
    """One link as rows. Their owner is the link's position among all the links."""

    constraint: int
    link: Link
    relations: Relations  # oriented as ≥, for an inequality
    points: Floats | None = None  # the x of each row, over an interval
    interval: Interval | None = None


def read_constraint(tree: Node) -> Constraint:
    """The constraint that a tree states, or an error if it is not a linear relation."""
    relation, ends = tree, tuple[Node, ...]()
    if tree.op == "on":
        relation, interval = tree.args
        ends = interval.args
        if interval.op != "list" or len(ends) != 2:
            raise interval.error("an interval has two ends", "Write on [0, 2].")
    if relation.op != "compare":
        raise tree.error(
            "a constraint needs =, <= or >=", "Write one relation for each, such as y(0) = 1."
        )
    signs = relation.name.split()
    if strange := [sign for sign in signs if sign not in _SENSES]:
        raise relation.error(
            f"'{strange[0]}' cannot be imposed, because the best fit may lie on the bound",
            "Use =, <= or >=.",
        )
    links = [
        _link(left, sign, right, len(signs) > 1)
        for left, sign, right in zip(relation.args, signs, relation.args[1:], strict=False)
    ]
    if not any(link.difference.parts for link in links):
        raise tree.error(
            "this says nothing about the curve", "Constrain y, its derivatives or a coefficient."
        )
    everywhere = varies_with_x(relation)
    if ends and not everywhere:
        raise tree.error("'on' needs a relation that holds at every x", "Write y' >= 0 on [0, 2].")
    return Constraint(tree, tuple(links), everywhere, ends)


def _link(left: Node, sign: str, right: Node, chained: bool) -> Link:
    sense = _SENSES[sign]
    # In 0 <= y(1) <= 2 the middle is what each link speaks of.
    if chained and not any(map(is_quantity, walk(left))):
        left, right, sense = right, left, -sense
    difference = Node("+", (left, Node("neg", (right,))))
    return Link(form_of(left), form_of(difference), sense)


def forced_knots(constraints: Iterable[Constraint]) -> tuple[float, ...]:
    """The ends of interval equalities, where a spline must be free to bend."""
    equalities = (each for each in constraints if any(not link.sense for link in each.links))
    return tuple(constant(end) for each in equalities for end in each.ends)


def impose(constraints: Iterable[Constraint], quantities: Quantities) -> list[Imposed]:
    """Each row has a number of its own as its owner, but those of an `Interval` share one."""
    imposed: list[Imposed] = []
    owner = 0
    for position, constraint in enumerate(constraints):
        for link in constraint.links:
            rows_at, grid, pieces, degree = (
                _over_interval(quantities, constraint, link)
                if constraint.everywhere
                else (partial(quantities.rows, link.difference), None, None, None)
            )
            at = partial(_relations, constraint.tree, link, owner, rows_at)
            rows, interval = at(np.zeros(1) if grid is None else grid), None
            if link.sense and grid is not None and pieces is not None:
                interval = Interval(at, grid, pieces, rows, degree)
            else:
                rows = rows._replace(owners=owner + np.arange(len(rows.values)))
            imposed.append(Imposed(position, link, rows, grid, interval))
            owner += len(rows.values)
    return imposed


def _relations(tree: Node, link: Link, owner: int, rows_at: _RowsAt, x: Floats) -> Relations:
    rows, offset, noise = rows_at(x)
    if not np.isfinite(offset).all():
        raise tree.error("a number in this constraint is not finite", "Check its arithmetic.")
    if len(x) > 1 and len(offset) != len(x):
        raise tree.error("this mixes the curve with several coefficients", "Name just one.")
    sign = link.sense or 1
    return Relations(sign * rows, -sign * offset, noise, np.full(len(offset), owner))


def _over_interval(
    quantities: Quantities, constraint: Constraint, link: Link
) -> tuple[_RowsAt, Floats, Ints, int | None]:
    """The link's rows as a function of x, and the last fields of their `Interval`."""
    low, high = quantities.interval(constraint.tree, constraint.ends)
    if not low < high:
        raise constraint.tree.error(
            f"the interval from {low:g} to {high:g} is empty", "Put its lower end first."
        )
    scan = quantities.scan(link.difference, low, high)
    if not link.sense and quantities.x_range:
        with suppress(ClsqfitError):
            whole = _whole_pieces(quantities, link.difference, low, high)
            return _grid(quantities, constraint, link, whole)
    return _grid(quantities, constraint, link, scan)


def _whole_pieces(quantities: Quantities, form: LinearForm, low: float, high: float) -> Scan:
    """The scan of every smooth piece that the interval overlaps.

    An analytic function that is zero on part of a piece is zero on all of it, so an equality may be
    imposed on whole pieces. That is far better conditioned than imposing it on a sliver.
    """
    first, last = quantities.x_range or (low, high)
    breaks, edges = quantities.scan(form, min(low, first), max(high, last), strict=False)
    slack = 4 * nudge(max(abs(low), abs(high)), high - low)
    first, last = breaks[breaks <= low + slack][-1], breaks[breaks >= high - slack][0]
    return Scan(*(x[(first <= x) & (x <= last)] for x in (breaks, edges)))


def _grid(
    quantities: Quantities, constraint: Constraint, link: Link, scan: Scan
) -> tuple[_RowsAt, Floats, Ints, int | None]:
    """What `_over_interval` gives. The points include both ends of every smooth piece."""
    form, breaks, count = link.difference, scan.breaks, len(scan.breaks) - 1
    plain, lenient = (partial(_rows, quantities._replace(lenient=k), form) for k in (False, True))
    step = nudge(breaks, breaks[-1] - breaks[0])
    ends = np.concatenate([breaks[:-1], breaks[1:]])  # each piece's lower end, then each upper one
    inward = np.concatenate([step[:-1], -step[1:]])
    highest = piecewise_degree(quantities, form) if count >= _MANY_PIECES else math.inf
    degree = int(max(highest, 2)) if highest <= 3 else None
    singular = None if degree else singularities(plain, ends, inward)
    of_values = any(derivative_order(quantity) == 0 for _, quantity in form.parts)
    if singular and (of_values or not link.sense):
        raise _unbounded(constraint, plain, breaks)

    def rows_at(x: Floats) -> Linear:
        return singular.bounded(plain(x), x) if singular else plain(x)

    # A parabola or a cubic is known from a few points. Anything else needs a rule's many nodes.
    if degree:
        nodes = np.ravel(
            breaks[:-1, None] + np.outer(np.diff(breaks), np.arange(1, degree) / degree)
        )
    else:
        rule = quantities.resolve(rows_at, scan.edges)
        if not rule.resolved:
            raise _unbounded(constraint, plain, breaks)
        nodes = rule.nodes

    # Where the rows jump at a break, or are not finite just there, a piece ends a hair short.
    probes = _runs(np.column_stack([ends + k * inward for k in range(3)]), quantities)
    at_end, size, jump, drift = np.hstack([_changes(lenient, each) for each in probes])
    with np.errstate(invalid="ignore"):
        short = ~(jump <= _JUMP * (size if singular else size.max()) + 4 * drift)
    ends = ends + (short | np.isin(ends + inward, singular.points if singular else [])) * inward
    owners = np.searchsorted(breaks[1:-1], nodes)
    inside = (ends[owners] < nodes) & (nodes < ends[count + owners])

    # A break whose value neither side has, like that of floor(x) at the end of a range, is a piece
    # by itself. Such pieces have even numbers, and those between the breaks have odd ones.
    is_finite = np.isfinite(at_end[np.r_[:count, -1]])
    alone = np.flatnonzero(~np.isin(breaks, ends) & is_finite & (of_values and bool(link.sense)))
    grid = np.concatenate([ends, nodes[inside], breaks[alone]])
    pieces = np.concatenate([2 * np.r_[:count, :count, owners[inside]] + 1, 2 * alone])
    order = np.lexsort((grid, pieces))
    return rows_at, grid[order], pieces[order], degree


@np.errstate(invalid="ignore")
def _changes(rows_at: _RowsAt, probes: Floats) -> Floats:
    """For each three x: the largest entry at the first and second, and change in each step."""
    first, second, third = np.split(rows_at(probes.T.ravel()).table, 3)
    sizes = [first, second, first - second, second - third]
    return np.array([np.abs(each).max(axis=1) for each in sizes])


def _rows(quantities: Quantities, form: LinearForm, x: Floats) -> Linear:
    parts = [quantities.rows(form, each) for each in _runs(x, quantities)]
    return parts[0] if len(parts) == 1 else Linear(*map(np.concatenate, zip(*parts, strict=True)))


def _runs(x: Floats, quantities: Quantities) -> list[Floats]:
    """The x in runs whose rows fit in the cache, since computing them takes many passes."""
    count = 1 + x.size * quantities.basis.size // _CACHED_CELLS
    return [x] if count == 1 else np.array_split(x, count)


def _unbounded(constraint: Constraint, rows_at: _RowsAt, breaks: Floats) -> ClsqfitError:
    rows_at(breaks)  # If a term has no value at one of them, this names the term and the point.
    return constraint.tree.error(
        "a term is unbounded or too wiggly over this interval",
        "Narrow the interval with `on [lo, hi]`, or change the term.",
    )
