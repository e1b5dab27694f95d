"""spline(): B-splines, continued as straight lines beyond the range.

With m knots, counting both ends, there are m + d − 1 splines of degree d. They sum to 1, and at any
point only d + 1 of them are not zero.

With a period, the knots repeat without end, and splines that lie whole periods apart are added into
one. That leaves m − 1 of them, as functions of the variable wrapped into the first period.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from clsqfit.arrays import Floats, Ints
from clsqfit.language.arithmetic import constant, positive_number, whole_number
from clsqfit.language.calculus import applied, build, minus, times
from clsqfit.language.grids import grid_values, is_grid
from clsqfit.language.notation import write
from clsqfit.language.tree import Node, X, number
from clsqfit.limits import COEFFICIENTS, DERIVATIVE
from clsqfit.model.families.base import Family, FamilyCall, Maker, Term, horner, shifted

# Of the range. A knot this near the end of an interval equality moves onto it, since a sliver
# between the two would make the fit ill conditioned.
_SAME_KNOT = 1e-6


class Spline(Family, frozen=True, dict=True):
    """The B-splines of one degree on these knots, of which the first and last are clamped."""

    degree: int
    knots: tuple[float, ...]  # the range's ends, and the interior knots between them

    sums_to_one = True
    is_local = True

    def __post_init__(self) -> None:
        knots = self.knots
        if not 0 <= self.degree <= DERIVATIVE.most:
            raise ValueError(f"a spline's degree must be from 0 to {DERIVATIVE.most}")
        if len(knots) < 2 or list(knots) != sorted(knots):
            raise ValueError("a spline needs two knots or more, in increasing order")
        if knots[0] == knots[1] or knots[-2] == knots[-1]:
            raise ValueError("a spline's first and last knots cannot be repeated")

    @staticmethod
    def maker() -> Maker:
        return Maker("spline", ("knots", "degree", "period"), _columns, lists=("knots",))

    @property
    def count(self) -> int:
        return len(self.knots) + self.degree - 1

    @cached_property
    def _padded(self) -> Floats:
        return np.pad(self.knots, self.degree, mode="edge")

    @property
    def reach(self) -> float:
        return (self.knots[-1] - self.knots[0]) / len(self.knots)

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots

    @property
    def ends(self) -> tuple[float, ...]:
        return self.knots[0], self.knots[-1]

    def legend(self, v: str) -> str:
        knots = ", ".join(f"{knot:.10g}" for knot in self.knots)
        return f"B1({v}), … are the B-splines of degree {self.degree} with knots at {knots}."

    def values(self, v: Any, order: int) -> Floats:
        rows, (members, local) = np.zeros((self.count, len(v))), self._near(v, order)
        for each, values in zip(members % self.count, local, strict=True):
            rows[each, np.arange(len(v))] += values
        return rows

    def sparse_values(self, v: Any, order: int) -> tuple[Ints | None, Floats]:
        return self._near(v, order)

    def _near(self, v: Any, order: int) -> tuple[Ints, Floats]:
        v = np.asarray(v)
        inside = np.clip(v, self.knots[0], self.knots[-1])
        pieces = np.searchsorted(self.knots[1:-1], inside, side="right")
        local = self._local(inside, pieces, order)
        if order != 1 and (beyond := v - inside).any():
            local = (
                local * (beyond == 0) if order else local + beyond * self._local(inside, pieces, 1)
            )
        return pieces + np.arange(self.degree + 1)[:, None], local

    def series(self, v: Node, weights: Floats) -> list[Node]:
        edges = np.unique(self.knots)
        margin = (edges[-1] - edges[0]) / 100
        inner = np.concatenate(
            [[edges[0] - margin], (edges[1:] + edges[:-1]) / 2, [edges[-1] + margin]]
        )
        # Each piece is expanded about a short number inside it, which a spreadsheet keeps whole.
        widths = np.concatenate([[margin], np.diff(edges), [margin]])
        places = 1 - np.floor(np.log10(widths)).astype(int)
        centers = np.array([round(float(o), int(p)) for o, p in zip(inner, places, strict=True)])
        orders = range(self.degree + 1)
        taylor = np.array([weights @ self.values(centers, k) / math.factorial(k) for k in orders])
        pieces = [
            horner(shifted(v, o), column) for o, column in zip(centers, taylor.T, strict=True)
        ]
        return [_search_tree(v, edges, pieces)]

    def _local(self, v: Floats, pieces: Ints, order: int) -> Floats:
        """The degree + 1 splines that are not zero at each v, by the Cox–de Boor recurrence."""
        degree = self.degree
        if order > degree:
            return np.zeros((degree + 1, len(v)))
        near = self._padded[pieces + np.arange(1, 2 * degree + 1)[:, None]]
        splines = np.ones((1, len(v)))
        for k in range(1, degree + 1):
            left, right = near[degree - k : degree], near[degree : degree + k]
            share = splines / (right - left)
            splines = np.zeros((k + 1, len(v)))
            if k > degree - order:
                splines[1:] = k * share
                splines[:-1] -= k * share
            else:
                splines[1:] = (v - left) * share
                splines[:-1] += (right - v) * share
        return splines


class Periodic(Spline, frozen=True, dict=True):
    """The B-splines whose knots repeat. The first and last knots are one period apart."""

    @property
    def count(self) -> int:
        return len(self.knots) - 1

    @cached_property
    def _padded(self) -> Floats:
        laps, places = np.divmod(np.arange(-self.degree, len(self.knots) + self.degree), self.count)
        return np.asarray(np.take(self.knots, places) + laps * (self.knots[-1] - self.knots[0]))

    @property
    def ends(self) -> tuple[float, ...]:
        return ()

    def legend(self, v: str) -> str:
        knots = ", ".join(f"{knot:.10g}" for knot in self.knots[:-1])
        return (
            f"B1, … are the B-splines of degree {self.degree} with knots at {knots}, which repeat"
            f" with a period of {self.knots[-1] - self.knots[0]:.10g}."
        )

    def sparse_values(self, v: Any, order: int) -> tuple[None, Floats]:
        return None, self.values(v, order)  # Two splines at one point may be the same function.


def _search_tree(v: Node, edges: Floats, pieces: list[Node]) -> Node:
    """Nested tests that choose the piece for v by bisection, so that they stay shallow."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(edges) // 2
    below = _search_tree(v, edges[:half], pieces[: half + 1])
    above = _search_tree(v, edges[half + 1 :], pieces[half + 1 :])
    return Node("if", (Node("compare", (v, number(edges[half])), "<"), below, above))


def _interior_knots(request: FamilyCall, degree: int, low: float, high: float) -> list[float]:
    given = request.required("knots", "spline(10) or spline(knots=[1, 2.5])")
    if not is_grid(given):
        count = whole_number(given, "the number of knots")
        COEFFICIENTS.enforce(count + degree + 1, "this basis", request.call.place)
        return [float(knot) for knot in np.linspace(low, high, count + 2) if low < knot < high]
    knots = sorted(constant(knot) for knot in grid_values(given))
    if "period" in request.arguments:
        knots = sorted(low + (knot - low) % (high - low) for knot in knots)
    if knots and not low <= knots[0] <= knots[-1] <= high:
        raise given.error(
            f"knots must lie inside the range, {low:g} to {high:g}",
            "Move them, or widen the range with --range.",
        )
    if any(first == last for first, last in zip(knots, knots[degree + 1 :], strict=False)):
        raise given.error(f"a knot is repeated more than {degree + 1} times", "Remove a repeat.")
    return [knot for knot in knots if low < knot < high]


def _columns(request: FamilyCall) -> list[Term]:
    degree = 3
    if given := request.arguments.get("degree"):
        degree = whole_number(given, "the degree")
        DERIVATIVE.enforce(degree, "the smoothness of this spline", given.place)
    (low, high), of, kind = request.range(), request.of, Spline
    forced = request.forced_knots if of == X else ()
    if given := request.arguments.get("period"):
        period = positive_number(given, "the period")
        laps = applied("floor(u)", build("/", shifted(of, low), number(period)))
        high, of, kind = low + period, minus(of, times(number(period), laps)), Periodic
        forced = tuple(low + (end - low) % period for end in forced)
    knots, near = _interior_knots(request, degree, low, high), _SAME_KNOT * (high - low)
    for end in forced:
        if low + near < end < high - near:
            same = [end for knot in knots if abs(knot - end) <= near]
            knots = [knot for knot in knots if abs(knot - end) > near] + (same or [end])
    family = kind(degree, (low, *sorted(knots), high))
    return [Term(f"B{i + 1}({write(request.of)})", of, i, family) for i in range(family.count)]
