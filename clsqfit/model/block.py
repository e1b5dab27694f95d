"""Working columns that are computed together: one expression, or a family of one.

A family's columns are F_k(v), where v is an expression in the inputs. Their derivatives with
respect to x follow from the family's own, by the chain rule.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Floats, Ints
from clsqfit.language.arithmetic import checked, compiled, evaluate
from clsqfit.language.calculus import corners, derivative, magnitude, minus, plus, times
from clsqfit.language.notation import write
from clsqfit.language.parser import parse
from clsqfit.language.source import Source
from clsqfit.language.tree import ONE, ZERO, Node, X, is_variable, number, rewrite, variables, walk
from clsqfit.model.families import SavedFamily

# Arrays of one length, keyed by x and by column nodes. They may be DoubleDouble.
Inputs: TypeAlias = Mapping[Node, Any]


class Block(Struct, frozen=True, dict=True, cache_hash=True, omit_defaults=True):
    """The column `of` itself or, if there is a `family`, those of its functions of `of`."""

    of: str
    positions: tuple[int, ...]  # where its columns stand among the working ones
    family: SavedFamily | None = None
    members: tuple[int, ...] = (0,)  # which of the family's functions they are

    @cached_property
    def tree(self) -> Node:
        return _tree_of(self.of)

    @cached_property
    def is_bare(self) -> bool:
        """Whether its one column is an input, as it stands."""
        return bool(self.of) and self.family is None and is_variable(self.tree)

    @cached_property
    def places(self) -> slice | Ints:
        """`positions` as an index: a slice where they are consecutive, which copies nothing."""
        return _as_index(self.positions)

    @cached_property
    def _members(self) -> slice | Ints:
        return _as_index(self.members)

    def values(self, inputs: Inputs, order: int) -> Any:
        """The columns' derivatives with respect to x, one to a row; a scalar if constant."""
        if self.family is None:
            return compiled(derivative(self.tree, order))(inputs)
        parts = []
        for inner, factor in _chain_rule(self.tree, order):
            outer = self._family_values(inputs, inner)
            parts.append(outer if factor == ONE else outer * evaluate(factor, inputs))
        return sum(parts[1:], parts[0]) if parts else 0.0

    def magnitudes(self, inputs: Inputs, order: int, exact_x: bool) -> Any:
        """Bounds on the rounding error of `values`, in units of machine epsilon."""
        if self.is_bare and not order:
            return np.abs(inputs[self.tree])  # A wide table has thousands of these.
        if self.family is None:
            return evaluate(magnitude(derivative(self.tree, order)), inputs)
        shift = self.family.reach
        if not (exact_x and self.tree == X):
            shift += evaluate(magnitude(self.tree), inputs)
        return sum(
            evaluate(magnitude(factor), inputs)
            * (
                np.abs(self._family_values(inputs, inner))
                + shift * np.abs(self._family_values(inputs, inner + 1))
            )
            for inner, factor in _chain_rule(self.tree, order)
        )

    def inputs(self, order: int) -> list[Node]:
        """The inputs on which that derivative depends."""
        if self.is_bare and not order:
            return [self.tree]
        if self.family is None:
            return variables([derivative(self.tree, order)])
        return variables([self.tree]) if _chain_rule(self.tree, order) else []

    @property
    def slope_count(self) -> int:
        """How many of its first columns are no part of the curve, but say how it would change."""
        return 0

    @property
    def is_rational(self) -> bool:
        """Whether the columns come from the inputs by the four operations alone."""
        if self.is_bare:
            return True
        return (self.family is None or self.family.is_rational) and not any(
            node.op == "call"
            or (node.op == "^" and (node.args[1].op != "number" or node.args[1].number % 1))
            for node in walk(self.tree)
        )

    def corners(self) -> list[Node]:
        """Trees that change sign where the columns are not smooth in x."""
        breaks = self.family.breaks if self.family and X in self.inputs(0) else ()
        return [*corners(self.tree), *(minus(self.tree, number(knot)) for knot in breaks)]

    def _family_values(self, inputs: Inputs, order: int) -> Floats:
        assert self.family is not None
        values: Floats = self.family.values(compiled(self.tree)(inputs), order)[self._members]
        return values


def input_named(name: str) -> Node:
    """The key in `Inputs` of x, or of another column."""
    return X if name == "x" else Node("column", name=name)


@lru_cache(maxsize=16_384)
def _tree_of(text: str) -> Node:
    """The tree of a saved expression, in which every name but x is a column."""

    def as_input(node: Node) -> Node:
        return input_named(node.name) if node.op == "name" else node

    if text.isidentifier() and write(input_named(text)) == text:  # A wide table has thousands.
        return input_named(text)
    tree = parse(Source(text, "the basis"))
    return as_input(tree) if is_variable(tree) else rewrite(checked(tree), is_variable, as_input)


def _as_index(positions: tuple[int, ...]) -> slice | Ints:
    run = range(positions[0], positions[0] + len(positions))
    return slice(run.start, run.stop) if positions == tuple(run) else np.array(positions)


@lru_cache(maxsize=1024)
def _chain_rule(inner: Node, order: int) -> list[tuple[int, Node]]:
    """Pairs (j, B) with dᵏ/dxᵏ F(inner) = Σ F⁽ʲ⁾(inner)·B, by Faà di Bruno's recurrence."""
    factors = [ONE]
    for _ in range(order):
        kept = [*map(derivative, factors), ZERO]
        raised = [ZERO, *(times(factor, derivative(inner)) for factor in factors)]
        factors = list(map(plus, kept, raised))
    return [(j, factor) for j, factor in enumerate(factors) if factor != ZERO]
