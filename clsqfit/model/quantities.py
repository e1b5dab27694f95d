"""What can be said of a curve, as rows: y(2), y'(x), part(trend), integral(y, 0, 1), sum(a).

Each is linear in the p working coefficients z, so a weighted sum of them at m values of x is
R·z + b, with R of shape (m, p). Constraints, checks and `predict --value` all start from R.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clsqfit.arrays import EPS, Floats
from clsqfit.errors import listing, suggestion
from clsqfit.language.arithmetic import checked, constant, evaluate
from clsqfit.language.linear import LinearForm, linear_form
from clsqfit.language.notation import write
from clsqfit.language.tree import ONE, ZERO, Node, X, is_variable, variables, walk
from clsqfit.limits import DERIVATIVE, SCAN_VALUES
from clsqfit.model.basis import Basis
from clsqfit.model.block import Inputs
from clsqfit.model.features import Clue, curve_clues, tree_clues
from clsqfit.model.parts import part_basis
from clsqfit.model.scan import Scan, scan
from clsqfit.model.smoothness import jumps
from clsqfit.model.terms import positions_named
from clsqfit.numerics.doubledouble import DoubleDouble
from clsqfit.numerics.quadrature import NODES, Panels, panels, subdivided
from clsqfit.rows.indicators import indicator_of

_CURVE = re.compile(r"(?:(?:y|part)('*)|d(\d{0,6})(?:y|part))(?:(?<!y)\((.+)\))?")
_RESIDUAL = re.compile(r"(?!max_abs_)(\w+_)?residual")
_NO_X = np.zeros(1)


class Linear(NamedTuple):
    """rows·z + offset, with a bound on the rounding error of each entry of the rows."""

    rows: Any
    offset: Floats
    noise: Floats

    @property
    def table(self) -> Floats:
        """The rows, with the offset as a last column."""
        return np.column_stack([self.rows, self.offset])


def derivative_order(node: Node) -> int | None:
    """How many times y is differentiated in this name or call, if it is the curve at all."""
    match = _CURVE.fullmatch(node.name) if node.op in ("name", "call") else None
    if match is None or ("part" in node.name) != bool(match[3]):
        return None
    order = len(match[1]) if match[1] is not None else int(match[2] or 1)
    DERIVATIVE.enforce(order, "this", node.place)
    return order


def part_name(curve: Node) -> str:
    """Which part of the curve this name or call stands for; "" if it is the whole."""
    return curve.name.partition("(")[2].removesuffix(")")


@lru_cache(maxsize=1024)
def is_row_test(tree: Node) -> bool:
    """Whether a check speaks of each row's residual, in the units of the fit or of the file."""
    return any(node.op == "name" and _RESIDUAL.fullmatch(node.name) for node in walk(tree))


def is_quantity(node: Node) -> bool:
    """Whether the node's value depends on the fit: the curve, an integral or a coefficient."""
    if node.op == "call":
        return node.name in ("integral", "sum") or derivative_order(node) is not None
    return is_variable(node) and node != X


def form_of(tree: Node) -> LinearForm:
    """The tree as a weighted sum of quantities, or an error if it is not linear in them."""
    return linear_form(checked(tree, is_quantity, ("y", "integral", "sum")), is_quantity)


def varies_with_x(tree: Node) -> bool:
    """Whether the tree speaks of every x, as `y' >= 0` does, and not of one."""
    outside_integrals = walk(tree, lambda node: node.is_call("integral"))
    return any(
        node == X or (derivative_order(node) is not None and not node.args)
        for node in outside_integrals
    )


class Quantities(NamedTuple):
    """Turns linear forms into rows over one basis.

    If `precise`, the rows are in double-double arithmetic. If `lenient`, a term that has no finite
    value gives a row that has none, and not an error.
    """

    basis: Basis
    x_range: tuple[float, float] | None
    precise: bool = False
    lenient: bool = False

    def rows(self, form: LinearForm, x: Floats = _NO_X) -> Linear:
        """One row for each x, or for each coefficient where a name stands for several."""
        offset = evaluate(form.offset, {X: x}) + np.zeros(len(x))
        rows: Any = np.zeros((self.basis.size, len(x))).T  # in the layout of `Basis.design`
        noise = np.zeros(rows.shape[::-1]).T
        for weight, quantity in form.parts:
            part = self._quantity(quantity, x)
            if len(part.noise) != len(noise) and 1 not in (len(part.noise), len(noise)):
                raise quantity.error(
                    f"this stands for {len(part.noise)} coefficients, unlike the rest",
                    "Name one coefficient, or their sum.",
                )
            factor = np.reshape(evaluate(weight, {X: x}), (-1, 1))
            if not np.isfinite(factor).all():
                raise quantity.error(
                    "this is multiplied by what is not finite", "Check its factor."
                )
            rows = rows + (part.rows if weight == ONE else part.rows * factor)
            noise = noise + (part.noise if weight == ONE else part.noise * np.abs(factor))
            offset = offset + part.offset * factor[:, 0]
        return Linear(rows, offset + np.zeros(len(noise)), noise)

    def clues(self, form: LinearForm) -> list[Clue]:
        """What shows where the form's features lie along x."""
        trees = (form.offset, *(weight for weight, _ in form.parts))
        found = [clue for tree in trees for clue in tree_clues(tree)]
        for quantity, order in self._curve_parts(form):
            if (point := self.point(quantity)) and variables([point]):
                found += curve_clues(self.basis, self._other_inputs(quantity, order), point)
        return found

    def scan(self, form: LinearForm, low: float, high: float, strict: bool = True) -> Scan:
        """The form's scan. If `strict`, its derivatives must exist across every break."""
        place = form.parts[0][1].place if form.parts else None
        found = scan(self.clues(form), low, high, place)
        values = (len(found.edges) - 1) * NODES * self.basis.size
        SCAN_VALUES.enforce(values, "the detail in these terms", place)
        for quantity, order in self._curve_parts(form) if strict else ():
            if (point := self.point(quantity)) and variables([point]):
                x = evaluate(point, {X: found.breaks[1:-1]})
                others = self._other_inputs(quantity, order)
                self._require_smooth(quantity, x, others, range(order))
        return found

    def breaks(self, form: LinearForm, low: float, high: float, strict: bool) -> list[float]:
        """The interval's ends, and the points between them at which the form is not smooth."""
        return list(self.scan(form, low, high, strict).breaks.tolist())

    def rule(self, form: LinearForm, low: float, high: float) -> Panels:
        """A rule that integrates the form's rows, and their products, over the interval."""
        in_doubles = self._replace(precise=False)
        return self.resolve(lambda x: in_doubles.rows(form, x), self.scan(form, low, high).edges)

    def resolve(self, rows_at: Callable[[Floats], Linear], edges: Floats) -> Panels:
        """A scan's panels, halved until these rows are polynomials on each."""

        def values(x: Floats) -> Floats:
            linear = rows_at(x)
            # A column that cancels to rounding, as in y(x) - y(x + period), could never be
            # resolved, so it counts as zero.
            real = (np.abs(linear.rows) > 8 * linear.noise).any(axis=0)
            return np.column_stack([linear.rows * real, linear.offset])

        return panels(values, subdivided(edges, max(4, self.basis.size // 4)))

    def interval(self, owner: Node, ends: tuple[Node, ...]) -> tuple[float, float]:
        """The ends that `owner` gives, or else the range of x."""
        if len(ends) == 2:
            return constant(ends[0]), constant(ends[1])
        if ends or self.x_range is None:
            raise owner.error("this needs the two ends of an interval", "Give both, as numbers.")
        return self.x_range

    def _quantity(self, node: Node, x: Floats) -> Linear:
        if (order := derivative_order(node)) is not None:
            return self._curve(node, order, x)
        if node.is_call("integral"):
            return self._replace(lenient=False)._integral(node)
        if node.op == "call" and (len(node.args) != 1 or not is_variable(node.args[0])):
            raise node.error("sum() takes `a` or a family's name", "Write sum(a), or a1 + a2.")
        named = positions_named(self.basis.coefficients, node.args[0] if node.args else node)
        rows = np.zeros((1 if node.args else len(named), len(self.basis.coefficients)))
        rows[0 if node.args else np.arange(len(named)), named] = 1
        transform = self.basis.precise_transform if self.precise else self.basis.transform
        noise = EPS * self.basis.transform.absolute().working_rows(rows)
        return Linear(transform.working_rows(rows), np.zeros(1), noise)

    def _curve(self, node: Node, order: int, x: Floats) -> Linear:
        point, others = self.point(node), self._other_inputs(node, order)
        if point is None:
            x = _NO_X
        elif not variables([point]):
            x = np.array([constant(point)])
            self._require_smooth(node, x, others, range(order + 1 if order else 0))
        else:
            x = evaluate(point, {X: x})
        inputs = {name: np.full(len(x), value) for name, value in others.items()} | {X: x}
        basis = self._basis_of(node)
        design = basis.precise_design if self.precise else basis.design
        rows = design(inputs, len(x), order)
        if not self.lenient and not (finite := np.isfinite(rows)).all():
            where, column = np.argwhere(~finite)[0]
            what = ("value", "slope")[order] if order < 2 else f"derivative of order {order}"
            raise node.error(
                f"the term {self.basis.terms_at([column])[0]} has no finite {what} "
                f"at x = {x[where]:.10g}",
                "Move the point or the interval, or change the term.",
            )
        return Linear(rows, np.zeros(1), EPS * basis.magnitudes(inputs, len(x), order, point == X))

    def _basis_of(self, curve: Node) -> Basis:
        return part_basis(self.basis, part_name(curve), curve.place)

    def _integral(self, node: Node) -> Linear:
        if not node.args:
            raise node.error("integral() needs something to integrate", "Write integral(y, 0, 1).")
        form = form_of(node.args[0])
        low, high = self.interval(node, node.args[1:])
        self._refuse_bare_coefficients(form)
        if low == high:
            return self.rows(LinearForm((), ZERO))
        if any(quantity.is_call("integral") for _, quantity in form.parts):
            raise node.error("integrals cannot be nested", "Integrate y times a function of x.")
        rule = self.rule(form, min(low, high), max(low, high))
        if not rule.resolved:
            raise node.error("this integral does not converge", "Keep its interval clear of poles.")
        weights = np.copysign(rule.weights, high - low)
        inner = self.rows(form, rule.nodes)
        total = DoubleDouble(weights[None]) if self.precise else weights[None]
        # The sum has some rounding of its own, and each node is rounded beside its panel's width.
        jitter = 64 + max(abs(low), abs(high)) * len(rule.edges) / abs(high - low)
        noise = rule.weights[None] @ (inner.noise + EPS * jitter * np.abs(inner.rows))
        return Linear(total @ inner.rows, weights[None] @ inner.offset, noise)

    def _refuse_bare_coefficients(self, integrand: LinearForm) -> None:
        """integral(gain, 0, 1) reads as the area under a term, but would be that of a constant."""
        beside_curve = any(self._curve_parts(integrand))
        for weight, name in integrand.parts:
            if not is_variable(name) or derivative_order(name) is not None or variables([weight]):
                continue
            coefficients = self.basis.coefficients
            terms = {coefficients[i].term for i in positions_named(coefficients, name)}
            if not (beside_curve and terms == {"1"}):  # y - a1, the area above the constant
                raise name.error(
                    f"'{name.name}' is a coefficient, so this is not the area under its term",
                    f"Write integral(part({name.name}), 0, 3), or integrate y.",
                )

    def _curve_parts(self, form: LinearForm) -> Iterator[tuple[Node, int]]:
        for _, quantity in form.parts:
            if (order := derivative_order(quantity)) is not None:
                yield quantity, order

    def point(self, node: Node) -> Node | None:
        """The tree for the x at which the curve is taken; None where the model has no x."""
        places = [value for name, value in map(_argument, node.args) if name in ("", "x")]
        if len(places) > 1:
            raise node.error("the curve takes one x", "Name other columns: y(2, temp=20).")
        if not places and node.args and X in self._basis_of(node).inputs:
            raise node.error(
                "this does not say at which x", "Write y(2, ...), or y(x, ...) for all."
            )
        if not places:
            return None if node.args else X
        if set(variables(places)) - {X}:
            constant(places[0])
        return checked(places[0])

    def _other_inputs(self, node: Node, order: int) -> dict[Node, float]:
        """The values at which y(...) holds the inputs other than x."""
        known = {each.name: each for each in self.basis.inputs if each != X}
        folded = {name.strip().casefold(): each for name, each in known.items()}
        given: dict[Node, float] = {}
        for arg, (name, value) in zip(node.args, map(_argument, node.args), strict=True):
            tests = {n: t for n in known.values() if (t := indicator_of(n)) and t.column == name}
            if tests:
                text = value.name if value.op in ("word", "name") else value.typed
                given |= {each: float(test.text == text) for each, test in tests.items()}
            elif name not in ("", "x"):
                column = known.get(name) or folded.get(name.strip().casefold())
                if column is None:
                    remedy = suggestion(name, ["x", *known], "inputs")
                    raise arg.error(f"the curve does not depend on '{name}'", remedy)
                given[column] = constant(value)
        needed = self._basis_of(node).inputs_of(order)
        if lacking := [n for n in needed if n != X and n not in given]:
            point = self.point(node)
            example = ", ".join([*([write(point)] if point else []), f"{write(lacking[0])}=1"])
            raise node.error(
                f"this depends on {listing(each.name for each in lacking)} too",
                f"Give a value to each, as in {node.name}({example}).",
            )
        return given

    def _require_smooth(self, node: Node, x: Floats, others: Inputs, orders: range) -> None:
        if not orders or self.x_range is None:
            return
        culprits = jumps(self._basis_of(node), {**others, X: x}, orders, self.x_range)
        if len(broken := np.flatnonzero(culprits >= 0)):
            term = self.basis.terms_at(culprits[broken])[0]
            raise node.error(
                f"this derivative does not exist: the term {term} has a kink or a jump "
                f"at x = {x[broken[0]]:.10g}",
                "Keep clear of that point, use a lower derivative, or use a smoother basis.",
            )


def _argument(arg: Node) -> tuple[str, Node]:
    """The input that an argument of y(...) names, "" if none, and its value."""
    if arg.op == "keyword":
        return arg.name, arg.args[0]
    if arg.op == "compare" and arg.name == "=" and is_variable(arg.args[0]):
        return arg.args[0].name, arg.args[1]
    return "", arg
