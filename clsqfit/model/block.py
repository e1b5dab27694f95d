"""Working columns that are computed together: one expression, or a family of one.

A family's columns are F_k(v), where v is an expression in the inputs. Their derivatives with
respect to x follow from the family's own, by the chain rule.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from clsqfit.arrays import Bools, Floats, Ints
from clsqfit.language.arithmetic import checked, compiled, evaluate
from clsqfit.language.calculus import corners, derivative, magnitude, plus, times
from clsqfit.language.notation import write
from clsqfit.language.parser import parse
from clsqfit.language.source import Source
from clsqfit.language.tree import ONE, ZERO, Node, X, is_variable, rewrite, variables, walk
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

    @cached_property
    def _is_whole(self) -> bool:
        return self.family is not None and self.members == tuple(range(self.family.count))

    def values(self, inputs: Inputs, order: int) -> Any:
        """The columns' derivatives with respect to x, one to a row; a scalar if constant."""
        if self.family is None:
            return compiled(derivative(self.tree, order))(inputs)
        return _dense(len(self.members), *self._sparse_values(inputs, order))

    def write(self, out: Floats, inputs: Inputs, order: int) -> None:
        """Put the `values` in this block's rows of `out`."""
        if self.family is None or not isinstance(self.places, slice):
            out[self.places] = self.values(inputs, order)
            return
        members, values = self._sparse_values(inputs, order)
        out[self.places] = values if members is None else 0
        if members is not None:
            out[self.places][members, np.arange(out.shape[1])] = values

    def magnitudes(self, inputs: Inputs, order: int, exact_x: bool) -> Any:
        """Bounds on the rounding error of `values`, in units of machine epsilon."""
        if self.is_bare and not order:
            return np.abs(inputs[self.tree])  # A wide table has thousands of these.
        if self.family is None:
            return evaluate(magnitude(derivative(self.tree, order)), inputs)
        shift, members, total = self.family.reach, None, 0.0
        if not (exact_x and self.tree == X):
            shift += evaluate(magnitude(self.tree), inputs)
        for inner, factor in _chain_rule(self.tree, order):
            (members, own), (_, slope) = (self._family_values(inputs, inner + k) for k in (0, 1))
            total += evaluate(magnitude(factor), inputs) * (np.abs(own) + shift * np.abs(slope))
        return _dense(len(self.members), members, total)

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

    def is_cornered(self, before: Inputs, after: Inputs) -> Bools:
        """For each pair of points, whether the columns fail to be smooth between them."""
        found = np.zeros(len(before[X]), bool)
        for tree in corners(self.tree):
            found |= np.sign(evaluate(tree, before)) != np.sign(evaluate(tree, after))
        if self.family and self.family.breaks and X in self.inputs(0):
            ends = [evaluate(self.tree, each) for each in (before, after)]
            for side in ("left", "right"):
                found |= np.not_equal(*np.searchsorted(self.family.breaks, ends, side))
        return found

    def _sparse_values(self, inputs: Inputs, order: int) -> tuple[Ints | None, Any]:
        members, parts = None, []
        for inner, factor in _chain_rule(self.tree, order):
            members, outer = self._family_values(inputs, inner)
            parts.append(outer if factor == ONE else outer * evaluate(factor, inputs))
        return members, sum(parts[1:], parts[0]) if parts else 0.0

    def _family_values(self, inputs: Inputs, order: int) -> tuple[Ints | None, Floats]:
        """As `Family.sparse_values`, of this block's members."""
        assert self.family is not None
        v = compiled(self.tree)(inputs)
        if self._is_whole:
            return self.family.sparse_values(v, order)
        return None, self.family.values(v, order)[self._members]


def _dense(count: int, members: Ints | None, values: Any) -> Any:
    if members is None:
        return values
    rows = np.zeros((count, members.shape[1]))
    rows[members, np.arange(members.shape[1])] = values
    return rows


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
