"""A tree read as a weighted sum of unknowns, which is what a constraint must be."""

from collections.abc import Callable
from typing import NamedTuple

from clsqfit.language.calculus import build, plus, times
from clsqfit.language.tree import ONE, ZERO, Node, fold, number


class LinearForm(NamedTuple):
    """offset + Σ weight · unknown. The offset and the weights hold no unknown."""

    parts: tuple[tuple[Node, Node], ...]  # (weight, unknown)
    offset: Node

    def scaled(self, factor: Node) -> "LinearForm":
        parts = tuple((times(factor, weight), unknown) for weight, unknown in self.parts)
        return LinearForm(parts, times(factor, self.offset))


def linear_form(root: Node, is_unknown: Callable[[Node], bool]) -> LinearForm:
    def combine(node: Node, forms: list[LinearForm]) -> LinearForm:
        if is_unknown(node):
            return LinearForm(((ONE, node),), ZERO)
        match node.op, [bool(form.parts) for form in forms]:
            case _, unknown if not any(unknown):
                return LinearForm((), node)
            case "+", _:
                parts = tuple(part for form in forms for part in form.parts)
                return LinearForm(parts, plus(*(form.offset for form in forms)))
            case "neg", _:
                return forms[0].scaled(number(-1))
            case "*", [False, True]:
                return forms[1].scaled(forms[0].offset)
            case "*", [True, False]:
                return forms[0].scaled(forms[1].offset)
            case "/", [True, False]:
                return forms[0].scaled(build("/", ONE, forms[1].offset))
        raise node.error(
            "this is not linear in the coefficients",
            "Add curve values and coefficients, and multiply or divide them by numbers only.",
        )

    return fold(root, combine, is_unknown)
